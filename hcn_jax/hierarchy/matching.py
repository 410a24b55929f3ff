"""Finds a dataset's classes in a taxonomy, and cuts the taxonomy down to them."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from hcn_jax.errors import InputError, suggest
from hcn_jax.hierarchy.build import unused_name
from hcn_jax.hierarchy.graph import Hierarchy
from hcn_jax.hierarchy.wordnet import WNID
from hcn_jax.tables import first_few, name_key, tidy

logger = logging.getLogger(__name__)

Label = tuple[str, ...]
"""A class as a dataset gives it: its name, after those of any folders around it."""


def place_classes(taxonomy: Hierarchy, labels: Iterable[Label]) -> tuple[Hierarchy, dict[Label, str]]:
    """Finds each class, whatever its case and padding, and gives its node the dataset's spelling.

    >>> taxonomy = Hierarchy.from_edges([("red fox", "dog"), ("wolf", "dog")])
    >>> place_classes(taxonomy, [("Red_Fox",)])[0].names
    ('dog', 'Red_Fox', 'wolf')

    Returns:
        The respelled taxonomy, and each label's name in it.
    """
    finder = _Finder(taxonomy)
    found = {label: finder.find(label) for label in labels}
    if missing := [label for label, (nodes, _) in found.items() if not nodes]:
        name, others = missing[0][-1], first_few([repr(label[-1]) for label in missing[1:]])
        also = f" {len(missing) - 1} more are missing: {others}." if others else ""
        raise InputError(f"The class {name!r} is not in the hierarchy.{suggest(name, taxonomy.names)}{also}")

    places: dict[str, set[tuple[int, ...]]] = defaultdict(set)
    for nodes, spelling in found.values():
        places[spelling].add(nodes)
    respelled: dict[int, str] = {}
    for nodes, spelling in found.values():
        if len(nodes) > 1 and nodes[0] not in respelled:
            where = " and ".join(repr(taxonomy.names[node]) for node in nodes)
            logger.warning(f"The class {spelling!r} stands at {where}, so it gets the parents of each.")
        name = spelling if len(places[spelling]) == 1 else taxonomy.names[nodes[0]]
        if respelled.get(nodes[0], name) != name:
            logger.warning(f"{spelling!r} and {respelled[nodes[0]]!r} are one class of the hierarchy.")
        for node in nodes:
            respelled.setdefault(node, name)
    renamed = _renamed(taxonomy, respelled)
    return renamed, {label: respelled[nodes[0]] for label, (nodes, _) in found.items()}


def restrict(hierarchy: Hierarchy, names: Collection[str]) -> Hierarchy:
    """These nodes and their ancestors. Any other node has no images, so it could be neither learned nor predicted."""
    kept = {hierarchy.names[above] for name in names for above in hierarchy.ancestors[hierarchy.index(name)]}
    edges = sorted(edge for edge in hierarchy.edges if edge[0] in kept)
    return Hierarchy.from_edges(edges, hierarchy.title_of)


def _renamed(taxonomy: Hierarchy, respelled: Mapping[int, str]) -> Hierarchy:
    taken = set(respelled.values())
    names = [
        respelled.get(node) or (unused_name(f"{name} group", [*taxonomy.names, *taken]) if name in taken else name)
        for node, name in enumerate(taxonomy.names)
    ]
    titles = {new: title for new, old, title in zip(names, taxonomy.names, taxonomy.titles) if title != old}
    edges = [(names[node], names[parent]) for node, above in enumerate(taxonomy.parents) for parent in above]
    return Hierarchy.from_edges(edges, titles)


class _Finder:
    def __init__(self, taxonomy: Hierarchy) -> None:
        self.taxonomy = taxonomy
        self.own_names = [self._own_name(node) for node in range(taxonomy.num_nodes)]
        self.by_name: dict[str, list[int]] = defaultdict(list)
        self.by_alias: dict[str, list[int]] = defaultdict(list)
        for node, (own, above) in enumerate(zip(self.own_names, taxonomy.parents)):
            self.by_name[name_key(own)].append(node)
            # "Panthera leo" and "Panthera/leo" both name the species "leo" of the genus "Panthera".
            aliases = [f"{self.own_names[parent]}{joint}{own}" for parent in above for joint in " /"]
            for alias in set(map(name_key, [taxonomy.names[node], taxonomy.titles[node], *aliases])):
                self.by_alias[alias].append(node)

    def _own_name(self, node: int) -> str:
        """The name without the ancestors that were put in front to make it unique."""
        name = self.taxonomy.names[node]
        for parent in self.taxonomy.parents[node]:
            pieces = self.taxonomy.names[parent].split("/")
            for start in range(len(pieces)):
                if (marker := f"/{'/'.join(pieces[start:])}/") in f"/{name}":
                    return f"/{name}".rpartition(marker)[2]
        return name

    def find(self, label: Label) -> tuple[tuple[int, ...], str]:
        """The nodes that a label means, and the part of it that names them. Folders inside a leaf's are no classes."""
        for end in range(len(label), 0, -1):
            nodes = self._candidates(label[end - 1], label[: end - 1])
            if nodes and (end == len(label) or min(nodes) >= self.taxonomy.num_inner):
                return nodes, label[end - 1]
        return (), ""

    def _candidates(self, name: str, folders: Label) -> tuple[int, ...]:
        key = name_key(name)
        nodes = self.by_name.get(key) or self.by_alias.get(key) or []
        if not nodes and (wnid := WNID.match(key)):
            nodes = self.by_name.get(wnid[0], [])
        if len(nodes) < 2:
            return tuple(nodes)

        def fit(node: int) -> tuple[int, bool]:
            lineage = [name_key(self.own_names[above]) for above in self.taxonomy.path(node)[:-1]]
            agreeing = sum(name_key(folder) in lineage for folder in folders)
            return agreeing, self.own_names[node] == tidy(name)

        fits = list(map(fit, nodes))
        best = max(fits)
        nodes = [node for node, score in zip(nodes, fits) if score == best]
        above = {ancestor for node in nodes for ancestor in self.taxonomy.ancestors[node][:-1]}
        return tuple(node for node in nodes if node not in above)

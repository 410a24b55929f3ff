"""The two things that every taxonomy format comes down to: links and lineages."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from hcn_jax.errors import InputError
from hcn_jax.hierarchy.graph import Hierarchy
from hcn_jax.tables import name_key, tidy

MAX_NODES = 100_000
MAX_DEPTH = 200
MAX_ANCESTOR_PAIRS = 5_000_000
MAX_NAME_LENGTH = 1_000
_PAIRS = "pairs of a node and an ancestor"


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"The hierarchy has more than {limit:,} {what}, which is the limit.")


def within_limits(lineages: Iterable[Sequence[str]]) -> Iterator[Sequence[str]]:
    """Passes lineages on until they are too deep or too many, which they can be although their file is small."""
    pairs = 0
    for lineage in lineages:
        check_limit(len(lineage), MAX_DEPTH, "levels")
        check_limit(pairs := pairs + len(lineage), MAX_ANCESTOR_PAIRS, _PAIRS)
        yield lineage


def from_links(links: Iterable[tuple[str, str]]) -> Hierarchy:
    """Reads (child, parent) pairs, in which one name is one node. A root's parent may be blank, or the root itself."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    edges: dict[tuple[str, ...], None] = {}
    for link in links:
        keys = tuple(map(name_key, link))
        for key, name in zip(keys, link):
            spellings[key][tidy(name)] += 1
        edges[keys] = None
        check_limit(len(spellings), MAX_NODES, "nodes")
    proper = [(child, parent) for child, parent in edges if parent and child != parent]
    roots = {parent for _, parent in proper} - {child for child, _ in proper}
    usual = {key: counts.most_common(1)[0][0] for key, counts in spellings.items()}
    linked = {key for edge in proper for key in edge}
    named = [(usual[child], usual[parent]) for child, parent in edges if parent and child not in roots]
    alone = [usual[child] for child, _ in edges if child not in linked]
    return _rooted(named, [*(usual[root] for root in sorted(roots)), *alone])


def from_lineages(lineages: Iterable[Sequence[str]]) -> Hierarchy:
    """Reads paths from a root downward. Equal names under different parents are different nodes.

    >>> from_lineages([("bird", "crane"), ("bird", "heron"), ("machine", "crane")]).names[3:]
    ('bird/crane', 'heron', 'machine/crane')
    """
    key_of = functools.cache(name_key)
    nodes: dict[tuple[int, str], int] = {}
    spellings: list[Counter[str]] = []
    for lineage in within_limits(lineages):
        node = -1
        for name in lineage:
            node = nodes.setdefault((node, key_of(name)), len(nodes))
            if node == len(spellings):
                spellings.append(Counter())
                check_limit(len(spellings), MAX_NODES, "nodes")
            spellings[node][name] += 1

    # An only child that repeats its parent's name just fills a rank that the branch does not have.
    keys, family_size = [key for _, key in nodes], Counter(parent for parent, _ in nodes)
    same_as, parents = {-1: -1}, {}
    for (parent, key), node in nodes.items():
        filler = parent >= 0 and key == keys[parent] and family_size[parent] == 1
        same_as[node] = same_as[parent] if filler else node
        if not filler:
            parents[node] = same_as[parent]

    names = _unique_names({node: tidy(spellings[node].most_common(1)[0][0]) for node in parents}, parents)
    edges = [(names[node], names[parent]) for node, parent in parents.items() if parent >= 0]
    return _rooted(edges, [names[node] for node, parent in parents.items() if parent < 0])


def flat(names: Iterable[str]) -> Hierarchy:
    """Classes directly under one root, which is what a dataset without a taxonomy has."""
    names = list(names)
    check_limit(len(names), MAX_NODES, "nodes")
    root = unused_name("all", names)
    return Hierarchy.from_edges((name, root) for name in names)


def unused_name(name: str, taken: Iterable[str]) -> str:
    keys = set(map(name_key, taken))
    while name_key(name) in keys:
        name += "*"
    return name


def _unique_names(own: Mapping[int, str], parents: Mapping[int, int]) -> dict[int, str]:
    """Puts as many ancestors in front of each repeated name as it takes to tell them apart."""
    names, above = dict(own), dict(parents)
    unsettled = list(own)
    uses = Counter(map(name_key, names.values()))
    while unsettled := [node for node in unsettled if uses[name_key(names[node])] > 1 and above[node] >= 0]:
        for node in unsettled:
            uses[name_key(names[node])] -= 1
            names[node] = f"{own[above[node]]}/{names[node]}"
            check_limit(len(names[node]), MAX_NAME_LENGTH, "characters in a name")
            uses[name_key(names[node])] += 1
            above[node] = parents[above[node]]
    if clash := next((name for name, count in Counter(names.values()).items() if count > 1), None):
        raise InputError(f"Two different classes would both be called {clash!r}. Rename one of them.")
    return names


def _rooted(edges: list[tuple[str, str]], roots: list[str]) -> Hierarchy:
    names = {*roots, *(name for edge in edges for name in edge)}
    check_limit(max(map(len, names), default=0), MAX_NAME_LENGTH, "characters in a name")
    if len(set(roots)) > 1:
        root = unused_name("all", names)
        edges = edges + [(name, root) for name in roots]
    hierarchy = Hierarchy.from_edges(sorted(edges))  # Sorted, so that the order of a file's lines changes nothing.
    check_limit(max(hierarchy.depths), MAX_DEPTH, "levels")
    _check_ancestor_pairs(hierarchy)
    return hierarchy


def _check_ancestor_pairs(hierarchy: Hierarchy) -> None:
    """With many parents to a node, H can have billions of ones although the file is small."""
    closures: list[set[int]] = []
    pairs = 0
    for node, above in enumerate(hierarchy.parents):
        closure = {node}.union(*(closures[parent] for parent in above))
        pairs += len(closure)
        check_limit(pairs, MAX_ANCESTOR_PAIRS, _PAIRS)
        if node < hierarchy.num_inner:
            closures.append(closure)

"""The class DAG and its matrix H, equation (1)."""

import graphlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hcn_jax.errors import InputError, suggest


@dataclass(frozen=True)
class Hierarchy:
    """A DAG of N classes with one root. It is hashable, so it can be a static argument of `jax.jit`.

    Nodes are numbered as in the paper: the inner nodes come first, each after its parents, then the L leaves.

    >>> cats = Hierarchy.from_edges([("tabby", "cat"), ("cat", "feline"), ("tiger", "feline")])
    >>> cats.names
    ('feline', 'cat', 'tabby', 'tiger')
    >>> cats.matrix[:, cats.index("tabby")].tolist()
    [1.0, 1.0, 1.0, 0.0]

    Attributes:
        names: Each node's unique name.
        parents: Each node's direct parents.
        titles: What to show people: the name, unless that is a code such as a WordNet id.
    """

    names: tuple[str, ...]
    parents: tuple[tuple[int, ...], ...]
    titles: tuple[str, ...]

    @classmethod
    def from_edges(cls, edges: Iterable[tuple[str, str]], titles: Mapping[str, str] | None = None) -> "Hierarchy":
        """Builds a hierarchy from (child, parent) pairs. Several roots get a common one, named "all"."""
        parents: dict[str, dict[str, None]] = {}
        for child, parent in edges:
            parents.setdefault(parent, {})
            parents.setdefault(child, {})[parent] = None
        if not parents:
            raise InputError("The hierarchy is empty: it needs at least one child and its parent.")
        roots = [name for name, above in parents.items() if not above]
        if len(roots) > 1:
            root = "all"
            while root in parents:
                root += "*"
            parents |= {name: {root: None} for name in roots} | {root: {}}
        try:
            downward = list(graphlib.TopologicalSorter(parents).static_order())
        except graphlib.CycleError as error:
            cycle = " > ".join(map(repr, error.args[1][:20])) + " > ..." * bool(error.args[1][20:])
            raise InputError(f"The hierarchy has a cycle: {cycle}. Remove one of these links.") from None
        inner = {parent for above in parents.values() for parent in above}
        names = (*(name for name in downward if name in inner), *(name for name in parents if name not in inner))
        index = {name: node for node, name in enumerate(names)}
        return cls(
            names,
            tuple(tuple(index[parent] for parent in parents[name]) for name in names),
            tuple((titles or {}).get(name, name) for name in names),
        )

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "Hierarchy":
        return cls(tuple(value["names"]), tuple(map(tuple, value["parents"])), tuple(value["titles"]))

    def to_json(self) -> dict[str, Any]:
        return {"names": list(self.names), "parents": list(map(list, self.parents)), "titles": list(self.titles)}

    def __repr__(self) -> str:
        return f"Hierarchy({self.num_nodes} nodes, {self.num_leaves} leaves, root {self.names[0]!r})"

    @property
    def num_nodes(self) -> int:
        return len(self.names)

    @cached_property
    def num_inner(self) -> int:
        return sum(map(bool, self.children))

    @property
    def num_leaves(self) -> int:
        return self.num_nodes - self.num_inner

    @property
    def edges(self) -> list[tuple[str, str]]:
        """The (child, parent) pairs."""
        return [(name, self.names[parent]) for name, above in zip(self.names, self.parents) for parent in above]

    @cached_property
    def title_of(self) -> dict[str, str]:
        return dict(zip(self.names, self.titles))

    @cached_property
    def children(self) -> tuple[tuple[int, ...], ...]:
        below: list[list[int]] = [[] for _ in self.names]
        for node, above in enumerate(self.parents):
            for parent in above:
                below[parent].append(node)
        return tuple(map(tuple, below))

    @cached_property
    def ancestors(self) -> tuple[tuple[int, ...], ...]:
        """Each node's ancestors and the node itself, root first. One reached by two paths counts once."""
        found: list[tuple[int, ...]] = []
        for node, above in enumerate(self.parents):
            found.append(tuple(sorted({node}.union(*(found[parent] for parent in above)))))
        return tuple(found)

    @cached_property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """H in sparse form: the (ancestor, node) indices of its ones, sorted by node."""
        sizes = list(map(len, self.ancestors))
        return np.concatenate(self.ancestors, dtype=np.int32), np.arange(self.num_nodes, dtype=np.int32).repeat(sizes)

    @cached_property
    def matrix(self) -> np.ndarray:
        """H, equation (1), [N, N]: H[j, i] is 1 where j is i or an ancestor of i."""
        H = np.zeros((self.num_nodes, self.num_nodes), np.float32)
        H[self.pairs] = 1
        return H

    @cached_property
    def depths(self) -> tuple[int, ...]:
        """The length of each node's longest path from the root."""
        found: list[int] = []
        for above in self.parents:
            found.append(max((found[parent] + 1 for parent in above), default=0))
        return tuple(found)

    def path(self, node: int) -> list[int]:
        """The longest chain of nodes from the root to `node`."""
        chain = [node]
        while self.parents[chain[-1]]:
            chain.append(max(self.parents[chain[-1]], key=self.depths.__getitem__))
        return chain[::-1]

    def index(self, name: str) -> int:
        """The node with this exact name."""
        if name not in self._indices:
            raise InputError(f"The hierarchy has no class {name!r}.{suggest(name, self.names)}")
        return self._indices[name]

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {name: node for node, name in enumerate(self.names)}

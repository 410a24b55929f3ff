"""How well each attribute marks the images of each node."""

import numpy as np
import scipy.sparse
import scipy.stats

from hcn_jax.hierarchy import Hierarchy


def sparse_matrix(hierarchy: Hierarchy) -> scipy.sparse.csr_array:
    """H [N, N]: H @ x sums x over everything at or under each node."""
    return scipy.sparse.csr_array((np.ones(len(hierarchy.pairs[0])), hierarchy.pairs))


def images_under(labels: np.ndarray, hierarchy: Hierarchy) -> scipy.sparse.csr_array:
    """H[:, labels], [N, Q]: which images lie at or under each node."""
    return sparse_matrix(hierarchy)[:, labels]


def node_presence(attributes: np.ndarray, labels: np.ndarray, hierarchy: Hierarchy) -> np.ndarray:
    """The AUROC [N, D] with which each attribute [Q, D] separates the images under each node from the others.

    An image labelled only at an ancestor of the node counts on neither side. A node without images on one side,
    such as the root, gets NaN.

    >>> pets = Hierarchy.from_edges([("cat", "pet"), ("dog", "pet")])
    >>> node_presence(np.array([[0.9], [0.4], [0.5], [0.1]]), np.array([1, 1, 2, 2]), pets)[:, 0].tolist()
    [nan, 0.75, 0.25]
    """
    labelled = set(labels.tolist())
    by_unknown: dict[frozenset[int], list[int]] = {}
    for node, above in enumerate(hierarchy.ancestors):
        by_unknown.setdefault(frozenset(labelled.intersection(above) - {node}), []).append(node)

    under = images_under(labels, hierarchy)
    presence = np.full((hierarchy.num_nodes, attributes.shape[1]), np.nan, np.float32)
    for unknown, nodes in by_unknown.items():
        known = np.flatnonzero(~np.isin(labels, list(unknown)))
        inside = under[nodes][:, known]
        count = inside.sum(1)[:, None]
        pairs = count * (len(known) - count)
        for first in range(0, attributes.shape[1], 256):  # Ranking takes several times its input's memory.
            columns = slice(first, first + 256)
            wins = inside @ scipy.stats.rankdata(attributes[known, columns], axis=0) - count * (count + 1) / 2
            presence[nodes, columns] = wins / np.where(pairs > 0, pairs, np.nan)
    return presence

"""How well each attribute marks the images of each node."""

import numpy as np
import scipy.stats

from hcn_jax.hierarchy import Hierarchy
from hcn_jax.training.criteria.taxonomy import sparse_matrix

RANKED_VALUES = 2**22  # At once. Ranking takes several times its input's memory.


def node_presence(attributes: np.ndarray, labels: np.ndarray, hierarchy: Hierarchy) -> np.ndarray:
    """The AUROC [N, D] with which each attribute [Q, D] separates the images under each node from the others.

    An image labelled only at an ancestor of the node counts on neither side. A node without images on one side,
    such as the root, gets NaN.

    >>> pets = Hierarchy.from_edges([("cat", "pet"), ("dog", "pet")])
    >>> node_presence(np.array([[0.9], [0.4], [0.5], [0.1]]), np.array([1, 1, 2, 2]), pets)[:, 0].tolist()
    [nan, 0.75, 0.25]
    """
    H, labelled = sparse_matrix(hierarchy), np.bincount(labels, minlength=hierarchy.num_nodes)
    under, inside, unknown = H[:, labels], H @ labelled, H.T @ labelled - labelled
    wins = np.zeros((hierarchy.num_nodes, attributes.shape[1])) - (inside * (inside + 1) / 2)[:, None]
    for columns in _blocks(attributes):
        wins[:, columns] += under @ _ranks(attributes[:, columns])
    for ancestor in np.flatnonzero(labelled[: hierarchy.num_inner]):  # Wins over its own images are taken back.
        rows, nodes = under[[ancestor]].indices, np.setdiff1d(H[[ancestor]].indices, ancestor)
        values, deeper = attributes[rows], labels[rows] != ancestor
        holding = under[nodes][:, rows[deeper]]
        for columns in _blocks(values):
            wins[nodes, columns] -= holding @ (_ranks(values[:, columns])[deeper] - _ranks(values[deeper, columns]))
    pairs = inside * (len(labels) - inside - unknown)
    wins /= np.where(pairs > 0, pairs, np.nan)[:, None]
    return wins.astype(np.float32)


def _blocks(values: np.ndarray) -> list[slice]:
    width = 1 + RANKED_VALUES // len(values)
    return [slice(first, first + width) for first in range(0, values.shape[1], width)]


def _ranks(values: np.ndarray) -> np.ndarray:
    return scipy.stats.rankdata(np.ascontiguousarray(values.T), axis=1).T

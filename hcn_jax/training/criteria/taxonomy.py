"""What fitting and measuring criteria ask of a hierarchy, at a cost linear in the ones of H."""

import numpy as np
import scipy.sparse

from hcn_jax.hierarchy import Hierarchy
from hcn_jax.model.losses import ancestor_table


def sparse_matrix(hierarchy: Hierarchy) -> scipy.sparse.csr_array:
    """H [N, N]: H @ x sums x over everything at or under each node."""
    return scipy.sparse.csr_array((np.ones(len(hierarchy.pairs[0])), hierarchy.pairs))


def images_under(labels: np.ndarray, hierarchy: Hierarchy) -> scipy.sparse.csr_array:
    """H[:, labels], [N, Q]: which images lie at or under each node."""
    return sparse_matrix(hierarchy)[:, labels]


def leaves_under(labels: np.ndarray, hierarchy: Hierarchy) -> np.ndarray:
    """[Q, L] whether each leaf is at or under each label, and so a right answer for it."""
    return sparse_matrix(hierarchy)[labels][:, hierarchy.num_inner :].astype(bool).toarray()


def has_sibling(hierarchy: Hierarchy) -> np.ndarray:
    """[N] whether each node shares a parent with another. Only such a node has anything to add to its parents."""
    return np.array([any(len(hierarchy.children[parent]) > 1 for parent in above) for above in hierarchy.parents])


def tour(nodes: np.ndarray, hierarchy: Hierarchy, rng: np.random.Generator) -> np.ndarray:
    """The nodes in a random depth-first order, in which relatives stand side by side."""
    turns = rng.random(hierarchy.num_nodes)[ancestor_table(hierarchy)[nodes]]
    return nodes[np.lexsort(turns.T[::-1])]

"""Fitting the allowed entries of M, and b, while the attributes stay fixed.

Up to `FEW_LEAVES`, each image is scored against all classes. With more, that would cost the square of their number,
as each class also needs its own images. There a step deals the classes into groups, and scores one image of each class
within its group: a sampled softmax, on M as index and value arrays.

Shapes: Q images, K attributes, N nodes, S entries in a row; G groups of B classes, which with their ancestors are n.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hcn_jax.hierarchy import Hierarchy
from hcn_jax.model.criteria_head import CriteriaWeights, node_scores
from hcn_jax.model.losses import ancestor_table, inner_loss, leaf_loss
from hcn_jax.sparsity import lasso, proximal
from hcn_jax.training.criteria.sampling import balanced_rows, one_of_each
from hcn_jax.training.criteria.taxonomy import sparse_matrix, tour

WEIGHTS = CriteriaWeights(image_inner=0.02, size=0.1)  # A low inner weight leaves more attributes for the leaves.
STEPS = 40
BATCH = 128  # The images of a step, or of a group.
FEW_LEAVES = 256
RUN = 32  # A group is made of runs of this many relatives, which are each other's closest rivals.

Pair = tuple[Array, Array]


class Group(NamedTuple):
    """The classes [B], an image of each or -1 [B], and the classes with their ancestors [n], sorted, padded with N."""

    classes: Any
    rows: Any
    nodes: Any


def fit_weights(
    attributes: Array,
    labels: np.ndarray,
    hierarchy: Hierarchy,
    costs: np.ndarray,
    rng: np.random.Generator,
    allowed: np.ndarray,
    criteria: np.ndarray,
    bias: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """M [N, K], zero where not `allowed`, and b [N], from these as a start. `costs` [K] scale the penalty on size."""
    criteria, bias, costs = np.float32(criteria * allowed), np.float32(bias), np.float32(costs)
    if hierarchy.num_leaves <= FEW_LEAVES:
        batches = balanced_rows(labels, STEPS * BATCH, rng).reshape(STEPS, BATCH)
        return jax.device_get(_fit_whole((criteria, bias), attributes, labels, batches, allowed, costs, hierarchy))

    width = 8 * -(-max(allowed.sum(1).max(), 1) // 8)  # Rounded up, so that fits share their compiled code.
    columns = np.argsort(~allowed, axis=1, kind="stable")[:, :width].astype(np.int32)
    entries, allowed = (np.take_along_axis(x, columns, 1) for x in (criteria, allowed))
    # With centred attributes the bias need not follow every change of M.
    mean, H = np.asarray(attributes.mean(0)), sparse_matrix(hierarchy)
    start, groups = (entries, np.float32(bias + H.T @ (criteria @ mean))), _deal(labels, hierarchy, rng)
    entries, bias = _fit_groups(start, attributes, mean, groups, columns, allowed, costs, hierarchy)
    np.put_along_axis(criteria, columns, np.asarray(entries), 1)
    return criteria, np.float32(np.asarray(bias) - H.T @ (criteria @ mean))


@partial(jax.jit, static_argnames="hierarchy")
def _fit_whole(
    start: Pair, attributes: Array, labels: Array, batches: Array, allowed: Array, costs: Array, hierarchy: Hierarchy
) -> Pair:
    mean = attributes.mean(0, keepdims=True)

    def loss(params: Pair, rows: Array) -> Array:
        criteria = params[0] * allowed
        scores, nodes = node_scores(attributes[rows] - mean, criteria, params[1], hierarchy), labels[rows]
        return (
            WEIGHTS.image_leaf * leaf_loss(scores, nodes, hierarchy).mean()
            + WEIGHTS.image_inner * inner_loss(scores, nodes, hierarchy).mean()
            + WEIGHTS.size * (costs[None] * criteria**2).sum() / hierarchy.num_leaves
        )

    criteria, bias = _descend(loss, (start[0], node_scores(mean, *start, hierarchy)[0]), batches)
    return criteria, node_scores(-mean, criteria, bias, hierarchy)[0]


@partial(jax.jit, static_argnames="hierarchy")
def _fit_groups(
    start: Pair,
    attributes: Array,
    mean: Array,
    steps: Group,
    columns: Array,
    allowed: Array,
    costs: Array,
    hierarchy: Hierarchy,
) -> Pair:
    """The values [N, S] of M at `columns`, and b. A class of another run also stands for those that were not drawn."""
    runs, ancestors = np.arange(BATCH) // RUN, jnp.asarray(ancestor_table(hierarchy))
    stands_for = np.float32(runs[:, None] != runs) * np.log((hierarchy.num_leaves - RUN) / (BATCH - RUN))

    @jax.checkpoint
    def group_loss(inputs: tuple[Group, Array, Array]) -> Array:
        (classes, rows, nodes), entries, bias = inputs
        H = (nodes[:, None, None] == ancestors[nodes][None]).any(2)
        a, own = (attributes[rows] - mean[None]).T, jnp.searchsorted(nodes, classes, method="compare_all")
        scores = (entries[..., None] * a[columns[nodes]]).sum(1).T @ H + bias[None]

        rivals, leaves = scores[:, own] + stands_for, (classes >= hierarchy.num_inner)[None]
        right = leaves & H[own][:, own]
        idle = ~right.any(1, keepdims=True)  # An inner label with none of its leaves in the group adds 0.
        leaf = jax.nn.logsumexp(rivals, 1, where=leaves | idle) - jax.nn.logsumexp(rivals, 1, where=right | idle)
        present = H.T[own]
        known = (nodes < hierarchy.num_inner)[None] & (present | ~H[own])
        inner = optax.sigmoid_binary_cross_entropy(scores, present.astype(scores.dtype)).sum(1, where=known)
        return jnp.where(rows >= 0, WEIGHTS.image_leaf * leaf + WEIGHTS.image_inner * inner, 0).mean()

    def loss(params: Pair, groups: Group) -> Array:
        entries = params[0] * allowed
        images = jax.lax.map(group_loss, (groups, entries[groups.nodes], params[1][groups.nodes])).mean()
        return images + WEIGHTS.size * (costs[columns] * entries**2).sum() / hierarchy.num_leaves

    return _descend(loss, start, steps)


def _deal(labels: np.ndarray, hierarchy: Hierarchy, rng: np.random.Generator) -> Group:
    """Each step's groups, [STEPS, G, ...]. The classes are the leaves, and the inner nodes that label an image."""
    members, N = np.union1d(labels, np.arange(hierarchy.num_inner, hierarchy.num_nodes)), hierarchy.num_nodes
    G = -(-len(members) // BATCH)
    runs = (np.resize(tour(members, hierarchy, rng), (G * BATCH // RUN, RUN)) for _ in range(STEPS))
    classes = np.stack(list(map(rng.permutation, runs))).reshape(STEPS, G, BATCH)
    nodes = np.sort(ancestor_table(hierarchy)[classes].reshape(STEPS, G, -1))
    nodes = np.sort(np.where(np.diff(nodes, prepend=-1) > 0, nodes, N))
    width = 64 * -(-(nodes < N).sum(-1).max() // 64)
    return Group(classes, one_of_each(classes, labels, rng), nodes[..., :width])


def _descend(loss: Callable[[Pair, Any], Array], start: Pair, batches: Any) -> Pair:
    """Proximal Adam on M, which stays non-negative, and Adam on b."""
    adam = optax.adam(optax.linear_schedule(0.3, 0.03, STEPS), b1=0.8, b2=0.99)
    optimizer = optax.multi_transform({"M": proximal(adam, lasso(0.0, nonnegative=True)), "b": adam}, ("M", "b"))

    def step(carry: tuple, batch: Any) -> tuple[tuple, None]:
        params, state = carry
        updates, state = optimizer.update(jax.grad(loss)(params, batch), state, params)
        return (optax.apply_updates(params, updates), state), None

    return jax.lax.scan(step, (start, optimizer.init(start)), batches)[0][0]

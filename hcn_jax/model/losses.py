"""The HCN paper's lower stream and losses, equations (3) to (11).

Shapes: B images, D attributes, N nodes, of which the first I are inner and the last L are leaves.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hcn_jax.hierarchy import Hierarchy

Terms = dict[str, Array]

_SMALL_GATHER = 2**22  # Adding up this many values costs less than compiling a step for each level.


class LossWeights(NamedTuple):
    """The weights of (8) and (11). The defaults are the paper's for CIFAR-100."""

    image_leaf: float = 0.69  # alpha
    prototype_leaf: float = 0.29  # beta
    image_inner: float = 0.01  # gamma
    prototype_inner: float = 0.01  # delta
    consistency: float = 0.0  # mu


class Classifier(NamedTuple):
    """The linear classifier that images and prototypes share: W [D, N] and its bias [N]."""

    weights: Array
    bias: Array

    def __call__(self, attributes: Array) -> Array:
        """Every node's score [..., N] for attribute vectors [..., D]."""
        return attributes @ self.weights + self.bias


def leaky_relu(x: Array) -> Array:
    """The paper's r, with negative slope 0.1."""
    return jax.nn.leaky_relu(x, 0.1)


def prototypes(criteria: Array, hierarchy: Hierarchy) -> Array:
    """P = H.T @ M, equation (3): [N, D] from the criteria M [N, D], at a cost linear in N.

    Level by level, a node takes its first parent's prototype and adds the criteria that this lacks.
    """
    chex.assert_shape(criteria, (hierarchy.num_nodes, None))
    small = len(hierarchy.pairs[0]) * criteria.shape[1] <= _SMALL_GATHER
    sources, targets, parents_by_level, place = _inheritance(hierarchy, small)
    added = jax.ops.segment_sum(jnp.asarray(criteria)[sources], targets, hierarchy.num_nodes)
    root, *lower = jnp.split(added, np.cumsum([1, *map(len, parents_by_level)])[:-1])
    levels = [root]
    for own, parents in zip(lower, parents_by_level):
        levels.append(own + levels[-1][parents])
    return jnp.concatenate(levels)[place]


@functools.lru_cache(8)
def _inheritance(hierarchy: Hierarchy, from_root: bool) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], np.ndarray]:
    """The indices for `prototypes`. With `from_root`, every node inherits from the root, in one level.

    Returns:
        The rows of M that are added, and the places that they are added to; for each level below the root, where its
        nodes' parents are in the level above; and each node's place, once they are in order of level.
    """
    first = np.array([0, *(0 if from_root else parents[0] for parents in hierarchy.parents[1:])])
    level, pairs = np.zeros_like(first), [(0, 0)]
    for node in range(1, hierarchy.num_nodes):
        level[node] = level[first[node]] + 1
        pairs += [(new, node) for new in set(hierarchy.ancestors[node]).difference(hierarchy.ancestors[first[node]])]
    order = np.argsort(level, kind="stable")
    place, starts = np.argsort(order), np.searchsorted(level[order], np.arange(level.max() + 1))
    parents = [place[first[nodes]] - start for nodes, start in zip(np.split(order, starts[1:])[1:], starts)]
    sources, nodes = np.array(pairs).T
    return sources, place[nodes], parents, place


def lower_stream(unconstrained: Array, hierarchy: Hierarchy, r: Callable[[Array], Array] = leaky_relu) -> Array:
    """P = H.T @ r(M_u), equation (9): [N, D] from M_u [N, D]."""
    return prototypes(r(unconstrained), hierarchy)


def ancestor_table(hierarchy: Hierarchy) -> np.ndarray:
    """[N, ?] each node's ancestors and itself, padded with the root, which is above everything."""
    ancestor, node = hierarchy.pairs
    rank = np.arange(len(node)) - np.searchsorted(node, node)
    table = np.zeros((hierarchy.num_nodes, rank.max() + 1), np.int32)
    table[node, rank] = ancestor
    return table


def is_at_or_above(labels: Array, hierarchy: Hierarchy) -> Array:
    """H[:, labels].T as booleans [B, N], without building H."""
    rows, above = jnp.arange(len(labels))[:, None], jnp.asarray(ancestor_table(hierarchy))[labels]
    return jnp.zeros((len(labels), hierarchy.num_nodes), bool).at[rows, above].set(True)


def is_at_or_below(labels: Array, hierarchy: Hierarchy) -> Array:
    """H[labels] as booleans [B, N], without building H."""
    return (jnp.asarray(labels)[None, :, None] == ancestor_table(hierarchy).T[:, None]).any(0)


def leaf_loss(scores: Array, labels: Array, hierarchy: Hierarchy, smoothing: float = 0.0) -> Array:
    """Softmax cross-entropy over the leaves, equations (4) and (6): [B] from scores [B, N] and nodes [B].

    A label that is an inner node stands for any of the leaves under it. `smoothing`, which the paper does not have,
    is the share of the target that is spread evenly over all leaves.
    """
    scores, allowed = (x[:, hierarchy.num_inner :] for x in (scores, is_at_or_below(labels, hierarchy)))
    target = jax.nn.logsumexp(scores, 1, where=allowed)
    return jax.nn.logsumexp(scores, 1) - (1 - smoothing) * target - smoothing * scores.mean(1)


def inner_loss(scores: Array, labels: Array, hierarchy: Hierarchy, *, partial_labels: bool = True) -> Array:
    """Sigmoid cross-entropy summed over the inner nodes, equations (5) and (7): [B] from scores [B, N] and nodes [B].

    With `partial_labels`, a label that is an inner node says nothing about the nodes below it.
    """
    inner = slice(hierarchy.num_inner)
    present = is_at_or_above(labels, hierarchy)[:, inner]
    known = present | ~is_at_or_below(labels, hierarchy)[:, inner] if partial_labels else None
    return optax.sigmoid_binary_cross_entropy(scores[:, inner], present.astype(scores.dtype)).sum(1, where=known)


def consistency_loss(attributes: Array, targets: Array) -> Array:
    """The squared distance between directions, equation (10): [B] from attributes and their prototypes, both [B, D]."""

    def direction(x: Array) -> Array:
        return x * jax.lax.rsqrt((x**2).sum(-1, keepdims=True) + 1e-12)

    return ((direction(attributes) - direction(targets)) ** 2).sum(-1)


def image_mean(losses: Array, example_weights: Array | None) -> Array:
    """The mean of weight times loss. It is not divided by the weights' sum, so that shards of a batch average."""
    return (losses if example_weights is None else losses * example_weights).mean()


def hcn_loss(
    attributes: Array,
    prototypes: Array,
    classifier: Classifier,
    labels: Array,
    hierarchy: Hierarchy,
    weights: LossWeights = LossWeights(),  # noqa: B008
    example_weights: Array | None = None,
    smoothing: float = 0.0,
    sample: int | None = None,
    axis_name: str | None = None,
) -> tuple[Array, Terms]:
    """The overall loss, equations (8) and (11), with each term averaged over its images, leaves or nodes.

    Args:
        attributes: a, [B, D], from the upper stream.
        prototypes: P, [N, D], from `lower_stream`.
        classifier: W and its bias.
        labels: [B] each image's node.
        hierarchy: The classes; static under `jit`.
        weights: Alpha, beta, gamma, delta and mu.
        example_weights: [B] a factor on each image's terms.
        smoothing: Label smoothing in the images' leaf loss.
        sample: Estimate (6) and (7), whose cost grows with N squared, from this many prototypes. The labels decide
            which, so each batch draws others.
        axis_name: The mapped axis over which the loss will be averaged. Each device then scores only its share of
            the prototypes.

    Returns:
        The loss, and its unweighted terms under the names of `LossWeights`' fields.
    """
    chex.assert_shape(attributes, (len(labels), prototypes.shape[1]))
    chex.assert_shape(classifier.weights.T, (hierarchy.num_nodes, prototypes.shape[1]))
    I, W, b = hierarchy.num_inner, *classifier  # noqa: E741
    image_scores = classifier(attributes)
    leaves, leaf_shares = _scored(I, hierarchy.num_nodes, sample, labels, axis_name)
    nodes, node_shares = _scored(0, hierarchy.num_nodes, sample, labels, axis_name)
    leaf_scores = prototypes[leaves] @ W[:, I:] + b[None, I:]
    inner_scores = prototypes[nodes] @ W[:, :I] + b[None, :I]
    leaf_losses = optax.softmax_cross_entropy_with_integer_labels(leaf_scores, leaves - I)
    targets = prototypes[labels].astype(attributes.dtype)
    terms = {
        "image_leaf": image_mean(leaf_loss(image_scores, labels, hierarchy, smoothing), example_weights),
        "prototype_leaf": (leaf_shares * leaf_losses).sum(),
        "image_inner": image_mean(inner_loss(image_scores, labels, hierarchy), example_weights),
        "prototype_inner": (node_shares * inner_loss(inner_scores, nodes, hierarchy, partial_labels=False)).sum(),
        "consistency": image_mean(consistency_loss(attributes, targets), example_weights),
    }
    return jnp.asarray(sum(weight * terms[name] for name, weight in weights._asdict().items())), terms


def _scored(first: int, stop: int, sample: int | None, labels: Array, axis_name: str | None) -> tuple[Array, Array]:
    """The nodes of a range that this device scores, and the weight of each in the mean over the range."""
    if sample is not None:
        key = jax.random.key((labels * jnp.arange(1, len(labels) + 1)).sum())
        return jax.random.randint(key, (sample,), first, stop), jnp.full(sample, 1 / sample)
    device, devices = (0, 1) if axis_name is None else (jax.lax.axis_index(axis_name), jax.lax.axis_size(axis_name))
    nodes = jnp.arange(first, stop, devices) + device
    return jnp.minimum(nodes, stop - 1), jnp.where(nodes < stop, devices / (stop - first), 0)

"""The criteria head: a class's score is its ancestors' evidence plus its own few attributes, and nothing else.

Shapes: B images, D attributes, N nodes, of which the last L are leaves.
"""

from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from hcn_jax.hierarchy import Hierarchy
from hcn_jax.model.losses import Classifier, Terms, image_mean, inner_loss, is_at_or_below, leaf_loss, prototypes


class CriteriaWeights(NamedTuple):
    """The weights of `criteria_loss`'s terms."""

    image_leaf: float = 1.0
    image_inner: float = 0.1
    presence: float = 1.0
    size: float = 0.03


def node_scores(attributes: Array, criteria: Array, bias: Array, hierarchy: Hierarchy) -> Array:
    """a @ P.T + b, [B, N], summed as it is read: each node's own evidence, added up along its ancestors."""
    return prototypes(criteria @ attributes.T, hierarchy).T + bias[None]


def presence_loss(logits: Array, criteria: Array, labels: Array, hierarchy: Hierarchy) -> Array:
    """[B] the cross-entropy of "an attribute is on exactly under the nodes that cite it", averaged over attributes.

    The leaves that have an attribute weigh as much together as those that lack it. An image labelled at an inner
    node counts only for the attributes that all of that node's leaves have, or all lack.
    """
    has = (prototypes((criteria > 0).astype(logits.dtype), hierarchy)[hierarchy.num_inner :] > 0).astype(logits.dtype)
    possible = is_at_or_below(labels, hierarchy)[:, hierarchy.num_inner :].astype(logits.dtype)
    count, share = possible @ has, has.mean(0, keepdims=True)
    on, off = count == possible.sum(1, keepdims=True), (count == 0) & (share > 0)
    rarest = 1 / hierarchy.num_leaves
    missed = on * jax.nn.softplus(-logits) / jnp.maximum(share, rarest)
    invented = off * jax.nn.softplus(logits) / jnp.maximum(1 - share, rarest)
    return (missed + invented).mean(1) / 2


def criteria_loss(
    logits: Array,
    criteria: Array,
    bias: Array,
    labels: Array,
    hierarchy: Hierarchy,
    weights: CriteriaWeights = CriteriaWeights(),  # noqa: B008
    example_weights: Array | None = None,
    smoothing: float = 0.0,
) -> tuple[Array, Terms]:
    """The criteria head's counterpart of equation (8). With a = sigmoid(logits) and scores a @ P.T + b, its terms are

        image_leaf    the softmax cross-entropy over the leaves, as (4);
        image_inner   the sigmoid cross-entropy, summed over the inner nodes, as (5);
        presence      `presence_loss`, which keeps each attribute true of the classes that cite it;
        size          |M|^2 / L, which spreads a definition over its attributes.

    (6) and (7) have no counterpart: they tie W to the prototypes, and here W is P.T. That M is non-negative, with at
    most k entries in a row, is left to the optimizer: see `hcn_jax.training.criteria.constrained`.

    Args:
        logits: [B, D] the attribute layer's largest output in each image.
        criteria: M, [N, D].
        bias: b, [N].
        labels: [B] each image's node.
        hierarchy: The classes; static under `jit`.
        weights: A factor on each term.
        example_weights: [B] a factor on each image's terms.
        smoothing: Label smoothing in the leaf loss.

    Returns:
        The loss, and its unweighted terms.
    """
    chex.assert_shape(logits, (len(labels), criteria.shape[1]))
    scores = node_scores(jax.nn.sigmoid(logits), criteria, bias, hierarchy)
    terms = {
        "image_leaf": image_mean(leaf_loss(scores, labels, hierarchy, smoothing), example_weights),
        "image_inner": image_mean(inner_loss(scores, labels, hierarchy), example_weights),
        "presence": image_mean(presence_loss(logits, criteria, labels, hierarchy), example_weights),
        "size": (criteria**2).sum() / hierarchy.num_leaves,
    }
    return jnp.asarray(sum(weight * terms[name] for name, weight in weights._asdict().items())), terms


class CriteriaHead(nn.Module):
    """One linear filter and a sigmoid for each attribute, and the criteria M as the only classifier.

    `hcn_jax.training.criteria.fit_criteria` finds its parameters; random ones give criteria that mean nothing.

    Attributes:
        hierarchy: The classes.
        num_attributes: D.
        smoothing: Label smoothing in the leaf loss.
    """

    hierarchy: Hierarchy
    num_attributes: int
    smoothing: float = 0.0

    def setup(self) -> None:
        N, D = self.hierarchy.num_nodes, self.num_attributes
        self.attribute_layer = nn.Dense(D)
        self.entries = self.param("criteria", nn.initializers.uniform(), (N, D))
        self.bias = self.param("bias", nn.initializers.zeros, (N,))

    def attribute_maps(self, features: Array) -> Array:
        """How surely each attribute is at each place, from 0 to 1: [B, h, w, D] from [B, h, w, C]."""
        return jax.nn.sigmoid(self.attribute_layer(features))

    def attributes(self, features: Array) -> Array:
        """a, [B, D]: the maxima of the attribute maps."""
        return jax.nn.sigmoid(self._logits(features))

    def criteria(self) -> Array:
        """M, [N, D]. A zero gets no gradient, so training reweighs a definition but adds nothing to it."""
        return jax.nn.relu(self.entries)

    def classifier(self) -> Classifier:
        return Classifier(prototypes(self.criteria(), self.hierarchy).T, self.bias)

    def loss(self, features: Array, labels: Array, example_weights: Array | None = None) -> tuple[Array, Terms]:
        """`criteria_loss` for feature maps [B, h, w, C] and their nodes [B]."""
        logits, M = self._logits(features), self.criteria()
        return criteria_loss(
            logits, M, self.bias, labels, self.hierarchy, CriteriaWeights(), example_weights, self.smoothing
        )

    def _logits(self, features: Array) -> Array:
        return self.attribute_layer(features).max((1, 2))

"""A model of each attribute's Hessian, X' diag(p (1 - p)) X, that can be multiplied by without touching the rows.

It starts from the mean of p (1 - p) times the Gram matrix, which holds all the ill-conditioning that comes from the
features. BFGS updates from the last few steps add what that misses, such as the flat direction of a confident
classifier. Shapes: K steps remembered, D features, M attributes.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcn_jax.sparsity.problem import Gram

MEMORY = 5
MIN_VARIANCE, MAX_VARIANCE = 1e-12, 0.25  # No p (1 - p) is above a quarter.


class History(NamedTuple):
    """Each attribute's last steps, oldest first, scaled so that step . change = 1. All [K, D + 1, M], in float32."""

    steps: Any
    gram_steps: Any
    changes: Any  # Of the gradient.


class Hessian(NamedTuple):
    gram: Gram
    variance: Array  # [M]
    added: Array  # [K, D + 1, M] The updates are sums of outer products of these vectors,
    removed: Array  # [K, D + 1, M] minus those of these.

    def times(self, step: Array) -> Array:
        return self.variance[None] * self.gram.times(step) + self.updates_times(step.astype(jnp.float32))

    def updates_times(self, step: Array) -> Array:
        return (self.added * _dot(self.added, step[None]) - self.removed * _dot(self.removed, step[None])).sum(0)

    def norm(self) -> Array:
        """[M] An upper bound on the largest eigenvalue: the Gram term's, plus each rank-two update's."""
        minus, plus = self.added - self.removed, self.added + self.removed
        updates = (_dot(minus, plus) + jnp.sqrt(_dot(minus, minus)) * jnp.sqrt(_dot(plus, plus))) / 2
        return self.variance * self.gram.largest + updates.sum((0, 1))


def no_history(shape: tuple[int, ...]) -> History:
    return History(*np.zeros((3, MEMORY, *shape), np.float32))


def remember(history: History, gram: Gram, step: Array, change: Array) -> History:
    """Appends a step [D + 1, M] and the gradient's change, for the attributes where they could be more than noise."""
    product = _dot(step, change)
    credible = _dot(change, change) < MAX_VARIANCE * gram.largest * product

    def append(old: Array, new: Array) -> Array:
        new = (new * jax.lax.rsqrt(product)).astype(old.dtype)
        return jnp.where(credible[None], jnp.concatenate([old[1:], new[None]]), old)

    return jax.tree.map(append, history, History(step, gram.times(step), change))


def model_hessian(gram: Gram, variance: Array, history: History) -> Hessian:
    """The Gram matrix times `variance` [M], or times the curvature of the last step if larger, updated by `history`."""
    length = _dot(history.steps[-1], history.gram_steps[-1])[0]
    variance = jnp.maximum(variance, jnp.where(length > 0, 1 / length, MIN_VARIANCE))

    def update(k: Array, hessian: Hessian) -> Hessian:
        step, gram_step, change = (jax.lax.dynamic_index_in_dim(array, k, keepdims=False) for array in history)
        predicted = variance[None].astype(jnp.float32) * gram_step + hessian.updates_times(step)
        product = _dot(step, predicted)
        removed = jnp.where(product > 0, predicted * jax.lax.rsqrt(product), 0)
        put = partial(jax.lax.dynamic_update_index_in_dim, index=k, axis=0)
        return hessian._replace(added=put(hessian.added, change), removed=put(hessian.removed, removed))

    zeros = jnp.zeros_like(history.steps)
    return jax.lax.fori_loop(0, MEMORY, update, Hessian(gram, variance, zeros, zeros))


def _dot(a: Array, b: Array) -> Array:
    """Each attribute's inner product, [..., 1, M] from two [..., D + 1, M]."""
    return (a * b).sum(-2, keepdims=True)

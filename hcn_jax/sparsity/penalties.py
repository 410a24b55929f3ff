"""Penalties and their proximal operators.

A penalty acts on an array [..., M] whose last axis holds the attributes; each of its rows is one feature's weights.
It splits the array into blocks that it treats independently: entries, a row's groups, or whole rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from hcn_jax.errors import InputError
from hcn_jax.sparsity.groups import Groups, check_covers, group_index


class Penalty(NamedTuple):
    """Three pure functions of an array [..., M].

    Attributes:
        value: The penalty, a scalar; infinite where a constraint is broken.
        prox: `prox(w, step)` minimises `value(v) + |v - w|^2 / (2 step)` over v. `step` broadcasts against w and is
            constant within each block.
        block_sum: Replaces each entry by the sum over its block.
    """

    value: Callable[[Array], Array]
    prox: Callable[[Array, ArrayLike], Array]
    block_sum: Callable[[Array], Array]


def lasso(strength: ArrayLike, *, nonnegative: bool = False) -> Penalty:
    """`strength * sum |w|`, equation (2). Here and below, `strength` may be an array that is constant on blocks.

    >>> lasso(1.0).prox(jnp.array([4.0, 0.5, -2.0]), 1.0).tolist()
    [3.0, 0.0, -1.0]
    """
    return _sum_of_norms(strength, _entries, nonnegative=nonnegative)


def all_sharing(strength: ArrayLike, *, nonnegative: bool = False) -> Penalty:
    """`strength * sum_d |w_d|_2` over the rows, equation (3)."""
    return _sum_of_norms(strength, _row_sum, nonnegative=nonnegative)


def semantic_groups(strength: ArrayLike, groups: Groups, *, nonnegative: bool = False) -> Penalty:
    """`strength * sum_d sum_l |w_d[S_l]|_2`, equation (4), for disjoint groups given as `group_index` takes them.

    >>> semantic_groups(2.5, [0, 0, 1]).prox(jnp.array([[3.0, 4.0, 2.0]]), 1.0).tolist()
    [[1.5, 2.0, 0.0]]
    """
    index = group_index(groups)
    return _sum_of_norms(strength, lambda x: _group_sum(x, index), nonnegative=nonnegative)


def ridge(strength: ArrayLike) -> Penalty:
    """`strength / 2 * sum w^2`, the penalty of the paper's "standard" baseline."""
    check_strength(strength)
    return Penalty(lambda w: (strength * w**2).sum() / 2, lambda w, step: w / (1 + step * strength), _entries)


def at_most_k(k: int, *, nonnegative: bool = False) -> Penalty:
    """The constraint that each row has at most k nonzero entries. It is not convex. Ties go to the first entry.

    >>> at_most_k(2, nonnegative=True).prox(jnp.array([[1.0, -9.0, 3.0, 2.0]]), 1.0).tolist()
    [[0.0, 0.0, 3.0, 2.0]]
    """
    if k < 1:
        raise InputError(f"k must be at least 1, not {k}.")

    def value(w: Array) -> Array:
        return jnp.where(((w != 0).sum(-1) <= k).all(), 0.0, jnp.inf)

    def prox(w: Array, step: ArrayLike) -> Array:
        _, largest = jax.lax.top_k(jnp.abs(w), min(k, w.shape[-1]))
        return jnp.where(jnp.put_along_axis(jnp.zeros(w.shape, bool), largest, True, -1, inplace=False), w, 0)

    penalty = Penalty(value, prox, _row_sum)
    return _nonnegative(penalty) if nonnegative else penalty


def _sum_of_norms(strength: ArrayLike, block_sum: Callable[[Array], Array], *, nonnegative: bool = False) -> Penalty:
    """`strength` times the sum of the blocks' Euclidean norms, for the blocks that `block_sum` defines."""
    check_strength(strength)

    def norms(w: Array) -> Array:
        """Each entry's block norm; 1 for a block of zeros, which keeps quotients and gradients finite."""
        squares = block_sum(w**2)
        return jnp.sqrt(jnp.where(squares == 0, 1, squares))

    def value(w: Array) -> Array:
        return (strength * w**2 / norms(w)).sum()

    def prox(w: Array, step: ArrayLike) -> Array:
        return w * jnp.maximum(1 - step * strength / norms(w), 0)

    penalty = Penalty(value, prox, block_sum)
    return _nonnegative(penalty) if nonnegative else penalty


def _group_sum(x: Array, index: np.ndarray) -> Array:
    """Replaces each entry of x [..., M] by the sum over its group, given each attribute's group index [M]."""
    check_covers(len(index), x)
    return jnp.zeros_like(x).at[..., index].add(x)[..., index]


def _nonnegative(penalty: Penalty) -> Penalty:
    """Adds the constraint w >= 0. Clipping first is exact, since these penalties depend on magnitudes alone."""
    return penalty._replace(
        value=lambda w: jnp.where((w >= 0).all(), penalty.value(w), jnp.inf),
        prox=lambda w, step: penalty.prox(jnp.maximum(w, 0), step),
    )


def _entries(x: Array) -> Array:
    return x


def _row_sum(x: Array) -> Array:
    return jnp.broadcast_to(x.sum(-1, keepdims=True), x.shape)


def check_strength(strength: ArrayLike) -> None:
    if not isinstance(strength, jax.core.Tracer) and not (np.asarray(strength) >= 0).all():
        raise InputError(f"A penalty's strength must be zero or more, not {np.min(strength)}.")

"""The loss, its gradient and the duality gap, in the coordinates of `Problem`. To be traced with 64-bit types on."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hcn_jax.sparsity.inputs import CHUNK_ROWS
from hcn_jax.sparsity.penalties import group_sum
from hcn_jax.sparsity.problem import Problem


class Evaluation(NamedTuple):
    """Weighted sums over the rows. `miss` is the probability that the model gives to the wrong label."""

    gradient: Any  # [D + 1, M]
    loss: Any  # [M]
    miss: Any  # [M]
    miss_odds: Any  # [M]


def evaluate(problem: Problem, theta: Array, dtype: Any) -> Evaluation:
    """One pass over the data, a chunk at a time: each chunk in `dtype`, their sum in float64."""
    N = len(problem.features)
    size = min(N, CHUNK_ROWS)
    weights, intercept = theta[:-1].astype(dtype), theta[-1:].astype(dtype)
    wide = jnp.promote_types(dtype, problem.features.dtype)
    centre, inverse_scale = problem.centre[None].astype(wide), (1 / problem.scale[None]).astype(wide)

    def add_chunk(chunk: Array, total: Evaluation) -> Evaluation:
        start = jnp.minimum(chunk * size, N - size)  # The last chunk overlaps; rows seen before get no weight.
        x, sign, weight = (jax.lax.dynamic_slice_in_dim(a, start, size) for a in problem[:3])
        weight = jnp.where(start + jnp.arange(size) >= chunk * size, weight, 0).astype(dtype)
        x = ((x - centre) * inverse_scale).astype(dtype)
        margin = sign * (x @ weights + intercept)
        tail = jnp.where(sign == 0, 0, jnp.exp(-jnp.abs(margin)))
        miss = jnp.where(margin < 0, 1, tail) / (1 + tail)
        residual = -sign * miss * weight[:, None]
        sums = Evaluation(
            gradient=jnp.vstack([x.T @ residual, weight @ (-sign * miss)]),
            loss=weight @ (jnp.log1p(tail) + jnp.maximum(-margin, 0)),
            miss=weight @ miss,
            miss_odds=weight @ jnp.where(margin < 0, 1 / tail, tail),
        )
        return jax.tree.map(jnp.add, total, sums)

    zeros = Evaluation(jnp.zeros_like(theta), *jnp.zeros((3, theta.shape[1])))
    return jax.lax.fori_loop(0, -(-N // size), add_chunk, zeros)


def penalty_shares(problem: Problem, theta: Array, strength: Array, ridge: bool) -> Array:
    """[M] Each attribute's share of the penalty, given each row's strength [D + 1, 1]."""
    if ridge:
        return (strength * theta**2).sum(0) / 2
    norms = jnp.sqrt(group_sum(theta**2, problem.groups))
    return (strength * theta**2 / jnp.where(norms > 0, norms, 1)).sum(0)


def duality_gap(problem: Problem, theta: Array, at: Evaluation, penalty: Array, strength: Array, ridge: bool) -> Array:
    """An upper bound on how far the objective at theta is above its minimum.

    The dual point is the residuals, shrunk twice to make it feasible. A free intercept needs them to sum to zero, so
    those of the heavier sign lose the fraction `excess`; by Cauchy-Schwarz that moves no entry of the gradient by more
    than `slack`. Then each group's are multiplied by `shrink`, to bring its gradient's norms within the strength.
    The gap is the sum of the loss's and the penalty's Fenchel-Young gaps there, each bounded from above.
    """
    weights, strength = theta[:-1], strength[:-1]
    gradient = jnp.where(problem.free, at.gradient, 0)
    gradient, imbalance = gradient[:-1], jnp.abs(gradient[-1])
    excess = jnp.where(imbalance > 0, 2 * imbalance / (at.miss + imbalance), 0)
    slack = problem.free[:-1] * jnp.sqrt(excess * imbalance)[None]
    if ridge:
        shrink = jnp.ones_like(excess)
        penalty_gap = ((jnp.abs(gradient + strength * weights) + slack) ** 2 / (2 * strength)).sum()
    else:
        squared_norms = group_sum((jnp.abs(gradient) + slack) ** 2, problem.groups)
        shrink = jax.lax.rsqrt(jnp.maximum((squared_norms / strength**2).max(0), 1))
        penalty_gap = (penalty + shrink * (gradient * weights + slack * jnp.abs(weights)).sum(0)).sum()
    # The loss's gap is KL((1 - lost) miss || miss): at most the chi-squared divergence, and convex in `lost`.
    lost = 1 - shrink * (1 - excess)
    return jnp.maximum(penalty_gap + jnp.fmin(lost**2 * at.miss_odds, lost * at.loss).sum(), 0)

"""The loss, its gradient and the penalty, in the coordinates of `Problem`. To be traced with 64-bit types on."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hcn_jax.sparsity.inputs import CHUNK_ROWS
from hcn_jax.sparsity.penalties import group_sum
from hcn_jax.sparsity.problem import Problem


class Evaluation(NamedTuple):
    """What a pass over the rows finds."""

    gradient: Any  # [D + 1, M]
    loss: Any  # [M]
    variance: Any  # [M] The weighted mean of p (1 - p).
    lowest_margin: Any  # [M] The extremes of sign * score, and of 0.
    highest_margin: Any  # [M]


def evaluate(problem: Problem, theta: Array, dtype: Any) -> Evaluation:
    """One pass over the data, a chunk at a time: each chunk in `dtype`, their sum in float64."""
    N = len(problem.features)
    size = -(-N // -(-N // CHUNK_ROWS))  # The chunks are as even as they can be.
    weights, intercept = theta[:-1].astype(dtype), theta[-1:].astype(dtype)
    inverse_scale = 1 / problem.scale

    def add_chunk(chunk: Array, total: Evaluation) -> Evaluation:
        start = jnp.minimum(chunk * size, N - size)  # The last chunk overlaps; rows seen before get no weight.
        rows = problem.features, problem.signs, problem.row_weight
        x, sign, weight = (jax.lax.dynamic_slice_in_dim(array, start, size) for array in rows)
        weight = jnp.where(start + jnp.arange(size) >= chunk * size, weight, 0).astype(dtype)
        x = ((x - problem.centre[None]) * inverse_scale[None]).astype(dtype)
        margin = sign * (x @ weights + intercept)
        tail = jnp.where(sign == 0, 0, jnp.exp(-jnp.abs(margin)))
        residual = -sign * weight[:, None] * jnp.where(margin < 0, 1, tail) / (1 + tail)
        return Evaluation(
            gradient=total.gradient + jnp.vstack([x.T @ residual, residual.sum(0)]),
            loss=total.loss + weight @ (jnp.log1p(tail) + jnp.maximum(-margin, 0)),
            variance=total.variance + weight @ (tail / (1 + tail) ** 2),
            lowest_margin=jnp.minimum(total.lowest_margin, margin.min(0)),
            highest_margin=jnp.maximum(total.highest_margin, margin.max(0)),
        )

    zeros = Evaluation(jnp.zeros_like(theta), *[jnp.zeros(theta.shape[1])] * 4)
    return jax.lax.fori_loop(0, -(-N // size), add_chunk, zeros)


def penalty_slope(problem: Problem, theta: Array, strength: Array, ridge: bool) -> Array:
    """[D + 1, M] The penalty's gradient, given each row's strength [D + 1, 1]; zero on blocks of zeros."""
    if ridge:
        return strength * theta
    squares = group_sum(theta**2, problem.groups)
    return strength * theta * jax.lax.rsqrt(jnp.where(squares > 0, squares, 1))

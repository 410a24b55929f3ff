"""The duality gap: a proof of how far the objective is above its minimum, in the coordinates of `Problem`.

At the optimum the residuals solve the dual problem. Elsewhere they must first be made feasible, and there are two ways.
Shrinking them always works, but its gap is linear in the error. Correcting them gives a gap that is quadratic in the
error, so half the passes suffice, but it needs every label, independent features and no near-certain prediction.
Each group takes the smaller.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hcn_jax.sparsity.inputs import CHUNK_ROWS
from hcn_jax.sparsity.objective import Evaluation
from hcn_jax.sparsity.penalties import group_sum
from hcn_jax.sparsity.problem import Problem, float32_error


class Gaps(NamedTuple):
    exact: Array  # The gap, if the evaluation was in float64; otherwise an estimate of it.
    rounded: Array  # A gap that holds for an evaluation in float32, whatever its rounding errors were.
    floor: Array  # What `rounded` would be at the optimum.


def duality_gaps(problem: Problem, theta: Array, at: Evaluation, slope: Array, strength: Array, ridge: bool) -> Gaps:
    """The gaps at theta, given the loss's evaluation there, the penalty's slope and each row's strength [D + 1, 1]."""
    gradient = jnp.where(problem.free, at.gradient, 0)
    score_error = float32_error(len(theta)) * jnp.abs(theta).sum(0)  # Per unit of the features' size.
    gradient_error = float32_error(CHUNK_ROWS) * jnp.sqrt(at.miss) + score_error / 4

    # `violation` is the subgradient of the objective that is nearest to zero. On a block of zero weights whose
    # gradient is well within the strength it is zero, rounding or not.
    violation, uncertain = gradient + slope, problem.free
    if not ridge:
        is_zero = group_sum(theta**2, problem.groups) == 0
        norms = jnp.sqrt(group_sum(gradient**2, problem.groups))
        violation = jnp.where(is_zero, gradient * jnp.where(norms > strength, 1 - strength / norms, 0), violation)
        uncertain &= ~is_zero | (norms + jnp.sqrt(group_sum(gradient_error**2, problem.groups))[None] >= strength)
    distance = jnp.sqrt((violation**2).sum(0))
    rounding = gradient_error * jnp.sqrt(uncertain.sum(0))
    largest_score = jnp.maximum(at.highest_margin, -at.lowest_margin) + problem.gram.longest_row * score_error
    corrected = _corrected_gap(problem, jnp.stack([distance, distance + rounding, rounding]), largest_score)

    both = jnp.stack([corrected[0], _shrunk_gap(problem, theta, at, gradient, slope, strength, ridge)])
    by_group = jax.ops.segment_sum(both.T, problem.groups, len(problem.groups))
    return Gaps(jnp.maximum(by_group.min(1).sum(), 0), corrected[1].sum(), corrected[2].sum())


def _corrected_gap(problem: Problem, distance: Array, largest_score: Array) -> Array:
    """[K, M] The gap of the residuals minus `X inverse(Gram) violation`, for violations with norms up to `distance`.

    That point's gradient cancels a subgradient of the penalty exactly, which leaves the KL divergences between the
    corrected probabilities and the model's. Each is at most change^2 / (2 p (1 - p)) for some p between the two.
    """
    least_variance = problem.complete * jax.nn.sigmoid(largest_score) * jax.nn.sigmoid(-largest_score)
    correction = distance / problem.gram.smallest
    variance = least_variance[None] - problem.gram.longest_row * correction
    return jnp.where(distance == 0, 0, jnp.where(variance > 0, distance * correction / (2 * variance), jnp.inf))


def _shrunk_gap(
    problem: Problem, theta: Array, at: Evaluation, gradient: Array, slope: Array, strength: Array, ridge: bool
) -> Array:
    """[M] The gap of the residuals after two shrinkings, as the sum of the penalty's and the loss's Fenchel-Young gaps.

    A free intercept needs them to sum to zero, so those of the heavier sign lose the fraction `excess`; by
    Cauchy-Schwarz that moves no entry of the gradient by more than `slack`. Then each group's are multiplied by
    `shrink`, which brings the norms of its gradient within the strength.
    """
    weights, slope, strength, imbalance, gradient = theta[:-1], slope[:-1], strength[:-1], gradient[-1], gradient[:-1]
    excess = jnp.where(imbalance == 0, 0, 2 * jnp.abs(imbalance) / (at.miss + jnp.abs(imbalance)))
    slack = problem.free[:-1] * jnp.sqrt(excess * jnp.abs(imbalance))[None]
    if ridge:
        shrink = jnp.ones_like(excess)
        penalty_gap = (jnp.abs(gradient + slope) + slack) ** 2 / (2 * strength)
    else:
        squared_norms = group_sum((jnp.abs(gradient) + slack) ** 2, problem.groups)
        shrink = jax.lax.rsqrt(jnp.maximum((squared_norms / strength**2).max(0), 1))
        penalty_gap = slope * weights + shrink[None] * (gradient * weights + slack * jnp.abs(weights))
    # A row's KL((1 - lost) miss || miss) is at most the chi-squared divergence, and is convex in `lost`.
    lost = 1 - shrink * (1 - excess)
    chi_squared = lost**2 * at.miss * (1 + jnp.exp(-at.lowest_margin))
    return penalty_gap.sum(0) + jnp.fmin(chi_squared, lost * at.loss)

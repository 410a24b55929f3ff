"""The duality gap: a proof of how far the objective is above its minimum, in the coordinates of `Problem`.

At the optimum the residuals solve the dual problem. Elsewhere they must first be made feasible, and there are two ways.
Shrinking them always works, but its gap is linear in the error. Correcting them gives a gap that is quadratic in the
error, so half the passes suffice, but it needs every label, independent features and no near-certain prediction.
Each group takes the smaller.
"""

import jax
import jax.numpy as jnp
from jax import Array

from hcn_jax.sparsity.objective import Evaluation
from hcn_jax.sparsity.penalties import group_sum
from hcn_jax.sparsity.problem import Problem


def duality_gap(problem: Problem, theta: Array, at: Evaluation, slope: Array, strength: Array, ridge: bool) -> Array:
    """The gap at theta, given the loss's evaluation there, the penalty's slope and each row's strength [D + 1, 1]."""
    gradient = jnp.where(problem.free, at.gradient, 0)
    gaps = [gap(problem, theta, at, gradient, slope, strength, ridge) for gap in (_corrected_gap, _shrunk_gap)]
    return jnp.maximum(jax.ops.segment_sum(jnp.stack(gaps, 1), problem.groups, len(problem.groups)).min(1).sum(), 0)


def _corrected_gap(
    problem: Problem, theta: Array, at: Evaluation, gradient: Array, slope: Array, strength: Array, ridge: bool
) -> Array:
    """[M] The gap of the residuals minus `X inverse(Gram) violation`, where `violation` is the shortest subgradient.

    That point's gradient cancels a subgradient of the penalty exactly, which leaves the KL divergences between the
    corrected probabilities and the model's. Each is at most change^2 / (2 p (1 - p)) for some p between the two.
    """
    violation = gradient + slope
    if not ridge:
        norms = jnp.sqrt(group_sum(gradient**2, problem.groups))
        beyond_strength = gradient * jnp.where(norms > strength, 1 - strength / norms, 0)
        violation = jnp.where(group_sum(theta**2, problem.groups) == 0, beyond_strength, violation)
    distance = jnp.sqrt((violation**2).sum(0))
    correction = distance / problem.gram.smallest
    tail = jnp.exp(jnp.minimum(at.lowest_margin, -at.highest_margin))
    least_variance = problem.complete * tail / (1 + tail) ** 2 - problem.gram.longest_row * correction
    gap = jnp.where(least_variance > 0, distance * correction / (2 * least_variance), jnp.inf)
    return jnp.where(distance == 0, 0, gap)


def _shrunk_gap(
    problem: Problem, theta: Array, at: Evaluation, gradient: Array, slope: Array, strength: Array, ridge: bool
) -> Array:
    """[M] The gap of the residuals after two shrinkings, as the sum of the penalty's and the loss's Fenchel-Young gaps.

    A free intercept needs them to sum to zero, so those of the heavier sign lose the fraction `excess`; by
    Cauchy-Schwarz that moves no entry of the gradient by more than `slack`. Then each group's are multiplied by
    `shrink`, which brings the norms of its gradient within the strength. A row's miss, the probability of its wrong
    label, lies between its p (1 - p) and its loss.
    """
    weights, slope, strength, imbalance, gradient = theta[:-1], slope[:-1], strength[:-1], gradient[-1], gradient[:-1]
    excess = jnp.where(imbalance == 0, 0, 2 * jnp.abs(imbalance) / (at.variance + jnp.abs(imbalance)))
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
    chi_squared = lost**2 * at.loss * (1 + jnp.exp(-at.lowest_margin))
    return penalty_gap.sum(0) + jnp.fmin(chi_squared, lost * at.loss)

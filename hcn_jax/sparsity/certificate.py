"""The duality gap: a proof of how far the objective is above its minimum, in the coordinates of `Problem`.

At the optimum the residuals solve the dual problem. Elsewhere they must first be made feasible, and there are two ways.
Shrinking them always works, but its gap is linear in the error. Correcting them gives a gap that is quadratic in the
error, so half the passes suffice, but it needs every label, independent features and no near-certain prediction.
Each group takes the smaller.

Where all of a feature's weights are zero, a larger gradient never gives a smaller gap. So an upper bound on its
entries can stand in for it, and `drift` and `rounding` give one without a product with the rows.
"""

import numpy as np

from hcn_jax.sparsity.inputs import CHUNK_ROWS
from hcn_jax.sparsity.passes import Evaluation
from hcn_jax.sparsity.problem import Problem
from hcn_jax.sparsity.regulariser import Regulariser


def duality_gap(problem: Problem, penalty: Regulariser, theta: np.ndarray, at: Evaluation) -> float:
    """The gap at theta, given the loss's evaluation there, with a zero gradient where theta is not free."""
    slope = penalty.slope(theta)
    gaps = [problem.groups.sum(gap(problem, penalty, theta, slope, at)) for gap in (_corrected_gap, _shrunk_gap)]
    return np.maximum(np.fmin(*gaps), 0).sum()


def drift(step: np.ndarray) -> np.ndarray:
    """[M, 1] The most that a step [M, D + 1] can change any entry of each attribute's gradient.

    Every feature has a root mean square of 1. So that of the scores' change is at most the step's L1 norm, that of
    the residuals' is at most a quarter of it, and by Cauchy-Schwarz so is their mean product with any feature.
    """
    return np.abs(step).sum(1, keepdims=True) / 4


def rounding(theta: np.ndarray) -> np.ndarray:
    """[M, 1] Twice the most by which float32 can miss an entry of the gradient: in the scores, and in a chunk's sum."""
    return 2.0**-23 * ((theta.shape[1] + 4) * drift(theta) + CHUNK_ROWS + 32)


def _corrected_gap(
    problem: Problem, penalty: Regulariser, theta: np.ndarray, slope: np.ndarray, at: Evaluation
) -> np.ndarray:
    """[M] The gap of the residuals minus `X inverse(Gram) violation`, where `violation` is the shortest subgradient.

    That point's gradient cancels a subgradient of the penalty exactly, which leaves the KL divergences between the
    corrected probabilities and the model's. Each is at most change^2 / (2 p (1 - p)) for some p between the two.
    """
    groups, violation = problem.groups, at.gradient + slope
    if not penalty.ridge:
        beyond_strength = np.fmax(1 - penalty.strength / groups.norms(at.gradient), 0)
        violation *= np.where(groups.norms(theta) == 0, beyond_strength, 1)[groups.of_attribute]
    distance = np.sqrt(np.vecdot(violation, violation))
    correction = distance / problem.gram.smallest
    least_variance = problem.complete * at.least_tail / (1 + at.least_tail) ** 2 - problem.gram.longest_row * correction
    gap = np.where(least_variance > 0, distance * correction / (2 * least_variance), np.inf)
    return np.where(distance == 0, 0, gap)


def _shrunk_gap(
    problem: Problem, penalty: Regulariser, theta: np.ndarray, slope: np.ndarray, at: Evaluation
) -> np.ndarray:
    """[M] The gap of the residuals after two shrinkings, as the sum of the penalty's and the loss's Fenchel-Young gaps.

    A free intercept needs them to sum to zero, so those of the heavier sign lose the fraction `excess`; by
    Cauchy-Schwarz that moves no entry of the gradient by more than `slack`. Then each group's are multiplied by
    `shrink`, which brings the norms of its gradient within the strength. A row's miss, the probability of its wrong
    label, lies between its p (1 - p) and its loss.
    """
    weights, slope, gradient, strength = (array[..., :-1] for array in (theta, slope, at.gradient, penalty.strength))
    imbalance = np.abs(at.gradient[:, -1])
    excess = np.where(imbalance == 0, 0, 2 * imbalance / (at.variance + imbalance))
    slack = problem.free[:, :-1] * np.sqrt(excess * imbalance)[:, None]
    if penalty.ridge:
        shrink, penalty_gap = np.ones_like(excess), (np.abs(gradient + slope) + slack) ** 2 @ (0.5 / strength)
    else:
        overshoot = (problem.groups.norms(np.abs(gradient) + slack) / strength).max(1)
        shrink = 1 / np.maximum(overshoot, 1)[problem.groups.of_attribute]
        alignment = np.vecdot(gradient, weights) + np.vecdot(slack, np.abs(weights))
        penalty_gap = np.vecdot(slope, weights) + shrink * alignment
    # A row's KL((1 - lost) miss || miss) is at most the chi-squared divergence, and is convex in `lost`.
    lost = 1 - shrink * (1 - excess)
    return penalty_gap + np.fmin(lost**2 * at.odds, lost * at.loss)

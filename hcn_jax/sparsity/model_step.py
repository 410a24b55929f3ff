"""The solver's step: it minimises the penalty plus a quadratic model of the loss, and never touches the rows.

Only a working set of features takes part. Its size changes too often for compiled code, so this is in NumPy.
Shapes: D features, M attributes, L groups.
"""

from typing import NamedTuple

import numpy as np

from hcn_jax.sparsity.hessian import Hessian, model_hessian
from hcn_jax.sparsity.problem import Problem
from hcn_jax.sparsity.regulariser import Regulariser

NEARLY = 0.7  # A feature joins the working set once its gradient is this share of its penalty.
TOLERANCE = 0.015  # The model is solved until an update is this small beside the whole step.
MAX_UPDATES = 200


class Model(NamedTuple):
    """What is known of the loss around theta."""

    theta: np.ndarray  # [M, D + 1]
    gradient: np.ndarray  # [M, D + 1]
    variance: np.ndarray  # [M] The mean of p (1 - p).
    history: np.ndarray  # See `hessian`.
    caution: np.ndarray  # [L] A factor on the Hessian, above 1 after a step was undone.
    working: np.ndarray  # [D + 1] The intercept, and every feature that a step has needed so far.


def model_step(problem: Problem, penalty: Regulariser, at: Model) -> Model:
    """The model's minimum, with a rough estimate of the gradient there and a working set that suffices for it."""
    working = at.working | ~penalty.holds_at_zero(at.gradient / NEARLY)
    while True:
        chosen, theta = np.flatnonzero(working), at.theta.copy()
        origin, gradient, history, free, strength = (
            array.take(chosen, -1) for array in (at.theta, at.gradient, at.history, problem.free, penalty.strength)
        )
        hessian = model_hessian(problem.gram.among(chosen), at.variance, history)
        theta[:, chosen] = _minimise(origin, gradient, hessian, at.caution, penalty._replace(strength=strength), free)
        change = hessian.variance * problem.gram.times((theta - at.theta).astype(np.float32))
        estimate = at.gradient + problem.free * change
        missed = ~(working | penalty.holds_at_zero(estimate))
        if not missed.any():
            return at._replace(theta=theta, gradient=estimate, working=working)
        working = working | missed


def _minimise(
    origin: np.ndarray,
    gradient: np.ndarray,
    hessian: Hessian,
    caution: np.ndarray,
    penalty: Regulariser,
    free: np.ndarray,
) -> np.ndarray:
    """FISTA, which each group restarts by itself. Float32 is enough for displacements, though not for theta."""
    group, curvature, largest = penalty.groups.of_attribute, hessian.norm(), np.zeros(len(caution))
    np.maximum.at(largest, group, curvature)
    # A block must share one step size, and an intercept is a block by itself.
    sizes = free / np.where(penalty.strength > 0, largest[group, None], curvature[:, None])
    start, sizes = origin - sizes * gradient / caution[group, None], sizes.astype(np.float32)
    moved = ahead = np.zeros(origin.shape, np.float32)
    since_restart = np.zeros(len(caution), np.float32)
    for _ in range(MAX_UPDATES):
        theta = penalty.prox(start + (ahead - sizes * hessian.times(ahead)), 1 / (largest * caution))
        moved, before = (theta - origin).astype(np.float32), moved
        update = moved - before
        if curvature @ (np.vecdot(update, update) - TOLERANCE**2 * np.vecdot(moved, moved)) <= 0:
            break
        uphill = penalty.groups.sum(np.vecdot(ahead - moved, update)) > 0
        since_restart = np.where(uphill, 0, since_restart + 1)
        ahead = moved + (since_restart / (since_restart + 3))[group, None] * update
    return theta

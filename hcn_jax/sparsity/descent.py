"""The solver's loop: a proximal quasi-Newton method. Shapes: D features, M attributes, L groups.

Each round takes a step on a quadratic model of the loss. One pass over the data then checks the step, improves the
model and gives the duality gap. Groups are independent problems, so each keeps or undoes its own step.
"""

from typing import NamedTuple

import numpy as np

from hcn_jax.sparsity.certificate import drift, duality_gap, rounding
from hcn_jax.sparsity.hessian import no_history, remember
from hcn_jax.sparsity.model_step import Model, model_step
from hcn_jax.sparsity.passes import Evaluate
from hcn_jax.sparsity.problem import NullModel, Problem
from hcn_jax.sparsity.regulariser import Regulariser

FLOAT32_NOISE = 1e-6  # Of the objective.
FASTEST_RATE = 3e-4  # The gap is not expected to shrink by more than this factor in a pass.
PATIENCE = 10  # Passes without a better gap, after which float32 is taken to have run out of digits.


class Iterate(NamedTuple):
    """What one lambda hands to the next."""

    model: Model
    bound: np.ndarray  # [M, D + 1] Proved to be at least the magnitude of the loss's gradient.
    ceiling: np.ndarray  # [L] A running mean of the group's objective, which a step may not exceed.
    first_gap: float = np.inf  # The relative gap after the lambda's first pass,
    rate: float = 0.02  # and the factor by which it shrank in the last pass that reached `tol` or was expected to.


class Outcome(NamedTuple):
    objective: float
    gap: float
    converged: bool
    passes: int


def first_iterate(problem: Problem, null: NullModel) -> Iterate:
    losses, intercept_only = problem.groups.sum(null.loss), np.append(np.zeros(len(problem.scale), bool), True)
    history = no_history(*null.theta.shape)
    model = Model(null.theta, null.gradient, null.variance, history, np.ones_like(losses), intercept_only)
    return Iterate(model, np.abs(null.gradient) + rounding(null.theta), losses)


@np.errstate(all="ignore")  # Quotients are taken everywhere, and then chosen among.
def descend(
    problem: Problem, evaluate: Evaluate, penalty: Regulariser, at: Iterate, guessed: bool, tol: float, max_passes: int
) -> tuple[Iterate, Outcome]:
    """Iterates until a pass in float64 proves that gap <= tol * objective, or for `max_passes`.

    If the start is `guessed`, its gradient is not to be relied on, so the first step is neither undone nor learnt from.
    """
    gaps: list[float] = []
    stalled = False
    for passes in range(1, max_passes + 1):
        # Float64 costs twice as much. It is for the pass that should finish, and for all once float32 has stalled.
        should_finish = (gaps[-1] * at.rate if gaps else at.first_gap) <= tol
        precise = should_finish or stalled or passes == max_passes
        new, shares, gap = _advance(problem, evaluate, penalty, at, precise)
        objective = shares.sum()
        converged = bool(precise and gap <= tol * objective)

        gaps.append(gap / objective)
        stalled = stalled or passes - int(np.argmin(gaps)) > PATIENCE
        was_decisive = passes > 1 and gaps[-2] > tol and (precise or gaps[-1] <= tol)
        rate = min(max(FASTEST_RATE, gaps[-1] / gaps[-2]), 1) if was_decisive else at.rate
        from_guess = guessed and passes == 1
        if not from_guess:
            step, change = new.model.theta - at.model.theta, new.model.gradient - at.model.gradient
            new = new._replace(model=new.model._replace(history=remember(at.model.history, problem.gram, step, change)))
        keep = (shares <= at.ceiling * (1 + FLOAT32_NOISE)) | (from_guess or converged or passes == max_passes)
        at = _keep_or_undo(problem, at, new, shares, keep)._replace(first_gap=gaps[0], rate=rate)
        if converged:
            break
    return at, Outcome(objective, gap, converged, passes)


def _advance(
    problem: Problem, evaluate: Evaluate, penalty: Regulariser, at: Iterate, precise: bool
) -> tuple[Iterate, np.ndarray, float]:
    """A step and a pass: the next iterate, each group's objective there [L], and the gap.

    The pass may leave out the features whose zero weights `bound` proves to be optimal.
    """
    model = model_step(problem, penalty, at.model)
    bound = np.where(problem.free, at.bound + drift(model.theta - at.model.theta), 0)
    found, known = evaluate(model.theta, (model.theta.any(0) | ~penalty.holds_at_zero(bound))[:-1], precise)
    gradient = np.where(problem.free, found.gradient, 0)
    gap = duality_gap(problem, penalty, model.theta, found._replace(gradient=np.where(known, gradient, bound)))
    new = at._replace(
        model=model._replace(gradient=np.where(known, gradient, model.gradient), variance=found.variance),
        bound=np.where(known, np.abs(gradient) + rounding(model.theta), bound),
    )
    return new, problem.groups.sum(found.loss) + penalty.value(model.theta), gap


def _keep_or_undo(problem: Problem, old: Iterate, new: Iterate, shares: np.ndarray, keep: np.ndarray) -> Iterate:
    """The new iterate for the groups that `keep` [L] their step, and the old, with more caution, for the rest."""
    kept = keep[problem.groups.of_attribute]
    model = new.model._replace(
        theta=np.where(kept[:, None], new.model.theta, old.model.theta),
        gradient=np.where(kept[:, None], new.model.gradient, old.model.gradient),
        variance=np.where(kept, new.model.variance, old.model.variance),
        caution=np.maximum(old.model.caution * np.where(keep, 0.25, 4), 1),
    )
    ceiling = np.where(keep, shares + 0.5 * np.maximum(old.ceiling - shares, 0), old.ceiling)
    return Iterate(model, np.where(kept[:, None], new.bound, old.bound), ceiling)

"""Objective (4) of the attributes paper, solved to a certified accuracy. Shapes: N rows, D features, M attributes.

minimise  sum_n sum_m weight_n log(1 + exp((1 - 2 y_nm) (x_n . w_m + b_m)))  +  lam sum_d sum_l |w_d[S_l]|_2
"""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from hcn_jax.errors import InputError
from hcn_jax.sparsity import inputs
from hcn_jax.sparsity.descent import Iterate, Outcome, descend, first_iterate
from hcn_jax.sparsity.groups import Groups
from hcn_jax.sparsity.passes import evaluator
from hcn_jax.sparsity.problem import NullModel, Problem, prepare
from hcn_jax.sparsity.regulariser import Regulariser

Lambdas = int | Sequence[float] | np.ndarray
TOL, MAX_PASSES = 1e-6, 2000


class Solution(NamedTuple):
    """A logistic classifier for each attribute, in float64."""

    weights: np.ndarray  # [D, M]
    intercept: np.ndarray  # [M]
    lam: float
    objective: float
    gap: float  # The minimum is proved to lie between objective - gap and objective.
    converged: bool  # Whether gap <= tol * objective.
    iterations: int  # Passes over the data.

    def scores(self, X: Any) -> np.ndarray:
        """The logits [N, M] of features [N, D]."""
        X = inputs.check_features(X)
        if X.shape[1] != len(self.weights):
            raise InputError(f"X has {X.shape[1]} features, but the model was fitted on {len(self.weights)}.")
        return np.vstack([X[rows] @ self.weights + self.intercept for rows in inputs.chunks(len(X))])


def solve(X: Any, Y: Any, groups: Groups, lam: float, fit_intercept: bool = True, **options: Any) -> Solution:
    """Minimises objective (4) for one lambda. The arguments and options are those of `solve_path`.

    >>> X = [[1.0, 0.1], [2.0, -0.1], [-1.0, 0.1], [-2.0, -0.1]]
    >>> fit = solve(X, [[1, 0], [1, 0], [0, 1], [0, 1]], groups=[0, 0], lam=1.0)
    >>> fit.converged, np.sign(fit.weights).astype(int).tolist()
    (True, [[1, -1], [0, 0]])
    """
    return solve_path(X, Y, groups, [lam], fit_intercept, **options)[0]


def solve_path(
    X: Any,
    Y: Any,
    groups: Groups,
    lams: Lambdas = 20,
    fit_intercept: bool = True,
    *,
    sample_weight: Any = None,
    mask: Any = None,
    ridge: bool = False,
    tol: float = TOL,
    max_iterations: int = MAX_PASSES,
) -> list[Solution]:
    """Minimises objective (4) for each lambda, starting each from the solution for the next larger one.

    Args:
        X: Features [N, D]. They are penalised as given, so standardise them if their units differ.
        Y: Labels [N, M] of 0 and 1, with NaN where one is missing.
        groups: Each attribute's group [M], or each group's members. Singletons give the lasso (2), one group gives (3).
        lams: The lambdas, or how many to take from `lambda_grid`.
        fit_intercept: Whether each attribute has an unpenalised intercept.
        sample_weight: [N] A factor on each row's loss.
        mask: [D, M] False where a weight must stay zero.
        ridge: Penalise with lam / 2 * sum(w ** 2) instead, which makes the groups irrelevant.
        tol: Stop at a duality gap of this fraction of the objective.
        max_iterations: The most passes over the data for one lambda.

    Returns:
        A solution for each lambda, in the order of `lams`.
    """
    problem, null = prepare(X, Y, groups, fit_intercept, sample_weight, mask)
    lams = lambda_grid(problem, null, lams, ridge)
    solutions = {fit.lam: fit for fit in follow_path(problem, null, lams, ridge, tol, max_iterations)}
    return [solutions[lam] for lam in lams]


def follow_path(
    problem: Problem, null: NullModel, lams: np.ndarray, ridge: bool, tol: float = TOL, max_iterations: int = MAX_PASSES
) -> Iterator[Solution]:
    """Solves the distinct lambdas in decreasing order, each when it is asked for."""
    if not (tol > 0 and max_iterations >= 1):
        raise InputError(f"tol and max_iterations must be above zero, not {tol} and {max_iterations}.")
    all_zero_from = np.inf if ridge else _lambda_max(problem, null)
    evaluate, solved = evaluator(problem), [(all_zero_from, first_iterate(problem, null))]
    for lam in np.unique(lams)[::-1].tolist():
        if lam >= all_zero_from:
            yield _solution(problem, null.theta, lam, Outcome(null.loss.sum(), 0.0, True, 0))
            continue
        strength = np.append(lam / problem.total_weight / problem.scale ** (2 if ridge else 1), 0)
        penalty, guessed = Regulariser(strength, problem.groups, ridge), len(solved) == 2
        start = _extrapolate(solved[0], solved[1], lam) if guessed else solved[0][1]
        end, outcome = descend(problem, evaluate, penalty, start, guessed, tol, int(max_iterations))
        solved = [solved[-1], (lam, end)]
        yield _solution(problem, end.model.theta, lam, outcome)


def lambda_max(
    X: Any, Y: Any, groups: Groups, fit_intercept: bool = True, *, sample_weight: Any = None, mask: Any = None
) -> float:
    """The smallest lambda at which every weight is zero."""
    return _lambda_max(*prepare(X, Y, groups, fit_intercept, sample_weight, mask))


def lambda_grid(problem: Problem, null: NullModel, lams: Lambdas, ridge: bool) -> np.ndarray:
    """The given lambdas, or that many in geometric steps from lambda_max down to a hundredth of it.

    A ridge has no lambda_max. Its grid runs from 10 down to 1e-4 times the features' mean sum of squares.
    """
    if not isinstance(lams, Integral):
        return inputs.check_lambdas(lams)
    if int(lams) < 1:
        raise InputError(f"A path needs at least one lambda, not {lams}.")
    if ridge:
        return problem.total_weight * np.mean(problem.scale**2) * np.geomspace(10, 1e-4, int(lams))
    return (_lambda_max(problem, null) or 1.0) * np.geomspace(1, 0.01, int(lams))


def _extrapolate(earlier: tuple[float, Iterate], latest: tuple[float, Iterate], lam: float) -> Iterate:
    """Continues the line through the last two solutions, and through their gradients, to `lam`."""
    (earlier_lam, before), (latest_lam, now) = earlier, latest
    reach = min((latest_lam - lam) / (earlier_lam - latest_lam), 1)
    model = now.model._replace(
        theta=now.model.theta + reach * (now.model.theta - before.model.theta),
        gradient=now.model.gradient + reach * (now.model.gradient - before.model.gradient),
    )
    return now._replace(model=model, bound=np.full_like(now.bound, np.inf))


def _lambda_max(problem: Problem, null: NullModel) -> float:
    return float(problem.total_weight * (problem.scale * problem.groups.norms(null.gradient[:, :-1])).max())


def _solution(problem: Problem, theta: np.ndarray, lam: float, outcome: Outcome) -> Solution:
    """Undoes the change of variables."""
    weights = (theta[:, :-1] / problem.scale).T.copy()
    objective, gap = (float(problem.total_weight * value) for value in (outcome.objective, outcome.gap))
    intercept = theta[:, -1] - problem.centre @ weights
    return Solution(weights, intercept, lam, objective, gap, outcome.converged, outcome.passes)

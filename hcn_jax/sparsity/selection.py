"""Choosing lambda as the attributes paper does: by average precision on classes that the fit has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from hcn_jax.errors import InputError, suggest
from hcn_jax.sparsity import inputs
from hcn_jax.sparsity.groups import Groups
from hcn_jax.sparsity.problem import prepare
from hcn_jax.sparsity.solver import Lambdas, Solution, follow_path, lambda_grid, solve


@dataclass(frozen=True)
class Selection:
    lam: float
    lams: np.ndarray  # The candidates that were tried, in decreasing order,
    scores: np.ndarray  # and the mean average precision of each on the held-out classes.
    refit: Callable[[], Solution] = field(repr=False)

    @cached_property
    def solution(self) -> Solution:
        """The fit for `lam` on every row, made when first asked for."""
        return self.refit()


def select_lambda(
    X: Any,
    Y: Any,
    groups: Groups,
    classes: Any,
    lams: Lambdas = 20,
    fit_intercept: bool = True,
    *,
    held_out: float | Sequence[Any] | np.ndarray = 0.25,
    seed: int = 0,
    patience: int | None = None,
    sample_weight: Any = None,
    mask: Any = None,
    ridge: bool = False,
    **options: Any,
) -> Selection:
    """Fits a path without some classes, and picks the lambda that scores best on them.

    Args:
        classes: Each row's class [N].
        held_out: The classes to score on, or the fraction of them to draw with `seed`. An attribute counts only if
            they show it both present and absent.
        patience: If given, the path ends once the score has fallen at this many lambdas in a row.

    The other arguments are those of `solve_path`. The loss is a sum, so the path's lambdas are scaled by the share of
    the rows that it is fitted on. Of lambdas that tie, the largest wins.
    """
    problem, null = prepare(X, Y, groups, fit_intercept, sample_weight, mask)
    lams = np.unique(lambda_grid(problem, null, lams, ridge))[::-1]
    X, weight = problem.features, problem.row_weight * problem.total_weight
    signs = inputs.check_labels(Y, len(X))
    held = _held_out_rows(np.asarray(classes), len(X), held_out, seed)
    if np.isnan(_average_precisions(signs[held], signs[held], weight[held])).all():
        raise InputError("No attribute is both present and absent in the held-out classes. Hold out more, or others.")
    if not weight[~held].any():
        raise InputError("Every row outside the held-out classes has a sample_weight of zero. Hold out other classes.")
    kept_labels = np.where(signs[~held] == 0, np.float32("nan"), signs[~held] > 0)
    kept = prepare(X[~held], kept_labels, groups, fit_intercept, weight[~held], mask)
    scores = []
    for fit in follow_path(*kept, lams * weight[~held].sum() / weight.sum(), ridge, **options):
        scores.append(np.nanmean(_average_precisions(signs[held], fit.scores(X[held]), weight[held])))
        if patience and len(scores) > patience and (np.diff(scores[-patience - 1 :]) < 0).all():
            break
    best = float(lams[np.argmax(scores)])
    options |= {"sample_weight": sample_weight, "mask": mask, "ridge": ridge}
    refit = partial(solve, X, Y, groups, best, fit_intercept, **options)
    return Selection(best, lams[: len(scores)], np.array(scores), refit)


def average_precisions(Y: Any, scores: Any, sample_weight: Any = None) -> np.ndarray:
    """[M] Each attribute's average precision over its known labels; NaN unless they include both a 0 and a 1.

    >>> average_precisions([[1], [0], [1], [float("nan")]], [[3], [2], [1], [9]]).round(3).tolist()
    [0.833]
    """
    scores = np.asarray(scores).reshape(len(scores), -1)
    signs = inputs.check_labels(Y, len(scores))
    if signs.shape != scores.shape:
        raise InputError(f"Y has {signs.shape[1]} attributes, but the scores have {scores.shape[1]}.")
    return _average_precisions(signs, scores, inputs.check_sample_weight(sample_weight, len(scores)))


def mean_average_precision(Y: Any, scores: Any, sample_weight: Any = None) -> float:
    """The mean of those `average_precisions` that are defined; NaN if none is."""
    precisions = average_precisions(Y, scores, sample_weight)
    return float("nan") if np.isnan(precisions).all() else float(np.nanmean(precisions))


def _average_precisions(signs: np.ndarray, scores: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """As scikit-learn's, whose checks take longer than this when called for each attribute and lambda."""
    precisions = np.full(signs.shape[1], np.nan)
    for m, (sign, score) in enumerate(zip(signs.T, scores.T)):
        known = np.flatnonzero(sign * weight)
        ranked = known[np.argsort(score[known])[::-1]]
        hits = weight[ranked] * (sign[ranked] > 0)
        if hits.any() and not hits.all():
            ascending = score[ranked[::-1]]
            last_tied = len(ranked) - 1 - np.searchsorted(ascending, score[ranked])
            precisions[m] = hits @ (hits.cumsum() / weight[ranked].cumsum())[last_tied] / hits.sum()
    return precisions


def _held_out_rows(classes: np.ndarray, num_rows: int, held_out: Any, seed: int) -> np.ndarray:
    if classes.shape != (num_rows,):
        raise InputError(f"classes must have one entry for each of {num_rows} rows, not shape {classes.shape}.")
    names = np.unique(classes).tolist()
    if np.ndim(held_out) == 0:
        if not 0 < held_out < 1:
            raise InputError(f"held_out must be a list of classes or a fraction between 0 and 1, not {held_out}.")
        count = min(max(round(held_out * len(names)), 2), len(names) - 1)  # One class may have one set of labels.
        held_out = np.random.default_rng(seed).permutation(names)[:count]
    for name in np.asarray(held_out).tolist():
        if name not in names:
            raise InputError(f"No row is of the held-out class {name!r}.{suggest(str(name), map(str, names))}")
    held = np.isin(classes, held_out)
    if held.all() or not held.any():
        raise InputError(
            "Choosing lambda needs some classes to fit on and others to hold out. Add classes or give lam."
        )
    return held

"""The paper's five ways to fit attribute classifiers, each with its parameters chosen on held-out classes."""

from functools import cache, partial

import numpy as np

from hcn_jax.errors import InputError, suggest
from hcn_jax.sparsity import Solution, select_lambda, solve, solve_path

METHODS = ("lasso", "all-sharing", "classwise", "standard", "proposed")
FEWEST_CLASSES = 4
"""To hold classes out, there must be two to learn from and two to tell apart."""

_LAMBDAS = 12
_TOLERANCE = 3e-3
_HELD_OUT_SHARE = 0.25
_SELECTION_STRENGTHS = np.array([0.5, 0.2])  # Classwise's second parameter, in units of sqrt(class size).


def fit_method(
    method: str, X: np.ndarray, Y: np.ndarray, groups: np.ndarray, classes: np.ndarray, held: np.ndarray
) -> Solution | None:
    """Fits one of `METHODS`. Classwise gives None where no attribute varies within a class, or without classes.

    Args:
        X: Features [Q, D] of unit variance.
        Y: Labels [Q, M] of 1, 0 and NaN.
        groups: [M] each attribute's semantic group, which only the proposed method uses.
        classes: [Q] each example's class.
        held: [Q] True for the examples that score the parameters, as from `held_out_rows`. The final fit uses all.
    """
    if method not in METHODS:
        raise InputError(f"The method must be one of {', '.join(METHODS)}.{suggest(method, METHODS)}")
    groups = {"proposed": groups, "all-sharing": np.zeros_like(groups)}.get(method, np.arange(len(groups)))
    validate = partial(select_lambda, X, Y, groups, held, _LAMBDAS, held_out=[True], patience=2, tol=_TOLERANCE)
    if method != "classwise":
        return validate(ridge=method == "standard").solution
    members = [np.flatnonzero(classes == label) for label in np.unique(classes)]
    if len(members) < 2 or not any(varies(Y[rows]).any() for rows in members):
        return None

    picks = cache(lambda rows: within_class_picks(X[list(rows)], Y[list(rows)]))

    def masks(usable: np.ndarray) -> np.ndarray:
        """The features that any class picks at each strength, and all where none does, as at a strength of zero."""
        pooled = np.any([picks(tuple(rows[usable[rows]])) for rows in members], axis=0)
        return np.stack([*(pooled | ~pooled.any(1, keepdims=True)), np.ones_like(pooled[0])])

    selections = [validate(ridge=True, mask=mask) for mask in masks(~held)]
    best = np.argmax([np.nanmax(selection.scores) for selection in selections])
    return solve(X, Y, groups, selections[best].lam, ridge=True, mask=masks(held | ~held)[best], tol=_TOLERANCE)


def within_class_picks(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Farhadi et al. (2009): the features that a lasso picks for each attribute in one class, [strengths, D, M]."""
    picked = np.zeros((len(_SELECTION_STRENGTHS), X.shape[1], Y.shape[1]), bool)
    if varies(Y).any():
        rows, columns = _padded(np.arange(len(X))), _padded(np.flatnonzero(varies(Y)))
        weight, lams = np.arange(len(rows)) < len(X), _SELECTION_STRENGTHS * np.sqrt(len(X))
        path = solve_path(X[rows], Y[rows][:, columns], np.arange(len(columns)), lams, sample_weight=weight, tol=0.05)
        picked[..., columns] = [fit.weights != 0 for fit in path]
    return picked


def held_out_rows(Y: np.ndarray, classes: np.ndarray, seed: int, together: np.ndarray | None = None) -> np.ndarray:
    """Booleans [Q]: a quarter of the classes, or of the examples where classes are too few, that can be scored."""
    examples = np.arange(len(classes)) if together is None else together
    units = np.unique(classes if len(set(classes)) >= FEWEST_CLASSES else examples, return_inverse=True)[1]
    turn = np.random.default_rng(seed).permutation(units.max() + 1)[units]
    for count in range(max(round(_HELD_OUT_SHARE * (units.max() + 1)), 2), units.max() + 1):
        if varies(Y[turn < count]).any():
            return turn < count
    raise InputError(
        "Too few examples or sites differ in their attributes to choose lambda. "
        "Label more, or rename a site column to ignore it."
    )


def varies(Y: np.ndarray) -> np.ndarray:
    """[M] whether each attribute has both a positive and a negative label."""
    return (Y == 0).any(0) & (Y == 1).any(0)


def _padded(indices: np.ndarray) -> np.ndarray:
    """The indices repeated up to one of a few lengths, since each shape is compiled anew."""
    power = 1 << (max(len(indices), 16) - 1).bit_length()
    return np.resize(indices, power * 3 // 4 if 16 < len(indices) <= power * 3 // 4 else power)

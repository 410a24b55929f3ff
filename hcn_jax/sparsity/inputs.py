"""Checks of the solver's inputs. Each error names the place."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hcn_jax.errors import InputError

CHUNK_ROWS = 512  # A chunk's features and scores stay in the processor's cache between the products that use them.


def chunks(num_rows: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK_ROWS) for start in range(0, num_rows, CHUNK_ROWS))


def check_features(X: Any) -> np.ndarray:
    """X [N, D] as finite float32, or float64 where float32 would round it."""
    X = _numbers(X, "X")
    if X.ndim != 2 or not X.size:
        raise InputError(f"X must be [rows, features] with at least one of each, but has shape {X.shape}.")
    X = X.astype(np.float32 if np.can_cast(X.dtype, np.float32) else np.float64, copy=False)
    for rows in chunks(len(X)):
        _require(np.isfinite(X[rows]), X[rows], "X", "Features must be finite: fill it in or drop the row.", rows.start)
    return X


def check_labels(Y: Any, num_rows: int) -> np.ndarray:
    """The signs [N, M] of labels Y [N, M] or [N], as int8: 1 for 1, -1 for 0, and 0 for a missing label, NaN."""
    Y = _numbers(Y, "Y")
    if Y.ndim not in (1, 2) or len(Y) != num_rows or not Y.size:
        raise InputError(f"Y must be [rows, attributes] with the {num_rows} rows of X, but has shape {Y.shape}.")
    Y = Y.reshape(num_rows, -1)
    signs = np.empty(Y.shape, np.int8)
    for rows in chunks(num_rows):
        positive, negative = Y[rows] == 1, Y[rows] == 0
        valid = positive | negative | np.isnan(Y[rows])
        _require(valid, Y[rows], "Y", "Labels must be 0 or 1, or NaN where unknown.", rows.start)
        signs[rows] = positive.view(np.int8) - negative.view(np.int8)
    return signs


def check_sample_weight(sample_weight: Any, num_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(num_rows)
    weight = _numbers(sample_weight, "sample_weight").astype(np.float64)
    if weight.shape != (num_rows,):
        raise InputError(f"sample_weight must have one entry for each of {num_rows} rows, not shape {weight.shape}.")
    _require(np.isfinite(weight) & (weight >= 0), weight, "sample_weight", "Weights must be finite and not negative.")
    if not weight.any():
        raise InputError("Every sample_weight is zero. Give at least one row a positive weight.")
    return weight


def check_mask(mask: Any, shape: tuple[int, int]) -> np.ndarray:
    if mask is None:
        return np.ones(shape, bool)
    mask = _numbers(mask, "mask")
    if mask.shape != shape:
        raise InputError(f"mask must be [features, attributes], here {shape}, but has shape {mask.shape}.")
    _require((mask == 0) | (mask == 1), mask, "mask", "It must be True where a weight may be nonzero, else False.")
    return mask.astype(bool)


def check_lambdas(lams: Any) -> np.ndarray:
    lams = _numbers(lams, "lam").astype(np.float64)
    if lams.ndim != 1 or not lams.size or not (np.isfinite(lams) & (lams > 0)).all():
        raise InputError(f"Each lam must be one finite number above zero; got {lams.tolist()}.")
    return lams


def _numbers(values: Any, name: str) -> np.ndarray:
    """A real array, in which None and masked entries have become NaN."""
    if hasattr(values, "toarray"):
        raise InputError(f"{name} is a sparse matrix, which is not supported. Pass {name}.toarray().")
    try:
        array = np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else np.asarray(values)
        return array if array.dtype.kind in "biuf" else array.astype(np.float64, casting=_casting(array))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers ({error}).") from error


def _casting(array: np.ndarray) -> Any:
    return "safe" if array.dtype.kind == "c" else "unsafe"


def _require(valid: np.ndarray, values: np.ndarray, name: str, advice: str, first_row: int = 0) -> None:
    if not valid.all():
        row, *column = np.argwhere(~valid)[0]
        place = f"row {first_row + row}" + "".join(f", column {c}" for c in column)
        raise InputError(f"{name} has {values[row, *column]} at {place} (counting from 0). {advice}")

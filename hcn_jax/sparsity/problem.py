"""Objective (4) in the coordinates that the solver uses. Shapes: N rows, D features, M attributes.

Features are standardised, sample weights sum to one, and the intercepts are the last row of the parameters
theta [D + 1, M]. This changes variables and not the problem: each row of theta gets its own penalty strength.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from hcn_jax.errors import InputError
from hcn_jax.sparsity import inputs
from hcn_jax.sparsity.groups import Groups, group_index

CERTAIN = 30.0  # The logit of an attribute that is always present. Its optimum is infinite, and 1e-13 a row better.
DAMPING = 1e-5  # Keeps the Gram matrix of collinear features positive definite after rounding.


class Gram(NamedTuple):
    """The standardised features' weighted Gram matrix, in float32. One of the first two fields is None."""

    matrix: Any  # [D, D]
    root: Any  # [N, D] The weighted rows, which are the smaller form when D > N.
    largest: Any  # Its largest eigenvalue,
    smallest: Any  # and a lower bound on its smallest, in [0, 1].
    longest_row: Any  # The largest norm of a row of features, with a 1 appended.

    def times(self, step: Any) -> Any:
        """The product with a step [D + 1, M], whose last row, the intercepts', is orthogonal to centred features."""
        weights = step[:-1].astype(jnp.float32)
        product = self.root.T @ (self.root @ weights) if self.matrix is None else self.matrix @ weights
        return jnp.vstack([product + DAMPING * weights, step[-1:].astype(jnp.float32)])


class Problem(NamedTuple):
    """A pytree: NumPy arrays from `prepare`, device arrays inside the solver."""

    features: Any  # [N, D] as given, so that the certificate is about the user's numbers.
    signs: Any  # [N, M] of 1 and -1; 0 where a label does not count.
    row_weight: Any  # [N]
    total_weight: Any  # What the sample weights summed to.
    centre: Any  # [D]
    scale: Any  # [D]
    groups: Any  # [M]
    free: Any  # [D + 1, M] False where a parameter keeps its first value.
    complete: Any  # [M] Whether no label is missing.
    gram: Gram


class NullModel(NamedTuple):
    """The best fit with zero weights, in closed form."""

    theta: np.ndarray  # [D + 1, M]
    gradient: np.ndarray  # [D + 1, M]
    loss: np.ndarray  # [M]
    variance: np.ndarray  # [M] The mean of p (1 - p).


def prepare(
    X: Any, Y: Any, groups: Groups, fit_intercept: bool, sample_weight: Any = None, mask: Any = None
) -> tuple[Problem, NullModel]:
    """Checks the arguments of `solve` and takes their statistics, a chunk of rows at a time."""
    X = inputs.check_features(X)
    signs = inputs.check_labels(Y, len(X))
    D, M = X.shape[1], signs.shape[1]
    index = group_index(groups, M).astype(np.uint32)
    free = np.vstack([inputs.check_mask(mask, (D, M)), np.full(M, bool(fit_intercept))])
    weight = inputs.check_sample_weight(sample_weight, len(X))
    total_weight, weight = weight.sum(), weight / weight.sum()
    complete = signs[weight > 0].all(0)
    signs[weight == 0] = 0

    with np.errstate(over="ignore", invalid="ignore"):
        centre, scale = _centre_and_scale(X, weight, fit_intercept)
    if not np.isfinite(scale).all():
        raise InputError(f"Column {np.isfinite(scale).argmin()} of X has values too large to square. Rescale it.")
    free[:D][scale == 0], scale[scale == 0] = False, 1
    with_positive, with_negative = _label_moments(X, signs, weight, centre, complete)
    positive, negative, intercept = with_positive[D], with_negative[D], np.zeros(M)
    if fit_intercept:
        has_positive, has_negative = signs.max(0) > 0, signs.min(0) < 0
        varies = has_positive & has_negative
        intercept = CERTAIN * (1.0 * has_positive - has_negative)
        intercept[varies] = np.log(positive[varies] / negative[varies])
        signs[:, ~varies], free[:, ~varies], positive[~varies], negative[~varies] = 0, False, 0, 0
    p = 1 / (1 + np.exp(-intercept))

    null = NullModel(
        theta=np.vstack([np.zeros((D, M)), intercept]),
        gradient=(p * with_negative - (1 - p) * with_positive) * free / np.append(scale, 1)[:, None],
        loss=positive * np.logaddexp(0, -intercept) + negative * np.logaddexp(0, intercept),
        variance=(positive + negative) * p * (1 - p),
    )
    gram = _gram(X, weight, centre, scale)
    return Problem(X, signs, weight, total_weight, centre, scale, index, free, complete, gram), null


def _centre_and_scale(X: np.ndarray, weight: np.ndarray, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    centre = np.zeros(X.shape[1])
    if centred:
        origin = X[weight.argmax()].astype(np.float64)  # Measured from a row, a constant feature's mean is exact.
        centre = origin + sum(weight[rows] @ (X[rows] - origin) for rows in inputs.chunks(len(X)))
    squares = [weight[rows] @ (X[rows] - centre) ** 2 for rows in inputs.chunks(len(X))]
    return centre, np.sqrt(np.sum(squares, axis=0))


def _label_moments(
    X: np.ndarray, signs: np.ndarray, weight: np.ndarray, centre: np.ndarray, complete: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted sum of [x - centre, 1] over each attribute's positives, and over its negatives: both [D + 1, M]."""
    signed, known = np.zeros((2, X.shape[1] + 1, signs.shape[1]))
    total = np.zeros(len(known))
    for rows in inputs.chunks(len(X)):
        x = np.column_stack([(X[rows] - centre) * weight[rows, None], weight[rows]])
        signed += x.T @ signs[rows].astype(np.float64)
        known[:, ~complete] += x.T @ np.abs(signs[rows, ~complete]).astype(np.float64)
        total += x.sum(0)
    known[:, complete] = total[:, None]
    return (known + signed) / 2, (known - signed) / 2


def _gram(X: np.ndarray, weight: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> Gram:
    N, D = X.shape
    if D > N:
        root = ((X - centre) / scale * np.sqrt(weight[:, None])).astype(np.float32)
        return Gram(None, root, max(np.linalg.eigvalsh(root @ root.T)[-1].item(), 1.0), 0.0, 0.0)
    matrix, longest = np.zeros((D, D)), 0.0
    for rows in inputs.chunks(N):
        x = ((X[rows] - centre) * (1 / scale)).astype(np.float32)
        longest = max(longest, np.einsum("nd,nd->n", x, x).max(where=weight[rows] > 0, initial=0).item())
        x *= np.sqrt(weight[rows, None]).astype(np.float32)
        matrix += x.T @ x
    np.fill_diagonal(matrix, 1)  # Changes only constant features, whose weights are not free.
    smallest, largest = np.linalg.eigvalsh(matrix)[[0, -1]].tolist()
    smallest = max(smallest - D * (inputs.CHUNK_ROWS + 16) * 2.0**-24, 0.0)  # Less the worst of float32's rounding.
    return Gram(matrix.astype(np.float32), None, largest, smallest, (1.001 * longest + 1) ** 0.5)

"""Objective (4) in the coordinates that the solver uses. Shapes: N rows, D features, M attributes, L groups.

Features are standardised, sample weights sum to one, and the intercepts are the last column of the parameters
theta [M, D + 1]. This changes variables and not the problem: each column gets its own penalty strength.
"""

from typing import Any, NamedTuple

import numpy as np

from hcn_jax.errors import InputError
from hcn_jax.sparsity import inputs
from hcn_jax.sparsity.groups import Groups, group_index

CERTAIN = 30.0  # The logit of an attribute that is always present. Its optimum is infinite, and 1e-13 a row better.
DAMPING = 1e-5  # Keeps the Gram matrix of collinear features positive definite after rounding.


class Gram(NamedTuple):
    """The weighted Gram matrix of the standardised features and a column of ones, in float32.

    One of the first two fields is None.
    """

    matrix: Any  # [D + 1, D + 1]
    root: Any  # [N, D + 1] The weighted rows, which are the smaller form when D > N.
    largest: float  # Its largest eigenvalue,
    smallest: float  # and a lower bound on its smallest, in [0, 1].
    longest_row: float  # The largest norm of a row.

    def times(self, step: np.ndarray) -> np.ndarray:
        """The product with a step [M, D + 1]."""
        return step @ self.root.T @ self.root + DAMPING * step if self.matrix is None else step @ self.matrix

    def among(self, chosen: np.ndarray) -> "Gram":
        """That of some columns only. Its eigenvalues lie within the same bounds."""
        if self.matrix is None:
            return self._replace(root=self.root.take(chosen, 1))
        return self._replace(matrix=self.matrix.take(chosen, 0).take(chosen, 1))


class Grouping(NamedTuple):
    of_attribute: np.ndarray  # [M] Each attribute's group.
    members: Any  # [L, M] The same, as a sparse matrix of ones.

    def sum(self, x: np.ndarray) -> np.ndarray:
        """Each group's sum [L, ...] of x [M, ...]."""
        return self.members @ x

    def norms(self, x: np.ndarray) -> np.ndarray:
        return np.sqrt(self.sum(x**2))


class Problem(NamedTuple):
    features: np.ndarray  # [N, D] as given, so that the certificate is about the user's numbers.
    signs: np.ndarray  # [N, M] of 1 and -1; 0 where a label does not count.
    row_weight: np.ndarray  # [N]
    total_weight: float  # What the sample weights summed to.
    centre: np.ndarray  # [D]
    scale: np.ndarray  # [D]
    groups: Grouping
    free: np.ndarray  # [M, D + 1] False where a parameter keeps its first value.
    complete: np.ndarray  # [M] Whether no label is missing.
    gram: Gram


class NullModel(NamedTuple):
    """The best fit with zero weights, in closed form."""

    theta: np.ndarray  # [M, D + 1]
    gradient: np.ndarray  # [M, D + 1]
    loss: np.ndarray  # [M]
    variance: np.ndarray  # [M] The mean of p (1 - p).


def prepare(
    X: Any, Y: Any, groups: Groups, fit_intercept: bool, sample_weight: Any = None, mask: Any = None
) -> tuple[Problem, NullModel]:
    """Checks the arguments of `solve` and takes their statistics, a chunk of rows at a time."""
    X = inputs.check_features(X)
    signs = inputs.check_labels(Y, len(X))
    D, M = X.shape[1], signs.shape[1]
    grouping = _grouping(group_index(groups, M))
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
        theta=np.column_stack([np.zeros((M, D)), intercept]),
        gradient=((p * with_negative - (1 - p) * with_positive) * free).T.copy() / np.append(scale, 1),
        loss=positive * np.logaddexp(0, -intercept) + negative * np.logaddexp(0, intercept),
        variance=(positive + negative) * p * (1 - p),
    )
    gram = _gram(X, weight, centre, scale)
    return Problem(X, signs, weight, total_weight, centre, scale, grouping, free.T.copy(), complete, gram), null


def _grouping(index: np.ndarray) -> Grouping:
    from scipy.sparse import csr_array  # Slow to import, and the optimizers do without it.

    return Grouping(index, csr_array((np.ones(len(index)), (index, np.arange(len(index))))))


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
        root = (np.column_stack([(X - centre) / scale, np.ones(N)]) * np.sqrt(weight[:, None])).astype(np.float32)
        return Gram(None, root, np.linalg.eigvalsh(root @ root.T)[-1].item(), 0.0, 0.0)
    matrix, longest = np.zeros((D + 1, D + 1)), 0.0
    for rows in inputs.chunks(N):
        x = ((X[rows] - centre) * (1 / scale)).astype(np.float32)
        longest = max(longest, np.einsum("nd,nd->n", x, x).max(where=weight[rows] > 0, initial=0).item())
        x *= np.sqrt(weight[rows, None]).astype(np.float32)
        matrix[:D, :D] += x.T @ x
    # The ones are orthogonal to centred features. Without centring, and for constant features, nothing here is free.
    np.fill_diagonal(matrix, 1)
    smallest, largest = np.linalg.eigvalsh(matrix)[[0, -1]].tolist()
    smallest = max(smallest - D * (inputs.CHUNK_ROWS + 16) * 2.0**-24, 0.0)  # Less the worst of float32's rounding.
    np.fill_diagonal(matrix, 1 + DAMPING)
    return Gram(matrix.astype(np.float32), None, largest, smallest, (1.001 * longest + 1) ** 0.5)

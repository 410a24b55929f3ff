"""Objective (4) in the coordinates that the solver uses. Shapes: N rows, D features, M attributes.

Features are standardised, sample weights sum to one, and the intercepts are the last row of the parameters
theta [D + 1, M]. This changes variables and not the problem: each row of theta gets its own penalty strength.
"""

from typing import Any, NamedTuple

import numpy as np

from hcn_jax.sparsity import inputs
from hcn_jax.sparsity.groups import Groups, group_index

CERTAIN = 30.0  # The logit of an attribute that is always present. Its optimum is infinite, and 1e-13 a row better.
DAMPING = 1e-5  # Keeps the Gram matrix of collinear features positive definite after rounding.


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
    gram: Any  # [D, D] of the standardised features. None if they are so wide that their
    gram_root: Any  # [N, D] weighted rows are the cheaper way to multiply by it.
    gram_norm: Any  # Its largest eigenvalue.

    def gram_times(self, weights: Any) -> Any:
        """The Gram matrix times [D, M], in float32: it shapes steps and plays no part in the certificate."""
        rounded = weights.astype(np.float32)
        product = self.gram_root.T @ (self.gram_root @ rounded) if self.gram is None else self.gram @ rounded
        return product + DAMPING * weights


class NullModel(NamedTuple):
    """The best fit with zero weights, in closed form."""

    theta: np.ndarray  # [D + 1, M]
    gradient: np.ndarray  # [D + 1, M]
    loss: np.ndarray  # [M]
    curvature: np.ndarray  # [M] The mean of p (1 - p).


def prepare(
    X: Any, Y: Any, groups: Groups, fit_intercept: bool, sample_weight: Any = None, mask: Any = None
) -> tuple[Problem, NullModel]:
    """Checks the arguments of `solve` and takes their statistics, a chunk of rows at a time."""
    X = inputs.check_features(X)
    signs = inputs.check_labels(Y, len(X))
    (N, D), M = X.shape, signs.shape[1]
    index = group_index(groups, M)
    free = np.vstack([inputs.check_mask(mask, (D, M)), np.full(M, bool(fit_intercept))])
    weight = inputs.check_sample_weight(sample_weight, N)
    total_weight, weight = weight.sum(), weight / weight.sum()
    signs[weight == 0] = 0

    intercept, positive, negative = np.zeros(M), *_label_weights(signs, weight)
    if fit_intercept:
        varies = (positive > 0) & (negative > 0)
        intercept = CERTAIN * np.sign(positive - negative)
        intercept[varies] = np.log(positive[varies] / negative[varies])
        signs[:, ~varies], free[:, ~varies], positive[~varies], negative[~varies] = 0, False, 0, 0
    p = 1 / (1 + np.exp(-intercept))

    centre, scale = _centre_and_scale(X, weight, fit_intercept)
    wide = D > 2 * N
    gram = np.zeros((N if wide else D, D), np.float32)
    gradient = np.zeros((D + 1, M))
    for rows in inputs.chunks(N):
        root = np.sqrt(weight[rows, None])
        x = (X[rows] - centre) * (root / scale)
        gradient[:D] += (x * root).T @ ((signs[rows] != 0) * p - (signs[rows] > 0))
        x = x.astype(np.float32)
        if wide:
            gram[rows] = x
        else:
            gram += x.T @ x

    problem = Problem(
        X, signs, weight, total_weight, centre, scale, index, free, None if wide else gram, gram if wide else None, None
    )
    null = NullModel(
        theta=np.vstack([np.zeros((D, M)), intercept]),
        gradient=gradient * free,
        loss=positive * np.logaddexp(0, -intercept) + negative * np.logaddexp(0, intercept),
        curvature=(positive + negative) * p * (1 - p),
    )
    return problem._replace(gram_norm=_gram_norm(problem)), null


def _label_weights(signs: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """[2, M] The weight of each attribute's positives, and of its negatives."""
    sums = [[weight[rows] @ (signs[rows] == sign) for sign in (1, -1)] for rows in inputs.chunks(len(signs))]
    return np.sum(sums, axis=0)


def _centre_and_scale(X: np.ndarray, weight: np.ndarray, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    centre = np.zeros(X.shape[1])
    if centred:
        origin = X[weight.argmax()].astype(np.float64)  # Measured from a row, a constant feature's mean is exact.
        centre = origin + sum(weight[rows] @ (X[rows] - origin) for rows in inputs.chunks(len(X)))
    variance = sum(weight[rows] @ (X[rows] - centre) ** 2 for rows in inputs.chunks(len(X)))
    return centre, np.sqrt(np.where(variance > 0, variance, 1))


def _gram_norm(problem: Problem) -> np.ndarray:
    """Power iteration, which approaches from below, plus a margin."""
    vector = np.random.default_rng(0).normal(size=len(problem.scale))
    for _ in range(30):
        vector = problem.gram_times(vector / np.linalg.norm(vector))
    return np.asarray(1.05 * np.linalg.norm(vector))

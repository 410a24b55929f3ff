"""A model of each attribute's Hessian, X' diag(p (1 - p)) X, that can be multiplied by without touching the rows.

It starts from the mean of p (1 - p) times the Gram matrix, which holds all the ill-conditioning that comes from the
features. BFGS updates from the last few steps add what that misses, such as the flat direction of a confident
classifier. All is in float32. Shapes: K steps remembered, D features, M attributes.

A history is [M, K, 3, D + 1]: each attribute's last steps, oldest first, their products with the Gram matrix, and the
gradient's changes, scaled so that step . change = 1.
"""

from typing import NamedTuple

import numpy as np

from hcn_jax.sparsity.problem import Gram

MEMORY = 5
MIN_VARIANCE, MAX_VARIANCE = 1e-12, 0.25  # No p (1 - p) is above a quarter.


class Hessian(NamedTuple):
    gram: Gram
    variance: np.ndarray  # [M, 1]
    updates: np.ndarray  # [M, 2 K, D + 1] The outer products of these vectors are added and subtracted in turn.

    def times(self, step: np.ndarray) -> np.ndarray:
        """The product with a step [M, D + 1]."""
        return self.variance * self.gram.times(step) + _updates_times(self.updates, step)

    def norm(self) -> np.ndarray:
        """[M] An upper bound on the largest eigenvalue: the Gram term's, plus each rank-two update's."""
        added, removed = self.updates[:, ::2], self.updates[:, 1::2]
        minus, plus = added - removed, added + removed
        updates = np.vecdot(minus, plus) + np.sqrt(np.vecdot(minus, minus)) * np.sqrt(np.vecdot(plus, plus))
        return self.variance[:, 0] * self.gram.largest + updates.sum(1) / 2


def no_history(attributes: int, parameters: int) -> np.ndarray:
    return np.zeros((attributes, MEMORY, 3, parameters), np.float32)


def remember(history: np.ndarray, gram: Gram, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Appends a step [M, D + 1] and the gradient's change, for the attributes where they could be more than noise."""
    product = np.vecdot(step, change)
    credible = np.vecdot(change, change) < MAX_VARIANCE * gram.largest * product
    step, change = ((array * product[:, None] ** -0.5).astype(np.float32) for array in (step, change))
    longer = np.hstack([history[:, 1:], np.stack([step, gram.times(step), change], axis=1)[:, None]])
    longer[~credible] = history[~credible]
    return longer


def model_hessian(gram: Gram, variance: np.ndarray, history: np.ndarray) -> Hessian:
    """The Gram matrix times `variance` [M], or times the curvature of the last step if larger, updated by `history`."""
    steps, gram_steps, changes = history.transpose(2, 1, 0, 3)
    length = np.vecdot(steps[-1], gram_steps[-1])
    variance = np.maximum(variance, np.where(length > 0, 1 / length, MIN_VARIANCE)).astype(np.float32)[:, None]
    updates = np.empty((len(variance), 2 * MEMORY, steps.shape[-1]), np.float32)
    for k, (step, gram_step, change) in enumerate(zip(steps, gram_steps, changes)):
        predicted = variance * gram_step + _updates_times(updates[:, : 2 * k], step)
        product = np.vecdot(step, predicted)[:, None]
        updates[:, 2 * k], updates[:, 2 * k + 1] = change, predicted * np.where(product > 0, product**-0.5, 0)
    return Hessian(gram, variance, updates)


def _updates_times(updates: np.ndarray, step: np.ndarray) -> np.ndarray:
    amounts = updates @ step[..., None]
    amounts[:, 1::2] *= -1
    return (amounts.mT @ updates)[:, 0]

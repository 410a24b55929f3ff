"""The solver's penalty at one lambda, in NumPy and in the coordinates of `Problem`. There are L groups."""

from typing import NamedTuple

import numpy as np

from hcn_jax.sparsity.problem import Grouping


class Regulariser(NamedTuple):
    """Penalty (4), or a ridge, on parameters [M, D + 1]."""

    strength: np.ndarray  # [D + 1] Zero for the intercepts.
    groups: Grouping
    ridge: bool

    def slope(self, theta: np.ndarray) -> np.ndarray:
        """The gradient; zero on blocks of zeros."""
        if self.ridge:
            return self.strength * theta
        norms = self.groups.norms(theta)
        return theta * np.where(norms > 0, self.strength / norms, 0)[self.groups.of_attribute]

    def value(self, theta: np.ndarray) -> np.ndarray:
        """[L] Each group's share."""
        norms = self.groups.norms(theta)
        return (norms**2 / 2 if self.ridge else norms) @ self.strength

    def prox(self, theta: np.ndarray, step: np.ndarray) -> np.ndarray:
        """The proximal point, for a step size [L] for each group."""
        pull = step[:, None] * self.strength
        factor = 1 / (1 + pull) if self.ridge else np.fmax(1 - pull / self.groups.norms(theta), 0)
        return theta * factor[self.groups.of_attribute]

    def holds_at_zero(self, gradient: np.ndarray) -> np.ndarray:
        """[D + 1] Whether zero weights are optimal for a feature, given the loss's gradient or any smaller one."""
        return (self.groups.norms(gradient) <= (0 if self.ridge else self.strength)).all(0)

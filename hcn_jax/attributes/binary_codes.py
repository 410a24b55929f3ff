"""Discriminative binary codes (Rastegari, Farhadi and Forsyth, 2012), a baseline of the HCN paper's Table 5."""

from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA
from sklearn.svm import LinearSVC


class BinaryCodes(NamedTuple):
    """A hyperplane for each bit: weights [C, bits] and intercepts [bits]."""

    weights: np.ndarray
    intercepts: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Codes [Q, bits] of -1 and 1."""
        return np.where(features @ self.weights + self.intercepts > 0, 1.0, -1.0)


def fit_binary_codes(features: np.ndarray, labels: np.ndarray, bits: int, rounds: int = 3) -> BinaryCodes:
    """Alternates between codes that separate the classes and linear SVMs that predict them, starting from PCA.

    The step on the codes is solved in closed form: distances within classes are least, and those between classes
    greatest, when each class has one value of a bit and the classes split evenly on it.
    """
    start = PCA(bits, random_state=0).fit(features)
    codes = BinaryCodes(start.components_.T, -start.mean_ @ start.components_.T)
    _, classes = np.unique(labels, return_inverse=True)
    members = np.eye(classes.max() + 1)[classes]
    for _ in range(rounds):
        leaning = members.T @ codes(features) / members.sum(0)[:, None]
        upper_half = leaning.argsort(0).argsort(0) >= len(leaning) // 2
        svms = [LinearSVC(C=1 / features.var(0).sum()).fit(features, bit) for bit in upper_half[classes].T]
        codes = BinaryCodes(np.stack([svm.coef_[0] for svm in svms], 1), np.hstack([svm.intercept_ for svm in svms]))
    return codes

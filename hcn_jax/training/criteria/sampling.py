"""Drawing images so that a definition does not depend on how many photos each class happens to have."""

import numpy as np


def balanced_rows(labels: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` positions in `labels`. The labels take turns, and none repeats an image before it has used them all."""
    shuffled = rng.permutation(len(labels))
    shuffled = shuffled[np.argsort(labels[shuffled], kind="stable")]
    _, starts, sizes = np.unique(labels[shuffled], return_index=True, return_counts=True)
    turns = np.arange(-(-count // len(sizes)))[:, None]
    return rng.permuted(shuffled[starts + turns % sizes], axis=1).ravel()[:count]


def balanced_subset(labels: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most `count` different positions in random order, taken from the commoner labels only once the rare are in."""
    shuffled = rng.permutation(len(labels))
    by_label = np.argsort(labels[shuffled], kind="stable")
    turn = np.empty(len(labels), int)
    turn[by_label] = np.arange(len(labels)) - np.searchsorted(labels[shuffled][by_label], labels[shuffled][by_label])
    return shuffled[np.argsort(turn, kind="stable")[:count]]


def one_of_each(classes: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each of `classes` [...], a random position in `labels` that has it, or -1."""
    order = np.argsort(labels, kind="stable")
    first, last = (np.searchsorted(labels[order], classes, side) for side in ("left", "right"))
    return np.append(order, -1)[np.where(last > first, rng.integers(first, np.maximum(last, first + 1)), -1)]

"""Seeded, stratified splits that never separate a group."""

import numpy as np


def split_rows(
    labels: np.ndarray, fraction: float, seed: int, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Holds out about `fraction` of every class.

    Every class keeps at least one example, and gives up at least one where it can.

    >>> kept, held_out = split_rows(np.array([0] * 8 + [1] * 4), 0.25, seed=0)
    >>> len(kept), len(held_out)
    (9, 3)

    Args:
        labels: [Q] each example's class.
        fraction: The share to hold out.
        seed: Chooses which.
        groups: [Q] equal for examples that must stay on one side.

    Returns:
        The positions that are kept and those held out, both ascending.
    """
    rng = np.random.default_rng(seed)
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    wanted = np.minimum(np.maximum(np.round(fraction * sizes), fraction > 0), sizes - 1)
    if groups is None:
        order = np.lexsort((rng.random(len(classes)), classes))
        rank_in_class = np.argsort(order) - (sizes.cumsum() - sizes)[classes]
        held = rank_in_class < wanted[classes]
    else:
        held = _hold_out_groups(classes, groups, sizes, wanted, rng)
    return np.flatnonzero(~held), np.flatnonzero(held)


def _hold_out_groups(
    classes: np.ndarray, groups: np.ndarray, sizes: np.ndarray, wanted: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Takes, in random order, each group that brings the classes' held-out counts nearer to `wanted`."""
    _, groups, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    pairs, pair_counts = np.unique(groups * len(sizes) + classes, return_counts=True)
    starts = np.searchsorted(pairs, np.arange(len(group_sizes) + 1) * len(sizes))
    held, taken = np.zeros_like(sizes), np.zeros(len(group_sizes), bool)

    def offer(group: int, fill_gaps: bool) -> None:
        span = slice(starts[group], starts[group + 1])
        present, counts = pairs[span] % len(sizes), pair_counts[span]
        before, goal, size = held[present], wanted[present], sizes[present]
        if taken[group] or (before + counts == size).any():
            return
        if fill_gaps:  # Worth overshooting for, unless it costs classes that are already served most of their images.
            better = ((before == 0) & (goal > 0)).any() and ((before == 0) | (2 * (before + counts) <= size)).all()
        else:
            better = (((before + counts - goal) ** 2 - (before - goal) ** 2) / size).sum() < 0
        if better:
            held[present] += counts
            taken[group] = True

    order = rng.permutation(len(group_sizes))
    for group in order.tolist():
        offer(group, fill_gaps=False)
    if ((held == 0) & (wanted > 0)).any():
        for group in order[np.argsort(group_sizes[order], kind="stable")]:
            offer(group, fill_gaps=True)
    return taken[groups]

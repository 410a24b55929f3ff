"""Places on a feature map's grid, numbered row by row, and attributes that say the same about the same place."""

import numpy as np

from hcn_jax.training.ranking import largest_in_rows

Grid = tuple[int, int]

STRONGEST_IMAGES = 10
DUPLICATE_CORRELATION = 0.9


def within(first: np.ndarray, second: np.ndarray, grid: Grid, reach: float) -> np.ndarray:
    """Whether places lie within `reach` of each other, as a share of the grid's side; cells that touch do."""
    (row, column), (other_row, other_column) = np.divmod(first, grid[1]), np.divmod(second, grid[1])
    return (row - other_row) ** 2 + (column - other_column) ** 2 <= max(2, reach**2 * grid[0] * grid[1])


def duplicates(
    attributes: np.ndarray, peaks: np.ndarray, grid: Grid, correlation: float = DUPLICATE_CORRELATION
) -> np.ndarray:
    """The pairs [?, 2] of attributes that say the same, given their values and peaks [Q, D].

    They correlate over the images, and peak side by side in most of the ten where they are strongest together. A
    cardinal's crest and its tail occur together too, but in different places.
    """
    unit = np.subtract(attributes.T, attributes.mean(0)[:, None], order="C")
    unit /= np.maximum(np.linalg.norm(unit, axis=1, keepdims=True), 1e-12)
    pairs = np.argwhere(np.triu(unit @ unit.T > correlation, 1))
    together = []
    for first, second in (chunk.T for chunk in np.array_split(pairs, 1 + len(pairs) * len(attributes) // 2**18)):
        images = largest_in_rows(unit[first] + unit[second], STRONGEST_IMAGES).T
        together.append(within(peaks[images, first], peaks[images, second], grid, 1 / 16).mean(0) > 0.5)
    return pairs[np.concatenate(together)]

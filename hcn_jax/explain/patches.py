"""Where an attribute fires: the box around its peak, and its strongest patches (the HCN paper's Figure 6).

Shapes: Q images, D attributes, K patches per attribute.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from hcn_jax.data.dataset import Images
from hcn_jax.training.ranking import largest_in_rows

Grid = tuple[int, int]


def box_fraction(cells: int) -> float:
    """How much of an image's side a box spans: three cells, kept between a quarter and a half, and one at least."""
    return max(min(3 / cells, 1 / 2), 1 / 4, 1 / cells)


def peak_boxes(peaks: ArrayLike, grid: Grid, width: int, height: int) -> np.ndarray:
    """The box (left, top, right, bottom) around each peak, in the pixels of an image of this size.

    A box is centred on its cell, and moved inward where it would leave the image, so all have the same size.

    >>> peak_boxes([0, 6], (4, 4), width=32, height=64).tolist()
    [[0, 0, 16, 32], [12, 8, 28, 40]]

    Args:
        peaks: [...] cells of the grid, numbered row by row.
        grid: The attribute maps' (h, w).
        width: The image's width.
        height: The image's height.

    Returns:
        Integers [..., 4]; right and bottom are exclusive.
    """

    def span(cell: np.ndarray, cells: int, pixels: int) -> tuple[np.ndarray, np.ndarray]:
        side = max(1, round(box_fraction(cells) * pixels))
        start = np.rint((cell + 0.5) / cells * pixels - side / 2).clip(0, pixels - side).astype(int)
        return start, start + side

    row, column = np.divmod(np.asarray(peaks, int), grid[1])
    (left, right), (top, bottom) = span(column, grid[1], width), span(row, grid[0], height)
    return np.stack([left, top, right, bottom], -1)


def strongest(values: np.ndarray, count: int = 9) -> np.ndarray:
    """The `count` different images on which each attribute is largest, best first: [D, K] from values [Q, D].

    >>> strongest(np.array([[1.0, 5.0], [3.0, 0.0], [2.0, 4.0]]), 2).tolist()
    [[1, 2], [0, 2]]
    """
    return largest_in_rows(values.T, count)


def crop(image: np.ndarray, box: ArrayLike, size: int) -> np.ndarray:
    """A box of a uint8 image [H, W, 3], scaled to [size, size, 3]."""
    left, top, right, bottom = np.asarray(box)
    return np.asarray(Image.fromarray(image[top:bottom, left:right]).resize((size, size), Image.Resampling.BICUBIC))


def each_image(images: Images, rows: np.ndarray, batch_size: int = 128) -> Iterator[tuple[int, np.ndarray]]:
    """Yields (row, image) once for each distinct row, holding one batch in memory."""
    distinct = np.unique(rows)
    for start in range(0, len(distinct), batch_size):
        batch = distinct[start : start + batch_size]
        yield from zip(batch.tolist(), np.asarray(images[batch]))


def patches(images: Images, rows: np.ndarray, peaks: np.ndarray, grid: Grid, size: int = 64) -> np.ndarray:
    """The patches at `peaks` [...] of the images at `rows` [...], each read once: uint8 [..., size, size, 3]."""
    cut = np.zeros((rows.size, size, size, 3), np.uint8)
    order = np.argsort(rows, axis=None)
    places = np.split(order, np.flatnonzero(np.diff(rows.flat[order])) + 1)
    for (_, image), here in zip(each_image(images, rows), places):
        for place, box in zip(here, peak_boxes(peaks.flat[here], grid, image.shape[1], image.shape[0])):
            cut[place] = crop(image, box, size)
    return cut.reshape(*rows.shape, size, size, 3)


def strongest_patches(
    images: Images, values: np.ndarray, peaks: np.ndarray, grid: Grid, count: int = 9, size: int = 64
) -> np.ndarray:
    """Each attribute's strongest patches, from different images: uint8 [D, K, size, size, 3].

    Args:
        images: Q images.
        values: [Q, D] their attributes. Pass only the columns that you want.
        peaks: [Q, D] the cell where each attribute is largest.
        grid: The attribute maps' (h, w).
        count: K.
        size: The side that patches are scaled to.
    """
    rows = strongest(values, count)
    return patches(images, rows, np.take_along_axis(peaks.T, rows, 1), grid, size)

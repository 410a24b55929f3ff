"""Whether a box marks what its attribute responds to: cover the box, and see how far the attribute falls."""

from typing import NamedTuple

import numpy as np

from hcn_jax.data.dataset import Images
from hcn_jax.explain.patches import peak_boxes
from hcn_jax.training.model import Model


class Masking(NamedTuple):
    """An attribute's strength [P] in P images: whole, with its peak's box covered, and with a random box covered."""

    whole: np.ndarray
    peak_covered: np.ndarray
    random_covered: np.ndarray


def cover(images: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """A copy of uint8 images [B, H, W, 3], each with its box [B, 4] filled with its own mean colour."""
    covered = images.copy()
    for image, (left, top, right, bottom) in zip(covered, boxes):
        image[top:bottom, left:right] = image.mean((0, 1)).round()
    return covered


def masking_test(
    model: Model, images: Images, rows: np.ndarray, attributes: np.ndarray, seed: int = 0, batch_size: int = 32
) -> Masking:
    """Measures each of `attributes` [P] on the image at its entry of `rows` [P].

    The random box has the size of the peak's, and lies around a cell that is drawn uniformly, so the two may overlap.
    """
    rng, results = np.random.default_rng(seed), []

    def flat_maps(batch: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
        maps = model.attribute_maps(batch)[np.arange(len(batch)), :, :, chosen]
        return maps.reshape(len(batch), -1), (maps.shape[1], maps.shape[2])

    for start in range(0, len(rows), batch_size):
        batch, chosen = np.asarray(images[rows[start : start + batch_size]]), attributes[start : start + batch_size]
        maps, grid = flat_maps(batch, chosen)
        cells = maps.argmax(1), rng.integers(maps.shape[1], size=len(batch))
        covered = (cover(batch, peak_boxes(cell, grid, batch.shape[2], batch.shape[1])) for cell in cells)
        results.append([maps.max(1), *(flat_maps(one, chosen)[0].max(1) for one in covered)])
    return Masking(*np.concatenate(results, 1))

"""An attribute's strongest patches as one picture, which an image-text model reads in one pass instead of nine."""

import numpy as np

from hcn_jax.data.dataset import Images
from hcn_jax.explain.patches import crop, each_image, peak_boxes, strongest
from hcn_jax.training.model import Activations

VIEWS = ((3, 1.0), (2, 1.7))  # Patches along a side, and their size as a multiple of the box around the peak.


def mosaics(images: Images, activations: Activations, attributes: np.ndarray, side: int) -> np.ndarray:
    """For each of A attributes, nine patches, and four with more around them: uint8 [A, 2, side, side, 3]."""
    rows = strongest(activations.values[:, attributes], 9)
    rows = rows[:, np.arange(9) % rows.shape[1]]
    pictures = np.zeros((len(attributes), len(VIEWS), side, side, 3), np.uint8)
    for row, image in each_image(images, rows):
        height, width, _ = image.shape
        for at, rank in np.argwhere(rows == row):
            box = peak_boxes(activations.peaks[row, attributes[at]], activations.grid, width, height)
            for picture, (across, scale) in zip(pictures[at], VIEWS):
                if rank < across**2:
                    tile = side // across
                    top, left = tile * np.array(divmod(rank, across))
                    picture[top : top + tile, left : left + tile] = crop(image, _widen(box, scale, width, height), tile)
    return pictures


def _widen(box: np.ndarray, scale: float, width: int, height: int) -> np.ndarray:
    """The box scaled about its centre, and moved to lie inside the image."""
    size = np.minimum((box[2:] - box[:2]) * scale, (width, height)).astype(int)
    corner = ((box[:2] + box[2:] - size) // 2).clip(0, (width, height) - size)
    return np.concatenate([corner, corner + size])

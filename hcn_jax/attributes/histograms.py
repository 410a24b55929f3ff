"""Section 3.2's four channels: colour, texture, gradient and edge histograms.

Each channel gives every pixel a bin by a fixed rule. There is no learned codebook, so an image's
histograms do not depend on the split and can tell nothing about other images.
"""

import numpy as np
from PIL import Image
from scipy import ndimage

SIZE = 128
"""The side in pixels at which images are described; the thresholds below are set for it."""

_HUE_EDGES = np.array([10, 22, 34, 46, 65, 95, 150, 195, 225, 260, 300, 340]) * 255 / 360  # finest among the browns
_GREYS = 8
_NEIGHBOURS = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]  # in order around the ring

BINS = {"colour": 12 * 3 * 3 + _GREYS, "texture": 10 * 4, "gradient": 12 * 4, "edge": 8 * 2 + 1}


def window_histograms(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The histograms of a uint8 image [S, S, 3] inside each of W boxes, as [W, sum(BINS)].

    Boxes are left, top, right and bottom as fractions of the image; a box of NaN gives a row of NaN.
    Values are square roots of frequencies, so that Euclidean distance is Hellinger's.
    """
    picture = Image.fromarray(image)
    grey = np.asarray(picture.convert("L"), np.float32)
    codes = np.stack([_colour(picture), _texture(grey), _gradient(grey), _edge(grey)])
    codes += np.cumsum([0, *BINS.values()])[:-1, None, None]

    frequencies = np.full((len(boxes), sum(BINS.values())), np.nan, np.float32)
    for window in np.flatnonzero(~np.isnan(boxes[:, 0])):
        left, top, right, bottom = np.round(boxes[window] * len(image)).astype(int)
        inside = codes[:, top:bottom, left:right]
        frequencies[window] = np.bincount(inside.ravel(), minlength=frequencies.shape[1]) / inside[0].size
    return np.sqrt(frequencies)


def _colour(picture: Image.Image) -> np.ndarray:
    """Hue by saturation by brightness; pixels too pale or dark to have a hue go by brightness alone."""
    hue, saturation, value = np.asarray(picture.convert("HSV"), np.int32).transpose(2, 0, 1)
    hues = (np.digitize(np.arange(256), _HUE_EDGES) % 12)[hue]
    coloured = hues * 9 + _level(saturation, 90, 160) * 3 + _level(value, 110, 185)
    return np.where((saturation < 35) | (value < 45), value * _GREYS // 256, _GREYS + coloured)


def _texture(grey: np.ndarray, radius: int = 2) -> np.ndarray:
    """Rotation-invariant local binary patterns (Ojala et al. 2002) by local contrast."""
    padded = np.pad(grey, radius, "reflect")
    height, width = grey.shape
    ring = np.stack([padded[radius * (1 + y) :, radius * (1 + x) :][:height, :width] for y, x in _NEIGHBOURS]) - grey
    brighter = ring > 1
    is_one_arc = (brighter != np.roll(brighter, 1, axis=0)).sum(0, np.int8) <= 2
    return np.where(is_one_arc, brighter.sum(0, np.int8), 9) * 4 + _level(np.abs(ring).mean(0), 4, 10, 22)


def _gradient(grey: np.ndarray) -> np.ndarray:
    """Signed orientation by magnitude."""
    magnitude, angle = _slope(grey)
    return _sector(angle, 12) % 12 * 4 + _level(magnitude, 2, 6, 16)


def _edge(grey: np.ndarray) -> np.ndarray:
    """Unsigned orientation of weak and strong edges, thinned as in Canny's detector; bin 0 is no edge."""
    magnitude, angle = _slope(ndimage.gaussian_filter(grey, 1.5))
    padded = np.pad(magnitude, 1)
    height, width = grey.shape
    across = _sector(angle, 8) % 4
    is_edge = np.zeros(grey.shape, bool)
    for direction, (y, x) in enumerate([(0, 1), (1, 1), (1, 0), (1, -1)]):
        ahead, behind = padded[1 + y :, 1 + x :][:height, :width], padded[1 - y :, 1 - x :][:height, :width]
        is_edge |= (across == direction) & (magnitude >= ahead) & (magnitude > behind)
    return np.where(is_edge & (magnitude > 2), 1 + _sector(angle, 16) % 8 * 2 + _level(magnitude, 8), 0)


def _slope(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    down, right = np.gradient(grey)
    return np.sqrt(down**2 + right**2), np.arctan2(down, right)


def _sector(angle: np.ndarray, count: int) -> np.ndarray:
    """The nearest of `count` directions around the circle, from -count/2 to count/2."""
    return np.round(angle * (count / (2 * np.pi))).astype(np.int32)


def _level(values: np.ndarray, *thresholds: float) -> np.ndarray:
    """How many of the thresholds each value reaches."""
    return np.sum([values >= threshold for threshold in thresholds], axis=0, dtype=np.int32)

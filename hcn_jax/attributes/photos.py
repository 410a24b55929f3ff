"""From photos to descriptors: histograms or pretrained features, pooled in pyramid cells or at parts."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from hcn_jax.attributes import histograms
from hcn_jax.attributes.descriptors import Block, Descriptors
from hcn_jax.data.dataset import Images
from hcn_jax.data.images import ImageFiles, read_batch, read_image, resize
from hcn_jax.errors import InputError

HISTOGRAMS = "histograms"
COMPONENTS = 32
"""What PCA keeps of each window, over all its channels. CUB's 12 parts then give D = 384; the paper has 375."""
PART_SIDE = 0.18
"""The side of the window around a part, as a share of the object's."""
PYRAMID = {"whole": (0, 0, 1, 1)} | {
    f"{level} {side}": (column / 2, row / 3, (column + 1) / 2, (row + 1) / 3)
    for row, level in enumerate(["top", "middle", "bottom"])
    for column, side in enumerate(["left", "right"])
}
PRETRAINED_SIZE = 224
_BATCH = 128


@dataclass(frozen=True)
class Photos:
    """Q objects in image files.

    Attributes:
        boxes: [Q, 4] each object's left, top, right and bottom in pixels; without them, the whole image.
        parts: [Q, P, 2] x and y of each of `part_names` as fractions of the object's box, NaN where hidden.
            Parts of one name, such as two wings, are pooled together.
    """

    paths: list[Path]
    boxes: np.ndarray | None = None
    parts: np.ndarray | None = None
    part_names: list[str] = field(default_factory=list)

    def images(self, size: int) -> Images:
        """The objects, squashed to `size` x `size`. Whole files stay files, to share their cached features."""
        if self.boxes is None or all(
            tuple(box) == (0, 0, *read_image(path, 1).info["full_size"]) for path, box in zip(self.paths, self.boxes)
        ):
            return ImageFiles(self.paths, size)
        return _Crops(self, size)

    def crop(self, row: int) -> Image.Image:
        """One object, at the file's resolution."""
        image = read_image(self.paths[row])
        if self.boxes is None:
            return image
        left, top, right, bottom = np.round(self.boxes[row]).clip(0, image.size * 2).astype(int).tolist()
        if right <= left or bottom <= top:
            raise InputError(f"The box {self.boxes[row].tolist()} lies outside {self.paths[row]}. Correct it.")
        return image.crop((left, top, right, bottom))

    def windows(self) -> tuple[list[str], np.ndarray]:
        """The windows' names, and their boxes [Q, W, 4] as fractions of the object's, NaN where hidden."""
        if self.parts is None:
            return pyramid(len(self.paths))
        centres = self.parts.clip(0, 1)
        return self.part_names, np.concatenate([centres - PART_SIDE / 2, centres + PART_SIDE / 2], axis=2).clip(0, 1)


@dataclass(frozen=True)
class _Crops:
    """Photos as `Images`."""

    photos: Photos
    size: int

    def __len__(self) -> int:
        return len(self.photos.paths)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        return read_batch(lambda row: resize(self.photos.crop(row), self.size), rows, self.size)


def pyramid(count: int) -> tuple[list[str], np.ndarray]:
    """The paper's windows for aPY, the whole and 3 x 2 cells, as `Photos.windows` gives them for `count` images."""
    return list(PYRAMID), np.broadcast_to(np.array(list(PYRAMID.values())), (count, len(PYRAMID), 4))


def describe(photos: Photos, descriptor: str = HISTOGRAMS) -> Descriptors:
    """Describes each window by section 3.2's histograms, or else by the pretrained backbone named `descriptor`."""
    if descriptor == HISTOGRAMS:
        return pool_histograms(photos.images(histograms.SIZE), *photos.windows())

    from hcn_jax.model.backbones import build_backbone
    from hcn_jax.model.backbones.pretrained import load_pretrained
    from hcn_jax.training.devices import tuned_settings
    from hcn_jax.training.features import cached_features

    architecture, variables = load_pretrained(descriptor)
    backbone = build_backbone(architecture, **tuned_settings())
    maps = cached_features(backbone, variables, photos.images(PRETRAINED_SIZE))
    return pool_maps(maps, *photos.windows(), channel=architecture)


def pool_histograms(images: Images, names: list[str], boxes: np.ndarray) -> Descriptors:
    """The four channels' histograms in windows [Q, W, 4] of uint8 images."""
    batches = [
        np.stack([histograms.window_histograms(image, windows) for image, windows in zip(images[rows], boxes[rows])])
        for rows in tqdm(_batches(len(images)), "Describing images", unit_scale=_BATCH, leave=False, disable=None)
    ]
    return _by_window(np.concatenate(batches), names, histograms.BINS)


def pool_maps(maps: Images, names: list[str], boxes: np.ndarray, channel: str) -> Descriptors:
    """The mean of feature maps [Q, h, w, C] in windows [Q, W, 4]; a cell counts by how much of it is covered."""
    batches = []
    for rows in _batches(len(maps)):
        cells = np.asarray(maps[rows], np.float32)
        count, height, width, channels = cells.shape
        down, across = _coverage(boxes[rows, :, 1::2], height), _coverage(boxes[rows, :, ::2], width)
        shares = (down[..., None] * across[..., None, :]).reshape(count, len(names), -1)
        batches.append(shares.astype(np.float32) @ cells.reshape(count, -1, channels))
    return _by_window(np.concatenate(batches), names, {channel: channels})


def _coverage(intervals: np.ndarray, cells: int) -> np.ndarray:
    """The share of each interval [..., 2] that lies in each of `cells` equal parts of the unit interval."""
    starts, ends = np.split(intervals, 2, axis=-1)
    return np.diff(np.linspace(0, 1, cells + 1).clip(starts, ends)) / (ends - starts)


def _by_window(pooled: np.ndarray, names: list[str], widths: dict[str, int]) -> Descriptors:
    """Lays out [Q, W, sum(widths)] as blocks, averaging the visible ones among windows of one name."""
    windows = list(dict.fromkeys(names))
    merged = []
    for window in windows:
        same = pooled[:, [name == window for name in names]]
        with np.errstate(invalid="ignore"):
            merged.append(np.nansum(same, axis=1) / (~np.isnan(same)).sum(1, np.float32))
    blocks = [Block(window, *channel, COMPONENTS // len(widths)) for window in windows for channel in widths.items()]
    return Descriptors(np.hstack(merged), blocks)


def _batches(count: int) -> list[np.ndarray]:
    return np.split(np.arange(count), range(_BATCH, count, _BATCH))

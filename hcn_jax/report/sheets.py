"""Packing the page's images into a budget of bytes.

The page holds each image once, and cuts every patch and draws every heatmap from these. They are encoded anew from
their pixels, so nothing else of the original files gets in. Small images share a sheet.
"""

import io
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from hcn_jax.data.dataset import Images
from hcn_jax.data.images import resize

TINY = 64
_SIDES = (256, 224, 192, 160, 128, 112, 96, 80, 64, 48, 32, 16)
_OPTIONS: dict[str, dict[str, Any]] = {"jpeg": {"quality": 92, "subsampling": 0}, "webp": {"quality": 70, "method": 1}}
_SHEET_SIDE = 256
_TRIAL_IMAGES = 64
_THREADS = 8


class Sheets(NamedTuple):
    """Image files of one `kind`, each with up to `across` by `across` images of `side` pixels, filled row by row."""

    side: int
    across: int
    kind: str
    files: list[bytes]


def mosaic(tiles: np.ndarray, across: int, gap: int = 0) -> np.ndarray:
    """Images [K, H, W, 3] as one, in rows of `across`, with white between them and in the places left over."""
    padded = np.pad(tiles, ((0, -len(tiles) % across), (0, gap), (0, gap), (0, 0)), constant_values=255)
    _, H, W, _ = padded.shape
    return padded.reshape(-1, across, H, W, 3).swapaxes(1, 2).reshape(-1, across * W, 3)


def pack(images: Images, rows: np.ndarray, budget: int) -> Sheets:
    """The images at `rows`, as large as a trial on some of them says will fit in `budget` bytes."""
    trial_rows = rows[:: math.ceil(len(rows) / _TRIAL_IMAGES)]
    trial = np.asarray(images[trial_rows])
    largest = min(max(trial.shape[1:3]), _SIDES[0])
    choices = [(largest, "webp"), *((side, "webp") for side in _SIDES if side < largest)]
    # The page magnifies tiny images, and WebP's colours, which have half the resolution, would smear.
    for side, kind in [(largest, "jpeg")] * (largest <= TINY) + choices:
        expected = sum(map(len, _pack(trial, np.arange(len(trial)), side, kind).files)) * len(rows) / len(trial)
        if expected <= budget:
            break
    return _pack(images, rows, side, kind)


def _pack(images: Images, rows: np.ndarray, side: int, kind: str) -> Sheets:
    across = _SHEET_SIDE // side

    def encode(tiles: np.ndarray) -> bytes:
        if tiles.shape[1:3] != (side, side):
            tiles = np.stack([resize(Image.fromarray(tile), side) for tile in tiles])
        file = io.BytesIO()
        Image.fromarray(mosaic(tiles, across)).save(file, kind, **_OPTIONS[kind])
        return file.getvalue()

    files: list[bytes] = []
    per_sheet = across**2
    per_batch = per_sheet * math.ceil(256 / per_sheet)
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(rows), per_batch):
            batch = np.asarray(images[rows[start : start + per_batch]])
            files += pool.map(encode, np.split(batch, range(per_sheet, len(batch), per_sheet)))
    return Sheets(side, across, kind, files)

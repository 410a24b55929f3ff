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

_SIDES = (256, 224, 192, 160, 128, 112, 96, 80, 64, 48, 32, 16)
_SHEET_SIDE = 256
_TRIAL_IMAGES = 64
_THREADS = 8


class Sheets(NamedTuple):
    """Image files of one `kind`, each with up to `across` by `across` images of `side` pixels, filled row by row."""

    side: int
    across: int
    kind: str
    files: list[bytes]


def pack(images: Images, rows: np.ndarray, budget: int) -> Sheets:
    """The images at `rows`, as large as a trial on some of them says will fit in `budget` bytes."""
    trial_rows = rows[:: math.ceil(len(rows) / _TRIAL_IMAGES)]
    trial = np.asarray(images[trial_rows])
    largest = min(max(trial.shape[1:3]), _SIDES[0])
    for side in (largest, *(side for side in _SIDES if side < largest)):
        expected = sum(map(len, _pack(trial, np.arange(len(trial)), side).files)) * len(rows) / len(trial)
        if expected <= budget:
            break
    return _pack(images, rows, side)


def _pack(images: Images, rows: np.ndarray, side: int) -> Sheets:
    across = _SHEET_SIDE // side
    # The page magnifies small images, and lossy WebP's colours, which have half the resolution, would smear.
    sharp = side <= 64
    options: dict[str, Any] = {"quality": 90, "subsampling": 0} if sharp else {"quality": 70, "method": 1}
    kind = "jpeg" if sharp else "webp"

    def encode(tiles: np.ndarray) -> bytes:
        sheet = Image.new("RGB", (across * side, math.ceil(len(tiles) / across) * side))
        for slot, tile in enumerate(tiles):
            scaled = Image.fromarray(tile).resize((side, side), Image.Resampling.BICUBIC)
            sheet.paste(scaled, (slot % across * side, slot // across * side))
        file = io.BytesIO()
        sheet.save(file, kind, **options)
        return file.getvalue()

    files: list[bytes] = []
    per_sheet = across**2
    per_batch = per_sheet * math.ceil(256 / per_sheet)
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(rows), per_batch):
            batch = np.asarray(images[rows[start : start + per_batch]])
            files += pool.map(encode, np.split(batch, range(per_sheet, len(batch), per_sheet)))
    return Sheets(side, across, kind, files)

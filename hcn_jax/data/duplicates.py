"""Finds copies of one photo and frames of one burst, which a split must keep on one side."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from hcn_jax.data.images import in_threads, read_image, resize
from hcn_jax.errors import InputError
from hcn_jax.files import cache_home, replacing
from hcn_jax.tables import first_few

logger = logging.getLogger(__name__)

_SIDE = 12
SKETCH = np.dtype([("file", "S32"), ("digest", "S32"), ("seconds", "f8"), ("thumbnail", "u1", (_SIDE, _SIDE, 3))])
"""What is kept of an image to compare it with others."""

# Correlations between thumbnails. A frame that moved by 3% is at about 0.94, and a rescaled copy above 0.99.
BURST, NEAR_COPY = 0.9, 0.95
_STRICTER = (NEAR_COPY, 0.99, 0.999, np.inf)
_ACROSS_CLASSES, _SAME_MOMENT = 0.98, 0.5
_BURST_SECONDS = 3
_ALL_PAIRS_UP_TO = 30_000
_BLOCK = 256


def sketch(image: Image.Image, file: bytes = b"") -> np.ndarray:
    try:
        seconds = (
            datetime.strptime(image.info.get("taken", "")[:19], "%Y:%m:%d %H:%M:%S") - datetime.min
        ).total_seconds()
    except ValueError:
        seconds = np.nan
    return np.array((file, digest(image.tobytes()), seconds, resize(image, _SIDE)), SKETCH)


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest()[:32].encode()


def sketch_files(paths: Sequence[str], source: Path) -> np.ndarray:
    """Decodes every file, so that unreadable ones are named now. Unchanged files of `source` come from a cache."""
    cache = cache_home() / "thumbnails" / f"{digest(os.fsencode(source.resolve())).decode()}.npy"
    known = {}
    with contextlib.suppress(OSError, ValueError, EOFError):
        known = {row["file"]: row for row in np.load(cache)}

    def sketch_file(path: str) -> np.ndarray | str:
        try:
            status = Path(path).stat()
            file = digest(os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"))
            return known[file] if file in known else sketch(read_image(path, 8 * _SIDE), file)
        except OSError as error:
            return f"The image {path} cannot be read ({error.strerror}). Replace or remove it."
        except InputError as error:
            return str(error)

    results = list(tqdm(in_threads(sketch_file, paths), "Checking images", len(paths), delay=2, disable=None))
    sketches = np.array([result for result in results if not isinstance(result, str)], SKETCH)
    if not known.keys() >= set(sketches["file"]):
        with contextlib.suppress(OSError), replacing(cache) as scratch:
            np.save(scratch, sketches)
    if failed := [(path, result) for path, result in zip(paths, results) if isinstance(result, str)]:
        others = first_few([path for path, _ in failed[1:]])
        raise InputError(failed[0][1] + (f" The same goes for {len(failed) - 1} more: {others}" if others else ""))
    return sketches


def duplicate_groups(sketches: np.ndarray, labels: np.ndarray, threshold: float = BURST) -> np.ndarray:
    """[Q] numbers that are equal for images joined by a chain of near-identical ones.

    In some datasets (parts on a white table, a fixed camera) nearly all images of a class are that alike, and no split
    would be left. The threshold is then raised, at last to identical pixels, until classes fall into several groups.
    """
    if not sketches["thumbnail"].any():
        return _first_equal(sketches["digest"])
    for level in (threshold, *(level for level in _STRICTER if level > threshold)):
        groups = _groups_at(sketches, labels, level)
        if not _swallows_classes(groups, labels):
            break
    if level > threshold:
        logger.warning(
            "Most images of a class look nearly the same, so only closer copies are kept on one side of the split."
            " If they are frames of a few scenes, the score will be too high: list the scenes in a site column."
        )
    return groups


def join_groups(*groupings: np.ndarray) -> np.ndarray:
    """The finest groups in which examples stay together if they do in any of the [Q] groupings."""
    rows = np.arange(len(groupings[0]))
    return _components(len(rows), [(rows, _first_equal(grouping)) for grouping in groupings])


def _first_equal(values: np.ndarray) -> np.ndarray:
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]


def _components(count: int, links: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    from scipy.sparse import coo_array, csgraph

    ends = tuple(map(np.concatenate, zip(*links)))
    return csgraph.connected_components(coo_array((np.ones(len(ends[0]), bool), ends), (count, count)), False)[1]


def _groups_at(sketches: np.ndarray, labels: np.ndarray, level: float) -> np.ndarray:
    order = np.argsort(labels, kind="stable")
    sketches, labels, count = sketches[order], labels[order], len(order)
    pixels = sketches["thumbnail"].astype(np.float32)
    pixels -= pixels.mean(axis=(1, 2), keepdims=True)
    pixels /= np.sqrt(np.square(pixels).sum(axis=(1, 2, 3), keepdims=True)).clip(min=1e-6)
    vectors, seconds = pixels.reshape(count, -1), sketches["seconds"]

    groups = _first_equal(sketches["digest"])
    for start in range(0, count, _BLOCK):
        block = slice(start, start + _BLOCK)
        stop = count if count <= _ALL_PAIRS_UP_TO else np.searchsorted(labels, labels[block][-1], "right")
        direct = vectors[block] @ vectors[start:stop].T
        mirrored = pixels[block, :, ::-1].reshape(len(direct), -1) @ vectors[start:stop].T
        same_class = labels[block, None] == labels[start:stop]
        linked = (np.maximum(direct, mirrored) >= max(level, _ACROSS_CLASSES)) | (same_class & (direct >= level))
        if level <= NEAR_COPY and np.isfinite(seconds[block]).any():
            same_moment = np.abs(seconds[block, None] - seconds[start:stop]) <= _BURST_SECONDS
            linked |= same_class & same_moment & (direct >= _SAME_MOMENT)
        first, second = np.nonzero(linked & (groups[block, None] != groups[start:stop]))
        if len(first):
            groups = _components(count, [(groups[first + start], groups[second + start])])[groups]
    return groups[np.argsort(order)]


def _swallows_classes(groups: np.ndarray, labels: np.ndarray) -> bool:
    """Whether most images are in a group that holds over three quarters of their class, and more than one image."""
    _, cell, cell_sizes = np.unique(np.stack([groups, labels], 1), axis=0, return_inverse=True, return_counts=True)
    together = cell_sizes[cell.ravel()]
    return bool(np.mean((together > 1) & (together > 0.75 * np.bincount(labels)[labels])) > 0.5)

"""Precomputed features in place of images."""

import math
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hcn_jax.data.dataset import Dataset
from hcn_jax.data.duplicates import SKETCH, digest
from hcn_jax.data.label_table import LABEL, SITE, SPLIT, read_annotations
from hcn_jax.data.labelled import Examples, assemble, place
from hcn_jax.errors import InputError
from hcn_jax.tables import TABLE_SUFFIXES, Table, read_table

MAX_NPZ_BYTES = 8 * 2**30


@dataclass(frozen=True, eq=False)
class FeatureMaps:
    """An array [Q, h, w, C] of any real type, perhaps on disk, read as float32."""

    array: np.ndarray

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        return np.asarray(self.array[rows], np.float32)


def read_arrays(path: Path | str, hierarchy_path: Path | str | None, seed: int, split_by: str | None = None) -> Dataset:
    """Reads features that are maps [Q, h, w, C], tokens [Q, h * w, C] of a square grid, or vectors [Q, C].

    Args:
        path: An .npz with `features` and `labels`, and optionally `class_names`, `split` and `site`. Or an .npy, which
            stays on disk, beside a table of the same name with a row for each example.
        hierarchy_path: A taxonomy, if there is one.
        seed: Chooses the test examples, where no split is given.
        split_by: The array or column whose values stay on one side of the split.
    """
    path = Path(path)
    arrays = _load(path)
    if "features" not in arrays:
        raise InputError(f"{path} needs an array named 'features'. It has {', '.join(map(repr, arrays))}.")
    maps = FeatureMaps(_as_maps(arrays.pop("features"), path))
    table = _as_table(arrays, len(maps), path) if arrays else _table_beside(path)
    if len(table.rows) != len(maps):
        raise InputError(f"{table.path} has {len(table.rows)} rows for {len(maps)} examples. Give one for each.")
    labels, sides, sites = read_annotations(table, split_by)
    placed = place(labels, hierarchy_path)

    sketches = np.zeros(len(maps), SKETCH)  # With blank thumbnails, only equal features count as copies.
    for row in range(len(maps)):
        values = maps[np.array(row)]
        if not np.isfinite(values).all():
            raise InputError(f"Example {row} of {path} has a feature that is NaN or infinite. Correct or remove it.")
        sketches["digest"][row] = digest(values.tobytes())
    return assemble(Examples(maps, labels, None, sides, sites, sketches), placed, seed)


def _load(path: Path) -> dict[str, np.ndarray]:
    try:
        if not zipfile.is_zipfile(path):
            return {"features": np.lib.format.open_memmap(path, "r")}
        with np.load(path, allow_pickle=False) as archive:
            if sum(part.file_size for part in archive.zip.infolist()) > MAX_NPZ_BYTES:
                raise ValueError(f"it unpacks to over {MAX_NPZ_BYTES >> 30} GB; an .npy has no limit")
            return {name.lower(): np.asarray(archive[name]) for name in archive.files}
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Save plain arrays of numbers or strings: pickles are never loaded."
        ) from error


def _as_maps(features: np.ndarray, path: Path) -> np.ndarray:
    shape = features.shape
    if features.dtype.kind not in "fiub" or not features.size:
        raise InputError(f"The features in {path} must be numbers, but are {features.dtype} of shape {shape}.")
    if len(shape) == 2:
        return features[:, None, None]
    if len(shape) == 3 and math.isqrt(shape[1]) ** 2 == shape[1]:
        return features.reshape(shape[0], math.isqrt(shape[1]), -1, shape[2])
    if len(shape) != 4:
        raise InputError(f"The features in {path} have shape {shape}. Give [Q, h, w, C] or [Q, C], no class token.")
    if shape[1] > shape[2] == shape[3]:
        raise InputError(f"The features in {path}, {shape}, have channels first. Save features.transpose(0, 2, 3, 1).")
    if features.dtype == np.uint8 and shape[3] == 3:
        raise InputError(f"{path} holds pixels, not features. Save them as image files in class folders.")
    return features


def _as_table(arrays: Mapping[str, np.ndarray], count: int, path: Path) -> Table:
    labels = arrays.get("labels", np.empty(0))
    if labels.shape not in ((count,), (count, 1)):
        raise InputError(f"{path} needs an array 'labels' with a name or a number for each of its {count} examples.")
    columns = {name: array.ravel() for name, array in arrays.items() if array.size == count and name != "class_names"}
    if (names := arrays.get("class_names")) is not None and labels.dtype.kind not in "SU":
        if not np.isin(labels, np.arange(names.size)).all():
            raise InputError(f"The labels in {path} must count its class_names from 0 to {names.size - 1}.")
        columns["labels"] = names.ravel()[labels.ravel().astype(int)]
    cells = [
        [cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell) for cell in column.tolist()]
        for column in columns.values()
    ]
    return Table(path, list(columns), list(map(list, zip(*cells))), list(range(count)))


def _table_beside(path: Path) -> Table:
    found = next((table for suffix in TABLE_SUFFIXES if (table := path.with_suffix(suffix)).is_file()), None)
    if found is None:
        raise InputError(
            f"{path} has no labels. Add {path.with_suffix('.csv')}, with a label column, in the same order."
        )
    return read_table(found, known=(*LABEL, *SPLIT, *SITE))

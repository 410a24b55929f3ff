"""The space-separated text files in which CUB, AwA and aPY are published."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hcn_jax.errors import InputError


def read_listing(path: Path, dtype: type = str, columns: Sequence[int] | None = None) -> np.ndarray:
    """The fields of a file as [lines, columns]. With `columns`, lines may have further fields."""
    if not path.is_file():
        raise InputError(f"{path} is missing. Unpack the dataset's official archive again, without moving its files.")
    try:
        with warnings.catch_warnings(action="ignore"):  # numpy warns of blank lines and empty files
            fields: np.ndarray = np.loadtxt(path, dtype, comments=None, usecols=columns, ndmin=2, encoding="utf-8-sig")
    except ValueError as error:
        raise InputError(f"{path} is damaged: {str(error).split(';')[0]}") from error
    if not fields.size:
        raise InputError(f"{path} is empty.")
    return fields


def positions(ids: np.ndarray, known: np.ndarray, source: Path) -> np.ndarray:
    """Where each of `ids`, which `source` mentions, stands in `known`."""
    order = np.argsort(known)
    found = order[np.searchsorted(known, ids, sorter=order).clip(max=len(known) - 1)]
    if (unknown := known[found] != ids).any():
        raise InputError(f"{source} mentions {ids[unknown][0].item()!r}, which the dataset does not list.")
    return found


def dataset_root(folder: Path, marker: str, *subfolders: str) -> Path:
    """Whichever of `folder` and its `subfolders` holds `marker`: users give an archive's folder or its parent."""
    for root in (folder, *(folder / name for name in subfolders)):
        if (root / marker).exists():
            return root
    raise InputError(f"Found no {marker} in {folder}. Give the folder into which the dataset was unpacked.")

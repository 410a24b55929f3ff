"""Features that were computed elsewhere: a NumPy file, or a table with a row for each example."""

import itertools
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hcn_jax.attributes.descriptors import Block, Descriptors
from hcn_jax.data.label_table import PATH
from hcn_jax.errors import InputError
from hcn_jax.tables import Table, name_key, read_table

ID_COLUMN = ("file", *PATH, "id")
FEATURE_SUFFIXES = (".npy", ".npz")
_LARGEST = np.float64(1e30)  # Well inside float32, in which features are reduced.
_DECIMAL_COMMA = re.compile(r"\D?(0,\d+|\d+,(\d\d?|\d{4,}))([eE].*)?")


@dataclass(frozen=True)
class FeatureFile:
    """The features, none of which PCA will mix, and what else the file says of their rows.

    Attributes:
        ids: The rows' names, in a table.
        classes: The array `class_index`, in an npz file that has it.
    """

    descriptors: Descriptors
    ids: list[str] | None = None
    classes: np.ndarray | None = None


def read_features(path: Path) -> FeatureFile:
    """Reads an npy array [Q, F], an npz file with one named `features`, or a table whose first column names the rows.

    In an npz file, the arrays `window` and `channel`, each [F], say where each column comes from.
    """
    if path.suffix.lower() not in FEATURE_SUFFIXES:
        return _read_table(path)
    arrays = _read_arrays(path)
    values = arrays.get("features", next(iter(arrays.values())) if len(arrays) == 1 else None)
    if values is None:
        raise InputError(f"{path} needs an array named 'features'. It has {', '.join(arrays) or 'none'}.")
    if values.ndim != 2 or not values.size or values.dtype.kind not in "biuf":
        raise InputError(f"{path} holds {values.dtype} {values.shape}. Features are numbers [examples, features].")
    if len(bad := np.argwhere(~(np.abs(values) <= _LARGEST))):
        row, column = bad[0]
        raise InputError(f"{path}: features[{row}, {column}] is {values[row, column]}. Replace it or drop the example.")

    for name, axis in [("window", 1), ("channel", 1), ("class_index", 0)]:
        if name in arrays and arrays[name].shape != (values.shape[axis],):
            raise InputError(f"{path}: {name!r} has the shape {arrays[name].shape}, not ({values.shape[axis]},).")
    origins = zip(
        *(arrays.get(name, np.full(values.shape[1], "")).astype(str).tolist() for name in ("window", "channel"))
    )
    runs = [(origin, len(list(run))) for origin, run in itertools.groupby(origins)]
    blocks = [Block(window, channel, width, width) for (window, channel), width in runs]
    return FeatureFile(Descriptors(values, blocks), classes=arrays.get("class_index"))


def check_unique(names: list[str], places: list[str]) -> None:
    """Refuses a missing name, or two spellings of one. `places` say where each is written."""
    seen = set()
    for name, place in zip(names, places):
        if not name:
            raise InputError(f"{place} has no name. Give it one, or delete it.")
        if name_key(name) in seen:
            raise InputError(f"{place} repeats {name!r}. Keep one of them.")
        seen.add(name_key(name))


def row_places(table: Table) -> list[str]:
    return [f"{table.path}, line {line}" for line in table.lines]


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return {"features": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is damaged or holds Python objects. Save plain arrays with numpy.save.") from None


def _read_table(path: Path) -> FeatureFile:
    table = read_table(path)
    if table.header[0] and table.find(*ID_COLUMN) is None:
        raise InputError(f"{path} needs a header, and a column named 'id' that names each example.")
    id_column = table.find(*ID_COLUMN) or 0
    columns = [at for at, name in enumerate(table.header) if at != id_column and name_key(name) not in ID_COLUMN]
    if not columns:
        raise InputError(f"{path} has no features. Put one in each column after the examples' names.")
    values = parse_numbers([[row[at] for at in columns] for row in table.rows])
    if len(bad := np.argwhere(~(np.abs(values) <= _LARGEST))):
        row, column = bad[0][0], columns[bad[0][1]]
        raise InputError(
            f"{path}, line {table.lines[row]}, column {table.header[column]!r}: {table.rows[row][column]!r} is not a "
            "finite number up to 1e30. Write one such as 1234.5, with a decimal point."
        )
    ids, names = [row[id_column] for row in table.rows], [table.header[at] for at in columns]
    check_unique(ids, row_places(table))
    check_unique(names, [f"{path}, column {at + 1}" for at in columns])
    return FeatureFile(Descriptors(values, [Block("", "", len(names), len(names))], names), ids)


def parse_numbers(rows: list[list[str]]) -> np.ndarray:
    """The cells as numbers, or NaN. Commas are decimal only if some cell shows that they do not group thousands.

    >>> parse_numbers([["1,234", "0,5"]]).tolist(), parse_numbers([["1,234", "5"]]).tolist()
    ([[1.234, 0.5]], [[nan, 5.0]])
    """
    cells = [cell for row in rows for cell in row]
    decimal_comma = any(map(_DECIMAL_COMMA.fullmatch, cells)) and not any("." in cell for cell in cells)

    def parse(cell: str) -> float:
        try:
            return float((cell.replace(",", ".") if decimal_comma else cell).replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            return np.nan

    return np.reshape(list(map(parse, cells)), (len(rows), -1))

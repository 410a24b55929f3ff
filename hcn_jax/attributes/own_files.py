"""A user's own examples: a label table, with photos or features, and optionally where their parts are."""

import functools
import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hcn_jax.attributes.dataset import AttributeData
from hcn_jax.attributes.descriptors import Descriptors
from hcn_jax.attributes.feature_files import ID_COLUMN, check_unique, parse_numbers, read_features, row_places
from hcn_jax.attributes.groups import group_attributes, number_names
from hcn_jax.attributes.photos import Photos
from hcn_jax.data.duplicates import NEAR_COPY, duplicate_groups, join_groups, sketch_files
from hcn_jax.data.images import read_image
from hcn_jax.data.label_table import SITE, image_locator
from hcn_jax.errors import InputError, suggest
from hcn_jax.tables import Table, name_key, printable, read_table

_CLASS_COLUMN = ("class", "class name", "category", "species", "label")
_UNKNOWN = {"", "?", "na", "n/a", "#n/a", "nan", "null", "unknown"}
_WORDS = {
    **dict.fromkeys(["yes", "y", "true", "t", "x", "✓", "present"], 1.0),
    **dict.fromkeys(["no", "n", "false", "f", "absent"], 0.0),
    **dict.fromkeys(_UNKNOWN, np.nan),
}

logger = logging.getLogger(__name__)


def load_own(
    labels: Path,
    groups: Path | None,
    *,
    features: Path | None = None,
    images: Path | None = None,
    parts: Path | None = None,
) -> AttributeData:
    """Reads a table with a row for each example and a column for each attribute.

    Args:
        labels: The table. A column `file` or `id` names the example; `class` and `site` are optional.
        groups: See `group_attributes`.
        features: See `read_features`. An array's rows are in the table's order; a table's are matched by name.
        images: Without `features`, the folder of the files that the table names; by default the table's own.
        parts: See `read_parts`.
    """
    table = read_table(labels, ID_COLUMN + _CLASS_COLUMN)
    names, values = _attributes(table)
    vocabulary = group_attributes(names, groups)
    classes, class_names = _numbered(table, table.find(*_CLASS_COLUMN))
    sites, _ = _numbered(table, _site_column(table))
    together = sites if sites.any() else None
    if features:
        return AttributeData(_features(features, table), values, vocabulary, classes, class_names, together=together)
    paths = _image_paths(table, images or labels.parent)
    sketches = sketch_files(list(map(str, paths)), labels)
    if together is None:
        together = duplicate_groups(sketches, classes, NEAR_COPY)
    else:  # Only identical photos join two sites: nearly empty frames look alike at all of them.
        together = join_groups(together, sketches["digest"])
    photos = read_parts(parts, paths) if parts else Photos(paths)
    return AttributeData(photos, values, vocabulary, classes, class_names, together=together)


def read_attribute_labels(path: Path, folder: Path | None = None) -> tuple[list[Path], np.ndarray, list[str]]:
    """The images in such a table, their labels [Q, M], and the attributes' names."""
    table = read_table(path, ID_COLUMN + _CLASS_COLUMN)
    names, labels = _attributes(table)
    return _image_paths(table, folder or path.parent), labels, names


def read_image_labels(path: Path, names: Sequence[str]) -> tuple[list[Path], np.ndarray]:
    """The images in such a table, and their labels [Q, len(names)] for only these attributes."""
    table = read_table(path, (*ID_COLUMN, *names))
    for name in names:
        table.column(name)
    columns = [column for column in map(table.find, names) if column is not None]
    return _image_paths(table, path.parent), _labels(table, columns)


def read_parts(path: Path, photos: list[Path]) -> Photos:
    """The photos with their parts, from a table of `file`, `part`, and `x` and `y` in pixels.

    A hidden part has no row or no position, and a part that is visible twice has two rows.
    """
    table = read_table(path, (*ID_COLUMN, "part", "x", "y"))
    files, cells = table.column(*ID_COLUMN), list(map(list, zip(table.column("x"), table.column("y"))))
    part_numbers, part_names = number_names(table.column("part"))
    locate = image_locator(path.parent, among=[photo.absolute() for photo in photos])
    row_of = {photo.resolve(): row for row, photo in enumerate(photos)}
    sizes = [read_image(photo, 1).info["full_size"] for photo in photos]
    found: list[list[list[np.ndarray]]] = [[[] for _ in part_names] for _ in photos]
    for place, file, part, (x, y), pixel in zip(row_places(table), files, part_numbers, cells, parse_numbers(cells)):
        photo = _only(locate(file), place)
        if {x.casefold(), y.casefold()} <= _UNKNOWN or photo is None or (row := row_of.get(photo.resolve())) is None:
            continue
        position = pixel / sizes[row]
        if not part_names[part] or not ((position >= 0) & (position <= 1)).all():
            raise InputError(f"{place} needs a part's name and a pixel inside {sizes[row]}, and gives ({x}, {y}).")
        found[row][part].append(position)

    most = np.max([list(map(len, positions)) for positions in found], axis=0)
    slots = [(part, copy) for part, copies in enumerate(most) for copy in range(copies)]
    if bare := [photo for photo, positions in zip(photos, found) if not any(positions)]:
        raise InputError(f"{path} locates no part of {bare[0]}. Add one, or leave the image out.")
    parts = np.array([[(*one[part][copy:], (np.nan, np.nan))[0] for part, copy in slots] for one in found])
    if np.nanmax(parts * np.array(sizes)[:, None]) <= 1:
        raise InputError(f"{path} seems to give x and y as fractions of the image. Give them in pixels.")
    return Photos(photos, parts=parts, part_names=[part_names[part] for part, _ in slots])


def _attributes(table: Table) -> tuple[list[str], np.ndarray]:
    reserved = [table.find(*ID_COLUMN) if table.header[0] else 0, table.find(*_CLASS_COLUMN)]
    described = (at for at, name in enumerate(table.header) if name_key(name) in ID_COLUMN + SITE)
    reserved += [at for at in described if not _holds_labels(table, at)]
    columns = [at for at in range(len(table.header)) if at not in reserved]
    for at in [at for at in columns if _is_note(row[at] for row in table.rows)]:
        logger.warning(printable(f"{table.path}: the column {table.header[at]!r} holds no 1 or 0, and is left out."))
        columns.remove(at)
    names = [table.header[at] for at in columns]
    check_unique(names, [f"{table.path}, column {at + 1}" for at in columns])
    return names, _labels(table, columns)


@functools.lru_cache(256)
def _label(cell: str) -> float | None:
    """1, 0, NaN for unknown, or None for a cell that is no label."""
    number = parse_numbers([[cell]]).item()
    return number if number in (0, 1) else _WORDS.get(cell.casefold())


def _holds_labels(table: Table, column: int) -> bool:
    values = {_label(row[column]) for row in table.rows}
    return None not in values and not values.isdisjoint((0, 1))


def _is_note(cells: Iterable[str]) -> bool:
    """Whether a column holds something else than labels, such as remarks or dates."""
    values = set(map(_label, cells))
    return None in values and values.isdisjoint((0, 1))


def _labels(table: Table, columns: list[int]) -> np.ndarray:
    labels = np.empty((len(table.rows), len(columns)), np.float32)
    for row, (line, cells) in enumerate(zip(table.lines, table.rows)):
        values = [_label(cells[at]) for at in columns]
        if None in values:
            column = columns[values.index(None)]
            raise InputError(
                f"{table.path}, line {line}, column {table.header[column]!r}: {cells[column]!r} is not a label. "
                "Write 1 or 0, or leave it empty if it is unknown."
            )
        labels[row] = values
    if not (labels == 1).any():
        raise InputError(f"{table.path} has no positive label. It needs a column of 1 and 0 for each attribute.")
    if not (labels == 0).any():  # A table of ticks, in which an empty cell can only mean no.
        labels[np.array([[not cells[at] for at in columns] for cells in table.rows])] = 0
    return labels


def _ids(table: Table) -> list[str]:
    return table.column(*ID_COLUMN) if table.header[0] else [row[0] for row in table.rows]


def _site_column(table: Table) -> int | None:
    """A `camera` column of 1 and 0 is an attribute, not a site."""
    column = table.find(*SITE)
    return None if column is None or _holds_labels(table, column) else column


def _numbered(table: Table, column: int | None) -> tuple[np.ndarray, list[str]]:
    """Each row's position among a column's names, and those. Without the column there is one."""
    cells = ["all" if column is None else row[column] for row in table.rows]
    if column is not None and "" in cells:
        place, name = row_places(table)[cells.index("")], name_key(table.header[column])
        raise InputError(f"{place} has no {name}. Fill it in, or delete the whole column.")
    return number_names(cells)


def _features(path: Path, table: Table) -> Descriptors:
    file = read_features(path)
    descriptors = file.descriptors
    if file.ids is None:
        if len(descriptors.values) != len(table.rows):
            raise InputError(
                f"{path} has {len(descriptors.values)} rows and {table.path} has {len(table.rows)} below its header. "
                "They need one row each for every example, in the same order."
            )
        return descriptors
    ids, places = _ids(table), row_places(table)
    row_of = {name_key(name): row for row, name in enumerate(file.ids)}
    check_unique(ids, places)
    for name, place in zip(ids, places):
        if name_key(name) not in row_of:
            raise InputError(f"{place}: {path} has no row for {name!r}.{suggest(name, file.ids)}")
    return replace(descriptors, values=descriptors.values[[row_of[name_key(name)] for name in ids]])


def _image_paths(table: Table, folder: Path) -> list[Path]:
    locate, paths = image_locator(folder), dict[Path, Path]()
    for name, place in zip(_ids(table), row_places(table)):
        if (path := _only(locate(name), place)) is None:
            raise InputError(f"{place}: there is no image {name!r} in {folder}. Correct it, or set --data_dir.")
        if path.resolve() in paths:
            raise InputError(f"{place} repeats {path.name!r}. Keep one row for each image.")
        paths[path.resolve()] = path
    return list(paths.values())


def _only(matches: list[Path], place: str) -> Path | None:
    if matches[1:]:
        raise InputError(f"{place} could mean {matches[0]} or {matches[1]}. Write its folder and extension too.")
    return matches[0] if matches else None

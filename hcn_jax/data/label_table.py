"""A table with a row for each image: its path, its label, and optionally its split and its site or camera."""

import functools
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from hcn_jax.data.dataset import Dataset
from hcn_jax.data.duplicates import sketch_files
from hcn_jax.data.images import ImageFiles, find_images
from hcn_jax.data.labelled import Examples, assemble, place, side_named
from hcn_jax.errors import InputError
from hcn_jax.hierarchy.matching import Label
from hcn_jax.tables import Table, name_key, read_table, tidy

logger = logging.getLogger(__name__)

PATH = ("path", "file path", "filepath", "image path", "file", "filename", "file name", "image", "photo", "image id")
LABEL = ("label", "labels", "class name", "species", "class", "category", "target")
SPLIT = ("split", "subset", "set", "partition")
SITE = ("site", "site id", "location", "location id", "station", "camera", "camera id", "deployment id")


class Annotations(NamedTuple):
    labels: list[Label]
    sides: list[str] | None
    sites: list[str] | None


def read_label_table(
    path: Path | str,
    hierarchy_path: Path | str | None,
    size: int,
    seed: int,
    split_by: str | None = None,
    data_dir: Path | str | None = None,
) -> Dataset:
    """Reads the images that a table lists.

    Args:
        path: The table.
        hierarchy_path: A taxonomy, if there is one.
        size: Images are squashed to this width and height.
        seed: Chooses the test images, where the table has no split column.
        split_by: The column whose values stay on one side of the split; by default one named site or camera.
            It overrides a split column.
        data_dir: What relative paths start from; by default the table's folder.
    """
    table = read_table(Path(path), known=(*PATH, *LABEL, *SPLIT, *SITE))
    table, paths = _one_row_per_image(table, image_locator(table.path.parent if data_dir is None else Path(data_dir)))
    labels, sides, sites = read_annotations(table, split_by)
    placed = place(labels, hierarchy_path)
    examples = Examples(ImageFiles(paths, size), labels, paths, sides, sites, sketch_files(paths, table.path))
    return assemble(examples, placed, seed)


def read_annotations(table: Table, split_by: str | None) -> Annotations:
    """The label, split and site columns. None of them may have a gap."""

    def filled(*names: str) -> list[str]:
        cells = table.column(*names)
        if "" in cells:
            where = f"{table.path}, line {table.lines[cells.index('')]}"
            raise InputError(f"{where}: the {names[0]} is missing. Fill it in or delete the row.")
        return cells

    labels: list[Label] = [(name,) for name in _one_spelling(filled(*LABEL))]
    sides = sites = None
    if not split_by and table.find(*SPLIT) is not None:
        sides = [side_named(cell, f"{table.path}, line {line}") for cell, line in zip(filled(*SPLIT), table.lines)]
    if split_by or table.find(*SITE) is not None:
        sites = list(map(name_key, filled(*([split_by] if split_by else SITE))))
        if not split_by and len(set(sites)) == 1:
            sites = None
    return Annotations(labels, sides, sites)


def _one_spelling(cells: Sequence[str]) -> list[str]:
    """Gives each name its most common spelling. Single letters keep their case, which is what tells them apart."""
    uses = Counter(cells)
    keys = {cell: cell if len(cell) == 1 else name_key(cell) for cell in uses}
    spelling = {keys[cell]: tidy(cell) for cell, _ in reversed(uses.most_common())}
    return [spelling[keys[cell]] for cell in cells]


def _one_row_per_image(table: Table, locate: Callable[[str], list[Path]]) -> tuple[Table, list[str]]:
    """Leaves out rows without a label and repeated rows, and finds the file of each of the others."""
    labels, cells = table.column(*LABEL), table.column(*PATH)
    first_row: dict[str, int] = {}
    for row, (cell, label) in enumerate(zip(cells, labels)):
        if not label:
            continue
        where = f"{table.path}, line {table.lines[row]}"
        files = locate(cell)
        if len(files) != 1:
            problem = f"could be {files[0]} or {files[1]}" if files else "was not found"
            raise InputError(f"{where}: the image {cell!r} {problem}. Correct its path, or set --data_dir.")
        first = first_row.setdefault(str(files[0]), row)
        if name_key(labels[first]) != name_key(label):
            raise InputError(f"{where}: {cell!r} is {label!r}, but {labels[first]!r} on line {table.lines[first]}.")
    if not first_row:
        raise InputError(f"{table.path} has no row with a label.")
    if blanks := labels.count(""):
        logger.warning(f"Left out {blanks} rows without a label, the first on line {table.lines[labels.index('')]}.")
    kept = first_row.values()
    table = replace(table, rows=[table.rows[row] for row in kept], lines=[table.lines[row] for row in kept])
    return table, list(first_row)


def image_locator(root: Path, among: Sequence[Path] | None = None) -> Callable[[str], list[Path]]:
    """Finds a file as written, or else those whose path ends that way, in any case and with or without extension.

    The search is through `among`, by default all images below `root`.
    """

    def key(parts: Sequence[str]) -> tuple[str, ...]:
        return tuple(tidy(part).casefold() for part in parts)

    @functools.cache
    def by_name() -> dict[tuple[str, ...], list[Path]]:
        index = defaultdict(list)
        for path in find_images(root) if among is None else among:
            index[key([path.name])].append(path)
            index[key([path.stem])].append(path)
        return index

    def locate(cell: str) -> list[Path]:
        parts = PurePosixPath(cell.replace("\\", "/")).parts
        if os.path.isfile(root.joinpath(*parts)):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
            return [root.joinpath(*parts)]
        folders = key(parts[:-1])
        same_name = by_name().get(key(parts[-1:]), [])
        return [path for path in same_name if key(path.parts[-len(parts) : -1]) == folders]

    return locate

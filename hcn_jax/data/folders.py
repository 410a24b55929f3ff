"""A folder with a subfolder of photos for each class."""

import logging
import os
from pathlib import Path
from typing import NamedTuple

from hcn_jax.data.dataset import Dataset
from hcn_jax.data.duplicates import sketch_files
from hcn_jax.data.images import ImageFiles, find_images, is_stray
from hcn_jax.data.labelled import SIDES, Examples, assemble, place
from hcn_jax.errors import InputError
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.hierarchy.matching import Label, restrict
from hcn_jax.tables import name_key

logger = logging.getLogger(__name__)


class Listing(NamedTuple):
    paths: list[str]
    labels: list[Label]
    sides: list[str]


def read_folder(path: Path | str, hierarchy_path: Path | str | None, size: int, seed: int) -> Dataset:
    """Reads class folders, which may be nested and may lie in train, val and test folders.

    Args:
        path: The folder.
        hierarchy_path: A taxonomy. Without one it is WordNet's for ILSVRC's ids, else the folders' own nesting.
        size: Images are squashed to this width and height.
        seed: Chooses the test images, where the folder does not.
    """
    paths, labels, sides = list_folder(Path(path))
    placed = place(labels, hierarchy_path)
    examples = Examples(ImageFiles(paths, size), labels, paths, sides, sketches=sketch_files(paths, Path(path)))
    return assemble(examples, placed, seed)


def folder_hierarchy(path: Path) -> Hierarchy:
    """The hierarchy that a folder has without a taxonomy file. No image is opened."""
    hierarchy, names = place(list_folder(path).labels, None)
    return restrict(hierarchy, list(names.values()))


def list_folder(root: Path) -> Listing:
    """Every image that lies in a class folder, training images first."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Check the path.")
    files: dict[Label, list[str]] = {}
    for path in find_images(root):
        files.setdefault(path.parts[len(root.parts) : -1], []).append(str(path))
    meanings = _meanings(list(files))
    if not meanings:
        raise InputError(
            f"{root} has no class folders with images. Put each class's photos in a folder named after it,"
            " or give a table of paths and labels as the dataset."
        )
    if unlabelled := [path for folders, paths in files.items() if folders not in meanings for path in paths]:
        logger.warning(f"Left out {len(unlabelled)} images that are in no class folder, such as {unlabelled[0]!r}.")
    _report_empty_classes(root, list(meanings), list(files))

    listing = Listing([], [], [])
    for folders, (side, label) in sorted(meanings.items(), key=lambda item: item[1][0] != "train"):
        if any("\ud800" <= character <= "\udfff" for character in "".join(label)):
            raise InputError(f"The name of the folder {root.joinpath(*folders)} is not UTF-8. Rename it.")
        listing.paths.extend(files[folders])
        listing.labels.extend([label] * len(files[folders]))
        listing.sides.extend([side] * len(files[folders]))
    return listing


def _meanings(found: list[Label]) -> dict[Label, tuple[str, Label]]:
    """The side and the class of each folder that has both."""
    level = _split_level(found)
    meanings = {}
    for folders in found:
        if level is None:
            meanings[folders] = "train", folders
        elif side := _side_at(folders, level):
            meanings[folders] = side, folders[:-1] if level < 0 else folders[level + 1 :]
    meanings = {folders: meaning for folders, meaning in meanings.items() if meaning[1]}

    # "cat/images" and "dog/images" are the classes "cat" and "dog".
    labels = {label for _, label in meanings.values()}
    if len(labels) > 1 and len({label[-1] for label in labels}) == 1 and min(map(len, labels)) > 1:
        meanings = {folders: (side, label[:-1]) for folders, (side, label) in meanings.items()}

    # "val/Red Fox" is the class of "train/red_fox".
    trained = {label: tuple(map(name_key, label)) for side, label in meanings.values() if side == "train"}
    spelling = {key: label for label, key in trained.items()}
    return {
        folders: (side, label if label in trained else spelling.get(tuple(map(name_key, label)), label))
        for folders, (side, label) in meanings.items()
    }


def _side_at(folders: Label, level: int) -> str | None:
    return SIDES.get(name_key(folders[level])) if len(folders) > max(level, 0) else None


def _split_level(found: list[Label]) -> int | None:
    """Where in a path the split is named: at the top, inside one wrapping folder, or last. "train" can be a class."""
    for level in (0, 1, -1):
        sides = {folders: _side_at(folders, level) for folders in found if folders}
        nested = {folders: side for folders, side in sides.items() if side and len(folders) > max(level + 1, 1)}
        named = set(nested.values())
        one_wrapper = len({folders[0] for folders in nested}) == 1
        if "train" in named and (len(named) > 1 or all(sides.values())) and (level != 1 or one_wrapper):
            return level
    return None


def _report_empty_classes(root: Path, labelled: list[Label], found: list[Label]) -> None:
    """Names folders beside the class folders that hold no readable kind of image, such as one of raw files."""
    with_images = {folders[:end] for folders in found for end in range(len(folders) + 1)}
    for above in dict.fromkeys(folders[:-1] for folders in labelled):
        for entry in os.scandir(root.joinpath(*above)):
            if entry.is_dir() and not is_stray(entry.name) and (*above, entry.name) not in with_images:
                logger.warning(f"Left out the folder {entry.path!r}, which holds no images.")

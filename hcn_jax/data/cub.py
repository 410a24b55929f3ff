"""Caltech-UCSD Birds-200-2011 (Wah et al. 2011) in its official layout."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hcn_jax.data.listings import dataset_root, positions, read_listing
from hcn_jax.errors import InputError
from hcn_jax.tables import read_text


@dataclass(frozen=True)
class Cub:
    """Q bird photographs, in the order of images.txt.

    Attributes:
        root: The CUB_200_2011 folder.
        ids: [Q] the ids that the dataset's other files use.
        paths: The image files.
        classes: [Q] each image's position in `class_names`.
        boxes: [Q, 4] left, top, right and bottom of the bird, in pixels.
        parts: [Q, P, 2] x and y of each of `part_names` in pixels, NaN where the part is hidden.
    """

    root: Path
    ids: np.ndarray
    paths: list[Path]
    classes: np.ndarray
    class_names: list[str]
    boxes: np.ndarray
    parts: np.ndarray
    part_names: list[str]


def read_cub(folder: Path) -> Cub:
    """Reads the CUB_200_2011 folder, given it or its parent. Opens no image."""
    root = dataset_root(folder, "images.txt", "CUB_200_2011")
    ids, names = _read_names(root / "images.txt")
    class_ids, class_names = _read_names(root / "classes.txt")
    part_ids, part_names = _read_names(root / "parts/parts.txt")

    labels_file = root / "image_class_labels.txt"
    classes = positions(_read_values(labels_file, [ids], 1)[:, 0].astype(int), class_ids, labels_file)
    corners, sizes = np.split(_read_values(root / "bounding_boxes.txt", [ids], 4), 2, axis=1)
    locations, visible = np.split(_read_values(root / "parts/part_locs.txt", [ids, part_ids], 3), [2], axis=2)
    return Cub(
        root=root,
        ids=ids,
        paths=[root / "images" / name for name in names],
        classes=classes,
        class_names=class_names,
        boxes=np.hstack([corners, corners + sizes]),
        parts=np.where(visible > 0, locations, np.nan),
        part_names=part_names,
    )


def read_cub_attributes(cub: Cub) -> tuple[list[str], np.ndarray]:
    """The M attribute names, each `group::value`, and every image's labels, float32 [Q, M] of 0 and 1."""
    # The archive puts the names beside its folder, and its README says that they are inside.
    places = [cub.root / "attributes", cub.root, cub.root.resolve().parent]
    folder = next((place for place in places if (place / "attributes.txt").exists()), places[-1])
    ids, names = _read_names(folder / "attributes.txt")
    return names, _read_values(cub.root / "attributes/image_attribute_labels.txt", [cub.ids, ids], 1)[..., 0]


def _read_names(path: Path) -> tuple[np.ndarray, list[str]]:
    """Lines of an id and a name, which may hold spaces."""
    ids = read_listing(path, int, [0])[:, 0]
    lines = [line.strip() for line in read_text(path).splitlines()]
    return ids, [line.split(maxsplit=1)[-1] for line in lines if line]


def _read_values(path: Path, keys: list[np.ndarray], count: int) -> np.ndarray:
    """Lines of one id for each of `keys` and then `count` values, as an array [*keys, count].

    Later fields are ignored: some lines of the official attribute labels have one too many.
    """
    lines = read_listing(path, np.float32, range(len(keys) + count))
    values = np.full((*map(len, keys), count), np.nan, np.float32)
    values[*(positions(column.astype(int), ids, path) for column, ids in zip(lines.T, keys))] = lines[:, len(keys) :]
    if np.isnan(values).any():
        absent = " ".join(str(ids[at]) for ids, at in zip(keys, np.argwhere(np.isnan(values))[0]))
        raise InputError(f"{path} is incomplete: no line starts with '{absent}'. Unpack the archive again.")
    return values

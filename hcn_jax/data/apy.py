"""aPascal and aYahoo (Farhadi, Endres, Hoiem and Forsyth 2009) in their official layout."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hcn_jax.data.listings import dataset_root, read_listing
from hcn_jax.errors import InputError
from hcn_jax.tables import read_text

# Each annotation file, with the folder of its images.
_PASCAL_IMAGES = "VOCdevkit/VOC2008/JPEGImages"
_SETS = {"apascal_train": _PASCAL_IMAGES, "apascal_test": _PASCAL_IMAGES, "ayahoo_test": "ayahoo_test_images"}


@dataclass(frozen=True)
class Apy:
    """Q annotated objects; an image may hold several.

    Attributes:
        boxes: [Q, 4] left, top, right and bottom in pixels, from 0.
        classes: [Q] each object's position in `class_names`.
        unseen: [K] whether a class is one of aYahoo's.
        labels: [Q, M] whether each object has each attribute, 0 or 1.
    """

    paths: list[Path]
    boxes: np.ndarray
    classes: np.ndarray
    class_names: list[str]
    unseen: np.ndarray
    labels: np.ndarray
    attribute_names: list[str]


def read_apy(folder: Path) -> Apy:
    """Reads the folder that holds `attribute_data`, `VOCdevkit` and `ayahoo_test_images`. Opens no image.

    Objects whose box has no area are left out; aYahoo has two.
    """
    annotations = dataset_root(folder, "ayahoo_test.txt", "attribute_data").resolve()
    attributes = [line.strip() for line in read_text(annotations / "attribute_names.txt").split("\n") if line.strip()]
    paths, names, numbers = [], [], []
    for name, images in _SETS.items():
        file = annotations / f"{name}.txt"
        values = read_listing(file, np.float32, range(2, 6 + len(attributes)))
        has_area = (values[:, 2:4] > values[:, :2]).all(1)
        files, classes = read_listing(file, str, [0, 1])[has_area].T
        paths += [annotations.parent / images / image for image in files]
        names.append(classes)
        numbers.append(values[has_area])
        if not np.isin(values[:, 4:], (0, 1)).all():
            raise InputError(f"{file} is damaged: after each box should come {len(attributes)} values of 0 or 1.")
    class_names, classes = np.unique(np.concatenate(names), return_inverse=True)
    boxes, labels = np.split(np.concatenate(numbers), [4], axis=1)
    boxes -= (1, 1, 0, 0)  # The files count pixels from 1 and include the last.
    return Apy(paths, boxes, classes, class_names.tolist(), np.isin(class_names, names[-1]), labels, attributes)

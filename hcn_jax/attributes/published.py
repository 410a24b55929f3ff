"""The paper's three datasets as `AttributeData`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hcn_jax.attributes.dataset import AttributeData
from hcn_jax.attributes.descriptors import Block, Descriptors
from hcn_jax.attributes.feature_files import read_features
from hcn_jax.attributes.groups import Vocabulary, group_attributes
from hcn_jax.attributes.photos import Photos
from hcn_jax.data.apy import read_apy
from hcn_jax.data.awa import Awa, read_awa, read_awa_histograms
from hcn_jax.data.cub import read_cub, read_cub_attributes
from hcn_jax.data.images import find_images
from hcn_jax.errors import InputError

_HERE = Path(__file__).parent


def load_cub(folder: Path, groups: Path | None = None, *, common_pose: bool = False) -> AttributeData:
    """The birds, cropped to their boxes, with left and right parts as one and CUB's own 28 groups.

    With `common_pose`, as in the paper, only those images in which the most common set of parts is visible.
    """
    cub = read_cub(folder)
    vocabulary, labels = _grouped(*read_cub_attributes(cub), groups)
    rows = np.arange(len(labels))
    if common_pose:
        _, poses = np.unique(np.isnan(cub.parts[..., 0]), axis=0, return_inverse=True)
        rows = rows[poses == np.bincount(poses).argmax()]
    corners, sizes = cub.boxes[rows, None, :2], cub.boxes[rows, None, 2:] - cub.boxes[rows, None, :2]
    part_names = [name.removeprefix("left ").removeprefix("right ") for name in cub.part_names]
    photos = Photos([cub.paths[row] for row in rows], cub.boxes[rows], (cub.parts[rows] - corners) / sizes, part_names)
    present, classes = np.unique(cub.classes[rows], return_inverse=True)
    return AttributeData(photos, labels[rows], vocabulary, classes, [cub.class_names[at] for at in present])


def load_awa(folder: Path, groups: Path | None = None, features: Path | None = None) -> AttributeData:
    """The animals, as the `features` given, else AwA2's photos, else the published histograms."""
    awa = read_awa(folder)
    inputs, classes = _awa_inputs(awa, features)
    vocabulary, matrix = _grouped(awa.attribute_names, awa.matrix, groups or _HERE / "awa_groups.yaml")
    return AttributeData(inputs, matrix[classes], vocabulary, classes, awa.class_names, awa.unseen)


def load_apy(folder: Path, groups: Path | None = None) -> AttributeData:
    """aPascal's objects as the seen classes and aYahoo's as the unseen, with the attributes that are in a group."""
    apy = read_apy(folder)
    vocabulary, labels = _grouped(apy.attribute_names, apy.labels, groups or _HERE / "apy_groups.yaml")
    return AttributeData(Photos(apy.paths, apy.boxes), labels, vocabulary, apy.classes, apy.class_names, apy.unseen)


def _grouped(names: list[str], labels: np.ndarray, groups: Path | None) -> tuple[Vocabulary, np.ndarray]:
    vocabulary = group_attributes(names, groups, subset=True)
    return vocabulary, labels[:, [names.index(name) for name in vocabulary.names]]


def _awa_inputs(awa: Awa, features: Path | None) -> tuple[Photos | Descriptors, np.ndarray]:
    if features:
        file, count = read_features(features), len(awa.class_names)
        if file.classes is None or not np.isin(file.classes, np.arange(count)).all():
            raise InputError(
                f"{features} needs an array 'class_index': each row's line of classes.txt, 0 to {count - 1}."
            )
        return file.descriptors, file.classes.astype(int)
    if (awa.root / "JPEGImages").is_dir():
        paths: Sequence[list[Path]] = [find_images(awa.root / "JPEGImages" / name) for name in awa.class_names]
        return Photos([path for some in paths for path in some]), np.arange(len(paths)).repeat(list(map(len, paths)))

    histograms, classes = read_awa_histograms(awa)
    # 20 components of each of the four global channels and 5 of each of 42 cells make the paper's D = 290.
    blocks = [
        Block(str(window), channel, values.shape[2], 20 if values.shape[1] == 1 else 5)
        for channel, values in histograms.items()
        for window in range(values.shape[1])
    ]
    return Descriptors(np.hstack([values.reshape(len(classes), -1) for values in histograms.values()]), blocks), classes

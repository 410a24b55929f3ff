"""ILSVRC-2012 (Russakovsky et al., 2015). No image is opened before it is needed."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hcn_jax.data.dataset import Dataset, Images
from hcn_jax.data.images import ImageFiles, find_images
from hcn_jax.data.labelled import Examples, assemble, place
from hcn_jax.data.records import read_records
from hcn_jax.data.tfds import find_prepared, prepared_examples, tfds_home
from hcn_jax.errors import InputError
from hcn_jax.hierarchy import ilsvrc
from hcn_jax.hierarchy.wordnet import WNID
from hcn_jax.tables import read_table

_KAGGLE_IMAGES, _KAGGLE_LABELS = "ILSVRC/Data/CLS-LOC", "LOC_val_solution.csv"


@dataclass(frozen=True)
class CentreCrops:
    source: Images
    size: int

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        images = self.source[rows]
        start = (images.shape[1] - self.size) // 2
        return images[:, start : start + self.size, start : start + self.size]


def read_imagenet(data_dir: Path | str | None, hierarchy_path: Path | str | None = None, size: int = 224) -> Dataset:
    """Reads TFDS's imagenet2012, wnid folders, Kaggle's layout, or the classic train-00000-of-01024 TFRecord shards.

    As in the paper, both sides are resized to 256 for crops of 224. Training images have the larger size, for training
    to crop at random, and test images are the centre crop.
    """
    home, stored = tfds_home(data_dir), size * 256 // 224
    if prepared := find_prepared("imagenet2012", home) or find_prepared(home, home.parent):
        examples = prepared_examples(prepared, stored)
    else:
        examples = _classic_records(home, stored) or _folders(home, stored)
    if not {"train", "val"} <= set(examples.sides or ()):
        raise InputError(
            f"{home} holds no ILSVRC data. Set --data_dir to a folder with train/WNID/ and val/WNID/,"
            " to TFDS's data folder, or to a folder of TFRecord shards."
        )
    dataset = assemble(examples, place(examples.labels, hierarchy_path), seed=0)
    return replace(dataset, test=replace(dataset.test, images=CentreCrops(dataset.test.images, size)))


def _classic_records(home: Path, size: int) -> Examples | None:
    """Shards from TensorFlow's conversion scripts, whose labels count the sorted wnids from 1."""
    files = {
        path: side
        for name, side in (("train", "train"), ("validation", "val"))
        for folder in (home, home / name)
        for path in sorted(folder.glob(f"{name}-?????-of-?????"))
    }
    if not files:
        return None
    images, labels = read_records(list(files), "image/encoded", "image/class/label", size)
    classes = [(wnid,) for wnid in ilsvrc().names[ilsvrc().num_inner :]]
    if not np.isin(labels, np.arange(1, 1001)).all():
        raise InputError(f"The labels in {home} do not count ILSVRC's classes from 1 to 1000. Use wnid folders.")
    sides = list(files.values())
    return Examples(images, [classes[label - 1] for label in labels], sides=[sides[at] for at in images.shard_of])


def _folders(home: Path, size: int) -> Examples:
    root = home / _KAGGLE_IMAGES if (home / _KAGGLE_IMAGES).is_dir() else home
    paths: list[str] = []
    labels: list[tuple[str]] = []
    sides: list[str] = []
    for name, side in (("train", "train"), ("val", "val"), ("validation", "val")):
        for folder in sorted(folder for folder in (root / name).glob("n*") if WNID.fullmatch(folder.name)):
            files = list(map(str, find_images(folder)))
            paths += files
            labels += [(folder.name,)] * len(files)
            sides += [side] * len(files)
    if "val" not in sides and (home / _KAGGLE_LABELS).is_file():
        table = read_table(home / _KAGGLE_LABELS)
        paths += [str(root / "val" / f"{name}.JPEG") for name in table.column("ImageId")]
        labels += [(boxes[:9],) for boxes in table.column("PredictionString")]
        sides += ["val"] * len(table.rows)
    return Examples(ImageFiles(paths, size), labels, paths, sides)

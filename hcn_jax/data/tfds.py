"""Image datasets that TensorFlow Datasets has prepared, and CIFAR-100's download. TensorFlow is not needed."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hcn_jax.data.cifar import cifar100_dataset
from hcn_jax.data.dataset import Dataset
from hcn_jax.data.duplicates import SKETCH, sketch
from hcn_jax.data.images import in_threads
from hcn_jax.data.labelled import SIDES, Examples, assemble, place
from hcn_jax.data.records import RecordImages, read_records, remembered
from hcn_jax.errors import InputError, suggest

INFO = "dataset_info.json"


def tfds_home(data_dir: Path | str | None) -> Path:
    """`data_dir`, or else TFDS's own default."""
    return Path(data_dir or os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")).expanduser()


def find_prepared(name: Path | str, data_dir: Path | str | None) -> Path | None:
    """A prepared dataset's folder, given as itself or as "name[/config][:version]"; by default the newest version."""
    folder = tfds_home(data_dir) / str(name).replace(":", "/")
    for candidate in (Path(name), folder):
        if (candidate / INFO).is_file():
            return candidate
    versions = [info.parent for pattern in ("[0-9]*.*.*", "*/[0-9]*.*.*") for info in folder.glob(f"{pattern}/{INFO}")]
    if len(configs := sorted({version.parent.name for version in versions})) > 1:
        raise InputError(f"{folder} holds {', '.join(configs)}. Choose one, as in --dataset={name}/{configs[0]}.")
    return max(versions, key=lambda path: [part.zfill(9) for part in path.name.split(".")], default=None)


def read_tfds(
    name: Path | str, data_dir: Path | str | None, hierarchy_path: Path | str | None, size: int, seed: int
) -> Dataset:
    """Reads any prepared dataset that has an image and a class label. One without a test split is given one."""
    folder = find_prepared(name, data_dir)
    if folder is None:
        home = tfds_home(data_dir)
        known = ["demo", "cifar100", "imagenet2012", *(path.name for path in home.glob("*"))]
        raise InputError(
            f"The dataset {str(name)!r} is not a folder or file, nor prepared by TFDS in {home}. Check the path,"
            f" or run `tfds build` and set --data_dir.{suggest(str(name), known)}"
        )
    examples = prepared_examples(folder, size)
    return assemble(examples, place(examples.labels, hierarchy_path), seed)


def prepared_examples(folder: Path, size: int) -> Examples:
    info = _read_info(folder)
    label_key = _feature_key(info, "ClassLabel", "label")
    images, labels, sides = _read_splits(info, label_key, size)
    classes = [(name,) for name in info.features[label_key].names]
    # A published split stays as it is. One that is made here must keep duplicates together.
    sketches = None
    if len(set(sides)) == 1:
        sketches = np.array(list(in_threads(lambda row: sketch(images.image(row)), range(len(images)))), SKETCH)
    return Examples(images, [classes[label] for label in labels], sides=sides, sketches=sketches)


def read_cifar100(data_dir: Path | str | None) -> Dataset:
    """CIFAR-100 from TFDS's folder, where it is downloaded and prepared on first use."""
    folder = find_prepared("cifar100", data_dir)
    if folder is None:
        from hcn_jax.data.cifar_download import prepare_cifar100

        folder = prepare_cifar100(tfds_home(data_dir))
    images, fine, coarse, is_test, fine_names, coarse_names = remembered(folder / INFO, "", lambda: _decode(folder))
    train, test = ((images[rows], fine[rows], coarse[rows]) for rows in (~is_test, is_test))
    return cifar100_dataset(train, test, fine_names.tolist(), coarse_names.tolist())


def _decode(cifar_folder: Path) -> list[np.ndarray]:
    info = _read_info(cifar_folder)
    images, fine, sides = _read_splits(info, "label", 32)
    _, coarse, _ = _read_splits(info, "coarse_label", 32)
    names = [np.array(info.features[key].names) for key in ("label", "coarse_label")]
    return [images[np.arange(len(images))], fine, coarse, np.array(sides) == "test", *names]


def _read_info(folder: Path) -> Any:
    import tensorflow_datasets as tfds

    try:
        return tfds.builder_from_directory(folder).info
    except Exception as error:  # TFDS wraps what went wrong in errors of many types.
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"TFDS cannot open {folder} ({cause}). Delete the folder and prepare it again.") from error


def _feature_key(info: Any, kind: str, usual: str) -> str:
    keys = [key for key, feature in info.features.items() if type(feature).__name__ == kind]
    preferred = [key for key in (*(info.supervised_keys or ()), usual) if key in keys]
    if not preferred and len(keys) != 1:
        raise InputError(f"The dataset {info.name} needs exactly one {kind} feature, but has {len(keys)}.")
    return (preferred or keys)[0]


def _read_splits(info: Any, label_key: str, size: int) -> tuple[RecordImages, np.ndarray, Sequence[str]]:
    """The labelled images of the training and held-out splits, their labels, and their sides."""
    splits = {name: split for name, split in info.splits.items() if name in SIDES} or info.splits
    files = {Path(path): SIDES.get(name, "train") for name, split in splits.items() for path in split.filepaths}
    if missing := [path for path in files if not path.is_file()]:
        raise InputError(f"{missing[0]} is missing. Delete its folder and prepare the dataset again.")
    if any("parquet" in path.name or "riegeli" in path.name for path in files):
        raise InputError(f"Prepare {info.name} again with --file_format=array_record or tfrecord.")
    images, labels = read_records(list(files), _feature_key(info, "Image", "image"), label_key, size)
    if not len(labels):
        raise InputError(f"The dataset {info.name} has no labelled images.")
    sides = list(files.values())
    return images, labels, [sides[shard] for shard in images.shard_of]

"""From a run's configuration to its images."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from hcn_jax.data import cifar, demo
from hcn_jax.data.dataset import Dataset, Split
from hcn_jax.data.labelled import relabel, with_hierarchy
from hcn_jax.data.resized import Resized
from hcn_jax.data.splits import split_rows
from hcn_jax.errors import InputError
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.tables import TABLE_SUFFIXES
from hcn_jax.training import run
from hcn_jax.training.config import ARRAY_SUFFIXES, Config

VALIDATION_SHARE, VALIDATION_IMAGES = 0.1, 500


def reload_dataset(workdir: str | Path, hierarchy: Hierarchy) -> Dataset:
    """The very images that a run was trained and scored on, with labels that index its model's `hierarchy`.

    Changed data is refused: it would be split anew, and training images would count as held out.
    """
    description = run.read_description(Path(workdir))
    config = Config(**description["config"])
    try:
        dataset = load_dataset(config)
    except (InputError, OSError) as error:
        advice = "If it has moved, repeat the `hcn train` command with the new paths; nothing is trained again."
        raise InputError(f"This needs the run's data. {advice} {error}") from error
    if fingerprint(dataset, config) != description["fingerprint"]:
        raise InputError(f"{config.dataset} has changed since {workdir} was trained. Restore it, or train a new run.")
    return relabel(dataset, hierarchy)


def load_dataset(config: Config) -> Dataset:
    """The dataset that `config` names."""
    # Each reader is imported by the runs that use it, as some bring large libraries.
    path, size, seed = Path(config.dataset), config.image_size, config.seed
    data_dir, taxonomy = (None if name is None else Path(name) for name in (config.data_dir, config.hierarchy))
    if config.dataset in ("demo", "cifar100"):
        dataset = _cifar100(data_dir, size) if config.dataset == "cifar100" else _demo(config)
        return dataset if taxonomy is None else with_hierarchy(dataset, taxonomy)
    if config.dataset == "imagenet2012":
        from hcn_jax.data.imagenet import read_imagenet

        return read_imagenet(data_dir, taxonomy, size)
    if path.is_absolute() and not path.exists():
        raise InputError(f"{path} does not exist. Give --dataset as a folder of photos, a table or a TFDS name.")
    if path.suffix.lower() in ARRAY_SUFFIXES and path.is_file():
        from hcn_jax.data.arrays import read_arrays

        return read_arrays(path, taxonomy, seed, split_by=config.split_by)
    if path.suffix.lower() in TABLE_SUFFIXES and path.is_file():
        from hcn_jax.data.label_table import read_label_table

        return read_label_table(path, taxonomy, size, seed, split_by=config.split_by, data_dir=data_dir)
    if config.split_by:
        raise InputError("--split_by names a column, so --dataset must be a table of paths and labels.")
    if path.is_absolute() and not (path / "dataset_info.json").exists():
        from hcn_jax.data.folders import read_folder

        return read_folder(path, taxonomy, size, seed)
    from hcn_jax.data.tfds import read_tfds

    return read_tfds(config.dataset, data_dir, taxonomy, size, seed)


def _demo(config: Config) -> Dataset:
    return demo.generate(config.seed, spurious=config.spurious, size=config.image_size).dataset


def _cifar100(data_dir: Path | None, size: int) -> Dataset:
    if data_dir and (source := cifar.find_binary(data_dir)):
        dataset = cifar.read_binary(source)
    else:
        from hcn_jax.data.tfds import read_cifar100

        dataset = read_cifar100(data_dir)
    if size == 32:
        return dataset
    train, test = (replace(split, images=Resized(split.images, size)) for split in (dataset.train, dataset.test))
    return Dataset(dataset.hierarchy, train, test)


def hold_out(dataset: Dataset, config: Config) -> tuple[Split, Split]:
    """The training images that are fitted, and a few others on which probabilities are calibrated."""
    train = dataset.train
    share = min(VALIDATION_SHARE, VALIDATION_IMAGES / len(train))
    fitted, held_out = split_rows(train.labels, share, config.seed, train.groups)
    return train.take(fitted), train.take(held_out)


def fingerprint(dataset: Dataset, config: Config) -> str:
    """A digest of the hierarchy, the labels and the images, wherever they are stored.

    Files count by name and size, arrays whole, and other sources by a sample. Decoded or drawn pixels are avoided where
    possible, as they can change with the version of Pillow.
    """
    digest = hashlib.sha256(json.dumps(dataset.hierarchy.to_json()).encode())
    for split in (dataset.train, dataset.test):
        digest.update(split.labels.astype(np.int64).tobytes())
        if split.paths is not None and config.backbone != "features":
            digest.update(json.dumps([(path.name, path.stat().st_size) for path in map(Path, split.paths)]).encode())
        elif config.dataset != "demo":
            sample = np.linspace(0, len(split) - 1, min(len(split), 64), dtype=int)
            images = split.images if type(split.images) is np.ndarray else split.images[sample]
            digest.update(np.ascontiguousarray(images).data)
    return digest.hexdigest()

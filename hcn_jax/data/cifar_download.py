"""Prepares TFDS's standard cifar100 folder. TFDS's own builder would need TensorFlow to unpack and encode."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import requests
import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets.core.download.download_manager import NonMatchingChecksumError
from tensorflow_datasets.image_classification import cifar

from hcn_jax.data.cifar import ARCHIVE, read_binary
from hcn_jax.data.dataset import Split
from hcn_jax.errors import InputError
from hcn_jax.hierarchy import Hierarchy

URL = f"https://www.cs.toronto.edu/~kriz/{ARCHIVE}"

with tfds.core.registered.skip_registration():

    class Cifar100(cifar.Cifar100):
        def _info(self) -> tfds.core.DatasetInfo:
            info = super()._info()
            info.initialize_from_bucket = lambda: None  # It would ask Google Cloud Storage for statistics.
            return info

        def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
            dataset = read_binary(Path(dl_manager.download(URL)))
            hierarchy = dataset.hierarchy
            self.info.features["label"].names = hierarchy.names[hierarchy.num_inner :]
            self.info.features["coarse_label"].names = hierarchy.names[1 : hierarchy.num_inner]
            return {
                name: self._generate_examples(name, getattr(dataset, name), hierarchy) for name in ("train", "test")
            }

        def _generate_examples(self, name: str, split: Split, hierarchy: Hierarchy) -> Iterator[tuple[int, Any]]:
            for row, (pixels, node) in enumerate(zip(split.images[np.arange(len(split))], split.labels)):
                labels = {"label": hierarchy.names[node], "coarse_label": hierarchy.names[hierarchy.parents[node][0]]}
                yield row, {"id": f"{name}_{row:05d}", "image": Image.fromarray(pixels), **labels}


def prepare_cifar100(data_dir: Path) -> Path:
    """Downloads the official archive, which TFDS checks against its published checksum. Returns the prepared folder."""
    data_dir.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(data_dir / "cifar100.lock"):
        builder = Cifar100(data_dir=data_dir, file_format="array_record")
        try:
            requests.head(URL, timeout=20)  # Without a network, TFDS would retry in silence for minutes.
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        except (requests.RequestException, tfds.download.DownloadError, NonMatchingChecksumError) as error:
            raise InputError(
                f"CIFAR-100 could not be fetched ({type(error).__name__}). Get {URL} yourself, and give its folder"
                " as --data_dir."
            ) from error
    return Path(builder.data_dir)

"""CIFAR-100 (Krizhevsky, 2009) from its official binary version, extracted or as the archive."""

import tarfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hcn_jax.data.dataset import Dataset, Split
from hcn_jax.errors import InputError
from hcn_jax.hierarchy import Hierarchy

FOLDER, ARCHIVE = "cifar-100-binary", "cifar-100-binary.tar.gz"
SIZES = {"train": 50_000, "test": 10_000}
_FILES = ("train.bin", "test.bin", "fine_label_names.txt", "coarse_label_names.txt")
_RECORD = 2 + 3 * 32 * 32  # A coarse label, a fine label, then the red, green and blue planes.

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]


def cifar100_dataset(train: Arrays, test: Arrays, fine_names: Sequence[str], coarse_names: Sequence[str]) -> Dataset:
    """The dataset with the paper's 121 nodes, from each split's images [Q, 32, 32, 3], fine and coarse labels [Q]."""
    pairs = np.unique(np.stack(train[1:], 1), axis=0)
    edges = [(fine_names[fine], coarse_names[coarse]) for fine, coarse in pairs]
    hierarchy = Hierarchy.from_edges([*((coarse_names[coarse], "entity") for coarse in np.unique(train[2])), *edges])
    nodes = np.zeros(len(fine_names), np.int32)
    nodes[pairs[:, 0]] = [hierarchy.index(name) for name, _ in edges]
    return Dataset(hierarchy, *(Split(images, nodes[fine]) for images, fine, _ in (train, test)))


def find_binary(data_dir: Path) -> Path | None:
    """The extracted folder or the archive, whether `data_dir` holds it or is it."""
    if data_dir.is_file() or any((data_dir / name).exists() for name in _FILES):
        return data_dir
    if found := next((path for path in (data_dir / FOLDER, data_dir / ARCHIVE) if path.exists()), None):
        return found
    if any(data_dir.glob("cifar-100-python*")):
        raise InputError(f"{data_dir} holds CIFAR-100's python version, a pickle, which is not read. Add {ARCHIVE}.")
    return None


def read_binary(source: Path) -> Dataset:
    """Reads what `find_binary` found."""
    advice = f"Download {ARCHIVE} again, or leave out --data_dir to have it downloaded."
    if source.is_dir():
        files = {name: (source / name).read_bytes() for name in _FILES if (source / name).is_file()}
    else:
        try:
            files = _read_archive(source)
        except (tarfile.TarError, EOFError, zlib.error) as error:
            raise InputError(f"{source} is truncated or is not a tar archive. {advice}") from error
    if missing := [name for name in _FILES if name not in files]:
        raise InputError(f"{source} has no {missing[0]}. {advice}")
    fine_names, coarse_names = (files[name].decode("ascii", "replace").split() for name in _FILES[2:])
    if (len(set(fine_names)), len(set(coarse_names))) != (100, 20):
        raise InputError(f"The label names in {source} are not CIFAR-100's 100 classes and 20 groups. {advice}")

    def split(name: str) -> Arrays:
        content, expected = files.pop(f"{name}.bin"), SIZES[name] * _RECORD
        if len(content) != expected:
            raise InputError(f"{name}.bin in {source} has {len(content):,} bytes, not {expected:,}. {advice}")
        records = np.frombuffer(content, np.uint8).reshape(-1, _RECORD)
        coarse, fine = records[:, :2].T.astype(np.int32)
        if coarse.max() >= 20 or fine.max() >= 100 or len(np.unique(fine * 20 + coarse)) != 100:
            raise InputError(f"{name}.bin in {source} does not hold CIFAR-100's labels. {advice}")
        return np.stack(list(records[:, 2:].reshape(-1, 3, 32, 32).swapaxes(0, 1)), -1), fine, coarse

    return cifar100_dataset(split("train"), split("test"), fine_names, coarse_names)


def _read_archive(path: Path) -> dict[str, bytes]:
    files = {}
    with tarfile.open(path, "r|*") as archive:
        for member in archive:
            name = Path(member.name).name
            if name in _FILES and member.isfile() and (file := archive.extractfile(member)):
                files[name] = file.read(SIZES["train"] * _RECORD + 1)
    return files

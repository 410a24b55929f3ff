import subprocess
import sys
import tarfile

import numpy as np
import pytest

from hcn_jax.data import cifar
from hcn_jax.errors import InputError
from hcn_jax.training.config import configure
from hcn_jax.training.inputs import load_dataset


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Generated records in the official layout: image i has class i % 100, and one marked pixel in each plane."""
    monkeypatch.setattr(cifar, "SIZES", {"train": 200, "test": 100})
    folder = tmp_path / cifar.FOLDER
    folder.mkdir()
    for name, count in cifar.SIZES.items():
        records = np.zeros((count, 3074), np.uint8)
        records[:, 0], records[:, 1] = np.arange(count) % 20, np.arange(count) % 100
        records[:, [2 + 1, 2 + 1024 + 32, 2 + 2048 + 1023]] = 10, 20, 30
        (folder / f"{name}.bin").write_bytes(records.tobytes())
    (folder / "fine_label_names.txt").write_text("".join(f"fine{i}\n" for i in range(100)))
    (folder / "coarse_label_names.txt").write_text("".join(f"coarse{i}\n" for i in range(20)) + "\n")
    return folder


def read(data_dir):
    return load_dataset(configure("cifar100", data_dir=data_dir))


def pack(folder):
    with tarfile.open(folder.with_name(cifar.ARCHIVE), "w:gz") as archive:
        archive.add(folder, folder.name)
    folder.rename(folder.with_name("elsewhere"))
    return folder.with_name(cifar.ARCHIVE)


@pytest.mark.parametrize("locate", [lambda f: f, lambda f: f.parent, pack, lambda f: pack(f).parent])
def test_the_folder_or_the_archive_is_read(folder, locate):
    dataset = read(locate(folder))
    hierarchy, image = dataset.hierarchy, dataset.test.images[0]
    assert (hierarchy.num_nodes, hierarchy.num_leaves, len(dataset.train)) == (121, 100, 200)
    assert [hierarchy.names[node] for node in hierarchy.path(dataset.train.labels[137])] == [
        "entity",
        "coarse17",
        "fine37",
    ]
    assert (image[0, 1, 0], image[1, 0, 1], image[31, 31, 2], image.sum()) == (10, 20, 30, 60)


def test_another_size_resizes_both_splits_and_crops_neither(folder):
    dataset = load_dataset(configure("cifar100", data_dir=folder, image_size=16))
    for split in (dataset.train, dataset.test):
        image = split.images[np.arange(1)][0]
        assert image.shape == (16, 16, 3)
        assert image[0, 0, 0] > 0 and image[15, 15, 2] > 0


def test_reading_the_binary_version_does_not_import_tfds(folder):
    script = (
        "import sys; from hcn_jax.data import cifar; from hcn_jax.training import config, inputs;"
        "cifar.SIZES.update(train=200, test=100);"
        "inputs.load_dataset(config.configure('cifar100', data_dir=sys.argv[1]));"
        "assert 'tensorflow_datasets' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, folder], check=True)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train.bin", b"\0" * 3074, "3,074 bytes, not 614,800"),
        ("test.bin", b"\xff" * 307_400, "does not hold CIFAR-100's labels"),
        ("fine_label_names.txt", b"cat\ndog\n", "label names"),
        ("test.bin", None, "has no test.bin"),
    ],
    ids=["truncated", "foreign", "names", "missing"],
)
def test_a_bad_file_is_named(folder, name, content, message):
    (folder / name).unlink()
    if content:
        (folder / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(folder)


def test_a_truncated_archive_is_named(folder):
    archive = pack(folder)
    archive.write_bytes(archive.read_bytes()[:1500])
    with pytest.raises(InputError, match="truncated"):
        read(archive.parent)


def test_the_pickled_version_is_refused(tmp_path):
    (tmp_path / "cifar-100-python").mkdir()
    with pytest.raises(InputError, match="pickle"):
        read(tmp_path)

import functools
import http.server
import io
import socket
import struct
import sys
import tarfile
import threading

import numpy as np
import pytest
from PIL import Image

from hcn_jax.data import cifar
from hcn_jax.data.imagenet import read_imagenet
from hcn_jax.data.stream import stream
from hcn_jax.data.tfds import read_cifar100, read_tfds
from hcn_jax.errors import InputError

tfds = pytest.importorskip("tensorflow_datasets")

TENCH, TIGER, CHEETAH = "n01440764", "n02129604", "n02130308"
COLOURS = {TENCH: (0, 0, 200), TIGER: (200, 0, 0), CHEETAH: (0, 200, 0)}


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    resolve, asked = socket.getaddrinfo, []

    def local(host, *arguments, **options):
        if host != "127.0.0.1":
            asked.append(host)
            raise OSError(f"{host} is not this machine")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", local)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield
    assert not asked
    assert "tensorflow" not in sys.modules


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder behind a loopback server that stands in for CIFAR's."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/{cifar.ARCHIVE}"
        monkeypatch.setattr("hcn_jax.data.cifar_download.URL", address)
        yield folder
        server.shutdown()


def test_cifar_is_downloaded_once_into_the_standard_folder(served, tmp_path, monkeypatch):
    monkeypatch.setattr(cifar, "SIZES", {"train": 100, "test": 100})
    records = np.random.default_rng(0).integers(256, size=(2, 100, 3074), dtype=np.uint8)
    records[..., 1] = np.arange(100)
    records[..., 0] = np.arange(100) * 7 % 20
    files = {
        "train.bin": records[0].tobytes(),
        "test.bin": records[1].tobytes(),
        "fine_label_names.txt": "\n".join(f"fine{n}" for n in range(100)).encode(),
        "coarse_label_names.txt": "\n".join(f"coarse{n}" for n in range(20)).encode(),
    }
    with tarfile.open(served / cifar.ARCHIVE, "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"cifar-100-binary/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))

    dataset = read_cifar100(tmp_path / "data")
    assert dataset.hierarchy == cifar.read_binary(served / cifar.ARCHIVE).hierarchy
    for split, expected in zip((dataset.train, dataset.test), records):
        pixels = split.images[np.argsort(split.labels)].transpose(0, 3, 1, 2)
        np.testing.assert_array_equal(pixels.reshape(100, -1), expected[:, 2:])

    (served / cifar.ARCHIVE).unlink()
    np.testing.assert_array_equal(read_cifar100(tmp_path / "data").train.labels, dataset.train.labels)
    example = tfds.builder_from_directory(tmp_path / "data/cifar100/3.0.2").as_data_source("train")[0]
    assert [example["coarse_label"], example["label"]] == records[0, int(example["id"][-5:]), :2].tolist()


def test_a_failed_download_says_what_to_do(served, tmp_path):
    with pytest.raises(InputError, match="--data_dir"):
        read_cifar100(tmp_path / "data")


def encoded(wnid, seed):
    noise = np.random.default_rng(seed).integers(40, size=(24, 30, 3))
    file = io.BytesIO()
    Image.fromarray((noise + COLOURS[wnid]).astype(np.uint8)).save(file, "PNG")
    return file.getvalue()


def write_records(path, records):
    from tensorboardX.record_writer import RecordWriter
    from tensorflow_datasets.proto.tf_example_generated_pb2 import Example

    path.parent.mkdir(parents=True, exist_ok=True)
    if "array_record" in path.name:
        from array_record.python.array_record_module import ArrayRecordWriter

        writer = ArrayRecordWriter(str(path), "group_size:1")
    else:
        writer = RecordWriter(str(path))
    for image_key, image, label_key, label in records:
        example = Example()
        example.features.feature[image_key].bytes_list.value.append(image)
        example.features.feature[label_key].int64_list.value.append(label)
        writer.write(example.SerializeToString())
    writer.close()


def prepare(folder, splits, file_format):
    """Writes a dataset as `tfds build` leaves it. `splits` gives each one's labels."""
    name, names, infos = folder.parent.name, list(COLOURS), []
    for number, (split, labels) in enumerate(splits.items()):
        records = [("image", encoded(names[label], [number, row]), "label", label) for row, label in enumerate(labels)]
        write_records(folder / f"{name}-{split}.{file_format}-00000-of-00001", records)
        infos.append(tfds.core.SplitInfo(name=split, shard_lengths=[len(labels)], num_bytes=0))
    features = tfds.features.FeaturesDict(
        {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(names=names)}
    )
    tfds.folder_dataset.write_metadata(data_dir=folder, features=features, split_infos=infos, check_data=False)


def assert_colours_match_labels(dataset):
    for split in (dataset.train, dataset.test):
        means = split.images[np.arange(len(split))].mean(axis=(1, 2))
        expected = np.array([COLOURS[dataset.hierarchy.names[label]] for label in split.labels])
        np.testing.assert_allclose(means, expected + 20, atol=4)


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_a_prepared_dataset_keeps_its_splits_and_skips_unlabelled_ones(tmp_path, file_format):
    prepare(tmp_path / "pets/1.10.0", {"train": [0, 1, 2] * 2, "validation": [2, 1, 0], "test": [-1] * 4}, file_format)
    prepare(tmp_path / "pets/1.9.0", {"train": [0, 1] * 4}, file_format)
    dataset = read_tfds("pets", tmp_path, None, 8, seed=0)
    assert (len(dataset.train), len(dataset.test)) == (6, 3)
    assert_colours_match_labels(dataset)

    older = read_tfds("pets:1.9.0", tmp_path, None, 8, seed=0)
    assert (len(older.train), len(older.test), older.hierarchy.num_leaves) == (6, 2, 2)
    with pytest.raises(InputError, match="Did you mean 'pets'"):
        read_tfds("pet", tmp_path, None, 8, seed=0)

    shard = next(tmp_path.glob("pets/1.10.0/*-train.*"))
    shard.write_bytes(shard.read_bytes()[:3000])
    with pytest.raises(InputError, match=f"{shard.name} is damaged"):
        read_tfds("pets", tmp_path, None, 8, seed=0)


def test_a_record_with_an_absurd_length_is_refused_without_reading_it(tmp_path):
    (tmp_path / "train-00000-of-00001").write_bytes(struct.pack("<Q4x", 2**60))
    with pytest.raises(InputError, match="truncated"):
        read_imagenet(tmp_path)


@pytest.mark.parametrize("layout", ["tfds", "classic", "folders", "kaggle"])
def test_imagenet_in_each_layout(tmp_path, layout):
    if layout == "tfds":
        prepare(tmp_path / "imagenet2012/5.1.0", {"train": [0, 1, 2], "validation": [2, 1, 0]}, "tfrecord")
    elif layout == "classic":
        for split in ("train", "validation"):
            labels = {TENCH: 1, TIGER: 293, CHEETAH: 294}
            records = [("image/encoded", encoded(wnid, 0), "image/class/label", labels[wnid]) for wnid in labels]
            write_records(tmp_path / f"{split}-00000-of-00001", records)
    else:
        root = tmp_path / "ILSVRC/Data/CLS-LOC" if layout == "kaggle" else tmp_path
        for wnid in COLOURS:
            for name in (f"train/{wnid}/0", f"val/v{wnid}" if layout == "kaggle" else f"val/{wnid}/0"):
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / f"{name}.JPEG").write_bytes(encoded(wnid, 0))
        rows = [f"v{wnid},{wnid} 1 2 3 4 " for wnid in COLOURS]
        (tmp_path / "LOC_val_solution.csv").write_text("\n".join(["ImageId,PredictionString", *rows]))

    dataset = read_imagenet(tmp_path)
    assert dataset.hierarchy.titles[-3:] == ("tench", "tiger", "cheetah")
    assert "big cat" in dataset.hierarchy.titles
    assert_colours_match_labels(dataset)
    train, test = (split.images[np.argsort(split.labels)] for split in (dataset.train, dataset.test))
    assert (train.shape, test.shape) == ((3, 256, 256, 3), (3, 224, 224, 3))
    if layout != "tfds":
        np.testing.assert_array_equal(test, train[:, 16:240, 16:240])


def test_imagenet_folders_are_listed_but_not_opened(tmp_path):
    pytest.importorskip("grain")
    for name in (f"{split}/{wnid}" for split in ("train", "val") for wnid in COLOURS):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "empty.JPEG").touch()
    dataset = read_imagenet(tmp_path)
    with pytest.raises(InputError, match=r"empty\.JPEG cannot be read"):
        next(stream(dataset.train.images, np.array([[0, 1]])))
    with pytest.raises(InputError, match="holds no ILSVRC data"):
        read_imagenet(tmp_path / "train")

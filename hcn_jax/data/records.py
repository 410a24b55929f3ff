"""Images inside TFRecord and ArrayRecord files, read in any order and without TensorFlow."""

import contextlib
import functools
import io
import os
import struct
import threading
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from hcn_jax.data.duplicates import digest
from hcn_jax.data.images import decode_image, read_batch, resize
from hcn_jax.errors import InputError
from hcn_jax.files import cache_home, replacing

_HEADER, _FOOTER = 12, 4  # A TFRecord is its length and a checksum, the content, and another checksum.


def parse_example(record: bytes) -> Any:
    """The features of a serialised tf.train.Example, by name."""
    from tensorflow_datasets.proto.tf_example_generated_pb2 import Example

    return Example.FromString(record).features.feature


class Shard:
    """One file of records. A position is a byte offset in a TFRecord file, and a count in an ArrayRecord file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_tfrecord = "array_record" not in path.name

    def scan(self) -> Iterator[tuple[int, bytes]]:
        """Every record and its position."""
        if not self._is_tfrecord:
            with contextlib.closing(_open_array_record(self.path)) as reader:
                yield from ((position, reader.read()) for position in range(reader.num_records()))
            return
        position, size = 0, self.path.stat().st_size
        with self.path.open("rb") as file:
            while position < size:
                record = _read_tfrecord(file, position, size)
                yield position, record
                position += _HEADER + len(record) + _FOOTER

    def read(self, position: int) -> bytes:
        if self._is_tfrecord:
            with self.path.open("rb") as file:
                return _read_tfrecord(file, position, self.path.stat().st_size)
        reader, lock = _kept_open(self)
        with lock:
            return reader.read([position])[0]


def _open_array_record(path: Path, options: str = "") -> Any:
    from array_record.python.array_record_module import ArrayRecordReader

    return ArrayRecordReader(str(path), options, file_reader_buffer_size=2**15)


@functools.lru_cache(128)
def _kept_open(shard: Shard) -> tuple[Any, Any]:
    """Opening reads the file's whole index, but a process may hold only so many files."""
    return _open_array_record(shard.path, "readahead_buffer_size:0,max_parallelism:0"), threading.Lock()


def _read_tfrecord(file: io.BufferedReader, position: int, size: int) -> bytes:
    file.seek(position)
    (length,) = struct.unpack("<Q4x", file.read(_HEADER))
    if position + _HEADER + length + _FOOTER > size:
        raise EOFError("it is truncated or compressed")
    return file.read(length)


@dataclass(frozen=True, eq=False)
class RecordImages:
    """The encoded images under `key` in some shards, as `Images`.

    Attributes:
        shard_of: [Q] each image's shard.
        positions: [Q] its position there.
    """

    shards: Sequence[Shard]
    shard_of: np.ndarray
    positions: np.ndarray
    key: str
    size: int

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        return read_batch(lambda row: resize(self.image(row), self.size), rows, self.size)

    def image(self, row: int) -> Image.Image:
        shard, position = self.shards[self.shard_of[row]], int(self.positions[row])
        encoded = parse_example(shard.read(position))[self.key].bytes_list.value[0]
        return decode_image(io.BytesIO(encoded), f"at {position} in {shard.path}", self.size)


def read_records(paths: Sequence[Path], image_key: str, label_key: str, size: int) -> tuple[RecordImages, np.ndarray]:
    """The labelled images in these files, and their labels [Q]. Each file is read through once, ever, for an index."""
    shards = list(map(Shard, paths))
    indices = [
        remembered(shard.path, f"{image_key} {label_key}", functools.partial(_index, shard, image_key, label_key))
        for shard in tqdm(shards, "Indexing", delay=2, disable=None)
    ]
    shard_of = np.arange(len(shards)).repeat([len(positions) for positions, _ in indices])
    positions, labels = map(np.concatenate, zip(*indices))
    return RecordImages(shards, shard_of, positions, image_key, size), labels


def remembered(source: Path, what: str, compute: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
    """Arrays that are slow to derive from a file, kept in the cache for as long as the file is unchanged."""
    status = source.stat()
    identity = f"{source.resolve()} {status.st_size} {status.st_mtime_ns} {what}"
    cache = cache_home() / "records" / f"{digest(os.fsencode(identity)).decode()}.npz"
    with contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(cache) as saved:
        return list(saved.values())
    arrays = compute()
    with contextlib.suppress(OSError), replacing(cache) as scratch:
        np.savez(scratch, *arrays)
    return arrays


def _index(shard: Shard, image_key: str, label_key: str) -> list[np.ndarray]:
    """The position and the label of each record that has a label."""
    from google.protobuf.message import DecodeError

    positions, labels = [], []
    try:
        for position, record in shard.scan():
            features = parse_example(record)
            if not features[image_key].bytes_list.value or not features[label_key].int64_list.value:
                raise InputError(f"A record in {shard.path} lacks {image_key!r} or {label_key!r}. Use labelled images.")
            if (label := features[label_key].int64_list.value[0]) >= 0:
                positions.append(position)
                labels.append(label)
    except (DecodeError, EOFError, RuntimeError, struct.error) as error:
        raise InputError(f"{shard.path} is damaged ({error}). Copy or prepare it again.") from error
    return [np.array(positions, np.int64), np.array(labels, np.int64)]

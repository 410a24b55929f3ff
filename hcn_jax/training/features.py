"""A backbone's feature maps, computed once for each image and kept on disk.

The cache has a folder for each combination of backbone, weights and image size, and in it a file of float16 values
for each image, named after the image's content. A file appears whole or not at all, and two processes that write the
same one write the same thing, so there is no lock and no index.
"""

import functools
import hashlib
import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from hcn_jax.data.augment import to_unit_range
from hcn_jax.data.dataset import Images, Rows
from hcn_jax.data.images import ImageFiles
from hcn_jax.data.resized import Resized
from hcn_jax.errors import InputError
from hcn_jax.files import cache_home, publish, scratch_folder
from hcn_jax.model.backbones import Backbone
from hcn_jax.training.batched import Batched

_VERSION = 1  # Raise it when the same weights and file would give other features.


@dataclass(frozen=True)
class CachedFeatures:
    """Feature maps [Q, h, w, C] in float16. Indexing the first axis, as for an array, reads them from disk."""

    folder: Path
    keys: np.ndarray
    map_shape: tuple[int, ...]
    dtype = np.dtype(np.float16)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.map_shape

    @property
    def map_bytes(self) -> int:
        return math.prod(self.map_shape) * self.dtype.itemsize

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: np.ndarray | slice | int, /) -> np.ndarray:
        keys = np.asarray(self.keys[rows])
        maps = np.empty((keys.size, *self.map_shape), self.dtype)
        for key, target in zip(keys.flat, maps):
            try:
                with self.path(key).open("rb") as file:
                    whole = file.readinto(target.data) == self.map_bytes
            except FileNotFoundError:
                whole = False
            if not whole:
                raise InputError(f"Features in {self.folder} were deleted while in use. Run the command again.")
        return maps.reshape(*keys.shape, *self.map_shape)

    def path(self, key: bytes) -> Path:
        return self.folder / key[:2].decode() / key[2:].decode()

    def missing(self) -> np.ndarray:
        """The rows still to compute: one for each distinct image without a whole file."""
        rows = np.sort(np.unique(self.keys, return_index=True)[1])
        paths = map(self.path, self.keys[rows])
        return rows[[not (path.exists() and path.stat().st_size == self.map_bytes) for path in paths]]


def cached_features(backbone: Backbone, variables: Any, images: Images) -> CachedFeatures:
    """The feature maps of at least one image, computing on all local devices those that are not in the cache."""
    if backbone.dtype != jnp.float32:  # The fast layers would double the rounding errors, and these features are kept.
        backbone = backbone.clone(fast=False)
    extract, example = _extractor(backbone), images[np.arange(1)]
    side, digest = example.shape[1], weights_digest(backbone, variables, example.shape)
    features = CachedFeatures(
        cache_home() / "features" / f"{type(backbone).__name__.lower()}-{side}px-{digest}",
        _content_keys(images, side),
        jax.eval_shape(extract, variables, example).shape[1:],
    )
    if len(missing := features.missing()):
        _check_space(features.folder, len(missing) * features.map_bytes)
        extractor = Batched.of_images(extract, _kernels_in(backbone.dtype, variables), backbone, side)
        _fill(replace(features, keys=features.keys[missing]), extractor, Rows(images, missing), side)
    return features


def _kernels_in(dtype: Any, variables: Any) -> Any:
    """Converted once, not in every batch."""
    return jax.tree.map_with_path(lambda path, x: np.asarray(x, dtype) if path[-1].key == "kernel" else x, variables)


def _fill(features: CachedFeatures, extractor: Batched, images: Images, side: int) -> None:
    progress = tqdm(desc="Features", total=len(images), unit="image", leave=False, delay=2, smoothing=0, disable=None)
    done = 0
    with progress, scratch_folder(features.folder) as scratch:
        for maps in extractor.batches(images):
            rows = done + np.arange(len(maps))
            if (_content_keys(Rows(images, rows), side) != features.keys[rows]).any():
                raise InputError("An image was changed while it was being read. Run the command again.")
            if not (maps.view(np.uint16) & 0x7C00 != 0x7C00).all():  # isfinite, which NumPy does slowly in float16
                raise FloatingPointError("The backbone's features are not finite. Check its weights.")
            for key, one in zip(features.keys[rows], maps):
                (scratch / "map").write_bytes(one.data)
                publish(scratch / "map", features.path(key))
            done += len(maps)
            progress.update(len(maps))


@functools.lru_cache(4)
def _extractor(backbone: Backbone) -> Callable[[Any, jax.Array], jax.Array]:
    """The same function each time, so that JAX finds what it has traced."""
    return lambda variables, batch: jnp.float16(backbone.apply(variables, to_unit_range(batch), False))


def weights_digest(backbone: Backbone, variables: Any, shape: tuple[int, ...] = ()) -> str:
    """Differs between any two networks, precisions or input shapes that can give different features."""
    plain = backbone.clone(fast=False, axis_name=None, dtype=jnp.dtype(backbone.dtype).name)
    settings = {name: value for name, value in vars(plain).items() if isinstance(value, int | float | str | tuple)}
    digest = hashlib.sha256(repr((_VERSION, sorted(settings.items()), shape)).encode())
    for array in jax.tree.leaves(variables):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:20]


def _content_keys(images: Images, size: int) -> np.ndarray:
    """[Q] a digest of each image: of its file where it has one, which saves decoding it, or else of its pixels."""
    source, rows = _unwrap(images, np.arange(len(images)))
    while isinstance(source, Resized) and source.size == size:  # The final size is in the folder's name.
        source, rows = _unwrap(source.source, rows)

    def digest(layout: Any, content: Any) -> str:
        hashed = hashlib.sha256(content)
        hashed.update(repr(layout).encode())
        return hashed.hexdigest()

    if isinstance(source, ImageFiles):
        digests = [digest(source.size, Path(source.paths[row]).read_bytes()) for row in rows]
    else:
        batches = (source[rows[start : start + 64]] for start in range(0, len(rows), 64))
        digests = [digest(image.shape, image.tobytes()) for batch in batches for image in batch]
    return np.array(digests, "S32")


def _unwrap(images: Images, rows: np.ndarray) -> tuple[Images, np.ndarray]:
    return _unwrap(images.source, images.rows[rows]) if isinstance(images, Rows) else (images, rows)


def _check_space(folder: Path, needed: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"Caching the features needs {needed / 1e9:.2g} GB, and {folder.parent} has {free / 1e9:.2g} GB free. "
            "Make room, or set HCN_CACHE to a folder on a larger disk."
        )

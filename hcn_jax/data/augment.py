"""The order of training examples, and their crops and flips.

The random choices are a pure function of the seed and the epoch, made on the host and applied on the device. So they do
not depend on the number of devices, and a resumed run continues with the same example.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class Draws(NamedTuple):
    """For each of [...] examples: its row in the dataset, whether to mirror it, and its crop's corner [..., 2]."""

    rows: np.ndarray
    flips: np.ndarray
    corners: np.ndarray


def draw_epoch(seed: int, epoch: int, count: int, batch_size: int, slack: int) -> Draws:
    """One epoch of full batches, [steps, B], from `count` examples, with corners from 0 to `slack`.

    An image is mirrored in every other epoch, which teaches more than mirroring at random (Jordan, 2024).
    """
    random = np.random.default_rng([seed, 1, epoch])
    steps = max(count // batch_size, 1)
    rows = np.resize(random.permutation(count), (steps, batch_size)).astype(np.int32)
    flips = (np.random.default_rng([seed, 0]).integers(2, size=count) + epoch) % 2 == 1
    return Draws(rows, flips[rows], random.integers(slack + 1, size=(*rows.shape, 2), dtype=np.int32))


def crop_and_flip(images: Array, flips: Array, corners: Array, size: int, shift: int = 0) -> Array:
    """Crops [B, size, size, 3] at `corners` from images with a mirrored border of `shift` pixels, then flips them."""
    if shift:
        images = jnp.pad(images, ((0, 0), (shift, shift), (shift, shift), (0, 0)), "reflect")
    if images.shape[1] > size:
        crop = jax.vmap(lambda image, corner: jax.lax.dynamic_slice(image, (*corner, 0), (size, size, 3)))
        images = crop(images, corners)
    return jnp.where(flips[:, None, None, None], images[:, :, ::-1], images)


def to_unit_range(images: Array) -> Array:
    """Pixels from uint8 to [0, 1]. Precomputed features, which are floats, keep their values."""
    return images.astype(jnp.float32) / 255 if images.dtype == jnp.uint8 else images.astype(jnp.float32)

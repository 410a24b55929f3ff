"""Bringing training examples to the devices."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcn_jax.data.augment import Draws, crop_and_flip, draw_epoch, to_unit_range
from hcn_jax.data.dataset import Split
from hcn_jax.training.config import Config
from hcn_jax.training.devices import replicate

_CPU_BYTES = 1_400_000_000  # Over all CPU devices, which share the host's memory.
_ACCELERATOR_BYTES = 2_000_000_000  # On each.


class Load(NamedTuple):
    """A device's input to one call: images and their labels, and the draws [K, B] from them for up to K `steps`."""

    images: Array | np.ndarray
    labels: Array | np.ndarray
    draws: Draws
    steps: Array | np.ndarray


@dataclass
class Feed:
    """Each step's examples, split over the processes and their devices.

    A small dataset is copied to every device once, and a call can run many steps. A large one is streamed.
    """

    split: Split
    config: Config
    devices: list[jax.Device]
    steps_per_call: int

    def __post_init__(self) -> None:
        example = self.split.images[np.arange(1)]
        self.has_pixels = example.dtype == np.uint8
        self._slack = example.shape[1] + 2 * self.config.shift - self.config.image_size if self.has_pixels else 0
        on_cpu = self.devices[0].platform == "cpu"
        room = _CPU_BYTES // len(self.devices) if on_cpu else _ACCELERATOR_BYTES
        self._resident = None
        if example.nbytes * len(self.split) <= room:
            images = (
                self.split.images
                if type(self.split.images) is np.ndarray
                else self.split.images[np.arange(len(self.split))]
            )
            self._resident = replicate((images, self.split.labels.astype(np.int32)), self.devices)
        self._epoch = functools.lru_cache(1)(self._draw)
        self._stream: tuple[int, Iterator[np.ndarray]] | None = None

    def loads(self, start: int, stop: int) -> Iterator[Load]:
        """The calls for consecutive steps within one epoch, each with a leading axis of local devices."""
        epoch, first = divmod(start, steps_per_epoch(self.split, self.config))
        whole = self._epoch(epoch)
        if self._resident:
            images, labels = self._resident
            for begin in range(first, first + stop - start, self.steps_per_call):
                steps = np.arange(begin, min(begin + self.steps_per_call, first + stop - start))
                draws = _pick(whole, np.resize(steps, self.steps_per_call))
                yield Load(images, labels, draws, np.full(len(self.devices), len(steps), np.int32))
            return
        if self._stream is None or self._stream[0] != epoch:
            from hcn_jax.data.stream import stream

            self._stream = epoch, stream(self.split.images, whole.rows[first:].reshape(len(whole.rows) - first, -1))
        for step in range(first, first + stop - start):
            draws, batch = _pick(whole, np.array([step])), next(self._stream[1])
            shape = whole.rows.shape[1:]
            positions = np.broadcast_to(np.arange(shape[1], dtype=np.int32), draws.rows.shape)
            labels = self.split.labels[whole.rows[step]].astype(np.int32)
            images = batch.reshape(*shape, *batch.shape[1:])
            yield Load(images, labels, draws._replace(rows=positions), np.ones(shape[0], np.int32))

    def batch(self, load: Load, step: Array, size: int) -> tuple[Array, Array]:
        """On the device: one step's augmented images at `size` pixels, and their labels."""
        rows, flips, corners = (draws[step] for draws in load.draws)
        images, labels = jnp.asarray(load.images)[rows], jnp.asarray(load.labels)[rows]
        if not self.has_pixels:
            return to_unit_range(images), labels
        images = to_unit_range(crop_and_flip(images, flips, corners, self.config.image_size, self.config.shift))
        return jax.image.resize(images, (len(rows), size, size, 3), "linear"), labels

    def _draw(self, epoch: int) -> Draws:
        """This process's share of an epoch, [steps, devices, B]."""
        draws = draw_epoch(self.config.seed, epoch, len(self.split), self.config.batch_size, self._slack)
        shares = (
            jax.process_count(),
            len(self.devices),
            self.config.batch_size // jax.process_count() // len(self.devices),
        )
        return Draws(*(x.reshape(len(x), *shares, *x.shape[2:])[:, jax.process_index()] for x in draws))


def steps_per_epoch(split: Split, config: Config) -> int:
    return max(len(split) // config.batch_size, 1)


def _pick(draws: Draws, steps: np.ndarray) -> Draws:
    return Draws(*(x[steps].swapaxes(0, 1) for x in draws))

"""Spreading work over devices, and choosing layers and precision for them."""

import functools
import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hcn_jax.data.dataset import Images
from hcn_jax.errors import InputError

AXIS = "batch"


def tuned_settings() -> dict[str, Any]:
    """The `Backbone` fields that are fastest on this machine. $HCN_PRECISION overrides the precision."""
    on_cpu = jax.default_backend() == "cpu"
    return {"fast": on_cpu, "dtype": jnp.dtype(os.environ.get("HCN_PRECISION", "float32" if on_cpu else "bfloat16"))}


def training_devices(batch_size: int) -> list[jax.Device]:
    """All processes' devices, in process order: as many from each as divide the batch evenly."""
    processes = jax.process_count()
    if batch_size % processes:
        raise InputError(f"A batch of {batch_size} cannot be split over {processes} processes. Change --batch_size.")
    count = max(n for n in range(1, jax.local_device_count() + 1) if batch_size // processes % n == 0)
    if count < jax.local_device_count() and jax.default_backend() != "cpu":
        logging.warning("Training on %d of %d devices, which divide the batch evenly.", count, jax.local_device_count())
    return [device for process in range(processes) for device in jax.local_devices(process)[:count]]


def replicate(tree: Any, devices: list[jax.Device]) -> Any:
    """A copy of each array on each device, stacked as `jax.pmap` takes them."""
    sharding = jax.sharding.NamedSharding(jax.sharding.Mesh(np.array(devices), (AXIS,)), jax.P(AXIS))

    def copies(array: Any) -> jax.Array:
        shards = [jax.device_put(np.asarray(array)[None], device) for device in devices]
        return jax.make_array_from_single_device_arrays((len(devices), *np.shape(array)), sharding, shards)

    return jax.tree.map(copies, tree)


def unreplicate(tree: Any) -> Any:
    """The first device's copy of each array, in NumPy."""
    return jax.tree.map(lambda array: np.array(array.addressable_shards[0].data).reshape(array.shape[1:]), tree)


class Batched:
    """Applies `function(variables, batch)` to any number of images, on all local devices.

    The last batch is padded and its padding dropped, so every image gives exactly one row.
    """

    def __init__(self, function: Callable[[Any, jax.Array], Any], variables: Any, device_batch: int):
        self._devices = jax.local_devices()
        self._function, self._variables, self._device_batch = function, variables, device_batch
        self._prepared: dict[int, tuple[Callable[..., Any], Any]] = {}

    def __call__(self, images: Images) -> Any:
        """The results for all images, as NumPy arrays."""
        return jax.tree.map(lambda *parts: np.concatenate(parts), *self.batches(images))

    def batches(self, images: Images) -> Iterator[Any]:
        """The results batch by batch. The next batch is read while one is computed."""
        count = len(images)
        shape = (1, 1) if count == 1 else (len(self._devices), self._device_batch)
        if shape[0] not in self._prepared:
            devices = self._devices[: shape[0]]
            self._prepared[shape[0]] = jax.pmap(self._function, devices=devices), replicate(self._variables, devices)
        function, variables = self._prepared[shape[0]]
        size = shape[0] * shape[1]

        def read(start: int) -> np.ndarray:
            batch = np.asarray(images[np.arange(start, min(start + size, count))])
            return np.resize(batch, (*shape, *batch.shape[1:]))

        with ThreadPoolExecutor(1) as reader:
            upcoming = reader.submit(read, 0)
            for start in range(0, count, size):
                batch = upcoming.result()
                if start + size < count:
                    upcoming = reader.submit(read, start + size)
                results = jax.device_get(function(variables, batch))
                yield jax.tree.map(functools.partial(_first_rows, count - start), results)


def _first_rows(count: int, by_device: np.ndarray) -> np.ndarray:
    return by_device.reshape(-1, *by_device.shape[2:])[:count]

"""Spreading work over devices, and choosing layers and precision for them."""

import functools
import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from hcn_jax.compiling import faster_products
from hcn_jax.data.dataset import Images
from hcn_jax.errors import InputError
from hcn_jax.model.backbones import Backbone

AXIS = "batch"
_LARGE_HEAD = 2**24


def tuned_settings() -> dict[str, Any]:
    """The `Backbone` fields that are fastest on this machine. $HCN_PRECISION overrides the precision."""
    on_cpu = jax.default_backend() == "cpu"
    return {"fast": on_cpu, "dtype": jnp.dtype(os.environ.get("HCN_PRECISION", "float32" if on_cpu else "bfloat16"))}


def training_devices(batch_size: int, head_size: int = 0) -> list[jax.Device]:
    """All processes' devices, in process order: as many from each as divide the batch evenly.

    CPU devices share one memory, and each holds a head with its gradients. A head of many parameters gets at most two.
    """
    processes = jax.process_count()
    if batch_size % processes:
        raise InputError(f"A batch of {batch_size} cannot be split over {processes} processes. Change --batch_size.")
    on_cpu, available = jax.default_backend() == "cpu", jax.local_device_count()
    most = min(available, 2) if on_cpu and head_size > _LARGE_HEAD else available
    count = max(n for n in range(1, most + 1) if batch_size // processes % n == 0)
    if count < available and not on_cpu:
        logging.warning("Training on %d of %d devices, which divide the batch evenly.", count, available)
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


Function = Callable[[Any, Any], Any]


@dataclass(frozen=True, eq=False)
class Batched:
    """Applies `function(variables, batch)` to any number of images. The last batch is padded, and its padding dropped.

    Attributes:
        function: It treats each image on its own.
        variables: Its first argument.
        device_batch: The images that one device takes at a time.
        large_products: Whether nearly all its work is in large matrix products.
    """

    function: Function
    variables: Any
    device_batch: int
    large_products: bool = False
    _placed: dict[jax.sharding.Mesh, Any] = field(default_factory=dict)

    @classmethod
    def of_images(cls, function: Function, variables: Any, backbone: Backbone, side: int) -> Self:
        """For a function that runs `backbone` on images of `side` pixels, in the batches that suit it."""
        if jax.default_backend() != "cpu":
            return cls(function, variables, max(min(64 * 224**2 // side**2, 512), 1))
        # Just enough rows for efficient matrix products; a transformer has more in each image.
        images = 4 if backbone.is_transformer else 16
        return cls(function, variables, max(min(images * 224**2 // side**2, 64), 1), backbone.is_transformer)

    def __call__(self, images: Images) -> Any:
        """The results for all images, as NumPy arrays."""
        return jax.tree.map(lambda *parts: np.concatenate(parts), *self.batches(images))

    def batches(self, images: Images) -> Iterator[Any]:
        """The results batch by batch. While one is used, the next is computed and the one after it is read."""
        count = len(images)
        mesh = jax.sharding.Mesh(np.array(jax.local_devices()[: 1 if count == 1 else None]), (AXIS,))
        if mesh not in self._placed:
            self._placed[mesh] = jax.device_put(self.variables, jax.sharding.NamedSharding(mesh, jax.P()))
        function, variables = _spread(self.function, mesh, self.large_products), self._placed[mesh]
        size = 1 if count == 1 else mesh.size * self.device_batch

        def compute(start: int) -> Any:
            batch = np.asarray(images[np.arange(start, min(start + size, count))])
            results = function(variables, batch if len(batch) == size else np.resize(batch, (size, *batch.shape[1:])))
            return jax.tree.map(lambda rows: np.asarray(rows)[: len(batch)], results)

        with ThreadPoolExecutor(2) as pool:
            pending = [pool.submit(compute, 0)]
            pending[0].result()  # Alone, so that it is compiled once.
            for start in range(size, count, size):
                pending.append(pool.submit(compute, start))
                if len(pending) > 2:
                    yield pending.pop(0).result()
            yield from (batch.result() for batch in pending)


@functools.lru_cache(16)
def _spread(function: Function, mesh: jax.sharding.Mesh, large_products: bool) -> Function:
    mapped = jax.shard_map(function, mesh=mesh, in_specs=(jax.P(), jax.P(AXIS)), out_specs=jax.P(AXIS), check_vma=False)
    return jax.jit(mapped, compiler_options=faster_products() if large_products else None)

"""Applying a function to any number of images, a batch at a time, on all local devices."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from hcn_jax.compiling import faster_products
from hcn_jax.data.dataset import Images
from hcn_jax.model.backbones import Backbone
from hcn_jax.training.devices import AXIS, mixed_precision_options

Function = Callable[[Any, Any], Any]


@dataclass(frozen=True, eq=False)
class Batched:
    """Applies `function(variables, batch)` to any number of images. The last batch is padded, and its padding dropped.

    Attributes:
        function: It treats each image on its own.
        variables: Its first argument.
        device_batch: The images that one device takes at a time.
        options: For XLA's compiler.
    """

    function: Function
    variables: Any
    device_batch: int
    options: dict[str, Any] = field(default_factory=dict)
    _placed: dict[jax.sharding.Mesh, Any] = field(default_factory=dict)

    @classmethod
    def of_images(cls, function: Function, variables: Any, backbone: Backbone, side: int) -> Self:
        """For a function that runs `backbone` on images of `side` pixels, in the batches that suit it."""
        if jax.default_backend() != "cpu":
            return cls(function, variables, max(min(64 * 224**2 // side**2, 512), 1))
        # Just enough rows for efficient matrix products; Winograd's, in float32, have the fewest in each image.
        in_float32 = backbone.dtype == jnp.float32
        images = 4 if backbone.is_transformer else 16 if in_float32 else 8
        options = faster_products() if in_float32 and backbone.is_transformer else mixed_precision_options(backbone)
        return cls(function, variables, max(min(images * 224**2 // side**2, 64), 1), options)

    def __call__(self, images: Images) -> Any:
        """The results for all images, as NumPy arrays."""
        return jax.tree.map(lambda *parts: np.concatenate(parts), *self.batches(images))

    def batches(self, images: Images) -> Iterator[Any]:
        """The results batch by batch. While one is used, the next is computed and the one after it is read."""
        count = len(images)
        mesh = jax.sharding.Mesh(np.array(jax.local_devices()[: 1 if count == 1 else None]), (AXIS,))
        if mesh not in self._placed:
            self._placed[mesh] = jax.device_put(self.variables, jax.sharding.NamedSharding(mesh, jax.P()))
        function, variables = _spread(self.function, mesh, **self.options), self._placed[mesh]
        # A few images get a quarter of the batch, not their own size, as each size is compiled anew.
        quarter = mesh.size * -(-self.device_batch // 4)
        size = 1 if count == 1 else quarter if count <= 2 * quarter else mesh.size * self.device_batch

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
def _spread(function: Function, mesh: jax.sharding.Mesh, **options: Any) -> Function:
    mapped = jax.shard_map(function, mesh=mesh, in_specs=(jax.P(), jax.P(AXIS)), out_specs=jax.P(AXIS), check_vma=False)
    return jax.jit(mapped, compiler_options=options)

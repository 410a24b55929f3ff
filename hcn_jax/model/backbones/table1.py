"""The paper's network for CIFAR-100."""

from types import ModuleType

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from hcn_jax.model.backbones.base import Backbone
from hcn_jax.model.ops import direct, tuned
from hcn_jax.model.ops.norm import BatchNorm


class Block(nn.Module):
    """A 5x5 convolution, BatchNorm, ReLU, and 3x3 pooling at stride 2."""

    ops: ModuleType
    pooling: str
    axis_name: str | None
    width: int = 64

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        kernel = self.param("kernel", nn.initializers.glorot_uniform(), (5, 5, x.shape[-1], self.width))
        norm = BatchNorm(self.ops, self.width, self.axis_name, name="norm")
        if self.pooling == "average":
            return self.ops.average_pool(nn.relu(norm(self.ops.convolve(x, kernel), train)))
        # BatchNorm and ReLU are increasing once the scale's sign is moved into the kernel. So max pooling can come
        # first, which leaves them a quarter of the pixels.
        sign = jnp.where(norm.scale < 0, -1.0, 1.0)
        y = self.ops.convolve(x, kernel * sign[None, None, None])
        return nn.relu(norm(y, train, sign, between=self.ops.max_pool))


class Table1(Backbone):
    """Table 1 up to the attribute layer: 32x32 pixels give 4x4x64."""

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        ops = tuned if self.fast else direct
        x = ops.arrange(((images - 0.48) / 0.27).astype(self.dtype))
        for pooling in ("max", "average", "average"):
            x = Block(ops, pooling, self.axis_name)(x, train)
        return ops.restore(x)

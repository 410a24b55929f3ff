"""The paper's network for ILSVRC."""

from types import ModuleType

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from hcn_jax.model.backbones.base import Backbone
from hcn_jax.model.ops import direct, tuned


class _Convolution(nn.Module):
    """A convolution and its ReLU. At stride 1 it keeps the size; at a larger one it has no padding."""

    ops: ModuleType
    width: int
    size: int
    stride: int = 1

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.glorot_uniform(), (self.size, self.size, x.shape[-1], self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        y = self.ops.convolve(x, kernel, self.stride, padded=self.stride == 1)
        return nn.relu(self.ops.affine(y, jnp.ones_like(bias), bias))


class NetworkInNetwork(Backbone):
    """Table 2 up to the attribute layer: 224x224 pixels give 6x6x1024."""

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        ops = tuned if self.fast else direct
        # With no BatchNorm, each layer shrinks the signal. Large inputs keep it from fading before the last.
        x = ops.arrange(((images - 0.45) * 32).astype(self.dtype))
        x = _Convolution(ops, 96, 11, stride=4, name="Conv_0")(x)
        for width, size in ((256, 5), (384, 3), (1024, 3)):
            for _ in range(2):
                x = _Convolution(ops, x.shape[-1], 1)(x)
            x = _Convolution(ops, width, size)(ops.max_pool(x))
        return ops.restore(x)

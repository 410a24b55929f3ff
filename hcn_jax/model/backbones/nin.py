"""The paper's network for ILSVRC."""

import flax.linen as nn
from jax import Array

from hcn_jax.model.backbones.base import Backbone
from hcn_jax.model.ops import direct, tuned


class _Convolution(nn.Module):
    """A convolution at stride 1 that keeps the size, and its ReLU."""

    width: int
    size: int
    fast: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.glorot_uniform(), (self.size, self.size, x.shape[-1], self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,)).astype(x.dtype)
        ops = tuned if self.fast else direct
        y = x @ kernel[0, 0].astype(x.dtype) if self.size == 1 else ops.convolve(x, kernel)
        return nn.relu(y + bias[None, None, None])


class NetworkInNetwork(Backbone):
    """Table 2 up to the attribute layer: 224x224 pixels give 6x6x1024."""

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        ops = tuned if self.fast else direct
        stem = nn.Conv(96, (11, 11), 4, "VALID", dtype=self.dtype, kernel_init=nn.initializers.glorot_uniform())
        # Caffe's scale, mean-free pixels from 0 to 255 less a factor of 8: without BatchNorm the signal would fade.
        x = ops.arrange(nn.relu(stem((images - 0.45) * 32)))
        for width, size in ((256, 5), (384, 3), (1024, 3)):
            for _ in range(2):
                x = _Convolution(x.shape[-1], 1, self.fast)(x)
            x = _Convolution(width, size, self.fast)(ops.max_pool(x))
        return ops.restore(x)

"""ResNet (He et al. 2016) as torchvision and timm define it, without the pooling and classifier at its end."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from hcn_jax.model.backbones.base import Backbone
from hcn_jax.model.backbones.pixels import standardize


class ConvNorm(nn.Module):
    """A convolution and its BatchNorm."""

    features: int
    window: int
    stride: int = 1
    initial_scale: float = 1.0
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None
    fast: bool = True

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        x = nn.Conv(
            self.features,
            (self.window, self.window),
            self.stride,
            padding=self.window // 2,
            use_bias=False,
            kernel_init=nn.initializers.variance_scaling(2.0, "fan_out", "normal"),
            dtype=self.dtype,
            name="conv",
        )(x)
        return nn.BatchNorm(
            use_running_average=not train,
            momentum=0.9,
            scale_init=nn.initializers.constant(self.initial_scale),
            axis_name=self.axis_name,
            dtype=self.dtype,
            name="norm",
        )(x)


class ResNet(Backbone):
    """Images [B, S, S, 3] in [0, 1] to the last stage's maps [B, S/32, S/32, C].

    Attributes:
        depths: The number of residual blocks in each stage.
        bottleneck: Whether a block is 1x1, 3x3, 1x1 (ResNet-50) in place of 3x3, 3x3.
        width: The first stage's channels; each later stage doubles them.
    """

    depths: tuple[int, ...] = (2, 2, 2, 2)
    bottleneck: bool = False
    width: int = 64

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        layer = partial(ConvNorm, dtype=self.dtype, axis_name=self.axis_name, fast=self.fast)

        def block(x: jax.Array, width: int, stride: int, name: str) -> jax.Array:
            if self.bottleneck:
                *hidden, last = (width, 1), (width, 3, stride), (4 * width, 1)
            else:
                *hidden, last = (width, 3, stride), (width, 3)
            y = x
            for index, shape in enumerate(hidden, start=1):
                y = nn.relu(layer(*shape, name=f"{name}_{index}")(y, train))
            y = layer(*last, initial_scale=0.0, name=f"{name}_{len(hidden) + 1}")(y, train)  # starts as the identity
            if x.shape != y.shape:
                x = layer(y.shape[-1], 1, stride, name=f"{name}_shortcut")(x, train)
            return nn.relu(x + y)

        x = nn.relu(layer(self.width, 7, 2, name="stem")(standardize(images), train))
        x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for stage, depth in enumerate(self.depths):
            for index in range(depth):
                stride = 2 if stage > 0 and index == 0 else 1
                x = block(x, self.width * 2**stage, stride, f"stage{stage + 1}_block{index}")
        return x


ResNet18 = partial(ResNet, depths=(2, 2, 2, 2))
ResNet50 = partial(ResNet, depths=(3, 4, 6, 3), bottleneck=True)

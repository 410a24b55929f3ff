"""ResNet (He et al. 2016) as torchvision and timm define it, without the pooling and classifier at its end."""

from functools import partial, reduce

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from hcn_jax.model.backbones.base import Backbone
from hcn_jax.model.backbones.pixels import standardize
from hcn_jax.model.ops import direct, tuned
from hcn_jax.model.ops.norm import BatchNorm


def _max_pool(x: Array, fast: bool, train: bool) -> Array:
    """3x3 at stride 2 with PyTorch's padding, which is Caffe's pooling of maps moved by one pixel. Needs x >= 0."""
    if fast:
        return tuned.max_pool(jnp.pad(x, ((1, 0), (1, 0), (0, 0), (0, 0))))
    if train:
        return nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
    # XLA's pooling would take a third of a CPU's time for the whole network.
    (_, H, W, _), padded = x.shape, jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    return reduce(tuned.larger, [padded[:, i : i + H : 2, j : j + W : 2] for i in range(3) for j in range(3)])


class ConvNorm(nn.Module):
    """A convolution and its BatchNorm."""

    features: int
    window: int
    stride: int = 1
    axis_name: str | None = None
    fast: bool = False

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        initial = nn.initializers.variance_scaling(2.0, "fan_out", "normal")
        kernel = self.param("kernel", initial, (self.window, self.window, x.shape[-1], self.features))
        ops = tuned if self.fast else direct
        return BatchNorm(ops, self.features, self.axis_name, name="norm")(ops.convolve(x, kernel, self.stride), train)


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
    def __call__(self, images: Array, train: bool = False) -> Array:
        layer = partial(ConvNorm, axis_name=self.axis_name, fast=self.fast)

        def block(x: Array, width: int, stride: int, name: str) -> Array:
            basic = [(width, 3, stride), (width, 3, 1)]
            shapes = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)] if self.bottleneck else basic
            y = x
            for position, shape in enumerate(shapes, start=1):
                y = layer(*shape, name=f"{name}_{position}")(y if position == 1 else nn.relu(y), train)
            if x.shape != y.shape:
                x = layer(y.shape[-1], 1, stride, name=f"{name}_shortcut")(x, train)
            return nn.relu(x + y)

        ops = tuned if self.fast else direct
        x = ops.arrange(standardize(images).astype(self.dtype))
        x = _max_pool(nn.relu(layer(self.width, 7, 2, name="stem")(x, train)), self.fast, train)
        for stage, depth in enumerate(self.depths):
            for index in range(depth):
                stride = 2 if stage > 0 and index == 0 else 1
                x = block(x, self.width * 2**stage, stride, f"stage{stage + 1}_block{index}")
        return ops.restore(x)


ResNet18 = partial(ResNet, depths=(2, 2, 2, 2))
ResNet50 = partial(ResNet, depths=(3, 4, 6, 3), bottleneck=True)

"""The layers as XLA provides them, on maps [B, H, W, C]. They are the fastest on accelerators."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array


def arrange(images: Array) -> Array:
    """From [B, H, W, C] to this module's layout."""
    return images


def restore(maps: Array) -> Array:
    """From this module's layout to [B, H, W, C]."""
    return maps


def convolve(x: Array, kernel: Array, stride: int = 1, padded: bool = True) -> Array:
    """Cross-correlation with a kernel [k, k, C, O], k odd. If `padded`, x gets a border of k // 2 zeros."""
    padding = [(len(kernel) // 2 * padded,) * 2] * 2
    return jax.lax.conv_general_dilated(
        x, kernel.astype(x.dtype), (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def moments(x: Array) -> Array:
    """[2, C] each channel's mean and mean square, in float32."""
    exact = x.astype(jnp.float32)
    return jnp.stack([exact.mean((0, 1, 2)), (exact * exact).mean((0, 1, 2))])


def affine(x: Array, gain: Array, bias: Array) -> Array:
    """x times `gain` [C] plus `bias` [C], in the type of x."""
    return (x * gain[None, None, None] + bias[None, None, None]).astype(x.dtype)


def _overhang(x: Array) -> list[tuple[int, int]]:
    """Caffe rounds a pooled size up, so on an even size the last window hangs over the far edge."""
    return [(0, 1 - size % 2) for size in x.shape[1:3]]


def max_pool(x: Array) -> Array:
    """Caffe's 3x3 max pooling at stride 2."""
    return nn.max_pool(x, (3, 3), (2, 2), _overhang(x))


def average_pool(x: Array) -> Array:
    """Caffe's 3x3 average pooling at stride 2."""
    return nn.avg_pool(x, (3, 3), (2, 2), _overhang(x), count_include_pad=False)


def halve(x: Array) -> Array:
    """2x2 max pooling at stride 2, of even sizes."""
    B, H, W, C = x.shape
    return x.reshape(B, H // 2, 2, W // 2, 2, C).max((2, 4))

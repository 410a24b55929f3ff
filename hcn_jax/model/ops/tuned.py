"""The layers of `direct`, tuned for CPUs, on maps [H, W, B, C]. Not all of them support `jax.jvp`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from hcn_jax.model.ops import channels, direct
from hcn_jax.model.ops.patches import FEW_CHANNELS, patch_convolve
from hcn_jax.model.ops.spectral import spectral_convolve
from hcn_jax.model.ops.winograd import products, winograd_convolve

_KERNEL_COST = 600  # Transforming a 3x3 kernel takes as long as this many multiplications.
_FEW_IMAGES = 4  # Fewer never repay computing a kernel's spectrum.


moments = channels.moments


def arrange(images: Array) -> Array:
    return images.transpose(1, 2, 0, 3)


def restore(maps: Array) -> Array:
    return maps.transpose(2, 0, 1, 3)


def _beside(x: Array, parameter: Array) -> Array:
    """Marks a parameter as differing between devices where x does, as `jax.shard_map` asks of a custom gradient."""
    return parameter + jnp.zeros_like(x, parameter.dtype)[0, 0, 0, 0]


def affine(x: Array, gain: Array, bias: Array) -> Array:
    return channels.affine(x, _beside(x, gain), _beside(x, bias))


def convolve(x: Array, kernel: Array, stride: int = 1, padded: bool = True) -> Array:
    (H, W, B, C), k = x.shape, len(kernel)
    if k > 1 and stride == 1 and padded and C >= FEW_CHANNELS:
        if k != 3 and B < _FEW_IMAGES:
            return arrange(direct.convolve(restore(jnp.float32(x)), kernel)).astype(x.dtype)
        if k != 3:
            return spectral_convolve(x, kernel.astype(x.dtype))
        if products(H, W)[0] * B + _KERNEL_COST < 9 * H * W * B:
            return winograd_convolve(x, _beside(x, kernel).astype(x.dtype))
    return patch_convolve(x, kernel.astype(x.dtype), stride, k // 2 * padded)


def max_pool(x: Array) -> Array:
    H, W, B, C = x.shape
    x = lax.optimization_barrier(x).reshape(H, W, B * C)
    return lax.optimization_barrier(_max_pool(x, H, W).reshape(H // 2, W // 2, B, C))


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _max_pool(x: Array, H: int, W: int) -> Array:
    return _max_pool_forward(x, H, W)[0]


def _max_pool_forward(x: Array, H: int, W: int) -> tuple[Array, Array]:
    padded = jnp.pad(x, ((0, 1 - H % 2), (0, 1 - W % 2), (0, 0)), constant_values=-jnp.inf)
    return _first_maximum([padded[i : i + H - 1 : 2, j : j + W - 1 : 2] for i, j in np.ndindex(3, 3)])


def _first_maximum(window: list[Array]) -> tuple[Array, Array]:
    """The maxima over the places of a window, and the first place that holds each."""
    best = lax.optimization_barrier(functools.reduce(larger, window))
    winner = jnp.full(best.shape, len(window) - 1, jnp.int8)
    for place in reversed(range(len(window) - 1)):
        winner = jnp.where(window[place] == best, place, winner)
    return best, winner


def larger(a: Array, b: Array) -> Array:
    """`jnp.maximum`, which XLA does not vectorise in bfloat16."""
    return jnp.where((a > b) | (a != a), a, b)


def _max_pool_backward(H: int, W: int, winner: Array, gradient: Array) -> tuple[Array]:
    """Each 2x2 cell of the input collects from the four windows that touch it: one pass, with no scatter."""
    h, w = (H + 1) // 2, (W + 1) // 2
    border = ((1, H % 2), (1, W % 2), (0, 0))
    winner, gradient = lax.optimization_barrier((jnp.pad(winner, border), jnp.pad(gradient, border)))
    cells = jnp.zeros((h, 2, w, 2, gradient.shape[-1]), gradient.dtype)
    for up, left in np.ndindex(2, 2):
        i, j = np.ogrid[2 * up : 2 * up + 2, 2 * left : 2 * left + 2]
        place = np.where((i < 3) & (j < 3), 3 * i + j, -1).astype(np.int8)[None, :, None, :, None]
        windows = np.s_[1 - up : 1 - up + h, None, 1 - left : 1 - left + w, None]
        cells += jnp.where(winner[windows] == place, gradient[windows], 0)
    return (cells.reshape(2 * h, 2 * w, -1)[:H, :W],)


_max_pool.defvjp(_max_pool_forward, _max_pool_backward)


def _averaging(size: int) -> np.ndarray:
    offsets = np.arange(size) - 2 * np.arange(size // 2)[:, None]
    inside = (offsets >= 0) & (offsets < 3)
    return inside / inside.sum(1, keepdims=True)


def average_pool(x: Array) -> Array:
    H, W, B, C = x.shape
    x = (jnp.asarray(_averaging(H), x.dtype) @ lax.optimization_barrier(x).reshape(H, -1)).reshape(H // 2, W, B * C)
    across = jnp.broadcast_to(jnp.asarray(_averaging(W), x.dtype), (H // 2, W // 2, W))
    return (across @ x).reshape(H // 2, W // 2, B, C)


def halve(x: Array) -> Array:
    H, W, B, C = x.shape
    return lax.optimization_barrier(_halve(x.reshape(H // 2, 2, W // 2, 2, B * C)).reshape(H // 2, W // 2, B, C))


@jax.custom_vjp
def _halve(cells: Array) -> Array:
    return _halve_forward(cells)[0]


def _halve_forward(cells: Array) -> tuple[Array, Array]:
    cells = lax.optimization_barrier(cells)
    return _first_maximum([cells[:, i, :, j] for i, j in np.ndindex(2, 2)])


def _halve_backward(winner: Array, gradient: Array) -> tuple[Array]:
    winner, gradient = lax.optimization_barrier((winner[:, None, :, None], gradient[:, None, :, None]))
    return (jnp.where(winner == np.arange(4, dtype=np.int8).reshape(1, 2, 1, 2, 1), gradient, 0),)


_halve.defvjp(_halve_forward, _halve_backward)

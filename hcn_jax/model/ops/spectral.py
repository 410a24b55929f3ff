"""Convolution as matrix products in the Fourier domain.

A 5x5 convolution costs 25 multiplications for each pixel and pair of channels; on a 16x16 map this form needs 2.1. The
transforms are small constant matrices, so everything runs in XLA's matrix product, and autodiff transposes it for free.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


class Transforms(NamedTuple):
    """For maps [H, W] and kernels [k, k], with U frequencies down the map and V across it."""

    down: np.ndarray  # [2U, H]: real to complex
    across: np.ndarray  # [3V, 2W]: complex to the three factors of Gauss's product
    kernel: np.ndarray  # [U * 3V, k * k]: to the other three factors
    back_across: np.ndarray  # [2W, 3V]
    back_down: np.ndarray  # [H, 2U]


def _waves(period: int, count: int, positions: np.ndarray) -> np.ndarray:
    return np.exp(-2j * np.pi * np.outer(np.arange(count), positions) / period)


def _parts(matrix: np.ndarray) -> np.ndarray:
    """A complex matrix [m, n] as the real one [2m, n] whose rows are real and imaginary parts in turn."""
    return np.stack([matrix.real, matrix.imag], 1).reshape(2 * len(matrix), -1)


def _as_real(matrix: np.ndarray) -> np.ndarray:
    """A complex matrix [m, n] as the real one [2, m, 2, n] that acts on (real part, imaginary part)."""
    return np.array([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]]).transpose(0, 2, 1, 3)


@functools.cache
def transforms(height: int, width: int, k: int) -> Transforms:
    # The product of two transforms is a circular convolution; k // 2 zeros keep it from wrapping round.
    tall, V = height + k // 2, width + k // 2
    U = tall // 2 + 1  # A real signal's other frequencies are conjugates of these.
    down, across = _waves(tall, U, np.arange(height)), _waves(V, V, np.arange(width))
    taps = k // 2 - np.arange(k)
    counted = np.where(2 * np.arange(U) % tall == 0, 1, 2)[:, None] * down / tall

    # (a + bi)(c + di) = (p - r) + (p + q)i, where p = (a + b) c, q = a (d - c) and r = b (c + d).
    of_maps, of_kernels = np.array([[1, 1], [1, 0], [0, 1]]), np.array([[1, 0], [-1, 1], [1, 1]])
    products = np.array([[1, 0, -1], [1, 1, 0]])

    def factors(sums: np.ndarray, waves: np.ndarray) -> np.ndarray:
        return np.einsum("gp,pvqw->gvqw", sums, _as_real(waves)).reshape(3 * V, -1)

    kernel_down, kernel_across = _parts(_waves(tall, U, taps)), factors(of_kernels, _waves(V, V, taps))
    kernel = np.einsum("uqi,fqj->ufij", kernel_down.reshape(U, 2, k), kernel_across.reshape(-1, 2, k))
    return Transforms(
        down=_parts(down),
        across=factors(of_maps, across),
        kernel=kernel.reshape(-1, k * k),
        back_across=np.einsum("qwpv,pg->qwgv", _as_real(across.conj().T / V), products).reshape(2 * width, 3 * V),
        back_down=_parts(counted).T,
    )


def spectral_convolve(x: Array, kernel: Array) -> Array:
    """`direct.convolve` for x [H, W, B, C] and a kernel [k, k, C, O]."""
    (H, W, B, C), (k, _, _, out) = x.shape, kernel.shape
    T = transforms(H, W, k)
    U = len(T.down) // 2

    def times(matrix: np.ndarray, operand: Array) -> Array:
        left = jnp.broadcast_to(jnp.asarray(matrix, x.dtype), (*operand.shape[:-2], *matrix.shape))
        return left @ operand

    # The barriers, which also hold for the gradient, keep the layers around this one from being compiled in its shapes.
    spectrum = times(T.across, times(T.down, lax.optimization_barrier(x).reshape(H, -1)).reshape(U, 2 * W, B * C))
    response = times(T.kernel, kernel.reshape(k * k, -1))
    product = spectrum.reshape(-1, B, C) @ response.reshape(-1, C, out)
    y = times(T.back_down, times(T.back_across, product.reshape(U, -1, B * out)).reshape(2 * U, -1))
    return lax.optimization_barrier(y.reshape(H, W, B, out))

"""Convolution as one matrix product over all patches. XLA's own gradients of a strided one are several times slower."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

FEW_CHANNELS = 16


def patch_convolve(x: Array, kernel: Array, stride: int, border: int) -> Array:
    """`direct.convolve` for x [H, W, B, C] with a `border` of zeros, and a kernel [k, k, C, O]."""
    (H, W, B, C), (k, _, _, out), s = x.shape, kernel.shape, stride
    if k == 1:
        return (x[::s, ::s].reshape(-1, C) @ kernel[0, 0]).reshape(-(-H // s), -1, B, out)
    h, w = ((size + 2 * border - k) // s + 1 for size in (H, W))
    rows, columns = h + (k - 1) // s, w + (k - 1) // s
    edges = (border, s * rows - H - border, 0), (border, s * columns - W - border, 0), (0, 0, 0)
    # Split by their place in an s x s cell, the pixels under one tap of the kernel are a block without gaps.
    cells = lax.pad(x.reshape(H, W, B * C), jnp.zeros((), x.dtype), edges).reshape(rows, s, columns, s, B, C)
    taps = [(i % s, j % s, np.s_[i // s : i // s + h], np.s_[j // s : j // s + w]) for i, j in np.ndindex(k, k)]
    if C < FEW_CHANNELS:  # Too few for the innermost axis of a fast copy.
        planes = lax.optimization_barrier(cells.transpose(1, 3, 5, 0, 2, 4))
        patches = jnp.concatenate([planes[i, j, :, down, across] for i, j, down, across in taps])
        y = jnp.einsum("pn,po->no", patches.reshape(k * k * C, -1), kernel.reshape(-1, out))
    else:
        cells = lax.optimization_barrier(cells)
        patches = jnp.concatenate([cells[down, i, across, j] for i, j, down, across in taps], -1)
        y = patches.reshape(-1, k * k * C) @ kernel.reshape(-1, out)
    return lax.optimization_barrier(y.reshape(h, w, B, out))

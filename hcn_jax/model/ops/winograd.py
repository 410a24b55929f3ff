"""3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray 2016), which needs a quarter of the multiplications.

Each 4x4 tile of the output is A' [(G g G') * (B' d B)] A, for the kernel g and the 6x6 tile d of the input. Summed over
channels, the 36 products are 36 matrix products. Maps are [H, W, B, C], as in `tuned`. There is no `jax.jvp`.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# fmt: off
_INPUT = np.array([[4,  0, -5,  0, 1, 0],  # B'
                   [0, -4, -4,  1, 1, 0],
                   [0,  4, -4, -1, 1, 0],
                   [0, -2, -1,  2, 1, 0],
                   [0,  2, -1, -2, 1, 0],
                   [0,  4,  0, -5, 0, 1]], np.float32)
_OUTPUT = np.array([[1, 1,  1, 1,  1, 0],  # A'
                    [0, 1, -1, 2, -2, 0],
                    [0, 1,  1, 4,  4, 0],
                    [0, 1, -1, 8, -8, 1]], np.float32)
# fmt: on
_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_KERNEL = np.kron(_G, _G).astype(np.float32)


def _to_tiles(x: Array, matrix: np.ndarray) -> Array:
    """M d M' for every tile d, of 4x4 pixels or of 6x6 with its border as M is wide: [36, tiles * B, C].

    Sums of scaled slices compile to one loop each. The barriers keep XLA from computing one inside the next.
    """
    H, W, _, C = x.shape
    taps = range(matrix.shape[1])
    border = (len(taps) - 4) // 2
    padding = (border, border + -H % 4), (border, border + -W % 4), (0, 0)
    x = lax.optimization_barrier(jnp.pad(x.reshape(H, W, -1), padding))
    x = lax.optimization_barrier(sum(matrix[:, k, None, None, None] * x[None, k : k + H : 4] for k in taps))
    tiles = sum(matrix[None, :, k, None, None, None] * x[:, None, :, k : k + W : 4] for k in taps)
    return jnp.reshape(tiles, (36, -1, C))


def _from_tiles(m: Array, H: int, W: int, B: int) -> Array:
    """A' m A for every tile, put together as maps [H, W, B, C]."""
    rows, columns = -(-H // 4), -(-W // 4)
    m = m.reshape(6, 6, rows, columns, 1, -1)
    m = lax.optimization_barrier(sum(_OUTPUT[None, None, None, :, k, None] * m[:, k] for k in range(6)))
    y = sum(_OUTPUT[None, :, k, None] * m[k].reshape(rows, 1, -1) for k in range(6))
    return jnp.reshape(y, (4 * rows, 4 * columns, B, -1))[:H, :W]


@jax.custom_vjp
def winograd_convolve(x: Array, kernel: Array) -> Array:
    """`direct.convolve` for float32 x [H, W, B, C] and a kernel [3, 3, C, O]. Lower precisions are not accurate."""
    return _forward(x, kernel)[0]


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    tiles = _to_tiles(x, _INPUT)
    response = (_KERNEL @ kernel.reshape(9, -1)).reshape(36, *kernel.shape[2:])
    return _from_tiles(tiles @ response, *x.shape[:3]), (tiles, kernel)


def _backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """The input's gradient is a convolution too. Autodiff would scatter it tile by tile, which is slow."""
    tiles, kernel = saved
    response = jnp.einsum("ftc,fto->fco", tiles, _to_tiles(gradient, _OUTPUT.T))
    return (
        winograd_convolve(gradient, kernel[::-1, ::-1].swapaxes(2, 3)),
        jnp.dot(_KERNEL.T, response.reshape(36, -1)).reshape(kernel.shape),
    )


winograd_convolve.defvjp(_forward, _backward)

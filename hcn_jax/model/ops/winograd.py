"""3x3 convolution by Winograd's F(m x m, 3x3) (Lavin and Gray 2016), with down to a quarter of the products.

Each m x m tile of the output is A' [(G g G') * (B' d B)] A, for the kernel g and the n x n tile d of the input, where
n = m + 2. Summed over channels, these are n * n matrix products. Maps are [H, W, B, C]. There is no `jax.jvp`.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# Polynomials are multiplied at infinity and at n - 1 of these. The usual 0, 1, -1, 2, -2 amplify rounding errors more.
_POINTS = np.array([0, 0.75, -0.75, 1.5, -1.5])


def products(H: int, W: int) -> tuple[int, int]:
    """The fewest multiplications for each pair of channels of a map [H, W], and the n that needs them."""
    return min((n * n * -(-H // (n - 2)) * -(-W // (n - 2)), n) for n in (5, 6))


def _evaluation(n: int, terms: int) -> np.ndarray:
    """[n, terms]: from a polynomial's coefficients to its values."""
    return np.float32([*np.vander(_POINTS[: n - 1], terms, increasing=True), np.eye(terms)[-1]])


def _transforms(H: int, W: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """B' [n, n], A [n, m], and G for both sides at once, which is exact in bfloat16."""
    _, n = products(H, W)
    return np.linalg.inv(_evaluation(n, n)).T, _evaluation(n, n - 2), np.kron(_evaluation(n, 3), _evaluation(n, 3))


def _to_tiles(x: Array, matrix: np.ndarray) -> Array:
    """M d M' for every tile d, with or without its border as M is wide: [n * n, tiles * B, C].

    Sums of scaled slices compile to one loop each. The barriers keep XLA from computing one inside the next.
    """
    (H, W, _, C), (n, taps) = x.shape, matrix.shape
    m, border = n - 2, int(taps == n)
    padding = (border, border + -H % m), (border, border + -W % m), (0, 0), (0, 0)
    x = lax.optimization_barrier(jnp.pad(x, padding))
    x = x.reshape(*x.shape[:2], -1)
    down = sum(matrix[:, k, None, None, None] * x[None, k : k + H : m] for k in range(taps))
    down = lax.optimization_barrier(jnp.asarray(down, x.dtype))
    tiles = sum(matrix[None, :, k, None, None, None] * down[:, None, :, k : k + W : m] for k in range(taps))
    return jnp.asarray(tiles, x.dtype).reshape(n * n, -1, C)


def _from_tiles(tiles: Array, matrix: np.ndarray, H: int, W: int, B: int) -> Array:
    """The transpose of `_to_tiles`: M' t M for every tile t, added up as maps [H, W, B, C]."""
    n, m = len(matrix), len(matrix) - 2
    rows, columns = -(-H // m), -(-W // m)
    across = lax.optimization_barrier(_merge(tiles.reshape(n, n, rows, columns, -1), matrix, 1))
    down = lax.optimization_barrier(_merge(across.reshape(n, rows, -1), matrix, 0))
    return lax.optimization_barrier(down.reshape(m * rows, m * columns, B, -1))[:H, :W]


def _merge(tiles: Array, matrix: np.ndarray, axis: int) -> Array:
    """M' t along one side: sums over the n values on `axis`, turning [..., tiles, rest] into [..., tiles, m, rest]."""

    def shifted(value: Array, by: int) -> Array:
        edges = [(0, 0, 0)] * (value.ndim - 2) + [(by, -by, 0), (0, 0, 0)]
        return lax.optimization_barrier(lax.pad(value, jnp.zeros((), value.dtype), edges))

    n, taps = matrix.shape
    values = [lax.index_in_dim(tiles, k, axis, keepdims=False) for k in range(n)]
    if taps == n:  # A tile's border is its neighbours' edge. Only the value at 0 reaches back, and infinity's forward.
        values += [shifted(values[0], -1), shifted(values[-1], 1)]
        pixel = np.eye(n - 2, dtype=np.float32)
        matrix = np.vstack([matrix[:, 1:-1], matrix[0, 0] * pixel[-1], matrix[-1, -1] * pixel[0]])
    weights = matrix.reshape(len(values), *[1] * (tiles.ndim - 2), -1, 1)
    return jnp.asarray(sum(weight * value[..., None, :] for weight, value in zip(weights, values)), tiles.dtype)


@jax.custom_vjp
def winograd_convolve(x: Array, kernel: Array) -> Array:
    """`direct.convolve` for x [H, W, B, C] and a kernel [3, 3, C, O] of one type. In bfloat16 it is off by 1.5%."""
    return _forward(x, kernel)[0]


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    of_input, of_output, of_kernel = _transforms(*x.shape[:2])
    tiles = _to_tiles(x, of_input)
    response = (jnp.asarray(of_kernel, x.dtype) @ kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])
    return _from_tiles(tiles @ response, of_output, *x.shape[:3]), (tiles, response)


def _backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """Each step's transpose. Autodiff would scatter the slices one by one, which is slow."""
    of_input, of_output, of_kernel = _transforms(*gradient.shape[:2])
    (tiles, response), outputs = saved, _to_tiles(gradient, of_output)
    by_response = jnp.einsum("ftc,fto->fco", tiles, outputs).reshape(len(tiles), -1)
    return (
        _from_tiles(jnp.einsum("fto,fco->ftc", outputs, response), of_input, *gradient.shape[:3]),
        (jnp.asarray(of_kernel.T, tiles.dtype) @ by_response).reshape(3, 3, *response.shape[1:]),
    )


winograd_convolve.defvjp(_forward, _backward)

"""One pass over the rows: the loss and its gradient, in the coordinates of `Problem`.

All the work that grows with the rows is here, compiled, on JAX's default device. At a large lambda few features matter,
and the matrix products skip the rest. Shapes: N rows, D features, M attributes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcn_jax.compiling import faster_products, supported
from hcn_jax.sparsity.inputs import CHUNK_ROWS
from hcn_jax.sparsity.problem import Problem

NARROWEST = 16  # Features in a product.
WORTH_NARROWING = 10**7  # N * D * M, below which narrower products would save less time than they take to compile.


class Evaluation(NamedTuple):
    """What a pass finds. Means are weighted."""

    gradient: Any  # [M, D + 1]
    loss: Any  # [M]
    variance: Any  # [M] The mean of p (1 - p).
    odds: Any  # [M] The mean of the odds on the wrong label.
    least_tail: Any  # [M] exp(-|score|) of the most confident row.


Evaluate = Callable[[np.ndarray, np.ndarray, bool], tuple[Evaluation, np.ndarray]]


def evaluator(problem: Problem) -> Evaluate:
    """Puts the rows on the device, and returns `evaluate(theta, wanted, precise)`.

    That works in float64 if `precise`, else in float32. It finds the gradient for at least the `wanted` features [D],
    and also returns which columns of it are known, [D + 1].
    """
    with _precision():
        rows = jax.device_put((problem.features, problem.signs, problem.row_weight, problem.centre, problem.scale))
    D, is_large = len(problem.scale), problem.features.size * len(problem.free) >= WORTH_NARROWING
    widths = [D // divisor for divisor in (8, 4, 2) if is_large and D // divisor >= NARROWEST]

    def evaluate(theta: np.ndarray, wanted: np.ndarray, precise: bool) -> tuple[Evaluation, np.ndarray]:
        parameters = theta.T.astype(np.float64 if precise else np.float32, order="C")
        used, asked = (_subset(features, widths) for features in (theta[:, :-1].any(0), wanted))
        with _precision():
            found = jax.device_get(_compiled()(*rows, parameters, used, asked))
        known = np.arange(D + 1) == D
        known[asked.indices[asked.choice]] = True
        return found, known

    return evaluate


class _Subset(NamedTuple):
    """Some features. Compiled code has fixed shapes, so others join them until they fill one of a few widths."""

    narrow: list[Any]  # For each width, that many features: the members first.
    choice: Any  # The first of `indices` that has every member.

    @property
    def indices(self) -> list[Any]:
        return [*self.narrow, slice(None)]

    def apply(self, product: Callable[[Any], Array]) -> Array:
        """Calls `product` with the chosen index."""
        return jax.lax.switch(self.choice, [partial(product, index) for index in self.indices])


def _subset(members: np.ndarray, widths: list[int]) -> _Subset:
    order = np.argsort(~members, kind="stable").astype(np.uint32)
    return _Subset([order[:width] for width in widths], np.searchsorted(widths, members.sum()))


@cache
def _compiled() -> Callable[..., Evaluation]:
    # The time goes to library matrix products, so optimising the other kernels harder would only lengthen compilation.
    return jax.jit(_evaluate, compiler_options=supported(xla_backend_optimization_level=1) | faster_products())


@contextmanager
def _precision() -> Iterator[None]:
    """Allows float64, and stops accelerators from rounding float32 products further; in this block and thread only.

    A CPU never rounds them, and asking it not to selects slower kernels.
    """
    with jax.enable_x64(True), jax.default_matmul_precision(None if jax.default_backend() == "cpu" else "highest"):
        yield


def _evaluate(
    X: Array, signs: Array, row_weight: Array, centre: Array, scale: Array, theta: Array, used: _Subset, wanted: _Subset
) -> Evaluation:
    """A chunk of rows at a time: each in the type of theta [D + 1, M], their sum in float64."""
    N, weights, intercept, inverse_scale = len(X), theta[:-1], theta[-1:], 1 / scale
    size = -(-N // -(-N // CHUNK_ROWS))  # The chunks are as even as they can be.

    def add_chunk(chunk: Array, total: Evaluation) -> Evaluation:
        start = jnp.minimum(chunk * size, N - size)  # The last chunk overlaps; rows seen before get no weight.
        x, sign, weight = (jax.lax.dynamic_slice_in_dim(array, start, size) for array in (X, signs, row_weight))
        weight = jnp.where(start + jnp.arange(size) >= chunk * size, weight, 0).astype(theta.dtype)
        x = ((x - centre[None]) * inverse_scale[None]).astype(theta.dtype)
        margin = sign * (used.apply(lambda at: x[:, at] @ weights[at]) + intercept)
        tail = jnp.exp(-jnp.abs(margin))
        least_tail, tail = tail.min(0), jnp.where(sign == 0, 0, tail)
        residual = -sign * weight[:, None] * jnp.where(margin < 0, 1, tail) / (1 + tail)
        gradient = wanted.apply(lambda at: jnp.zeros_like(weights).at[at].set(x[:, at].T @ residual))
        return Evaluation(
            gradient=total.gradient + jnp.vstack([gradient, residual.sum(0)]),
            loss=total.loss + weight @ (_log1p(tail) + jnp.maximum(-margin, 0)),
            variance=total.variance + weight @ (tail / (1 + tail) ** 2),
            odds=total.odds + weight @ jnp.where(margin < 0, 1 / tail, tail),
            least_tail=jnp.minimum(total.least_tail, least_tail),
        )

    zeros = jnp.zeros(theta.shape[1])
    nothing = Evaluation(jnp.zeros(theta.shape), zeros, zeros, zeros, zeros + 1)
    total = jax.lax.fori_loop(0, -(-N // size), add_chunk, nothing)
    return total._replace(gradient=total.gradient.T)


def _log1p(t: Array) -> Array:
    """log(1 + t) for t in [0, 1], to the last digits, as the series of 2 artanh(z). It takes half the time of XLA's."""
    z, total = t / (2 + t), jnp.zeros_like(t)
    for k in reversed(range(16 if t.dtype == jnp.float64 else 7)):
        total = total * z**2 + 2 / (2 * k + 1)
    return z * total

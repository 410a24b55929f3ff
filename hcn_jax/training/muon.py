"""Muon (Jordan et al. 2024): the momentum of each kernel, made nearly orthogonal."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.typing import DTypeLike
from optax.contrib import MuonDimensionNumbers, scale_by_muon

_STEPS = 5
_WORTH_SHARING = 2**19  # A smaller kernel takes less time than the devices' waits for each other.


def muon(momentum: float, dtype: DTypeLike, axis_name: str | None = None) -> optax.GradientTransformation:
    """Optax's `scale_by_muon` for kernels [..., O], in `dtype`. The devices of `axis_name` share the work."""

    def as_matrices(kernels: optax.Params) -> Any:
        return jax.tree.map(lambda kernel: MuonDimensionNumbers(tuple(range(kernel.ndim - 1)), -1), kernels)

    unit_momentum = scale_by_muon(ns_steps=0, beta=momentum, mu_dtype=jnp.float32, weight_dimension_numbers=as_matrices)

    def update(gradients: optax.Updates, state: Any, params: optax.Params | None = None) -> tuple[Any, Any]:
        gradients, mu = optax.tree.cast((gradients, state.mu), dtype)
        directions, state = unit_momentum.update(gradients, state._replace(mu=mu))

        def orthogonal(kernel: Array) -> Array:
            matrix = _newton_schulz(kernel.reshape(-1, kernel.shape[-1]), state.ns_coeffs.astype(dtype), axis_name)
            return jnp.float32(matrix).reshape(kernel.shape)

        return jax.tree.map(orthogonal, directions), state

    return optax.GradientTransformation(unit_momentum.init, update)


def _newton_schulz(X: Array, coefficients: Array, axis_name: str | None) -> Array:
    """Brings the singular values of a matrix of norm 1 near to 1. Each device takes a block of its rows."""
    if len(X) < X.shape[1]:
        return _newton_schulz(X.T, coefficients, axis_name).T
    devices = 1 if axis_name is None else lax.axis_size(axis_name)
    sharers = axis_name if devices > 1 and X.size >= _WORTH_SHARING and len(X) % devices == 0 else None
    if sharers:
        X = X.reshape(devices, -1, X.shape[1])[lax.axis_index(sharers)]
    a, b, c = coefficients

    def step(_: int, X: Array) -> Array:
        gram = lax.psum(X.T @ X, sharers) if sharers else X.T @ X
        return a * X + X @ (b * gram + c * gram @ gram)

    X = lax.fori_loop(0, _STEPS, step, X)
    return lax.all_gather(X, sharers, tiled=True) if sharers else X

"""Each channel's moments, and its gain and bias, for CPUs. XLA first copies whatever it sums up to float32."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from hcn_jax.model.ops import direct


def _total(*factors: Array) -> Array:
    """[C] the sum of the factors' product over their other three axes. One loop first folds the rows eightfold."""
    rows, channels = math.prod(factors[0].shape[:3]), factors[0].shape[3]
    folds = math.gcd(rows, 8)
    parts = zip(*(factor.reshape(folds, -1, channels) for factor in factors))
    return lax.optimization_barrier(sum(math.prod(map(jnp.float32, part)) for part in parts)).sum(0)


@jax.custom_vjp
def moments(x: Array) -> Array:
    """`direct.moments`."""
    return jnp.stack([_total(x), _total(x, x)]) / math.prod(x.shape[:3])


def _moments_backward(x: Array, gradient: Array) -> tuple[Array]:
    by_mean, by_square = gradient[:, None, None, None] / math.prod(x.shape[:3])
    return ((by_mean + 2 * by_square * x).astype(x.dtype),)


moments.defvjp(lambda x: (moments(x), x), _moments_backward)


def _affine_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array, Array]:
    (x, gain), gradient = saved, lax.optimization_barrier(gradient)
    return (gradient * gain[None, None, None]).astype(x.dtype), _total(gradient, x), _total(gradient)


affine = jax.custom_vjp(direct.affine)
affine.defvjp(lambda x, gain, bias: (affine(x, gain, bias), (x, gain)), _affine_backward)

"""BatchNorm in a form whose gradient is cheap: two sums, then one multiplication and addition for each value."""

from collections.abc import Callable
from types import ModuleType

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array


class BatchNorm(nn.Module):
    """`nn.BatchNorm` with momentum 0.9, for maps of four axes with `width` channels last."""

    ops: ModuleType
    width: int
    axis_name: str | None = None

    def setup(self) -> None:
        self.scale = self.param("scale", nn.initializers.ones, (self.width,))
        self.bias = self.param("bias", nn.initializers.zeros, (self.width,))
        self.mean = self.variable("batch_stats", "mean", jnp.zeros, self.width)
        self.var = self.variable("batch_stats", "var", jnp.ones, self.width)

    def __call__(
        self, x: Array, train: bool, sign: Array | float = 1.0, between: Callable[[Array], Array] = lambda x: x
    ) -> Array:
        """Normalises `sign * x`. `between` is applied to x after its statistics are taken and before they are used."""
        if train and not self.is_initializing():
            moments = self.ops.moments(x)
            mean, square = moments if self.axis_name is None else jax.lax.pmean(moments, self.axis_name)
            var = jnp.maximum(square - mean**2, 0)
            self.mean.value += 0.1 * (sign * mean - self.mean.value)
            self.var.value += 0.1 * (var - self.var.value)
        else:
            mean, var = sign * self.mean.value, self.var.value
        gain = sign * self.scale * jax.lax.rsqrt(var + 1e-5)
        return self.ops.affine(between(x), gain, self.bias - mean * gain)

"""A small upper stream that trains from scratch in seconds: the demo's."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from hcn_jax.model.backbones.base import Backbone


class Small(Backbone):
    """Three convolutions, from [B, S, S, 3] to [B, S / 8, S / 8, 64].

    Each cell sees only the 16 pixels square that is centred on it, so an attribute peaks on what it responds to.
    The convolutions are written as matrix products, because XLA's gradient of a strided one is very slow on a CPU.
    """

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        def layer(x: Array, channels: int) -> Array:
            rows = nn.Dense(channels, use_bias=False, dtype=self.dtype)(x.reshape(-1, x.shape[-1]))
            rows = nn.BatchNorm(not train, momentum=0.9, dtype=self.dtype, axis_name=self.axis_name)(rows)
            return nn.relu(rows).reshape(*x.shape[:-1], channels)

        spare = -images.shape[1] % 8
        x = _blocks(_padded(4 * images - 2, 4 + spare // 2, 4 + spare - spare // 2), 4)
        x = _blocks(layer(x, 32), 2)  # 4 x 4, stride 4.
        x = jnp.concatenate([x[:, :-1, :-1], x[:, :-1, 1:], x[:, 1:, :-1], x[:, 1:, 1:]], -1)
        return layer(layer(x, 64), 64)  # 4 x 4, stride 2; then 1 x 1.


def _padded(x: Array, before: int, after: int) -> Array:
    return jnp.pad(x, ((0, 0), (before, after), (before, after), (0, 0)))


def _blocks(x: Array, side: int) -> Array:
    """Moves each square of side x side places into the channels."""
    B, H, W, _ = x.shape
    return x.reshape(B, H // side, side, W // side, -1).swapaxes(2, 3).reshape(B, H // side, W // side, -1)

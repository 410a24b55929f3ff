"""Global max pooling that also says where."""

import jax.numpy as jnp
from jax import Array


def max_and_place(maps: Array) -> tuple[Array, Array]:
    """The maxima [B, D] of maps [B, S, D], and the first place that reaches each; faster than argmax on a CPU."""
    heights, places = maps.max(1), jnp.arange(maps.shape[1])[None, :, None]
    return heights, jnp.where(maps == heights[:, None], places, places.size - 1).min(1)

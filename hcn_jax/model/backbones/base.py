"""What all backbones have in common."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike


class Backbone(nn.Module):
    """Maps images [B, S, S, 3] in [0, 1] to feature maps [B, h, w, C] whose grid covers the whole image.

    Attributes:
        dtype: The precision of the computation. Parameters are always float32.
        axis_name: The mapped axis over which BatchNorm pools its statistics.
        fast: Use the layers tuned for CPUs. They give the same values up to rounding, but may not support `jax.jvp`.
    """

    is_transformer: ClassVar[bool] = False

    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None
    fast: bool = False


class Precomputed(Backbone):
    """Stands in for a backbone where the inputs are feature maps already."""

    def __call__(self, features: Array, train: bool = False) -> Array:
        return features

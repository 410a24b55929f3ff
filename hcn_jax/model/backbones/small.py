"""A small upper stream that trains from scratch in seconds: the demo's."""

import flax.linen as nn
from jax import Array

from hcn_jax.model.backbones.base import Backbone


class Small(Backbone):
    """Three convolutions, from [B, S, S, 3] to [B, S / 8, S / 8, 64].

    Each cell sees only the 16 pixels square that is centred on it, so an attribute peaks on what it responds to.
    """

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        x = (4 * images - 2).astype(self.dtype)
        for channels, kernel, stride in [(32, 4, 4), (64, 4, 2), (64, 1, 1)]:
            x = nn.Conv(channels, (kernel, kernel), stride, use_bias=False, dtype=self.dtype)(x)
            x = nn.relu(nn.BatchNorm(not train, momentum=0.9, dtype=self.dtype, axis_name=self.axis_name)(x))
        return x

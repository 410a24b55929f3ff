"""DINOv2 (Oquab et al. 2023): a vision transformer whose patch tokens are the feature map."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hcn_jax.model.backbones.base import Backbone
from hcn_jax.model.backbones.pixels import standardize
from hcn_jax.model.backbones.transformer import Block, to_patches

PATCH = 14


class DinoV2(Backbone):
    """Images [B, S, S, 3] in [0, 1] to normalised patch tokens [B, S/14, S/14, width].

    An image whose side is no multiple of 14 is resized to the nearest one, so the grid always covers all of it.

    Attributes:
        position_grid: The side of the grid that the position embeddings are stored for.
    """

    is_transformer = True

    width: int = 384
    heads: int = 6
    depth: int = 12
    position_grid: int = 37

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        batch = len(images)
        rows, columns = (max(1, round(side / PATCH)) for side in images.shape[1:3])
        images = jax.image.resize(images, (batch, rows * PATCH, columns * PATCH, 3), "cubic")
        patches = nn.Dense(self.width, dtype=self.dtype, name="embed")(to_patches(standardize(images), PATCH))

        initial = nn.initializers.truncated_normal(0.02)
        positions = self.param("positions", initial, (self.position_grid, self.position_grid, self.width))
        down, across = (_bicubic(self.position_grid, side) for side in (rows, columns))
        positions = jnp.einsum("yi,xj,ijc->yxc", down, across, positions, precision="highest")
        class_token = jnp.tile(self.param("class_token", initial, (1, 1, self.width)), (batch, 1, 1))
        tokens = jnp.concatenate([class_token, patches + positions.reshape(1, -1, self.width)], axis=1)

        for index in range(self.depth):
            tokens = Block(self.heads, layer_scale=True, dtype=self.dtype, name=f"block{index}")(tokens)
        tokens = nn.LayerNorm(1e-6, dtype=self.dtype, name="norm")(tokens[:, 1:])
        return tokens.reshape(batch, rows, columns, self.width)


DinoV2Small = partial(DinoV2, width=384, heads=6)
DinoV2Base = partial(DinoV2, width=768, heads=12)


def _bicubic(source: int, target: int) -> np.ndarray:
    """The [target, source] matrix of PyTorch's bicubic resizing, whose kernel (a = -0.75) is not JAX's (a = -0.5)."""
    centres = (np.arange(target)[:, None] + 0.5) * source / target - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(taps - centres)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    return np.einsum("tk,tks->ts", weights, np.eye(source)[taps.clip(0, source - 1)]).astype(np.float32)

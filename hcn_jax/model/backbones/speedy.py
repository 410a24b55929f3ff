"""A small modern network for 32x32 images, after the ideas of the CIFAR speedruns (Jordan, 2024)."""

from types import ModuleType

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcn_jax.model.backbones.base import Backbone
from hcn_jax.model.ops import direct, tuned
from hcn_jax.model.ops.norm import BatchNorm


def whitening() -> np.ndarray:
    """[12, 12]: Haar patterns times opponent colours, which nearly decorrelate the 2x2 patches of photos.

    The gains give each about unit variance on CIFAR-100's training images.
    """
    haar = np.array([[1, 1], [1, -1]]) / np.sqrt(2)
    patterns = np.kron(haar, haar) * [[1], [6], [6], [15]]
    colours = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]]) * [[1.2], [4.2], [7.5]]
    return np.kron(patterns, colours).T.astype(np.float32)


def _near_identity(key: Array, shape: tuple[int, ...]) -> Array:
    """A kernel whose first outputs copy the inputs."""
    k, _, channels, _ = shape
    identity = jnp.zeros((k, k, channels, channels)).at[k // 2, k // 2].set(jnp.eye(channels))
    return nn.initializers.lecun_uniform()(key, shape).at[..., :channels].set(identity)


class _Layer(nn.Module):
    """A 3x3 convolution, optional 2x2 max pooling, BatchNorm and SiLU."""

    ops: ModuleType
    width: int
    pool: bool
    axis_name: str | None

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        x = self.ops.convolve(x, self.param("kernel", _near_identity, (3, 3, x.shape[-1], self.width)))
        norm = BatchNorm(self.ops, self.width, self.axis_name, name="norm")
        return nn.silu(norm(self.ops.halve(x) if self.pool else x, train))


class Speedy(Backbone):
    """A whitening stem and three stages of two 3x3 convolutions: 32x32 pixels give a 4x4 grid."""

    widths: tuple[int, ...] = (64, 256, 512)

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        ops = tuned if self.fast else direct
        S = images.shape[1]
        padded = jnp.pad(images, ((0, 0), (0, 1), (0, 1), (0, 0)), "edge")
        patches = jnp.concatenate([padded[:, i : i + S, j : j + S] for i in range(2) for j in range(2)], -1)
        x = ops.arrange((patches - 0.48) @ whitening()).astype(self.dtype)
        x = nn.silu(jnp.concatenate([x, -x], -1))
        for width in self.widths:
            x = _Layer(ops, width, True, self.axis_name)(x, train)
            x = _Layer(ops, width, False, self.axis_name)(x, train)
        return ops.restore(x)

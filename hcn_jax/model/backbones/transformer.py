"""The pre-norm transformer that DINOv2 and the image-text model are both made of."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike


def gelu(x: jax.Array) -> jax.Array:
    return x * (0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5))


def attend(query: jax.Array, key: jax.Array, value: jax.Array, causal: bool) -> jax.Array:
    """softmax(q k' / sqrt(d)) v for each head; all arrays are [B, heads, tokens, d]."""
    scores = jnp.einsum("bhqd,bhkd->bhqk", query * query.shape[-1] ** -0.5, key, preferred_element_type=jnp.float32)
    if causal:
        scores = jnp.where(jnp.tri(scores.shape[-1], dtype=bool)[None, None], scores, -jnp.inf)
    return jnp.einsum("bhqk,bhkd->bhqd", jax.nn.softmax(scores).astype(value.dtype), value)


class Block(nn.Module):
    """Self-attention, then a perceptron, each added to the tokens [B, T, C]."""

    heads: int
    activation: Callable[[jax.Array], jax.Array] = gelu
    epsilon: float = 1e-6
    layer_scale: bool = False
    causal: bool = False
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        batch, length, width = tokens.shape

        def dense(name: str, features: int, x: jax.Array) -> jax.Array:
            return nn.Dense(features, dtype=self.dtype, name=name)(x)

        def scaled(name: str, x: jax.Array) -> jax.Array:
            return x * self.param(name, nn.initializers.ones, (width,))[None, None] if self.layer_scale else x

        x = nn.LayerNorm(self.epsilon, dtype=self.dtype, name="attention_norm")(tokens)
        x = dense("qkv", 3 * width, x).reshape(batch, length, 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        x = attend(x[0], x[1], x[2], self.causal).transpose(0, 2, 1, 3).reshape(tokens.shape)
        tokens += scaled("attention_scale", dense("mix", width, x))

        x = nn.LayerNorm(self.epsilon, dtype=self.dtype, name="mlp_norm")(tokens)
        x = self.activation(dense("expand", 4 * width, x).astype(jnp.float32))
        return tokens + scaled("mlp_scale", dense("contract", width, x))


def to_patches(images: jax.Array, patch: int) -> jax.Array:
    """Images [B, h * patch, w * patch, 3] as rows of pixels [B, h * w, patch * patch * 3]."""
    batch, height, width, _ = images.shape
    blocks = images.reshape(batch, height // patch, patch, width // patch, patch * 3)
    return blocks.transpose(0, 1, 3, 2, 4).reshape(batch, -1, patch * patch * 3)

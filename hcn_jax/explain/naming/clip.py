"""CLIP (Radford et al. 2021): images and phrases as unit vectors [E] of one space."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from tokenizers import CompiledTokenizer, Tokenizer

from hcn_jax.data.dataset import Images
from hcn_jax.data.resized import Resized
from hcn_jax.errors import InputError
from hcn_jax.files import cache_home, read_json, replacing
from hcn_jax.model.backbones import Backbone
from hcn_jax.model.backbones.checkpoints import Params, Tensors, find_files
from hcn_jax.model.backbones.pixels import standardize
from hcn_jax.model.backbones.transformer import Block, gelu, to_patches
from hcn_jax.training.batched import Batched
from hcn_jax.training.devices import tuned_settings
from hcn_jax.training.features import cached_features, weights_digest

DEFAULT_CLIP = "timm/vit_base_patch32_clip_224.openai"
_PIXELS = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


class Tower(Backbone):
    """What the two encoders share: positions, blocks, and the projection of one token."""

    is_transformer = True

    width: int = 768
    heads: int = 12
    depth: int = 12
    length: int = 50
    embedding: int = 512
    quick_gelu: bool = True

    def positioned(self, tokens: Array) -> Array:
        positions = self.param("positions", nn.initializers.normal(0.01), (self.length, self.width))
        return tokens + positions[None, : tokens.shape[1]]

    def blocks(self, tokens: Array, causal: bool) -> Array:
        activation = (lambda x: x * nn.sigmoid(1.702 * x)) if self.quick_gelu else gelu
        for index in range(self.depth):
            tokens = Block(self.heads, activation, 1e-5, causal=causal, dtype=self.dtype, name=f"block{index}")(tokens)
        return tokens

    def project(self, token: Array) -> Array:
        vectors = nn.Dense(self.embedding, use_bias=False, name="project")(nn.LayerNorm(1e-5, name="norm")(token))
        return vectors / jnp.linalg.norm(vectors, axis=-1, keepdims=True)


class ImageTower(Tower):
    """Images [B, S, S, 3] in [0, 1] to [B, E]."""

    patch: int = 32

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        pixels = to_patches(standardize(images, _PIXELS), self.patch)
        patches = nn.Dense(self.width, use_bias=False, dtype=self.dtype, name="embed")(pixels)
        class_token = self.param("class_token", nn.initializers.zeros, (1, 1, self.width))
        tokens = self.positioned(jnp.concatenate([class_token.repeat(len(images), 0), patches], axis=1))
        return self.project(self.blocks(nn.LayerNorm(1e-5, name="input_norm")(tokens), causal=False)[:, 0])


class TextTower(Tower):
    """Token ids [B, T], padded with zeros, to [B, E]."""

    vocabulary: int = 49408

    @nn.compact
    def __call__(self, ids: Array) -> Array:
        tokens = self.positioned(nn.Embed(self.vocabulary, self.width, name="embed")(ids))
        end = ids.argmax(1)  # The token that ends a text has the highest id.
        return self.project(self.blocks(tokens, causal=True)[jnp.arange(len(ids)), end])


@dataclass(frozen=True)
class Clip:
    """Both encoders with their variables. What they compute is cached on disk."""

    image_tower: ImageTower
    image_variables: Params
    text_tower: TextTower
    text_variables: Params
    tokenizer: CompiledTokenizer

    @property
    def image_size(self) -> int:
        return self.image_tower.patch * round((self.image_tower.length - 1) ** 0.5)

    def embed_images(self, images: Images) -> np.ndarray:
        """[Q, E] for uint8 images of any size."""
        vectors = cached_features(self.image_tower, self.image_variables, Resized(images, self.image_size))
        return vectors[:].astype(np.float32)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """[V, E]. A text that is too long for the model is cut."""
        encoded = [np.asarray(self.tokenizer.encode(text).ids).tolist() for text in texts]
        encoded = [ids[:-1][: self.text_tower.length - 1] + ids[-1:] for ids in encoded]
        longest = max(map(len, encoded))
        padded = np.array([ids + [0] * (longest - len(ids)) for ids in encoded], np.int32)

        name = hashlib.sha256(f"{weights_digest(self.text_tower, self.text_variables)}{encoded}".encode()).hexdigest()
        path = cache_home() / "phrases" / f"{name[:32]}.npy"
        if not path.exists():
            with replacing(path) as scratch:
                np.save(scratch, Batched(self.text_tower.apply, self.text_variables, device_batch=32)(padded))
        return np.load(path)


def load_clip(source: str | Path = DEFAULT_CLIP) -> Clip:
    """Reads an OpenCLIP model with transformer encoders, by Hugging Face name or from a folder."""
    names = "open_clip_config.json", "tokenizer.json", "open_clip_model.safetensors"
    config_path, tokenizer_path, weights_path = find_files(str(source), names, "--clip")
    try:
        described = read_json(config_path)
        if not np.allclose(described.get("preprocess_cfg", {}).get("mean", _PIXELS[0]), _PIXELS[0]):
            raise ValueError("it normalises pixels in another way")
        config = described["model_cfg"]
        vision, text = config["vision_cfg"], config["text_cfg"]
        image_heads, text_heads = vision["width"] // vision.get("head_width", 64), text["heads"]
        tokenizer = Tokenizer.from_file(str(tokenizer_path)).compile()
    except Exception as error:  # The tokenizers library raises plain exceptions.
        raise InputError(f"{source} is not an OpenCLIP model like {DEFAULT_CLIP} ({error!r}).") from error

    tensors = Tensors(weights_path)
    kernel, words = tensors.kernel("visual.conv1"), tensors["token_embedding.weight"]
    image_params = _tower_params(tensors, "visual.", "ln_post", "proj") | {
        "embed": {"kernel": kernel.reshape(-1, kernel.shape[-1])},
        "class_token": tensors["visual.class_embedding"].reshape(1, 1, -1),
        "input_norm": tensors.norm("visual.ln_pre"),
    }
    text_params = _tower_params(tensors, "", "ln_final", "text_projection") | {"embed": {"embedding": words}}
    tensors.refuse_unread("^logit_")

    def fields(params: Params) -> Params:
        (length, width), depth = params["positions"].shape, sum(name.startswith("block") for name in params)
        sizes = {"length": length, "width": width, "depth": depth, "embedding": params["project"]["kernel"].shape[1]}
        return sizes | {"quick_gelu": config.get("quick_gelu", False)} | tuned_settings()

    return Clip(
        ImageTower(heads=image_heads, patch=len(kernel), **fields(image_params)),
        {"params": image_params},
        TextTower(heads=text_heads, vocabulary=len(words), **fields(text_params)),
        {"params": text_params},
        tokenizer,
    )


def _tower_params(tensors: Tensors, prefix: str, norm: str, projection: str) -> Params:
    params: Params = {
        "positions": tensors[f"{prefix}positional_embedding"],
        "norm": tensors.norm(prefix + norm),
        "project": {"kernel": tensors[prefix + projection]},
    }
    blocks = f"{prefix}transformer.resblocks."
    for index in range(sum(name.startswith(blocks) and name.endswith("ln_1.bias") for name in tensors)):
        block = f"{blocks}{index}"
        params[f"block{index}"] = {
            "attention_norm": tensors.norm(f"{block}.ln_1"),
            "qkv": {
                "kernel": tensors[f"{block}.attn.in_proj_weight"].T.copy(),
                "bias": tensors[f"{block}.attn.in_proj_bias"],
            },
            "mix": tensors.dense(f"{block}.attn.out_proj"),
            "mlp_norm": tensors.norm(f"{block}.ln_2"),
            "expand": tensors.dense(f"{block}.mlp.c_fc"),
            "contract": tensors.dense(f"{block}.mlp.c_proj"),
        }
    return params

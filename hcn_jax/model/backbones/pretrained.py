"""Loading the published weights of DINOv2 and ResNet."""

import re
from pathlib import Path

import jax
import numpy as np

from hcn_jax.errors import InputError, suggest
from hcn_jax.model.backbones import ARCHITECTURES, Backbone, build_backbone
from hcn_jax.model.backbones.checkpoints import Params, Tensors, find_files

HUB_NAMES = {
    "dinov2-small": "facebook/dinov2-small",
    "dinov2-base": "facebook/dinov2-base",
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
}


def load_pretrained(source: str | Path) -> tuple[str, Params]:
    """Reads a backbone's weights.

    Args:
        source: A key of `HUB_NAMES`, a Hugging Face name, a folder that holds `model.safetensors`, or a
            safetensors file. DINOv2's tensors are named as in transformers, ResNet's as in timm and torchvision.

    Returns:
        The architecture, recognised from the tensors, and the variables for `build_backbone(architecture)`.
    """
    source = HUB_NAMES.get(str(source), str(source))
    path = Path(source).expanduser()
    if not path.exists() and "/" not in source:
        names = ARCHITECTURES.keys() - {source}
        raise InputError(f"There is no pretrained backbone or folder named {source!r}.{suggest(source, names)}")
    tensors = Tensors(path if path.is_file() else find_files(source, ["model.safetensors"], "--backbone")[0])
    for family, (telltale, convert) in _FAMILIES.items():
        if telltale in tensors:
            variables = convert(tensors)
            tensors.refuse_unread(r"^fc\.|num_batches_tracked|mask_token")
            for name in ARCHITECTURES:
                if name.startswith(family) and _fits(build_backbone(name), variables):
                    return name, variables
    raise InputError(
        f"{source} holds none of the supported backbones, which are those of {', '.join(HUB_NAMES.values())}."
    )


def _fits(backbone: Backbone, variables: Params) -> bool:
    expected = jax.eval_shape(lambda images: backbone.init(jax.random.key(0), images), np.zeros((1, 32, 32, 3), "f"))
    return jax.tree.map(np.shape, expected) == jax.tree.map(np.shape, variables)


def dinov2_variables(tensors: Tensors) -> Params:
    """The variables of `DinoV2`, from the tensors of transformers' `Dinov2Model`."""
    positions = tensors["embeddings.position_embeddings"]
    side, width = round((positions.shape[1] - 1) ** 0.5), positions.shape[2]
    embed = "embeddings.patch_embeddings.projection"
    params = {
        "embed": {"kernel": tensors.kernel(embed).reshape(-1, width), "bias": tensors[f"{embed}.bias"]},
        "class_token": tensors["embeddings.cls_token"] + positions[:, :1],
        "positions": positions[0, 1:].reshape(side, side, width),
        "norm": tensors.norm("layernorm"),
    }
    for index in range(sum(name.endswith(".norm1.weight") for name in tensors)):
        block = f"encoder.layer.{index}"
        params[f"block{index}"] = {
            "attention_norm": tensors.norm(f"{block}.norm1"),
            "qkv": tensors.dense(*(f"{block}.attention.attention.{part}" for part in ("query", "key", "value"))),
            "mix": tensors.dense(f"{block}.attention.output.dense"),
            "attention_scale": tensors[f"{block}.layer_scale1.lambda1"],
            "mlp_norm": tensors.norm(f"{block}.norm2"),
            "expand": tensors.dense(f"{block}.mlp.fc1"),
            "contract": tensors.dense(f"{block}.mlp.fc2"),
            "mlp_scale": tensors[f"{block}.layer_scale2.lambda1"],
        }
    return {"params": params}


def resnet_variables(tensors: Tensors) -> Params:
    """The variables of `ResNet`, from the tensors of timm's or torchvision's."""
    layers = {"stem": ("conv1", "bn1")}
    for name in tensors:
        if match := re.fullmatch(r"(layer(\d)\.(\d+))\.(?:conv(\d)|downsample\.0)\.weight", name):
            block, stage, index, position = match.groups()
            norm = f"{block}.bn{position}" if position else f"{block}.downsample.1"
            layers[f"stage{stage}_block{index}_{position or 'shortcut'}"] = name.removesuffix(".weight"), norm
    return {
        "params": {
            name: {"kernel": tensors.kernel(conv), "norm": tensors.norm(norm)} for name, (conv, norm) in layers.items()
        },
        "batch_stats": {
            name: {"norm": {"mean": tensors[f"{norm}.running_mean"], "var": tensors[f"{norm}.running_var"]}}
            for name, (_, norm) in layers.items()
        },
    }


_FAMILIES = {"dinov2": ("embeddings.cls_token", dinov2_variables), "resnet": ("conv1.weight", resnet_variables)}

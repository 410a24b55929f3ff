"""Networks that turn images into feature maps."""

import pkgutil
from typing import Any

from hcn_jax.model.backbones.base import Backbone

# Imported on use: most runs need one of them.
ARCHITECTURES = {
    "table1": "table1:Table1",
    "nin": "nin:NetworkInNetwork",
    "small": "small:Small",
    "speedy": "speedy:Speedy",
    "resnet18": "resnet:ResNet18",
    "resnet50": "resnet:ResNet50",
    "dinov2-small": "vit:DinoV2Small",
    "dinov2-base": "vit:DinoV2Base",
    "features": "base:Precomputed",
}


def build_backbone(architecture: str, **fields: Any) -> Backbone:
    """The module of one of `ARCHITECTURES`, given `Backbone`'s fields."""
    return pkgutil.resolve_name(f"{__name__}.{ARCHITECTURES[architecture]}")(**fields)

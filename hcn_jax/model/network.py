"""The whole network: a backbone and a head."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from hcn_jax.model.losses import Terms


class HCN(nn.Module):
    """A Hierarchical Criteria Network.

    Attributes:
        backbone: Maps images [B, S, S, 3] in [0, 1] and a `train` flag to feature maps [B, h, w, C].
        head: A `PaperHead` or a `CriteriaHead`.
    """

    backbone: nn.Module
    head: Any

    def features(self, images: Array, train: bool = False) -> Array:
        """The backbone's feature maps [B, h, w, C]. Heads work in float32, whatever the backbone's precision."""
        return self.backbone(images, train).astype(jnp.float32)

    def attribute_maps(self, images: Array, train: bool = False) -> Array:
        """The upper stream before pooling, [B, h, w, D]."""
        return self.head.attribute_maps(self.features(images, train))

    def __call__(self, images: Array, train: bool = False) -> Array:
        """Every node's score, [B, N]."""
        return self.head.classifier()(self.attribute_maps(images, train).max((1, 2)))

    def loss(
        self, images: Array, labels: Array, example_weights: Array | None = None, train: bool = True
    ) -> tuple[Array, Terms]:
        """The head's loss and its named terms, for images labelled with nodes [B]."""
        return self.head.loss(self.features(images, train), labels, example_weights)

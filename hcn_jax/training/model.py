"""A trained network with everything needed to apply it."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from hcn_jax.data.augment import to_unit_range
from hcn_jax.data.dataset import Images
from hcn_jax.data.resized import Resized
from hcn_jax.errors import InputError
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.model.backbones import Backbone, build_backbone
from hcn_jax.model.losses import LossWeights
from hcn_jax.model.network import HCN
from hcn_jax.model.ops.peaks import max_and_place
from hcn_jax.model.paper_head import PaperHead
from hcn_jax.training.batched import Batched
from hcn_jax.training.config import Config
from hcn_jax.training.devices import tuned_settings

Variables = dict[str, Any]

EXACT_NODES, SAMPLED_PROTOTYPES = 2048, 256  # In a larger taxonomy, the paper head scores a sample in each step.


class Activations(NamedTuple):
    """Q images' attributes a [Q, D], and where each peaks [Q, D]: a row-major index into the (h, w) grid."""

    values: np.ndarray
    peaks: np.ndarray
    grid: tuple[int, int]


def build_head(config: Config, hierarchy: Hierarchy, num_attributes: int) -> nn.Module:
    if config.head == "paper":
        sample = SAMPLED_PROTOTYPES if hierarchy.num_nodes > EXACT_NODES else None
        weights = LossWeights(*config.loss_weights)
        return PaperHead(hierarchy, num_attributes, weights, config.activation, config.smoothing, sample)
    from hcn_jax.model.criteria_head import CriteriaHead

    return CriteriaHead(hierarchy, num_attributes, config.smoothing)


def part_of(variables: Variables, name: str) -> Variables:
    """The variables of the network's "backbone" or "head", as that module's own `apply` takes them."""
    return {collection: parts[name] for collection, parts in variables.items() if name in parts}


def with_head_params(variables: Variables, head: Any) -> Variables:
    """The network's variables with these as its head's parameters."""
    return variables | {"params": variables.get("params", {}) | {"head": head}}


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model. The scores of all nodes are `attributes @ model.weights + model.bias`, for either head.

    Attributes:
        config: The settings that it was trained with.
        hierarchy: Its classes.
        architecture: Its backbone's name in `hcn_jax.model.backbones.ARCHITECTURES`.
        variables: The `HCN`'s variables: {"params": {"backbone": ..., "head": ...}, "batch_stats": ...}.
        extras: JSON values stored with it: attribute names, calibration, edits.
    """

    config: Config
    hierarchy: Hierarchy
    architecture: str
    variables: Variables = field(repr=False)
    extras: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def num_attributes(self) -> int:
        return self.variables["params"]["head"]["criteria"].shape[1]

    @cached_property
    def head(self) -> Any:
        return build_head(self.config, self.hierarchy, self.num_attributes)

    @property
    def network(self) -> HCN:
        """The Linen module for `variables`, with plain float32 layers that work under every JAX transformation."""
        return HCN(build_backbone(self.architecture), self.head)

    @property
    def criteria(self) -> np.ndarray:
        """M, [N, D]: what each node adds to its parents."""
        return self._matrices[0]

    @property
    def weights(self) -> np.ndarray:
        """[D, N]: the paper head's W, or the criteria head's P.T."""
        return self._matrices[1].weights

    @property
    def bias(self) -> np.ndarray:
        """[N]."""
        return self._matrices[1].bias

    def features(self, images: Images) -> np.ndarray:
        """The backbone's feature maps [B, h, w, C] for uint8 images [B, H, W, 3] of any size."""
        return self._features(self._resized(images))

    def attribute_maps(self, images: Images) -> np.ndarray:
        """Each attribute's strength [B, h, w, D] over the whole of uint8 images [B, H, W, 3] of any size.

        The maximum of a map is the attribute that is scored.
        """
        return self._attribute_maps(self._resized(images))

    def feature_maps(self, images: Images) -> Images:
        """A dataset's `features`, in float16, in bounded memory. A frozen backbone's are cached on disk."""
        if self.architecture == "features":
            return images
        if not self.config.frozen:
            # No other run could use these, so they go to a file that disappears with the array.
            with tempfile.TemporaryFile() as file:
                for batch in self._features.batches(self._resized(images)):
                    file.write(batch.astype(np.float16).data)
                file.flush()
                return np.memmap(file, np.float16, "r", shape=(len(images), *batch.shape[1:]))
        from hcn_jax.training.features import cached_features

        backbone = build_backbone(self.architecture, **tuned_settings())
        return cached_features(backbone, part_of(self.variables, "backbone"), self._resized(images))

    def mean_features(self, images: Images) -> np.ndarray:
        """[Q, C] the `feature_maps`, averaged over the grid."""
        maps, batches = self.feature_maps(images), np.array_split(np.arange(len(images)), -(-len(images) // 64))
        return np.concatenate([maps[rows].mean((1, 2), dtype=np.float32) for rows in batches])

    def activations(self, images: Images, *, cache: bool = True) -> Activations:
        """The attributes of a dataset's images, in bounded memory. A frozen backbone's features go through `cache`."""
        if self.config.frozen and cache:
            values, peaks, grid = self._peaks_of_features(self.feature_maps(images))
        else:
            values, peaks, grid = self._peaks_of_images(self._resized(images))
        return Activations(values, peaks, (int(grid[0, 0]), int(grid[0, 1])))

    def _resized(self, images: Images) -> Images:
        if not len(images):
            raise InputError("There are no images to apply the model to.")
        return images if self.architecture == "features" else Resized(images, self.config.image_size)

    @cached_property
    def _backbone(self) -> Backbone:
        """In float32, so that a model gives the same answers on every machine and in every batch."""
        return build_backbone(self.architecture, **tuned_settings() | {"dtype": np.float32})

    @cached_property
    def _matrices(self) -> Any:
        read = nn.apply(lambda head: (head.criteria(), head.classifier()), self.head)
        return jax.device_get(jax.jit(read)(part_of(self.variables, "head")))

    def _batched(self, backbone: Backbone, method: Callable[[HCN, Array], Any], variables: Variables) -> Batched:
        network = HCN(backbone, None if method is HCN.features else self.head)
        apply = nn.apply(lambda network, images: method(network, to_unit_range(images)), network)
        return Batched.of_images(apply, variables, backbone, self.config.image_size)

    @cached_property
    def _features(self) -> Batched:
        return self._batched(self._backbone, HCN.features, self.variables)

    @cached_property
    def _attribute_maps(self) -> Batched:
        return self._batched(self._backbone, HCN.attribute_maps, self.variables)

    @cached_property
    def _peaks_of_images(self) -> Batched:
        return self._batched(self._backbone, _peaks, self.variables)

    @cached_property
    def _peaks_of_features(self) -> Batched:
        return self._batched(build_backbone("features"), _peaks, {"params": {"head": self.variables["params"]["head"]}})


def _peaks(network: HCN, images: Array) -> tuple[Array, Array, np.ndarray]:
    maps = network.attribute_maps(images)
    B, h, w, D = maps.shape
    return *max_and_place(maps.reshape(B, h * w, D)), np.tile([h, w], (B, 1))

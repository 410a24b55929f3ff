"""The paper's head: a free classifier W decides, and the criteria M are learned beside it."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from hcn_jax.hierarchy import Hierarchy
from hcn_jax.model.losses import Classifier, LossWeights, Terms, hcn_loss, leaky_relu, prototypes

ACTIVATIONS = {"leaky_relu": leaky_relu, "relu": jax.nn.relu, "sigmoid": jax.nn.sigmoid}


class PaperHead(nn.Module):
    """The attribute layer, the lower stream and their shared classifier (sections 3.1 to 3.3).

    Attributes:
        hierarchy: The classes.
        num_attributes: D.
        loss_weights: The weights of (8) and (11).
        activation: The paper's r, applied to the attributes and to M_u; a key of `ACTIVATIONS`.
        smoothing: Label smoothing in the images' leaf loss.
        sample: How many prototypes each step scores; by default all.
        dtype: The precision of the large matrix products. Parameters and losses are always float32.
        axis_name: The mapped axis whose devices share out the prototypes.
    """

    hierarchy: Hierarchy
    num_attributes: int
    loss_weights: LossWeights = LossWeights()
    activation: str = "leaky_relu"
    smoothing: float = 0.0
    sample: int | None = None
    dtype: DTypeLike = jnp.float32
    axis_name: str | None = None

    def setup(self) -> None:
        N, D = self.hierarchy.num_nodes, self.num_attributes
        glorot = nn.initializers.glorot_uniform()
        self.attribute_layer = nn.Dense(D, kernel_init=glorot, dot_general=self._product)
        self.unconstrained = self.param("criteria", glorot, (N, D))
        self.weights = self.param("weights", glorot, (D, N))
        self.bias = self.param("bias", nn.initializers.zeros, (N,))

    def attribute_maps(self, features: Array) -> Array:
        """Each attribute's strength at each place: [B, h, w, D] from [B, h, w, C]."""
        return ACTIVATIONS[self.activation](self.attribute_layer(features))

    def attributes(self, features: Array) -> Array:
        """a, [B, D]: the maxima of the attribute maps. r is monotone, so it can follow the pooling."""
        maps = jax.lax.optimization_barrier(self.attribute_layer(features))  # Saves XLA a transposed gradient.
        return ACTIVATIONS[self.activation](maps.max((1, 2)))

    def criteria(self) -> Array:
        """M = r(M_u), [N, D]."""
        return ACTIVATIONS[self.activation](self.unconstrained)

    def classifier(self) -> Classifier:
        return Classifier(self.weights, self.bias)

    def loss(self, features: Array, labels: Array, example_weights: Array | None = None) -> tuple[Array, Terms]:
        """Equation (11) for feature maps [B, h, w, C] and their nodes [B]."""
        a, P = self.attributes(features), prototypes(self.criteria(), self.hierarchy)
        settings = self.loss_weights, example_weights, self.smoothing, self.sample, self.axis_name
        classifier = Classifier(self.weights.astype(self.dtype), self.bias)
        return hcn_loss(a, P.astype(self.dtype), classifier, labels, self.hierarchy, *settings)

    def _product(self, features: Array, kernel: Array, *axes: Any, **options: Any) -> Array:
        operands = features.astype(self.dtype), kernel.astype(self.dtype)
        return jax.lax.dot_general(*operands, *axes, **options).astype(features.dtype)

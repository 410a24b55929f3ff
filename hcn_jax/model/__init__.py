"""The Hierarchical Criteria Network as pure functions and Linen modules."""

from hcn_jax.model.losses import Classifier, LossWeights, hcn_loss, lower_stream, prototypes
from hcn_jax.model.network import HCN
from hcn_jax.model.paper_head import PaperHead

__all__ = ["HCN", "Classifier", "LossWeights", "PaperHead", "hcn_loss", "lower_stream", "prototypes"]

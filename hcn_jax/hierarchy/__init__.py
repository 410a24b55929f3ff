"""Class hierarchies. Nothing here imports JAX."""

from hcn_jax.hierarchy.graph import Hierarchy
from hcn_jax.hierarchy.induce import induce_hierarchy
from hcn_jax.hierarchy.read import read_hierarchy
from hcn_jax.hierarchy.wordnet import ilsvrc

__all__ = ["Hierarchy", "ilsvrc", "induce_hierarchy", "read_hierarchy"]

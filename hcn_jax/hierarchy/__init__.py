"""Class hierarchies. Nothing here imports JAX."""

from hcn_jax.hierarchy.graph import Hierarchy

__all__ = ["Hierarchy"]

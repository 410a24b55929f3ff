"""Fitting the criteria head: propose attributes, choose a few for each node, then tune them together."""

from hcn_jax.training.criteria.fit import Fit, fit_criteria
from hcn_jax.training.criteria.selection import refit
from hcn_jax.training.criteria.tuning import constrained

__all__ = ["Fit", "constrained", "fit_criteria", "refit"]

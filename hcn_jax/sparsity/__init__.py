"""Structured sparsity: penalties, proximal optax transforms, and a solver for the attributes paper's objective.

The scikit-learn estimator is in `hcn_jax.sparsity.estimator`, since scikit-learn is slow to import.
"""

from hcn_jax.sparsity.groups import group_index
from hcn_jax.sparsity.penalties import Penalty, all_sharing, at_most_k, lasso, ridge, semantic_groups
from hcn_jax.sparsity.selection import Selection, average_precisions, mean_average_precision, select_lambda
from hcn_jax.sparsity.smoothing import smoothing_proximal_gradient
from hcn_jax.sparsity.solver import Solution, lambda_max, solve, solve_path
from hcn_jax.sparsity.transforms import accelerated_proximal_gradient, proximal, proximal_gradient

__all__ = [
    "Penalty",
    "Selection",
    "Solution",
    "accelerated_proximal_gradient",
    "all_sharing",
    "at_most_k",
    "average_precisions",
    "group_index",
    "lambda_max",
    "lasso",
    "mean_average_precision",
    "proximal",
    "proximal_gradient",
    "ridge",
    "select_lambda",
    "semantic_groups",
    "smoothing_proximal_gradient",
    "solve",
    "solve_path",
]

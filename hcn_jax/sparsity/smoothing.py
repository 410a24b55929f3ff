"""The attributes paper's own optimizer: smoothing proximal gradient (Chen, Lin, Kim, Carbonell and Xing, 2012)."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from hcn_jax.errors import InputError
from hcn_jax.sparsity.groups import Groups, check_covers, membership
from hcn_jax.sparsity.penalties import check_strength, lasso
from hcn_jax.sparsity.transforms import StepSize, accelerated_proximal_gradient, require_params, step_at


def smoothing_proximal_gradient(
    step_size: StepSize, strength: float, groups: Groups, *, smoothing: float = 1e-4, l1: float = 0.0
) -> optax.GradientTransformation:
    """Minimises loss + penalty (4) for groups that may overlap, where no proximal step has a closed form.

    Each block's `strength * |w|` is replaced by `max over |a| <= 1 of strength * a . w - smoothing / 2 * |a|^2`, which
    is smooth and at most `smoothing / 2` lower. So blocks become tiny rather than zero.

    Args:
        step_size: 1 / the curvature of the loss alone; the smoothed penalty's is added here.
        strength: Lambda.
        groups: Each group's columns, such as `[[0, 1], [1, 2]]`, or each attribute's group.
        smoothing: Mu. Smaller is more accurate, and the steps needed grow as 1 / sqrt(mu).
        l1: The strength of a further lasso term, which is not smoothed and so gives exact zeros.
    """
    check_strength(strength)
    if not smoothing > 0:
        raise InputError(f"smoothing must be above zero, not {smoothing}.")
    members = membership(groups)
    curvature = strength**2 * int(members.sum(1).max()) / smoothing

    def shortened_step(steps: Any) -> Any:
        step = step_at(step_size, steps)
        return step / (1 + step * curvature)

    def add_penalty(gradient: Array, w: Array) -> Array:
        check_covers(len(members), w)
        indicator = members.astype(w.dtype)
        norms = jnp.sqrt(w**2 @ indicator)
        return gradient + w * ((strength**2 / jnp.maximum(strength * norms, smoothing)) @ indicator.T)

    accelerated = accelerated_proximal_gradient(shortened_step, lasso(l1))

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        require_params(params)
        return accelerated.update(jax.tree.map(add_penalty, gradients, params), state, params)

    return optax.GradientTransformation(accelerated.init, update)

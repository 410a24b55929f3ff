"""Proximal optimizers as optax transforms.

Each takes the gradient of the smooth loss alone, needs `params`, and penalises every leaf: choose leaves with
`optax.multi_transform` or `optax.masked`. Each must come last in a chain, for its update lands the parameters
exactly on the proximal point, zeros included.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from hcn_jax.errors import InputError
from hcn_jax.sparsity.penalties import Penalty

StepSize = ArrayLike | Callable[[Any], Any]  # A number, an array that is constant on blocks, or an optax schedule.


class ProximalGradientState(NamedTuple):
    steps: Array


class AcceleratedState(NamedTuple):
    steps: Array
    since_restart: Array
    params: Any  # Of the previous step, as are the gradients.
    gradients: Any


class ProximalState(NamedTuple):
    inner: optax.OptState
    subgradient: Any  # Of the penalty, at the current parameters.
    update_power: Any  # Running means of squares, summed over each block.
    gradient_power: Any


def proximal_gradient(step_size: StepSize, penalty: Penalty) -> optax.GradientTransformation:
    """`w <- prox(w - step * gradient, step)`. It converges for steps below 2 / the loss's curvature.

    >>> from hcn_jax.sparsity import lasso
    >>> optimizer, w = proximal_gradient(0.5, lasso(1.0)), jnp.array([2.0, 0.75])
    >>> updates, _ = optimizer.update(jnp.array([1.0, 1.0]), optimizer.init(w), w)
    >>> optax.apply_updates(w, updates).tolist()
    [1.0, 0.0]
    """

    def init(params: Any) -> ProximalGradientState:
        return ProximalGradientState(jnp.zeros((), jnp.int32))

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, ProximalGradientState]:
        require_params(params)
        step = step_at(step_size, state.steps)
        updates = jax.tree.map(lambda w, g: _prox(penalty, w - step * g, step, w) - w, params, gradients)
        return updates, ProximalGradientState(optax.safe_increment(state.steps))

    return optax.GradientTransformation(init, update)


def accelerated_proximal_gradient(step_size: StepSize, penalty: Penalty) -> optax.GradientTransformation:
    """Proximal gradient with Nesterov's momentum, dropped whenever it points uphill. Steps may reach 1 / curvature.

    FISTA takes its gradient at an extrapolated point, which is neither sparse nor feasible. Here the parameters are
    always proximal points, and the gradient is extrapolated with them; on a quadratic loss the two are the same.
    """

    def init(params: Any) -> AcceleratedState:
        zero = jnp.zeros((), jnp.int32)
        return AcceleratedState(zero, zero, jax.tree.map(jnp.copy, params), optax.tree.zeros_like(params))

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, AcceleratedState]:
        require_params(params)
        step = step_at(step_size, state.steps)
        momentum = state.since_restart / (state.since_restart + 3)

        def extrapolate(now: Array, before: Array) -> Array:
            return now + momentum.astype(now.dtype) * (now - before)

        ahead = jax.tree.map(extrapolate, params, state.params)
        slopes = jax.tree.map(extrapolate, gradients, state.gradients)
        landed = jax.tree.map(lambda w, g: _prox(penalty, w - step * g, step, w), ahead, slopes)
        updates = optax.tree.sub(landed, params)
        uphill = optax.tree.sum(jax.tree.map(lambda y, w, u: (y - w) * u, ahead, landed, updates)) > 0
        since_restart = jnp.where(uphill, 0, optax.safe_increment(state.since_restart))
        return updates, AcceleratedState(optax.safe_increment(state.steps), since_restart, params, gradients)

    return optax.GradientTransformation(init, update)


def proximal(inner: optax.GradientTransformation, penalty: Penalty) -> optax.GradientTransformationExtraArgs:
    """Makes any optimizer, such as `optax.adam(schedule)`, minimise loss + penalty, with exact zeros.

    Shrinking after an Adam or momentum step solves another problem, because they rescale the loss's gradient and not
    the penalty. So `inner` is given the gradient of both, with the subgradient v that the last proximal step found:

        u = inner(gradient + v);  z = w + u + t v;  w <- prox(z, t);  v <- (z - w) / t

    Whatever t is, this rests only where gradient + v = 0, the optimum of a convex problem. t is one step size for
    each block, the ratio of what `inner` has lately put out to what it took in; around plain SGD it is the learning
    rate, and the method is `proximal_gradient`. Adam needs a decaying rate to settle, as it does without a penalty.
    """
    inner = optax.with_extra_args_support(inner)

    def init(params: Any) -> ProximalState:
        return ProximalState(inner.init(params), *(optax.tree.zeros_like(params) for _ in range(3)))

    def running_power(mean: Array, x: Array) -> Array:
        return (0.9 * mean + 0.1 * penalty.block_sum(x**2)).astype(mean.dtype)

    def ratio(update_power: Array, gradient_power: Array) -> Array:
        return jnp.where(gradient_power > 0, jnp.sqrt(update_power) / jnp.sqrt(gradient_power), 0)

    def update(gradients: Any, state: Any, params: Any = None, **extra_args: Any) -> tuple[Any, ProximalState]:
        require_params(params)
        total = optax.tree.add(gradients, state.subgradient)
        moves, inner_state = inner.update(total, state.inner, params, **extra_args)
        update_power = jax.tree.map(running_power, state.update_power, moves)
        gradient_power = jax.tree.map(running_power, state.gradient_power, total)
        steps = jax.tree.map(ratio, update_power, gradient_power)
        targets = jax.tree.map(lambda w, u, t, v: w + u + t * v, params, moves, steps, state.subgradient)
        landed = jax.tree.map(lambda z, t, w: _prox(penalty, z, t, w), targets, steps, params)
        subgradient = jax.tree.map(
            lambda z, w, t, v: jnp.where(t > 0, (z - w) / t, v).astype(v.dtype),
            *(targets, landed, steps, state.subgradient),
        )
        return optax.tree.sub(landed, params), ProximalState(inner_state, subgradient, update_power, gradient_power)

    return optax.GradientTransformationExtraArgs(init, update)


def step_at(step_size: StepSize, steps: Array) -> Any:
    return step_size(steps) if callable(step_size) else step_size


def require_params(params: Any) -> None:
    if params is None:
        raise InputError("A proximal transform needs the parameters: call update(gradients, state, params).")


def _prox(penalty: Penalty, target: Array, step: ArrayLike, like: Array) -> Array:
    return penalty.prox(target, step).astype(like.dtype)

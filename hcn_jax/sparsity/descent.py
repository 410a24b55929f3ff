"""The solver's compiled loop: a proximal quasi-Newton method.

Attribute m's Hessian, X' diag(p (1 - p)) X, is modelled as `curvature[m]` times the Gram matrix X' X. Minimising
that model plus the penalty, with `accelerated_proximal_gradient`, never touches the rows, and it absorbs all the
ill-conditioning that comes from the features. A pass over the data then checks the step and re-estimates the
curvatures by Barzilai and Borwein's secant rule. Groups are independent problems, so each keeps or undoes its own step.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hcn_jax.sparsity import penalties
from hcn_jax.sparsity.objective import Evaluation, duality_gap, evaluate, penalty_shares
from hcn_jax.sparsity.penalties import group_sum
from hcn_jax.sparsity.problem import Problem
from hcn_jax.sparsity.transforms import accelerated_proximal_gradient

MIN_CURVATURE = 1e-12
MAX_CURVATURE = 0.25  # No p (1 - p) is larger, so here the model lies above the loss and its step must descend.
MODEL_TOLERANCE = 0.03  # The model is solved until an update is this small beside the whole step.
MAX_MODEL_STEPS = 200
PATIENCE = 10  # Passes without a better gap, after which float32 is taken to have run out of digits.


class Iterate(NamedTuple):
    """What one lambda hands to the next. Every leaf's last axis is the attributes."""

    theta: Any  # [D + 1, M]
    evaluation: Evaluation
    curvature: Any  # [M]


class Progress(NamedTuple):
    passes: Any
    objective: Any
    gap: Any
    converged: Any
    ceiling: Any  # [M] A running mean of the group's objective, which a step may not exceed.
    best_gap: Any
    stalled: Any  # Passes since the best gap.
    precise: Any  # Whether the next pass is in float64.


@partial(jax.jit, static_argnames="ridge")
def descend(
    problem: Problem, start: Iterate, lam: float, tol: float, max_passes: int, ridge: bool
) -> tuple[Iterate, Progress]:
    """Iterates until a float64 pass proves that gap <= tol * objective, or until `max_passes`."""
    strength = jnp.append(lam / problem.total_weight / problem.scale ** (2 if ridge else 1), 0)[:, None]
    by_group = partial(group_sum, index=problem.groups)
    penalty = penalties.ridge(strength) if ridge else penalties.sum_of_norms(strength, by_group)

    def iterate(carry: tuple[Iterate, Progress]) -> tuple[Iterate, Progress]:
        old, progress = carry
        last = progress.passes + 1 >= max_passes
        theta = _minimise_model(problem, old, penalty)
        precise = progress.precise | last
        evaluation = jax.lax.cond(
            precise, lambda: evaluate(problem, theta, jnp.float64), lambda: evaluate(problem, theta, jnp.float32)
        )
        shares = penalty_shares(problem, theta, strength, ridge)
        objective = (evaluation.loss + shares).sum()
        gap = duality_gap(problem, theta, evaluation, shares, strength, ridge)
        converged = precise & (gap <= tol * objective)

        group_objective = by_group(evaluation.loss + shares)
        keep = (group_objective <= progress.ceiling * (1 + 1e-6)) | converged | last  # 1e-6 is float32's noise.
        secant = _secant_curvature(problem, old, theta, evaluation.gradient)
        new = Iterate(theta, evaluation, jnp.maximum(secant, old.curvature / 10))
        undone = old._replace(curvature=jnp.maximum(secant, old.curvature * 2))
        new = jax.tree.map(lambda a, b: jnp.where(jnp.broadcast_to(keep, a.shape), a, b), new, undone)

        # Float64 starts when the next pass is expected to finish, and is for good once float32 has stalled.
        stalled = jnp.where((gap < progress.best_gap) & (progress.stalled < PATIENCE), 0, progress.stalled + 1)
        expected_gap = gap * jnp.clip(gap / progress.gap, 0.1, 1)
        return new._replace(curvature=jnp.clip(new.curvature, MIN_CURVATURE, MAX_CURVATURE)), Progress(
            passes=progress.passes + 1,
            objective=objective,
            gap=gap,
            converged=converged,
            ceiling=jnp.where(keep, 0.8 * progress.ceiling + 0.2 * group_objective, progress.ceiling),
            best_gap=jnp.minimum(gap, progress.best_gap),
            stalled=stalled,
            precise=(expected_gap <= tol * objective) | (stalled >= PATIENCE),
        )

    ceiling = by_group(start.evaluation.loss + penalty_shares(problem, start.theta, strength, ridge))
    infinity, zero = jnp.float64(jnp.inf), jnp.int32(0)
    progress = Progress(zero, infinity, infinity, False, ceiling, infinity, zero, False)
    return jax.lax.while_loop(lambda c: ~c[1].converged & (c[1].passes < max_passes), iterate, (start, progress))


def _metric(problem: Problem, step: Array) -> Array:
    """The Gram matrix times a step [D + 1, M]. Centred features are orthogonal to the intercept."""
    return jnp.vstack([problem.gram_times(step[:-1]), step[-1:]])


def _minimise_model(problem: Problem, at: Iterate, penalty: penalties.Penalty) -> Array:
    """Roughly minimises the penalty plus the quadratic model of the loss around `at`."""
    curvature = at.curvature[None]
    largest_in_group = jnp.zeros_like(curvature).at[:, problem.groups].max(curvature)[:, problem.groups]
    is_weight = jnp.arange(len(at.theta))[:, None] < len(at.theta) - 1
    step_size = 1 / jnp.where(is_weight, problem.gram_norm * largest_in_group, curvature)
    optimizer = accelerated_proximal_gradient(step_size, penalty)

    def step(carry: tuple[Array, Any, Array]) -> tuple[Array, Any, Array]:
        theta, state, _ = carry
        gradient = at.evaluation.gradient + curvature * _metric(problem, theta - at.theta)
        update, state = optimizer.update(jnp.where(problem.free, gradient, 0), state, theta)
        theta = theta + update
        unsettled = (curvature * (update**2 - MODEL_TOLERANCE**2 * (theta - at.theta) ** 2)).sum() > 0
        return theta, state, unsettled & (state.steps < MAX_MODEL_STEPS)

    return jax.lax.while_loop(lambda carry: carry[2], step, (at.theta, optimizer.init(at.theta), jnp.bool(True)))[0]


def _secant_curvature(problem: Problem, old: Iterate, theta: Array, gradient: Array) -> Array:
    """[M] The loss's curvature along the last step, relative to the Gram matrix; unchanged where there was no step."""
    step = theta - old.theta
    length = (step * _metric(problem, step)).sum(0)
    return jnp.where(length > 0, (step * (gradient - old.evaluation.gradient)).sum(0) / length, old.curvature)

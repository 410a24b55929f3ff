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
import numpy as np
from jax import Array

from hcn_jax.sparsity import penalties
from hcn_jax.sparsity.certificate import duality_gaps
from hcn_jax.sparsity.objective import evaluate, penalty_slope
from hcn_jax.sparsity.problem import Problem
from hcn_jax.sparsity.transforms import accelerated_proximal_gradient

MIN_CURVATURE = 1e-12
MAX_CURVATURE = 0.25  # No p (1 - p) is larger, so here the model lies above the loss and its step must descend.
MODEL_TOLERANCE = 0.02  # The model is solved until an update is this small beside the whole step.
MAX_MODEL_STEPS = 200
FLOAT32_NOISE = 1e-6  # Of the objective.
RATE = 0.02
PATIENCE = 10  # Passes without a better gap, after which float32 is taken to have run out of digits.


class Iterate(NamedTuple):
    """What one lambda hands to the next. Every field's last axis is the attributes."""

    theta: Any  # [D + 1, M]
    gradient: Any  # [D + 1, M]
    curvature: Any  # [M]


class Progress(NamedTuple):
    passes: Any
    objective: Any
    gap: Any
    converged: Any
    ceiling: Any  # [M] A running mean of the group's objective, which a step may not exceed.
    estimated_gap: Any
    best_gap: Any
    stalled: Any  # Passes since the best gap.
    precise: Any  # Whether the next pass is in float64.


@partial(jax.jit, static_argnames="ridge")
def descend(
    problem: Problem,
    start: Iterate,
    ceiling: Array,
    guessed: bool,
    lam: float,
    tol: float,
    max_passes: int,
    ridge: bool,
) -> tuple[Iterate, Progress]:
    """Iterates until it has proved that gap <= tol * objective, or for `max_passes`.

    `ceiling` [M] is no less than each group's objective at `start`. If the start is `guessed`, its gradient is not to
    be relied on, so the first step is never undone and teaches no curvature.
    """
    strength = jnp.append(lam / problem.total_weight / problem.scale ** (2 if ridge else 1), 0)[:, None]
    by_group = partial(penalties.group_sum, index=problem.groups)
    penalty = penalties.ridge(strength) if ridge else penalties.sum_of_norms(strength, by_group)

    def iterate(carry: tuple[Iterate, Progress]) -> tuple[Iterate, Progress]:
        old, progress = carry
        from_guess, last = guessed & (progress.passes == 0), progress.passes + 1 >= max_passes
        precise = progress.precise | last
        theta = _minimise_model(problem, old, penalty)
        found = jax.lax.cond(precise, *(partial(evaluate, problem, theta, t) for t in (jnp.float64, jnp.float32)))
        slope = penalty_slope(problem, theta, strength, ridge)
        shares = found.loss + (theta * slope).sum(0) / (2 if ridge else 1)  # Euler's theorem gives the penalty.
        objective, group_objective = shares.sum(), by_group(shares)
        gaps = duality_gaps(problem, theta, found, slope, strength, ridge)
        gap, target = jnp.where(precise, gaps.exact, gaps.rounded), tol * objective

        descended = group_objective <= progress.ceiling * (1 + FLOAT32_NOISE)
        keep = descended | from_guess | last | (gap <= target)
        secant = jnp.where(from_guess, old.curvature, _secant_curvature(problem, old, theta, found.gradient))
        new = Iterate(
            jnp.where(keep[None], theta, old.theta),
            jnp.where(keep[None], found.gradient, old.gradient),
            jnp.fmax(secant, old.curvature * jnp.where(keep, 0.1, 2)).clip(MIN_CURVATURE, MAX_CURVATURE),
        )
        ceiling = jnp.maximum(0.8 * progress.ceiling + 0.2 * group_objective, group_objective)

        # Float64 is for a pass that should finish and cannot prove it in float32, and for all once float32 stalls.
        improved = (gaps.exact < progress.best_gap) & (progress.stalled < PATIENCE)
        stalled = jnp.where(improved, 0, progress.stalled + 1)
        should_finish = gaps.exact * jnp.clip(gaps.exact / progress.estimated_gap, RATE, 1) <= target
        return new, Progress(
            passes=progress.passes + 1,
            objective=objective,
            gap=gap,
            converged=gap <= target,
            ceiling=jnp.where(keep, ceiling, progress.ceiling),
            estimated_gap=gaps.exact,
            best_gap=jnp.minimum(gaps.exact, progress.best_gap),
            stalled=stalled,
            precise=(should_finish & (gaps.floor > target / 2)) | (stalled >= PATIENCE),
        )

    infinity, zero, no = np.float64(np.inf), np.int32(0), np.False_
    progress = Progress(zero, infinity, infinity, no, ceiling, infinity, infinity, zero, no)
    return jax.lax.while_loop(lambda c: ~c[1].converged & (c[1].passes < max_passes), iterate, (start, progress))


def _metric(problem: Problem, step: Array) -> Array:
    """The Gram matrix times a step [D + 1, M]. Centred features are orthogonal to the intercept."""
    return jnp.vstack([problem.gram.times(step[:-1]), step[-1:]])


def _minimise_model(problem: Problem, at: Iterate, penalty: penalties.Penalty) -> Array:
    """Roughly minimises the penalty plus the quadratic model of the loss around `at`."""
    curvature = at.curvature[None]
    largest_in_group = jnp.zeros_like(curvature).at[:, problem.groups].max(curvature)[:, problem.groups]
    is_weight = jnp.arange(len(at.theta))[:, None] < len(at.theta) - 1
    step_size = 1 / jnp.where(is_weight, problem.gram.largest * largest_in_group, curvature)
    optimizer = accelerated_proximal_gradient(step_size, penalty)

    def step(carry: tuple[Array, Any, Array]) -> tuple[Array, Any, Array]:
        theta, state, _ = carry
        gradient = at.gradient + curvature * _metric(problem, theta - at.theta)
        update, state = optimizer.update(jnp.where(problem.free, gradient, 0), state, theta)
        theta = theta + update
        unsettled = (curvature * (update**2 - MODEL_TOLERANCE**2 * (theta - at.theta) ** 2)).sum() > 0
        return theta, state, unsettled & (state.steps < MAX_MODEL_STEPS)

    return jax.lax.while_loop(lambda carry: carry[2], step, (at.theta, optimizer.init(at.theta), jnp.bool(True)))[0]


def _secant_curvature(problem: Problem, old: Iterate, theta: Array, gradient: Array) -> Array:
    """[M] The loss's curvature along the last step, relative to the Gram matrix; unchanged where there was no step."""
    step = theta - old.theta
    length = (step * _metric(problem, step)).sum(0)
    return jnp.where(length > 0, (step * (gradient - old.gradient)).sum(0) / length, old.curvature)

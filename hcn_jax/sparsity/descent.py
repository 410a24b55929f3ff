"""The solver's compiled loop: a proximal quasi-Newton method.

Each round minimises the penalty plus a quadratic model of the loss, with `accelerated_proximal_gradient`. That never
touches the rows. One pass over the data then checks the step, improves the model and gives the duality gap. Groups are
independent problems, so each keeps or undoes its own step.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hcn_jax.sparsity import penalties
from hcn_jax.sparsity.certificate import duality_gap
from hcn_jax.sparsity.hessian import History, model_hessian, remember
from hcn_jax.sparsity.objective import evaluate, penalty_slope
from hcn_jax.sparsity.problem import Problem
from hcn_jax.sparsity.transforms import accelerated_proximal_gradient

MODEL_TOLERANCE = 0.03  # The model is solved until an update is this small beside the whole step.
MAX_MODEL_STEPS = 200
FLOAT32_NOISE = 1e-6  # Of the objective.
FASTEST_RATE = 0.02  # The gap is not expected to shrink by more than this factor in a pass.
PATIENCE = 10  # Passes without a better gap, after which float32 is taken to have run out of digits.


class Iterate(NamedTuple):
    """What one lambda hands to the next."""

    theta: Any  # [D + 1, M]
    gradient: Any  # [D + 1, M]
    variance: Any  # [M] The mean of p (1 - p).
    ceiling: Any  # [M] A running mean of the group's objective, which a step may not exceed.
    caution: Any  # [M] A factor on the Hessian, above 1 after a step was undone.
    history: History


class Progress(NamedTuple):
    passes: Any
    objective: Any
    gap: Any
    converged: Any
    best_gap: Any
    stalled: Any  # Passes since the best gap.
    precise: Any  # Whether the next pass is in float64.


@cache
def compiled_descend(many_rows: bool) -> Callable[..., tuple[Iterate, Progress]]:
    # The time goes to library matrix products, so optimising the other kernels harder would only lengthen compilation.
    options: dict[str, Any] = {"xla_backend_optimization_level": 1}
    if many_rows:  # YNNPACK's scratch buffers can fragment glibc's heap, by about a megabyte for each chunk of rows.
        options["xla_cpu_experimental_ynn_fusion_type"] = ""
    return jax.jit(descend, static_argnames="ridge", compiler_options=options)


def descend(
    problem: Problem, start: Iterate, guessed: bool, strength: Array, tol: float, max_passes: int, ridge: bool
) -> tuple[Iterate, Progress]:
    """Iterates until a pass in float64 proves that gap <= tol * objective, or for `max_passes`.

    `strength` [D + 1, 1] is lambda for each row of theta. If the start is `guessed`, its gradient is not to be relied
    on, so the first step is neither undone nor learnt from.
    """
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
        gap = duality_gap(problem, theta, found, slope, strength, ridge)
        converged = precise & (gap <= tol * objective)

        keep = (group_objective <= old.ceiling * (1 + FLOAT32_NOISE)) | from_guess | last | converged
        change = jnp.where(problem.free & ~from_guess, found.gradient - old.gradient, 0)
        new = Iterate(
            theta=jnp.where(keep[None], theta, old.theta),
            gradient=jnp.where(keep[None], found.gradient, old.gradient),
            variance=jnp.where(keep, found.variance, old.variance),
            ceiling=jnp.where(keep, group_objective + 0.5 * jnp.maximum(old.ceiling - group_objective, 0), old.ceiling),
            caution=jnp.maximum(old.caution * jnp.where(keep, 0.25, 4), 1),
            history=remember(old.history, problem.gram, theta - old.theta, change),
        )

        # Float64 costs twice as much. It is for the pass that should finish, and for all once float32 has stalled.
        stalled = jnp.where((gap < progress.best_gap) & (progress.stalled < PATIENCE), 0, progress.stalled + 1)
        should_finish = gap * jnp.clip(gap / progress.gap, FASTEST_RATE, 1) <= tol * objective
        best_gap, precise = jnp.minimum(gap, progress.best_gap), should_finish | (stalled >= PATIENCE)
        return new, Progress(progress.passes + 1, objective, gap, converged, best_gap, stalled, precise)

    infinity, zero = np.float64(np.inf), np.int32(0)
    progress = Progress(zero, infinity, infinity, np.False_, infinity, zero, np.False_)
    return jax.lax.while_loop(lambda c: ~c[1].converged & (c[1].passes < max_passes), iterate, (start, progress))


def _minimise_model(problem: Problem, at: Iterate, penalty: penalties.Penalty) -> Array:
    """Roughly minimises the penalty plus the quadratic model of the loss around `at`."""
    hessian = model_hessian(problem.gram, at.variance, at.history)
    curvature = at.caution * hessian.norm()
    largest_in_group = jnp.zeros_like(curvature).at[problem.groups].max(curvature)[problem.groups]
    is_penalised = np.arange(len(at.theta))[:, None] < len(at.theta) - 1  # A block must share one step size.
    optimizer = accelerated_proximal_gradient(
        1 / jnp.where(is_penalised, largest_in_group[None], curvature[None]), penalty
    )

    def step(carry: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        theta, state, _ = carry
        gradient = at.gradient + at.caution[None] * hessian.times(theta - at.theta)
        update, state = optimizer.update(jnp.where(problem.free, gradient, 0), state, theta)
        theta = theta + update
        unsettled = (curvature[None] * (update**2 - MODEL_TOLERANCE**2 * (theta - at.theta) ** 2)).sum() > 0
        return theta, state, unsettled & (state.steps < MAX_MODEL_STEPS)

    return jax.lax.while_loop(lambda carry: carry[2], step, (at.theta, optimizer.init(at.theta), np.True_))[0]

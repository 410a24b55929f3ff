"""The training loop: steps on all devices, with checkpoints and logs between them."""

import functools
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from tqdm import tqdm

from hcn_jax.data.dataset import Split
from hcn_jax.model.network import HCN
from hcn_jax.training.checkpoints import Checkpoints
from hcn_jax.training.config import Config, ramp_sizes
from hcn_jax.training.devices import AXIS, mapped_step, replicate, training_devices, unreplicate
from hcn_jax.training.feed import Feed, Load, steps_per_epoch
from hcn_jax.training.log import open_log
from hcn_jax.training.model import Variables
from hcn_jax.training.step import TrainState, train_step

CHECKPOINT_SECONDS = 30


@dataclass(frozen=True)
class Stage:
    """One spell of gradient descent.

    Attributes:
        name: Names its checkpoints and curves.
        network: Its backbone's `axis_name` is `AXIS`.
        optimizer: With a schedule of `steps` steps.
        steps: Its length.
        ramp: The shares of the steps taken at half and at three quarters of the resolution, before the rest.
    """

    name: str
    network: HCN
    optimizer: optax.GradientTransformation
    steps: int
    ramp: tuple[float, ...] = (0.0, 0.0)


class Outcome(NamedTuple):
    variables: Variables
    history: list[dict[str, Any]]
    images_per_second: float


def descend(stage: Stage, variables: Variables, split: Split, config: Config, workdir: Path) -> Outcome:
    """Trains from `variables`, or from the stage's latest checkpoint in `workdir`.

    Ctrl-C or SIGTERM saves a checkpoint and raises KeyboardInterrupt; a loss that is not finite raises
    FloatingPointError and saves nothing.
    """
    checkpoints = Checkpoints(workdir / "checkpoints" / stage.name)
    state = jax.device_get(jax.jit(TrainState.create, static_argnums=1)(variables, stage.optimizer))
    done, state, progress = checkpoints.restore(state) or (0, state, {"history": [], "timed": [0, 0.0]})
    if done < stage.steps:
        state = _continue(stage, done, state, progress, split, config, checkpoints, workdir)
    images, seconds = progress["timed"]
    return Outcome(state.variables, progress["history"], images / seconds)


def _continue(
    stage: Stage,
    done: int,
    state: Any,
    progress: dict[str, Any],
    split: Split,
    config: Config,
    checkpoints: Checkpoints,
    workdir: Path,
) -> TrainState:
    everywhere = training_devices(config.batch_size // config.accumulate, optax.tree.size(state.params["head"]))
    devices = [device for device in everywhere if device.process_index == jax.process_index()]
    epoch = steps_per_epoch(split, config)
    # Python gets control after each span: soon enough for a progress bar, too rarely to leave an accelerator idle.
    on_cpu = devices[0].platform == "cpu"
    span = min(10 if on_cpu else 100, epoch)
    # Inside a compiled loop, XLA's CPU convolutions are many times slower. There each step is a call of its own.
    feed, state = Feed(split, config, devices, 1 if on_cpu else span), replicate(state, devices)

    @functools.cache
    def compiled(size: int) -> Any:
        return mapped_step(functools.partial(_take_steps, stage, feed, size), stage.network, everywhere)

    saved_at, warm = time.monotonic(), set()
    bar = tqdm(desc=stage.name, initial=done, total=stage.steps, unit="step", disable=jax.process_index() > 0 or None)
    with bar, open_log(workdir, stage.name, done) as log, _stop_requests() as stop_requested:
        for start, stop, size in _spans(stage, done, epoch, span, config.image_size):
            began, reports = time.monotonic(), []
            for load in feed.loads(start, stop):
                state, report = compiled(size)(state, load, np.full(len(devices), stop_requested.is_set()))
                reports.append(report)
            sums, finite, stopping = jax.tree.map(lambda *parts: np.array(parts), *unreplicate(reports))
            terms = {name: float(values.sum()) / (stop - start) for name, values in sums.items()}
            if not (finite.all() and np.isfinite(terms["loss"])):
                kept = f"The checkpoint of step {steps[0]} is kept." if (steps := checkpoints.steps()) else ""
                advice = "Train with a lower --rate_scale in another --workdir."
                raise FloatingPointError(f"The loss stopped being finite by step {stop}. {advice} {kept}".strip())
            # A size's first span includes compiling, and counts only where it is the only one.
            if size == config.image_size and (size in warm or (stop == stage.steps and not progress["timed"][0])):
                progress["timed"][0] += (stop - start) * config.batch_size
                progress["timed"][1] += time.monotonic() - began
            warm.add(size)
            progress["history"].append({"stage": stage.name, "step": stop, **terms})
            log(progress["history"][-1])
            bar.set_postfix(loss=f"{terms['loss']:.3f}", refresh=False)
            bar.update(stop - start)
            if stop == stage.steps or stopping.any() or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                checkpoints.save(stop, unreplicate(state), progress)
                saved_at = time.monotonic()
            if stopping.any():
                raise KeyboardInterrupt(f"Stopped and saved at step {stop}. The same command resumes.")
    return unreplicate(state)


def _take_steps(stage: Stage, feed: Feed, size: int, state: TrainState, load: Load, stop: Array) -> tuple[Any, Any]:
    """On each device: the load's steps, their summed terms, whether the state is finite, and whether anyone stops."""
    step = functools.partial(
        train_step, network=stage.network, optimizer=stage.optimizer, axis_name=AXIS, accumulate=feed.config.accumulate
    )

    def advance(index: Array, carry: Any) -> Any:
        state, terms = step(carry[0], *feed.batch(load, index, size))
        return state, optax.tree.add(carry[1], terms)

    def first_step() -> Any:
        return step(state, *feed.batch(load, jnp.int32(0), size))

    if len(load.draws.rows) == 1:
        state, sums = first_step()
    else:
        start = state, optax.tree.zeros_like(jax.eval_shape(first_step)[1])
        state, sums = jax.lax.fori_loop(0, load.steps, advance, start)
    finite = jnp.isfinite(sum(leaf.sum() for leaf in jax.tree.leaves(state.variables)))
    return state, (sums, finite, jax.lax.pmax(stop.astype(jnp.int32), AXIS))


def _spans(stage: Stage, done: int, epoch: int, span: int, full_size: int) -> Iterator[tuple[int, int, int]]:
    """The remaining (start, stop, image size). A span ends with its epoch and its size."""
    ends = [*(int(share * stage.steps) for share in np.cumsum(stage.ramp)), stage.steps]
    for end, size in zip(ends, (*ramp_sizes(full_size), full_size)):
        while done < end:
            stop = min(done + span, (done // epoch + 1) * epoch, end)
            yield done, stop, size
            done = stop


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turns the first Ctrl-C or SIGTERM into an event. A second one has its usual effect."""
    requested = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual: dict[int, Any] = {number: signal.getsignal(number) or signal.SIG_DFL for number in numbers}

    def request(number: int, _: Any) -> None:
        requested.set()
        signal.signal(number, usual[number])

    for number in usual:
        signal.signal(number, request)
    try:
        yield requested
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)

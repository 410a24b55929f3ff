"""Timing whole processes, all under the allocator settings that `hcn` gives itself."""

import itertools
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from hcn_jax.files import read_json

ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(2**62), "MALLOC_MMAP_THRESHOLD_": str(2**31 - 1), "MALLOC_ARENA_MAX": "1"}


def measure(*command: object, **variables: str) -> tuple[str, dict[str, float]]:
    """A process's output, and its wall time and peak memory."""
    began, environment = time.perf_counter(), os.environ | ALLOCATOR | variables
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, env=environment)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed.")
    return output, {"seconds": time.perf_counter() - began, "peak_gb": usage.ru_maxrss * 1024 / 1e9}


def measure_json(title: str, *command: object, **variables: str) -> dict[str, float]:
    """Prints and returns the JSON that a process prints, with its cost."""
    output, cost = measure(*command, **variables)
    return _shown(title, json.loads(output) | cost)


def measure_training(title: str, *flags: str, warm_too: bool = False) -> dict[str, float]:
    """Prints and returns the scores and the cost of `hcn train`, in a new run folder and with nothing compiled."""

    def train(title: str, workdir: Path) -> dict[str, float]:
        command = sys.executable, "-m", "experiments.train_hcn", f"--workdir={workdir}", *flags
        _, cost = measure(*command, JAX_COMPILATION_CACHE_DIR=str(workdir.with_name("compiled")))
        metrics = read_json(workdir / "metrics.json")
        scores = {name: metrics[name] for name in ("top1", "top5", "images_per_second")}
        return _shown(title, scores | {"training_seconds": training_seconds(workdir)} | cost)

    with tempfile.TemporaryDirectory() as scratch:
        cold = train(title, Path(scratch, "cold"))
        if warm_too:
            train(f"{title}, compiled before", Path(scratch, "warm"))
    return cold


def training_seconds(workdir: Path) -> float:
    """The first stage without compiling: its steps at each resolution, at the median pace that its log shows."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    logging.getLogger("tensorboard").disabled = True
    events = EventAccumulator(str(workdir / "logs" / "train")).Reload().Scalars("loss")
    steps, times = np.array([(event.step, event.wall_time) for event in events]).T
    ends = (np.cumsum([0, *read_json(workdir / "run.json")["config"]["ramp"]]) * steps[-1]).astype(int)
    paces = np.diff(times) / np.diff(steps)
    return sum(
        (stop - start) * np.median(paces[(steps[1:] > start) & (steps[1:] <= stop)])
        for start, stop in itertools.pairwise([*ends, steps[-1]])
        if stop > start
    )


def _shown(title: str, result: dict[str, float]) -> dict[str, float]:
    print(f"{title}:", ", ".join(f"{name} {value:.5g}" for name, value in result.items()), flush=True)
    return result

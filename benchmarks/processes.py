"""Timing whole processes, all under the allocator settings that `hcn` gives itself."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_MMAP_MAX_": "0", "MALLOC_ARENA_MAX": "1"}


def measure(*command: object, **variables: str) -> tuple[str, dict[str, float]]:
    """A process's output, and its wall time and peak memory."""
    began, environment = time.perf_counter(), os.environ | ALLOCATOR | variables
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, env=environment)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed.")
    return output, {"seconds": time.perf_counter() - began, "peak_gb": usage.ru_maxrss * 1024 / 1e9}


def measure_json(title: str, *command: object) -> dict[str, float]:
    """Prints and returns the JSON that a process prints, with its cost."""
    output, cost = measure(*command)
    return _shown(title, json.loads(output) | cost)


def measure_training(title: str, *flags: str) -> dict[str, float]:
    """Prints and returns the scores and the cost of `hcn train`, in a new run folder and with nothing compiled."""
    with tempfile.TemporaryDirectory() as scratch:
        command = sys.executable, "-m", "experiments.train_hcn", f"--workdir={scratch}/run", *flags
        _, cost = measure(*command, JAX_COMPILATION_CACHE_DIR=f"{scratch}/compiled")
        metrics = json.loads(Path(scratch, "run", "metrics.json").read_text())
    return _shown(title, {name: metrics[name] for name in ("top1", "top5", "images_per_second")} | cost)


def _shown(title: str, result: dict[str, float]) -> dict[str, float]:
    print(f"{title}:", ", ".join(f"{name} {value:.5g}" for name, value in result.items()), flush=True)
    return result

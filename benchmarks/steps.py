"""Training steps with the paper head, on generated images that are already on the device.

  python -m benchmarks.steps networks    NIN and ResNet-18 with ILSVRC's 1,860 by 6,144 head, beside PyTorch
  python -m benchmarks.steps untuned     the layers that the commands choose beside XLA's own, at odd settings

The optimizer is SGD with momentum, and each case has its own process. `first_step_seconds` includes compiling.
"""

import functools
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from absl import flags

from benchmarks.processes import measure_json
from experiments._command import run
from hcn_jax.hierarchy import Hierarchy, ilsvrc

BATCH_SIZES = flags.DEFINE_list("batch_sizes", "32,256", "Images in a step of the ILSVRC networks.")
STEPS = flags.DEFINE_integer("steps", 3, "Steps to take the median of, after two others; for 2 s at least.")
TORCH_PYTHON = flags.DEFINE_string("torch_python", sys.executable, "A Python that has PyTorch.")

UNTUNED = (  # Backbone, batch, pixels, attributes, classes, cores.
    ("table1", 6, 32, 512, 100, None),
    ("table1", 50, 32, 2000, 1000, 1),
    ("table1", 20, 96, 100, 10, None),
    ("table1", 4, 224, 100, 10, None),
    ("small", 10, 200, 50, 10, None),
    ("speedy", 24, 48, 300, 100, None),
    ("nin", 2, 150, 300, 10, None),
    ("resnet18", 2, 64, 300, 10, None),
    ("resnet18", 6, 160, 300, 10, 1),
)
CASES = flags.DEFINE_list("cases", [str(row) for row in range(len(UNTUNED))], "The rows of UNTUNED to time.")


def time_step(architecture: str, batch: int, side: int, attributes: int, hierarchy: Hierarchy, plain: bool) -> dict:
    import jax
    import optax

    from hcn_jax.model import HCN
    from hcn_jax.model.backbones import build_backbone
    from hcn_jax.training.config import Config
    from hcn_jax.training.devices import AXIS, mapped_step, replicate, training_devices, training_network
    from hcn_jax.training.model import build_head
    from hcn_jax.training.step import TrainState, train_step

    head = build_head(Config(head="paper"), hierarchy, attributes)
    network = HCN(build_backbone(architecture, axis_name=AXIS), head) if plain else training_network(architecture, head)
    optimizer = optax.chain(optax.add_decayed_weights(1e-3), optax.sgd(1e-4, 0.9))
    devices, rng = training_devices(batch), np.random.default_rng(0)
    images = rng.random((batch // len(devices), side, side, 3), "f")
    labels = rng.integers(hierarchy.num_inner, hierarchy.num_nodes, len(images), np.int32)
    state = jax.jit(lambda x: TrainState.create(network.init(jax.random.key(0), x), optimizer))(images[:1])
    state, images, labels = replicate((state, images, labels), devices)
    step = functools.partial(train_step, network=network, optimizer=optimizer, axis_name=AXIS)
    step, seconds = mapped_step(step, network, devices), []
    while len(seconds) < 2 + STEPS.value or sum(seconds[2:]) < 2:
        began = time.perf_counter()
        state, _ = jax.block_until_ready(step(state, images, labels))
        seconds.append(time.perf_counter() - began)
    result = {"first_step_seconds": seconds[0], "images_per_second": batch / statistics.median(seconds[2:])}
    memory = devices[0].memory_stats()
    return result | ({"device_gb": memory["peak_bytes_in_use"] / 1e9} if memory else {})


def ours(title: str, *case: object, cores: int | None = None, **variables: str) -> float:
    pinned = ("taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores])))
    command = *pinned, sys.executable, "-m", "benchmarks.steps", f"--steps={STEPS.value}", "case", *case
    with tempfile.TemporaryDirectory() as cold:
        return measure_json(title, *command, JAX_COMPILATION_CACHE_DIR=cold, **variables)["images_per_second"]


def networks() -> None:
    peer = TORCH_PYTHON.value, Path(__file__).with_name("torch_networks.py"), "step"
    for name in ("nin", "resnet18"):
        for batch in BATCH_SIZES.value:
            title = f"{name}, batch {batch}"
            rate = ours(title, name, batch, 224, 6144, "ilsvrc", "tuned")
            theirs = measure_json(f"{title}, PyTorch", *peer, name, batch, STEPS.value)["images_per_second"]
            print(f"{title}: {rate / theirs:.2f} times PyTorch; the target is 1.5", flush=True)


def untuned() -> None:
    """Plain Flax runs both ways: as it comes, on one device, and on a device for each core."""
    for *case, cores in (UNTUNED[int(row)] for row in CASES.value):
        title = "{}, batch {}, {} px, {} attributes, {} classes, ".format(*case) + f"{cores or 'all'} cores"
        rate = ours(title, *case, "tuned", cores=cores)
        plain = ours(f"{title}, plain", *case, "plain", cores=cores, JAX_NUM_CPU_DEVICES="1")
        if cores != 1:
            plain = max(plain, ours(f"{title}, plain on each core", *case, "plain", cores=cores))
        print(f"{title}: {rate / plain:.2f} times plain Flax; the target is 1", flush=True)


def main(argv: list[str]) -> None:
    match argv[1:]:
        case ["networks"]:
            networks()
        case ["untuned"]:
            untuned()
        case ["case", architecture, batch, side, attributes, classes, layers]:
            flat = classes.isdigit() and Hierarchy.from_edges((str(leaf), "all") for leaf in range(int(classes)))
            sizes = map(int, (batch, side, attributes))
            print(json.dumps(time_step(architecture, *sizes, flat or ilsvrc(), layers == "plain")))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    run(main)

"""The training step of the ILSVRC networks beside PyTorch's, and how each head's step grows with the taxonomy.

  python -m benchmarks.steps networks [--batch_size=256] [--torch_python=PYTHON]
  python -m benchmarks.steps taxonomies [--nodes=200,2000,20000] [--num_attributes=6144]

Inputs are generated and already on the device, the optimizer is SGD with momentum, and each case has its own process.
"""

import functools
import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from absl import flags

from benchmarks.processes import measure_json
from experiments._command import run
from hcn_jax.hierarchy import Hierarchy, ilsvrc

BATCH_SIZE = flags.DEFINE_integer("batch_size", 256, "Images in a step.")
STEPS = flags.DEFINE_integer("steps", 10, "Steps to take the median of.")
NODES = flags.DEFINE_list("nodes", [200, 2000, 20000], "The sizes of the generated taxonomies.")
ATTRIBUTES = flags.DEFINE_integer("num_attributes", 6144, "D.")
TORCH_PYTHON = flags.DEFINE_string("torch_python", sys.executable, "A Python that has PyTorch.")


def time_step(architecture: str, head: str, hierarchy: Hierarchy) -> dict[str, float]:
    import jax
    import optax

    from hcn_jax.model import HCN
    from hcn_jax.model.backbones import build_backbone
    from hcn_jax.training.config import Config
    from hcn_jax.training.criteria import constrained
    from hcn_jax.training.devices import AXIS, replicate, training_devices, tuned_settings
    from hcn_jax.training.model import build_head
    from hcn_jax.training.step import TrainState, train_step

    backbone = build_backbone(architecture, axis_name=AXIS, **tuned_settings())
    network = HCN(backbone, build_head(Config(head=head), hierarchy, ATTRIBUTES.value))
    optimizer = optax.chain(optax.add_decayed_weights(1e-3), optax.sgd(1e-4, 0.9))
    optimizer = constrained(optimizer, 5) if head == "criteria" else optimizer
    devices, rng = training_devices(BATCH_SIZE.value), np.random.default_rng(0)
    share, shape = BATCH_SIZE.value // len(devices), (1, 1, 512) if architecture == "features" else (224, 224, 3)
    batch = rng.random((share, *shape), "f"), rng.integers(hierarchy.num_inner, hierarchy.num_nodes, share, np.int32)
    state = jax.jit(lambda x: TrainState.create(network.init(jax.random.key(0), x), optimizer))(batch[0][:1])
    state, batch = replicate((state, batch), devices)
    step = functools.partial(train_step, network=network, optimizer=optimizer, axis_name=AXIS)
    step, seconds = jax.pmap(step, AXIS, devices=devices, donate_argnums=0), []
    for _ in range(2 + STEPS.value):
        began = time.perf_counter()
        state, _ = jax.block_until_ready(step(state, *batch))
        seconds.append(time.perf_counter() - began)
    memory = devices[0].memory_stats() or {}
    result = {"step_seconds": statistics.median(seconds[2:]), "device_gb": memory.get("peak_bytes_in_use", 0) / 1e9}
    return result | {"images_per_second": BATCH_SIZE.value / result["step_seconds"]}


def main(argv: list[str]) -> None:
    settings = (f"--{flag.name}={flag.value}" for flag in (BATCH_SIZE, STEPS, ATTRIBUTES))
    case = sys.executable, "-m", "benchmarks.steps", *settings, "case"
    match argv[1:]:
        case ["networks"]:
            peer = TORCH_PYTHON.value, Path(__file__).with_name("torch_networks.py"), "step"
            for name in ("nin", "resnet18"):
                ours = measure_json(name, *case, name, "paper", "ilsvrc")
                theirs = measure_json(f"{name} in PyTorch", *peer, name, BATCH_SIZE.value, STEPS.value)
                print(f"{name}: {ours['images_per_second'] / theirs['images_per_second']:.2f} times PyTorch")
        case ["taxonomies"]:
            for head in ("paper", "criteria"):
                for nodes in NODES.value:
                    measure_json(f"{head} head, {nodes} nodes", *case, "features", head, nodes)
        case ["case", architecture, head, "ilsvrc"]:
            print(json.dumps(time_step(architecture, head, ilsvrc())))
        case ["case", architecture, head, nodes]:
            tree = Hierarchy.from_edges((str(node), str((node - 1) // 5)) for node in range(1, int(nodes)))
            print(json.dumps(time_step(architecture, head, tree)))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    run(main)

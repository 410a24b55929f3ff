"""The tests and the training benchmarks, on whatever accelerator JAX finds.

  python -m benchmarks.accelerator --data_dir=DIR [--torch_python=PYTHON] [--parts=tests,steps,cifar100]

DIR holds cifar-100-binary.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags

from benchmarks.processes import measure_json, measure_training

DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder that holds cifar-100-binary.", required=True)
TORCH_PYTHON = flags.DEFINE_string("torch_python", sys.executable, "A Python that has PyTorch.")
PARTS = flags.DEFINE_list("parts", ["tests", "steps", "cifar100"], "What to run.")


def speedy_in_pytorch() -> None:
    """Hands the peer the same images, recipe and whitening."""
    from hcn_jax.model.backbones.speedy import whitening
    from hcn_jax.training.config import configure, ramp_sizes
    from hcn_jax.training.inputs import hold_out, load_dataset
    from hcn_jax.training.recipes import RECIPES

    config = configure("cifar100", backbone="speedy", data_dir=DATA_DIR.value)
    dataset = load_dataset(config)
    train, test, hierarchy = hold_out(dataset, config)[0], dataset.test, dataset.hierarchy
    arrays = {"train": train.images, "train_nodes": train.labels, "test": test.images, "test_nodes": test.labels}
    arrays |= {"H": hierarchy.matrix, "inner": hierarchy.num_inner, "whitening": whitening()}
    arrays |= {"batch_size": config.batch_size, "ramp": config.ramp, "sizes": (*ramp_sizes(32), 32)}
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **arrays, recipe=json.dumps(RECIPES["speedy"]._asdict() | {"smoothing": config.smoothing}))
        peer = TORCH_PYTHON.value, Path(__file__).with_name("torch_networks.py"), "speedy", file.name, config.epochs
        measure_json("speedy in PyTorch", *peer)
        measure_json("speedy in PyTorch, compiled", *peer, "compile")


def main(_: list[str]) -> None:
    subprocess.run(
        [sys.executable, "-c", "import jax; print(jax.__version__, jax.devices()[0].device_kind)"], check=True
    )
    if "tests" in PARTS.value:
        subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "not hub and not cpu"], check=True)
    if "steps" in PARTS.value:
        command = [
            sys.executable,
            "-m",
            "benchmarks.steps",
            "networks",
            "--steps=10",
            f"--torch_python={TORCH_PYTHON.value}",
        ]
        subprocess.run(command, check=True)
    if "cifar100" in PARTS.value:
        for options in (["--backbone=table1"], ["--backbone=speedy"], ["--backbone=speedy", "--head=criteria"]):
            measure_training(" ".join(options), "--dataset=cifar100", f"--data_dir={DATA_DIR.value}", *options)
        speedy_in_pytorch()


if __name__ == "__main__":
    app.run(main)

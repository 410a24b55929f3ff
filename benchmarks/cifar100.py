"""The default CIFAR-100 command beside a PyTorch yardstick: whole processes, one after another, on the same cores.

  python -m benchmarks.cifar100 --data_dir=DIR --yardstick=torch_hcn.py --torch_python=PYTHON

DIR holds cifar-100-binary. The yardstick script takes `steps` and prints its images a second, or `train DIR EPOCHS`
and prints its top-1, as JSON. Both sides get the same allocator settings, and ours starts with nothing compiled.
"""

import statistics
import sys

from absl import app, flags

from benchmarks.processes import measure_json, measure_training

DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder that holds cifar-100-binary.", required=True)
YARDSTICK = flags.DEFINE_string("yardstick", None, "The PyTorch script. Without it, only our side is measured.")
TORCH_PYTHON = flags.DEFINE_string("torch_python", sys.executable, "A Python that has PyTorch.")
YARDSTICK_EPOCHS = flags.DEFINE_integer("yardstick_epochs", 7, "If these fall short of 55.5%, the ratio is cautious.")
SEEDS = flags.DEFINE_integer("seeds", 3, "The number of our runs.")
WARM = flags.DEFINE_bool("warm", False, "Repeat each of our runs with what it compiled.")


def main(_: list[str]) -> None:
    data = "--dataset=cifar100", f"--data_dir={DATA_DIR.value}"
    measure_training("the generated demo, with Table 1's network", "--backbone=table1", "--head=paper", warm_too=True)
    runs = [
        measure_training(f"seed {seed}", *data, f"--seed={seed}", warm_too=WARM.value) for seed in range(SEEDS.value)
    ]
    mean = {name: statistics.mean(run[name] for run in runs) for name in runs[0]}
    rows = [
        ("top-1", mean["top1"], ">= 0.555"),
        ("top-5", mean["top5"], ">= 0.842"),
        ("peak memory, GB", max(run["peak_gb"] for run in runs), "< 3"),
    ]
    if YARDSTICK.value:
        script = TORCH_PYTHON.value, YARDSTICK.value
        steps = measure_json("yardstick steps", *script, "steps")
        whole = measure_json("yardstick training", *script, "train", DATA_DIR.value, YARDSTICK_EPOCHS.value)
        rows += [
            ("throughput over the yardstick's", mean["images_per_second"] / steps["images_per_second"], ">= 2"),
            ("time over the yardstick's", mean["seconds"] / whole["seconds"], "<= 0.33"),
        ]
    for name, value, target in rows:
        print(f"{name:<34}{value:8.4f}   target {target}")


if __name__ == "__main__":
    app.run(main)

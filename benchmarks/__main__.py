"""Times everything that a user waits for, beside its peer. docs/benchmarks.md has the results.

  python -m benchmarks --data_dir=DATA --photos=FOLDER --workdir=RUN --torch_python=PYTHON \\
      --yardstick=torch_hcn.py --attributes=DATA --adelie="PYTHON adelie_groups.py" [--parts=steps,features]

Each part is a script in this folder, whose own --help says more.
"""

import subprocess
import sys

from absl import app, flags

FLAGS = flags.FLAGS
flags.DEFINE_string("data_dir", None, "The folder that holds cifar-100-binary.")
flags.DEFINE_string("photos", None, "A folder of at least 256 JPEGs.")
flags.DEFINE_string("workdir", None, "A finished run to predict with.")
flags.DEFINE_string("torch_python", None, "A Python with torch, transformers and timm.")
flags.DEFINE_string("yardstick", None, "Table 1's network in PyTorch.")
flags.DEFINE_string("attributes", None, "The folder that holds awa/ and cub/.")
flags.DEFINE_string("adelie", None, "The command that solves a problem file with adelie.")
flags.DEFINE_integer("seeds", None, "The number of runs on CIFAR-100.")

PARTS = {  # The script with its arguments, and which of its flags takes which of ours.
    "cifar100": ("cifar100", {name: name for name in ("data_dir", "yardstick", "torch_python", "seeds")}),
    "steps": ("steps networks", {"torch_python": "torch_python"}),
    "untuned": ("steps untuned", {}),
    "features": ("features", {"images": "photos", "torch_python": "torch_python"}),
    "path": ("sparsity --cases=path", {"data": "attributes", "baseline": "adelie"}),
    "commands": ("commands", {"workdir": "workdir", "images": "photos"}),
    "images": ("scaling images", {}),
    "classes": ("scaling classes", {}),
    "taxonomy": ("scaling taxonomy", {}),
}
flags.DEFINE_list("parts", list(PARTS), "What to time.")
flags.register_validator("parts", lambda parts: set(parts) <= set(PARTS), f"The parts are {', '.join(PARTS)}.")


def main(_: list[str]) -> None:
    failed = []
    for part in FLAGS.parts:
        command, names = PARTS[part]
        given = [f"--{theirs}={FLAGS[ours].value}" for theirs, ours in names.items() if FLAGS[ours].value]
        print(f"\n== {part}", flush=True)
        if subprocess.call([sys.executable, "-m", *f"benchmarks.{command}".split(), *given]):
            failed.append(part)
    sys.exit(f"These parts failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    app.run(main)

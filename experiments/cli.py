"""`hcn COMMAND`: runs the script in this package that does the work."""

import runpy
import sys

from hcn_jax.errors import suggest

COMMANDS = {
    "train": ("train_hcn", "train a model on the demo, CIFAR-100, ILSVRC or your own photos"),
    "predict": ("predict", "classify images, with the evidence for each answer"),
    "report": ("report", "write report.html, the page that shows the criteria"),
    "name": ("name", "propose a name for each attribute"),
    "edit": ("edit", "rename, remove or add attributes, into a new run"),
    "evaluate": ("evaluate", "score a model and its criteria on held-out images"),
    "hierarchy": ("hierarchy", "show how a taxonomy file is understood"),
    "attributes": ("train_attributes", "learn named attributes with structured sparsity"),
}


def main() -> None:
    command = sys.argv.pop(1) if len(sys.argv) > 1 else "--help"
    if command in ("--help", "-h", "help"):
        lines = (f"  {name:<12}{purpose}" for name, (_, purpose) in COMMANDS.items())
        print("usage: hcn COMMAND [--help] [FLAGS]", "", *lines, sep="\n")
    elif command in COMMANDS:
        runpy.run_module(f"experiments.{COMMANDS[command][0]}", run_name="__main__", alter_sys=True)
    else:
        sys.exit(f"error: hcn has no command {command!r}; `hcn --help` lists them.{suggest(command, COMMANDS)}")

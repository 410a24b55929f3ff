"""The rules that hold for the package as a whole."""

import ast
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = """errors files tables compiling hierarchy sparsity model data training attributes explain report
editing naming workflow __init__"""


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    rank = LAYERS.split().index
    for path in (ROOT / "hcn_jax").rglob("*.py"):
        own = Path(path.relative_to(ROOT).parts[1]).stem
        for package, layer, *_ in (f"{module}.".split(".") for module in imported_modules(path)):
            assert package not in ("experiments", "benchmarks"), path
            assert package != "hcn_jax" or rank(layer) <= rank(own), f"{path} imports {layer}"


def test_importing_the_library_changes_nothing_global():
    script = """
import os, sys, jax
settings = lambda: (dict(os.environ), dict(jax.config.values))
before = settings()
import hcn_jax.model, hcn_jax.sparsity, hcn_jax.training.step, hcn_jax.explain.prediction
assert all(now[name] == value for then, now in zip(before, settings()) for name, value in then.items())
assert not jax._src.xla_bridge.backends_are_initialized()
assert not {"tensorflow_datasets", "grain", "huggingface_hub", "orbax.checkpoint"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


def test_the_research_example_learns():
    example, names = re.findall(r"```python\n(.*?)```", (ROOT / "docs/research.md").read_text(), re.S)[0], {}
    exec(example, names)
    before, _ = names["loss"](names["params"], names["images"], names["labels"])
    stepped = names["jax"].tree.map(lambda p, g: p - 0.1 * g, names["params"], names["gradients"])
    assert names["loss"](stepped, names["images"], names["labels"])[0] < before

"""The run folder.

run.json            the format version, the configuration, the hierarchy and a fingerprint of the data
model.safetensors   the finished model: its variables, with its architecture and extras as metadata
metrics.json        scores on held-out images
history.json        the training curves; logs/ has them for TensorBoard
checkpoints/        Orbax checkpoints, one folder for each stage of training
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from hcn_jax.errors import InputError
from hcn_jax.files import read_json, replacing, write_json
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.training.config import Config
from hcn_jax.training.model import Model

FORMAT = 1
_LOCK = ".lock"
_LOCATIONS = ("dataset", "data_dir", "hierarchy")  # Data may move; its fingerprint says whether it is the same.


@contextmanager
def locked(workdir: Path) -> Iterator[None]:
    """Keeps other jobs from writing to `workdir`. The lock ends with the process, however that ends."""
    workdir.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(workdir / _LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another process is writing to {workdir}. Wait, or choose another --workdir.") from None
    try:
        yield
    finally:
        lock.release()


def check(workdir: Path, config: Config, fingerprint: str) -> None:
    """Refuses a `workdir` that is not new, empty, or this same run's."""
    advice = "Choose another --workdir, or delete that one."
    if (workdir / "run.json").exists():
        stored = read_description(workdir)
        before, now = asdict(Config(**stored["config"])), asdict(config)
        changes = [f"{name} is {before[name]}, not {now[name]}" for name in now if before[name] != now[name]]
        changes = [change for change in changes if change.split()[0] not in _LOCATIONS]
        if stored["fingerprint"] != fingerprint:
            changes.append("its images, labels or hierarchy differ")
        if changes:
            raise InputError(f"{workdir} holds a different run: {'; '.join(changes)}. {advice}")
    elif any(not path.name.startswith(".") for path in workdir.glob("*")):
        raise InputError(f"{workdir} holds other files. Choose a new or empty folder as --workdir.")


def claim(workdir: Path, config: Config, hierarchy: Hierarchy, fingerprint: str) -> None:
    """Makes `workdir` this run's folder, if `check` allows it."""
    check(workdir, config, fingerprint)
    description = {"config": asdict(config), "hierarchy": hierarchy.to_json(), "fingerprint": fingerprint}
    write_json(workdir / "run.json", {"format": FORMAT, **description})


def read_description(workdir: Path) -> dict[str, Any]:
    """The content of run.json."""
    path = workdir / "run.json"
    if not path.is_file():
        raise InputError(f"{workdir} is not a run folder: it has no run.json. Give the --workdir of `hcn train`.")
    description = read_json(path)
    if not isinstance(description, dict) or not isinstance(description.get("format"), int):
        raise InputError(f"{path} was not written by hcn_jax. Choose another --workdir.")
    if description["format"] > FORMAT:
        found = description["format"]
        raise InputError(f"{workdir} has run format {found}, and this hcn_jax reads up to {FORMAT}. Upgrade hcn_jax.")
    return description


def is_finished(workdir: Path) -> bool:
    return (workdir / "model.safetensors").exists()


def save_model(workdir: Path, model: Model) -> None:
    """Stores the model's variables and extras, at once, in a claimed folder."""
    flat = traverse_util.flatten_dict(model.variables, sep="/")
    tensors = {name: np.asarray(array, order="C") for name, array in flat.items()}
    metadata = {"architecture": model.architecture, "extras": json.dumps(model.extras)}
    with replacing(workdir / "model.safetensors") as scratch:
        scratch.write_bytes(safetensors.numpy.save(tensors, metadata))


def load(workdir: str | Path) -> Model:
    """The finished model of a run. It needs neither the training data nor the network."""
    workdir = Path(workdir)
    description = read_description(workdir)
    if not is_finished(workdir):
        raise InputError(f"The run in {workdir} has not finished. Repeat its `hcn train` command to resume it.")
    path = workdir / "model.safetensors"
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names, metadata = file.keys(), file.metadata()
            tensors = {name: file.get_tensor(name) for name in names}
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged ({error}). Copy it again, or delete it and resume the run.") from error
    return Model(
        Config(**description["config"]),
        Hierarchy.from_json(description["hierarchy"]),
        metadata["architecture"],
        traverse_util.unflatten_dict(tensors, sep="/"),
        json.loads(metadata["extras"]),
    )


def read_metrics(workdir: Path) -> dict[str, Any]:
    """metrics.json, or nothing where the run has none."""
    return read_json(workdir / "metrics.json") if (workdir / "metrics.json").exists() else {}


def read_history(workdir: Path) -> list[dict[str, Any]]:
    """The training curves: records of `stage`, `step`, `loss` and the loss's terms."""
    return read_json(workdir / "history.json") if (workdir / "history.json").exists() else []

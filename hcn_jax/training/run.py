"""The run folder.

run.json            the format version, the configuration, the hierarchy and a fingerprint of the data
model.safetensors   the finished model: its variables, with its architecture and extras as metadata
metrics.json        scores on held-out images
history.json        the training curves; logs/ has them for TensorBoard
checkpoints/        a folder of Orbax checkpoints for each stage of descent, and the result of each other stage
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from hcn_jax.errors import InputError
from hcn_jax.files import read_json, replacing, write_json
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.training.config import Config
from hcn_jax.training.model import Model, Variables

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
        changed = [name for name in now if before[name] != now[name] and name not in _LOCATIONS]
        changes = [f"{name} is {before[name]}, not {now[name]}" for name in changed]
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
    try:
        (
            Config(**description["config"]),
            Hierarchy.from_json(description["hierarchy"]).depths,
            description["fingerprint"],
        )
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} was changed, or is from a later release ({error!r}). Copy it again.") from error
    return description


def is_finished(workdir: Path) -> bool:
    return (workdir / "model.safetensors").exists()


def save_model(workdir: Path, model: Model) -> None:
    """Stores the model's variables and extras, at once, in a claimed folder."""
    metadata = {"architecture": model.architecture, "extras": json.dumps(model.extras)}
    _write_tensors(workdir / "model.safetensors", model.variables, metadata)


def load(workdir: str | Path) -> Model:
    """The finished model of a run. It needs neither the training data nor the network."""
    workdir = Path(workdir)
    description = read_description(workdir)
    if not is_finished(workdir):
        raise InputError(f"The run in {workdir} has not finished. Repeat its `hcn train` command to resume it.")
    variables, (architecture, extras) = _read_tensors(workdir / "model.safetensors", "architecture", "extras")
    config, hierarchy = Config(**description["config"]), Hierarchy.from_json(description["hierarchy"])
    head = variables["params"]["head"]
    if len(head["criteria"]) != hierarchy.num_nodes or ("weights" in head) != (config.head == "paper"):
        raise InputError(f"The model.safetensors and run.json in {workdir} are from different runs. Copy both again.")
    return Model(config, hierarchy, architecture, variables, json.loads(extras))


def once(workdir: Path, stage: str, compute: Callable[[], tuple[Variables, Any]]) -> tuple[Variables, Any]:
    """The arrays and the JSON value that a stage without checkpoints computes, kept for a run that resumes."""
    path = workdir / "checkpoints" / f"{stage}.safetensors"
    if path.exists():
        variables, (notes,) = _read_tensors(path, "notes")
        return variables, json.loads(notes)
    variables, notes = compute()
    if jax.process_index() == 0:
        _write_tensors(path, variables, {"notes": json.dumps(notes)})
    return variables, notes


def read_metrics(workdir: Path) -> dict[str, Any]:
    """metrics.json, or nothing where the run has none."""
    return _read_optional(workdir / "metrics.json", dict)


def read_history(workdir: Path) -> list[dict[str, Any]]:
    """The training curves: records of `stage`, `step`, `loss` and the loss's terms."""
    return _read_optional(workdir / "history.json", list)


def _read_optional(path: Path, kind: type) -> Any:
    if not isinstance(value := read_json(path) if path.exists() else kind(), kind):
        raise InputError(f"{path} was not written by hcn_jax. Copy it again, or delete it.")
    return value


def _write_tensors(path: Path, variables: Variables, metadata: dict[str, str]) -> None:
    flat = traverse_util.flatten_dict(variables, sep="/")
    tensors = {name: np.asarray(array, order="C") for name, array in flat.items()}
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(tensors, metadata))


def _read_tensors(path: Path, *fields: str) -> tuple[Variables, list[str]]:
    """The nested arrays, and these fields of the metadata."""
    advice = "Copy it again, or delete it and resume the run."
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names, metadata = file.keys(), file.metadata() or {}
            if not metadata.keys() >= set(fields):
                raise InputError(f"{path} was not written by hcn_jax. {advice}")
            tensors = {name: file.get_tensor(name) for name in names}
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged ({error}). {advice}") from error
    return traverse_util.unflatten_dict(tensors, sep="/"), [metadata[field] for field in fields]

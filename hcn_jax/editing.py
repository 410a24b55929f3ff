"""A whole edit: from a run and an edits file to a new run, with its scores and its report."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hcn_jax.errors import InputError
from hcn_jax.explain.criteria import sentence
from hcn_jax.explain.evaluation import activations_if_few, evaluate
from hcn_jax.explain.feedback.apply import apply_plan
from hcn_jax.explain.feedback.edits import read_edits
from hcn_jax.explain.feedback.plan import Plan
from hcn_jax.files import replacing, write_json
from hcn_jax.report import write_report
from hcn_jax.tables import printable
from hcn_jax.training import run
from hcn_jax.training.inputs import reload_dataset
from hcn_jax.training.model import Model


class Scored(NamedTuple):
    """A model and its `evaluate` on the held-out images."""

    model: Model
    metrics: dict[str, Any]


def edit(workdir: str | Path, edits: str | Path, output: str | Path) -> tuple[Scored, Scored]:
    """Does what `hcn edit` does, and returns the model before and after. `workdir` is only read."""
    workdir, output, rows = Path(workdir), Path(output), read_edits(edits)
    model = run.load(workdir)
    plan = Plan.of(model, rows)
    with _new_folder(output) as folder:
        dataset = reload_dataset(workdir, model.hierarchy)
        edited = apply_plan(plan, dataset)
        log = [*model.extras.get("edits", []), *(row.cells for row in rows)]
        edited = replace(edited, extras=edited.extras | {"edits": log})

        activations = activations_if_few(edited, dataset.test)
        old = activations and activations._replace(values=activations.values[:, : model.num_attributes])
        before = evaluate(model, dataset.test, old)
        after = evaluate(edited, dataset.test, activations)
        run.claim(folder, edited.config, edited.hierarchy, run.read_description(workdir)["fingerprint"])
        run.save_model(folder, edited)
        write_json(folder / "metrics.json", run.read_metrics(workdir) | after)
        write_json(folder / "history.json", run.read_history(workdir))
        write_report(folder, edited, dataset.test, activations)
    return Scored(model, before), Scored(edited, after)


@contextmanager
def _new_folder(path: Path) -> Iterator[Path]:
    """Yields a scratch folder that becomes `path` once it is complete, so that half an edit never passes for a run."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists already, and an edit never overwrites. Choose a new folder as --output.")
    with replacing(path.resolve()) as folder:
        folder.mkdir()
        yield folder


def summary(before: Scored, after: Scored, limit: int = 15) -> str:
    """The definitions that changed, then accuracy and recall before and after, as lines for people."""
    old, new = before.model, after.model
    hierarchy, names = new.hierarchy, new.hierarchy.names

    def uses(model: Model) -> np.ndarray:
        weights = model.criteria if model.config.head == "criteria" else model.weights.T
        return np.pad(weights != 0, ((0, 0), (0, new.num_attributes - model.num_attributes)))

    changed = np.flatnonzero((uses(old) != uses(new)).any(1)).tolist()
    renamed = [int(key) for key, name in new.extras["names"].items() if name != old.extras.get("names", {}).get(key)]
    lines = [f"#{attribute} is now {new.extras['names'][str(attribute)]['name']}" for attribute in renamed]
    if new.config.head == "criteria":
        for node in changed[:limit]:
            lines += [f"before: {sentence(old, node)}", f"after:  {sentence(new, node)}"]
    if len(changed) > limit or (changed and new.config.head == "paper"):
        lines.append(f"Classes with added or removed weights: {len(changed):,}")

    recall = {name: (value, after.metrics["recall"][name]) for name, value in before.metrics["recall"].items()}
    ancestors, heirs = hierarchy.pairs
    touched = {names[heir] for heir in heirs[np.isin(ancestors, changed)]}
    moved = [name for name, (first, second) in recall.items() if name in touched or first != second]
    moved.sort(key=lambda name: (name not in touched, -abs(recall[name][1] - recall[name][0])))
    table = [
        (f"Accuracy on {after.metrics['images']:,} held-out images", before.metrics["top1"], after.metrics["top1"])
    ]
    table += [(f"Recall of {hierarchy.titles[hierarchy.index(name)]}", *recall[name]) for name in moved[:limit]]
    lines += ["", " before    after", *(f"{first:7.1%}  {second:7.1%}  {title}" for title, first, second in table)]
    if moved[limit:]:
        lines.append(f"metrics.json has the recall of {len(moved) - limit:,} more classes that may have changed.")
    return "\n".join(map(printable, lines))

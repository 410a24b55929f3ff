"""A whole run: read the data, train, calibrate, evaluate and write the report."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import jax

from hcn_jax.data.labelled import relabel, with_induced_hierarchy
from hcn_jax.explain.calibration import calibrate
from hcn_jax.explain.evaluation import activations_if_few, evaluate
from hcn_jax.files import write_json
from hcn_jax.report import write_report
from hcn_jax.training import pipeline, run
from hcn_jax.training.config import Config
from hcn_jax.training.inputs import fingerprint, hold_out, load_dataset
from hcn_jax.training.model import Model


def train(config: Config, workdir: str | Path) -> Model:
    """Runs, or resumes, everything that `hcn train` does. Of several processes, the first writes the run folder."""
    workdir, writes = Path(workdir), jax.process_index() == 0
    dataset = load_dataset(config)
    with run.locked(workdir) if writes else nullcontext():
        digest = fingerprint(dataset, config)
        run.check(workdir, config, digest)
        if run.is_finished(workdir):
            model = run.load(workdir)
        else:
            model = pipeline.starting_point(config, dataset.hierarchy)
            if config.pretrained and config.hierarchy is None and dataset.hierarchy.num_inner == 1:
                dataset = with_induced_hierarchy(dataset, pipeline.class_means(model, dataset))
                model = replace(model, hierarchy=dataset.hierarchy)
        if writes:
            run.claim(workdir, config, model.hierarchy, digest)
        if not run.is_finished(workdir):
            fitted, validation = hold_out(dataset, config)
            model, outcome = pipeline.fit(model, fitted, workdir)
            model = calibrate(replace(model, extras={"images_per_second": outcome.images_per_second}), validation)
            if writes:
                write_json(workdir / "history.json", outcome.history)
                run.save_model(workdir, model)
        if writes and not all((workdir / name).exists() for name in ("metrics.json", "report.html")):
            test = relabel(dataset, model.hierarchy).test
            activations = activations_if_few(model, test)
            speed = {"images_per_second": model.extras["images_per_second"]}
            write_json(workdir / "metrics.json", evaluate(model, test, activations) | speed)
            write_report(workdir, model, test, activations)
    return model

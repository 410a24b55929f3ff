"""The criteria head at several k, beside the paper's head and a linear probe, all on the same frozen features.

usage: python -m benchmarks.criteria --dataset=FOLDER [--hierarchy=FILE] [--parts=CUB_200_2011] [--ks=1,2,3,5,10]

Every row is fitted on the images that `hcn train` fits, with its defaults, and scored on its held-out ones.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from absl import flags

from experiments._command import run

DATASET = flags.DEFINE_string("dataset", None, "As for `hcn train`.", required=True)
DATA_DIR = flags.DEFINE_string("data_dir", None, "As for `hcn train`.")
FIRST = flags.DEFINE_integer("first", None, "Use only this many training images, to save computing features.")
HIERARCHY = flags.DEFINE_string("hierarchy", None, "As for `hcn train`.")
BACKBONE = flags.DEFINE_string("backbone", None, "A pretrained backbone, as for `hcn train`.")
PARTS = flags.DEFINE_string("parts", None, "As for `hcn evaluate`.")
KS = flags.DEFINE_list("ks", "1,2,3,5,10", "The values of k.")
SEEDS = flags.DEFINE_list("seeds", "0", "A row for each of these seeds.")
DENSE = flags.DEFINE_list("dense", "paper,probe", "The dense heads to compare with.")

COLUMNS = [
    *("top1", "criteria_top1", "random_top1", "presence_leaves", "presence_inner", "part_purity", "sharing"),
    *("coverage", "attributes_in_use", "duplicates", "hierarchical_f1", "mistake_severity", "cpu_seconds"),
]


def show(title, metrics):
    def cell(value):
        return f"{value:.3f}" if isinstance(value, float) else "" if value is None else str(value)

    print("|", " | ".join([title, *(cell(metrics.get(column)) for column in COLUMNS)]), "|", flush=True)


def probe(model, fitted, validation, test):
    """Top-1 of a linear discriminant of the mean of each feature map, with its shrinkage chosen on `validation`."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    def means(split):
        features = model.feature_maps(split.images)
        batches = np.array_split(np.arange(len(split)), 1 + len(split) // 64)
        return np.concatenate([features[rows].mean((1, 2), dtype=np.float32) for rows in batches]), split.labels

    fitted, validation, test = map(means, (fitted, validation, test))
    probes = [LinearDiscriminantAnalysis(solver="lsqr", shrinkage=amount) for amount in (0.01, 0.1, 0.3, 0.6)]
    return max((probe.fit(*fitted) for probe in probes), key=lambda probe: probe.score(*validation)).score(*test)


def main(argv):
    from hcn_jax.explain.evaluation import evaluate, read_parts
    from hcn_jax.training import pipeline
    from hcn_jax.training.config import configure
    from hcn_jax.training.inputs import hold_out, load_dataset

    show("head", dict(zip(COLUMNS, COLUMNS)))
    for seed in map(int, SEEDS.value):
        common = {"dataset": DATASET.value, "hierarchy": HIERARCHY.value, "backbone": BACKBONE.value, "seed": seed}
        config = configure(**common, data_dir=DATA_DIR.value)
        dataset = load_dataset(config)
        dataset = replace(dataset, train=dataset.train.take(np.arange(len(dataset.train))[: FIRST.value]))
        fitted, validation = hold_out(dataset, config)
        parts = read_parts(Path(PARTS.value), dataset.test) if PARTS.value else None
        heads = {f"criteria, k={k}": {"head": "criteria", "k": int(k)} for k in KS.value}
        if "paper" in DENSE.value:
            heads["paper"] = {"head": "paper"}
        for title, settings in heads.items():
            model = pipeline.starting_point(configure(**common, **settings), dataset.hierarchy)
            model.feature_maps(fitted.images)  # Fills the cache, so that the time is the head's alone.
            began = time.process_time()
            with tempfile.TemporaryDirectory() as workdir:
                model, _ = pipeline.fit(model, fitted, Path(workdir))
            seconds = round(time.process_time() - began)
            metrics = evaluate(model, dataset.test, parts=parts)
            show(f"{title}, seed {seed}", metrics | {"duplicates": len(metrics["duplicates"]), "cpu_seconds": seconds})
        if "probe" in DENSE.value:
            model = pipeline.starting_point(config, dataset.hierarchy)
            show(f"linear probe, seed {seed}", {"top1": probe(model, fitted, validation, dataset.test)})


if __name__ == "__main__":
    run(main)

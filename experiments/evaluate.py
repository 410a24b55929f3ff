"""Scores a model and its criteria on its run's held-out images.

usage: hcn evaluate --workdir=RUN [--parts=CUB_200_2011] [--json]
"""

import json
from pathlib import Path

from absl import flags

from experiments._command import refuse_arguments, run

WORKDIR = flags.DEFINE_string("workdir", None, "The run folder of the model.", required=True)
PARTS = flags.DEFINE_string("parts", None, "Part annotations laid out as CUB_200_2011, to measure part purity.")
JSON = flags.DEFINE_bool("json", False, "Print every measure as JSON, with each class's recall.")


def main(argv: list[str]) -> None:
    refuse_arguments(argv, "hcn evaluate --workdir=RUN")

    from hcn_jax.explain.evaluation import evaluate, read_parts, summary
    from hcn_jax.training.inputs import reload_dataset
    from hcn_jax.training.run import load

    model = load(WORKDIR.value)
    split = reload_dataset(WORKDIR.value, model.hierarchy).test
    metrics = evaluate(model, split, parts=read_parts(Path(PARTS.value), split) if PARTS.value else None)
    print(json.dumps(metrics, indent=1) if JSON.value else summary(metrics))


if __name__ == "__main__":
    run(main)

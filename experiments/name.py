"""Proposes a name for each attribute, stores the names in the run, and writes its report again.

usage: hcn name --workdir=RUN [--words=words.txt | --labels=labels.csv]

Proposed names are marked with * as model-labelled. A name that a person set with `hcn edit` is never changed.
"""

from pathlib import Path

from absl import flags

from experiments._command import refuse_arguments, run
from hcn_jax.tables import printable

WORKDIR = flags.DEFINE_string("workdir", None, "The run folder of the model.", required=True)
WORDS = flags.DEFINE_string("words", None, "Your phrases, one on each line, in place of the built-in vocabulary.")
LABELS = flags.DEFINE_string("labels", None, "A table with a column `file` and a column of 1 and 0 for each label.")
DATA_DIR = flags.DEFINE_string("data_dir", None, "The folder of the images in --labels; by default the table's own.")
CLIP = flags.DEFINE_string("clip", None, "An OpenCLIP model's Hugging Face name or folder; by default CLIP ViT-B/32.")


def main(argv: list[str]) -> None:
    refuse_arguments(argv, "hcn name --workdir=RUN")

    from hcn_jax.explain.criteria import attribute_name, attributes_in_use, criteria_text
    from hcn_jax.naming import name

    model = name(WORKDIR.value, words=WORDS.value, labels=LABELS.value, data_dir=DATA_DIR.value, clip=CLIP.value)
    named = [attribute_name(model, attribute) is not None for attribute in attributes_in_use(model)]
    print(criteria_text(model))
    print(f"\n{sum(named)} of {len(named)} attributes have a name; one without a clear match keeps its number.")
    print(printable(f"report: {Path(WORKDIR.value) / 'report.html'}"))


if __name__ == "__main__":
    run(main)

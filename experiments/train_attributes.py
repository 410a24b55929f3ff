"""Learns named attributes that resist sharing features with their correlates (Jayaraman, Sha and Grauman 2014).

usage: hcn attributes --workdir=RUN --dataset=cub|awa|apy --data_dir=FOLDER [--splits=5]
       hcn attributes --workdir=RUN --dataset=labels.csv --groups=groups.csv [--features=FILE]
       hcn attributes --workdir=RUN --predictions=out.csv IMAGE_OR_FOLDER... | FEATURES
"""

from pathlib import Path
from typing import Any

from absl import flags

from experiments._command import run
from hcn_jax.errors import InputError
from hcn_jax.tables import printable, write_csv

FLAGS = flags.FLAGS
flags.DEFINE_string("workdir", None, "The folder for the model, the results and the figures.", required=True)
flags.DEFINE_string("dataset", None, "cub, awa, apy, or your own table of labels with a column for each attribute.")
flags.DEFINE_string("data_dir", None, "Where the dataset is unpacked, or where your table's images are.")
flags.DEFINE_string("groups", None, "A table of attribute and group, or JSON or YAML with each group's members.")
flags.DEFINE_string("features", None, "An npy, npz or table file to learn from in place of photos.")
flags.DEFINE_string("parts", None, "A table of file, part, x and y: describe your photos at these parts.")
flags.DEFINE_string("hierarchy", None, "A taxonomy of the classes, to score the discovery of their families.")
flags.DEFINE_string("descriptor", "histograms", "histograms, or a pretrained backbone such as dinov2-small.")
flags.DEFINE_bool("pyramid", False, "Describe CUB in pyramid cells, so that the model needs no part locations.")
flags.DEFINE_bool("common_pose", False, "As the paper does, keep only CUB's most common set of visible parts.")
flags.DEFINE_enum(
    "method", "proposed", ["proposed", "standard", "classwise", "lasso", "all-sharing"], "The method that is saved."
)
flags.DEFINE_integer("splits", 1, "Compare the methods on this many random splits.", lower_bound=0)
flags.DEFINE_bool("all_methods", True, "Compare all five methods; otherwise only standard and proposed.")
flags.DEFINE_integer("seed", 0, "Chooses the splits.", lower_bound=0, upper_bound=2**31)
flags.DEFINE_string("predictions", None, "Apply the saved model to the arguments, and write this .csv file.")


def main(argv: list[str]) -> None:
    if argv[1:] or FLAGS.predictions:
        predict(list(map(Path, argv[1:])))
    elif FLAGS.dataset:
        train()
    else:
        raise InputError("Give --dataset to train a model, or --predictions and some inputs to apply one.")


def train() -> None:
    from hcn_jax.attributes.study import MODEL_FILE, Study, run_study

    paths: dict[str, Any] = {name: path(name) for name in ("data_dir", "groups", "features", "parts", "hierarchy")}
    names = ("descriptor", "pyramid", "common_pose", "method", "splits", "all_methods", "seed")
    options: dict[str, Any] = {name: FLAGS[name].value for name in names}
    workdir = Path(FLAGS.workdir).expanduser()
    print(run_study(Study(FLAGS.dataset, **paths, **options), workdir))
    print(printable(f"Saved the {FLAGS.method} model, fitted on every example, as {workdir / MODEL_FILE}."))


def predict(inputs: list[Path]) -> None:
    output, parts = path("predictions"), path("parts")
    if FLAGS.dataset or not (inputs and output and output.suffix.lower() == ".csv"):
        raise InputError("To apply a model, give --predictions=FILE.csv and images or features, and no --dataset.")
    if output.resolve() in [given.resolve() for given in (*inputs, parts) if given]:
        raise InputError(f"--predictions would overwrite the input {output}. Choose another name.")

    from hcn_jax.attributes.study import apply_model

    examples, attributes, probabilities = apply_model(Path(FLAGS.workdir).expanduser(), inputs, parts)
    rows = ([name, *row] for name, row in zip(examples, probabilities.astype(float).round(4).tolist()))
    write_csv(output, ["id", *attributes], rows)
    print(printable(f"Wrote {len(attributes)} probabilities for each of {len(examples):,} examples to {output}."))


def path(flag: str) -> Path | None:
    return Path(value).expanduser() if (value := FLAGS[flag].value) else None


if __name__ == "__main__":
    run(main)

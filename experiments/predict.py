"""Classifies images, and folders of them, with the evidence for each answer.

usage: hcn predict --workdir=RUN [--json | --csv=FILE] [--confidence=0.9] [--pictures=FOLDER] IMAGE_OR_FOLDER...
"""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from experiments._command import run
from hcn_jax.errors import InputError
from hcn_jax.files import replacing
from hcn_jax.tables import printable, write_csv

if TYPE_CHECKING:
    from hcn_jax.explain.prediction import Prediction

WORKDIR = flags.DEFINE_string("workdir", None, "The run folder of the model.", required=True)
JSON = flags.DEFINE_bool("json", False, "Print a line of JSON for each image, with all of its evidence.")
CSV = flags.DEFINE_string("csv", None, "Write a row for each image to this .csv file.")
CONFIDENCE = flags.DEFINE_float(
    "confidence",
    None,
    'Answer with the narrowest class that has this probability, such as 0.9, or with "none of these".',
)
PICTURES = flags.DEFINE_string("pictures", None, "Draw each image's evidence on a copy of it, in this folder.")


def main(argv: list[str]) -> None:
    if CSV.value is not None and not CSV.value.lower().endswith(".csv"):
        raise InputError(f"--csv needs a file name that ends in .csv, not {CSV.value!r}.")
    if CSV.value and JSON.value:
        raise InputError("Choose either --json or --csv.")
    paths = image_paths(argv[1:])

    from hcn_jax.explain.prediction import load

    unreadable = []

    def skip(path: object, error: InputError) -> None:
        unreadable.append(path)
        print(printable(f"error: {error}"), file=sys.stderr)

    model = load(WORKDIR.value)
    predictions, titles = model.predictions(paths, CONFIDENCE.value, skip), model.hierarchy.title_of
    if PICTURES.value:
        predictions = drawn(predictions, titles, Path(PICTURES.value))
    if CSV.value:
        from tqdm import tqdm

        progress = tqdm(predictions, total=len(paths), unit="image", disable=None, leave=False)
        write_csv(
            Path(CSV.value), ["path", "label", "probability", "answer", "lineage", "evidence"], map(row, progress)
        )
        print(printable(f"Wrote {len(paths) - len(unreadable):,} predictions to {CSV.value}."))
    else:
        for prediction in predictions:
            print(json.dumps(prediction.to_json()) if JSON.value else describe(prediction, titles))
    if unreadable:
        sys.exit(1)


def image_paths(arguments: list[str]) -> list[str]:
    """The files as they were typed, and for each folder the images in and below it."""
    from hcn_jax.data.images import find_images

    if not arguments:
        raise InputError("Name at least one image or folder: hcn predict --workdir=RUN photo.jpg")
    paths = []
    for argument in arguments:
        if not Path(argument).exists():
            raise InputError(f"There is no image or folder {argument}. Check the path.")
        found = list(map(str, find_images(argument))) if Path(argument).is_dir() else [argument]
        if not found:
            raise InputError(f"The folder {argument} holds no images.")
        paths += found
    return paths


def drawn(predictions: Iterable["Prediction"], titles: dict[str, str], folder: Path) -> Iterator["Prediction"]:
    """Passes the predictions on, saving the picture of each under a name that no other of them has."""
    from hcn_jax.data.images import read_image
    from hcn_jax.report.picture import draw_evidence

    seen: dict[str, int] = {}
    for prediction in predictions:
        source = Path(str(prediction.path))
        stem = source.stem[:50]
        count = seen[stem.casefold()] = seen.get(stem.casefold(), 0) + 1
        with replacing(folder / f"{stem}.evidence{count if count > 1 else ''}.png") as scratch:
            draw_evidence(read_image(source), prediction, titles).save(scratch)
        yield prediction


def row(prediction: "Prediction") -> list[object]:
    """The cells for a spreadsheet, with the three largest terms."""
    probability = None if prediction.probability is None else round(prediction.probability, 4)
    evidence = ", ".join(f"{term.name} ({term.contribution:+.2f})" for term in prediction.evidence[:3])
    return [prediction.path, prediction.label, probability, prediction.answer, " > ".join(prediction.lineage), evidence]


def describe(prediction: "Prediction", titles: dict[str, str], shown: int = 5) -> str:
    """The answer, and the sum that gives its score."""
    lines = [f"{prediction.path}: {prediction.answer}"]
    if prediction.lineage:
        lines[0] += f" ({prediction.probability:.1%})"
        steps = (f"{titles[name]} {prediction.probabilities[name]:.0%}" for name in prediction.lineage)
        lines.append("  " + " > ".join(steps))
        for term in prediction.evidence[:shown]:
            lines.append(f"  {term.contribution:+7.2f}  {term.name}, of {titles[term.node]}, at {list(term.box)}")
        if rest := prediction.evidence[shown:]:
            lines.append(f"  {sum(term.contribution for term in rest):+7.2f}  {len(rest)} more")
        lines += [f"  {prediction.bias:+7.2f}  bias", f"  {prediction.score:7.2f}  score"]
    return "\n".join(map(printable, lines))


if __name__ == "__main__":
    run(main)

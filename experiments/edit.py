"""Renames, removes or adds attributes, into a new run. The original run stays as it is.

usage: hcn edit --workdir=RUN --edits=edits.csv [--output=NEW_RUN]

The report writes an edits file for you. By hand it looks like this:

  action,attribute,class,value
  rename,12,,snow
  remove,snow,wolf,
  remove everywhere,7,,
  add,red cross,ambulance,examples.csv
"""

from pathlib import Path

from absl import flags

from experiments._command import run
from hcn_jax.errors import InputError
from hcn_jax.tables import printable

WORKDIR = flags.DEFINE_string("workdir", None, "The run folder of the model to edit.", required=True)
EDITS = flags.DEFINE_string("edits", None, "The edits, as a csv, tsv or xlsx file. It may also follow the flags.")
OUTPUT = flags.DEFINE_string("output", None, "The new run's folder. By default the workdir's name with -edited.")


def main(argv: list[str]) -> None:
    files = [file for file in (EDITS.value, *argv[1:]) if file]
    if len(files) != 1:
        raise InputError("Name one edits file: hcn edit --workdir=RUN --edits=edits.csv")

    from hcn_jax.editing import edit, summary

    output = Path(OUTPUT.value or f"{Path(WORKDIR.value).resolve()}-edited")
    print(summary(*edit(WORKDIR.value, files[0], output)))
    print(printable(f"The new run is in {output}. Its report is {output / 'report.html'}"))


if __name__ == "__main__":
    run(main)

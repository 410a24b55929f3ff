"""Writes a run's report.html, or exports its criteria.

usage: hcn report --workdir=RUN [--export=criteria.json]
"""

from pathlib import Path

from absl import flags

from experiments._command import run
from hcn_jax.errors import InputError
from hcn_jax.tables import printable

WORKDIR = flags.DEFINE_string("workdir", None, "The run folder of the model.", required=True)
EXPORT = flags.DEFINE_string("export", None, "Write only the criteria, to this .json or .csv file. It needs no images.")


def main(argv: list[str]) -> None:
    if argv[1:]:
        raise InputError(f"Unexpected argument {argv[1]!r}. Usage: hcn report --workdir=RUN")

    from hcn_jax.explain.criteria import export_criteria
    from hcn_jax.report import write_report
    from hcn_jax.training.run import load

    if EXPORT.value is None:
        print(printable(f"report: {write_report(WORKDIR.value)}"))
    else:
        export_criteria(load(WORKDIR.value), Path(EXPORT.value))
        print(printable(f"criteria: {EXPORT.value}"))


if __name__ == "__main__":
    run(main)

"""Writes a run's report.html, or exports its criteria.

usage: hcn report --workdir=RUN [--export=criteria.json]
"""

from pathlib import Path

from absl import flags

from experiments._command import refuse_arguments, run
from hcn_jax.errors import InputError
from hcn_jax.tables import printable

WORKDIR = flags.DEFINE_string("workdir", None, "The run folder of the model.", required=True)
EXPORT = flags.DEFINE_string("export", None, "Write only the criteria, to this .json or .csv file. It needs no images.")


def main(argv: list[str]) -> None:
    refuse_arguments(argv, "hcn report --workdir=RUN")
    own = [Path(WORKDIR.value, f"{name}.json").resolve() for name in ("run", "metrics", "history")]
    if EXPORT.value and Path(EXPORT.value).resolve() in own:
        raise InputError(f"{EXPORT.value} is one of the run's own files. Choose another name for --export.")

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

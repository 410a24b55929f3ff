"""The HTML report, figures for notebooks (`figures`), and a prediction's evidence as a picture (`picture`)."""

from hcn_jax.report.writer import write_report

__all__ = ["write_report"]

"""Assembling report.html: one file with its styles, scripts, data and images inside."""

import base64
import hashlib
import html
import json
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from hcn_jax.data.dataset import Split
from hcn_jax.files import replacing
from hcn_jax.report.sheets import pack
from hcn_jax.report.survey import Survey
from hcn_jax.training import run
from hcn_jax.training.model import Activations, Model

PAGE_BYTES = 27_000_000  # What the images are scaled to fit, with room below 30 MB for an estimate that is off.
_MIN_IMAGE_BYTES = 6_000_000
_SCRIPTS = ("dom", "model", "pictures", "charts", "edits", "cards", "taxonomy")
_VIEWS = ("overview", "class", "attribute", "compare", "predictions", "accuracy", "edits")


def write_report(
    workdir: str | Path, model: Model | None = None, split: Split | None = None, activations: Activations | None = None
) -> Path:
    """Writes a finished run's report.html and returns its path.

    Args:
        workdir: The run folder. Its metrics and training curves go on the page.
        model: The run's model, if it is loaded already.
        split: The images to show; by default the run's held-out ones.
        activations: The model's on `split`, if they are computed already.
    """
    workdir = Path(workdir)
    survey = Survey.load(workdir) if split is None else Survey.of(model or run.load(workdir), split, activations)
    page = render(survey, run.read_metrics(workdir), run.read_history(workdir))
    with replacing(path := workdir / "report.html") as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace", newline="\n")
    return path


def render(survey: Survey, metrics: dict[str, Any], history: list[dict[str, Any]]) -> str:
    """The page as text."""
    from hcn_jax.report.content import Content  # It needs SciPy, which `hcn predict` should not wait for.

    content = Content(survey)
    data: dict[str, Any] = content.to_json() | {"metrics": _numbers(metrics), "history": _curves(history)}
    data["id"] = hashlib.sha256(survey.model.criteria.tobytes() + survey.model.bias.tobytes()).hexdigest()[:16]
    files: list[bytes] = []
    if survey.has_images and content.shown:
        rows = np.array(sorted(content.shown))
        budget = max((PAGE_BYTES - len(_json(data))) * 3 // 4, _MIN_IMAGE_BYTES)  # Base64 takes 4 bytes for 3.
        side, across, kind, files = pack(survey.split.images, rows, budget)
        data["sheets"] = {"side": side, "across": across, "kind": kind, "rows": rows.tolist()}

    def read(name: str) -> str:
        return resources.files(__package__).joinpath("page", name).read_text(encoding="utf-8")

    style = read("style.css")
    script = "\n".join(read(f"{name}.js") for name in (*_SCRIPTS, *(f"views/{view}" for view in _VIEWS), "main"))
    return Template(read("index.html")).substitute(
        title=html.escape(data["title"]),
        policy=f"default-src 'none'; img-src data:; style-src '{_digest(style)}'; script-src '{_digest(script)}'",
        style=style,
        script=script,
        data=_json(data),
        sheets="\n".join(f'<script type="text/plain">{base64.b64encode(file).decode()}</script>' for file in files),
    )


def _json(value: Any) -> str:
    """JSON that no name inside it can end the script element of."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _numbers(value: Any) -> Any:
    """Only the finite numbers of nested metrics. Text there could be a path."""
    if isinstance(value, dict):
        return {key: _numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_numbers, value))
    return value if isinstance(value, int | float) and np.isfinite(value) else None


def _curves(history: list[dict[str, Any]], points: int = 300) -> list[dict[str, Any]]:
    """Each stage of training with at most `points` of its records, the first and last among them."""
    stages: dict[str, list[dict[str, Any]]] = {}
    for record in history:
        stages.setdefault(record["stage"], []).append(_numbers(record))
    return [
        {
            "stage": stage,
            "records": [records[i] for i in np.unique(np.linspace(0, len(records) - 1, points, dtype=int))],
        }
        for stage, records in stages.items()
    ]

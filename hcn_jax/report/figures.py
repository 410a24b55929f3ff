"""The report's pictures as Matplotlib figures, for notebooks and papers. Each takes a `Survey.load(workdir)`."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hcn_jax.errors import InputError
from hcn_jax.explain import criteria
from hcn_jax.explain.patches import patches, peak_boxes
from hcn_jax.report.sheets import mosaic
from hcn_jax.report.survey import Survey
from hcn_jax.tables import printable

_PANEL_INCHES = 1.9
_PATCH, _GAP = 64, 2


class NotebookFigure(Figure):
    """A figure that a notebook shows although pyplot does not know it."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


def definition_figure(survey: Survey, name: str) -> Figure:
    """child = parent + attributes, each attribute as its nine strongest patches (the HCN paper's Figure 12)."""
    hierarchy = survey.model.hierarchy
    node = hierarchy.index(name)
    classes, terms = [node, *hierarchy.parents[node]], criteria.own_terms(survey.model, node)
    figure, (panels,) = _panels(survey, 1, len(classes) + len(terms))
    for panel, one in zip(panels, classes):
        _show_class(panel, survey, one)
    _show_terms(panels[len(classes) :], survey, terms)
    for position, panel in enumerate(panels[1:], 1):
        sign = "=" if position == 1 else "&" if position < len(classes) else "+"
        panel.set_ylabel(sign, rotation=0, va="center", ha="right", size=20)
    return figure


def comparison_figure(survey: Survey, one: str, other: str) -> Figure:
    """A row for each class, with what speaks for it and against the other (the HCN paper's Figure 13)."""
    nodes = [survey.model.hierarchy.index(name) for name in (one, other)]
    sides = criteria.compare(survey.model, *nodes)
    figure, rows = _panels(survey, 2, 1 + max(map(len, sides)))
    for panels, node, terms in zip(rows, nodes, sides):
        _show_class(panels[0], survey, node)
        _show_terms(panels[1:], survey, terms)
    return figure


def attribute_figure(survey: Survey, attribute: int, count: int = 5) -> Figure:
    """An attribute's strongest images, its heatmaps, and the classes that rely on it (Figures 6, 10 and 9)."""
    model, (values, peaks, grid) = survey.model, survey.activations
    if not 0 <= attribute < model.num_attributes:
        raise InputError(f"There is no attribute {attribute}: they are numbered 0 to {model.num_attributes - 1}.")
    figure, (photos, heat, reliant) = _panels(survey, 3, count)
    figure.suptitle(printable(criteria.attribute_title(model, attribute)), parse_math=False)
    rows = survey.strongest(np.array([attribute]), count)[0]
    maps = survey.heatmaps(np.array([attribute]), rows[None])[0]
    for k, (row, image) in enumerate(zip(rows, survey.split.images[rows])):
        height, width = image.shape[:2]
        extent = (0, width, height, 0)
        left, top, right, bottom = peak_boxes(peaks[row, attribute], grid, width, height)
        _show(photos[k], image, f"strength {values[row, attribute]:.3g}", extent=extent)
        photos[k].add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color="#ffb000", lw=2))
        _show(heat[k], image.mean(2), "", cmap="gray", extent=extent)
        scale = {"vmin": 0, "vmax": max(maps.max(), 1e-12)}
        heat[k].imshow(maps[k], "inferno", alpha=0.65, interpolation="bilinear", extent=extent, **scale)
    for panel, (leaf, weight) in zip(reliant, criteria.reliant_classes(model, attribute, count)):
        _show_class(panel, survey, leaf, f"\nweight {weight:.3g}")
    return figure


def _panels(survey: Survey, rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    if not survey.has_images:
        raise InputError("This model was trained on precomputed features, so there are no images to draw.")
    figure = NotebookFigure((_PANEL_INCHES * columns, (_PANEL_INCHES + 0.3) * rows), 120, layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False)
    for panel in panels.flat:
        panel.set(xticks=[], yticks=[], frame_on=False)
    return figure, panels


def _show(panel: Axes, image: np.ndarray, caption: str, **options: Any) -> None:
    panel.imshow(image, **options)
    lines = (textwrap.fill(printable(line), 22, max_lines=3) for line in caption.split("\n"))
    panel.set_xlabel("\n".join(lines), parse_math=False)


def _show_class(panel: Axes, survey: Survey, node: int, more: str = "") -> None:
    rows = survey.rows_under[node]
    spread = rows[np.unique(np.linspace(0, len(rows) - 1, min(len(rows), 4), dtype=int))]
    image = mosaic(np.asarray(survey.split.images[spread]), 2, _GAP) if len(rows) else np.ones((1, 1, 3))
    _show(panel, image, survey.model.hierarchy.titles[node] + more)


def _show_terms(panels: Sequence[Axes], survey: Survey, terms: list[criteria.Term]) -> None:
    attributes = np.array([term.attribute for term in terms], int)
    rows = survey.strongest(attributes, 9)
    _, peaks, grid = survey.activations
    for panel, term, cut in zip(
        panels, terms, patches(survey.split.images, rows, peaks[rows, attributes[:, None]], grid, _PATCH)
    ):
        _show(
            panel,
            mosaic(cut, 3, _GAP),
            f"{criteria.attribute_title(survey.model, term.attribute)}\nweight {term.weight:.3g}",
        )

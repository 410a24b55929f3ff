"""The pictures of Figures 4 and 7 to 10."""

from collections.abc import Callable, Iterator
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

from hcn_jax.attributes.dataset import AttributeData
from hcn_jax.attributes.descriptors import Descriptors
from hcn_jax.attributes.groups import Vocabulary
from hcn_jax.attributes.photos import Photos
from hcn_jax.attributes.protocol import Trial
from hcn_jax.files import replacing
from hcn_jax.tables import printable

FILES = ("weights.png", "gains.png", "successes.png", "failures.png", "parts.png")
_COLOURS = {"proposed": "#c2410c", "standard": "#1d4ed8", "classwise": "#15803d"}
_HIGHLIGHT = np.array([1, 0, 0.8])
_EXAMPLES = 8
_SIZE = 192


def draw_figures(folder: Path, data: AttributeData, descriptors: Descriptors, trials: list[Trial]) -> None:
    """Writes those of `FILES` that the data allow. Gains are averaged over the trials; the rest show the first."""
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 8}):
        for name, figure in zip(FILES, _figures(data, descriptors, trials)):
            with replacing(folder / name) as scratch:
                figure.savefig(scratch, dpi=130)


def _figures(data: AttributeData, descriptors: Descriptors, trials: list[Trial]) -> Iterator[Figure]:
    first = trials[0]
    yield weight_structure(first, data.vocabulary, descriptors)
    yield attribute_gains(trials)
    if isinstance(data.inputs, Photos):
        rows = first.partition.unseen if len(first.partition.unseen) else first.partition.seen
        values, labels = descriptors.values[rows], data.labels[rows]
        yield cases(first, data.inputs, rows, values, labels, right="proposed", wrong="standard")
        yield cases(first, data.inputs, rows, values, labels, right="standard", wrong="proposed")
        yield part_contributions(first, data.inputs, rows, values, labels, data.vocabulary.groups)


def weight_structure(trial: Trial, vocabulary: Vocabulary, descriptors: Descriptors) -> Figure:
    """Figure 4: |W| under the sparse penalties, with the attributes in order of their groups."""
    figure = Figure((13, 6), layout="constrained")
    order = np.argsort(vocabulary.groups, kind="stable")
    origins = [block.channel if block.window.isdigit() else block.window for block in descriptors.origins]
    methods = [method for method in ("lasso", "proposed", "all-sharing") if method in trial.solutions]
    for axes, method in zip(figure.subplots(1, len(methods), sharey=True, squeeze=False)[0], methods):
        weights = np.abs(trial.solutions[method].weights[:, order])
        brightest = np.quantile(weights[weights > 0], 0.9) if weights.any() else 1
        shades = np.where(weights > 0, 0.3 + 0.7 * weights / brightest, 0)
        axes.imshow(shades, "inferno", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
        axes.set_title(f"{method}: {(weights == 0).mean():.0%} of the weights are zero (black)")
        centres, names = _mark_runs(axes.axvline, [vocabulary.group_names[at] for at in vocabulary.groups[order]])
        axes.set_xticks(centres, names, rotation=90, fontsize=6)
        axes.set_yticks(*_mark_runs(axes.axhline, origins))
    figure.supxlabel("attributes, by group")
    figure.supylabel("features")
    return figure


def attribute_gains(trials: list[Trial]) -> Figure:
    """Figure 7: each attribute's average precision under pairs of methods, in order of the second's."""
    test_set = next(iter(trials[0].precisions["proposed"]), "all-seen")
    methods = [method for method in _COLOURS if all(test_set in trial.precisions.get(method, ()) for trial in trials)]
    stacks = {method: [trial.precisions[method][test_set] for trial in trials] for method in methods}
    precisions = {method: np.ma.masked_invalid(stack).mean(0).compressed() for method, stack in stacks.items()}
    pairs = [(first, second) for at, first in enumerate(methods) for second in methods[at + 1 :]]
    figure = Figure((4.4 * max(len(pairs), 1), 3.6), layout="constrained")
    for at, (first, second) in enumerate(pairs, 1):
        axes, order = figure.add_subplot(1, len(pairs), at), np.argsort(precisions[second])
        for method in (second, first):
            axes.plot(precisions[method][order], ".", color=_COLOURS[method], markersize=4, label=method)
        wins = (precisions[first] > precisions[second]).sum()
        axes.set(xlabel="attributes", ylabel=f"average precision, {test_set}", ylim=(0, 1.02))
        axes.set_title(f"{first} is ahead of {second} on {wins} of {len(order)}")
        axes.legend(loc="upper left")
    return figure


def cases(
    trial: Trial, photos: Photos, rows: np.ndarray, values: np.ndarray, labels: np.ndarray, right: str, wrong: str
) -> Figure:
    """Figures 8 and 9: where one method is right and the other wrong by the widest margin, present and absent."""
    chances = {method: expit(trial.models[method].logits(values)) for method in (right, wrong)}
    errors = {method: np.abs(chance - labels) for method, chance in chances.items()}
    margins = np.where((errors[right] < 0.5) & (errors[wrong] > 0.5), errors[wrong] - errors[right], 0)
    names, images = trial.models[right].names, photos.images(_SIZE)
    figure, grid = _gallery(f"{right} is right and {wrong} is wrong ({(margins > 0).sum()} such cases)")
    for line, label in zip(grid, (1, 0)):
        for axes, (row, attribute) in zip(line, _strongest(margins * (labels == label), np.arange(len(names)))):
            axes.imshow(images[rows[[row]]][0])
            odds = ", ".join(f"{method} {chance[row, attribute]:.2f}" for method, chance in chances.items())
            axes.set_title(f"{'' if label else 'NOT '}{_caption(names[attribute])}\n{odds}", fontsize=7)
    return figure


def part_contributions(
    trial: Trial, photos: Photos, rows: np.ndarray, values: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> Figure:
    """Figure 10: the windows that speak for an attribute, in the true detections that both methods are surest of."""
    models = {method: trial.models[method] for method in ("standard", "proposed")}
    confidence = expit(np.minimum(*(model.logits(values) for model in models.values()))) * (labels == 1)
    (names, boxes), images = photos.windows(), photos.images(_SIZE)
    figure, grid = _gallery("Windows are tinted by what they add to the attribute's log odds")
    for column, (row, attribute) in zip(grid.T, _strongest(confidence, groups)):
        for axes, (method, model) in zip(column, models.items()):
            support = model.contributions(values[[row]], attribute)[0].clip(0)
            light = np.zeros((_SIZE, _SIZE, 1))
            for name, box in zip(names, boxes[rows[row]]):
                if not np.isnan(box[0]):
                    left, top, right, bottom = np.round(box * _SIZE).astype(int)
                    inside = light[top:bottom, left:right]
                    inside[:] = inside.clip(support[model.windows.index(name)] / max(support.max(), 1e-12))
            axes.imshow(images[rows[[row]]][0] / 255 * (1 - 0.75 * light) + 0.75 * light * _HIGHLIGHT)
            largest = f"{_caption(model.windows[support.argmax()])} {support.max() / max(support.sum(), 1e-12):.0%}"
            axes.set_title(f"{_caption(model.names[attribute])}\n{method}: {largest}", fontsize=7)
    return figure


def _gallery(title: str) -> tuple[Figure, np.ndarray]:
    figure = Figure((1.8 * _EXAMPLES, 4.6), layout="constrained")
    figure.suptitle(title)
    grid = figure.subplots(2, _EXAMPLES)
    for axes in grid.flat:
        axes.set_axis_off()
    return figure, grid


def _strongest(values: np.ndarray, groups: np.ndarray) -> Iterator[tuple[int, int]]:
    """The largest positive entries of [Q, M], of which no two share an example or a group of attributes."""
    values = values.copy()
    while values.max(initial=0) > 0:
        row, attribute = divmod(int(values.argmax()), values.shape[1])
        yield row, attribute
        values[row] = values[:, groups == groups[attribute]] = 0


def _mark_runs(draw_line: Callable[..., object], names: list[str]) -> tuple[np.ndarray, list[str]]:
    """Draws a line between runs of equal names, and returns their centres and captions."""
    edges = np.array([at for at, name in enumerate(names) if not at or name != names[at - 1]] + [len(names)])
    for edge in edges[1:-1]:
        draw_line(edge - 0.5, color="white", linewidth=0.4)
    return (edges[:-1] + edges[1:] - 1) / 2, [_caption(names[at]) for at in edges[:-1]]


def _caption(name: str) -> str:
    return printable(name.removeprefix("has_").replace("::", ": ").replace("_", " ")[:32])

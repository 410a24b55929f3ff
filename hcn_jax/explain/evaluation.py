"""Scoring a model and its criteria on held-out images. docs/criteria.md defines each measure."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from PIL import Image

from hcn_jax.data.cub import read_cub
from hcn_jax.data.dataset import Rows, Split
from hcn_jax.errors import InputError
from hcn_jax.explain import quality
from hcn_jax.explain.criteria import own_terms
from hcn_jax.tables import printable
from hcn_jax.training.criteria.places import duplicates
from hcn_jax.training.criteria.presence import node_presence
from hcn_jax.training.criteria.taxonomy import sparse_matrix
from hcn_jax.training.model import Activations, Model
from hcn_jax.training.ranking import largest_in_rows

HELD_VALUES = 2**26  # The most activations in memory at once: images times attributes.


class Parts(NamedTuple):
    """Where P named parts are in Q images: [Q, P, 2] x and y as shares of the image's sides, NaN where hidden."""

    locations: np.ndarray
    names: list[str]


def read_parts(folder: Path, split: Split) -> Parts:
    """The parts of a split's images, matched by file name in a folder that is laid out as CUB_200_2011."""
    if split.paths is None:
        raise InputError("Parts are matched to images by file name, and this dataset has no files. Leave out --parts.")
    cub = read_cub(folder)
    rows = {path.name: row for row, path in enumerate(cub.paths)}
    locations = []
    for path in map(Path, split.paths):
        if path.name not in rows:
            raise InputError(f"{cub.root} has no parts for {path.name}. Give the annotations of these images.")
        with Image.open(path) as ours, Image.open(cub.paths[rows[path.name]]) as annotated:
            if not np.isclose(ours.width / ours.height, annotated.width / annotated.height, rtol=0.02):
                raise InputError(f"{path} is cropped otherwise than in {cub.root}, so those parts do not fit it.")
            locations.append(cub.parts[rows[path.name]] / annotated.size)
    return Parts(np.stack(locations), cub.part_names)


def activations_if_few(model: Model, split: Split) -> Activations | None:
    """What `evaluate` and the report can share, unless it is too much to hold. Then each computes what it needs."""
    return model.activations(split.images) if len(split) * model.num_attributes <= HELD_VALUES else None


def evaluate(
    model: Model, split: Split, activations: Activations | None = None, parts: Parts | None = None
) -> dict[str, Any]:
    """Every measure as a JSON value, None where it is undefined.

    The paper head's dense criteria are measured as they are shown, by the five largest entries of each row. Beyond
    `HELD_VALUES`, the measures of attributes come from a seeded sample of the images, and the others still from all.

    Args:
        model: A trained model with either head.
        split: Images that it was not trained on, labelled with its nodes.
        activations: `model.activations(split.images)`, if they are at hand.
        parts: Annotations of these images, for part purity.
    """
    count = 1 if activations else -(-len(split) * model.num_attributes // HELD_VALUES)
    sample, *rest = map(np.sort, np.array_split(np.random.default_rng(0).permutation(len(split)), count))
    values, peaks, grid = activations or model.activations(Rows(split.images, sample))
    hierarchy, labels = model.hierarchy, np.asarray(split.labels)[np.concatenate([sample, *rest])]
    shown = np.zeros_like(model.criteria)
    for node in range(hierarchy.num_nodes):
        for attribute, weight in own_terms(model, node):
            shown[node, attribute] = weight
    used = np.flatnonzero(shown.any(0))
    shuffled = np.zeros_like(shown)
    shuffled[:, used] = np.random.default_rng(0).permuted(shown[:, used], axis=1)

    def decide(values: np.ndarray) -> np.ndarray:
        """[?, 7] the best leaf under the shown and under the shuffled criteria, and the model's own best five."""
        controls = (_best_leaves(model, values, _weights_within(model, M), 1) for M in (shown, shuffled))
        return np.hstack([*controls, _best_leaves(model, values, model.weights, 5)])

    others = (model.activations(Rows(split.images, rows)).values for rows in rest)
    best = np.concatenate([decide(values), *map(decide, others)]).T
    by_criteria, by_chance, *right = (quality.is_right(leaves, labels, hierarchy) for leaves in best)
    predicted, cited, values, peaks = best[2], shown[:, used] > 0, values[:, used], peaks[:, used]
    aurocs = node_presence(values, labels[: len(sample)], hierarchy)
    purity = parts and quality.mean(quality.part_purity(values, peaks, grid, parts.locations[sample], parts.names))
    leaves, inner = quality.presence(aurocs, cited, hierarchy)
    return {
        "images": len(labels),
        "top1": float(right[0].mean()),
        "top5": float(np.any(right, 0).mean()),
        "level_accuracy": quality.level_accuracy(predicted, labels, hierarchy),
        "hierarchical_f1": quality.hierarchical_f1(predicted, labels, hierarchy),
        "mistake_severity": quality.mistake_severity(predicted, labels, hierarchy),
        "criteria_top1": float(by_criteria.mean()),
        "random_top1": float(by_chance.mean()),
        "presence_leaves": leaves,
        "presence_inner": inner,
        "random_presence": quality.mean(aurocs[shuffled[:, used] > 0]),
        "part_purity": purity,
        "sharing": quality.sharing(cited, hierarchy),
        "coverage": quality.coverage(cited, hierarchy),
        "attributes_in_use": len(used),
        "duplicates": used[duplicates(values, peaks, grid)].tolist(),
        "recall": quality.recall(predicted, labels, hierarchy),
    }


def _weights_within(model: Model, criteria: np.ndarray) -> scipy.sparse.csc_array:
    """The model's weights [D, N] when each class may use only the attributes that it or an ancestor cites."""
    P = sparse_matrix(model.hierarchy).T @ scipy.sparse.csr_array(criteria)
    return (P.T if model.config.head == "criteria" else (P.T > 0) * model.weights).astype(np.float32).tocsc()


def _best_leaves(model: Model, values: np.ndarray, weights: Any, count: int) -> np.ndarray:
    """[Q, count] the leaves with the highest scores under dense or sparse weights [D, N], best first."""
    first, batches = model.hierarchy.num_inner, np.array_split(values, -(-len(values) // 256))
    weights, bias = weights[:, first:], model.bias[first:]
    return first + np.concatenate([largest_in_rows(batch @ weights + bias, count) for batch in batches])


def summary(metrics: dict[str, Any]) -> str:
    """`evaluate`'s result as lines for people, without the measures that are undefined."""

    def line(title: str, key: str, form: str = ".3f") -> list[tuple[str, str]]:
        return [] if metrics[key] is None else [(title, format(metrics[key], form))]

    worst = sorted(metrics["recall"].items(), key=lambda entry: entry[1])[:3]
    lines = [
        *line("Held-out images", "images", ","),
        *line("Top-1", "top1", ".1%"),
        *line("Top-5", "top5", ".1%"),
        ("Accuracy by level", ", ".join(f"{accuracy:.1%}" for accuracy in metrics["level_accuracy"])),
        ("Lowest recall", ", ".join(f"{name} {recall:.0%}" for name, recall in worst)),
        *line("Hierarchical F1", "hierarchical_f1"),
        *line("Mistake severity", "mistake_severity", ".2f"),
        *line("Top-1 from the criteria alone", "criteria_top1", ".1%"),
        *line("  with random attributes", "random_top1", ".1%"),
        *line("Presence at leaves", "presence_leaves"),
        *line("  at inner nodes", "presence_inner"),
        *line("  of random attributes", "random_presence"),
        *line("Part purity", "part_purity"),
        *line("Sharing", "sharing"),
        *line("Coverage", "coverage"),
        *line("Attributes in use", "attributes_in_use", ","),
        ("Pairs of duplicates", f"{len(metrics['duplicates']):,}"),
    ]
    return "\n".join(f"{title:<31}{printable(value)}" for title, value in lines)

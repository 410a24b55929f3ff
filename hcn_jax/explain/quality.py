"""Measures of a model's decisions and of its criteria, on plain arrays.

Shapes: Q held-out images, D attributes, N nodes. `cited` is boolean [N, D]: which attributes each node's criteria
name. `labels` and `predicted` are nodes [Q]. A mean over nothing is None.
"""

import numpy as np

from hcn_jax.explain.patches import strongest
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.training.criteria.places import STRONGEST_IMAGES, Grid
from hcn_jax.training.criteria.taxonomy import has_sibling, sparse_matrix

PART_BOX = 32 / 224  # The side of the box around a peak, as a share of the image's.


def mean(values: np.ndarray) -> float | None:
    """The mean of the values that are not NaN."""
    known = np.asarray(values, float)[~np.isnan(values)]
    return float(known.mean()) if known.size else None


def presence(aurocs: np.ndarray, cited: np.ndarray, hierarchy: Hierarchy) -> tuple[float | None, float | None]:
    """The mean of `node_presence`'s AUROCs [N, D] over what the leaves cite, and over what the inner nodes cite."""
    entries = np.where(cited, aurocs, np.nan)
    return mean(entries[hierarchy.num_inner :]), mean(entries[1 : hierarchy.num_inner])


def sharing(cited: np.ndarray, hierarchy: Hierarchy) -> float | None:
    """The share of attributes in use that a node with several leaves cites, or two nodes on different branches.

    The root's criteria raise every score alike, so they do not count as shared.
    """
    H = sparse_matrix(hierarchy)
    by_groups = cited[1:][H[1:, hierarchy.num_inner :].sum(1) > 1].any(0)
    count = cited.sum(0)
    on_one_path = (cited * (H.T @ cited)).max(0) == count  # One of the citing nodes has all the others above it.
    return mean((by_groups | ~on_one_path)[count > 0])


def coverage(cited: np.ndarray, hierarchy: Hierarchy) -> float | None:
    """The share of the nodes with a sibling that cite an attribute."""
    return mean(cited.any(1)[has_sibling(hierarchy)])


def part_purity(
    attributes: np.ndarray, peaks: np.ndarray, grid: Grid, parts: np.ndarray, part_names: list[str]
) -> np.ndarray:
    """[D] the largest share of each attribute's ten strongest images whose peak's box holds the same part.

    Args:
        attributes: [Q, D].
        peaks: [Q, D] flat positions in the grid.
        grid: Its height and width.
        parts: [Q, P, 2] x and y as shares of the image's sides, NaN where hidden.
        part_names: [P]; a left and a right part count as one.
    """
    images = strongest(attributes, STRONGEST_IMAGES).T
    row, column = np.divmod(np.take_along_axis(peaks, images, 0), grid[1])
    centres = np.stack([(column + 0.5) / grid[1], (row + 0.5) / grid[0]], -1)
    held = (np.abs(parts[images] - centres[:, :, None]) <= PART_BOX / 2).all(-1)  # [10, D, P]
    kinds = np.array([name.removeprefix("left ").removeprefix("right ") for name in part_names])
    return np.max([held[..., kinds == kind].any(-1).mean(0) for kind in set(kinds)], axis=0)


def is_right(predicted: np.ndarray, labels: np.ndarray, hierarchy: Hierarchy) -> np.ndarray:
    """[Q] whether each predicted leaf is the label or lies under it."""
    return np.array([label in hierarchy.ancestors[leaf] for leaf, label in zip(predicted, labels)], bool)


def recall(predicted: np.ndarray, labels: np.ndarray, hierarchy: Hierarchy) -> dict[str, float]:
    """For each label that occurs, the share of its images that are classified right."""
    right, images = np.bincount(labels, is_right(predicted, labels, hierarchy)), np.bincount(labels)
    return {hierarchy.names[node]: float(right[node] / images[node]) for node in np.flatnonzero(images)}


def level_accuracy(predicted: np.ndarray, labels: np.ndarray, hierarchy: Hierarchy) -> list[float]:
    """For depth 1, 2 and so on, the share of images whose predicted leaf lies under their true node at that depth.

    A leaf above that depth stands for itself. An image labelled only above it is left out.
    """
    paths = [hierarchy.path(label) for label in labels]
    accuracies = []
    for depth in range(1, max(map(len, paths))):
        truth = np.array([path[min(depth, len(path) - 1)] for path in paths])
        known = (np.array(hierarchy.depths)[labels] >= depth) | (labels >= hierarchy.num_inner)
        accuracies.append(float(is_right(predicted, truth, hierarchy)[known].mean()))
    return accuracies


def hierarchical_f1(predicted: np.ndarray, labels: np.ndarray, hierarchy: Hierarchy) -> float | None:
    """The F1 of the predicted nodes against the true ones, each with its ancestors but the root, over all images."""
    predicted = np.where(is_right(predicted, labels, hierarchy), labels, predicted)  # No finer than the label.
    paths = [(set(hierarchy.ancestors[a][1:]), set(hierarchy.ancestors[b][1:])) for a, b in zip(predicted, labels)]
    total = sum(len(said) + len(true) for said, true in paths)
    return 2 * sum(len(said & true) for said, true in paths) / total if total else None


def mistake_severity(predicted: np.ndarray, labels: np.ndarray, hierarchy: Hierarchy) -> float | None:
    """The mean height, over the mistakes, of the lowest common ancestor of prediction and label: 1 for siblings."""
    heights = [0] * hierarchy.num_nodes
    for node in reversed(range(hierarchy.num_inner)):
        heights[node] = 1 + max(heights[child] for child in hierarchy.children[node])
    wrong = ~is_right(predicted, labels, hierarchy)
    common = [
        set(hierarchy.ancestors[a]) & set(hierarchy.ancestors[b]) for a, b in zip(predicted[wrong], labels[wrong])
    ]
    return mean(np.array([min(heights[node] for node in nodes) for nodes in common]))

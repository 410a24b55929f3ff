"""Proposing attributes: patches that recur under a node, are rare elsewhere, and have one place in an image.

A filter is the mean of its best matches, one from each image, in whitened coordinates. That is the linear
discriminant of those patches against patches at large, so it stays a likeness of something that can be shown.

Shapes: B images, S places, C channels, K candidates.
"""

from typing import NamedTuple

import numpy as np

from hcn_jax.data.dataset import Images
from hcn_jax.errors import InputError
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.training.criteria.places import Grid, within
from hcn_jax.training.criteria.sampling import balanced_subset
from hcn_jax.training.criteria.taxonomy import has_sibling, sparse_matrix

SHRINKAGE = 0.5  # Of the covariance, in units of its mean eigenvalue.
SEEDS = 128
ROUNDS = ((10, 6, 40), (32, 12, 24), (32, 12, 10))  # Images under the node, other images, candidates kept.
MAX_CANDIDATES = 8192


class Whitening(NamedTuple):
    """`(x - mean) @ matrix` has roughly uncorrelated channels of unit variance. The matrix [C, C] is symmetric."""

    mean: np.ndarray
    matrix: np.ndarray


class Candidates(NamedTuple):
    """K proposed attributes.

    Attributes:
        directions: [C, K] unit filters in whitened coordinates.
        nodes: [K] the node under which each was found.
        sharpness: [K] how far its peak stands above its best response anywhere else in the same image.
    """

    directions: np.ndarray
    nodes: np.ndarray
    sharpness: np.ndarray


def read_patches(features: Images, rows: np.ndarray) -> np.ndarray:
    """The feature maps of some images as float32 [B, S, C]."""
    maps = np.asarray(features[rows], np.float32)
    return maps.reshape(len(rows), -1, maps.shape[-1])


def fit_whitening(features: Images, labels: np.ndarray, rng: np.random.Generator) -> Whitening:
    """From up to 32 patches of each of 1,024 images."""
    rows = balanced_subset(labels, 1024, rng)
    batches = (read_patches(features, batch) for batch in np.array_split(rows, -(-len(rows) // 32)))
    sample = np.concatenate([np.concatenate(rng.permutation(batch, axis=1)[:, :32]) for batch in batches])
    if not np.isfinite(sample).all():
        raise InputError("The feature maps hold values that are not finite. Check the features or the backbone.")
    mean = sample.mean(0, dtype=float).astype(np.float32)
    sample -= mean
    variances, axes = np.linalg.eigh((sample.T @ sample).astype(float) / len(sample))
    if not variances.mean() > 0:
        raise InputError("All the images have the same features, so nothing tells the classes apart. Check the images.")
    shrunk = variances + SHRINKAGE * variances.mean()
    return Whitening(mean, (axes / np.sqrt(shrunk * (variances / shrunk).mean()) @ axes.T).astype(np.float32))


def propose(
    features: Images, labels: np.ndarray, hierarchy: Hierarchy, whitening: Whitening, rng: np.random.Generator
) -> Candidates:
    """Up to ten candidates for each node that has a sibling and images both under it and elsewhere."""
    H, grid = sparse_matrix(hierarchy), features[np.arange(1)].shape[1:3]
    nodes = np.flatnonzero(has_sibling(hierarchy)).tolist()
    keep = max(2, MAX_CANDIDATES // max(len(nodes), 1))
    num_inside, num_outside, _ = ROUNDS[-1]

    def under(nodes: list[int]) -> np.ndarray:
        return H[nodes].sum(0)[labels] > 0

    def draw(among: np.ndarray, count: int) -> np.ndarray:
        return np.flatnonzero(among)[balanced_subset(labels[among], count, rng)]

    found = []
    for node in nodes:
        inside = under([node])
        outside = ~inside & ~np.isin(labels, hierarchy.ancestors[node])
        if inside.any() and outside.any():
            rivals = draw(outside & under(list(hierarchy.parents[node])), num_outside // 2)
            others = rng.permutation(np.append(rivals, draw(outside, num_outside - len(rivals))))
            own, other = (read_patches(features, rows) for rows in (draw(inside, num_inside), others))
            directions, sharpness = _recurring_patches(own, other, grid, whitening, rng)
            found.append((directions[:keep], np.full(len(sharpness), node)[:keep], sharpness[:keep]))
    if not found:
        raise InputError("Training needs images of at least two classes, neither of which lies under the other.")
    directions, sources, sharpness = map(np.concatenate, zip(*found))
    return Candidates(directions.T, sources, sharpness)


def _recurring_patches(
    inside: np.ndarray, outside: np.ndarray, grid: Grid, whitening: Whitening, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Directions [K, C], best first, and their sharpness [K], from the patches [B, S, C] of two sets of images."""
    places = np.arange(inside.shape[1])
    near = within(places[:, None], places, grid, 1 / 8)

    def directions(patches: np.ndarray) -> np.ndarray:
        white = (patches - whitening.mean) @ whitening.matrix
        return white / np.maximum(np.linalg.norm(white, axis=1, keepdims=True), 1e-12)

    def responses(filters: np.ndarray, images: np.ndarray) -> np.ndarray:
        return (filters @ images.reshape(-1, images.shape[-1]).T).reshape(len(filters), *images.shape[:2])

    seeds = inside[-8:].reshape(-1, inside.shape[-1])
    patches = seeds[rng.permutation(len(seeds))[:SEEDS]]
    for num_inside, num_outside, keep in ROUNDS:
        filters, images = directions(patches) @ whitening.matrix, inside[:num_inside]
        maps = responses(filters, images)
        peaks, heights = maps.argmax(2), maps.max(2)
        elsewhere = np.where(near[peaks], maps.min(2, keepdims=True), maps).max(2)
        contrast = heights.mean(1) - responses(filters, outside[:num_outside]).max(2).mean(1)
        # The floor keeps a telling texture, which has no one place, ahead of a sharp patch that tells nothing.
        sharpness = (heights - elsewhere).mean(1) + 0.1 * np.abs(contrast) + 1e-6
        same = within(peaks[:, None], peaks[None], grid, 0).mean(2) > 0.5
        kept: list[int] = []
        for candidate in np.argsort(-contrast * sharpness, kind="stable"):
            if len(kept) < keep and not same[candidate, kept].any():
                kept.append(candidate)
        patches = images[np.arange(len(images)), peaks[kept]].mean(1)
    return directions(patches), sharpness[kept]

"""The criteria head's parameters from frozen feature maps.

Shapes: Q images, h by w places, C channels, K candidate attributes.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import expit

from hcn_jax.data.dataset import Images, Rows
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.hierarchy.matching import restrict
from hcn_jax.model.ops.peaks import max_and_place
from hcn_jax.training.batched import Batched
from hcn_jax.training.criteria.mining import fit_whitening, propose
from hcn_jax.training.criteria.places import duplicates
from hcn_jax.training.criteria.sampling import balanced_subset
from hcn_jax.training.criteria.selection import NEGLIGIBLE, define, select
from hcn_jax.training.criteria.taxonomy import has_sibling, images_under, tour
from hcn_jax.training.criteria.tuning import Params, attribute_layer, tune

SLOPE = 4.0  # The logits between a candidate's mean response outside its node and under it.
THRESHOLD = 0.6  # Where between the two it is half on.
BLUR_COST = 0.5  # The power of its lack of sharpness that scales a candidate's penalty.
TWIN_CORRELATION = 0.85  # Lower than for a trained model's duplicates, as tuning brings the two closer.
IMAGES_PER_LEAF = 32  # Selection looks at this many on average,
MAX_RESPONSES = 2**26  # and at fewer where Q times K would exceed this,
MIN_IMAGES_PER_LEAF = 8  # but on no fewer than this.
MAX_ATTRIBUTES = 2048
MAX_LEAVES = 2048  # With more, not all can have an attribute of their own. They are learned on this many classes,
RELATIVES = 4  # taken in runs of this many neighbours, so that fine differences are learned too.


class Fit(NamedTuple):
    """`CriteriaHead`'s parameters, and the training curve: records of `stage`, `step`, `loss` and its terms."""

    params: Params
    history: list[dict[str, Any]]


def attribute_budget(hierarchy: Hierarchy) -> int:
    """About two attributes for each node that needs a definition, so that a node has to share most of its k."""
    return min(32 * math.ceil(has_sibling(hierarchy).sum() / 16), MAX_ATTRIBUTES)


def fit_criteria(
    features: Images,
    labels: np.ndarray,
    hierarchy: Hierarchy,
    *,
    k: int = 5,
    num_attributes: int | None = None,
    seed: int = 0,
) -> Fit:
    """Finds attributes, defines each node by at most k of them, and trains both. Every class counts equally.

    Args:
        features: Feature maps [Q, h, w, C], read on demand as `features[rows]`.
        labels: [Q] each image's node.
        hierarchy: The classes.
        k: The most attributes in one node's criteria.
        num_attributes: The most attributes in all; by default `attribute_budget`. The head gets only those that
            are cited, so read its D from `params["criteria"].shape`.
        seed: Decides which images and patches are drawn.
    """
    rng, labels = np.random.default_rng(seed), np.asarray(labels, np.int32)
    budget = num_attributes or attribute_budget(hierarchy)
    if hierarchy.num_leaves <= MAX_LEAVES:
        return _learn(features, labels, hierarchy, k, budget, rng)
    part = _representative_part(labels, hierarchy, rng)
    nodes = np.full(hierarchy.num_nodes, -1, np.int32)
    nodes[list(map(hierarchy.index, part.names))] = np.arange(part.num_nodes)
    rows = np.flatnonzero(nodes[labels] >= 0)
    params, history = _learn(Rows(features, rows), nodes[labels[rows]], part, k, budget, rng)

    layer = params["attribute_layer"]
    rows = np.sort(balanced_subset(labels, MIN_IMAGES_PER_LEAF * hierarchy.num_leaves, rng))
    criteria, bias = define(expit(_pool(layer, Rows(features, rows))[0]), labels[rows], hierarchy, k, rng)
    return Fit(_only_cited({"attribute_layer": layer, "criteria": criteria, "bias": bias}), history)


def _representative_part(labels: np.ndarray, hierarchy: Hierarchy, rng: np.random.Generator) -> Hierarchy:
    """Up to `MAX_LEAVES` classes that have images, from all over the taxonomy, with their ancestors."""
    classes = tour(np.unique(labels), hierarchy, rng)
    runs = np.array_split(classes, MAX_LEAVES // RELATIVES)
    return restrict(hierarchy, [hierarchy.names[node] for run in runs for node in run[:RELATIVES]])


def _learn(
    features: Images, labels: np.ndarray, hierarchy: Hierarchy, k: int, budget: int, rng: np.random.Generator
) -> Fit:
    """Proposes attributes, chooses among them, and tunes the chosen."""
    whitening = fit_whitening(features, labels, rng)
    sample = balanced_subset(labels, 2 * IMAGES_PER_LEAF * hierarchy.num_leaves, rng)
    candidates = propose(Rows(features, sample), labels[sample], hierarchy, whitening, rng)

    L, K, grid = hierarchy.num_leaves, len(candidates.nodes), features[np.arange(1)].shape[1:3]
    affordable = min(max(IMAGES_PER_LEAF * L, 1024), MAX_RESPONSES // K)
    rows = balanced_subset(labels, max(affordable, MIN_IMAGES_PER_LEAF * L), rng)
    layer = attribute_layer(candidates.directions, np.ones(K, np.float32), 0, whitening)
    responses, peaks = _pool(layer, Rows(features, rows))
    scales, offsets = _calibrate(responses, images_under(labels[rows], hierarchy)[candidates.nodes].toarray().T > 0)
    attributes = expit(scales * responses + offsets)

    costs = (np.median(candidates.sharpness) / candidates.sharpness) ** BLUR_COST
    twins = duplicates(attributes, peaks, grid, TWIN_CORRELATION)
    criteria, bias = select(attributes, labels[rows], hierarchy, costs, twins, k, budget, rng)

    used = criteria.any(0)
    start = {
        "directions": candidates.directions[:, used],
        "offsets": offsets[used],
        "criteria": criteria[:, used],
        "bias": bias,
    }
    params, history = tune(start, scales[used], whitening, features, labels, hierarchy, k, rng)
    logits, peaks = _pool(params["attribute_layer"], Rows(features, rows[: max(1024, MIN_IMAGES_PER_LEAF * L)]))
    return Fit(_tidy(params, duplicates(expit(logits), peaks, grid)), history)


def _tidy(params: Params, twins: np.ndarray) -> Params:
    """Drops the entries that tuning has made negligible, and merges duplicates that the same nodes cite."""
    criteria = params["criteria"]
    criteria = criteria * (criteria >= NEGLIGIBLE * np.minimum(criteria.max(1, keepdims=True), 1))
    heirs = np.arange(criteria.shape[1])
    for pair in twins:
        light, heavy = sorted(heirs[pair], key=lambda attribute: params["criteria"][:, attribute].sum())
        if light != heavy and np.array_equal(criteria[:, light] > 0, criteria[:, heavy] > 0):
            criteria[:, heavy] += criteria[:, light]
            criteria[:, light] = 0
            heirs[heirs == light] = heavy
    return _only_cited(params | {"criteria": criteria})


def _only_cited(params: Params) -> Params:
    used = params["criteria"].any(0)
    layer = {name: values[..., used] for name, values in params["attribute_layer"].items()}
    return params | {"attribute_layer": layer, "criteria": params["criteria"][:, used]}


def _pool(layer: Params, features: Images) -> tuple[np.ndarray, np.ndarray]:
    _, h, w, _ = features[np.arange(1)].shape
    places = 2**10 if jax.default_backend() == "cpu" else 2**14
    return Batched(_peaks, layer, device_batch=min(max(places // (h * w), 4), 128))(features)


def _peaks(layer: Params, maps: Array) -> tuple[Array, Array]:
    """Each filter's largest response [B, K], and its first place."""
    responses = jnp.float32(maps).reshape(len(maps), -1, maps.shape[-1]) @ layer["kernel"]
    heights, places = max_and_place(responses)
    return heights + layer["bias"][None], places


def _calibrate(responses: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scales and offsets [K] that turn responses [Q, K] into logits, given which images are under each one's node."""
    high, low = ((responses * side).sum(0) / np.maximum(side.sum(0), 1) for side in (inside, ~inside))
    gap = np.maximum(high - low, responses.std(0)) + 1e-6
    return np.float32(SLOPE / gap), np.float32(-SLOPE * (low / gap + THRESHOLD))

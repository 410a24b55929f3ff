"""Training the chosen attributes and their weights together, each filter anchored to the patches that it came from.

Shapes: Q images, S places, T kept places, C channels, D attributes.
"""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hcn_jax.data.dataset import Images, Rows
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.model.criteria_head import CriteriaHead
from hcn_jax.model.losses import Terms
from hcn_jax.sparsity import at_most_k, proximal
from hcn_jax.training.batched import Batched
from hcn_jax.training.criteria.mining import Whitening
from hcn_jax.training.criteria.sampling import balanced_rows
from hcn_jax.training.criteria.selection import NEGLIGIBLE
from hcn_jax.training.ranking import largest_in_rows

Params = dict[str, Any]

EPOCHS = 5
MIN_STEPS = 150
BATCH = 64
FILTER_RATE = 0.06  # How far a unit filter can move in one step.
RATE = 0.02  # Of the offsets, M and b.
ANCHOR = 0.03  # The weight of a filter's squared distance from where it started.
KEPT_PLACES = 32  # Of each image, chosen by `_contenders`.
HELD_VALUES = 2**27  # The most feature values in memory at once.


def constrained(optimizer: optax.GradientTransformation, k: int) -> optax.GradientTransformation:
    """Makes an optimizer of a criteria head, or of a network with one, keep M >= 0 with at most k entries a row.

    A row's heaviest entry may give way to k others but never fades out, so that no node loses its definition.
    """

    def is_criteria(params: Any) -> Any:
        return jax.tree.map_with_path(lambda path, _: getattr(path[-1], "key", None) == "criteria", params)

    def keep_heaviest(updates: Array, criteria: Array) -> Array:
        heaviest = (criteria > 0) & (criteria == criteria.max(1, keepdims=True))
        stays = criteria + updates > 0
        fits = stays | ((stays | heaviest).sum(1, keepdims=True) <= k)
        return jnp.where(heaviest & fits, jnp.maximum(updates, jnp.minimum(NEGLIGIBLE - criteria, 0)), updates)

    sparse = optax.chain(
        proximal(optimizer, at_most_k(k, nonnegative=True)), optax.stateless_with_tree_map(keep_heaviest)
    )
    return optax.multi_transform({True: sparse, False: optimizer}, is_criteria)


def attribute_layer(directions: Any, scales: Any, offsets: Any, whitening: Whitening) -> Params:
    """The layer that computes `scales * (whitened features @ directions) + offsets` from plain features."""
    kernel = whitening.matrix @ (directions * scales[None])
    return {"kernel": kernel, "bias": offsets - whitening.mean @ kernel}


def tune(
    start: Params,
    scales: np.ndarray,
    whitening: Whitening,
    features: Images,
    labels: np.ndarray,
    hierarchy: Hierarchy,
    k: int,
    rng: np.random.Generator,
) -> tuple[Params, list[dict[str, Any]]]:
    """The head's parameters and the training curve, from `directions`, `offsets`, `criteria` and `bias`."""
    head = CriteriaHead(hierarchy, len(scales))
    # Tuning adds no entries to M, so the optimizer holds only the k values of each row.
    cited = np.arange(hierarchy.num_nodes)[:, None], largest_in_rows(start["criteria"], k)
    start = start | {"criteria": start["criteria"][cited]}
    steps = max(MIN_STEPS, EPOCHS * len(labels) // BATCH)

    def adam(rate: float) -> optax.GradientTransformation:
        return optax.adam(optax.cosine_decay_schedule(rate, steps))

    rules = {True: adam(FILTER_RATE / len(whitening.mean) ** 0.5), False: constrained(adam(RATE), k)}
    optimizer = optax.multi_transform(rules, {name: name == "directions" for name in start})

    def layer(params: Params) -> Params:
        return attribute_layer(params["directions"], scales, params["offsets"], whitening)

    def head_params(params: Params) -> Params:
        criteria = jnp.zeros((hierarchy.num_nodes, len(scales))).at[cited].set(params["criteria"])
        return {"attribute_layer": layer(params), "criteria": criteria, "bias": params["bias"]}

    def loss(params: Params, patches: Array, nodes: Array) -> tuple[Array, Terms]:
        value, terms = head.apply({"params": head_params(params)}, jnp.float32(patches)[:, None], nodes, method="loss")
        drift = ((params["directions"] - start["directions"]) ** 2).sum(0).mean()
        value += ANCHOR * drift
        return value, {"loss": value, **terms, "drift": drift}

    @jax.jit
    def step(params: Params, state: Any, patches: Array, nodes: Array) -> tuple[Params, Any, Terms]:
        gradients, terms = jax.grad(loss, has_aux=True)(params, patches, nodes)
        updates, state = optimizer.update(gradients, state, params)
        return optax.apply_updates(params, updates), state, terms

    params, state, measured = start, jax.jit(optimizer.init)(start), []
    for rows in _stints(labels, steps, features[np.arange(1)].shape, rng):
        held, batches = np.unique(rows, return_inverse=True)
        patches = _contenders(Rows(features, held), layer(jax.device_get(params)))
        for batch in batches.reshape(-1, BATCH):
            params, state, terms = step(params, state, patches[batch], labels[held[batch]])
            measured.append(jax.device_get(terms))
    return jax.device_get(head_params(jax.device_get(params))), _curve(measured)


def _stints(labels: np.ndarray, steps: int, shape: tuple[int, ...], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The images of all steps in order, cut into runs whose kept places fit in memory."""
    capacity = HELD_VALUES // (min(KEPT_PLACES, shape[1] * shape[2]) * shape[3])
    rows = balanced_rows(labels, steps * BATCH, rng)
    length = len(rows) if len(labels) <= capacity else max(capacity // BATCH, 1) * BATCH
    return (rows[first : first + length] for first in range(0, len(rows), length))


def _contenders(features: Images, layer: Params) -> np.ndarray:
    """[Q, T, C] the places of each image at which some attribute peaks or nearly does; the rest get no gradient."""
    _, h, w, C = features[np.arange(1)].shape
    if h * w <= KEPT_PLACES:
        return features[np.arange(len(features))].reshape(-1, h * w, C)
    return Batched(_promising_patches, layer, device_batch=16)(features)


def _promising_patches(layer: Params, maps: Array) -> Array:
    patches = maps.reshape(len(maps), -1, maps.shape[-1])
    logits = jnp.float32(patches) @ layer["kernel"] + layer["bias"][None, None]
    peaks = logits.max(1, keepdims=True)
    promise = (logits - peaks + 0.3 * jnp.minimum(peaks, 0)).max(2)  # Absent attributes matter less.
    return jnp.take_along_axis(patches, jax.lax.top_k(promise, KEPT_PLACES)[1][..., None], 1)


def _curve(measured: list[Terms]) -> list[dict[str, Any]]:
    """Up to 50 records, each the mean over a run of steps."""
    return [
        {"stage": "criteria", "step": int(run[-1]) + 1}
        | {name: float(np.mean([measured[step][name] for step in run])) for name in measured[0]}
        for run in np.array_split(np.arange(len(measured)), min(50, len(measured) // 5))
    ]

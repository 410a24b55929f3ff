"""Removing weights from the paper head's classifier and finetuning the rest (section 3.4, Table 8).

Shapes: Q images, D attributes, N nodes.
"""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import scipy.optimize
from jax import Array

from hcn_jax.errors import InputError
from hcn_jax.model.losses import Classifier, LossWeights, hcn_loss
from hcn_jax.training.criteria.sampling import balanced_subset
from hcn_jax.training.criteria.taxonomy import sparse_matrix
from hcn_jax.training.model import Model, with_head_params

MAX_IMAGES = 20_000
ITERATIONS = 60
# The pull of each standardised weight to its trained value, against the loss summed over images.
ANCHOR, UNEDITED_ANCHOR = 10.0, 1000.0


def choose_attributes(model: Model, node: int, scheme: str, count: int, seed: int = 0) -> np.ndarray:
    """`count` attributes: those of smallest ("bottom") or largest ("top") P[node] * W[:, node], or "random" ones."""
    if model.config.head != "paper":
        raise InputError(f"'remove {scheme}' is for the paper head. Name the attribute to remove from these criteria.")
    if not 0 < count <= model.num_attributes:
        raise InputError(f"The number to remove must be between 1 and {model.num_attributes}, not {count}.")
    v = model.criteria[list(model.hierarchy.ancestors[node])].sum(0) * model.weights[:, node]
    keys = {"bottom": v, "top": -v, "random": np.random.default_rng([seed, node]).random(len(v))}
    return np.argsort(keys[scheme], kind="stable")[:count]


def with_head(model: Model, **params: Any) -> Model:
    """The model with some of its head's parameters replaced."""
    return replace(model, variables=with_head_params(model.variables, model.variables["params"]["head"] | params))


def remove_weights(model: Model, removed: np.ndarray) -> Model:
    """The model with W zero where `removed` [N, D] is true, and nothing else changed."""
    return with_head(model, weights=np.where(removed.T, 0, model.weights))


def finetune(
    model: Model, values: np.ndarray, labels: np.ndarray, removed: np.ndarray, granted: np.ndarray | bool = False
) -> Model:
    """Minimises (8) over the bias and the weights that are not `removed` [N, D]; the filters and M stay fixed.

    The weights are anchored to their trained values: the attributes `values` [Q, D] were fitted to these same images,
    so a classifier that were free to would trust them too much. Only new attributes, and nodes with an entry
    `removed` or `granted` [N, D], may move far.
    """
    if len(labels) > MAX_IMAGES:
        rows = balanced_subset(labels, MAX_IMAGES, np.random.default_rng(0))
        values, labels = values[rows], labels[rows]
    hierarchy, loss_weights = model.hierarchy, LossWeights(*model.config.loss_weights)._replace(consistency=0.0)
    # In standardised attributes the problem is well conditioned, and the bias need not follow each change of W.
    mean, scale = values.mean(0), np.maximum(values.std(0), 0.1 * values.std())
    a, P = (
        jax.device_put((x - mean) / scale) for x in (values, np.float32(sparse_matrix(hierarchy).T @ model.criteria))
    )
    free = np.vstack([~removed.T, np.ones(hierarchy.num_nodes, bool)])
    edited = (removed | granted).any(1)[None] | ~model.weights.any(1, keepdims=True)
    anchor = np.where(edited, ANCHOR, UNEDITED_ANCHOR) / len(labels)
    start = np.vstack([model.weights * scale[:, None], model.bias + mean @ model.weights]) * free

    @jax.jit
    @jax.value_and_grad
    def objective(flat: Array, a: Array, labels: Array, P: Array, start: Array, free: Array, anchor: Array) -> Array:
        theta = flat.reshape(start.shape) * free
        classifier = Classifier(theta[:-1], theta[-1])
        loss, _ = hcn_loss(a, P, classifier, labels, hierarchy, loss_weights, sample=model.head.sample)
        return loss + (anchor * (theta - start)[:-1] ** 2).sum() / 2

    def evaluate(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(np.float32(flat), a, labels, P, start, free, anchor)
        return float(value), np.asarray(gradient, float)

    best = scipy.optimize.minimize(
        evaluate, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS}
    )
    theta = best.x.reshape(start.shape).astype(np.float32) * free
    weights = theta[:-1] / scale[:, None]
    return with_head(model, weights=weights, bias=theta[-1] - mean @ weights)

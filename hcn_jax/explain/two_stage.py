"""The two-stage alternative of section 4.8: criteria learned on attributes that stay fixed."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import optax

from hcn_jax.data.dataset import Split
from hcn_jax.explain.criteria import own_terms
from hcn_jax.explain.feedback.removal import with_head
from hcn_jax.model import LossWeights, hcn_loss, prototypes
from hcn_jax.training import recipes
from hcn_jax.training.model import Model


def second_stage(model: Model, split: Split, loss_weights: tuple[float, ...], steps: int = 1500) -> Model:
    """The paper-head model with W and M trained further by (8), under its own recipe, and its upper stream fixed."""
    config = replace(model.config, loss_weights=loss_weights)
    head, weights = model.variables["params"]["head"], LossWeights(*loss_weights)
    optimizer = recipes.optimizer(config, model.architecture, steps)
    batches = np.random.default_rng(config.seed).integers(len(split), size=(steps, config.batch_size))

    def loss(params: Any, attributes: jax.Array, labels: jax.Array) -> jax.Array:
        bound = model.head.bind({"params": head | params})
        P = prototypes(bound.criteria(), model.hierarchy)
        return hcn_loss(attributes, P, bound.classifier(), labels, model.hierarchy, weights, sample=bound.sample)[0]

    @jax.jit
    def descend(params: Any, attributes: jax.Array, labels: jax.Array) -> Any:
        def step(carry: Any, rows: Any) -> tuple[Any, None]:
            updates, state = optimizer.update(jax.grad(loss)(carry[0], attributes[rows], labels[rows]), *carry[::-1])
            return (optax.apply_updates(carry[0], updates), state), None

        return jax.lax.scan(step, (params, optimizer.init(params)), batches)[0][0]

    start = {name: head[name] for name in ("criteria", "weights", "bias")}
    trained = jax.device_get(descend(start, model.activations(split.images).values, split.labels))
    return with_head(replace(model, config=config), **trained)


def criteria_overlap(model: Model) -> float:
    """The mean number of attributes that the shown criteria of two different leaves have in common."""
    leaves = range(model.hierarchy.num_inner, model.hierarchy.num_nodes)
    citations = np.bincount([attribute for leaf in leaves for attribute, _ in own_terms(model, leaf)])
    return float((citations * (citations - 1)).sum() / (len(leaves) * (len(leaves) - 1)))

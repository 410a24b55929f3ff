"""The stages that take each combination of backbone and head from its start to a trained model.

                  paper head                     criteria head
from scratch      descend on everything          that, then fit the criteria to its features
pretrained        descend on cached features     fit the criteria to cached features

With `finetune_epochs`, a last stage descends on everything again.
"""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hcn_jax.data.dataset import Dataset, Split
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.training import recipes, run
from hcn_jax.training.config import Config
from hcn_jax.training.devices import training_network
from hcn_jax.training.feed import steps_per_epoch
from hcn_jax.training.log import open_log
from hcn_jax.training.loop import Outcome, Stage, descend
from hcn_jax.training.model import Model, Variables, build_head, with_head_params

PAPER_ATTRIBUTES = 512


def starting_point(config: Config, hierarchy: Hierarchy) -> Model:
    """A model with no head yet, and with its backbone's pretrained weights if it has any."""
    if config.backbone == "features" or not config.pretrained:
        return Model(config, hierarchy, config.backbone, {})
    from hcn_jax.model.backbones.pretrained import load_pretrained

    architecture, variables = load_pretrained(config.backbone)
    return Model(config, hierarchy, architecture, {name: {"backbone": values} for name, values in variables.items()})


def class_means(model: Model, dataset: Dataset, per_class: int = 32) -> np.ndarray:
    """[L, C] each leaf's mean feature vector over a few of its training images."""
    leaves = range(dataset.hierarchy.num_inner, dataset.hierarchy.num_nodes)
    rows = [np.flatnonzero(dataset.train.labels == leaf)[:per_class] for leaf in leaves]
    means = model.mean_features(dataset.train.take(np.concatenate(rows)).images)
    return np.stack([part.mean(0) for part in np.split(means, np.cumsum(list(map(len, rows)))[:-1])])


def fit(model: Model, split: Split, workdir: Path) -> tuple[Model, Outcome]:
    """Trains a `starting_point`. The outcome has all stages' curves, and the first stage's speed."""
    config, outcomes = model.config, []

    def advance(outcome: Outcome) -> Model:
        outcomes.append(outcome)
        return replace(model, variables=outcome.variables)

    if not config.pretrained:
        model = advance(_train_paper_head(model, model.architecture, split, workdir))
    if config.head == "criteria":
        model = advance(_fit_criteria(model, split, workdir))
    elif config.pretrained:
        features = replace(split, images=model.feature_maps(split.images))
        model = advance(_train_paper_head(model, "features", features, workdir))
    if config.finetune_epochs:
        model = advance(_finetune(model, split, workdir))
    history = [record for outcome in outcomes for record in outcome.history]
    return model, Outcome(model.variables, history, outcomes[0].images_per_second)


def _train_paper_head(model: Model, architecture: str, split: Split, workdir: Path) -> Outcome:
    config = model.config
    width = config.num_attributes if config.head == "paper" else None
    head = build_head(replace(config, head="paper"), model.hierarchy, width or PAPER_ATTRIBUTES)
    network = training_network(architecture, head)
    example = np.zeros(split.images[np.arange(1)].shape, np.float32)
    if architecture != "features":
        example = example[:, : config.image_size, : config.image_size]
    variables = jax.device_get(jax.jit(network.init)(jax.random.key(config.seed), example))
    steps = config.epochs * steps_per_epoch(split, config)
    stage = Stage("train", network, recipes.optimizer(config, architecture, steps), steps, config.ramp)
    outcome = descend(stage, variables, split, config, workdir)
    if architecture == "features":
        return outcome._replace(variables=with_head_params(model.variables, outcome.variables["params"]["head"]))
    return outcome


def _fit_criteria(model: Model, split: Split, workdir: Path) -> Outcome:
    from hcn_jax.training.criteria import fit_criteria

    def compute() -> tuple[Variables, dict[str, Any]]:
        config, features, began = model.config, model.feature_maps(split.images), time.monotonic()
        params, history = fit_criteria(
            features, split.labels, model.hierarchy, k=config.k, num_attributes=config.num_attributes, seed=config.seed
        )
        return params, {"history": history, "seconds": time.monotonic() - began}

    params, notes = run.once(workdir, "criteria", compute)
    with open_log(workdir, "criteria") as log:
        for record in notes["history"]:
            log(record)
    return Outcome(with_head_params(model.variables, params), notes["history"], len(split) / notes["seconds"])


def _finetune(model: Model, split: Split, workdir: Path) -> Outcome:
    config = model.config
    network = training_network(model.architecture, model.head)
    steps = config.finetune_epochs * steps_per_epoch(split, config)
    optimizer = recipes.finetuning_optimizer(config, model.architecture, steps)
    if config.head == "criteria":
        from hcn_jax.training.criteria import constrained

        optimizer = constrained(optimizer, config.k)
    return descend(Stage("finetune", network, optimizer, steps), model.variables, split, config, workdir)

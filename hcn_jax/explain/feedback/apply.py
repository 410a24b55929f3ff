"""Carrying out a plan of edits: learn the new filters, refit the weights on fixed attributes, calibrate again."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from hcn_jax.attributes.own_files import read_image_labels
from hcn_jax.data.dataset import Dataset, Split
from hcn_jax.data.images import ImageFiles
from hcn_jax.errors import InputError
from hcn_jax.explain.calibration import calibrate
from hcn_jax.explain.feedback.addition import learn_filters
from hcn_jax.explain.feedback.plan import NewAttribute, Plan, removed_entries
from hcn_jax.explain.feedback.removal import MAX_IMAGES, finetune, with_head
from hcn_jax.training.criteria import refit
from hcn_jax.training.criteria.fit import MIN_IMAGES_PER_LEAF
from hcn_jax.training.criteria.mining import fit_whitening
from hcn_jax.training.criteria.sampling import balanced_subset
from hcn_jax.training.inputs import hold_out
from hcn_jax.training.model import Model

MAX_LABELS = 20_000

logger = logging.getLogger(__name__)


def apply_plan(plan: Plan, dataset: Dataset) -> Model:
    """The edited model, given the dataset that it was trained on. Its old attributes keep their numbers and filters."""
    extras = {"names": plan.names, "removed": sorted(map(list, plan.removed))}
    model = replace(plan.model, extras=plan.model.extras | extras)
    if plan.removed == removed_entries(plan.model) and not plan.granted and not plan.new:
        return model
    fitted, validation = hold_out(dataset, model.config)
    if plan.new:
        model = _with_new_attributes(model, plan.new, fitted, dataset.test)
    if len(fitted) > (limit := max(MAX_IMAGES, MIN_IMAGES_PER_LEAF * model.hierarchy.num_leaves)):
        fitted = fitted.take(np.sort(balanced_subset(fitted.labels, limit, np.random.default_rng(model.config.seed))))
    values, removed, granted = model.activations(fitted.images).values, plan.mask(plan.removed), plan.mask(plan.granted)
    stored = model.variables["params"]["head"]["criteria"]
    if model.config.head == "criteria":
        start = np.where(granted, np.maximum(model.criteria, 1), model.criteria)
        # What a person removed from one class must not come back as a substitute in another.
        barred, k = removed | removed.any(0) & (start == 0), model.config.k
        criteria, bias = refit(values, fitted.labels, model.hierarchy, start, model.bias, k=k, forbidden=barred)
        model = with_head(model, criteria=criteria, bias=bias)
    else:
        # An added entry is as large as its node's largest, so that it is among those that are shown.
        model = with_head(model, criteria=np.where(granted, stored.max(1, keepdims=True), stored))
        model = finetune(model, values, fitted.labels, removed, granted)
    return calibrate(model, validation)


def _with_new_attributes(model: Model, new: list[NewAttribute], fitted: Split, test: Split) -> Model:
    """The model with a filter for each new attribute, which no class uses yet."""
    if model.architecture == "features":
        raise InputError("This model was trained on precomputed features, so it cannot read the example images.")
    paths, labels = _read_examples(new, test)
    rng = np.random.default_rng(model.config.seed)
    sample = fitted.take(np.sort(balanced_subset(fitted.labels, 512, rng)))
    whitening = fit_whitening(model.feature_maps(sample.images), sample.labels, rng)
    groups = np.unique([one.group or f" {number}" for number, one in enumerate(new)], return_inverse=True)[1]
    features = model.feature_maps(ImageFiles(paths, model.config.image_size))
    kernel, bias = learn_filters(features, labels, groups, whitening)
    for one, column in zip(new, kernel.T):
        if not column.any():
            raise InputError(f"Nothing sets the images with {one.name!r} apart. Check {one.examples}, or label more.")

    head = model.variables["params"]["head"]
    layer, columns = head["attribute_layer"], ((0, 0), (0, len(new)))
    off = -20 if (model.config.head, model.config.activation) == ("paper", "sigmoid") else 0  # r(off) is zero.
    return with_head(
        model,
        attribute_layer={"kernel": np.hstack([layer["kernel"], kernel]), "bias": np.hstack([layer["bias"], bias])},
        criteria=np.pad(head["criteria"], columns, constant_values=off),
        **{name: np.pad(head[name], columns[::-1]) for name in head.keys() & {"weights"}},
    )


def _read_examples(new: list[NewAttribute], test: Split) -> tuple[list[Path], np.ndarray]:
    """The labelled images and their labels [Q, M], but for those on which the model is scored."""
    found: dict[Path, np.ndarray] = {}
    for column, one in enumerate(new):
        paths, labels = read_image_labels(one.examples, [one.name])
        for path, label in zip(paths, labels[:, 0]):
            if not np.isnan(label):
                found.setdefault(path.resolve(), np.full(len(new), np.nan))[column] = label
    if held_out := found.keys() & {Path(path).resolve() for path in (() if test.paths is None else test.paths)}:
        logger.warning(f"{len(held_out):,} of the examples are held-out images, so they are not learned from.")
    paths = [path for path in found if path not in held_out]
    labels = np.array([found[path] for path in paths]).reshape(-1, len(new))
    if np.isfinite(labels).sum() > MAX_LABELS:
        raise InputError(f"The examples have over {MAX_LABELS:,} labels, the limit. A few hundred each are enough.")
    for one, marks in zip(new, labels.T):
        if not ((marks == 1).any() and (marks == 0).any()):
            raise InputError(
                f"{one.examples} must mark images, other than held-out ones, with and without {one.name!r}."
            )
    return paths, labels

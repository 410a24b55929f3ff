"""Section 4's protocol: train on 60% of the seen classes' examples, and score every method on the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from hcn_jax.attributes import scores
from hcn_jax.attributes.dataset import AttributeData
from hcn_jax.attributes.descriptors import Descriptors, Reduction, fit_reduction
from hcn_jax.attributes.methods import FEWEST_CLASSES, METHODS, fit_method, held_out_rows
from hcn_jax.attributes.model import AttributeModel
from hcn_jax.attributes.photos import Photos
from hcn_jax.data.splits import split_rows
from hcn_jax.errors import InputError
from hcn_jax.sparsity import Solution, average_precisions

CHANCE, TRUTH = "chance", "ground truth"
_TRAINING_SHARE = 0.6


class Partition(NamedTuple):
    """The rows to train on, the other rows of their classes, and those of all other classes."""

    train: np.ndarray
    seen: np.ndarray
    unseen: np.ndarray


@dataclass(frozen=True)
class Trial:
    """The outcome of one split. Methods and measures that do not apply to the data are absent.

    Attributes:
        solutions: Each method's weights on the reduced features.
        models: The same classifiers, on descriptors.
        precisions: Each attribute's average precision [M], by method and test set; NaN where it is undefined.
        measures: The entries of Tables 6 and 11, by method and measure.
    """

    partition: Partition
    solutions: dict[str, Solution]
    models: dict[str, AttributeModel]
    precisions: dict[str, dict[str, np.ndarray]]
    measures: dict[str, dict[str, float]]


def partition(data: AttributeData, seed: int) -> Partition:
    """A random half of the classes is unseen, unless the dataset says which are."""
    count = len(data.class_names)
    unseen_classes = data.unseen
    if unseen_classes is None:
        unseen_classes = np.random.default_rng(seed).permutation(count) < (count // 2 if count >= FEWEST_CLASSES else 0)
    rows = np.flatnonzero(~unseen_classes[data.classes])
    train, seen = split_rows(data.classes[rows], 1 - _TRAINING_SHARE, seed, _together(data)[rows])
    is_new = ~np.isin(_together(data), _together(data)[rows[train]])
    unseen = np.flatnonzero(unseen_classes[data.classes] & is_new)
    if not len(seen) + len(unseen):
        raise InputError("Nothing can be held out for testing. Add examples or sites, or only fit with --splits=0.")
    return Partition(rows[train], rows[seen], unseen)


def fit_methods(
    methods: Sequence[str], data: AttributeData, features: np.ndarray, rows: np.ndarray, seed: int
) -> dict[str, Solution]:
    """Fits those of the methods that apply on some rows of features [Q, D], all with the same validation."""
    X, Y, classes = features[rows], data.labels[rows], data.classes[rows]
    held = held_out_rows(Y, classes, seed, _together(data)[rows])
    fits = {method: fit_method(method, X, Y, data.vocabulary.groups, classes, held) for method in methods}
    return {method: fit for method, fit in fits.items() if fit is not None}


def run_trial(
    data: AttributeData, descriptors: Descriptors, rows: Partition, seed: int, methods: Sequence[str] = METHODS
) -> Trial:
    """Fits the PCA and the methods on `rows.train` alone, and scores them on the other rows."""
    reduction = fit_reduction(descriptors, rows.train)
    features = reduction(descriptors.values)
    solutions = fit_methods(methods, data, features, rows.train, seed)

    means = scores.class_means(data.labels, data.classes)
    signatures = scores.class_signatures(means, seen=np.unique(data.classes[rows.train]))
    test_sets = {
        "unseen": (rows.unseen, data.labels[rows.unseen]),
        "hard-seen": (rows.seen, scores.hard_labels(data.labels[rows.seen], signatures[data.classes[rows.seen]])),
        "all-seen": (rows.seen, data.labels[rows.seen]),
    }
    precisions: dict[str, dict[str, np.ndarray]] = {}
    measures: dict[str, dict[str, float]] = {}
    for method in [*solutions, CHANCE]:
        logits = solutions[method].scores(features) if method in solutions else np.zeros_like(data.labels)
        found = {name: average_precisions(labels, logits[at]) for name, (at, labels) in test_sets.items() if len(at)}
        precisions[method] = {name: values for name, values in found.items() if not np.isnan(values).all()}
        measures[method] = {name: float(np.nanmean(values)) for name, values in precisions[method].items()}
        if isinstance(data.inputs, Photos) and data.inputs.parts is not None:
            weights = (
                solutions[method].weights if method in solutions else np.ones((features.shape[1], logits.shape[1]))
            )
            share = scores.named_part_share(
                weights, [block.window for block in descriptors.origins], data.vocabulary.names
            )
            measures[method] |= {} if np.isnan(share) else {"named part": share}
        if len(rows.unseen) and method in solutions:
            measures[method]["zero-shot"] = _zero_shot(data, rows, logits, signatures)
            measures[method] |= _discovery(data, rows.unseen, expit(logits), seed)
    if len(rows.unseen):
        measures[CHANCE]["zero-shot"] = 1 / len(np.unique(data.classes[rows.unseen]))
        truth = np.where(np.isnan(data.labels), np.nan_to_num(means)[data.classes], data.labels)
        measures[TRUTH] = _discovery(data, rows.unseen, truth, seed)
    models = {method: as_model(data, descriptors, reduction, solution) for method, solution in solutions.items()}
    return Trial(rows, solutions, models, precisions, measures)


def as_model(data: AttributeData, descriptors: Descriptors, reduction: Reduction, solution: Solution) -> AttributeModel:
    """A solution on reduced features as a model of the descriptors."""
    weights, intercept = reduction.expand(solution.weights), solution.intercept
    return AttributeModel(
        data.vocabulary.names, reduction.mean, weights, intercept, descriptors.blocks, descriptors.columns
    )


def _together(data: AttributeData) -> np.ndarray:
    return np.arange(len(data.labels)) if data.together is None else data.together


def _zero_shot(data: AttributeData, rows: Partition, logits: np.ndarray, signatures: np.ndarray) -> float:
    candidates, classes = np.unique(data.classes[rows.unseen], return_inverse=True)
    frequencies = scores.class_means(data.labels[rows.train], data.classes[rows.train])
    priors = np.ma.masked_invalid(frequencies).mean(0).filled(np.nan)
    return scores.mean_class_accuracy(scores.dap_scores(logits[rows.unseen], signatures[candidates], priors), classes)


def _discovery(data: AttributeData, rows: np.ndarray, probabilities: np.ndarray, seed: int) -> dict[str, float]:
    targets = {"classes": data.classes} | ({} if data.families is None else {"families": data.families[data.classes]})
    return {name: scores.discovery_nmi(probabilities[rows], labels[rows], seed) for name, labels in targets.items()}

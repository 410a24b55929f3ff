"""From scores to probabilities that mean what they say, and to the judgement that an image shows no known class.

Shapes: Q images, D attributes, N nodes, L leaves. Each image is treated on its own.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from hcn_jax.data.dataset import Split
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.training.model import Model

FALSE_ALARMS = 0.025  # The share of known images that each threshold of "none of these" may turn away.
NEARLY_TYPICAL = 2 / 3  # This share of the median familiarity always passes, however alike the known images are.
MAX_SCORES, MIN_IMAGES = 2**22, 500  # With many classes, calibration takes a sample of the images.


def leaf_scores(model: Model, values: np.ndarray) -> np.ndarray:
    """The logits [Q, L] before calibration, from attributes [Q, D]."""
    return values.astype(float) @ _leaf_weights(model) + model.bias[model.hierarchy.num_inner :]


@lru_cache(1)  # With many classes, converting the weights takes longer than scoring an image.
def _leaf_weights(model: Model) -> np.ndarray:
    return model.weights[:, model.hierarchy.num_inner :].astype(float)


def leaf_probabilities(model: Model, values: np.ndarray) -> np.ndarray:
    """The calibrated probabilities [Q, L], from attributes [Q, D]."""
    temperature = model.extras.get("calibration", {}).get("temperature", 1.0)
    return np.exp(_log_softmax(leaf_scores(model, values) / temperature))


def node_probabilities(leaves: np.ndarray, hierarchy: Hierarchy) -> np.ndarray:
    """One image's probability [N] at every node: the sum over the leaves [L] under it, each counted once.

    >>> cats = Hierarchy.from_edges([("tabby", "cat"), ("manx", "cat"), ("cat", "feline"), ("tiger", "feline")])
    >>> node_probabilities(np.array([0.5, 0.25, 0.25]), cats).tolist()
    [1.0, 0.75, 0.5, 0.25, 0.25]
    """
    ancestor, node = hierarchy.pairs
    sums = np.bincount(ancestor, np.pad(leaves, (hierarchy.num_inner, 0))[node])
    return sums / sums[0]  # So that rounding leaves the root at exactly 1.


def familiarity(model: Model, values: np.ndarray) -> np.ndarray:
    """[Q, 2] how far each image's best score stands above the best without any evidence, and above its mean score.

    The first is low where little is recognised, the second where attributes fire for many classes at once.
    """
    scores = leaf_scores(model, values)
    best = scores.max(1)
    return np.stack([best - model.bias[model.hierarchy.num_inner :].max(), best - scores.mean(1)], 1)


def is_foreign(model: Model, values: np.ndarray) -> np.ndarray:
    """[Q] whether each image falls below either of the thresholds that `calibrate` set on `familiarity`."""
    least = model.extras.get("calibration", {}).get("least_familiarity", -np.inf)
    return (familiarity(model, values) < least).any(1)


def fit_temperature(scores: np.ndarray, labels: np.ndarray, hierarchy: Hierarchy) -> float:
    """The T for which softmax(scores / T) [Q, L] best predicts the nodes `labels` [Q].

    As in Platt scaling, each label is doubted by 1 / (Q + 2): Q right answers do not prove certainty.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import logsumexp

    from hcn_jax.training.criteria.taxonomy import leaves_under

    allowed, doubt = leaves_under(labels, hierarchy), 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        log_p = _log_softmax(scores / np.exp(log_temperature))
        right, wrong = (logsumexp(np.where(side, log_p, -np.inf), 1) for side in (allowed, ~allowed))
        return -((1 - doubt) * right + doubt * np.where(allowed.all(1), 0, wrong)).mean()

    return float(np.exp(minimize_scalar(loss, bounds=(-7, 7), method="bounded").x))


def calibrate(model: Model, validation: Split) -> Model:
    """The model with a temperature and familiarity thresholds, set on images that it was not fitted to."""
    if not len(validation):
        return model
    if len(validation) > (limit := max(MAX_SCORES // model.hierarchy.num_leaves, MIN_IMAGES)):
        validation = validation.take(np.sort(np.random.default_rng(0).permutation(len(validation))[:limit]))
    values = model.activations(validation.images).values
    rare, typical = np.quantile(familiarity(model, values), [FALSE_ALARMS, 0.5], axis=0, method="weibull")
    calibration = {
        "temperature": fit_temperature(leaf_scores(model, values), validation.labels, model.hierarchy),
        "least_familiarity": np.minimum(rare, NEARLY_TYPICAL * typical).tolist(),
        "images": len(validation),
    }
    return replace(model, extras=model.extras | {"calibration": calibration})


def _log_softmax(scores: np.ndarray) -> np.ndarray:
    # SciPy has one, but importing it would take a tenth of a prediction's time.
    shifted = scores - scores.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))

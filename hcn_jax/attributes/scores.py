"""Section 4's measures: the hard-seen set, zero-shot recognition and category discovery."""

import re
import warnings

import numpy as np
from scipy.special import log_expit
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import normalized_mutual_info_score

from hcn_jax.tables import name_key


def class_means(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """How often each class has each attribute, [K, M], among known labels; NaN where there are none."""
    members = (classes == np.arange(classes.max() + 1)[:, None]).astype(np.float32)
    with np.errstate(invalid="ignore"):
        return members @ np.nan_to_num(labels) / (members @ ~np.isnan(labels))


def class_signatures(means: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The class-attribute matrix [K, M]: `means` cut, as AwA's was, at the overall mean, here of the `seen` classes."""
    return np.where(np.isnan(means), np.nan, means > np.nanmean(means[seen]))


def hard_labels(labels: np.ndarray, signatures: np.ndarray) -> np.ndarray:
    """The labels that contradict their example's class signature, [Q, M], with NaN in place of the rest."""
    return np.where(labels == 1 - signatures, labels, np.nan)


def dap_scores(logits: np.ndarray, signatures: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Direct attribute prediction (Lampert et al. 2009): the sum over m of log p(a_m | x) / p(a_m), [Q, K].

    Args:
        logits: [Q, M] each attribute's log odds.
        signatures: [K, M] the value a_m that each class has, or NaN, which says nothing for or against it.
        priors: [M] each attribute's mean over training classes. One that never varied there is ignored.
    """
    varies = (priors > 0) & (priors < 1)
    logits, signatures, priors = logits[:, varies], signatures[:, varies], priors[varies]
    present, absent = log_expit(logits) - np.log(priors), log_expit(-logits) - np.log1p(-priors)
    return present @ (signatures == 1).T + absent @ (signatures == 0).T


def mean_class_accuracy(scores: np.ndarray, classes: np.ndarray) -> float:
    """The mean over classes of the share of examples recognised. Classes that tie for the top share the credit."""
    is_top = scores >= scores.max(1, keepdims=True) - 1e-9
    credit = is_top[np.arange(len(classes)), classes] / is_top.sum(1)
    return float(np.mean([credit[classes == label].mean() for label in np.unique(classes)]))


def named_part_share(weights: np.ndarray, parts: list[str], names: list[str]) -> float:
    """Figure 10 as a number: the share of |W| on the part that an attribute's name mentions, or NaN if none does.

    >>> named_part_share(np.array([[3, 1], [-1, 1]]), ["wing", "eye"], ["has_wing_color::red", "swinging"])
    0.75

    Args:
        weights: [D, M] on features of unit variance.
        parts: Each feature's part.
        names: The attributes.
    """
    patterns = {part: re.compile(rf"\b{re.escape(name_key(part))}\b") for part in parts}
    named = np.array([[bool(patterns[part].search(name)) for name in map(name_key, names)] for part in patterns])
    own = named[[list(patterns).index(part) for part in parts]]
    counted, sizes = own.any(0) & weights.any(0), np.abs(weights)
    return float(np.mean((sizes * own).sum(0)[counted] / sizes.sum(0)[counted])) if counted.any() else np.nan


def discovery_nmi(probabilities: np.ndarray, classes: np.ndarray, seed: int) -> float:
    """Section 4.3: how well k-means on attribute probabilities [Q, M] finds the classes, given their number."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Fewer distinct points than classes.
        clusters = KMeans(len(np.unique(classes)), n_init=3, random_state=seed).fit_predict(probabilities)
    return float(normalized_mutual_info_score(classes, clusters))

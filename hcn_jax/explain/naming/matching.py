"""Choosing a phrase or a label for each attribute, on plain arrays. -1 stands for no match.

Shapes: D attributes, V phrases, Q images, M labels.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import special, stats

from hcn_jax.tables import name_key

COMMON = 0.7  # How much of what all attributes have in common, such as being part of a bird, is discounted.
SHARPNESS = 150.0  # From cosines to logits.
STANDING = 2.0  # How many standard deviations the best phrase must lie above the reference vocabulary's mean.
CORRELATION, SIGNIFICANCE = 0.3, 0.01


def match_phrases(similarity: np.ndarray, phrases: Sequence[str], reference: np.ndarray) -> np.ndarray:
    """[D] for each attribute, the most specific phrase that holds over half of the probability.

    A phrase gets the probability of all that contain its words, so an attribute that may be a "blue head" or a
    "blue wing" is "blue". The best phrase must also stand out from unrelated ones, as it need not in a short list.

    Args:
        similarity: [D, V] the cosine between each attribute's pictures and each phrase.
        phrases: The V phrases.
        reference: [D, R] the same cosines for a broad vocabulary.
    """
    similarity, reference = (cosines - COMMON * cosines.mean(0) for cosines in (similarity, reference))
    stands_out = similarity.max(1) > reference.mean(1) + STANDING * reference.std(1)
    probability = special.softmax(SHARPNESS * similarity, axis=1)

    words = [set(name_key(phrase).split()) for phrase in phrases]
    having = defaultdict(set)
    for position, its_words in enumerate(words):
        for word in its_words:
            having[word].add(position)
    containing = (list(set.intersection(*(having[word] for word in its_words))) for its_words in words)
    support = np.stack([probability[:, positions].sum(1) for positions in containing], axis=1)

    likely = support > 0.5
    best = np.where(likely, np.array(list(map(len, words))) + support, 0).argmax(1)
    return np.where(stands_out & likely.any(1), best, -1)


def match_labels(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[D] for each attribute, the label that it correlates with most, if that is strong and too strong for chance.

    >>> labels = np.tile([[1.0, 0.0], [0.0, np.nan], [0.0, 1.0], [1.0, 1.0]], (10, 1))
    >>> match_labels(np.stack([np.arange(40), 3 * labels[:, 0]], axis=1), labels).tolist()
    [-1, 0]

    Args:
        values: [Q, D] the attributes.
        labels: [Q, M] 1, 0, or NaN where unknown.
    """
    known, positive, x = 1.0 - np.isnan(labels), 1.0 * (labels == 1), values - values.mean(0, dtype=float)
    count, hits, total = known.sum(0), positive.sum(0), x.T @ known
    spread = (count * ((x * x).T @ known) - total**2) * hits * (count - hits)
    correlation = (count * (x.T @ positive) - total * hits) / np.sqrt(np.where(spread > 1e-9, spread, np.inf))
    # Without a link, correlation * sqrt(n - 1) is about normal, given a few images on each side.
    enough = np.minimum(hits, count - hits) >= 5
    significant = correlation * np.sqrt((count - 1).clip(0)) > stats.norm.isf(SIGNIFICANCE / labels.shape[1])
    correlation = np.where(enough & significant, correlation, 0)
    return np.where(correlation.max(1) >= CORRELATION, correlation.argmax(1), -1)

"""Choosing each node's few attributes, and their weights, while the attributes themselves stay fixed.

Shapes: Q images, K candidate attributes, N nodes.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np

from hcn_jax.hierarchy import Hierarchy
from hcn_jax.training.criteria.presence import node_presence
from hcn_jax.training.criteria.sampling import balanced_rows
from hcn_jax.training.criteria.taxonomy import has_sibling, images_under, sparse_matrix
from hcn_jax.training.criteria.weights import FEW_LEAVES, fit_weights
from hcn_jax.training.ranking import largest_in_rows

PRESENCE_SLACK = 0.1  # A node may cite an attribute whose AUROC is within this of its best one's.
PLAINLY_THERE = 0.7  # Or one whose mean and AUROC both reach this.
SUBSTITUTE_PRESENCE = 0.85  # Below this AUROC, a shorter definition is better than a substitute.
TELLING = 0.7  # A differentia sets its node apart by at least this share of what the best attribute would.
NEGLIGIBLE = 0.1  # An entry below this share of its row's largest is dropped.
SHORTLIST = 32  # With more than `FEW_LEAVES`, the most attributes that one node tries at a time.
ROUNDS = 8


class Presence(NamedTuple):
    """How each attribute shows under each node, [N, K].

    Attributes:
        auroc: 0 where it is undefined.
        strength: Its mean.
        lead: By how much that exceeds its mean under any sibling; just above 0 where it does not.
    """

    auroc: np.ndarray
    strength: np.ndarray
    lead: np.ndarray

    @classmethod
    def of(cls, attributes: np.ndarray, labels: np.ndarray, hierarchy: Hierarchy, rng: np.random.Generator) -> Self:
        rows = balanced_rows(labels, len(labels) * 3 // 2, rng)
        attributes, under = attributes[rows], images_under(labels[rows], hierarchy).astype(np.float32)
        auroc = np.nan_to_num(node_presence(attributes, labels[rows], hierarchy), copy=False)
        strength = under @ attributes / under.sum(1).clip(1)[:, None]
        rival = np.zeros_like(strength)
        for children in (list(children) for children in hierarchy.children if len(children) > 1):
            second, first = np.sort(strength[children], axis=0)[-2:]
            rival[children] = np.maximum(rival[children], np.where(strength[children] == first, second, first))
        return cls(auroc * has_sibling(hierarchy)[:, None], strength, np.maximum(strength - rival, 1e-3))

    def eligible(self, among: np.ndarray) -> np.ndarray:
        """[N, K] what each node may cite: what marks it almost as well as the best, or is plainly there.

        The second admits an attribute that many of a few classes share, whose AUROC cannot be high.
        """
        auroc = self.auroc * among
        marks = auroc >= auroc.max(1, keepdims=True) - PRESENCE_SLACK
        return marks & (auroc > 0) | (self.strength >= PLAINLY_THERE) & (auroc >= PLAINLY_THERE)

    def telling(self, among: np.ndarray) -> np.ndarray:
        """[N, K] the lead of each eligible attribute, and less than any lead for the others."""
        return self.eligible(among) * self.lead + 1e-6 * self.auroc * among

    def shortlist(self, eligible: np.ndarray, hierarchy: Hierarchy) -> np.ndarray:
        """[N, K] the eligible entries that are worth fitting: in a large taxonomy, those with the longest lead."""
        if hierarchy.num_leaves <= FEW_LEAVES:
            return eligible
        listed = np.zeros_like(eligible)
        np.put_along_axis(listed, largest_in_rows(eligible * (self.lead + 1e-4 * self.auroc), SHORTLIST), True, 1)
        return listed & eligible


def select(
    attributes: np.ndarray,
    labels: np.ndarray,
    hierarchy: Hierarchy,
    costs: np.ndarray,
    duplicates: np.ndarray,
    k: int,
    budget: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """M [N, K] and b [N], with at most k entries in a row and `budget` columns in use.

    It fits every eligible entry, drops the columns that carry least weight, and repeats. An attribute that several
    nodes cite carries all their weight, so shared ones outlast private ones.

    Args:
        attributes: [Q, K] the candidates' values.
        labels: [Q] each image's node.
        hierarchy: The classes.
        costs: [K] a factor on each candidate's penalty.
        duplicates: [?, 2] pairs of candidates of which one is enough.
        k: The most entries in a row.
        budget: The most columns in use.
        rng: Draws the batches.
    """
    K = len(costs)
    presence = Presence.of(attributes, labels, hierarchy, rng)
    twins = np.zeros((K, K), bool)
    twins[*duplicates.T] = twins[*duplicates.T[::-1]] = True
    fit = partial(fit_weights, jnp.asarray(attributes), labels, hierarchy, costs, rng)

    alive = np.ones(K, bool)
    allowed = presence.shortlist(presence.eligible(alive), hierarchy)
    criteria, bias = fit(allowed, np.float32(0.3) * allowed, np.zeros(hierarchy.num_nodes))
    for done in np.linspace(0, 1, ROUNDS + 1)[1:]:
        telling = presence.telling(alive)
        differentiae = _differentiae(telling, criteria, costs, hierarchy)
        cited = _cite(criteria, differentiae, hierarchy, round(k * 4 ** (1 - done)))
        importance = (cited * criteria**2).sum(0) / costs
        importance += differentiae.any(0) * (importance.max() + 1)
        alive = _survivors(importance, twins, differentiae, telling, round(K * min(budget / K, 1) ** done))
        criteria, bias = fit(presence.shortlist(presence.eligible(alive), hierarchy), criteria, bias)
    return _settle(fit, criteria, bias, presence.telling(alive), costs, hierarchy, k)


def define(
    attributes: np.ndarray, labels: np.ndarray, hierarchy: Hierarchy, k: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As `select`, among attributes [Q, D] that have been chosen already and may all stay."""
    presence, every = Presence.of(attributes, labels, hierarchy, rng), np.ones(attributes.shape[1], np.float32)
    fit = partial(fit_weights, jnp.asarray(attributes), labels, hierarchy, every, rng)
    allowed = presence.shortlist(presence.eligible(every), hierarchy)
    criteria, bias = fit(allowed, np.float32(0.3) * allowed, np.zeros(hierarchy.num_nodes))
    return _settle(fit, criteria, bias, presence.telling(every), every, hierarchy, k)


def refit(
    attributes: np.ndarray,
    labels: np.ndarray,
    hierarchy: Hierarchy,
    criteria: np.ndarray,
    bias: np.ndarray,
    *,
    k: int = 5,
    forbidden: np.ndarray | None = None,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """M [N, D] and b [N] fitted again from their present values, on fixed attributes [Q, D] with nodes [Q].

    Entries where `forbidden` [N, D] is true become zero. A node that loses one may cite, in its place, another
    attribute that its images have and that nothing above or below it cites. That takes no row past k entries. All other
    entries stay, with new weights.
    """
    H, rng = sparse_matrix(hierarchy), np.random.default_rng(seed)
    forbidden = np.zeros(criteria.shape, bool) if forbidden is None else forbidden
    cited = (criteria > 0) & ~forbidden
    free = ~forbidden & (H @ cited + H.T @ cited == 0) & criteria.any(0)
    presence = Presence.of(attributes, labels, hierarchy, rng)
    substitutes = presence.eligible(free | cited) & free & (presence.auroc >= SUBSTITUTE_PRESENCE)
    allowed = cited | presence.shortlist(substitutes, hierarchy) & ((criteria > 0) & forbidden).any(1, keepdims=True)
    fit = partial(fit_weights, jnp.asarray(attributes), labels, hierarchy, np.ones(criteria.shape[1]), rng)
    criteria, bias = fit(allowed, criteria, bias)
    offers = np.where(cited, 0, criteria)
    ranks = np.argsort(np.argsort(-offers, axis=1, kind="stable"), axis=1)
    room = k - cited.sum(1, keepdims=True)
    allowed = cited | (ranks < room) & (offers > NEGLIGIBLE * criteria.max(1, keepdims=True))
    criteria, bias = fit(allowed, *fit(allowed, criteria, bias))
    return np.where(allowed, np.maximum(criteria, NEGLIGIBLE), 0), bias


def _settle(
    fit: Callable,
    criteria: np.ndarray,
    bias: np.ndarray,
    telling: np.ndarray,
    costs: np.ndarray,
    hierarchy: Hierarchy,
    k: int,
) -> tuple[np.ndarray, np.ndarray]:
    """M cut to at most k entries in a row, and b, with the weights fitted to that."""
    differentiae = _differentiae(telling, criteria, costs, hierarchy)
    for _ in range(2):
        cited = _cite(criteria, differentiae, hierarchy, k)
        criteria, bias = fit(cited, criteria, bias)
    return np.where(cited, np.maximum(criteria, NEGLIGIBLE), 0), bias


def _differentiae(telling: np.ndarray, criteria: np.ndarray, costs: np.ndarray, hierarchy: Hierarchy) -> np.ndarray:
    """[N, K] for each node, the one attribute that it keeps whatever else goes, to be told from its siblings by."""
    chosen = np.zeros(criteria.shape, bool)
    for node in np.flatnonzero(telling.any(1)):
        merit = telling[node] * ~chosen[list(hierarchy.ancestors[node])].any(0)
        if merit.any():
            chosen[node, ((merit >= TELLING * merit.max()) * (criteria[node] + 1e-3) / costs).argmax()] = True
    return chosen


def _cite(criteria: np.ndarray, differentiae: np.ndarray, hierarchy: Hierarchy, k: int) -> np.ndarray:
    """[N, K] each node's differentia and heaviest other entries, k in all. No attribute occurs twice on a path."""
    cited, kept_below = differentiae.copy(), sparse_matrix(hierarchy) @ differentiae > 0
    for node in np.flatnonzero(criteria.any(1)):
        weights = criteria[node] * ~(kept_below[node] | cited[list(hierarchy.ancestors[node])].any(0))
        heaviest = np.argsort(-weights, kind="stable")[: k - differentiae[node].sum()]
        cited[node, heaviest] |= weights[heaviest] > NEGLIGIBLE * criteria[node].max()
    return cited


def _survivors(
    importance: np.ndarray, twins: np.ndarray, differentiae: np.ndarray, telling: np.ndarray, count: int
) -> np.ndarray:
    """[K] the `count` most important candidates, passing over each whose work a duplicate already does."""
    kept = np.zeros(len(importance), bool)
    for candidate in np.argsort(-importance, kind="stable"):
        relying = telling[differentiae[:, candidate]]
        stand_ins = twins[candidate] & kept & (relying >= TELLING * relying[:, [candidate]]).all(0)
        kept[candidate] = kept.sum() < count and not stand_ins.any()
    return kept

"""Choosing each node's few attributes, and their weights, while the attributes themselves stay fixed.

Shapes: Q images, K candidate attributes, N nodes.
"""

from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hcn_jax.hierarchy import Hierarchy
from hcn_jax.model.criteria_head import CriteriaWeights, node_scores
from hcn_jax.model.losses import inner_loss, leaf_loss
from hcn_jax.sparsity import lasso, proximal
from hcn_jax.training.criteria.mining import has_sibling
from hcn_jax.training.criteria.presence import images_under, node_presence, sparse_matrix
from hcn_jax.training.criteria.sampling import balanced_rows

PRESENCE_SLACK = 0.1  # A node may cite an attribute whose AUROC is within this of its best one's.
PLAINLY_THERE = 0.7  # Or one whose mean and AUROC both reach this.
SUBSTITUTE_PRESENCE = 0.85  # Below this AUROC, a shorter definition is better than a substitute.
TELLING = 0.7  # A differentia sets its node apart by at least this share of what the best attribute would.
NEGLIGIBLE = 0.1  # An entry below this share of its row's largest is dropped.
WEIGHTS = CriteriaWeights(image_inner=0.02, size=0.1)  # A low inner weight leaves more attributes for the leaves.
ROUNDS = 8
STEPS = 40  # Of each fit.
BATCH = 128


class Presence(NamedTuple):
    """How each attribute shows under each node, [N, K]: its AUROC, 0 where that is undefined, and its mean."""

    auroc: np.ndarray
    strength: np.ndarray

    @classmethod
    def of(cls, attributes: np.ndarray, labels: np.ndarray, hierarchy: Hierarchy, rng: np.random.Generator) -> Self:
        rows = balanced_rows(labels, len(labels) * 3 // 2, rng)
        attributes, under = attributes[rows], images_under(labels[rows], hierarchy).astype(np.float32)
        auroc = np.nan_to_num(node_presence(attributes, labels[rows], hierarchy))
        return cls(auroc * has_sibling(hierarchy)[:, None], under @ attributes / under.sum(1).clip(1)[:, None])

    def eligible(self, among: np.ndarray) -> np.ndarray:
        """[N, K] what each node may cite: what marks it almost as well as the best, or is plainly there.

        The second admits an attribute that many of a few classes share, whose AUROC cannot be high.
        """
        auroc = self.auroc * among
        marks = auroc >= auroc.max(1, keepdims=True) - PRESENCE_SLACK
        return marks & (auroc > 0) | (self.strength >= PLAINLY_THERE) & (auroc >= PLAINLY_THERE)

    def telling(self, among: np.ndarray, hierarchy: Hierarchy) -> np.ndarray:
        """[N, K] by how much each eligible attribute is stronger under a node than under any of its siblings.

        An attribute that is there but no stronger gets a value just above 0, and one that is not there less.
        """
        rival = np.zeros_like(self.strength)
        for children in (list(children) for children in hierarchy.children if len(children) > 1):
            strength = self.strength[children]
            second, first = np.sort(strength, axis=0)[-2:]
            rival[children] = np.maximum(rival[children], np.where(strength == first, second, first))
        eligible = self.eligible(among)
        return eligible * np.maximum(self.strength - rival, 1e-3) + 1e-6 * self.auroc * among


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
    fit = partial(_fit, jnp.asarray(attributes), labels, hierarchy, costs, rng)

    alive = np.ones(K, bool)
    allowed = presence.eligible(alive)
    criteria, bias = fit(allowed, 0.3 * allowed, np.zeros(hierarchy.num_nodes))
    for done in np.linspace(0, 1, ROUNDS + 1)[1:]:
        telling = presence.telling(alive, hierarchy)
        differentiae = _differentiae(telling, criteria, costs, hierarchy)
        cited = _cite(criteria, differentiae, hierarchy, round(k * 4 ** (1 - done)))
        importance = (cited * criteria**2).sum(0) / costs
        importance += differentiae.any(0) * (importance.max() + 1)
        alive = _survivors(importance, twins, differentiae, telling, round(K * min(budget / K, 1) ** done))
        criteria, bias = fit(presence.eligible(alive), criteria, bias)
    differentiae = _differentiae(presence.telling(alive, hierarchy), criteria, costs, hierarchy)
    for _ in range(2):
        cited = _cite(criteria, differentiae, hierarchy, k)
        criteria, bias = fit(cited, criteria, bias)
    return np.where(cited, np.maximum(criteria, NEGLIGIBLE), 0), bias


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
    allowed = cited | substitutes & ((criteria > 0) & forbidden).any(1, keepdims=True)
    fit = partial(_fit, jnp.asarray(attributes), labels, hierarchy, np.ones(criteria.shape[1]), rng)
    criteria, bias = fit(allowed, criteria, bias)
    offers = np.where(cited, 0, criteria)
    ranks = np.argsort(np.argsort(-offers, axis=1, kind="stable"), axis=1)
    room = k - cited.sum(1, keepdims=True)
    allowed = cited | (ranks < room) & (offers > NEGLIGIBLE * criteria.max(1, keepdims=True))
    criteria, bias = fit(allowed, *fit(allowed, criteria, bias))
    return np.where(allowed, np.maximum(criteria, NEGLIGIBLE), 0), bias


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


def _fit(
    attributes: Array,
    labels: np.ndarray,
    hierarchy: Hierarchy,
    costs: np.ndarray,
    rng: np.random.Generator,
    allowed: np.ndarray,
    criteria: np.ndarray,
    bias: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    batches = balanced_rows(labels, STEPS * BATCH, rng).reshape(STEPS, BATCH)
    start = np.float32(criteria * allowed), np.float32(bias)
    return jax.device_get(_descend(start, attributes, labels, batches, allowed, np.float32(costs), hierarchy))


@partial(jax.jit, static_argnames="hierarchy")
def _descend(
    start: tuple[Array, Array],
    attributes: Array,
    labels: Array,
    batches: Array,
    allowed: Array,
    costs: Array,
    hierarchy: Hierarchy,
) -> tuple[Array, Array]:
    """Proximal Adam on the terms of `criteria_loss` that M and b affect."""
    mean = attributes.mean(0, keepdims=True)
    adam = optax.adam(optax.linear_schedule(0.3, 0.03, len(batches)), b1=0.8, b2=0.99)
    optimizer = optax.multi_transform({"M": proximal(adam, lasso(0.0, nonnegative=True)), "b": adam}, ("M", "b"))

    def loss(params: tuple[Array, Array], rows: Array) -> Array:
        criteria = params[0] * allowed
        scores, nodes = node_scores(attributes[rows] - mean, criteria, params[1], hierarchy), labels[rows]
        return (
            WEIGHTS.image_leaf * leaf_loss(scores, nodes, hierarchy).mean()
            + WEIGHTS.image_inner * inner_loss(scores, nodes, hierarchy).mean()
            + WEIGHTS.size * (costs[None] * criteria**2).sum() / hierarchy.num_leaves
        )

    def step(carry: tuple, rows: Array) -> tuple[tuple, None]:
        params, state = carry
        updates, state = optimizer.update(jax.grad(loss)(params, rows), state, params)
        return (optax.apply_updates(params, updates), state), None

    # With centred attributes the bias need not follow every change of M.
    centred = start[0], node_scores(mean, *start, hierarchy)[0]
    criteria, bias = jax.lax.scan(step, (centred, optimizer.init(centred)), batches)[0][0]
    return criteria, node_scores(-mean, criteria, bias, hierarchy)[0]

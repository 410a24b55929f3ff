"""Fits on generated feature maps, in which each true attribute is a known vector at a random place."""

import jax
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from hcn_jax.errors import InputError
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.training.criteria import constrained, fit, fit_criteria, refit, tuning
from hcn_jax.training.criteria.sampling import balanced_rows, balanced_subset, one_of_each
from hcn_jax.training.criteria.selection import define
from hcn_jax.training.criteria.taxonomy import tour

PARENTS = {"cat": "all", "fish": "all", "tiger": "cat", "cheetah": "cat", "zebrafish": "fish", "trout": "fish"}
ZOO = Hierarchy.from_edges(
    [*PARENTS.items(), ("bird", "all"), ("owl", "bird"), ("catfish", "cat"), ("catfish", "fish"), ("dodo", "all")]
)
MARKS = {"cat": 0, "fish": 1, "bird": 2, "tiger": 3, "zebrafish": 3, "cheetah": 4, "trout": 4}
CHANNELS = 16


def generate(counts, side, seed):
    """Features, labels, and each mark's place or -1."""
    rng = np.random.default_rng(seed)
    labels = np.repeat([ZOO.index(name) for name in counts], list(counts.values()))
    features, places = rng.normal(size=(len(labels), side * side, CHANNELS)), np.full((len(labels), 5), -1)
    for image, label in enumerate(labels):
        marks = [MARKS[ZOO.names[node]] for node in ZOO.ancestors[label] if ZOO.names[node] in MARKS]
        places[image, marks] = rng.permutation(side * side)[: len(marks)]
        features[image, places[image, marks], marks] += 9
    return np.float16(features.reshape(-1, side, side, CHANNELS)), labels, places


def apply(params, features, hierarchy):
    layer = params["attribute_layer"]
    logits = features.reshape(len(features), -1, features.shape[-1]) @ layer["kernel"] + layer["bias"]
    scores = expit(logits.max(1)) @ params["criteria"].T @ hierarchy.matrix + params["bias"]
    return hierarchy.num_inner + scores[:, hierarchy.num_inner :].argmax(1), logits.argmax(1)


class OnDemand:
    def __init__(self, features):
        self.features, self.largest_read = features, 0

    def __len__(self):
        return len(self.features)

    def __getitem__(self, rows):
        self.largest_read = max(self.largest_read, len(rows))
        return self.features[rows]


def test_each_node_is_defined_by_its_true_mark(monkeypatch):
    """With a DAG, a chain, a class without images, inner labels and unbalanced classes, read in several stints."""
    monkeypatch.setattr(tuning, "HELD_VALUES", 256 * tuning.KEPT_PLACES * CHANNELS)
    counts = {"tiger": 200, "cheetah": 8, "zebrafish": 30, "trout": 30, "owl": 30, "catfish": 30}
    features, labels, _ = generate(counts, 9, 0)
    labels[:20] = ZOO.index("cat")
    source = OnDemand(features)
    params, history = fit_criteria(source, labels, ZOO, k=2)

    M = params["criteria"]
    assert M.min() == 0 and (M > 0).sum(1).max() <= 2
    assert not M[[0, ZOO.index("owl"), ZOO.index("dodo")]].any()
    assert source.largest_read <= 64
    assert history[-1]["loss"] < history[0]["loss"]

    features, labels, places = generate(dict.fromkeys(counts, 30), 9, 1)
    predicted, peaks = apply(params, features, ZOO)
    assert (predicted == labels).mean() > 0.97
    for name, mark in MARKS.items():
        inside = ZOO.matrix[ZOO.index(name), labels] > 0
        assert (peaks[inside, M[ZOO.index(name)].argmax()] == places[inside, mark]).mean() > 0.95, name
    assert M[ZOO.index("tiger")].argmax() == M[ZOO.index("zebrafish")].argmax()


def test_classes_beyond_the_limit_are_defined_by_attributes_learned_on_the_others(monkeypatch):
    monkeypatch.setattr(fit, "MAX_LEAVES", 8)
    monkeypatch.setattr(fit, "RELATIVES", 2)
    edges = [(f"{family}{kind}", family) for family in "abcd" for kind in range(3)]
    grid, rng = Hierarchy.from_edges(edges), np.random.default_rng(0)
    labels = np.array([grid.index(leaf) for leaf, _ in edges]).repeat(30)
    features, image = rng.normal(size=(360, 1, 2, CHANNELS)), np.arange(360)
    features[image, 0, 0, image // 90] += 12
    features[image, 0, 1, 4 + image // 30 % 3] += 12
    params, _ = fit_criteria(features[::2], labels[::2], grid, k=2)
    assert params["criteria"][1:].any(1).all()
    assert (apply(params, features[1::2], grid)[0] == labels[1::2]).mean() > 0.97


def test_many_classes_are_weighed_in_groups():
    """300 leaves, one without images, and some images labelled only with their family. Families share the kinds."""
    edges = [(f"{family}/{kind}", str(family)) for family in range(30) for kind in range(10)]
    large, rng = Hierarchy.from_edges(edges), np.random.default_rng(0)
    leaves, families = (np.array([large.index(edge[end]) for edge in edges]) for end in (0, 1))
    marks = np.eye(40)[np.arange(300) // 10] + np.eye(40)[30 + np.arange(300) % 10]
    rows = np.arange(1, 300).repeat(6)
    labels = np.where(np.arange(len(rows)) % 12, leaves[rows], families[rows])
    M, bias = define(np.float32(0.7 * marks[rows] + 0.3 * rng.random((len(rows), 40))), labels, large, 2, rng)

    assert (M[families].argmax(1) == np.arange(300) // 10).all()
    assert (M[leaves].argmax(1) == 30 + np.arange(300) % 10)[1:].all()
    assert M.min() == 0 and (M > 0).sum(1).max() <= 2 and not M[leaves[0]].any()
    scores = (0.7 * marks + 0.15) @ M.T @ large.matrix + bias
    assert (scores[1:, leaves].argmax(1) == np.arange(1, 300)).all()
    assert ((scores[:, families] > 0) == (families[:, None] == families)).all()


@given(st.lists(st.integers(0, 99), min_size=1, max_size=30))
def test_a_tour_keeps_the_leaves_of_every_subtree_together(draws):
    tree = Hierarchy.from_edges((str(node + 1), str(draw % (node + 1))) for node, draw in enumerate(draws))
    leaves = np.arange(tree.num_inner, tree.num_nodes)
    order = tour(leaves, tree, np.random.default_rng(0))
    assert sorted(order) == leaves.tolist()
    assert all(np.ptp(np.flatnonzero(under)) == under.sum() - 1 for under in tree.matrix[:, order])


def test_two_classes_of_one_vector_each():
    pets = Hierarchy.from_edges([("cat", "pet"), ("dog", "pet")])
    features = np.float16([[5, 1, 0], [1, 2, 0]]).reshape(2, 1, 1, 3)
    params, _ = fit_criteria(features, np.array([1, 2]), pets)
    assert apply(params, features, pets)[0].tolist() == [1, 2]
    assert params["criteria"].any(1).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("values", "names", "message"),
    [
        ([1, 2], ["tiger", "tiger"], "two classes"),
        ([1, 2], ["tiger", "cat"], "two classes"),
        ([1, 1], ["tiger", "owl"], "same features"),
        ([1, np.nan], ["tiger", "owl"], "not finite"),
    ],
)
def test_what_cannot_be_learned_from_is_refused(values, names, message):
    with pytest.raises(InputError, match=message):
        fit_criteria(np.float16(values).reshape(2, 1, 1, 1), np.array([ZOO.index(name) for name in names]), ZOO)


def test_refit_replaces_a_forbidden_attribute_only_by_one_that_is_present():
    pets = Hierarchy.from_edges([("cat", "pet"), ("dog", "pet"), ("rat", "pet")])
    labels = np.repeat([1, 2, 3], 20)
    attributes = np.float32(np.repeat([[1, 0, 0.3, 1], [0, 1, 0, 0], [0, 0, 1, 0.5]], 20, 0))  # The last is whiskers.
    criteria = np.float32([[0, 0, 0, 0], [3, 0, 0, 0], [0, 3, 0, 0], [0, 0, 3, 1]])
    forbidden = np.zeros((4, 4), bool)
    forbidden[1, 0] = True
    M, bias = refit(attributes, labels, pets, criteria, np.zeros(4), k=2, forbidden=forbidden)
    assert np.flatnonzero(M[1]).tolist() == [3] and np.flatnonzero(M[2]).tolist() == [1]
    assert ((attributes @ M.T + bias)[:, 1:].argmax(1) + 1 == labels).all()

    forbidden[1, 3] = True
    assert not refit(attributes, labels, pets, criteria, np.zeros(4), k=2, forbidden=forbidden)[0][1].any()


def test_constrained_keeps_between_one_and_k_criteria_and_touches_nothing_else():
    start = np.float32([[1, 2, 3, 0.5], [0, 2, 1, 0]])
    params = {"backbone": {"kernel": start}, "head": {"criteria": start}}
    optimizer = constrained(optax.sgd(1.0), k=2)
    gradients = jax.tree.map(lambda _: np.float32([[0, 0.5, 9, 0], [0, 9, 9, 0]]), params)
    after = optax.apply_updates(params, jax.jit(optimizer.update)(gradients, optimizer.init(params), params)[0])
    assert after["backbone"]["kernel"].tolist() == [[1, 1.5, -6, 0.5], [0, -7, -8, 0]]
    np.testing.assert_allclose(after["head"]["criteria"], [[1, 1.5, 0, 0], [0, 0.1, 0, 0]], rtol=1e-5)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=30), st.integers(1, 60))
def test_sampling_is_balanced(labels, count):
    labels, rng = np.array(labels), np.random.default_rng(0)
    present, sizes = np.unique(labels, return_counts=True)
    rows = balanced_rows(labels, count, rng)
    assert len(rows) == count and np.ptp(np.bincount(labels[rows], minlength=5)[present]) <= 1
    assert all(np.ptp(np.bincount(rows, minlength=len(labels))[labels == label]) <= 1 for label in present)

    drawn = one_of_each(np.arange(6), labels, rng)
    assert labels[drawn[present]].tolist() == present.tolist() and (np.delete(drawn, present) == -1).all()

    subset = balanced_subset(labels, count, rng)
    taken = np.bincount(labels[subset], minlength=5)[present]
    assert len(set(subset)) == len(subset) == min(count, len(labels))
    assert ((taken == sizes) | (taken >= taken.max() - 1)).all()

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from hcn_jax.explain import quality
from hcn_jax.hierarchy import Hierarchy
from hcn_jax.training.criteria.places import duplicates
from hcn_jax.training.criteria.presence import node_presence

ANIMALS = Hierarchy.from_edges(
    [("cat", "animal"), ("bird", "animal"), ("lion", "cat"), ("tiger", "cat"), ("owl", "bird"), ("frog", "animal")]
)


def nodes(names):
    return np.array([ANIMALS.index(name) for name in names.split()])


def citing(*columns):
    return np.stack([np.isin(np.arange(ANIMALS.num_nodes), nodes(names)) for names in columns], 1)


@given(st.integers(0, 2**32 - 1))
def test_presence_is_the_auroc_among_the_images_whose_side_is_known(seed):
    rng = np.random.default_rng(seed)
    dag = Hierarchy.from_edges([*ANIMALS.edges, ("griffin", "cat"), ("griffin", "bird")])
    labels, values = rng.integers(dag.num_nodes, size=12), rng.integers(4, size=(12, 1))
    found = node_presence(values, labels, dag)[:, 0]
    for node in range(dag.num_nodes):
        inside = dag.matrix[node, labels] > 0
        known = inside | (dag.matrix[labels, node] == 0)
        expected = roc_auc_score(inside[known], values[known, 0]) if len(set(inside[known])) == 2 else np.nan
        np.testing.assert_allclose(found[node], expected, rtol=1e-6)


def test_presence_averages_leaves_and_inner_nodes_apart():
    values = np.array([[3, 1], [2, 2], [1, 3], [0, 0]])
    aurocs = node_presence(values, nodes("lion tiger owl frog"), ANIMALS)
    leaves, inner = quality.presence(aurocs, citing("animal cat lion", "cat tiger"), ANIMALS)
    assert leaves == pytest.approx((1 + 2 / 3) / 2)
    assert inner == pytest.approx((1 + 0.5) / 2)


@pytest.mark.parametrize(
    ("citers", "shared"),
    [("cat", 1), ("lion tiger", 1), ("lion bird", 1), ("lion", 0), ("bird", 0), ("bird owl", 0), ("animal", 0)],
)
def test_sharing(citers, shared):
    assert quality.sharing(citing(citers, ""), ANIMALS) == shared


def test_coverage_leaves_out_only_children_and_the_root():
    assert quality.coverage(citing("cat lion", "animal owl frog"), ANIMALS) == 3 / 5


def test_part_purity_merges_sides_and_ignores_weak_images_and_hidden_parts():
    parts = np.full((12, 3, 2), np.nan)
    centre = np.array([12.5 / 16, 2.5 / 8])  # Row 2, column 12 of a grid that is wider than high.
    parts[:4, 0] = centre + 15 / 224
    parts[4:7, 1] = centre
    parts[7:10, 1] = centre + np.array([17 / 224, 0])
    parts[6:, 2] = centre
    values, peaks = -np.arange(12.0)[:, None], np.full((12, 1), 2 * 16 + 12)
    assert quality.part_purity(values, peaks, (8, 16), parts, ["left eye", "right eye", "beak"]).tolist() == [0.7]


def test_duplicates_agree_in_value_and_in_place():
    rng = np.random.default_rng(0)
    signal, other = rng.random((2, 50))
    values = np.stack([signal, signal, 2 * signal + 0.01 * other, other, np.ones(50)], 1)
    peaks = np.tile([0, 200, 17, 0, 0], (50, 1))
    assert duplicates(values, peaks, (16, 16)).tolist() == [[0, 2]]


def test_measures_of_decisions():
    labels, predicted = nodes("lion lion owl frog cat"), nodes("lion tiger frog frog tiger")
    assert quality.recall(predicted, labels, ANIMALS) == {"cat": 1, "lion": 0.5, "owl": 0, "frog": 1}
    assert quality.level_accuracy(predicted, labels, ANIMALS) == [4 / 5, 2 / 4]
    assert quality.hierarchical_f1(predicted, labels, ANIMALS) == pytest.approx(2 * (2 + 1 + 0 + 1 + 1) / (7 + 8))
    assert quality.mistake_severity(predicted, labels, ANIMALS) == (1 + 2) / 2
    assert quality.mistake_severity(labels[:4], labels[:4], ANIMALS) is None

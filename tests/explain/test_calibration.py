import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from hcn_jax.explain.calibration import fit_temperature, node_probabilities
from hcn_jax.explain.prediction import narrowest
from hcn_jax.hierarchy import Hierarchy

# "dog" is reached by two paths, and "pet" has a single child.
DAG = Hierarchy.from_edges(
    [
        *[("canine", "animal"), ("tame", "animal"), ("pet", "tame"), ("dog", "canine"), ("dog", "pet")],
        *[("wolf", "canine"), ("cow", "tame"), ("fly", "animal")],
    ]
)
distributions = st.lists(st.floats(-20, 20), min_size=4, max_size=4).map(softmax)


@given(distributions)
def test_a_node_sums_each_of_its_leaves_once(leaves):
    p = dict(zip(DAG.names, node_probabilities(leaves, DAG)))
    assert p["animal"] == 1
    assert p["canine"] == pytest.approx(p["dog"] + p["wolf"])
    assert p["tame"] == pytest.approx(p["dog"] + p["cow"])
    assert p["pet"] == p["dog"] == pytest.approx(leaves[DAG.index("dog") - DAG.num_inner])


@given(distributions, st.floats(0, 1))
def test_the_answer_reaches_the_confidence_and_nothing_below_it_does(leaves, confidence):
    p = node_probabilities(leaves, DAG)
    node = narrowest(p, confidence, DAG)
    assert p[node] >= confidence
    assert all(p[child] < confidence for child in DAG.children[node])
    assert p[narrowest(p, 0, DAG)] == p[DAG.num_inner :].max()


@pytest.mark.parametrize("coarse", [False, True])
def test_the_temperature_that_made_the_labels_is_found(coarse):
    rng = np.random.default_rng(0)
    scores = 6 * rng.normal(size=(6000, 4))
    labels = DAG.num_inner + (scores / 3 + rng.gumbel(size=scores.shape)).argmax(1)
    if coarse:
        labels[np.isin(labels, [DAG.index("dog"), DAG.index("wolf")])] = DAG.index("canine")
        labels[:50] = 0
    assert fit_temperature(scores, labels, DAG) == pytest.approx(3, rel=0.06)


def test_a_few_right_answers_do_not_give_certainty():
    scores = np.tile(np.eye(4), (2, 1))
    temperature = fit_temperature(scores, DAG.num_inner + scores.argmax(1), DAG)
    assert softmax(scores[0] / temperature).max() == pytest.approx(9 / 10, abs=1e-3)  # Laplace's rule of succession.

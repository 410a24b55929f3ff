import jax
import numpy as np
import pytest
from scipy.special import expit, logsumexp

from hcn_jax.hierarchy import Hierarchy
from hcn_jax.model.criteria_head import CriteriaHead, criteria_loss, presence_loss

DAG = Hierarchy.from_edges(
    [("cat", "all"), ("bird", "all"), ("lion", "cat"), ("owl", "bird"), ("griffin", "cat"), ("griffin", "bird")]
)


def softplus(x):
    return np.logaddexp(0, x)


def test_a_score_is_the_evidence_of_the_ancestors_and_nothing_else():
    rng, head = np.random.default_rng(0), CriteriaHead(DAG, 4)
    kernel, offsets, M, b, features = (rng.normal(size=shape) for shape in [(3, 4), 4, (6, 4), 6, (2, 2, 5, 3)])
    params = {"attribute_layer": {"kernel": kernel, "bias": offsets}, "criteria": M, "bias": b}

    def read(head):
        return head.attribute_maps(features), head.classifier()(head.attributes(features))

    maps, scores = jax.jit(lambda params: head.apply({"params": params}, method=read))(params)
    np.testing.assert_allclose(maps, expit(features @ kernel + offsets), atol=1e-6)
    evidence = np.max(maps, (1, 2)) @ M.clip(0).T
    expected = [evidence[:, list(above)].sum(1) + b[node] for node, above in enumerate(DAG.ancestors)]
    np.testing.assert_allclose(scores.T, expected, atol=1e-5)


def test_the_loss_by_hand():
    M = np.zeros((6, 2), np.float32)
    M[DAG.index("cat"), 0], M[DAG.index("owl"), 1] = 2, 3
    logits, lion = np.array([[1.0, -2.0]]), np.array([DAG.index("lion")])
    loss, terms = jax.jit(criteria_loss, static_argnums=4)(logits, M, np.zeros(6), lion, DAG)
    fur, feathers = 2 * expit(1), 3 * expit(-2)
    expected = {
        "image_leaf": logsumexp([fur, feathers, fur]) - fur,
        "image_inner": softplus(0) + softplus(-fur) + softplus(0),
        "presence": (softplus(-1) / (2 / 3) + softplus(-2) / (2 / 3)) / 4,
        "size": 13 / 3,
    }
    assert terms == pytest.approx(expected)
    assert loss == pytest.approx(np.dot([1, 0.1, 1, 0.03], list(expected.values())))


def test_an_inner_label_teaches_only_what_all_of_its_leaves_agree_on():
    M = np.zeros((6, 4), np.float32)  # Every cat's, one cat's, no cat's, and nobody's.
    M[[DAG.index(name) for name in ("cat", "lion", "owl")], [0, 1, 2]] = 1
    slope = jax.jit(jax.grad(lambda logits: presence_loss(logits, M, np.array([DAG.index("cat")]), DAG).sum()))
    assert np.sign(slope(np.zeros((1, 4)))).tolist() == [[-1, 0, 1, 0]]

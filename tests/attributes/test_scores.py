import numpy as np
import pytest
from scipy.special import logit

from hcn_jax.attributes import scores

nan = np.nan


def test_hard_labels_are_those_that_contradict_their_class():
    labels = np.array([[1, 0], [1, 0], [0, nan], [0, 1], [0, 1], [1, 1]])
    classes = np.array([0, 0, 0, 1, 1, 1])
    means = scores.class_means(labels, classes)
    np.testing.assert_allclose(means, [[2 / 3, 0], [1 / 3, 1]])
    signatures = scores.class_signatures(means, seen=np.arange(2))
    hard = scores.hard_labels(labels, signatures[classes])
    np.testing.assert_array_equal(hard, [[nan, nan], [nan, nan], [0, nan], [nan, nan], [nan, nan], [1, nan]])


def test_signatures_are_cut_at_the_mean_of_seen_classes_only():
    means = np.array([[0.1, 0.3], [0.25, 1.0], [nan, 1.0]])
    np.testing.assert_array_equal(scores.class_signatures(means, np.array([0])), [[0, 1], [1, 1], [nan, 1]])


def test_dap_is_the_product_of_posterior_over_prior():
    logits, signatures = logit(np.array([[0.8, 0.3, 1e-13]])), np.array([[1, 0, 1], [0, 1, 0], [1, nan, 0]])
    found = np.exp(scores.dap_scores(logits, signatures, priors=np.array([0.4, 0.1, 0])))
    np.testing.assert_allclose(found, [[0.8 / 0.4 * 0.7 / 0.9, 0.2 / 0.6 * 0.3 / 0.1, 0.8 / 0.4]])


def test_accuracy_weighs_classes_equally_and_shares_ties():
    assert scores.mean_class_accuracy(np.array([[1, 0], [1, 0], [0, 1], [2, 2]]), np.array([0, 0, 0, 1])) == (
        pytest.approx((2 / 3 + 1 / 2) / 2)
    )


def test_discovery_finds_signatures_and_nothing_in_unrelated_attributes():
    points = np.eye(3)[np.arange(36) % 3]
    assert scores.discovery_nmi(points, np.arange(36) % 3, seed=0) == pytest.approx(1)
    assert scores.discovery_nmi(points, np.arange(36) // 12, seed=0) == pytest.approx(0, abs=1e-9)

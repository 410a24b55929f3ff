import numpy as np
import pytest

from hcn_jax.attributes.methods import fit_method, held_out_rows, within_class_picks

GROUPS, CLASSES = np.array([0, 0, 1, 1]), np.arange(384) % 8


@pytest.fixture(scope="module")
def planted():
    """The first group follows feature 0 and the second feature 1; the other 22 are noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(384, 24)).astype(np.float32)
    return X, (3 * X[:, GROUPS] + rng.logistic(size=(384, 4)) > 0).astype(np.float32)


def test_each_method_has_its_own_structure(planted):
    used = {}
    for method in ("standard", "classwise", "lasso", "proposed", "all-sharing"):
        weights = fit_method(method, *planted, GROUPS, CLASSES, held=CLASSES < 2).weights
        assert weights.argmax(0).tolist() == GROUPS.tolist()
        used[method] = weights != 0
    assert used["standard"].all() and not used["classwise"].all()
    assert (used["all-sharing"] == used["all-sharing"][:, :1]).all()
    assert (used["proposed"][:, [0, 2]] == used["proposed"][:, [1, 3]]).all() and not used["proposed"][0, 2]
    assert used["lasso"].mean() < 0.5


def test_classwise_picks_only_for_attributes_that_vary_in_the_class(planted):
    X, Y = (array[:48].copy() for array in planted)
    Y[:, 1] = 1
    strictest, weakest = within_class_picks(X, Y)
    assert strictest[GROUPS, np.arange(4)].tolist() == [True, False, True, True]
    assert strictest.sum() < weakest.sum() < weakest.size / 2


def test_classwise_does_not_apply_to_class_level_labels(planted):
    X, Y = planted
    assert fit_method("classwise", X, Y[CLASSES], GROUPS, CLASSES, held=CLASSES < 2) is None


@pytest.mark.parametrize("seed", range(4))
def test_whole_classes_are_held_out_until_an_attribute_can_be_scored(seed):
    labels = (CLASSES < 2).astype(float)[:, None]
    held = held_out_rows(labels, CLASSES, seed)
    assert not set(CLASSES[held]) & set(CLASSES[~held])
    assert set(labels[held, 0]) == {0, 1} and not held.all()


def test_examples_are_held_out_where_classes_are_few(planted):
    assert held_out_rows(planted[1], np.zeros(384, int), seed=0).mean() == 0.25
    pairs = held_out_rows(planted[1], np.zeros(384, int), seed=0, together=np.arange(384) // 2).reshape(-1, 2)
    assert (pairs[:, 0] == pairs[:, 1]).all()

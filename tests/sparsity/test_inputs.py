import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcn_jax.errors import InputError
from hcn_jax.sparsity import group_index, select_lambda, solve

X = np.random.default_rng(0).normal(size=(700, 3))
Y = (X > 0).astype(float)
VALID = {"X": X, "Y": Y, "groups": [0, 0, 1], "lam": 1e9}


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": changed(X, (650, 2), np.nan)}, "X has nan at row 650, column 2"),
        ({"X": changed(X, (3, 0), np.inf)}, "X has inf at row 3, column 0"),
        ({"X": changed(X, (3, 1), 1e200)}, "Column 1 of X"),
        ({"X": X[:, 0]}, r"X must be \[rows, features\].*\(700,\)"),
        ({"X": X * 1j}, "X must be .* real numbers"),
        ({"X": [[1, 2], [3]]}, "X must be a rectangular array"),
        ({"Y": Y[:-1]}, r"700 rows of X, but has shape \(699, 3\)"),
        ({"Y": changed(Y, (600, 1), -1)}, "Y has -1.0 at row 600, column 1"),
        ({"Y": changed(Y, (0, 2), 0.5)}, "Y has 0.5 at row 0, column 2"),
        ({"groups": [0, 1]}, "2 entries for 3 attributes"),
        ({"groups": [0, -1, 1]}, "Attribute 1 has the group -1"),
        ({"groups": [0, 1, np.nan]}, "Attribute 2 has the group nan"),
        ({"groups": ["a", None, "b"]}, "Attribute 1 has the group None"),
        ({"groups": {"a": [0, 1], "b": [2, 7]}}, "Group 'b' lists 7"),
        ({"groups": [[0], [2]]}, "Attribute 1 is in no group"),
        ({"groups": {"a": [0, 1], "b": [1, 2]}}, "Attribute 1 is in both group 'a' and group 'b'"),
        ({"groups": None}, "groups must give"),
        ({"lam": 0}, "above zero"),
        ({"lam": [1, 2]}, "one finite number"),
        ({"sample_weight": changed(np.ones(700), 9, -1)}, "sample_weight has -1.0 at row 9 "),
        ({"sample_weight": np.ones(3)}, "each of 700 rows"),
        ({"sample_weight": np.zeros(700)}, "Every sample_weight is zero"),
        ({"mask": np.ones((3, 2))}, r"here \(3, 3\)"),
        ({"tol": 0}, "above zero"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        solve(**VALID | change)


def test_missing_labels_may_be_nan_none_or_masked():
    missing = np.arange(700)[:, None] < [100, 0, 300]
    expected = [np.log(y.mean() / (1 - y.mean())) for y in (Y[100:, 0], Y[:, 1], Y[300:, 2])]
    for labels in np.where(missing, np.nan, Y), np.where(missing, None, Y), np.ma.array(Y > 0, mask=missing):
        np.testing.assert_allclose(solve(**VALID | {"Y": labels}).intercept, expected)


@pytest.mark.parametrize(
    ("classes", "held_out", "message"),
    [
        (["cat", "dog"] * 350, ["Dog"], "Did you mean 'dog'"),
        (["cat"] * 700, 0.25, "some classes to fit on and others to hold out"),
        (["cat", "dog"], 0.25, "each of 700 rows"),
        (Y @ [1, 2, 4], [7], "both present and absent"),
    ],
)
def test_bad_held_out_classes_are_named(classes, held_out, message):
    with pytest.raises(InputError, match=message):
        select_lambda(X, Y, [0, 0, 1], classes, held_out=held_out)


def test_a_misspelt_member_gets_a_suggestion():
    with pytest.raises(InputError, match=r"Group 'colour' lists 'bleu'.*Did you mean 'blue'"):
        group_index({"colour": ["red", "bleu"]}, np.array(["red", "blue"]))


@given(st.lists(st.integers(0, 5), min_size=1, max_size=12))
def test_every_way_of_writing_groups_gives_the_same_partition(labels):
    members = {label: [m for m, other in enumerate(labels) if other == label] for label in labels}
    for groups in np.array(labels), np.array(labels, float), list(map(str, labels)), members, list(members.values()):
        index = group_index(groups)
        np.testing.assert_array_equal(np.equal.outer(index, index), np.equal.outer(labels, labels))

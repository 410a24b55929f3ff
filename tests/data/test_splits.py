import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcn_jax.data.splits import split_rows


@pytest.mark.parametrize("grouped", [False, True])
def test_each_class_gives_its_share(grouped):
    labels = np.random.default_rng(0).permutation(np.repeat([7, 3, 9, 4], [100, 10, 2, 1]))
    groups = np.arange(len(labels)) if grouped else None
    _, held_out = split_rows(labels, 0.2, 0, groups)
    assert np.bincount(labels[held_out], minlength=10)[[7, 3, 9, 4]].tolist() == [20, 2, 1, 0]
    assert held_out.tolist() == split_rows(labels, 0.2, 0, groups)[1].tolist()
    assert held_out.tolist() != split_rows(labels, 0.2, 1, groups)[1].tolist()


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9)), min_size=1), st.floats(0, 0.9), st.integers(0, 9))
def test_groups_stay_whole_and_no_class_is_emptied(examples, fraction, seed):
    labels, groups = np.array(examples).T
    kept, held_out = split_rows(labels, fraction, seed, groups)
    assert sorted([*kept, *held_out]) == list(range(len(labels)))
    assert not set(groups[kept]) & set(groups[held_out])
    assert set(labels[kept]) == set(labels)


def test_of_two_sites_one_is_held_out():
    labels, sites = np.tile([0, 1], 10), np.repeat([0, 1], [12, 8])
    assert split_rows(labels, 0.2, 0, sites)[1].tolist() == list(range(12, 20))

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hcn_jax.errors import InputError
from hcn_jax.sparsity import all_sharing, at_most_k, lasso, ridge, semantic_groups

rows = arrays(np.float32, (2, 4), elements=st.integers(-12, 12).map(lambda n: n / 4))


def test_values_by_hand():
    w = jnp.array([[3.0, 12.0, -4.0], [0.0, 0.0, 0.0]])
    assert lasso(2).value(w) == 38
    assert all_sharing(2).value(w) == pytest.approx(26)
    assert semantic_groups(2, [0, 1, 0]).value(w) == pytest.approx(34)
    assert ridge(2).value(w) == 169
    assert at_most_k(3).value(w) == 0
    assert at_most_k(2).value(w) == lasso(2, nonnegative=True).value(w) == np.inf
    np.testing.assert_allclose(jax.grad(all_sharing(13).value)(w), w, rtol=1e-5)  # Finite on the row of zeros.


@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("groups", [[0, 1, 2, 3], [0, 0, 0, 0], [1, 0, 1, 1]])
def test_prox_satisfies_its_optimality_conditions(groups, nonnegative):
    prox, same = jax.jit(semantic_groups(2.0, groups, nonnegative=nonnegative).prox), np.equal.outer(groups, groups)

    @settings(deadline=None, max_examples=30)
    @given(rows)
    def check(w):
        v = np.asarray(prox(w, 0.5))
        pull = np.where((v == 0) & nonnegative, np.maximum(w, 0), w - v)
        np.testing.assert_allclose(pull * np.sqrt(v**2 @ same), v, atol=1e-5)
        assert (pull**2 @ same <= 1 + 1e-5).all() and not (nonnegative and (v < 0).any())

    check()


@settings(deadline=None, max_examples=40)
@given(rows, st.sampled_from([1, 2, 9]), st.booleans())
def test_at_most_k_is_the_nearest_feasible_point(w, k, nonnegative):
    v = np.asarray(at_most_k(k, nonnegative=nonnegative).prox(w, 1.0))
    supports = np.array([bits for bits in itertools.product([0, 1], repeat=4) if sum(bits) <= k])
    candidates = supports[:, None] * (np.maximum(w, 0) if nonnegative else w)
    assert ((v != 0).sum(1) <= k).all() and not (nonnegative and (v < 0).any())
    np.testing.assert_array_equal(((v - w) ** 2).sum(1), ((candidates - w) ** 2).sum(2).min(0))


def test_bad_penalties_are_refused():
    with pytest.raises(InputError, match="zero or more"):
        lasso(-1)
    with pytest.raises(InputError, match="at least 1"):
        at_most_k(0)
    with pytest.raises(InputError, match=r"cover 2 attributes.*\(2, 3\)"):
        semantic_groups(1, [0, 1]).prox(jnp.ones((2, 3)), 1)

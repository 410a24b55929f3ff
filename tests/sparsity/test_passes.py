"""A problem large enough for passes to leave features out, against NumPy in float64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from hcn_jax.sparsity import solve_path, solver
from hcn_jax.sparsity.certificate import drift, rounding
from hcn_jax.sparsity.passes import evaluator
from hcn_jax.sparsity.problem import prepare

N, D, M = 1300, 128, 64
GROUPS = np.arange(M) % 8
rng = np.random.default_rng(0)
X = ((rng.normal(size=(N, D)) + 0.5 * rng.normal(size=(N, 1))) * np.geomspace(3, 0.3, D) + 1).astype(np.float32)
Y = (X[:, ::8] @ rng.normal(size=(D // 8, M)) / 4 + rng.logistic(size=(N, M)) > 0).astype(float)
ROWS = np.column_stack([(X - X.mean(0, float)) / X.std(0, float), np.ones(N)])


@pytest.fixture(scope="module")
def evaluate():
    return evaluator(prepare(X, Y, GROUPS, True)[0])


def gradient(theta):
    return (expit(ROWS @ theta.T) - Y).T @ ROWS / N


@given(seed=st.integers(0, 99), used=st.integers(0, D), asked=st.integers(0, D), size=st.sampled_from([1e-3, 0.3, 3]))
def test_a_pass_is_exact_in_float64_and_within_its_stated_rounding_in_float32(evaluate, seed, used, asked, size):
    rng = np.random.default_rng(seed)
    theta = size * rng.normal(size=(M, D + 1)) * np.append(rng.permutation(D) < used, True)
    wanted, margins = rng.permutation(D) < asked, (2 * Y - 1) * (ROWS @ theta.T)
    found, known = evaluate(theta, wanted, True)
    assert known[:-1][wanted].all() and known.sum() <= max(2 * asked, 17)
    np.testing.assert_allclose(found.gradient[:, known], gradient(theta)[:, known], atol=1e-13, rtol=0)
    np.testing.assert_allclose(found.loss, np.logaddexp(0, -margins).mean(0), rtol=1e-13)
    np.testing.assert_allclose(found.odds, np.exp(-margins).mean(0), rtol=1e-11)
    np.testing.assert_allclose(found.least_tail, np.exp(-np.abs(margins).max(0)), rtol=1e-11)
    assert (np.abs(evaluate(theta, wanted, False)[0].gradient - gradient(theta)) <= rounding(theta))[:, known].all()


def test_drift_bounds_the_change_of_the_gradient_and_is_nearly_reached():
    step = 0.01 * np.eye(M, D + 1)
    reached = (np.abs(gradient(step) - gradient(0 * step)) / drift(step)).max(1)
    assert reached.min() > 0.999 and reached.max() <= 1


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_features_that_passes_left_out_meet_the_optimality_conditions(fit_intercept, monkeypatch):
    narrowed = []

    def watching(problem):
        inner = evaluator(problem)

        def evaluate(theta, wanted, precise):
            found, known = inner(theta, wanted, precise)
            narrowed.append(precise and not known.all())
            return found, known

        return evaluate

    monkeypatch.setattr(solver, "evaluator", watching)
    for fit in solve_path(X, Y, GROUPS, 8, fit_intercept, tol=1e-9):
        pull = (X - fit_intercept * X.mean(0, float)).T @ (expit(fit.scores(X)) - Y) / fit.lam
        strength, norms = (np.sqrt(array**2 @ np.eye(8)[GROUPS]) for array in (pull, fit.weights))
        assert fit.converged and strength.max() < 1.001 and (strength[norms > 0] > 0.999).all()
    assert any(narrowed)

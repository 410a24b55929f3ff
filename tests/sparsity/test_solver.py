"""Most problems share one shape, so that the solver compiles only a few times."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hcn_jax.sparsity import average_precisions, lambda_max, select_lambda, solve, solve_path
from hcn_jax.sparsity.estimator import GroupSparseClassifier

pytestmark = pytest.mark.filterwarnings("ignore:'C' was deprecated")  # Older scikit-learns have only C.

N, D = 601, 12  # Two chunks, which overlap.
GROUPS = np.array([0, 1, 0, 2, 1, 0])


def problem(seed=0, rows=N, features=D, signal=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features)) + 0.5 * rng.normal(size=(rows, 1)) + 0.3
    scores = signal * X[:, :4] @ rng.normal(size=(4, 6)) + rng.normal(size=6)
    return X.astype(np.float32), (scores + rng.logistic(size=scores.shape) > 0).astype(float)


def block_norms(W, groups):
    return np.sqrt(W**2 @ (groups[:, None] == groups))


def objective(X, Y, fit, groups=GROUPS, weight=1.0, ridge=False):
    loss = np.nansum(weight * np.logaddexp(0, np.nan_to_num(1 - 2 * Y) * fit.scores(X)).T * (0 * Y.T + 1))
    norms = block_norms(fit.weights, groups) / np.bincount(groups)[groups]
    return loss + fit.lam * ((fit.weights**2).sum() / 2 if ridge else norms.sum())


def assert_optimal(X, Y, fit, groups=GROUPS, weight=1.0, fit_intercept=True):
    """The optimality conditions, to a hundredth of lambda."""
    assert fit.converged
    residuals = (weight * np.nan_to_num(expit(fit.scores(X)) - Y).T).T
    gradient = (X - fit_intercept * X.mean(0, np.float64)).T @ residuals / fit.lam
    norms = block_norms(fit.weights, groups)
    assert block_norms(gradient, groups).max() < 1.01
    np.testing.assert_allclose(gradient[norms > 0], -fit.weights[norms > 0] / norms[norms > 0], atol=0.01)
    np.testing.assert_allclose(residuals.sum(0) if fit_intercept else fit.intercept, 0, atol=0.01)
    assert fit.objective == pytest.approx(objective(X, Y, fit, groups, weight), rel=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("groups", [GROUPS, np.zeros(6, int), np.arange(6)])
def test_every_point_of_a_path_is_optimal(groups, fit_intercept):
    X, Y = problem()
    path = solve_path(X, Y, groups, 6, fit_intercept, tol=1e-9)
    for fit in path:
        assert_optimal(X, Y, fit, groups, fit_intercept=fit_intercept)
    assert not path[0].weights.any()
    assert 0 < (path[1].weights != 0).mean() < 1
    assert not jax.config.jax_enable_x64


def test_singleton_groups_are_l1_logistic_regression():
    X, Y = problem()
    fit = solve(X, Y, np.arange(6), 8.0, fit_intercept=False)
    other = LogisticRegression(
        C=1 / 8, l1_ratio=1, solver="saga", max_iter=999, fit_intercept=False, tol=1e-7, random_state=0
    )
    np.testing.assert_allclose(fit.weights, np.hstack([other.fit(X.astype(float), y).coef_.T for y in Y.T]), atol=1e-3)


def test_masked_ridge_is_l2_logistic_regression_on_the_chosen_features_and_known_labels():
    X, Y = problem()
    Y[::3, 2] = np.nan
    mask = np.random.default_rng(0).random((D, 6)) < 0.6
    fit = solve(X, Y, GROUPS, 5.0, ridge=True, mask=mask, tol=1e-10)
    assert fit.converged and not fit.weights[~mask].any()
    for m, known in enumerate(~np.isnan(Y.T)):
        other = LogisticRegression(C=1 / 5, tol=1e-10).fit(X[known][:, mask[:, m]].astype(float), Y[known, m])
        np.testing.assert_allclose(fit.weights[mask[:, m], m], other.coef_[0], atol=1e-4)
        assert fit.intercept[m] == pytest.approx(other.intercept_[0], abs=1e-4)


@settings(max_examples=40, deadline=None)
@given(
    seed=st.integers(0, 99),
    signal=st.sampled_from([0.1, 1, 10]),
    fraction=st.floats(0.003, 0.95),
    passes=st.integers(1, 8),
    flags=st.tuples(*[st.booleans()] * 3),
)
def test_the_gap_bounds_the_true_error_however_early_the_solver_stops(seed, signal, fraction, passes, flags):
    (X, Y), (fit_intercept, missing, ridge) = problem(seed, signal=signal), flags
    if missing:
        Y[np.random.default_rng(seed).random(Y.shape) < 0.3] = np.nan
    arguments = X, Y, GROUPS, fraction * lambda_max(X, Y, GROUPS, fit_intercept), fit_intercept
    best = solve(*arguments, ridge=ridge, tol=1e-11)
    assert best.converged
    for options in ({"max_iterations": passes}, {"tol": 10.0**-passes}):
        fit = solve(*arguments, ridge=ridge, **options)
        error = objective(X, Y, fit, ridge=ridge) - objective(X, Y, best, ridge=ridge)
        assert error <= fit.gap + 1e-10
        assert fit.converged == (fit.gap <= options.get("tol", 1e-6) * fit.objective)


def test_sample_weights_and_missing_labels():
    X, Y = problem()
    rng = np.random.default_rng(0)
    weight, Y[rng.random(Y.shape) < 0.4] = rng.integers(0, 4, N), np.nan
    assert_optimal(X, Y, solve(X, Y, GROUPS, 6.0, sample_weight=weight), weight=weight)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_unscaled_collinear_and_constant_features(dtype, fit_intercept):
    X, Y = problem()
    X = X.astype(dtype) * np.geomspace(1e3, 1e-3, D).astype(dtype)
    X[:, 5], X[:, 6], X[:, 7], X[:, 8], X[:, 9] = X[:, 1], X[:, 2] - X[:, 3], 0.1, 0, X[:, 9] + 100
    fit = solve(X, Y, GROUPS, 20.0, fit_intercept)
    assert_optimal(X, Y, fit, fit_intercept=fit_intercept)
    assert not fit.weights[8].any() and not (fit_intercept and fit.weights[7].any())


@pytest.mark.parametrize("fraction", [0.3, 0.01])
def test_far_more_features_than_rows(fraction):
    X, Y = problem(rows=20, features=400)
    assert_optimal(X, Y, solve(X, Y, GROUPS, fraction * lambda_max(X, Y, GROUPS)))


def test_separable_labels_and_a_tiny_lambda():
    X, Y = problem(signal=1e6)
    assert_optimal(X, Y, solve(X, Y, GROUPS, 0.01))


def test_attributes_that_are_never_always_once_or_not_known_to_be_present():
    X, Y = problem()
    Y[:, 0], Y[:, 1], Y[:, 2], Y[:, 3] = 0, 1, np.nan, np.arange(N) == 7
    fit = solve(X, Y, GROUPS, 0.5)
    assert_optimal(X, Y, fit)
    assert not fit.weights[:, :3].any()
    assert fit.intercept[:3].tolist() == [-30, 30, 0]


def test_lambda_max_is_where_the_first_weight_appears():
    X, Y = problem()
    largest = lambda_max(X, Y, GROUPS)
    assert largest == pytest.approx(block_norms(X.T @ (Y - Y.mean(0)), GROUPS).max())
    below, at, above = solve_path(X, Y, GROUPS, [0.99 * largest, largest, 9 * largest])
    assert below.weights.any() and not at.weights.any() and not above.weights.any()
    np.testing.assert_allclose(expit(at.intercept), Y.mean(0))


def test_average_precision_matches_scikit_learn_with_ties_weights_and_missing_labels():
    rng = np.random.default_rng(0)
    Y, scores, weight = rng.integers(0, 2, (50, 3)).astype(float), rng.integers(0, 6, (50, 3)), rng.random(50)
    Y[:10], Y[:, 2] = np.nan, 1
    expected = [average_precision_score(Y[10:, m], scores[10:, m], sample_weight=weight[10:]) for m in range(2)]
    np.testing.assert_allclose(average_precisions(Y, scores, weight), [*expected, np.nan])


def test_lambda_is_chosen_on_classes_that_the_path_never_saw():
    X, Y = problem(rows=N + 200, signal=0.3)
    classes, lams = np.where(np.arange(len(X)) < N, "seen", "unseen"), np.array([300, 20, 5, 1, 0.1, 0.01])
    selection = select_lambda(X, Y, GROUPS, classes, lams[::-1], held_out=["unseen"])
    path = solve_path(X[:N], Y[:N], GROUPS, lams * N / len(X))
    expected = [average_precision_score(Y[N:], fit.scores(X[N:])) for fit in path]
    np.testing.assert_allclose(selection.scores, expected, atol=1e-4)
    assert selection.lam == lams[np.argmax(expected)]
    impatient = select_lambda(X, Y, GROUPS, classes, lams, held_out=["unseen"], patience=1)
    assert len(impatient.lams) == 2 + np.argmax(np.diff(expected) < 0) < len(lams)


def test_the_estimator_works_in_a_pipeline_and_a_grid_search():
    X, Y = problem()
    pipeline = make_pipeline(StandardScaler(), GroupSparseClassifier(GROUPS))
    everything = [(np.arange(N), np.arange(N))]
    search = GridSearchCV(pipeline, {"groupsparseclassifier__lam": [1e4, 3]}, cv=everything, scoring="roc_auc")
    model, scaled = search.fit(X, Y).best_estimator_[-1], StandardScaler().fit_transform(X)
    assert model.lam_ == 3
    assert_optimal(scaled, Y, model.solution_)
    np.testing.assert_allclose(search.predict_proba(X), expit(scaled @ model.coef_.T + model.intercept_))
    assert model.score(scaled, Y) == pytest.approx(average_precision_score(Y, search.predict_proba(X)))
    with pytest.warns(ConvergenceWarning):
        GroupSparseClassifier(GROUPS, max_iter=1).fit(X, Y)


def test_the_estimator_chooses_lambda_and_takes_one_column_of_labels():
    X, Y = problem()
    model = GroupSparseClassifier(lam=None).fit(X, Y[:, 0], classes=np.arange(N) % 8)
    assert_optimal(X, Y[:, :1], model.solution_, np.zeros(1, int))
    assert model.lam_ < lambda_max(X, Y[:, 0], [0])
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X).argmax(1))

"""The solver as a scikit-learn estimator."""

import warnings
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from hcn_jax.errors import InputError
from hcn_jax.sparsity import inputs
from hcn_jax.sparsity.groups import Groups, group_index
from hcn_jax.sparsity.selection import mean_average_precision, select_lambda
from hcn_jax.sparsity.solver import MAX_PASSES, TOL, solve


class GroupSparseClassifier(ClassifierMixin, BaseEstimator):
    """A logistic classifier for each column of Y, under penalty (4). `score` is the mean average precision.

    Args:
        groups: As for `solve`, and by column name if Y is a data frame. By default each attribute is alone: the lasso.
        lam: Lambda, or None to choose it on a quarter of the `classes` that `fit` is given.
        random_state: The seed that draws those classes.

    After `fit` there are `coef_` [M, D], `intercept_` [M], `lam_`, `n_iter_`, and `solution_` with the duality gap.

    >>> model = GroupSparseClassifier([0, 0], lam=0.5).fit([[2.0], [1.0], [-1.0]], [[1, 0], [1, 0], [0, 1]])
    >>> model.predict([[3.0], [-3.0]]).tolist()
    [[1, 0], [0, 1]]
    """

    def __init__(
        self,
        groups: Groups | None = None,
        lam: float | None = 1.0,
        *,
        fit_intercept: bool = True,
        tol: float = TOL,
        max_iter: int = MAX_PASSES,
        random_state: int = 0,
    ) -> None:
        self.groups = groups
        self.lam = lam
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Fits features [N, D] to labels [N, M] or [N] of 0, 1 and NaN. `classes` [N] is needed if `lam` is None."""
        features = inputs.check_features(X)
        M = inputs.check_labels(y, len(features)).shape[1]
        groups = np.arange(M) if self.groups is None else group_index(self.groups, getattr(y, "columns", M))
        options: dict[str, Any] = {"sample_weight": sample_weight, "tol": self.tol, "max_iterations": self.max_iter}
        options["fit_intercept"] = self.fit_intercept
        if self.lam is not None:
            fit = solve(features, y, groups, self.lam, **options)
        elif classes is not None:
            fit = select_lambda(features, y, groups, classes, seed=self.random_state, **options).solution
        else:
            raise InputError("With lam=None, give each row's class to choose lambda on: fit(X, y, classes=...).")
        if not fit.converged:
            message = f"The gap is still {fit.gap / fit.objective:.1e} of the objective. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        validate_data(self, X, skip_check_array=True)
        self.solution_, self.lam_, self.n_iter_ = fit, fit.lam, fit.iterations
        self.coef_, self.intercept_ = fit.weights.T, fit.intercept
        self._flat = np.ndim(y) == 1
        self.classes_ = np.arange(2 if self._flat else M)  # Labels, or columns, as scikit-learn's scorers expect.
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The logits, shaped as the labels were."""
        check_is_fitted(self)
        scores = self.solution_.scores(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return scores[:, 0] if self._flat else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each attribute's probability [N, M]; for labels [N], the probabilities of 0 and of 1, [N, 2]."""
        scores = self.decision_function(X)
        return expit(np.column_stack([-scores, scores]) if self._flat else scores)

    def predict(self, X: Any) -> np.ndarray:
        return (self.decision_function(X) > 0).astype(int)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return mean_average_precision(y, self.decision_function(X), sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class, tags.classifier_tags.multi_label = False, True
        tags.target_tags.multi_output = True
        return tags

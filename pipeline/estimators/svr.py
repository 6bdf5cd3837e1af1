"""The SVM regressor, with scikit-learn's estimator interface."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import validate_data

from pipeline.estimators.svc import INPUT_VALIDATION_PARAMS, BaseSVM, check_sample_weight
from pipeline.svm.losses import REGRESSION_LOSSES, Loss
from pipeline.svm.multiclass import SINGLE_FUNCTION
from pipeline.utils.arrays import Array


class SVR(RegressorMixin, BaseSVM):
    """A support vector regressor that solves the same problem as `sklearn.svm.SVR`.

    `C`, `kernel`, `gamma`, `degree`, `coef0`, `epsilon` and `tol` are as there. `loss` is
    `epsilon_insensitive` or `squared_epsilon_insensitive`, as in `LinearSVR`. The `laplace` kernel,
    `solver`, `n_jobs` and the fitted attributes are those of `pipeline.SVM`.

    >>> SVR(kernel="linear", C=1e3, epsilon=0.5).fit([[0], [1]], [0, 3]).coef_.round(2)
    array([[2.]])
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        epsilon: float = 0.1,
        loss: str = "epsilon_insensitive",
        solver: str = "exact",
        tol: float = 1e-3,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.epsilon = epsilon
        self.loss = loss
        self.solver = solver
        self.tol = tol
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on dense or sparse `X` of shape (rows, features). `sample_weight` multiplies C."""
        self.check_parameters()
        X, y = validate_data(self, X, y, y_numeric=True, **INPUT_VALIDATION_PARAMS)
        weights = check_sample_weight(sample_weight, len(y))
        loss = Loss(self.loss, self.epsilon)
        return self._fit(X, y.astype(np.float64), weights, weights, SINGLE_FUNCTION, loss)

    def predict(self, X: Any) -> Array:
        """Return the predicted target of each row."""
        return self.compute_binary_decision_values(X)[:, 0]

    def check_parameters(self) -> None:
        super().check_parameters()
        self._check_choice("loss", REGRESSION_LOSSES)
        if not (isinstance(self.epsilon, Real) and 0 <= self.epsilon < np.inf):
            raise self._make_parameter_error("epsilon", "a number in [0, inf)")

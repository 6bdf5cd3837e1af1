"""The SVM classifier with scikit-learn's estimator interface, and its base class."""

import warnings
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_scalar, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pipeline.kernels.kernel import KERNEL_NAMES, Kernel, compute_scale_gamma
from pipeline.svm.losses import CLASSIFICATION_LOSSES, Loss
from pipeline.svm.multiclass import MulticlassStrategy, compute_balanced_weights
from pipeline.svm.options import SolverOptions
from pipeline.utils.arrays import Array, Matrix, hash_rows, to_dense
from pipeline.utils.parallel import limit_blas_threads
lazy from pipeline.svm.fit import SVMProblem, fit_path  # Prediction does not need numba.

INPUT_VALIDATION_PARAMS: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
}
_MAX_MAGNITUDE = 1e15  # Beyond this or its inverse, squared distances leave float32's range.


class BaseSVM(BaseEstimator):
    """The parameters, fitting and decision values that the classifier and the regressor share."""

    C: float
    kernel: str
    gamma: float | str
    degree: int
    coef0: float
    solver: str
    tol: float
    n_jobs: int | None

    def _fit(
        self,
        X: Any,
        y: Array,
        sample_weight: Array,
        C_factors: Array,
        strategy: MulticlassStrategy,
        loss: Loss | None,
    ) -> Self:
        """Fit on validated input. `C_factors` is `sample_weight` times any class weights."""
        check_magnitude(X)
        rows = np.flatnonzero(C_factors > 0)
        X, y, C_factors = to_canonical_matrix(X)[rows], y[rows], C_factors[rows]
        # Duplicate rows merge into one with their total weight. The result ignores the row order.
        unique_rows, inverse = find_unique_rows(X, np.unique(y, return_inverse=True)[1])
        X_unique, merged_factors = X[unique_rows], np.bincount(inverse, C_factors)
        gamma = self.resolve_gamma(X_unique, np.bincount(inverse, sample_weight[rows]))
        kernel = Kernel(self.kernel, gamma, self.degree, self.coef0)
        problem = SVMProblem(X_unique, y[unique_rows], merged_factors, kernel, strategy, loss)
        options = SolverOptions(self.tol, thread_count=effective_n_jobs(self.n_jobs))
        with limit_blas_threads():
            path = fit_path(problem, [float(self.C)], self.solver, options)
        if not path.converged[0]:
            message = f"{type(self).__name__} did not converge. Scale X, or lower C."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

        dual_coef = path.get_dual_coef(0)[inverse]
        support = np.flatnonzero(np.diff(dual_coef.indptr))
        fractions = C_factors / merged_factors[inverse]
        self.expansion_ = path.get_expansion(0)
        self.support_ = rows[support]
        self.support_vectors_ = X[support]
        self.dual_coef_ = dual_coef[support].toarray().T * fractions[support]
        self.intercept_ = self.expansion_.intercepts
        return self

    @property
    def coef_(self) -> Array:
        """The weights of a linear model, of shape (binary problems, features)."""
        if not self.expansion_.kernel.is_linear:
            raise AttributeError("coef_ exists only for a linear model")
        return self.expansion_.basis_vectors

    def compute_binary_decision_values(self, X: Any) -> Array:
        """Return the decision values of shape (rows, binary problems)."""
        check_is_fitted(self)
        X = to_canonical_matrix(validate_data(self, X, reset=False, **INPUT_VALIDATION_PARAMS))
        return self.expansion_.decision_function(X, effective_n_jobs(self.n_jobs))

    def resolve_gamma(self, X: Matrix, sample_weight: Array) -> float:
        """Return `gamma` as a number, computing "scale" and "auto" from `X`."""
        if self.gamma == "scale":
            return compute_scale_gamma(X, sample_weight)
        return 1 / X.shape[1] if self.gamma == "auto" else float(self.gamma)

    def check_parameters(self) -> None:
        """Raise ValueError or TypeError if a constructor parameter is invalid."""
        self._check_choice("kernel", KERNEL_NAMES)
        self._check_choice("solver", ("exact", "nystroem", "linear"))
        self._check_number("C", lower_bound=0)
        self._check_number("tol", lower_bound=0)
        self._check_number("coef0", lower_bound=-np.inf)
        check_scalar(self.degree, "degree", Integral, min_val=1)
        if isinstance(self.gamma, str):
            self._check_choice("gamma", ("scale", "auto"))
        else:
            self._check_number("gamma", lower_bound=0)
        if self.n_jobs is not None:
            check_scalar(self.n_jobs, "n_jobs", Integral)

    def _check_choice(self, name: str, choices: tuple[str, ...]) -> None:
        if getattr(self, name) not in choices:
            raise self._make_parameter_error(name, f"one of {choices}")

    def _check_number(self, name: str, lower_bound: float) -> None:
        value = getattr(self, name)
        if not (isinstance(value, Real) and lower_bound < float(value) < np.inf):
            raise self._make_parameter_error(name, f"a number in ({lower_bound}, inf)")

    def _make_parameter_error(self, name: str, expected: str) -> ValueError:
        return ValueError(
            f"The '{name}' of {type(self).__name__} must be {expected}. "
            f"Got {getattr(self, name)!r}."
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class SVM(ClassifierMixin, BaseSVM):
    """A support vector classifier that solves the same problem as `sklearn.svm.SVC`.

    `C`, `kernel`, `gamma`, `degree`, `coef0`, `class_weight` and `tol` are as in `SVC`, but
    `gamma="scale"` treats `sample_weight` as a frequency weight. `kernel` may also be
    `laplace`, which is scikit-learn's `laplacian_kernel`. `multiclass` is `ovo` (as
    `SVC(break_ties=True)`) or `ovr`. `solver` is `exact`, `nystroem` or `linear`. `loss` is `hinge`
    or `squared_hinge`; `auto` is the hinge for the exact solver, and else the squared hinge.
    `n_jobs` counts threads as in scikit-learn, and does not change the result.

    After `fit`, `support_` holds the support vectors' row indices, and `dual_coef_` has the shape
    (binary problems, support vectors). `intercept_` and, if the model is linear, `coef_` have one
    entry per binary problem.

    >>> SVM(kernel="linear", C=1e6).fit([[1, 2], [3, 1]], [1, -1]).coef_.round(3)
    array([[-0.8,  0.4]])
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: dict[Any, float] | str | None = None,
        loss: str = "auto",
        multiclass: str = "ovo",
        solver: str = "exact",
        tol: float = 1e-3,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.loss = loss
        self.multiclass = multiclass
        self.solver = solver
        self.tol = tol
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on dense or sparse `X` of shape (rows, features). `sample_weight` multiplies C."""
        self.check_parameters()
        X, y = validate_data(self, X, y, **INPUT_VALIDATION_PARAMS)
        check_classification_targets(y)
        weights = check_sample_weight(sample_weight, len(y))
        classes, class_indices = np.unique(y, return_inverse=True)
        if self.class_weight == "balanced":
            class_weights = compute_balanced_weights(class_indices, len(classes))
        else:
            class_weights = compute_class_weight(self.class_weight, classes=classes, y=y)
        row_weights = weights * class_weights[class_indices]

        self.classes_ = np.unique(y[row_weights > 0])
        if len(self.classes_) < 2:
            raise ValueError("y has one class with a positive weight; SVM needs at least two.")
        self.strategy_ = MulticlassStrategy(self.multiclass, len(self.classes_))
        labels = np.searchsorted(self.classes_, y)
        loss = None if self.loss == "auto" else Loss(self.loss)
        return self._fit(X, labels, weights, row_weights, self.strategy_, loss)

    def check_parameters(self) -> None:
        super().check_parameters()
        self._check_choice("multiclass", ("ovo", "ovr"))
        self._check_choice("loss", ("auto", *CLASSIFICATION_LOSSES))

    def decision_function(self, X: Any) -> Array:
        """Return decision values of shape (rows,) for two classes, and else (rows, classes)."""
        values = self.compute_binary_decision_values(X)
        return (
            values[:, 0] if len(self.classes_) == 2 else self.strategy_.compute_vote_scores(values)
        )

    def predict(self, X: Any) -> Array:
        """Return the predicted class of each row."""
        values = self.compute_binary_decision_values(X)
        return self.classes_[self.strategy_.predict(values)]


def to_canonical_matrix(X: Any) -> Matrix:
    """Return validated input as a dense array, or as a CSR array without duplicate entries."""
    if not sparse.issparse(X):
        return X
    matrix = sparse.csr_array(X, copy=True)
    matrix.sum_duplicates()
    return matrix


def check_magnitude(X: Matrix) -> None:
    """Raise if the features are too large or too small for the float32 kernel."""
    largest_range = to_dense(X.max(axis=0) - X.min(axis=0)).max()
    if largest_range > _MAX_MAGNITUDE or 0 < largest_range < 1 / _MAX_MAGNITUDE:
        raise ValueError(
            f"The widest feature of X has a range of {largest_range:.3g}, outside the supported "
            f"{1 / _MAX_MAGNITUDE:g} to {_MAX_MAGNITUDE:g}. Scale X, as with StandardScaler."
        )


def check_sample_weight(sample_weight: Any, row_count: int) -> Array:
    """Return float64 weights of shape (row_count,), from `None`, a scalar or an array."""
    if sample_weight is None:
        return np.ones(row_count)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(row_count, sample_weight)
    weights = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight has the shape {weights.shape}; expected {(row_count,)}.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero.")
    return weights


def find_unique_rows(X: Matrix, labels: Array) -> tuple[Array, Array]:
    """Return the indices of the unique (row, label) pairs and their inverse, as `np.unique`."""
    keys = hash_rows(X) + labels.astype(np.uint64)
    _, unique_rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
    duplicates = np.flatnonzero(unique_rows[inverse] != np.arange(len(keys)))
    originals = unique_rows[inverse[duplicates]]
    is_different = (X[duplicates] != X[originals]).sum(axis=1) > 0
    collisions = duplicates[is_different | (labels[duplicates] != labels[originals])]
    inverse[collisions] = len(unique_rows) + np.arange(len(collisions))
    return np.append(unique_rows, collisions), inverse

"""The hyperparameter search as a scikit-learn classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, chain
from typing import Any, ClassVar, Self

import numpy as np
import optuna
from joblib import effective_n_jobs
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, _safe_indexing, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pipeline.cross_validation.executor import CVExecutor
from pipeline.cross_validation.fold_data import FoldData, PrecomputedFeatures
from pipeline.cross_validation.fold_job import DetailLevel, SharedJobData
from pipeline.cross_validation.results import OutOfFoldPredictions
from pipeline.data.target import Target
from pipeline.estimators.scorers import resolve_scoring
from pipeline.estimators.svc import (
    INPUT_VALIDATION_PARAMS,
    SVM,
    check_magnitude,
    check_sample_weight,
    find_unique_rows,
    to_canonical_matrix,
)
from pipeline.kernels.kernel import Kernel
from pipeline.search.search_space import SearchConfig
from pipeline.search.trial_storage import TrialStorage
from pipeline.search.trials import Trial
from pipeline.search.tuning import SearchResult, run_search
from pipeline.splitting.training_set import Fold
from pipeline.tasks.classification.calibration import Calibration
from pipeline.tasks.classification.task import ClassificationTask
from pipeline.utils.arrays import Array, Matrix, get_evenly_spaced_indices
from pipeline.utils.parallel import limit_blas_threads

_UNBOUNDED_EFFORT = 1e9  # An explicit grid is scored on every row, as GridSearchCV scores it.
_PROBABILITY_MARGIN = 1e-9  # Larger than rounding error.
_MAX_CALIBRATION_ROWS = 100_000  # Limits the resampling of heavily weighted rows.


class SVMCV(ClassifierMixin, BaseEstimator):
    """An SVM classifier that selects C and gamma by cross-validation, like `GridSearchCV(SVC())`.

    With `Cs` or `gammas`, it searches that grid, and derives an omitted axis from the data. With
    neither, it runs the guided search. `cv`, `scoring` and `n_jobs` are as in scikit-learn, and
    `kernel` and `class_weight` as in `SVM`. Features are not scaled.

    After `fit` it has `best_params_`, `best_score_`, `best_index_`, `best_estimator_` and
    `cv_results_`. Probabilities are calibrated on out-of-fold decision values.

    >>> from sklearn.datasets import load_iris
    >>> SVMCV([0.01, 10], [0.1]).fit(*load_iris(return_X_y=True)).best_params_
    {'C': 10.0, 'gamma': 0.1}
    """

    # Only the splitter uses `groups`, so metadata routing passes it without a request.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        Cs: Sequence[float] | None = None,
        gammas: Sequence[float | str] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        n_jobs: int | None = None,
        *,
        kernel: str = "rbf",
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.kernel = kernel
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, then refit the best candidate on all rows.

        Args:
            X: Dense or sparse, of shape (n_samples, n_features).
            y: The class labels, of shape (n_samples,).
            sample_weight: Of shape (n_samples,). It weights both the fits and the scores.
            groups: Of shape (n_samples,), passed to the splitter `cv`.
        """
        self._make_svm().check_parameters()
        original_X = X
        X, y = validate_data(self, X, y, **INPUT_VALIDATION_PARAMS)
        check_magnitude(X)
        check_classification_targets(y)
        X = to_canonical_matrix(X)
        weights = check_sample_weight(sample_weight, len(y))
        splits = list(check_cv(self.cv, y, classifier=True).split(X, y, groups))
        self.classes_ = np.unique(y[weights > 0])
        if len(self.classes_) < 2:
            raise ValueError("SVMCV needs rows of at least two classes, and got one class.")
        frame = None
        if hasattr(self, "feature_names_in_"):
            frame = _safe_indexing(original_X, np.flatnonzero(weights > 0))
        metric = resolve_scoring(self.scoring, self.classes_, self._make_svm(), frame)
        # A caller's scorer and balanced class weights count rows, so they need the duplicates.
        merge_duplicates = isinstance(metric, str) and self.class_weight != "balanced"
        fold_data = _make_fold_data(
            X, np.searchsorted(self.classes_, y), weights, splits, merge_duplicates
        )
        task = ClassificationTask(
            len(self.classes_), self._get_explicit_class_weights(), balances_row_counts=True
        )
        executor = CVExecutor(SharedJobData(fold_data, task, metric), effective_n_jobs(self.n_jobs))
        with limit_blas_threads(), QuietOptuna():
            config = self._make_search_config(X, weights)
            trials = _sort_trials(run_search(config, executor, TrialStorage()), config)
            self.cv_results_ = _build_cv_results(trials)
            self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
            best = trials[self.best_index_]
            (path,) = executor.cross_validate("", [best.request], DetailLevel.PREDICTIONS)

        self.best_params_ = _to_param_dict(best)
        self.best_score_ = best.score
        self.n_splits_ = best.fidelity.fold_count
        self.best_estimator_ = self._make_svm(**self.best_params_).fit(original_X, y, weights)
        out_of_fold = path[best.request.step].out_of_fold
        self.calibration_ = _fit_calibration(
            self.best_estimator_, out_of_fold, fold_data.target.sample_weight
        )
        return self

    def predict(self, X: Any) -> Array:
        """Return the class of each row, from the decision values."""
        self._validate_input(X)
        return self.best_estimator_.predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the score under `scoring`, which is accuracy by default."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return check_scoring(self, self.scoring or "accuracy")(self, X, y, **weights)

    def decision_function(self, X: Any) -> Array:
        """Return the decision values of `best_estimator_`."""
        self._validate_input(X)
        return self.best_estimator_.decision_function(X)

    def predict_proba(self, X: Any) -> Array:
        """Return calibrated probabilities, of shape (n_samples, n_classes).

        The predicted class has the highest probability, unless `class_weight` is set.
        """
        self._validate_input(X)
        svm = self.best_estimator_
        values = svm.compute_binary_decision_values(X)
        probabilities = self.calibration_.predict_proba(svm.strategy_, values)
        return (
            probabilities
            if self.class_weight
            else align_with_predictions(probabilities, svm.strategy_.predict(values))
        )

    def _validate_input(self, X: Any) -> None:
        check_is_fitted(self)
        validate_data(self, X, reset=False, **INPUT_VALIDATION_PARAMS)

    def _make_svm(self, **params: Any) -> SVM:
        return SVM(kernel=self.kernel, class_weight=self.class_weight, n_jobs=self.n_jobs, **params)

    def _get_explicit_class_weights(self) -> Array | None:
        if not isinstance(self.class_weight, dict):
            return None
        return compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)

    def _make_search_config(self, X: Matrix, weights: Array) -> SearchConfig:
        weighting = "given" if isinstance(self.class_weight, dict) else self.class_weight or "none"
        options: dict[str, list[Any]] = {
            "scaler": ["none"],
            "multiclass": ["ovo"],
            "class_weight": [weighting],
            "kernel": [self.kernel],
            "degree": [self._make_svm().degree if Kernel(self.kernel).has_degree else 0],
            "coef0": [0.0],
        }
        classes = list(map(str, self.classes_))
        if self.Cs is None and self.gammas is None:
            return SearchConfig(options, classes)
        C_estimators = [self._make_svm(C=C) for C in _validate_grid_values(self.Cs, "Cs")]
        gammas = [
            self._make_svm(gamma=gamma) for gamma in _validate_grid_values(self.gammas, "gammas")
        ]
        for svm in (*C_estimators, *gammas):
            svm.check_parameters()
        return SearchConfig(
            options,
            classes,
            strategy="grid",
            C_values=tuple(float(svm.C) for svm in C_estimators),
            gamma_values=tuple(svm.resolve_gamma(X, weights) for svm in gammas),
            effort=_UNBOUNDED_EFFORT,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@dataclass
class QuietOptuna:
    """Suppresses Optuna's log messages about each study and trial."""

    verbosity: int = 0

    def __enter__(self) -> None:
        self.verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)

    def __exit__(self, *_: object) -> None:
        optuna.logging.set_verbosity(self.verbosity)


def _validate_grid_values(values: Any, name: str) -> list[Any]:
    if values is None:
        return []
    if np.ndim(values) != 1 or not len(values):
        raise ValueError(f"The '{name}' of SVMCV must be None or a list of values. Got {values!r}.")
    return list(values)


def _make_fold_data(
    X: Matrix, y: Array, weights: Array, splits: list[Any], merge_duplicates: bool
) -> FoldData:
    """Drop rows of zero weight, and optionally merge duplicates by summing their weights.

    Rows merge only if they are on the same side of every split.
    """
    memberships = np.zeros((len(y), 2 * len(splits)), np.int32)  # Train, validation, train, ...
    for column, indices in enumerate(chain.from_iterable(splits)):
        np.add.at(memberships[:, column], indices, 1)
    kept = np.flatnonzero(weights > 0)
    unique = inverse = np.arange(len(kept))
    if merge_duplicates:
        _, codes = np.unique(np.column_stack([y, memberships])[kept], axis=0, return_inverse=True)
        unique, inverse = find_unique_rows(X[kept], codes)
    rows = kept[unique]
    sides = [np.repeat(np.arange(len(rows)), counts) for counts in memberships[rows].T]
    folds = [Fold(*pair) for pair in batched(sides, 2, strict=True) if all(map(len, pair))]
    totals = np.bincount(inverse, weights[kept])
    target = Target.from_class_indices(y[rows], None if (totals == 1).all() else totals)
    return FoldData(PrecomputedFeatures(X[rows]), target, folds)


def _fit_calibration(
    svm: SVM, out_of_fold: OutOfFoldPredictions, weights: Array | None
) -> Calibration:
    """Fit on the out-of-fold decision values, systematically resampled by `weights`."""
    indices = np.arange(len(out_of_fold.indices))
    if weights is not None:
        cumulative_weights = weights[out_of_fold.indices].cumsum()
        count = int(
            np.clip(
                round(cumulative_weights[-1]),
                len(cumulative_weights),
                max(len(cumulative_weights), _MAX_CALIBRATION_ROWS),
            )
        )
        indices = np.searchsorted(
            cumulative_weights,
            (get_evenly_spaced_indices(count, count) + 0.5) * cumulative_weights[-1] / count,
        )
    labels = out_of_fold.predictions.y_true[indices]
    return Calibration.fit(svm.strategy_, out_of_fold.decision_values[indices], labels)


def align_with_predictions(probabilities: Array, labels: Array) -> Array:
    """Raise each predicted class to the highest probability, as scikit-learn requires."""
    rows = np.arange(len(labels))
    differs = probabilities.argmax(axis=1) != labels
    probabilities[rows[differs], labels[differs]] = (
        probabilities[differs].max(axis=1) + _PROBABILITY_MARGIN
    )
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def _sort_trials(result: SearchResult, config: SearchConfig) -> list[Trial]:
    """Return the trials on the most rows, in the order of `ParameterGrid`, which breaks ties."""

    def get_rank(value: float | None, grid_values: tuple[float, ...]) -> float:
        return grid_values.index(value) if value in grid_values else value or 0

    trials = [trial for trial in result.trials if trial.fidelity == result.best_trial.fidelity]
    return sorted(
        trials,
        key=lambda trial: (
            get_rank(trial.params.C, config.C_values),
            get_rank(trial.params.gamma, config.gamma_values),
        ),
    )


def _to_param_dict(trial: Trial) -> dict[str, float]:
    params = trial.params
    gamma = {"gamma": params.gamma} if params.gamma else {}
    return {"C": params.C, **gamma}


def _build_cv_results(trials: list[Trial]) -> dict[str, Any]:
    """Return `GridSearchCV.cv_results_` without the times. An unconverged fit scores NaN."""
    params = [_to_param_dict(trial) for trial in trials]
    scores = np.array([[*trial.cv_result.scores_by_fold.values()] for trial in trials])
    means = np.array([trial.score if trial.is_complete else np.nan for trial in trials])
    # Ranked in float32, so that neither rounding nor rows of negligible weight break a tie.
    ranked_means = np.nan_to_num(means, nan=-np.inf).astype(np.float32)
    return {
        "params": params,
        **{f"param_{name}": np.array([row[name] for row in params]) for name in params[0]},
        **{f"split{fold}_test_score": values for fold, values in enumerate(scores.T)},
        "mean_test_score": means,
        "std_test_score": np.nanstd(scores, axis=1),
        "rank_test_score": rankdata(-ranked_means, "min").astype(np.int32),
    }

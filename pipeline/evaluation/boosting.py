"""Untuned gradient boosting, which is most often the strongest baseline on tabular data."""

import warnings
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits
lazy from sklearn.feature_selection import f_classif, f_regression

from pipeline.cross_validation.fold_data import Batch, FoldData
from pipeline.cross_validation.fold_job import SharedJobData
from pipeline.cross_validation.hyperparameters import CategoricalParams, Fidelity
from pipeline.evaluation.context import EvaluationContext
from pipeline.preprocessing.ordinal import ORDINAL_ENCODING, get_categorical_indices
from pipeline.search.budget import ANALYSIS_WORK
from pipeline.utils.arrays import Array, to_dense

_MAX_FEATURES = 300  # The runtime grows with the feature count, so only the top ones are kept.
_ITERATION_RANGE = (15, 100)  # From the minimum worth running to scikit-learn's default.
_TOTAL_LEARNING_RATE = 10  # max_iter x learning_rate, as in scikit-learn's defaults.
_MAX_LEARNING_RATE = 0.3  # Larger steps overshoot.
_LEAF_SIZE_RANGE = (2, 20)  # The default min_samples_leaf of 20 allows no split of a small table,
_TARGET_LEAF_COUNT = 20  # so it is lowered until this many leaves are possible.
_MIN_ROWS = 5000
_MAX_CATEGORIES = 254  # scikit-learn accepts 255, and the infrequent categories share one.
# Operation counts of one tree.
_WORK_PER_TREE = 1.5e6
_WORK_PER_FEATURE = 1e5
_WORK_PER_ROW = 100
_WORK_PER_CELL = 3


@dataclass(frozen=True)
class BoostingJob:
    """Fit and score gradient boosting on one fold."""

    fold: int
    fidelity: Fidelity
    iteration_count: int
    params: CategoricalParams
    metric: str
    categorical_indices: tuple[int, ...]

    def __call__(self, shared: SharedJobData, thread_count: int) -> float:
        fold_data = shared.fold_data
        training = fold_data.get_original_train_batch(
            self.fold, ORDINAL_ENCODING, self.fidelity.train_row_count
        )
        validation = fold_data.get_validation_batch(
            self.fold, ORDINAL_ENCODING, self.fidelity.validation_row_count
        )
        leaf_size = int(np.clip(len(training) // _TARGET_LEAF_COUNT, *_LEAF_SIZE_RANGE))
        features = _select_top_features(training, self.categorical_indices)
        # Drop features that are too sparse to fill a leaf, as most tokens are.
        nonzero_counts = (training.X[:, features] != 0).sum(axis=0)
        features = features[nonzero_counts >= min(leaf_size, nonzero_counts.max())]
        is_categorical = np.isin(features, self.categorical_indices)
        X_train = to_dense(training.X[:, features])
        X_validation = to_dense(validation.X[:, features])
        for index in np.flatnonzero(is_categorical):
            _merge_infrequent_categories(X_train[:, index], X_validation[:, index])
        options = {
            "learning_rate": min(_MAX_LEARNING_RATE, _TOTAL_LEARNING_RATE / self.iteration_count),
            "max_iter": self.iteration_count,
            "min_samples_leaf": leaf_size,
            "l2_regularization": 1.0,
            "categorical_features": is_categorical,
            "early_stopping": False,
            "random_state": 0,
        }
        with threadpool_limits(1, "openmp"):
            predictions = shared.task.predict_with_boosting(
                options, (X_train, training.target), (X_validation, validation.target), self.params
            )
        return predictions.score(self.metric, validation.target.sample_weight)

    def estimate_memory(self, shared: SharedJobData) -> float:
        copy_count = 3  # The feature matrix, its dense form, and scikit-learn's copy.
        return copy_count * 8 * self.fidelity.train_row_count * _count_features(shared.fold_data)


def make_boosting_jobs(context: EvaluationContext) -> list[BoostingJob]:
    """Return a job for each of the best trial's folds, sized to the compute budget."""
    feature_count = min(_count_features(context.fold_data), _MAX_FEATURES)
    trees_per_iteration = 1 if len(context.classes) <= 2 else len(context.classes)
    work = context.budget.effort * ANALYSIS_WORK / context.fidelity.fold_count / trees_per_iteration
    tree_work = _WORK_PER_TREE + _WORK_PER_FEATURE * feature_count
    iteration_count = int(np.clip(work / tree_work, *_ITERATION_RANGE))
    row_count = work / iteration_count / (_WORK_PER_ROW + _WORK_PER_CELL * feature_count)
    fidelity = context.get_fidelity(max(_MIN_ROWS, row_count))
    params = context.params.categorical
    indices = list(map(get_categorical_indices, context.training_context.preprocessors))
    return [
        BoostingJob(fold, fidelity, iteration_count, params, context.metric, indices[fold])
        for fold in context.fold_data.fold_order[: fidelity.fold_count]
    ]


def _count_features(fold_data: FoldData) -> int:
    return fold_data.sample_features(ORDINAL_ENCODING, 1).shape[1]


def _select_top_features(training: Batch, categorical_indices: tuple[int, ...]) -> Array:
    """Return the indices of the categorical features, and of the best others by ANOVA F-value."""
    if training.X.shape[1] <= _MAX_FEATURES:
        return np.arange(training.X.shape[1])
    score_features = f_regression if training.target.is_continuous else f_classif
    X = training.X.copy()
    np.nan_to_num(X if isinstance(X, np.ndarray) else X.data, copy=False)
    with warnings.catch_warnings(action="ignore"):  # A feature may be constant in a subsample.
        f_values = np.nan_to_num(score_features(X, training.target.values)[0])
    f_values[list(categorical_indices)] = np.inf
    return np.argsort(-f_values, kind="stable")[:_MAX_FEATURES]


def _merge_infrequent_categories(train_codes: Array, validation_codes: Array) -> None:
    """Give one code, in place, to all but the `_MAX_CATEGORIES` most frequent categories."""
    codes, counts = np.unique(train_codes[~np.isnan(train_codes)], return_counts=True)
    infrequent = codes[np.argsort(-counts, kind="stable")[_MAX_CATEGORIES:]]
    for column in (train_codes, validation_codes):
        column[np.isin(column, infrequent)] = infrequent.max(initial=0)

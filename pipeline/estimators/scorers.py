"""Adapts scikit-learn's `scoring` to the cross-validation executor."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from pipeline.cross_validation.fold_data import Batch
from pipeline.cross_validation.fold_job import FoldModel, Scoring
from pipeline.estimators.svc import SVM
from pipeline.tasks.classification.calibration import Calibration
from pipeline.utils.arrays import Array

# The executor computes these faster, from one kernel evaluation for all values of C.
_NATIVE_METRICS = {
    None: "accuracy",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced_accuracy",
    "f1_macro": "f1_macro",
    "matthews_corrcoef": "mcc",
    "roc_auc": "roc_auc",
}


_CALIBRATION_FOLD_COUNT = 3  # Each costs a fit for every fold and C.


def resolve_scoring(scoring: Any, classes: Array, template: SVM, frame: Any = None) -> Scoring:
    """Return the metric for `scoring`: None, a scorer's name, or `scorer(estimator, X, y)`.

    If the input was a DataFrame, a scorer receives its rows from `frame`.
    """
    if callable(scoring):
        return _Scorer(scoring, classes, template, frame)
    if scoring is not None and not isinstance(scoring, str):
        raise ValueError(f"scoring must be None, one name or one callable. Got {scoring!r}.")
    return _NATIVE_METRICS.get(scoring) or _Scorer(get_scorer(scoring), classes, template, frame)


@dataclass(frozen=True)
class _Scorer:
    scorer: Callable[..., float]
    classes: Array
    template: SVM  # With the parameters that are not searched.
    frame: Any

    def __call__(self, model: FoldModel, batch: Batch) -> float:
        estimator = _FoldEstimator(**self.template.get_params())
        estimator.set_params(C=model.params.C, gamma=model.params.gamma or "scale")
        estimator.expansion_ = model.expansion
        estimator.strategy_ = model.strategy
        estimator.classes_ = self.classes
        estimator.training_ = model.train_batch
        X = batch.X
        if self.frame is not None:
            X = _safe_indexing(self.frame, batch.indices)
            estimator.feature_names_in_ = np.asarray(X.columns, dtype=object)
        # As GridSearchCV does, pass the weights only to a scorer that takes them.
        sample_weight = batch.target.sample_weight
        is_weighted = sample_weight is not None and _supports_sample_weight(self.scorer)
        weights = {"sample_weight": sample_weight} if is_weighted else {}
        return float(self.scorer(estimator, X, self.classes[batch.target.values], **weights))


def _supports_sample_weight(scorer: Callable[..., float]) -> bool:
    function = getattr(scorer, "_score_func", scorer)
    return "sample_weight" in inspect.signature(function).parameters


class _FoldEstimator(SVM):
    """A fold's fitted model, with the estimator interface that a scorer expects."""

    training_: Batch

    def predict_proba(self, X: Any) -> Array:
        """Return probabilities, calibrated by cross-validation within the fold's training rows."""
        X_train, target = self.training_.X, self.training_.target
        y = self.classes_[target.values]
        decision_values = np.empty((len(y), len(self.strategy_.signs)))
        for train, held_out in _split_for_calibration(target.values, self.classes_):
            weights = None if target.sample_weight is None else target.sample_weight[train]
            svm = SVM(**self.get_params()).fit(X_train[train], y[train], weights)
            decision_values[held_out] = svm.compute_binary_decision_values(X_train[held_out])
        calibration = Calibration.fit(self.strategy_, decision_values, target.values)
        return calibration.predict_proba(self.strategy_, self.compute_binary_decision_values(X))


def _split_for_calibration(y: Array, classes: Array) -> list[tuple[Array, Array]]:
    """Return stratified (train, held-out) indices, with every class in every training set."""
    class_counts = np.bincount(y, minlength=len(classes))
    if class_counts.min() < 2:
        raise ValueError(
            "A scorer of probabilities needs 2 rows of each class in every training fold, and "
            f"class '{classes[class_counts.argmin()]}' has {class_counts.min()}. "
            "Use more folds, or a scorer of labels or decision values."
        )
    order = np.argsort(y, kind="stable")
    held_out_sets = [
        order[fold::_CALIBRATION_FOLD_COUNT] for fold in range(_CALIBRATION_FOLD_COUNT)
    ]
    return [(np.setdiff1d(order, held_out), held_out) for held_out in held_out_sets]

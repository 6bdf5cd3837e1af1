"""The default model of each task, as a scikit-learn estimator on a raw table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NoReturn, Self, cast

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
lazy import shap

from pipeline.config.task_settings import METRICS_BY_TASK
from pipeline.data.dataset import Dataset
from pipeline.estimators.auto_base import BaseAutoSVM
from pipeline.estimators.search_cv import align_with_predictions
from pipeline.estimators.svc import check_sample_weight
from pipeline.model.model import Model
from pipeline.tasks.anomaly.output import AnomalyOutput
from pipeline.tasks.classification.output import ClassificationOutput, cast_labels
from pipeline.utils.arrays import Array


class AutoSVC(ClassifierMixin, BaseAutoSVM):
    """A tuned support vector classifier for a table with strings, dates, text and missing values.

    `fit` infers the column types, learns a metric, searches the hyperparameters and calibrates the
    probabilities. The result is the model of `python -m pipeline split.test_size=0` on those rows.

    Args:
        kernel: `auto`, `rbf`, `laplace`, `linear` or `poly`.
        scoring: The name of the metric to tune. The default is `balanced_accuracy`.
        class_weight: `auto` follows `scoring`. Otherwise None, `balanced`, or a dict by label.
        categorical_features: The names of numeric columns to treat as categorical, or their indices
            in an array.
        cv: A fold count, for folds that keep `groups`, duplicates and detected time order intact.
            A splitter or an iterable of splits is used as it is.
        effort: A multiplier of the compute budget.
        random_state: The seed.
        n_jobs: The thread count, as in scikit-learn. It does not change the result.

    Attributes:
        best_params_: The selected hyperparameters.
        best_score_: Their mean cross-validation score.
        dropped_columns_: The reason for each column that is not used, such as an identifier.
    """

    _task = "classification"
    _metric_by_scoring: ClassVar = {
        **{name: name for name in METRICS_BY_TASK["classification"] if name != "mcc"},
        "matthews_corrcoef": "mcc",
    }

    def __init__(
        self,
        *,
        kernel: str = "auto",
        scoring: str | None = None,
        class_weight: dict[Any, float] | str | None = "auto",
        categorical_features: Sequence[str | int] | None = None,
        cv: Any = 5,
        effort: float = 1.0,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.scoring = scoring
        self.class_weight = class_weight
        self.categorical_features = categorical_features
        self.cv = cv
        self.effort = effort
        self.random_state = random_state
        self.n_jobs = n_jobs

    @classmethod
    def from_model(cls, model: Model) -> Self:
        estimator = super().from_model(model)
        labels = cast_labels(model.schema.classes)
        estimator.classes_, estimator._class_indices = np.unique(labels, return_inverse=True)
        estimator._aligns_probabilities = False
        return estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune and fit on a DataFrame, an Arrow table or a dense array.

        Rows with equal `groups` stay in one fold. `sample_weight` weights the fits and the scores.
        """
        y = _check_target(y, self)
        check_classification_targets(y)
        weights = check_sample_weight(sample_weight, len(y))
        self.classes_, counts = np.unique(y[weights > 0], return_counts=True)
        if len(self.classes_) < 2:
            raise ValueError(f"AutoSVC needs two classes, and got {len(self.classes_)} class.")
        if singletons := self.classes_[counts < 2].tolist():
            raise ValueError(f"Cross-validation needs two rows per class; {singletons} have one.")
        # Rows of weight 0 are excluded, so their index is arbitrary.
        indices = np.searchsorted(self.classes_, y).clip(max=len(self.classes_) - 1)
        context = self._fit(X, indices, sample_weight, groups)
        weighting, target = context.params.categorical.class_weight, context.training.data.target
        self._aligns_probabilities = not np.ptp(
            context.task.compute_class_weights(weighting, target)
        )
        return self

    def predict(self, X: Any) -> Array:
        """Return the predicted class of each row."""
        values = self._compute_decision_values(X)
        return self.classes_[self._class_indices[self._output.predict(values)]]

    def predict_proba(self, X: Any) -> Array:
        """Return calibrated probabilities, of shape (n_samples, n_classes).

        If all classes have the same weight, the predicted class is raised to the highest
        probability, as in `SVMCV`. Unequal weights move the boundary, so the two may then differ.
        """
        values = self._compute_decision_values(X)
        probabilities = self._output.predict_proba(values)
        if self._aligns_probabilities:
            probabilities = align_with_predictions(probabilities, self._output.predict(values))
        return probabilities[:, np.argsort(self._class_indices)]

    def decision_function(self, X: Any) -> Array:
        """Return the decision values of `classes_[1]`, or of shape (n_samples, n_classes)."""
        values = self._compute_decision_values(X)
        if len(self.classes_) == 2:
            return self._sign * (values[:, 0] - self._output.decision.threshold)
        scores = self._output.strategy.compute_vote_scores(values)
        return scores[:, np.argsort(self._class_indices)]

    def explain(self, X: Any) -> shap.Explanation:
        """Return the SHAP values of `decision_function` or, if multiclass, of the predicted class.

        Their shape is (n_samples, columns that the model uses).
        """
        explanation = super().explain(X)
        if len(self.classes_) == 2:
            base_values = explanation.base_values - self._output.decision.threshold
            explanation.values = self._sign * explanation.values
            explanation.base_values = self._sign * base_values
        return explanation

    @property
    def _output(self) -> ClassificationOutput:
        return cast(ClassificationOutput, self.model_.output)

    @property
    def _sign(self) -> int:
        """-1 if a binary model's positive class, by default the minority, is `classes_[0]`."""
        return 1 if self._class_indices[1] == 1 else -1

    def _get_task_settings(self) -> dict[str, Any]:
        class_weight = self.class_weight or "none"
        if isinstance(class_weight, dict):
            class_weight = {str(label): weight for label, weight in class_weight.items()}
        return {
            "data": {"many_classes": True},
            "model": {"class_weight": class_weight},
            "tune": {"metric": self._get_metric(self.scoring)},
        }

    def _finalize_dataset(self, dataset: Dataset) -> Dataset:
        """Name the classes, which were parsed as indices so that no label is normalized."""
        self._class_indices = np.array(dataset.schema.classes, np.int64)
        names = list(map(str, self.classes_[self._class_indices]))
        return replace(dataset, schema=replace(dataset.schema, classes=names))


class AutoSVR(RegressorMixin, BaseAutoSVM):
    """A tuned support vector regressor for a raw table, with conformal prediction intervals.

    `scoring` is `neg_root_mean_squared_error` by default, and `coverage` is the nominal coverage of
    `predict_interval`. The other parameters and the attributes are those of `AutoSVC`.
    """

    _task = "regression"
    _metric_by_scoring: ClassVar = {
        "neg_root_mean_squared_error": "rmse",
        "neg_mean_absolute_error": "mae",
        "r2": "r2",
    }

    def __init__(
        self,
        *,
        kernel: str = "auto",
        scoring: str | None = None,
        coverage: float = 0.9,
        categorical_features: Sequence[str | int] | None = None,
        cv: Any = 5,
        effort: float = 1.0,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.scoring = scoring
        self.coverage = coverage
        self.categorical_features = categorical_features
        self.cv = cv
        self.effort = effort
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune and fit. The arguments are as in `AutoSVC.fit`."""
        y = _check_target(y, self, np.float64)
        self._fit(X, y, sample_weight, groups)
        return self

    def predict(self, X: Any) -> Array:
        """Return the predicted target of each row."""
        values = self._compute_decision_values(X)
        return self.model_.output.predict(values)

    def predict_interval(self, X: Any) -> Array:
        """Return the lower and upper bounds of the prediction intervals: (n_samples, 2)."""
        features = self._parse_features(X)
        values = self.model_.decision_function(features, effective_n_jobs(self.n_jobs))
        columns = self.model_.output.to_columns(values, [], features)
        return np.column_stack([columns["prediction_low"], columns["prediction_high"]])

    def _get_task_settings(self) -> dict[str, Any]:
        return {
            "model": {"coverage": self.coverage},
            "tune": {"metric": self._get_metric(self.scoring)},
        }


class AutoOneClassSVM(OutlierMixin, BaseAutoSVM):
    """A tuned one-class SVM for a raw table. It is trained on normal rows, for novelty detection.

    `false_positive_rate` is the fraction of new normal rows that `predict` flags. The search
    validates against synthetic anomalies. The other parameters and the attributes are those of
    `AutoSVC`, but `kernel` is `auto`, `rbf` or `laplace`.
    """

    _task = "anomaly"

    def __init__(
        self,
        *,
        kernel: str = "auto",
        false_positive_rate: float = 0.01,
        categorical_features: Sequence[str | int] | None = None,
        cv: Any = 5,
        effort: float = 1.0,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.false_positive_rate = false_positive_rate
        self.categorical_features = categorical_features
        self.cv = cv
        self.effort = effort
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune and fit on the normal rows `X`. `y` is ignored, and the rest is as in `AutoSVC`."""
        self._fit(X, None, sample_weight, groups)
        return self

    @property
    def fit_predict(self) -> NoReturn:
        """Unavailable, as in `LocalOutlierFactor(novelty=True)`: training rows score as normal."""
        raise AttributeError("AutoOneClassSVM has no fit_predict. Call predict on new rows.")

    @property
    def offset_(self) -> float:
        """The threshold on `score_samples`."""
        return -self._output.threshold

    def score_samples(self, X: Any) -> Array:
        """Return the negative of the command's anomaly `score`, so that higher is more normal."""
        return -self._compute_decision_values(X)[:, 0]

    def decision_function(self, X: Any) -> Array:
        """Return `score_samples` minus `offset_`, which is negative for an anomaly."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        """Return -1 for an anomaly, and 1 for a normal row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def predict_p_value(self, X: Any) -> Array:
        """Return each row's conformal p-value under the hypothesis that it is normal."""
        values = self._compute_decision_values(X)
        return self._output.to_columns(values, self.model_.schema.classes)["p_value"]

    def explain(self, X: Any) -> shap.Explanation:
        """Return the SHAP values of `score_samples`: (n_samples, columns that the model uses)."""
        explanation = super().explain(X)
        explanation.values, explanation.base_values = -explanation.values, -explanation.base_values
        return explanation

    @property
    def _output(self) -> AnomalyOutput:
        return cast(AnomalyOutput, self.model_.output)

    def _get_task_settings(self) -> dict[str, Any]:
        return {"decision": {"rate": self.false_positive_rate}}


def _check_target(y: Any, estimator: BaseAutoSVM, dtype: type | None = None) -> Array:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    y = column_or_1d(y, dtype=dtype, warn=True)
    assert_all_finite(y, input_name="y")
    return y


ESTIMATOR_BY_TASK: dict[str, type[BaseAutoSVM]] = {
    estimator._task: estimator for estimator in (AutoSVC, AutoSVR, AutoOneClassSVM)
}

"""Regression as a `Task`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
lazy from sklearn.ensemble import HistGradientBoostingRegressor

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.evaluate import GRADIENT_BOOSTING, LINEAR_SVM, UNTUNED_SVM
from pipeline.artifacts.stage_writer import StageWriter
from pipeline.config.schema import Settings
from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import Schema
from pipeline.data.target import Target
from pipeline.data.target_parser import TargetParser
from pipeline.kernels.kernel import Kernel
from pipeline.metrics.dummy import predict_constant
from pipeline.metrics.predictions import Predictions
from pipeline.metrics.registry import METRICS
from pipeline.metrics.regression import RegressionPredictions
from pipeline.splitting.train_test_split import TrainTestSplit
from pipeline.svm.fit import SVMProblem
from pipeline.svm.losses import Loss
from pipeline.tasks.base import FoldDiagnostics, TaskParams
from pipeline.tasks.regression.output import RegressionOutput
from pipeline.tasks.regression.target import NumericTargetParser
from pipeline.utils.arrays import Array, Matrix, bin_by_quantile, compute_robust_scale

_ABSOLUTE_LOSS = "epsilon_insensitive"
_SQUARED_LOSS = "squared_epsilon_insensitive"
_SKLEARN_EPSILON = 0.1  # The default of tune=grid, unless the tube would hold most rows:
_MAX_EPSILON_RATIO = 0.5  # then, beyond this fraction of the target's standard deviation.
_EPSILON_RATIO = 0.01  # Of that deviation. It is below the noise of nearly any measured target.
_MAX_COVERAGE_BINS = 10
_ROWS_PER_COVERAGE_BIN = 50  # These estimate a coverage of 90% to about four points.


@dataclass(frozen=True)
class RegressionTask:
    """The methods are documented in `Task`. C and epsilon have scikit-learn's meaning."""

    name: ClassVar[str] = "regression"
    check_names: ClassVar[tuple[str, ...]] = (
        *("giveaway", "trend", "collapsed_kernel", "test_far_from_cv", "interval_coverage"),
        *("not_converged", "overfitting", "too_smooth", "on_edge", "outliers", "skewed_target"),
        "more_data",
    )
    figure_names: ClassVar[tuple[str, ...]] = (
        *("heatmap", "tradeoffs", "learning_curve", "periods", "learned_columns"),
        *("predicted_actual", "residuals", "coverage", "importance", "beeswarm", "clusters"),
        "partial_dependence",
    )
    report_title: ClassVar[str] = "Predicting “{target}” from {data}"
    output_name: ClassVar[str] = "prediction of {name!r}"
    target_parser: ClassVar[TargetParser] = NumericTargetParser()
    analyses: ClassVar[tuple[Artifact, ...]] = ()
    dummy_name: ClassVar[str] = "constant"
    baseline_names: ClassVar[tuple[str, ...]] = (UNTUNED_SVM, LINEAR_SVM, GRADIENT_BOOSTING)
    threshold_objective: ClassVar[None] = None
    needs_full_size_calibration: ClassVar[bool] = True

    metric: str = "rmse"
    coverage: float = 0.9

    @classmethod
    def from_settings(cls, settings: Settings, schema: Schema) -> Self:
        return cls(settings.metric, settings.model.coverage)

    @staticmethod
    def prepare_split(split: TrainTestSplit, settings: Settings) -> TrainTestSplit:
        return split

    def get_search_axes(self, settings: Settings, target: Target) -> dict[str, list[Any]]:
        scale = compute_robust_scale(target.values)
        epsilon = float(f"{_EPSILON_RATIO * scale:.1g}")
        if settings.tune.strategy == "grid" and _MAX_EPSILON_RATIO * scale > _SKLEARN_EPSILON:
            epsilon = _SKLEARN_EPSILON
        loss: str = settings.model.loss
        if loss == "auto":
            # The absolute loss is that of scikit-learn's SVR, and the one that estimates a median.
            is_absolute = settings.tune.strategy == "grid" or settings.metric == "mae"
            loss = _ABSOLUTE_LOSS if is_absolute else _SQUARED_LOSS
        return {"epsilon": settings.tune.epsilon or [epsilon], "loss": [loss]}

    def build_problem(
        self, X: Matrix, target: Target, kernel: Kernel, params: TaskParams
    ) -> SVMProblem:
        weights = np.ones(len(target)) if target.sample_weight is None else target.sample_weight
        loss = Loss(_ABSOLUTE_LOSS if params.loss == "auto" else params.loss, params.epsilon or 0.0)
        return SVMProblem(X, target.values, weights, kernel, loss=loss, standardizes_target=True)

    def compute_class_weights(self, weighting: str, target: Target) -> Array:
        return np.ones(target.strata.max() + 1)

    def predict(self, decision_values: Array, target: Target, params: TaskParams) -> Predictions:
        y_pred = decision_values[:, 0].astype(float)
        return RegressionPredictions(target.values, y_pred, sample_weight=target.sample_weight)

    def predict_dummy(
        self, train_target: Target, predictions: RegressionPredictions
    ) -> Predictions:
        y_train, sample_weight = train_target.values, train_target.sample_weight
        return predict_constant(predictions, y_train, sample_weight, self.metric)

    def diagnose(
        self, predictions: Sequence[Predictions], sample_weight: Array | None
    ) -> list[FoldDiagnostics]:
        return [FoldDiagnostics(recalls=(), is_constant=False)] * len(predictions)

    def fit_output_layer(
        self, decision_values: Array, data: LabeledData, params: TaskParams
    ) -> RegressionOutput:
        y_pred = decision_values[:, 0].astype(float)
        return RegressionOutput.fit(y_pred, data.target, data.features, self.coverage)

    def predict_with_boosting(
        self,
        options: dict[str, Any],
        training: tuple[Array, Target],
        validation: tuple[Array, Target],
        params: TaskParams,
    ) -> Predictions:
        (X_train, train_target), (X, target) = training, validation
        loss = "absolute_error" if self.metric == "mae" else "squared_error"
        estimator = HistGradientBoostingRegressor(loss, **options)
        estimator.fit(X_train, train_target.values, train_target.sample_weight)
        return self.predict(estimator.predict(X)[:, None], target, params)

    def write_holdout_tables(
        self,
        predictions: RegressionPredictions,
        probabilities: Array,
        classes: list[str],
        writer: StageWriter,
    ) -> None:
        row_count = len(predictions.y_true)
        bin_count = int(np.clip(row_count // _ROWS_PER_COVERAGE_BIN, 1, _MAX_COVERAGE_BINS))
        bins = map(predictions.take, bin_by_quantile(predictions.y_pred, bin_count))
        writer.write(Artifact.COVERAGE, pd.DataFrame(map(_summarize_bin, bins)))

    def describe_metrics(self, scores: dict[str, float]) -> str:
        other = "rmse" if self.metric == "r2" else "r2"
        return (
            f"The {METRICS[other].display_name} is {METRICS[other].format(scores[other])}, and the "
            f"{100 * self.coverage:g}% prediction intervals cover "
            f"{scores['interval_coverage']:.1%} "
            "of these rows."
        )


def _summarize_bin(predictions: RegressionPredictions) -> dict[str, float]:
    assert predictions.y_high is not None
    weights = predictions.sample_weight
    return {
        "start": predictions.y_pred.min(),
        "end": predictions.y_pred.max(),
        "rows": len(predictions.y_true),
        "coverage": np.average(predictions.is_covered, weights=weights),
        "mean_width": np.average(predictions.y_high - predictions.y_low, weights=weights),
        "rmse": predictions.score("rmse"),
    }

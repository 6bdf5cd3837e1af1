"""All the metrics of some predictions, with their confidence intervals."""

from dataclasses import dataclass

import numpy as np

from pipeline.metrics.classification import ClassificationPredictions
from pipeline.metrics.confidence_intervals import compute_intervals, compute_mean_interval
from pipeline.metrics.formulas import POSITIVE_CLASS
from pipeline.metrics.predictions import Predictions
from pipeline.metrics.probabilities import compute_calibration_error, compute_log_loss
from pipeline.metrics.regression import RegressionPredictions
from pipeline.metrics.thresholds import ThresholdCurve
from pipeline.utils.arrays import Array

_NEED_TWO_CLASSES = ("balanced_accuracy", "f1_macro", "mcc")  # On one, they mean something else.


@dataclass(frozen=True)
class MetricSummary:
    """Values by metric name. Log loss, calibration error and KS have no interval."""

    scores: dict[str, float]
    intervals: dict[str, list[float]]  # [low, high], at 95%.


def compute_all_scores(
    predictions: Predictions,
    probabilities: Array,
    misclassification_costs: Array | None = None,
) -> dict[str, float]:
    """Return every metric that applies. `cost` is the mean misclassification cost of a row."""
    y_true, weights = predictions.y_true, predictions.sample_weight
    scores = {name: predictions.score(name) for name in predictions.metric_names}
    if isinstance(predictions, RegressionPredictions):
        coverage = np.average(predictions.is_covered, weights=weights)
        return scores | {"interval_coverage": float(coverage)}
    if not np.ptp(y_true):
        scores |= dict.fromkeys(_NEED_TWO_CLASSES, np.nan)
    if probabilities.size:
        scores["log_loss"] = compute_log_loss(probabilities, y_true, weights)
        scores["calibration_error"] = compute_calibration_error(probabilities, y_true, weights)
    else:  # An anomaly detector, whose threshold controls this rate.
        scores["false_positive_rate"] = predictions.score("false_positive_rate")
    if predictions.class_count == 2:
        scores["rate"] = float(np.average(predictions.y_pred == POSITIVE_CLASS, weights=weights))
        scores["ks"] = ThresholdCurve.from_scores(
            predictions.y_score[:, POSITIVE_CLASS], y_true, weights
        ).ks
        scores["gini"] = _to_gini(scores["roc_auc"])
    if misclassification_costs is not None:
        row_costs = _compute_row_costs(predictions, misclassification_costs)
        scores["cost"] = float(np.average(row_costs, weights=weights))
    return scores


def summarize_predictions(
    predictions: Predictions,
    probabilities: Array,
    groups: Array,
    seed: int,
    misclassification_costs: Array | None = None,
) -> MetricSummary:
    """Return all scores and intervals. Rows that share a value in `groups` are dependent."""
    intervals = compute_intervals(predictions, groups, seed)
    if isinstance(predictions, RegressionPredictions):
        is_covered = predictions.is_covered
        intervals["interval_coverage"] = compute_mean_interval(
            is_covered, groups, seed, 1, predictions.sample_weight
        )
        return MetricSummary(compute_all_scores(predictions, probabilities), intervals)
    if not probabilities.size:
        intervals |= compute_intervals(predictions, groups, seed, only="false_positive_rate")
    if not np.ptp(predictions.y_true):
        intervals |= {name: [np.nan, np.nan] for name in _NEED_TWO_CLASSES}
    if predictions.class_count == 2:
        is_positive = predictions.y_pred == POSITIVE_CLASS
        intervals["rate"] = compute_mean_interval(
            is_positive, groups, seed, 1, predictions.sample_weight
        )
        intervals["gini"] = list(map(_to_gini, intervals["roc_auc"]))
    if misclassification_costs is not None:
        row_costs = _compute_row_costs(predictions, misclassification_costs)
        maximum = misclassification_costs.max()
        intervals["cost"] = compute_mean_interval(
            row_costs, groups, seed, maximum, predictions.sample_weight
        )
    scores = compute_all_scores(predictions, probabilities, misclassification_costs)
    return MetricSummary(scores, intervals)


def _to_gini(roc_auc: float) -> float:
    return 2 * roc_auc - 1


def _compute_row_costs(predictions: ClassificationPredictions, class_costs: Array) -> Array:
    return np.where(predictions.y_pred == predictions.y_true, 0, class_costs[predictions.y_true])

"""The scores of baselines that ignore the features."""

from dataclasses import replace

import numpy as np

from pipeline.metrics.classification import ClassificationPredictions
from pipeline.metrics.predictions import Predictions
from pipeline.metrics.registry import METRICS
from pipeline.metrics.regression import RegressionPredictions
from pipeline.utils.arrays import Array


def predict_majority_class(
    predictions: ClassificationPredictions, y_train: Array, train_weight: Array | None = None
) -> ClassificationPredictions:
    """Predict the majority class of `y_train` for the rows of `predictions`."""
    y_pred = np.full_like(predictions.y_true, np.bincount(y_train, train_weight).argmax())
    return replace(predictions, y_pred=y_pred, y_score=np.zeros_like(predictions.y_score))


def predict_constant(
    predictions: RegressionPredictions, y_train: Array, sample_weight: Array | None, metric: str
) -> RegressionPredictions:
    """Predict the median of `y_train` if `metric` is MAE, and else its mean."""
    constant = np.average(y_train, weights=sample_weight)
    if metric == "mae":
        constant = np.quantile(y_train, 0.5, method="inverted_cdf", weights=sample_weight)
    return replace(predictions, y_pred=np.full(len(predictions.y_true), constant))


def compute_dummy_score(predictions: Predictions, metric: str) -> float:
    """Return the best score of a constant prediction or, for classes, of shuffled predictions."""
    if isinstance(predictions, RegressionPredictions):
        y_true, sample_weight = predictions.y_true, predictions.sample_weight
        return predict_constant(predictions, y_true, sample_weight, metric).score(metric)
    majority = predict_majority_class(predictions, predictions.y_true, predictions.sample_weight)
    majority_score = majority.score(metric)
    formula = METRICS[metric].label_formula
    if formula is None:
        return majority_score
    counts = predictions.count_confusion()
    expected_correct = counts.actual * counts.predicted / counts.actual.sum()
    return max(majority_score, float(formula(replace(counts, correct=expected_correct))))


def compute_constant_prediction_costs(
    y_true: Array, misclassification_costs: Array, sample_weight: Array | None = None
) -> Array:
    """Return, for each class, the total cost of predicting it for every row, of mean weight 1."""
    weights = None if sample_weight is None else sample_weight / sample_weight.mean()
    class_sizes = np.bincount(y_true, weights, len(misclassification_costs))
    class_costs = misclassification_costs * class_sizes
    return class_costs.sum() - class_costs

"""Standard errors of metrics by the delta method, which needs no resampling.

Each class gets one pseudo-observation that is partly correct and partly incorrect.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pipeline.metrics import formulas
from pipeline.metrics.bootstrap import (
    make_correct_pseudo_observations,
    make_incorrect_pseudo_observations,
)
from pipeline.metrics.classification import ClassificationPredictions, stack_confusion_matrices
from pipeline.metrics.formulas import ConfusionCounts, RankedCounts
from pipeline.metrics.registry import METRICS
from pipeline.metrics.sample_weights import scale_to_effective_size
from pipeline.utils.arrays import Array

_FINITE_DIFFERENCE_STEP = 1e-4  # Small beside one row, and large beside the rounding of a million.


def compute_standard_errors(
    predictions: Sequence[Any],
    metric: str,
    sample_weight: Array | None = None,
) -> list[float]:
    """Return each model's standard error on the same independent rows; NaN where the score is."""
    if METRICS[metric].error_formula:
        return [part.compute_standard_error(metric, sample_weight) for part in predictions]
    if sample_weight is None:
        sample_weight = predictions[0].sample_weight
    if sample_weight is not None:
        sample_weight = scale_to_effective_size(sample_weight)
    if formula := METRICS[metric].label_formula:
        is_macro_average = METRICS[metric].is_macro_average
        variances = _compute_label_variances(predictions, formula, is_macro_average, sample_weight)
        return np.sqrt(variances).tolist()
    return [math.sqrt(_compute_rank_variance(part, metric, sample_weight)) for part in predictions]


def compute_cell_influence(matrix: Array, formula: Callable[[ConfusionCounts], Array]) -> Array:
    """Return a label metric's derivative by each cell of a confusion matrix.

    The matrix may have a last axis of models.
    """
    counts = ConfusionCounts.from_confusion_matrix(matrix)
    class_count = len(matrix)
    model_axes = (1 for _ in matrix.shape[2:])
    stacked = np.stack([counts.correct, counts.actual, counts.predicted])
    # Along a new last axis, each of the counts is perturbed in turn.
    steps = _FINITE_DIFFERENCE_STEP * np.eye(3 * class_count).reshape(
        3, class_count, *model_axes, -1
    )
    changes = formula(ConfusionCounts(*(stacked[..., None] + steps))) - formula(counts)[..., None]
    by_correct, by_actual, by_predicted = (changes.T / _FINITE_DIFFERENCE_STEP).reshape(
        stacked.shape
    )
    influence = by_actual[:, None] + by_predicted
    influence[np.diag_indices(class_count)] += by_correct
    return influence


def compute_row_influence(
    predictions: ClassificationPredictions, metric: str, sample_weight: Array
) -> Array:
    """Return a ranking metric's derivative by each row's weight."""
    differentiate = _compute_roc_influence if metric == "roc_auc" else _compute_precision_influence
    labels = np.intersect1d(predictions.ranked_classes, predictions.y_true)
    total = np.zeros(len(sample_weight))
    for label in labels:
        influence = differentiate(predictions.count_by_rank(label, sample_weight))
        bins = predictions.rank_bins[label]
        is_positive = predictions.y_true == label
        total += np.where(is_positive, influence.positives[bins], influence.negatives[bins])
    return total / len(labels)


def _compute_label_variances(
    predictions: Sequence[ClassificationPredictions],
    formula: Callable[[ConfusionCounts], Array],
    is_macro_average: bool,
    sample_weight: Array | None,
) -> Array:
    matrices = stack_confusion_matrices(predictions, sample_weight)
    correct = make_correct_pseudo_observations(predictions[0]).compute_confusion_matrix()
    incorrect = make_incorrect_pseudo_observations(predictions[0]).compute_confusion_matrix()
    pseudo = (correct + incorrect) / 2
    if not is_macro_average:
        pseudo *= min(1, 2 / pseudo.sum())  # Two rows in total, or many classes would dominate.
    cells = matrices + pseudo[..., None]
    by_class = (cells * compute_cell_influence(cells, formula) ** 2).sum(axis=1)
    variances = _sum_class_variances(by_class, matrices[..., 0].sum(axis=1), pseudo.sum(axis=1))
    is_undefined = np.isnan(formula(ConfusionCounts.from_confusion_matrix(matrices)))
    return np.where(is_undefined, np.nan, variances)


def _compute_rank_variance(
    predictions: ClassificationPredictions, metric: str, sample_weight: Array | None
) -> float:
    score = predictions.score(metric, sample_weight)
    if math.isnan(score):
        return math.nan
    if sample_weight is None:
        sample_weight = np.ones(len(predictions.y_true))
    correct = make_correct_pseudo_observations(predictions)
    incorrect = make_incorrect_pseudo_observations(predictions)
    class_sizes = np.bincount(predictions.y_true, sample_weight, predictions.class_count)
    present_sizes = class_sizes[correct.y_true]
    # The last rank is far rarer than a wrong label, so it gets only the weight the score lacks.
    correct_weight = (present_sizes * score + 0.5) / (present_sizes + 1)
    padded = ClassificationPredictions.concatenate([predictions, correct, incorrect])
    weights = np.concatenate([sample_weight, correct_weight, 1 - correct_weight])
    influence = compute_row_influence(padded, metric, weights)
    by_class = np.bincount(padded.y_true, weights * influence**2, predictions.class_count)
    return float(_sum_class_variances(by_class, class_sizes, np.minimum(class_sizes, 1)))


def _sum_class_variances(variances: Array, class_sizes: Array, pseudo_sizes: Array) -> Array:
    """Rescale to the real sample size: pseudo-observations add variance, but no information."""
    return ((class_sizes + pseudo_sizes) / np.maximum(class_sizes, 1)) @ variances


def _compute_roc_influence(counts: RankedCounts) -> RankedCounts:
    """Return DeLong's placement values minus their mean."""
    area = formulas.compute_roc_auc(counts)
    positive_total = counts.positives.sum()
    negative_total = counts.negatives.sum()
    negatives_below = 1 - (counts.negatives.cumsum() - counts.negatives / 2) / negative_total
    positives_above = (counts.positives.cumsum() - counts.positives / 2) / positive_total
    return RankedCounts(
        (negatives_below - area) / positive_total, (positives_above - area) / negative_total
    )


def _compute_precision_influence(counts: RankedCounts) -> RankedCounts:
    """A row changes the precision of every positive at or below it; a positive adds its own."""
    area = formulas.compute_average_precision(counts)
    true_positives = counts.positives.cumsum()
    predicted = true_positives + counts.negatives.cumsum()
    predicted[predicted == 0] = 1  # Bins above the first row, which contribute nothing.
    precision = true_positives / predicted
    gain = (counts.positives * (1 - precision) / predicted)[::-1].cumsum()[::-1]
    loss = (counts.positives * precision / predicted)[::-1].cumsum()[::-1]
    return RankedCounts((precision - area + gain) / true_positives[-1], -loss / true_positives[-1])

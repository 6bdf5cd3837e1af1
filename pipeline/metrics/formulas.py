"""Classification metrics as formulas of counts, defined as in scikit-learn.

Counts may be weighted, and may have a last axis of bootstrap draws or of models. The result then
has that axis too, which is why scikit-learn's own functions are not used.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.utils.arrays import Array

POSITIVE_CLASS = 1  # Of two classes, the index of the one that precision and recall refer to.


@dataclass(frozen=True)
class ConfusionCounts:
    """A confusion matrix's diagonal, row sums and column sums, each of shape (classes, ...)."""

    correct: Array
    actual: Array
    predicted: Array

    @classmethod
    def from_confusion_matrix(cls, matrix: Array) -> ConfusionCounts:
        """Reduce a matrix of shape (actual class, predicted class, ...)."""
        return cls(matrix.diagonal().T, matrix.sum(axis=1), matrix.sum(axis=0))

    def __add__(self, other: ConfusionCounts) -> ConfusionCounts:
        return ConfusionCounts(
            self.correct + other.correct,
            self.actual + other.actual,
            self.predicted + other.predicted,
        )


@dataclass(frozen=True)
class RankedCounts:
    """The rows of one class and of the rest, in each bin of descending score: (bins, ...)."""

    positives: Array
    negatives: Array


def divide_or_nan(numerator: Array, denominator: Array) -> Array:
    """Divide elementwise, with NaN where `denominator` is not positive."""
    quotient = np.full(np.shape(numerator), np.nan)
    return np.divide(numerator, denominator, out=quotient, where=denominator > 0)


def compute_macro_average(values: Array) -> Array:
    """Average over the first axis, which is the class, ignoring NaN."""
    is_defined = ~np.isnan(values)
    return divide_or_nan(np.where(is_defined, values, 0).sum(axis=0), is_defined.sum(axis=0))


def compute_accuracy(counts: ConfusionCounts) -> Array:
    return divide_or_nan(counts.correct.sum(axis=0), counts.actual.sum(axis=0))


def compute_recalls(counts: ConfusionCounts) -> Array:
    return divide_or_nan(counts.correct, counts.actual)


def compute_precisions(counts: ConfusionCounts) -> Array:
    return divide_or_nan(counts.correct, counts.predicted)


def compute_f1_scores(counts: ConfusionCounts) -> Array:
    return divide_or_nan(2 * counts.correct, counts.actual + counts.predicted)


def compute_mcc(counts: ConfusionCounts) -> Array:
    """Return the Matthews correlation, which is 0 if the labels or the predictions are constant."""
    actual, predicted = counts.actual, counts.predicted
    total = actual.sum(axis=0)
    covariance = counts.correct.sum(axis=0) * total - (actual * predicted).sum(axis=0)
    actual_variance = (actual * (total - actual)).sum(axis=0)
    predicted_variance = (predicted * (predicted.sum(axis=0) - predicted)).sum(axis=0)
    scale = np.sqrt(actual_variance * predicted_variance)
    return np.where(scale > 0, divide_or_nan(covariance, scale), 0.0)


def compute_roc_auc(counts: RankedCounts) -> Array:
    """Return the probability that a positive outranks a negative. A tie counts half."""
    negative_total = counts.negatives.sum(axis=0)
    negatives_below = negative_total - counts.negatives.cumsum(axis=0) + counts.negatives / 2
    pair_count = counts.positives.sum(axis=0) * negative_total
    return divide_or_nan((counts.positives * negatives_below).sum(axis=0), pair_count)


def compute_unweighted_roc_auc(positive_scores: Array, negative_scores: Array) -> float:
    """Return `compute_roc_auc` directly from the scores, which is faster than binning them."""
    pair_count = len(positive_scores) * len(negative_scores)
    if not pair_count:
        return np.nan
    positives = np.sort(positive_scores)  # Sorted queries are searched faster.
    negatives = np.sort(negative_scores)
    doubled = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return int(doubled.sum()) / (2 * pair_count)


def compute_average_precision(counts: RankedCounts, excluded_positives: float = 0) -> Array:
    """Return the mean precision at each positive's rank, not counting `excluded_positives`."""
    true_positives = np.maximum(counts.positives.cumsum(axis=0) - excluded_positives, 0)
    predicted = true_positives + counts.negatives.cumsum(axis=0)
    precision = np.divide(
        true_positives, predicted, out=np.ones(predicted.shape), where=predicted > 0
    )
    area = divide_or_nan((counts.positives * precision).sum(axis=0), counts.positives.sum(axis=0))
    return np.where(counts.negatives.any(axis=0), area, np.nan)


class ErrorSums(NamedTuple):
    """Weighted sums over a regression's rows. Each is a scalar, or has an axis of draws."""

    weight: Array
    squared_error: Array
    absolute_error: Array
    target: Array
    squared_target: Array


def compute_r2(sums: ErrorSums) -> Array:
    """Return the coefficient of determination; NaN if the target is constant."""
    total = sums.squared_target - sums.target**2 / sums.weight
    return 1 - sums.squared_error / np.where(total > 0, total, np.nan)

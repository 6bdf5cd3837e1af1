"""A classifier's predictions on labeled rows, and their scores."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pipeline.metrics import formulas
from pipeline.metrics.formulas import POSITIVE_CLASS, ConfusionCounts, RankedCounts
from pipeline.metrics.registry import METRICS
from pipeline.utils.arrays import Array

_METRIC_NAMES = ("accuracy", "balanced_accuracy", "f1_macro", "mcc", "roc_auc", "average_precision")
_BINARY_METRIC_NAMES = ("precision", "recall", "f1")


@dataclass(frozen=True)
class ClassificationPredictions:
    """True and predicted class indices of shape (rows,), and scores of shape (rows, classes).

    Every metric is weighted by `sample_weight`, unless a method is given other weights.
    """

    y_true: Array
    y_pred: Array
    y_score: Array
    sample_weight: Array | None = None

    @classmethod
    def concatenate(cls, parts: list[ClassificationPredictions]) -> ClassificationPredictions:
        """Return the rows of all `parts`, in order."""
        weights = [part.sample_weight for part in parts if part.sample_weight is not None]
        return cls(
            np.concatenate([part.y_true for part in parts]),
            np.concatenate([part.y_pred for part in parts]),
            np.concatenate([part.y_score for part in parts]),
            np.concatenate(weights) if len(weights) == len(parts) else None,
        )

    def take(self, indices: Array) -> ClassificationPredictions:
        """Return the predictions of these rows."""
        weights = None if self.sample_weight is None else self.sample_weight[indices]
        return ClassificationPredictions(
            self.y_true[indices], self.y_pred[indices], self.y_score[indices], weights
        )

    def get_weights(self, sample_weight: Array | None = None) -> Array | None:
        """Return `sample_weight` if it is given, and else the rows' own weights."""
        return self.sample_weight if sample_weight is None else sample_weight

    @property
    def class_count(self) -> int:
        return self.y_score.shape[1]

    @property
    def row_errors(self) -> Array:
        return (self.y_true != self.y_pred).astype(float)

    def argsort_rows(self) -> Array:
        """Return the order of the rows by class, and then by that class's score."""
        return np.lexsort((self.y_score[np.arange(len(self.y_true)), self.y_true], self.y_true))

    @property
    def metric_names(self) -> tuple[str, ...]:
        """The metrics with a formula that apply to this number of classes."""
        return _METRIC_NAMES + _BINARY_METRIC_NAMES if self.class_count == 2 else _METRIC_NAMES

    @property
    def ranked_classes(self) -> list[int]:
        """The classes that ranking metrics average over: the positive one of two, or else all."""
        return [POSITIVE_CLASS] if self.class_count == 2 else list(range(self.class_count))

    def score(self, name: str, sample_weight: Array | None = None) -> float:
        """Return one of `metric_names`. Absent classes are skipped; NaN if none is left."""
        metric = METRICS[name]
        if metric.label_formula:
            return float(metric.label_formula(self.count_confusion(sample_weight)))
        if name == "roc_auc" and self.get_weights(sample_weight) is None:
            return compute_nanmean(map(self._compute_roc_auc, self.ranked_classes))
        assert metric.ranking_formula
        counts = (self.count_by_rank(label, sample_weight) for label in self.ranked_classes)
        return compute_nanmean(map(float, map(metric.ranking_formula, counts)))

    def _compute_roc_auc(self, label: int) -> float:
        scores = self.y_score[:, label]
        is_positive = self.y_true == label
        return formulas.compute_unweighted_roc_auc(scores[is_positive], scores[~is_positive])

    def compute_confusion_matrix(self, sample_weight: Array | None = None) -> Array:
        """Return the row counts, of shape (actual, predicted). Only given weights are applied."""
        size = self.class_count
        cells = self.y_true * size + self.y_pred
        return np.bincount(cells, sample_weight, size**2).reshape(size, size)

    def compute_recalls(self) -> Array:
        """Return each class's recall; NaN for a class without rows."""
        return formulas.compute_recalls(self.count_confusion())

    def compute_precisions(self) -> Array:
        """Return each class's precision; NaN for a class that was never predicted."""
        return formulas.compute_precisions(self.count_confusion())

    def count_confusion(self, sample_weight: Array | None = None) -> ConfusionCounts:
        """Return the counts of label metrics. `sample_weight` is (rows,) or (rows, draws)."""
        sample_weight = self.get_weights(sample_weight)
        is_correct = self.y_true == self.y_pred
        counts = _sum_by_bin(2 * self.y_true + is_correct, 2 * self.class_count, sample_weight)
        incorrect, correct = counts[0::2], counts[1::2]
        predicted = _sum_by_bin(self.y_pred, self.class_count, sample_weight)
        return ConfusionCounts(correct, correct + incorrect, predicted)

    def count_by_rank(self, label: int, sample_weight: Array | None = None) -> RankedCounts:
        """Return the counts of ranking metrics, for the class `label` against the rest."""
        sample_weight = self.get_weights(sample_weight)
        bins = self.rank_bins[label]
        is_positive = self.y_true == label
        counts = _sum_by_bin(2 * bins + is_positive, 2 * (bins.max(initial=0) + 1), sample_weight)
        return RankedCounts(positives=counts[1::2], negatives=counts[0::2])

    @cached_property
    def rank_bins(self) -> dict[int, Array]:
        """For each ranked class, each row's bin in descending order of score.

        Each distinct score of a positive is a bin, and so is each interval between two of them: no
        metric depends on the order of the negatives within an interval.
        """
        bins = {}
        for label in self.ranked_classes:
            negated = -self.y_score[:, label]
            edges = np.unique(negated[self.y_true == label])
            higher_count = np.searchsorted(edges, negated)
            is_tied = np.append(edges, np.nan)[higher_count] == negated
            bins[label] = 2 * higher_count + is_tied
        return bins


def stack_confusion_matrices(
    predictions: Sequence[ClassificationPredictions], sample_weight: Array | None = None
) -> Array:
    """Return shape (actual class, predicted class, model), so one formula call scores all."""
    matrices = [
        part.compute_confusion_matrix(part.get_weights(sample_weight)) for part in predictions
    ]
    return np.stack(matrices, axis=-1, dtype=float)


def score_predictions(
    predictions: Sequence[Any], name: str, sample_weight: Array | None = None
) -> list[float]:
    """Return the metric `name` for each of several models' predictions on the same rows."""
    if formula := METRICS[name].label_formula:
        matrices = stack_confusion_matrices(predictions, sample_weight)
        return formula(ConfusionCounts.from_confusion_matrix(matrices)).tolist()
    return [part.score(name, sample_weight) for part in predictions]


def compute_nanmean(values: Iterable[float]) -> float:
    """Return the mean of the values that are not NaN, or NaN without a warning if all are."""
    defined = [value for value in values if not math.isnan(value)]
    return float(sum(defined) / len(defined)) if defined else math.nan


def _sum_by_bin(bins: Array, bin_count: int, sample_weight: Array | None) -> Array:
    if sample_weight is None or sample_weight.ndim == 1:
        return np.bincount(bins, sample_weight, bin_count).astype(float)
    row_count = len(bins)
    parts = (np.ones(row_count), bins, np.arange(row_count + 1))
    return sparse.csc_array(parts, (bin_count, row_count)) @ sample_weight

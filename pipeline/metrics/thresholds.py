"""A binary classifier's predicted positives at each threshold of its score."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.metrics.classification import ClassificationPredictions
from pipeline.metrics.formulas import POSITIVE_CLASS, divide_or_nan
from pipeline.metrics.sample_weights import fill_weights, scale_to_effective_size
from pipeline.utils.arrays import Array

# The predicted positive rates in the table: tenths, and finer at the top, where capacity is short.
_TABULATED_RATES = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


@dataclass(frozen=True)
class ThresholdCurve:
    """For each distinct score, from the highest, the counts of rows that score at least that."""

    scores: Array
    true_positives: Array
    predicted_positives: Array

    @classmethod
    def from_scores(
        cls, scores: Array, y_true: Array, sample_weight: Array | None = None
    ) -> ThresholdCurve:
        """Build the curve from scores and class indices. Weighted counts are effective sizes."""
        weights = scale_to_effective_size(fill_weights(sample_weight, len(scores)))
        negated, bins = np.unique(-scores, return_inverse=True)
        true_positives = np.bincount(bins, weights * (y_true == POSITIVE_CLASS)).cumsum()
        return cls(-negated, true_positives, np.bincount(bins, weights).cumsum())

    @property
    def positive_count(self) -> float:
        return float(self.true_positives[-1])

    @property
    def false_positives(self) -> Array:
        return self.predicted_positives - self.true_positives

    @property
    def rate(self) -> Array:
        """The predicted positive rate."""
        return self.predicted_positives / self.predicted_positives[-1]

    @property
    def precision(self) -> Array:
        return self.true_positives / self.predicted_positives

    @property
    def recall(self) -> Array:
        return divide_or_nan(self.true_positives, self.true_positives[-1])

    @property
    def ks(self) -> float:
        """The Kolmogorov-Smirnov statistic of the two classes' scores."""
        false_positive_rate = divide_or_nan(self.false_positives, self.false_positives[-1])
        return float(np.abs(self.recall - false_positive_rate).max())


def build_threshold_table(
    predictions: ClassificationPredictions, probabilities: Array
) -> pd.DataFrame:
    """Tabulate some thresholds of the positive class's probability.

    `chosen` marks the one that gave the predictions. None is marked if no single threshold gives
    them, as when they come from several models.
    """
    scores = probabilities[:, POSITIVE_CLASS]
    curve = ThresholdCurve.from_scores(scores, predictions.y_true, predictions.sample_weight)
    is_positive = predictions.y_pred == POSITIVE_CLASS
    lowest_positive = scores[is_positive].min(initial=np.inf)
    is_separated = lowest_positive > scores[~is_positive].max(initial=-np.inf)
    is_chosen = is_separated & (curve.scores == lowest_positive)
    table = pd.DataFrame(
        {
            "rate": curve.rate,
            "probability": curve.scores,
            "precision": curve.precision,
            "recall": curve.recall,
            "lift": curve.recall / curve.rate,
            "chosen": is_chosen,
        }
    )
    indices = np.union1d(np.searchsorted(curve.rate, _TABULATED_RATES), np.flatnonzero(is_chosen))
    return table.iloc[indices].reset_index(drop=True)

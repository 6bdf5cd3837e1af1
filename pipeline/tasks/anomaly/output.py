"""An anomaly detector's output layer: a conformal p-value and a threshold on the score."""

from dataclasses import dataclass

import numpy as np

from pipeline.data.schema import FeatureTable
from pipeline.metrics.classification import ClassificationPredictions
from pipeline.metrics.sample_weights import fill_weights, scale_to_effective_size
from pipeline.svm.multiclass import MulticlassStrategy
from pipeline.utils.arrays import Array

_STRATEGY = MulticlassStrategy("ovo", 2)


@dataclass(frozen=True)
class AnomalyOutput:
    """Its fields are part of the stored model. The one decision value is the anomaly score.

    Attributes:
        rate: The nominal false positive rate.
        normal_scores: The ascending out-of-fold scores of normal rows.
        p_values: At index i, the p-value of a score above exactly i of `normal_scores`.
    """

    rate: float
    normal_scores: Array
    p_values: Array

    strategy = _STRATEGY
    problem_count = 1
    probability_threshold = None
    misclassification_costs = None

    @classmethod
    def fit(cls, scores: Array, sample_weight: Array | None, rate: float) -> AnomalyOutput:
        """Calibrate on the `scores` of held-out normal rows."""
        order = np.argsort(scores)
        weights = scale_to_effective_size(fill_weights(sample_weight, len(scores)))[order]
        # The new row counts as one more, which makes the p-value valid for any sample size.
        counts = 1 + np.append(weights[::-1].cumsum()[::-1], 0)
        return cls(rate, scores[order], counts / counts[0])

    @property
    def threshold(self) -> float:
        """A higher score has a p-value of at most `rate` or, with few rows, the lowest one."""
        exceeded_count = np.count_nonzero(self.p_values[:-1] > self.rate)
        return float(self.normal_scores[exceeded_count - 1])

    def predict(self, decision_values: Array) -> Array:
        """Return 1 for an anomaly, and 0 for a normal row."""
        return (decision_values[:, 0] > self.threshold).astype(np.int64)

    def predict_proba(self, decision_values: Array) -> Array:
        """Return shape (rows, 0): without labeled anomalies, there is no class probability."""
        return decision_values[:, :0]

    def to_predictions(
        self, decision_values: Array, y_true: Array, features: FeatureTable | None = None
    ) -> ClassificationPredictions:
        """Return the labels and scores beside the true class indices."""
        scores = self.strategy.compute_class_scores(decision_values)
        return ClassificationPredictions(y_true, self.predict(decision_values), scores)

    def to_columns(
        self, decision_values: Array, classes: list[str], features: FeatureTable | None = None
    ) -> dict[str, Array]:
        """Return the columns that `predict` writes."""
        scores = decision_values[:, 0]
        return {
            "prediction": np.array(classes, object)[self.predict(decision_values)],
            "score": scores,
            "p_value": self.p_values[np.searchsorted(self.normal_scores, scores)],
        }

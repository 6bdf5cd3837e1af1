"""A classifier's output layer: from decision values to labels, scores and probabilities."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pipeline.data.schema import FeatureTable
from pipeline.metrics.classification import ClassificationPredictions
from pipeline.metrics.formulas import POSITIVE_CLASS
from pipeline.svm.multiclass import MulticlassStrategy
from pipeline.tasks.classification.calibration import Calibration
from pipeline.tasks.classification.threshold import DecisionRule
from pipeline.utils.arrays import Array

_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)


@dataclass(frozen=True)
class ClassificationOutput:
    """Its fields are part of the stored model. `decision_values` have shape (rows, problems)."""

    class_count: int
    multiclass: str
    calibration: Calibration
    decision: DecisionRule = field(default_factory=DecisionRule)

    @cached_property
    def strategy(self) -> MulticlassStrategy:
        return MulticlassStrategy(self.multiclass, self.class_count)

    @property
    def problem_count(self) -> int:
        return len(self.strategy.signs)

    @property
    def misclassification_costs(self) -> Array | None:
        return self.decision.misclassification_costs

    @property
    def probability_threshold(self) -> float | None:
        """The positive class's probability at the decision threshold. None if multiclass."""
        is_binary = self.class_count == 2
        return self.calibration.get_probability_at(self.decision.threshold) if is_binary else None

    def predict_proba(self, decision_values: Array) -> Array:
        """Return calibrated probabilities of shape (rows, classes)."""
        return self.calibration.predict_proba(self.strategy, decision_values)

    def predict(self, decision_values: Array) -> Array:
        """Return each row's class index. Every interface applies the decision rule here."""
        if self.class_count == 2:
            return self.strategy.predict(decision_values - self.decision.threshold)
        costs = self.decision.misclassification_costs
        if costs is None:
            return self.strategy.predict(decision_values)
        return (self.predict_proba(decision_values) * costs).argmax(axis=1)

    def to_predictions(
        self, decision_values: Array, y_true: Array, features: FeatureTable | None = None
    ) -> ClassificationPredictions:
        """Return the labels and class scores beside the true class indices."""
        scores = self.strategy.compute_class_scores(decision_values)
        return ClassificationPredictions(y_true, self.predict(decision_values), scores)

    def to_columns(
        self, decision_values: Array, classes: list[str], features: FeatureTable | None = None
    ) -> dict[str, Array]:
        """Return the prediction, score and probability columns that `predict` writes."""
        scores = self.strategy.compute_class_scores(decision_values)
        probabilities = self.predict_proba(decision_values)
        columns = {"prediction": cast_labels(classes)[self.predict(decision_values)]}
        if self.class_count == 2:
            columns["score"] = scores[:, POSITIVE_CLASS]
        else:
            columns |= {f"score_{name}": scores[:, index] for index, name in enumerate(classes)}
        return columns | {
            f"probability_{name}": probabilities[:, index] for index, name in enumerate(classes)
        }


def cast_labels(classes: list[str]) -> Array:
    """Return the labels as booleans or integers if those print the same, and else as strings."""
    if set(classes) == {"True", "False"}:
        return np.array(classes) == "True"
    if all(map(_INTEGER.fullmatch, classes)):
        return np.array(classes).astype(np.int64)
    return np.array(classes, object)

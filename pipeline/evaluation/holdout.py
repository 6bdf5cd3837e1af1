"""Predictions and metrics on held-out rows, computed as `predict` computes them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import Schema
from pipeline.metrics.predictions import Predictions, concatenate_predictions
from pipeline.metrics.registry import format_with_interval
from pipeline.metrics.summary import summarize_predictions
from pipeline.model.model import Model
from pipeline.model.prediction import build_prediction_table, iter_batch_slices
from pipeline.preprocessing.feature_selection import select_model_columns
from pipeline.utils.arrays import Array


@dataclass(frozen=True)
class HoldoutPredictions:
    """A model's output for labeled rows that it was not trained on."""

    predictions: Predictions
    probabilities: Array  # (row_count, class_count)
    groups: Array
    table: pd.DataFrame  # The content of predictions.csv.

    @classmethod
    def from_model(
        cls, model: Model, data: LabeledData, schema: Schema, thread_count: int
    ) -> HoldoutPredictions:
        """Predict `data`, which has the columns of `schema` and at least one row."""
        data = select_model_columns(data, schema, model.schema)
        batches = iter_batch_slices(model, len(data))
        return cls.concatenate(
            [_predict_batch(model, data, rows, thread_count) for rows in batches]
        )

    @classmethod
    def concatenate(cls, batches: list[HoldoutPredictions]) -> HoldoutPredictions:
        return cls(
            concatenate_predictions([batch.predictions for batch in batches]),
            np.concatenate([batch.probabilities for batch in batches]),
            np.concatenate([batch.groups for batch in batches]),
            pd.concat([batch.table for batch in batches], ignore_index=True),
        )

    def take(self, indices: Array) -> HoldoutPredictions:
        return HoldoutPredictions(
            self.predictions.take(indices),
            self.probabilities[indices],
            self.groups[indices],
            self.table.iloc[indices],
        )


@dataclass(frozen=True)
class HoldoutResult:
    """The metrics of the test set or of nested cross-validation, with 95% intervals."""

    holdout: HoldoutPredictions
    scores: dict[str, float]
    intervals: dict[str, list[float]]
    is_nested: bool = False

    @classmethod
    def from_predictions(
        cls, holdout: HoldoutPredictions, seed: int, misclassification_costs: Array | None = None
    ) -> HoldoutResult:
        summary = summarize_predictions(
            holdout.predictions,
            holdout.probabilities,
            holdout.groups,
            seed,
            misclassification_costs,
        )
        return cls(holdout, summary.scores, summary.intervals)

    def __len__(self) -> int:
        return len(self.predictions.y_true)

    @property
    def predictions(self) -> Predictions:
        return self.holdout.predictions

    def evaluate_subset(self, indices: Array, seed: int) -> HoldoutResult:
        """Compute the metrics of the rows at `indices`."""
        return HoldoutResult.from_predictions(self.holdout.take(indices), seed)

    def format_score(self, metric: str) -> str:
        """Format the value of `metric` with its interval."""
        return format_with_interval(self.scores[metric], self.intervals[metric], metric)

    def describe_rows(self) -> str:
        """Return a phrase such as "on 80 test rows"."""
        if self.is_nested:
            return f"in nested cross-validation on {len(self):,} rows"
        return f"on {len(self):,} test rows"


def _predict_batch(
    model: Model, data: LabeledData, rows: slice, thread_count: int
) -> HoldoutPredictions:
    features = data.features.take(rows)
    decision_values = model.decision_function(features, thread_count)
    predictions = model.output.to_predictions(decision_values, data.target.values[rows], features)
    predictions = replace(predictions, sample_weight=data.target.take(rows).sample_weight)
    table = build_prediction_table(model, decision_values, features)
    table.insert(0, "row", data.row_numbers[rows])
    table.insert(1, "label", predictions.y_true)
    if model.schema.classes:
        classes = np.array(model.schema.classes, object)
        table = table.assign(
            label=classes[predictions.y_true], prediction=classes[predictions.y_pred]
        )
    probabilities = model.output.predict_proba(decision_values)
    return HoldoutPredictions(predictions, probabilities, data.groups[rows], table)

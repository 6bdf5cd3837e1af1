"""Streaming statistics of production data: histograms and a bounded sample of labeled rows."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.data.normalization import count_unknown_values
from pipeline.data.number_parsing import NumberFormat, infer_numbers
from pipeline.data.schema import FeatureTable, add_column_context
from pipeline.io.column_names import find_column
from pipeline.io.raw_table import RawTable
from pipeline.metrics.predictions import Predictions
from pipeline.model.histogram import Histogram
from pipeline.model.model import Model
from pipeline.model.prediction import iter_batch_slices
from pipeline.model.reference_profile import (
    ReferenceProfile,
    bin_categorical_columns,
    bin_predictions,
    find_training_rows,
)
from pipeline.monitoring.production_target import parse_production_target
from pipeline.preprocessing.preprocessor import Preprocessor
from pipeline.preprocessing.scaling import ColumnStatistics
from pipeline.utils.arrays import Array, Matrix

_MAX_SAMPLE_VALUES = 500_000  # Decision values: all rows of most files, in a few megabytes.
_MIN_SAMPLE_ROWS = 10_000  # Even if many classes give each row a thousand decision values.
_MAX_UNKNOWN_VALUES = 100  # Distinct values counted per column. Identifiers would exhaust memory.


class ReservoirSample:
    """A uniform random sample of the predictions for labeled rows, in random order."""

    def __init__(self, problem_count: int) -> None:
        self.total_count = 0  # Including the rows that were not retained.
        self.predictions: Predictions | None = None
        self.probabilities = np.zeros(0)
        self._capacity = max(_MAX_SAMPLE_VALUES // problem_count, _MIN_SAMPLE_ROWS)
        self._keys = np.zeros(0)
        self._rng = np.random.default_rng(0)

    def add(self, predictions: Predictions, probabilities: Array) -> None:
        """Add labeled rows. `probabilities` has the shape (rows, classes)."""
        self.total_count += len(probabilities)
        keys = np.concatenate([self._keys, self._rng.random(len(probabilities))])
        if self.predictions is not None:
            parts: list[Any] = [self.predictions, predictions]
            predictions = predictions.concatenate(parts)
            probabilities = np.concatenate([self.probabilities, probabilities])
        retained = np.argsort(keys, kind="stable")[: self._capacity]
        self._keys = keys[retained]
        self.predictions = predictions.take(retained)
        self.probabilities = probabilities[retained]


class DriftAccumulator:
    """Accumulates the batches of a file into histograms with the reference profile's bins."""

    def __init__(self, model: Model, reference: ReferenceProfile, threads: int = 1) -> None:
        self.row_count = 0
        self.training_row_count = 0  # These rows are excluded from all other statistics.
        self.histograms: dict[str, Histogram] = {}  # As from `compute_histograms`.
        self.sample = ReservoirSample(model.output.problem_count)
        self.unknown_labels: Counter[str] = Counter()
        self.unknown_categories: dict[str, Counter[str]] = defaultdict(Counter)  # By column.
        self.notes: list[str] = []
        self._model = model
        self._reference = reference
        self._threads = threads

    def add(self, batch: RawTable) -> None:
        """Score `batch`, and add it to the statistics."""
        self.notes += [note for note in batch.notes if note not in self.notes]
        for chunk in iter_batch_slices(self._model, len(batch)):
            self._add_chunk(batch.take(chunk))

    def _add_chunk(self, raw: RawTable) -> None:
        model = self._model
        features, _ = model.schema.parse_features(raw, self.row_count)
        self.row_count += len(features)
        # The reference describes new rows. On its training rows, a model is also too accurate.
        new_rows = np.flatnonzero(~find_training_rows(self._reference, features))
        self.training_row_count += len(features) - len(new_rows)
        if not len(new_rows):
            return
        features = features.take(new_rows)
        decisions = model.decision_function(features, self._threads)
        y, unknown_counts = parse_production_target(model.schema, self._reference, raw)
        _update_bounded(self.unknown_labels, unknown_counts)
        y = y[new_rows]
        y_true = np.nan_to_num(y).astype(model.output.predict(decisions[:1]).dtype)
        predictions = model.output.to_predictions(decisions, y_true, features)
        is_labeled = ~np.isnan(y)
        if (weights := self._parse_weights(raw)) is not None:
            predictions = replace(predictions, sample_weight=weights[new_rows])
            is_labeled &= weights[new_rows] > 0
        if len(labeled := np.flatnonzero(is_labeled)):
            self.sample.add(
                predictions.take(labeled), model.output.predict_proba(decisions[labeled])
            )
        histograms = compute_histograms(self._reference, model.preprocessor, features, predictions)
        for name, previous in self.histograms.items():
            histograms[name] += previous
        self.histograms = histograms
        for name, encoding in model.preprocessor.one_hot_encodings.items():
            categories = encoding.categories + encoding.infrequent_categories
            counts = count_unknown_values(features.categorical[name], categories)
            _update_bounded(self.unknown_categories[name], counts)

    def _parse_weights(self, raw: RawTable) -> Array | None:
        """Return the sample weights, if the file has them. An invalid weight is 0."""
        name = self._reference.weight_column or raw.weight_column
        if not (column := name and find_column(name, raw.cells.column_names)):
            return None
        with add_column_context(column):
            parsed, _ = infer_numbers(
                raw.cells[column], NumberFormat(self._model.schema.decimal_separator)
            )
        return np.nan_to_num(parsed.values.astype(float), posinf=0)


def _update_bounded(counter: Counter[str], counts: dict[str, int]) -> None:
    for value, count in counts.items():
        if value in counter or len(counter) < _MAX_UNKNOWN_VALUES:
            counter[value] += count


def compute_histograms(
    reference: ReferenceProfile,
    preprocessor: Preprocessor,
    features: FeatureTable,
    predictions: Predictions,
) -> dict[str, Histogram]:
    """Bin `features` and `predictions` like `reference`, under the names of its fields."""
    out_of_range_counts = _count_out_of_range(features.numeric, preprocessor.statistics)
    categorical, unknown_counts = bin_categorical_columns(preprocessor, features)
    histograms = {
        "numeric": Histogram.from_values(
            features.numeric, reference.numeric.histogram.edges, out_of_range_counts
        ),
        "categorical": Histogram.from_values(
            categorical, reference.categorical.histogram.edges, unknown_counts
        ),
    }
    if reference.predictions:
        outputs = bin_predictions(predictions.y_score, predictions.y_pred)
        edges = reference.predictions.histogram.edges
        histograms["predictions"] = Histogram.from_values(outputs, edges, np.zeros(2))
    return histograms


def _count_out_of_range(X: Matrix, statistics: ColumnStatistics) -> Array:
    """Count each column's values that lie outside its training range."""
    low, high = statistics.minimum, statistics.maximum
    if isinstance(X, np.ndarray):
        return (np.less(X, low) | np.greater(X, high)).sum(axis=0)
    is_outside = (X.data < low[X.indices]) | (X.data > high[X.indices])
    return np.bincount(X.indices, is_outside, X.shape[1])

"""A reference profile for a format 1 model, derived from its scaling and encoding statistics."""

import math
from dataclasses import replace

import numpy as np

from pipeline.artifacts.records.evaluate import MetricIntervals, MetricValues
from pipeline.artifacts.records.run import TuningResult
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.model.histogram import Histogram, compute_decile_edges
from pipeline.model.reference_profile import (
    CATEGORY_BIN_EDGES,
    EXPECTED_OUT_OF_RANGE_COUNT,
    HoldoutMetrics,
    ReferenceHistogram,
    ReferenceProfile,
)
from pipeline.preprocessing.preprocessor import Preprocessor
from pipeline.utils.arrays import Array

FALLBACK_NOTE = (
    "This model stores no missing fractions, category frequencies or decision values, so drift is "
    "measured only for numeric columns, and approximately. Retrain it to monitor the rest."
)


def build_fallback_reference(
    preprocessor: Preprocessor, run: RunDirectory | None
) -> ReferenceProfile:
    """Use the stored quantiles as a sample of the rows, and the test metrics of `run`, if any."""
    reference = ReferenceProfile(
        _build_numeric_histogram(preprocessor),
        _build_categorical_histogram(preprocessor),
        None,
        None,
    )
    if run is None or not (intervals := run.load_optional(MetricIntervals)):
        return reference
    data = run.read_settings().data
    metrics = HoldoutMetrics(
        run.load(TuningResult).metric, run.load(MetricValues).root, intervals.root
    )
    return replace(
        reference, holdout_metrics=metrics, relabel=data.relabel, drop_classes=data.drop_classes
    )


def _build_numeric_histogram(preprocessor: Preprocessor) -> ReferenceHistogram:
    quantiles = preprocessor.statistics.quantiles
    column_count = quantiles.shape[1]
    if not len(quantiles):  # Sparse data has none.
        return _build_unbinned_histogram(0, np.full(column_count, np.nan))
    out_of_range_counts = np.full(column_count, EXPECTED_OUT_OF_RANGE_COUNT)
    histogram = Histogram.from_values(
        quantiles, compute_decile_edges(quantiles), out_of_range_counts
    )
    return ReferenceHistogram(replace(histogram, row_count=math.nan), np.ones(column_count))


def _build_categorical_histogram(preprocessor: Preprocessor) -> ReferenceHistogram:
    """Expect no unknown category in a column that had no infrequent one."""
    encodings = preprocessor.one_hot_encodings.values()
    unknown_counts = [math.nan if encoding.infrequent_categories else 0 for encoding in encodings]
    unknown_counts += [math.nan] * len(preprocessor.vocabularies)
    return _build_unbinned_histogram(
        len(preprocessor.statistics.quantiles), np.array(unknown_counts, float)
    )


def _build_unbinned_histogram(row_count: int, unknown_counts: Array) -> ReferenceHistogram:
    column_count = len(unknown_counts)
    edges = np.tile(CATEGORY_BIN_EDGES, (column_count, 1))
    histogram = replace(
        Histogram.from_values(np.full((1, column_count), np.nan), edges, unknown_counts),
        row_count=math.nan,
        counts_above=np.full(edges.shape, np.nan),
        non_missing_counts=np.full(column_count, row_count),
    )
    return ReferenceHistogram(histogram, np.ones(column_count))

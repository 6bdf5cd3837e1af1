"""The `monitor` command's analysis of a file of production data."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.artifacts.run_directory import RunDirectory
from pipeline.explanation.explainer import Explainer
from pipeline.io.raw_table import RawTable
from pipeline.metrics.formulas import divide_or_nan
from pipeline.model.model import Model
from pipeline.monitoring.accumulator import DriftAccumulator
from pipeline.monitoring.drift import ColumnDrift, compute_column_drift
from pipeline.monitoring.fallback_reference import FALLBACK_NOTE, build_fallback_reference
from pipeline.monitoring.performance import PerformanceComparison, compare_performance
from pipeline.utils.arrays import get_evenly_spaced_indices
from pipeline.utils.errors import format_names

_IMPORTANCE_WORK = 5e8  # Estimated nanoseconds.
_MIN_IMPORTANCE_ROWS = 4  # With fewer, one or two rows would determine the column order.
_MIN_DRIFT_ROWS = 100  # They reveal a shift of half a standard deviation three times in four.
# By the keys of `output_drift`. The decision value of a numeric target is its prediction.
_CLASS_OUTPUT_TITLES = {"score": "decision value", "prediction": "predicted class"}
_NUMERIC_OUTPUT_TITLES = {"score": "prediction"}
_MIN_UNKNOWN_LABEL_FRACTION = 0.01  # Fewer are typos, or a class too rare to occur in training.


@dataclass(frozen=True)
class MonitoringResult:
    """The drift and the performance of one file."""

    row_count: int
    training_row_count: int  # Of those, the excluded rows that the model was trained on.
    columns: list[ColumnDrift]  # By descending feature importance.
    outputs: list[ColumnDrift]  # Empty if the model did not record its outputs.
    output_titles: dict[str, str]
    importance: dict[str, float]  # By column. It sums to 1.
    unknown_categories: dict[str, list[str]]  # By column, in descending frequency.
    performance: PerformanceComparison
    alerts: list[str]
    notes: list[str]

    @property
    def is_inconclusive(self) -> bool:
        """Whether there is no alert, but too few rows to have detected a large change."""
        has_few_rows = self.row_count - self.training_row_count < _MIN_DRIFT_ROWS
        return not self.alerts and (has_few_rows or self.performance.is_underpowered)

    def to_dict(self) -> dict[str, Any]:
        """Return the content of monitor.json."""
        return {
            "rows": self.row_count,
            "training_rows": self.training_row_count,
            "alarms": self.alerts,
            "inconclusive": self.is_inconclusive,
            "notes": self.notes,
            "drift": {drift.name: drift.psi for drift in self.columns if not math.isnan(drift.psi)},
            "output_drift": {drift.name: drift.psi for drift in self.outputs},
            "columns": {
                drift.name: {
                    "leaning": self.importance[drift.name],
                    "gaps": drift.current.missing_fraction,
                    "training_gaps": drift.reference.missing_fraction,
                    "unseen": drift.current.unknown_fraction,
                    "alarm": bool(drift.alert),
                }
                for drift in self.columns
            },
            **self.performance.to_dict(),
        }


def monitor_batches(
    model: Model, batches: Iterable[RawTable], run: RunDirectory | None = None, threads: int = 1
) -> MonitoringResult:
    """Compare `batches` with the model's reference. `run` supplements a format 1 model."""
    schema = model.schema
    reference = model.reference or build_fallback_reference(model.preprocessor, run)
    accumulator = DriftAccumulator(model, reference, threads)
    for batch in batches:
        accumulator.add(batch)
    new_row_count = accumulator.row_count - accumulator.training_row_count
    columns, outputs = (
        compute_column_drift(schema, model.preprocessor, reference, accumulator.histograms)
        if new_row_count
        else ([], [])
    )
    importance = _compute_feature_importance(model, threads)
    columns.sort(key=lambda drift: -importance[drift.name])
    output_titles = _CLASS_OUTPUT_TITLES if schema.classes else _NUMERIC_OUTPUT_TITLES
    outputs = [drift for drift in outputs if drift.name in output_titles]
    unknown_categories = {
        column: [category for category, _ in counts.most_common()]
        for column, counts in accumulator.unknown_categories.items()
    }

    holdout_row_count = reference.predictions.histogram.row_count if reference.predictions else None
    performance = compare_performance(
        accumulator.sample,
        reference.holdout_metrics,
        holdout_row_count,
        model.output.misclassification_costs,
    )
    alerts = performance.alerts
    notes = [*accumulator.notes, *_describe_new_rows(accumulator), *performance.notes]
    if model.reference is None:
        notes.append(FALLBACK_NOTE)
    if unknown_count := accumulator.unknown_labels.total():
        labeled_count = unknown_count + performance.row_count
        (alerts if unknown_count >= _MIN_UNKNOWN_LABEL_FRACTION * labeled_count else notes).append(
            f"{unknown_count:,} rows have a label that the model cannot predict, and are "
            f"excluded from the metrics: {format_names(accumulator.unknown_labels)}."
        )
    for drift in columns:
        if drift.alert:
            categories = unknown_categories.get(drift.name)
            suffix = f" New categories: {format_names(categories)}." if categories else ""
            alerts.append(f"Column {drift.name!r} {drift.alert}.{suffix}")
    alerts += [
        f"The {output_titles[drift.name]} {drift.alert}." for drift in outputs if drift.alert
    ]
    return MonitoringResult(
        row_count=accumulator.row_count,
        training_row_count=accumulator.training_row_count,
        columns=columns,
        outputs=outputs,
        output_titles=output_titles,
        importance=importance,
        unknown_categories=unknown_categories,
        performance=performance,
        alerts=alerts,
        notes=notes,
    )


def _describe_new_rows(accumulator: DriftAccumulator) -> Iterator[str]:
    if count := accumulator.training_row_count:
        yield f"{count:,} rows equal training rows, and are excluded from all comparisons."
    if (count := accumulator.row_count - accumulator.training_row_count) < _MIN_DRIFT_ROWS:
        yield f"{count:,} new rows are too few to rule out drift; about {_MIN_DRIFT_ROWS} suffice."


def _compute_feature_importance(model: Model, threads: int) -> dict[str, float]:
    """Return each column's fraction of the absolute SHAP values of the model's background rows."""
    explainer = Explainer(model)
    row_count = max(_MIN_IMPORTANCE_ROWS, int(_IMPORTANCE_WORK / explainer.work_per_row))
    X = model.background[get_evenly_spaced_indices(model.background.shape[0], row_count)]
    y_pred = model.output.predict(model.expansion.decision_function(model.project(X), threads))
    shap_values = explainer.explain(X, explainer.get_explained_classes(y_pred), threads)
    totals = np.abs(explainer.sum_by_column(shap_values.values)).sum(axis=0)
    fractions = np.nan_to_num(divide_or_nan(totals, totals.sum()))
    return dict(zip(model.schema.column_types, fractions.tolist(), strict=True))

"""Two-sample tests of the metrics on a file's labeled rows against the original test set."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from pipeline.metrics.predictions import Predictions
from pipeline.metrics.registry import METRICS, format_with_interval, get_display_name
from pipeline.metrics.summary import compute_all_scores, summarize_predictions
from pipeline.model.reference_profile import HoldoutMetrics
from pipeline.monitoring.accumulator import ReservoirSample
from pipeline.utils.arrays import Array

# Monitored where they apply, besides the search's metric. A ranking metric misses a bad threshold,
# and a metric of labels can miss a worse ranking.
_MONITORED_METRICS = ("roc_auc", "balanced_accuracy", "interval_coverage")
_COST = "cost"  # The primary metric, if the model has misclassification costs.
_MAX_BOOTSTRAP_VALUES = 50_000  # Rows x classes. Resampling more would take longer than scoring.
_SIGNIFICANCE = 0.025  # One-sided, for all monitored metrics together.
_INTERVAL_Z = ndtri(0.975)  # Standard errors on each side of a 95% confidence interval.
_POWER_Z = ndtri(0.9)  # A change counts as detectable if it is found nine times in ten.
# Sizes of a change: absolute, or relative for a metric in the target's units.
_MIN_CHANGE = 0.01  # In a large file, a smaller change can be significant but immaterial.
_LARGE_CHANGE = 0.1
_LARGE_RELATIVE_CHANGE = 0.5
_NO_INTERVAL = [math.nan, math.nan]


@dataclass(frozen=True)
class Estimate:
    """A metric's value and 95% confidence interval. NaN marks what is undefined."""

    value: float
    lower_bound: float
    upper_bound: float

    @property
    def interval(self) -> list[float]:
        return [self.lower_bound, self.upper_bound]

    def get_standard_error(self, metric: str) -> float:
        """Derive it from the interval's favorable side. The other is widened for unseen errors."""
        bound = self.upper_bound if METRICS[metric].greater_is_better else self.lower_bound
        return abs(bound - self.value) / _INTERVAL_Z

    def format(self, metric: str) -> str:
        """Format the value of `metric`, with its interval if it has one."""
        if math.isnan(self.lower_bound) and not math.isnan(self.value):
            return METRICS[metric].format(self.value)
        return format_with_interval(self.value, self.interval, metric)


@dataclass(frozen=True)
class PerformanceComparison:
    """Estimates by metric name, for the monitored file and for the original test set."""

    row_count: int  # Of the labeled rows.
    reference_row_count: float | None  # None if the model did not record it.
    is_target_constant: bool
    current: dict[str, Estimate]  # Empty if the file has no labels.
    reference: dict[str, Estimate]  # Empty if the model recorded no metrics.
    monitored_metrics: list[str]  # Starting with the primary one.

    def describe_metric(self, metric: str) -> str:
        """Return a sentence that compares the current value of `metric` with the reference."""
        text = (
            f"The {get_display_name(metric)} is {self.current[metric].format(metric)} on "
            f"{self.row_count:,} labeled rows"
        )
        if metric in self.reference:
            text += f", and was {self.reference[metric].format(metric)} on the original test set"
        return f"{text}."

    @cached_property
    def _tests(self) -> dict[str, tuple[float, float]]:
        """For each testable metric, its change for the worse and that change's standard error."""
        if self.is_target_constant:
            return {}
        names = [name for name in self.monitored_metrics if name in self.reference]
        return {name: self._compute_change(name) for name in names}

    def _compute_change(self, metric: str) -> tuple[float, float]:
        """Pool the variance per row, which is equal in both samples under the null hypothesis."""
        estimates = self.reference[metric], self.current[metric]
        errors = np.array([estimate.get_standard_error(metric) for estimate in estimates])
        row_counts = np.array([self.reference_row_count or self.row_count, self.row_count])
        variance = np.average(row_counts * errors**2, weights=row_counts)
        pooled_error = math.sqrt(variance * (1 / row_counts).sum())
        change = METRICS[metric].sign * (estimates[0].value - estimates[1].value)
        # In a very small file, the normal approximation fails, and its own interval is wider.
        return change, float(np.maximum(pooled_error, errors[1]))

    @property
    def _critical_z(self) -> float:
        """The critical value, with a Bonferroni correction."""
        return -ndtri(_SIGNIFICANCE / len(self._tests))

    def _get_unit(self, metric: str) -> float:
        return abs(self.reference[metric].value) if METRICS[metric].has_target_units else 1.0

    @property
    def degraded_metrics(self) -> list[str]:
        """The monitored metrics that are significantly and materially worse."""
        return [
            name
            for name, (change, error) in self._tests.items()
            if change > self._critical_z * error and change >= _MIN_CHANGE * self._get_unit(name)
        ]

    @property
    def _detectable_change(self) -> tuple[str, float]:
        """The ROC AUC or else the primary metric, and its minimum detectable change."""
        name = "roc_auc" if "roc_auc" in self._tests else next(iter(self._tests))
        return name, (self._critical_z + _POWER_Z) * self._tests[name][1]

    @property
    def is_underpowered(self) -> bool:
        """Whether the file has labels, but the tests could miss a large loss of performance."""
        if not self._tests:
            return self.is_target_constant
        name, change = self._detectable_change
        large = _LARGE_RELATIVE_CHANGE if METRICS[name].has_target_units else _LARGE_CHANGE
        return not change <= large * self._get_unit(name)

    @property
    def alerts(self) -> list[str]:
        return [
            f"Performance has degraded. {self.describe_metric(name)}"
            for name in self.degraded_metrics
        ]

    @property
    def notes(self) -> list[str]:
        if self.is_target_constant:
            return ["All labels are equal, so the metrics cannot be tested."]
        if self.degraded_metrics or not self.is_underpowered:
            return []
        name, change = self._detectable_change
        text = (
            "This file or the original test set has too few labeled rows to rule out a loss of "
            "performance"
        )
        if math.isnan(change):
            return [f"{text}."]
        return [
            f"{text}: the {get_display_name(name)} must change by "
            f"{METRICS[name].format(change, 2)} to be detected reliably."
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the entries of monitor.json that describe the performance."""
        if not self.current:
            return {}
        content: dict[str, Any] = {
            "labelled_rows": self.row_count,
            "degraded": self.degraded_metrics,
        }
        for prefix, estimates in {"": self.current, "original_": self.reference}.items():
            content[f"{prefix}metrics"] = {name: e.value for name, e in estimates.items()}
            content[f"{prefix}intervals"] = {name: e.interval for name, e in estimates.items()}
        return content


def compare_performance(
    sample: ReservoirSample,
    holdout: HoldoutMetrics | None,
    holdout_row_count: float | None,
    costs: Array | None,
) -> PerformanceComparison:
    """Compare the metrics on `sample` with `holdout`, given any misclassification `costs`."""
    holdout = holdout or HoldoutMetrics("balanced_accuracy", {}, {})
    reference = {}
    for name, value in holdout.scores.items():
        stored = [value, *holdout.intervals.get(name, _NO_INTERVAL)]
        reference[name] = Estimate(*np.array(stored, float).tolist())  # JSON's null becomes NaN.
    if sample.predictions is None:
        return PerformanceComparison(0, holdout_row_count, False, {}, reference, [])
    current = _estimate_metrics(
        sample.predictions, sample.probabilities, costs, holdout.design_effect
    )
    candidates = [_COST if _COST in current else holdout.metric, *_MONITORED_METRICS]
    monitored = [name for name in dict.fromkeys(candidates) if name in current]
    is_target_constant = not np.ptp(sample.predictions.y_true)
    return PerformanceComparison(
        sample.total_count, holdout_row_count, is_target_constant, current, reference, monitored
    )


def _estimate_metrics(
    predictions: Predictions, probabilities: Array, costs: Array | None, design_effect: float
) -> dict[str, Estimate]:
    """Bootstrap the first rows, and rescale their intervals to the effective size of all rows."""
    row_count, score_count = predictions.y_score.shape
    indices = np.arange(min(row_count, _MAX_BOOTSTRAP_VALUES // score_count))
    bootstrap = summarize_predictions(
        predictions.take(indices), probabilities[indices], indices, 0, costs
    )
    interval_scale = math.sqrt(design_effect * len(indices) / row_count)
    estimates = {}
    for name, value in compute_all_scores(predictions, probabilities, costs).items():
        offsets = np.array(bootstrap.intervals.get(name, _NO_INTERVAL)) - bootstrap.scores[name]
        interval = np.clip(value + interval_scale * offsets, *METRICS[name].bounds)
        estimates[name] = Estimate(value, *interval.tolist())
    return estimates

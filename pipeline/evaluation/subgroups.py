"""Holdout metrics for each subgroup of an `evaluate.by` column, and for each time period."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pipeline.data.metadata_columns import MetadataColumn
from pipeline.evaluation.disparity import RATE_NAMES, compare_rates
from pipeline.evaluation.holdout import HoldoutResult
from pipeline.utils.arrays import Array, bin_by_quantile

_MAX_CATEGORIES = 40  # Enough for the provinces of a country. The less frequent are pooled.
_MAX_DISCRETE_VALUES = 12  # A numeric column with no more, such as the month, is not binned.
_BIN_COUNT = 5
_PERIOD_COUNT_RANGE = (2, 10)
_ROWS_PER_PERIOD = 100  # These estimate a score to about five points.
_FAMILY_WISE_ERROR_RATE = 0.05  # Over all the tests of one table.
_Z_95 = 1.96  # Standard errors in the half-width of a 95% interval.


def evaluate_subgroups(
    result: HoldoutResult, columns: list[MetadataColumn], metric: str, seed: int
) -> pd.DataFrame:
    """Return a row for each value or bin of each column. `columns` align with `result`."""
    subgroups = {column.name: _find_subgroups(column) for column in columns}
    has_rates = "rate" in result.scores
    level = compute_significance_level(list(map(len, subgroups.values())), has_rates)
    rows = []
    for name, items in subgroups.items():
        for value, indices in items:
            row = {"column": name, "value": value}
            row |= _evaluate_subgroup(result, indices, metric, level, seed)
            rows.append(
                row | compare_rates(result.holdout, indices, level, seed) if has_rates else row
            )
    table = pd.DataFrame(rows)
    if has_rates:
        table["rate_ratio"] = table["rate"] / table.groupby("column")["rate"].transform("max")
    return table


def compute_significance_level(subgroup_counts: list[int], has_rates: bool) -> float:
    """Return the level of each test by Bonferroni's correction, given each column's subgroups."""
    # Each subgroup is compared with its complement, so a column of two values is one comparison.
    comparison_count = sum(1 if count == 2 else count for count in subgroup_counts)
    return _FAMILY_WISE_ERROR_RATE / (comparison_count * (1 + has_rates * len(RATE_NAMES)))


def evaluate_periods(
    result: HoldoutResult, time: MetadataColumn, metric: str, seed: int
) -> pd.DataFrame:
    """Return a row for each period, in time order. The periods have about equal row counts."""
    period_count = int(np.clip(len(result) // _ROWS_PER_PERIOD, *_PERIOD_COUNT_RANGE))
    periods = bin_by_quantile(time.values, period_count)
    level = _FAMILY_WISE_ERROR_RATE / len(periods)
    rows = []
    for indices in periods:
        start, end = _format_bounds(time, indices)
        metrics = _evaluate_subgroup(result, indices, metric, level, seed)
        rows.append({"start": start, "end": end} | metrics)
    return pd.DataFrame(rows)


def _find_subgroups(column: MetadataColumn) -> list[tuple[str, Array]]:
    """Return the name and the row indices of each non-empty subgroup."""
    values = column.values
    is_missing = np.isnan(values)
    distinct, counts = np.unique(values[~is_missing], return_counts=True)
    subgroups = []
    if column.column_type == "category" or len(distinct) <= _MAX_DISCRETE_VALUES:
        frequent = np.sort(distinct[np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]])
        for value in frequent:
            subgroups.append((column.format_value(value), np.flatnonzero(values == value)))
        subgroups.append(("(others)", np.flatnonzero(~is_missing & ~np.isin(values, frequent))))
    else:
        for indices in bin_by_quantile(values, _BIN_COUNT):
            lower, upper = _format_bounds(column, indices)
            subgroups.append((lower if lower == upper else f"{lower} to {upper}", indices))
    subgroups.append(("(missing)", np.flatnonzero(is_missing)))
    return [(name, indices) for name, indices in subgroups if len(indices)]


def _format_bounds(column: MetadataColumn, indices: Array) -> tuple[str, str]:
    values = column.values[indices]
    return column.format_value(values.min()), column.format_value(values.max())


def _evaluate_subgroup(
    result: HoldoutResult, indices: Array, metric: str, significance_level: float, seed: int
) -> dict[str, Any]:
    subgroup = result.evaluate_subset(indices, seed)
    row: dict[str, Any] = {"rows": len(indices)}
    for name in (*subgroup.predictions.metric_names, *({"rate"} & subgroup.scores.keys())):
        lower, upper = subgroup.intervals[name]
        row |= {name: subgroup.scores[name], f"{name}_low": lower, f"{name}_high": upper}
    critical_z = -ndtri(significance_level / 2)
    return row | {"differs": _is_different(result, subgroup, indices, metric, critical_z)}


def _is_different(
    result: HoldoutResult, subgroup: HoldoutResult, indices: Array, metric: str, critical_z: float
) -> bool:
    """Return whether the subgroup's score differs significantly from that of the other rows."""
    complement = result.predictions.take(np.delete(np.arange(len(result)), indices))
    has_classes = result.holdout.probabilities.size > 0
    values = np.unique(complement.y_true), np.unique(subgroup.predictions.y_true)
    if not len(complement.y_true) or (has_classes and not np.array_equal(*values)):
        return False  # Scores over different sets of classes are not comparable.
    score = subgroup.scores[metric]
    difference = score - complement.score(metric)
    lower, upper = subgroup.intervals[metric]
    subgroup_margin = score - lower if difference > 0 else upper - score
    overall_margin = np.ptp(result.intervals[metric]) / 2
    complement_margin = overall_margin * np.sqrt(len(result) / len(complement.y_true))
    standard_error = np.hypot(subgroup_margin, complement_margin) / _Z_95
    return bool(abs(difference) > critical_z * standard_error)

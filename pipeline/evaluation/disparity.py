"""The fairness audit: whether a binary model's positive predictions differ between subgroups."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact

from pipeline.evaluation.holdout import HoldoutPredictions
from pipeline.metrics.confidence_intervals import compute_mean_interval
from pipeline.metrics.formulas import POSITIVE_CLASS
from pipeline.metrics.registry import METRICS, get_display_name
from pipeline.metrics.sample_weights import fill_weights, scale_to_effective_size
from pipeline.utils.arrays import Array

# Each is the predicted positive rate among: all rows, the actual negatives, the actual positives.
RATE_NAMES = {
    "rate": "predicted positive rate",
    "false_positive_rate": "false positive rate",
    "recall": "recall",
}
_MAX_LISTED_SUBGROUPS = 3  # In one sentence of the verdict.


def compare_rates(
    holdout: HoldoutPredictions, indices: Array, significance_level: float, seed: int
) -> dict[str, Any]:
    """Return the columns of by.csv that compare the rows at `indices` with all other rows."""
    predictions = holdout.predictions
    is_positive = predictions.y_pred == POSITIVE_CLASS
    is_actual_positive = predictions.y_true == POSITIVE_CLASS
    weights = fill_weights(predictions.sample_weight, len(is_positive))
    is_member = np.isin(np.arange(len(is_positive)), indices)

    rate, interval = math.nan, [math.nan, math.nan]
    if (rows := is_member & ~is_actual_positive & (weights > 0)).any():
        rate = float(np.average(is_positive[rows], weights=weights[rows]))
        groups = holdout.groups[rows]
        interval = compute_mean_interval(is_positive[rows], groups, seed, 1, weights[rows])
    names = "false_positive_rate", "false_positive_rate_low", "false_positive_rate_high"
    columns = dict(zip(names, [rate, *interval], strict=True))

    for name, is_counted in zip(
        RATE_NAMES, (True, ~is_actual_positive, is_actual_positive), strict=True
    ):
        rows = is_counted & (weights > 0)
        p_value = compute_rate_p_value(
            is_positive[rows], is_member[rows], holdout.groups[rows], weights[rows]
        )
        columns[f"{name}_differs"] = p_value < significance_level
    return columns


def compute_rate_p_value(
    is_positive: Array, is_member: Array, groups: Array, sample_weight: Array
) -> float:
    """Return the p-value of Fisher's exact test, on counts reduced to effective sample sizes."""
    if len(np.unique(is_member)) < 2 or len(np.unique(is_positive)) < 2:
        return 1.0
    sides = is_member, ~is_member
    # Each row's contribution to the difference of the two rates. Summing them within groups
    # inflates their sum of squares by the design effect.
    totals = np.where(is_member, sample_weight[is_member].sum(), -sample_weight[~is_member].sum())
    residuals = is_positive - np.average(is_positive, weights=sample_weight)
    influence = sample_weight * residuals / totals
    group_influence = np.bincount(np.unique(groups, return_inverse=True)[1], influence)
    design_effect = max(1.0, np.sum(group_influence**2) / np.sum(influence**2))
    table = [
        np.bincount(is_positive[side], scale_to_effective_size(sample_weight[side]), 2)
        for side in sides
    ]
    return float(fisher_exact(np.rint(np.array(table) / design_effect).astype(int)).pvalue)


def describe_disparities(subgroups: pd.DataFrame, metric: str) -> list[str]:
    """Return a sentence for each column and quantity of by.csv that differs significantly."""
    flag_columns = {f"{name}_differs": name for name in RATE_NAMES} | {"differs": metric}
    sentences = []
    for column, table in subgroups.groupby("column", sort=False):
        for flag_column, name in flag_columns.items():
            if flag_column in table and table[flag_column].any():
                sentences.append(_describe_disparity(str(column), table, flag_column, name))
    return list(dict.fromkeys(sentences))


def _describe_disparity(column: str, table: pd.DataFrame, flag_column: str, name: str) -> str:
    flagged = table[table[flag_column]].nlargest(_MAX_LISTED_SUBGROUPS, "rows")
    to_text = "{:.0%}".format if name in RATE_NAMES else METRICS[name].format
    values = ", ".join(
        f"{to_text(score)} for {value!r}"
        for value, score in zip(flagged["value"], flagged[name], strict=True)
    )
    if len(flagged) < len(table):
        others = table.drop(flagged.index)[name]
        bounds = dict.fromkeys(map(to_text, (others.min(), others.max())))
        values += f", and {' to '.join(bounds)} for the other subgroups"
    if name == "rate" and (ratio := flagged["rate_ratio"].min()) < 1:
        values += f" (rate ratio {ratio:.2f})"
    display_name = RATE_NAMES.get(name) or get_display_name(name)
    return f"The {display_name} differs significantly by {column!r}: {values}."

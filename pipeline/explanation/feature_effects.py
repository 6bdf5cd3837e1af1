"""Mean SHAP values by category, numeric bin and word, for the most important columns."""

import numpy as np
import pandas as pd

from pipeline.artifacts.records.explain import (
    BeeswarmRow,
    ClassEffects,
    FeatureEffect,
    MeanShapValue,
    TopFeatures,
)
from pipeline.explanation.formatting import (
    MISSING,
    build_input_table,
    format_column_name,
    format_range,
    get_numeric_column,
)
from pipeline.explanation.global_explanation import GlobalExplanation
from pipeline.explanation.text_attribution import MIN_OCCURRENCES, WordAttributions
from pipeline.utils.arrays import Array

_MAX_BINARY_COLUMNS = 9  # A grid of three by three in the report.
_MAX_COLUMNS_PER_CLASS = 3  # With more than two classes.
_MIN_RELATIVE_IMPORTANCE = 0.02  # Relative to the top column. Below it, the effect is negligible.
_MAX_BINS = 6
_MIN_ROWS_PER_BIN = 8  # Fewer give an unstable mean.
_MAX_CATEGORIES = 8  # The most frequent ones.
_MAX_WORDS = 12  # Of each sign.
_MAX_BEESWARM_ROWS = 12  # As many as fit in the figure.


def compute_top_features(explanation: GlobalExplanation) -> TopFeatures:
    """Compute the effects of the most important columns on each class's score."""
    selection = explanation.selection
    labels = np.unique(selection.classes[selection.is_in_sample])
    return TopFeatures(
        classes=[_compute_class_effects(explanation, label) for label in labels],
        beeswarm_rows=_build_beeswarm_rows(explanation),
    )


def _compute_class_effects(explanation: GlobalExplanation, label: int) -> ClassEffects:
    schema = explanation.schema
    features = explanation.data.features
    score_name = explanation.explainer.score_names[label]
    is_of_class = explanation.selection.classes == label
    indices = np.flatnonzero(is_of_class & explanation.selection.is_in_sample)
    max_columns = _MAX_BINARY_COLUMNS if len(schema.classes) <= 2 else _MAX_COLUMNS_PER_CLASS
    values = explanation.column_values.iloc[indices][
        explanation.rank_columns(indices)[:max_columns]
    ]
    importance = values.abs().mean()
    effects = []
    for column in importance.index[importance > _MIN_RELATIVE_IMPORTANCE * importance.max()]:
        column_type = schema.column_types[column]
        if column_type == "category":
            categories = build_input_table(features, schema, [column], indices)[column]
            means = compute_category_means(categories.to_numpy(), values[column].to_numpy())
        elif column in schema.numeric_columns:
            x = get_numeric_column(features, schema, column)[indices]
            means = compute_bin_means(x, values[column].to_numpy(), column_type)
        else:
            effects += _compute_word_effects(
                explanation.attributions, column, is_of_class, score_name
            )
            continue
        if means:
            effects.append(FeatureEffect(title=format_column_name(column), mean_values=means))
    return ClassEffects(class_name=score_name, effects=effects)


def compute_category_means(categories: Array, values: Array) -> list[MeanShapValue]:
    """Average `values` over each of the most frequent `categories`, in descending order."""
    groups = pd.Series(values).groupby(categories).agg(["mean", "size"])
    groups = groups[groups["size"] >= MIN_OCCURRENCES]
    top = groups.nlargest(_MAX_CATEGORIES, "size").sort_values("mean", ascending=False)
    return [
        MeanShapValue(name=category or MISSING, value=mean, row_count=row_count)
        for category, mean, row_count in top.itertuples()
    ]


def compute_bin_means(x: Array, values: Array, column_type: str) -> list[MeanShapValue]:
    """Average `values` over ascending quantile bins of `x`, and then over its missing values."""
    upper_edges = np.unique(x[~np.isnan(x)])
    if len(upper_edges) > _MAX_BINS:
        bin_count = np.clip(len(x) // _MIN_ROWS_PER_BIN, 2, _MAX_BINS)
        quantiles = np.arange(1, bin_count + 1) / bin_count
        upper_edges = np.unique(np.nanquantile(x, quantiles, method="lower"))
    bins = np.searchsorted(upper_edges, x)  # NaN sorts last.
    means = []
    for index in np.unique(bins):
        mask = bins == index
        is_missing = index == len(upper_edges)
        name = MISSING if is_missing else format_range(x[mask].min(), x[mask].max(), column_type)
        means.append(MeanShapValue(name=name, value=values[mask].mean(), row_count=mask.sum()))
    return means


def _compute_word_effects(
    attributions: WordAttributions, column: str, row_mask: Array, class_name: str
) -> list[FeatureEffect]:
    """Return the strongest positive words of `column`, and its strongest negative words."""
    indices = np.flatnonzero([group.column == column for group in attributions.groups])
    words = [attributions.groups[index].token for index in indices]
    is_present = attributions.is_present[np.ix_(row_mask, indices)]
    sums = (attributions.values[np.ix_(row_mask, indices)] * is_present).sum(axis=0)
    counts = is_present.sum(axis=0)
    sums[counts < MIN_OCCURRENCES] = 0
    # A compromise between the mean, which favors rare words, and the sum, which favors stop words.
    strengths = sums / np.sqrt(np.maximum(counts, 1))
    effects = []
    for direction, sign in (("for", 1), ("against", -1)):
        means = [
            MeanShapValue(
                name=words[index], value=sums[index] / counts[index], row_count=counts[index]
            )
            for index in np.argsort(-sign * strengths, kind="stable")[:_MAX_WORDS]
            if sign * sums[index] > 0
        ]
        means.sort(key=lambda mean: -abs(mean.value))
        if means:
            title = f"{format_column_name(column)}: {direction} “{class_name}”"
            effects.append(FeatureEffect(title=title, mean_values=means))
    return effects


def _build_beeswarm_rows(explanation: GlobalExplanation) -> list[BeeswarmRow]:
    """Return the top numeric columns of a model with a single score."""
    schema = explanation.schema
    if len(schema.classes) > 2:
        return []
    mask = explanation.selection.is_in_sample
    numeric_columns = set(schema.numeric_columns)
    columns = [column for column in explanation.rank_columns(mask) if column in numeric_columns]
    return [
        BeeswarmRow(
            name=format_column_name(column),
            shap_values=explanation.column_values[column].to_numpy()[mask],
            feature_values=get_numeric_column(explanation.data.features, schema, column)[mask],
        )
        for column in columns[:_MAX_BEESWARM_ROWS]
    ]

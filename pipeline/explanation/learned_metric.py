"""Summaries of the supervised preprocessing: the learned metric and the feature selection."""

from typing import Any

import numpy as np
import pandas as pd

from pipeline.artifacts.records.evaluate import LearnedColumn, LearnedColumns
from pipeline.data.schema import FeatureTable
from pipeline.model.model import Model
from pipeline.preprocessing.preprocessor import Preprocessor
from pipeline.utils.arrays import Array, get_evenly_spaced_indices

_MAX_ROWS = 2000  # Their pairs estimate a column's fraction of the distance to a few percent.
_MAX_PLOTTED_COLUMNS = 12
_MAX_CATEGORIES = 12


def describe_learned_metric(model: Model, features: FeatureTable) -> LearnedColumns:
    """Describe each column's part in the learned distance, given the training `features`."""
    features = features.take(get_evenly_spaced_indices(len(features), _MAX_ROWS))
    columns = []
    for rank, (name, fraction) in enumerate(_compute_distance_fractions(model, features).items()):
        is_plotted = rank < _MAX_PLOTTED_COLUMNS
        values, transformed = _get_transform(model, name, features) if is_plotted else ([], [])
        columns.append(
            LearnedColumn(
                column=name,
                column_type=model.schema.column_types[name],
                distance_fraction=fraction,
                values=values,
                transformed_values=transformed,
            )
        )
    return LearnedColumns(columns)


def count_selected_columns(preprocessors: list[Preprocessor]) -> pd.DataFrame:
    """Count the folds in which `scale.select` chose each column. The last is the final model's."""
    *folds, final = (p.selection.columns for p in preprocessors if p.selection)
    names = dict.fromkeys(name for selected in (final, *folds) for name in selected)
    table = pd.DataFrame(
        {"column": name, "folds": sum(name in fold for fold in folds), "in_model": name in final}
        for name in names
    )
    return table.sort_values(["in_model", "folds"], ascending=False, kind="stable")


def _get_source_columns(model: Model) -> Array:
    """Return the input column of each encoded feature."""
    return np.array([column for column, _ in model.preprocessor.get_feature_names(model.schema)])


def _compute_distance_fractions(model: Model, features: FeatureTable) -> pd.Series:
    X = model.encode(features)
    shuffled = X[np.random.default_rng(0).permutation(len(features))]
    distances = abs(X - shuffled) ** (model.expansion.kernel.power or 2)
    by_column = (
        pd.Series(distances.sum(axis=0)).groupby(_get_source_columns(model), sort=False).sum()
    )
    return (by_column / (by_column.sum() or 1)).sort_values(ascending=False, kind="stable")


def _get_transform(
    model: Model, column: str, features: FeatureTable
) -> tuple[list[Any], list[float]]:
    """Return a numeric column's knots and their images, or the top categories and their weights."""
    learned_map = model.preprocessor.learned_maps[model.scaling]
    if column in model.schema.numeric_columns:
        index = model.schema.numeric_columns.index(column)
        knots, first = np.unique(learned_map.knots[index], return_index=True)
        return knots.tolist(), learned_map.knot_values[index, first].tolist()
    encoding = model.preprocessor.one_hot_encodings.get(column)
    if encoding is None:
        return [], []
    indicator_columns = _get_source_columns(model)[len(learned_map.knots) :]
    weights = learned_map.indicator_weights[indicator_columns == column]
    counts = encoding.encode(features.categorical[column]).sum(axis=0)
    top = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
    names = encoding.feature_names
    return [names[index] for index in top], weights[top].tolist()

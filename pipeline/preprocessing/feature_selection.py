"""Univariate selection of input columns, for `scale.select`."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
lazy from sklearn.feature_selection import (
    f_classif,
    f_regression,
)  # Prediction does not need scikit-learn.

from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import FeatureTable, Schema
from pipeline.utils.arrays import Array, Matrix


@dataclass(frozen=True)
class FeatureSelection:
    """A subset of the input columns."""

    columns: list[str]  # In file order.
    numeric_indices: list[int]  # Of the selected columns among all numeric columns.

    @classmethod
    def from_columns(cls, columns: set[str], schema: Schema) -> FeatureSelection:
        return cls(
            [name for name in schema.column_types if name in columns],
            [index for index, name in enumerate(schema.numeric_columns) if name in columns],
        )

    def select_schema(self, schema: Schema) -> Schema:
        column_types = {name: schema.column_types[name] for name in self.columns}
        return replace(schema, column_types=column_types)

    def select_columns(self, table: FeatureTable) -> FeatureTable:
        names = [name for name in self.columns if name in table.categorical]
        categorical = {name: table.categorical[name] for name in names}
        return FeatureTable(table.numeric[:, self.numeric_indices], categorical)


def select_model_columns(data: LabeledData, schema: Schema, model_schema: Schema) -> LabeledData:
    """Reduce `data`, which has the columns of `schema`, to those of `model_schema`."""
    if len(model_schema.column_types) == len(schema.column_types):
        return data
    selection = FeatureSelection.from_columns(set(model_schema.column_types), schema)
    return replace(data, features=selection.select_columns(data.features))


def select_k_best(X: Matrix, y: Array, feature_columns: list[str], k: int) -> set[str]:
    """Return the `k` input columns with the smallest Bonferroni-corrected F-test p-values.

    `feature_columns` names the input column of each feature of `X`.
    """
    # A constant feature has no F statistic, and is ranked last.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        f_values, p_values = (f_regression if y.dtype.kind == "f" else f_classif)(X, y)
    features = pd.DataFrame({"f_value": np.nan_to_num(f_values), "p_value": p_values}).fillna(1)
    by_column = features.groupby(np.array(feature_columns), sort=False)
    corrected_p_values = by_column.p_value.min() * by_column.size()
    columns = pd.DataFrame({"p_value": corrected_p_values, "f_value": by_column.f_value.max()})
    ranked = columns.sort_values(["p_value", "f_value"], ascending=[True, False], kind="stable")
    return set(ranked.index[:k])

"""Local explanations: the features and support vectors that contribute most to each prediction."""

import numpy as np
import pandas as pd

from pipeline.data.schema import FeatureTable
from pipeline.explanation.explainer import Explainer, get_score_strategy
from pipeline.explanation.formatting import (
    build_input_table,
    format_cell_value,
    format_column_name,
    format_word_presence,
)
from pipeline.explanation.text_attribution import WordAttributions
from pipeline.kernels.kernel import PairwiseKernel
from pipeline.model.model import Model
from pipeline.utils.arrays import Array, Matrix, iter_slices, to_dense

_TOP_COUNT = 3  # Contributions listed for the prediction, and against it.
_MAX_BATCH_VALUES = 4_000_000  # Kernel values per batch: a row has one per support vector.
_BATCH_ROW_RANGE = (16, 128)  # Enough to amortize the background, few enough for a text's tokens.
_MAX_SHAP_COLUMNS = 1000  # A wider table gets only the lists of top contributions.
_SIGN_BY_SUFFIX = {"for": 1, "against": -1}


def explain_predictions(
    model: Model, features: FeatureTable, y_pred: Array, threads: int
) -> pd.DataFrame:
    """Return the columns that `explain=true` adds to the predictions `y_pred` of `features`."""
    explainer = Explainer(model)
    support = model.support_expansion or model.expansion
    kernel = PairwiseKernel(support.kernel, model.expansion.split_rows(support.basis_vectors)[0])
    support_count = max(1, support.basis_vectors.shape[0])
    batch_size = int(np.clip(_MAX_BATCH_VALUES // support_count, *_BATCH_ROW_RANGE))
    tables = [
        _explain_batch(explainer, kernel, features.take(batch), y_pred[batch], threads)
        for batch in iter_slices(len(features), batch_size)
    ]
    return pd.concat(tables, ignore_index=True)


def _explain_batch(
    explainer: Explainer,
    kernel: PairwiseKernel,
    features: FeatureTable,
    y_pred: Array,
    threads: int,
) -> pd.DataFrame:
    """Every number is a contribution to the explained score, signed like the `shap_` columns."""
    model = explainer.model
    X = model.encode(features)
    classes = explainer.get_explained_classes(y_pred)
    shap_values = explainer.explain(X, classes, threads)
    attributions = explainer.sum_by_word(shap_values.values, features)
    column_values = explainer.sum_by_column(shap_values.values)
    kernel_inputs, _ = model.expansion.split_rows(model.project(X))
    dual_coef = _compute_dual_coef(model, classes, shap_values.competitors)
    support_values = kernel(kernel_inputs) * dual_coef
    if model.expansion.is_log_scale:  # The score falls as the kernel sum rises.
        support_values = -support_values
    # The sign of the contributions that support each prediction: -1 for a binary negative.
    # A numeric prediction is supported by those that move it away from the base value.
    is_raised = classes == y_pred if model.schema.classes else y_pred >= shap_values.base_values
    signs = np.where(is_raised, 1, -1)

    names = list(model.schema.column_types)
    inputs = build_input_table(features, model.schema, names)
    columns: dict[str, object] = {}
    if explainer.strategy.uses_voting:
        columns["against"] = [model.schema.classes[index] for index in shap_values.competitors]
    for suffix, sign in _SIGN_BY_SUFFIX.items():
        columns[f"features_{suffix}"] = [
            "; ".join(
                f"{_format_feature(attributions, inputs, row, group)} ({values[group]:+.3g})"
                for group in _find_top_positive(sign * signs[row] * values)
            )
            for row, values in enumerate(attributions.values)
        ]
    for suffix, sign in _SIGN_BY_SUFFIX.items():
        columns[f"rows_{suffix}"] = [
            "; ".join(
                f"row {model.support_row_numbers[index]} ({values[index]:+.3g})"
                for index in _find_top_positive(sign * signs[row] * values)
            )
            for row, values in enumerate(support_values)
        ]
    is_eligible = _find_eligible_reasons(model, features, X, signs)
    columns |= _build_reason_codes(is_eligible * signs[:, None] * column_values, inputs)
    if len(names) <= _MAX_SHAP_COLUMNS:
        columns["base"] = shap_values.base_values
        columns |= {f"shap_{name}": column_values[:, index] for index, name in enumerate(names)}
    return pd.DataFrame(columns)


def _find_eligible_reasons(model: Model, features: FeatureTable, X: Matrix, signs: Array) -> Array:
    """Return a (rows, columns) mask without the constrained values that most oppose a prediction.

    Such a value can still have a supporting SHAP value, merely because it is not missing.
    """
    schema, additive = model.schema, model.expansion.additive
    is_eligible = np.ones((len(features), len(schema.column_types)), bool)
    if additive:
        support = signs[:, None] * additive.compute_contributions(X)
        least_support = (signs[:, None, None] * additive.knot_values).min(axis=2)
        is_missing = np.isnan(to_dense(features.numeric[:, additive.feature_indices]))
        names = [schema.numeric_columns[index] for index in additive.feature_indices]
        columns = [list(schema.column_types).index(name) for name in names]
        is_eligible[:, columns] = is_missing | (support > least_support)
    return is_eligible


def _build_reason_codes(support: Array, inputs: pd.DataFrame) -> dict[str, list[str]]:
    """Return the names and input values of the columns that most support each prediction.

    `support` has the shape of `inputs`. A row with fewer positive entries gets empty strings.
    """
    names = np.full((len(inputs), _TOP_COUNT), "", object)
    values = names.copy()
    for row, contributions in enumerate(support):
        for rank, index in enumerate(_find_top_positive(contributions)):
            names[row, rank] = inputs.columns[index]
            values[row, rank] = _format_input_value(inputs.iat[row, index])
    columns = {}
    for rank in range(_TOP_COUNT):
        columns[f"reason_{rank + 1}"] = names[:, rank].tolist()
        columns[f"reason_{rank + 1}_value"] = values[:, rank].tolist()
    return columns


def _format_input_value(value: str | float) -> str:
    """Format an input without rounding, and a missing value as an empty string."""
    if pd.isna(value):
        return ""
    return value if isinstance(value, str) else str(value).removesuffix(".0")


def _compute_dual_coef(model: Model, classes: Array, competitors: Array) -> Array:
    """Return the coefficients of each row's class score, of shape (rows, support vectors).

    Synthetic (SMOTE) support vectors get 0, because the user's file has no such row.
    """
    support = model.support_expansion or model.expansion
    weights = list(
        map(get_score_strategy(model).get_score_weights, classes, competitors, strict=True)
    )
    dual_coef = (support.dual_coef @ np.column_stack(weights)).T
    return np.where(model.support_row_numbers >= 0, dual_coef, 0)


def _format_feature(
    attributions: WordAttributions, inputs: pd.DataFrame, row: int, group: int
) -> str:
    column, word = attributions.groups[group]
    if word:
        return format_word_presence(column, word, attributions.is_present[row, group])
    return f"{format_column_name(column)} = {format_cell_value(inputs[column].iat[row])}"


def _find_top_positive(values: Array) -> list[int]:
    """Return the indices of the `_TOP_COUNT` largest positive values, in descending order."""
    top = np.argpartition(-values, min(_TOP_COUNT, len(values) - 1))[:_TOP_COUNT]
    return [index for index in top[np.argsort(-values[top], kind="stable")] if values[index] > 0]

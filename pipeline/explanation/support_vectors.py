"""Tables of the support vectors, the margin widths and a linear model's weights."""

import numpy as np
import pandas as pd

from pipeline.data.labeled_data import LabeledData
from pipeline.explanation.explainer import get_score_strategy
from pipeline.explanation.formatting import build_input_table, decode_target
from pipeline.model.model import Model
from pipeline.model.support_vectors import SupportVectors

_MAX_INPUT_CELLS = 2_000_000  # In the table of support vectors: about 30 MB.
_MIN_INPUT_COLUMNS = 5


def build_support_vector_table(
    model: Model, support: SupportVectors, data: LabeledData, ranked_columns: list[str]
) -> pd.DataFrame:
    """List the support vectors by class, if any, and by descending alpha.

    A very large table keeps only the first of `ranked_columns`.
    """
    y = data.target.values[support.indices]
    table = pd.DataFrame(
        {
            "row": data.row_numbers[support.indices],
            "class": decode_target(y, model.schema),
            "alpha": support.alpha,
            "slack": support.slack,
            "position": support.margin_positions,
        }
    )
    sort_keys = [-support.slack, -support.alpha, y]
    if data.target.is_continuous:  # It has neither classes nor a margin.
        table = table.rename(columns={"class": "label"}).drop(columns="position")
        sort_keys.pop()
    included = set(ranked_columns[: max(_MIN_INPUT_COLUMNS, _MAX_INPUT_CELLS // len(table))])
    names = [name for name in model.schema.column_types if name in included]
    inputs = build_input_table(data.features, model.schema, names, support.indices)
    table = table.join(inputs.rename(columns={name: f"input_{name}" for name in table}))
    return table.iloc[np.lexsort(sort_keys)]


def _get_problem_names(model: Model) -> list[str]:
    classes = model.schema.classes
    return get_score_strategy(model).get_problem_names(classes) if classes else ["weight"]


def build_margin_table(model: Model, support: SupportVectors) -> pd.DataFrame:
    """List the margin width of each binary problem."""
    problems = _get_problem_names(model)
    return pd.DataFrame({"problem": problems, "width": support.margin_widths})


def has_linear_weights(model: Model) -> bool:
    """Return whether the decision values are linear in the columns' original units."""
    is_linear = model.expansion.kernel.is_linear and not model.expansion.additive
    return is_linear and model.preprocessor.is_affine(model.scaling)


def build_weight_table(model: Model) -> pd.DataFrame:
    """List the intercept and the weights per original unit, in one column per binary problem."""
    schema = model.schema
    preprocessor = model.preprocessor
    weights = model.expansion.coef.T.copy()
    intercepts = model.expansion.intercepts
    for pca in preprocessor.projections.values():
        weights = weights @ pca.components
        intercepts = intercepts - weights @ pca.mean
    offset, scale = preprocessor.statistics.get_affine_parameters(
        model.scaling, not schema.is_sparse
    )
    numeric = slice(len(scale))  # The numeric features come first, and only they are scaled.
    weights[:, numeric] /= scale
    intercepts = intercepts - weights[:, numeric] @ offset
    feature_names = [("(intercept)", ""), *preprocessor.get_feature_names(schema)]
    problems = _get_problem_names(model)
    table = pd.DataFrame(np.vstack([intercepts, weights.T]), columns=problems)
    return pd.DataFrame(feature_names, columns=["column", "word"]).join(table)

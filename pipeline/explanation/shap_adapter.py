"""Conversion of SHAP values to the `Explanation` that the shap library plots."""

import numpy as np
import shap

from pipeline.data.schema import FeatureTable
from pipeline.explanation.explainer import Explainer
from pipeline.explanation.formatting import build_input_table
from pipeline.model.model import Model
from pipeline.utils.arrays import Array, iter_slices, to_dense

_BATCH_ROWS = 256  # Bounds memory: a row has a value for every token of a text.


def to_shap_explanation(model: Model, features: FeatureTable, threads: int = 1) -> shap.Explanation:
    """Return an explanation of shape (rows, input columns).

    It explains the decision value for two classes, and otherwise the score of each row's
    predicted class. `data` is numeric, and `display_data` holds the original values.
    """
    explainer = Explainer(model)
    values = []
    base_values = []
    for rows in iter_slices(len(features), _BATCH_ROWS):
        batch = features.take(rows)
        y_pred = model.output.predict(model.decision_function(batch, threads))
        classes = explainer.get_explained_classes(y_pred)
        shap_values = explainer.explain(model.encode(batch), classes, threads)
        values.append(explainer.sum_by_column(shap_values.values))
        base_values.append(shap_values.base_values)
    names = list(model.schema.column_types)
    return shap.Explanation(
        np.concatenate(values),
        base_values=np.concatenate(base_values),
        data=_to_numeric_data(features, model),
        display_data=build_input_table(features, model.schema, names).to_numpy(),
        feature_names=names,
    )


def _to_numeric_data(features: FeatureTable, model: Model) -> Array:
    """Return the input columns as floats, which shap's plots need: a category is its code."""
    columns = dict(zip(model.schema.numeric_columns, to_dense(features.numeric).T, strict=True))
    for name, column in features.categorical.items():
        encoding = model.preprocessor.one_hot_encodings.get(name)
        codes = encoding.get_codes(column) if encoding else column.codes
        columns[name] = np.where((codes < 0) | (column.codes < 0), np.nan, codes)
    return np.column_stack([columns[name] for name in model.schema.column_types])

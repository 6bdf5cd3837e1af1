"""`RegressionOutput.to_columns` as nodes of an ONNX graph."""

from typing import Any

import numpy as np

from pipeline.data.normalization import find_indices
from pipeline.preprocessing.onnx_features import GraphInputs
from pipeline.tasks.regression.output import RegressionOutput, ScaleFactor
from pipeline.utils.onnx_graph import GraphOutput, Tensor


def build_outputs(
    output: RegressionOutput, values: Tensor, inputs: GraphInputs
) -> dict[str, GraphOutput]:
    """Return the graph's outputs, given the decision `values` of shape (N, 1)."""
    offsets = inputs.graph.add_constant(np.array(output.offsets, float))
    for factor in output.scale_factors:
        offsets = offsets * _compute_factor(factor, values, inputs)
    bounds = values + offsets
    tensors = {
        "prediction": values.take_columns(0),
        "prediction_low": bounds.take_columns(0),
        "prediction_high": bounds.take_columns(1),
    }
    return {name: GraphOutput(tensor, name) for name, tensor in tensors.items()}


def get_metadata(output: RegressionOutput) -> dict[str, Any]:
    """Return what the graph's metadata says of the prediction interval."""
    return {"coverage": output.coverage}


def _compute_factor(factor: ScaleFactor, y_pred: Tensor, inputs: GraphInputs) -> Tensor:
    column, categories = factor.column, factor.categories
    if isinstance(column, str):
        codes = inputs.encode_categories(
            column, categories, lambda x: x.broadcast(find_indices(x.values, categories), -1)
        )
        return codes.look_up(factor.factors)  # The code -1 selects the last factor.
    values = y_pred if column < 0 else inputs.numeric.take_columns([column])
    is_missing = values.apply("IsNaN")
    knots, factors = factor.knots[None], factor.factors[None, :-1]
    return is_missing.where(
        factor.factors[-1], is_missing.where(0.0, values).interpolate(knots, factors)
    )

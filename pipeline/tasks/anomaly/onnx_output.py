"""`AnomalyOutput.to_columns` as nodes of an ONNX graph."""

from typing import Any

import numpy as np

from pipeline.preprocessing.onnx_features import GraphInputs
from pipeline.tasks.anomaly.output import AnomalyOutput
from pipeline.utils.onnx_graph import GraphOutput, Tensor


def build_outputs(
    output: AnomalyOutput, values: Tensor, inputs: GraphInputs
) -> dict[str, GraphOutput]:
    """Return the graph's outputs, given the decision `values` of shape (N, 1)."""
    scores = values.take_columns(0)
    indices = scores.apply("Greater", output.threshold).cast(int)
    # A knot is just above its score, since only a higher score exceeds it.
    knots = np.append(-np.inf, np.nextafter(output.normal_scores.astype(float), np.inf))
    tensors = {
        "prediction": indices.look_up(np.array(inputs.schema.classes, object)),
        "score": scores,
        "p_value": scores.find_last_knots(knots[None]).look_up(output.p_values),
    }
    return {name: GraphOutput(tensor, name) for name, tensor in tensors.items()}


def get_metadata(output: AnomalyOutput) -> dict[str, Any]:
    """Return what the graph's metadata says of the decision rule."""
    return {"threshold": output.threshold, "rate": output.rate}

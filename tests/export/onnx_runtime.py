"""Scoring of ONNX files in ONNX Runtime for Node.js, which contains no Python."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

from pipeline.preprocessing.onnx_features import get_input_name

RUNTIME = Path(__file__).parent / "runtime"


def to_inputs(table, schema):
    """Convert a DataFrame to typed graph inputs, as a caller would."""
    inputs = {}
    for name, column_type in schema.column_types.items():
        cells = table[name]
        if column_type == "date":
            cells = (pd.to_datetime(cells) - pd.Timestamp(0)) / pd.Timedelta(days=1)
        if column_type == "category":
            cells = cells.astype(str).fillna("").tolist()
        else:
            cells = [None if np.isnan(cell) else cell for cell in cells.astype(float)]
        inputs[get_input_name(name)] = cells
    return inputs


def score_in_runtime(requests):
    """Return the result of each {path, inputs} request."""
    command = ["node", RUNTIME / "score.js"]
    return json.loads(subprocess.check_output(command, input=json.dumps(requests).encode()))


def assert_matches_predict(predictor, path, table):
    """Compare every output with the columns of `predict` that its description lists."""
    if not (RUNTIME / "node_modules").is_dir():
        pytest.skip(f"run `npm ci --ignore-scripts` in {RUNTIME}")
    inputs = to_inputs(table, predictor.model.schema)
    (result,) = score_in_runtime([{"path": str(path), "inputs": inputs}])
    predictions = predictor.predict(table)
    for output in onnx.load(path).graph.output:
        expected = predictions[output.doc_string.split(", ")].to_numpy().ravel()
        if expected.dtype.kind == "f":
            assert result["outputs"][output.name] == pytest.approx(expected, rel=1e-8, abs=1e-8)
        else:
            assert result["outputs"][output.name] == expected.tolist()

"""A model with its preprocessing as one ONNX graph, verified against `predict`."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from scipy import sparse

from pipeline import __version__
from pipeline.data.column_types import CategoricalColumn
from pipeline.data.number_parsing import parse_plain_numbers
from pipeline.data.schema import FeatureTable, Schema
from pipeline.export.onnx_kernel import compute_decision_values
from pipeline.model.model import Model
from pipeline.model.prediction import get_output_types
from pipeline.preprocessing.onnx_features import (
    UNKNOWN_CATEGORY,
    GraphInputs,
    encode_features,
    get_input_name,
    parse_categories,
)
from pipeline.utils.arrays import Array, to_dense
from pipeline.utils.errors import InputError, format_names
from pipeline.utils.onnx_graph import Graph, GraphOutput
from pipeline.utils.shell_quoting import format_override

TOLERANCE = 1e-6  # Absolute, or relative for outputs above 1.
_PRODUCER = "svm-pipeline"
_HEADER_BYTES = 32  # A serialized model starts with its IR version and its producer.
_MAX_BYTES = 2**31 - 2**24  # Protobuf's limit on a file, less an allowance for the nodes.
_MAX_VERIFIED_ROWS = 50  # Each is also checked with missing, unknown and out-of-range values.
_PERTURBED_FRACTION = 0.15  # Of the cells.


def is_exported_model(path: Path) -> bool:
    """Return whether `path` is a file that `export` wrote."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _PRODUCER.encode() in file.read(_HEADER_BYTES)


def build_onnx_model(model: Model, metadata: dict[str, str]) -> onnx.ModelProto:
    """Return the verified graph of `model`. Raises `InputError` if it cannot be exported."""
    schema = model.schema
    if text_columns := list(model.preprocessor.vocabularies):
        raise InputError(
            f"ONNX's operators cannot tokenize the text of {format_names(text_columns)} as predict "
            "does. Serve the model with MLflow, or train without text: "
            f"{format_override('data.drop', text_columns)}"
        )
    row_count, problem_count = model.expansion.dual_coef.shape
    inputs = GraphInputs(Graph(), schema)
    features = encode_features(inputs, model.preprocessor, model.scaling)
    size = (
        8
        * row_count
        * (features.dense_count + problem_count + 2 * len(model.preprocessor.one_hot_encodings))
    )
    if size > _MAX_BYTES and not model.expansion.kernel.is_linear:
        raise InputError(
            f"The model's {row_count:,} support vectors need {size / 1e9:.1f} GB, and an ONNX file "
            "holds 2 GB. Train a smaller model with model.solver=nystroem."
        )
    task_module = import_module(f"pipeline.tasks.{model.task}.onnx_output")
    values = compute_decision_values(features, model.expansion)
    outputs = task_module.build_outputs(model.output, values, inputs)
    graph = inputs.graph.build(outputs, get_output_types(model))
    graph.producer_name, graph.producer_version = _PRODUCER, __version__
    fields = {"classes": schema.classes, **task_module.get_metadata(model.output)}
    encoded = {key: json.dumps(value, ensure_ascii=False) for key, value in fields.items()}
    onnx.helper.set_model_props(graph, {"task": model.task, **encoded, **metadata})
    onnx.checker.check_model(graph, full_check=True)
    _verify(graph, outputs, model)
    return graph


def _verify(graph: onnx.ModelProto, outputs: dict[str, GraphOutput], model: Model) -> None:
    """Raise unless ONNX's reference implementation agrees with `predict`."""
    schema = model.schema
    numeric, strings = _make_verification_rows(model)
    categorical = {name: parse_categories(schema, name, cells) for name, cells in strings.items()}
    is_marker = np.isin(numeric, parse_plain_numbers(schema.missing_values))
    features = _make_table(schema, np.where(is_marker, np.nan, numeric), categorical)
    expected = model.output.to_columns(model.decision_function(features), schema.classes, features)
    columns = dict(zip(schema.numeric_columns, numeric.T, strict=True)) | strings
    feeds = {get_input_name(name): cells[:, None] for name, cells in columns.items()}
    with np.errstate(all="ignore"):
        results: Any = ReferenceEvaluator(graph).run(None, feeds)
    for (name, output), actual in zip(outputs.items(), results, strict=True):
        names = [output.columns] if isinstance(output.columns, str) else output.columns
        reference = np.column_stack([expected[column] for column in names]).reshape(actual.shape)
        matches = actual == reference
        if reference.dtype.kind == "f":
            scale = np.maximum(np.abs(reference), max(1, np.median(np.abs(reference))))
            matches = np.abs(actual - reference) <= TOLERANCE * scale
        if not matches.all():
            raise InputError(
                f"The graph's {name!r} differs from predict in {np.count_nonzero(~matches)} of "
                f"{matches.size} verified values, so it was not written. Serve it with MLflow."
            )


def _make_table(
    schema: Schema, numeric: Array, categorical: dict[str, CategoricalColumn]
) -> FeatureTable:
    return FeatureTable(sparse.csr_array(numeric) if schema.is_sparse else numeric, categorical)


def _make_verification_rows(model: Model) -> tuple[Array, dict[str, Array]]:
    """Return the model's background rows, decoded, followed by a perturbed copy of them."""
    schema, statistics = model.schema, model.preprocessor.statistics
    encoded = model.background[:_MAX_VERIFIED_ROWS]
    row_count = encoded.shape[0]
    rng = np.random.default_rng(0)

    def append_perturbed(cells: Array, replacements: list[Any]) -> Array:
        is_replaced = rng.random(row_count) < _PERTURBED_FRACTION
        others = np.array(replacements, cells.dtype)[
            rng.integers(len(replacements), size=row_count)
        ]
        return np.concatenate([cells, np.where(is_replaced, others, cells)])

    # Every numeric encoding is monotone, so interpolating an encoded grid inverts it.
    grid = np.vstack([statistics.minimum, statistics.quantiles, statistics.maximum]).astype(float)
    encodings = model.preprocessor.one_hot_encodings
    blanks = {name: parse_categories(schema, name, [""] * len(grid)) for name in encodings}
    encoded_grid = model.encode(_make_table(schema, grid, blanks))
    numeric = np.empty((2 * row_count, grid.shape[1]))
    rows, knots = (to_dense(X[:, : grid.shape[1]]) for X in (encoded, encoded_grid))
    for index, (low, high) in enumerate(zip(grid[0], grid[-1], strict=True)):
        cells = np.interp(rows[:, index], knots[:, index], grid[:, index])
        numeric[:, index] = append_perturbed(cells, [np.nan, 2 * low - high, 2 * high - low])

    strings = {}
    end = encoded.shape[1]
    for name, encoding in reversed(encodings.items()):
        start = end - len(encoding.feature_names)
        codes = np.minimum(to_dense(encoded[:, start:end]).argmax(axis=1), len(encoding.categories))
        cells = np.array([*encoding.categories, ""], object)[codes]
        strings[name], end = append_perturbed(cells, ["", UNKNOWN_CATEGORY]), start
    return numeric, strings

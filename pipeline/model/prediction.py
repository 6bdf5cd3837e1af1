"""From raw rows to the prediction table. The command, Python, pyfunc and HTTP all use this."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.data.schema import FeatureTable, Schema
from pipeline.io.raw_table import RawTable, cast_mixed_to_string
from pipeline.model.model import Model
from pipeline.utils.arrays import Array, iter_slices
from pipeline.utils.errors import InputError

# These bound the memory of one batch.
_MAX_BATCH_ROWS = 65_536
_MAX_BATCH_DECISION_VALUES = 4_000_000


@dataclass(frozen=True)
class PredictionBatch:
    """The prediction table of some rows, with what an explanation of them needs."""

    features: FeatureTable
    labels: Array  # Predicted class indices, or a regression's predictions.
    table: pd.DataFrame
    unknown_counts: Counter[str]  # By column, the values that were imputed or ignored.


def predict_batch(
    model: Model, raw: RawTable, first_row: int = 0, thread_count: int = 1
) -> PredictionBatch:
    """Predict every row of `raw`, whose first row has the number `first_row` in its file."""
    features, unknown_rows = model.schema.parse_features(raw, first_row)
    decision_values = model.decision_function(features, thread_count)

    preprocessor = model.preprocessor
    for name, indices in preprocessor.find_unknown_values(features, model.schema).items():
        unknown_rows[name] = np.union1d(unknown_rows.get(name, indices), indices)
    unknown_per_row = np.zeros(len(features), np.int64)
    for indices in unknown_rows.values():
        unknown_per_row[indices] += 1
    numeric = preprocessor.clip_dates(features.numeric)
    is_out_of_range = preprocessor.statistics.is_out_of_range(numeric)

    columns = _build_columns(
        model, decision_values, features, first_row, is_out_of_range, unknown_per_row
    )
    identifiers = {
        f"input_{name}" if name in columns else name: values
        for name, values in _get_identifiers(model.schema, raw).items()
    }
    table = pd.DataFrame({"row": columns["row"]} | identifiers | columns)
    counts = Counter({name: len(indices) for name, indices in unknown_rows.items() if len(indices)})
    return PredictionBatch(features, model.output.predict(decision_values), table, counts)


def iter_batch_slices(model: Model, row_count: int) -> Iterator[slice]:
    """Yield slices of rows that are small enough to predict at once."""
    affordable_rows = 1 + _MAX_BATCH_DECISION_VALUES // model.output.problem_count
    return iter_slices(row_count, min(_MAX_BATCH_ROWS, affordable_rows))


def iter_predictions(
    model: Model, raw: RawTable, first_row: int = 0, thread_count: int = 1
) -> Iterator[PredictionBatch]:
    """Predict any number of rows, in batches of bounded memory."""
    for rows in iter_batch_slices(model, len(raw)):
        yield predict_batch(model, raw.take(rows), first_row + rows.start, thread_count)


def to_raw_table(table: Any) -> tuple[RawTable, pd.Index]:
    """Return the cells of an in-memory table, and its pandas index or else the row numbers."""
    raw = RawTable.from_object(table)
    if not len(raw):
        raise InputError("The table has no rows to score.")
    return raw, table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(len(raw))


def build_prediction_table(
    model: Model, decision_values: Array, features: FeatureTable | None = None
) -> pd.DataFrame:
    """Return the output layer's columns for decision values of shape (rows, problems)."""
    return pd.DataFrame(model.output.to_columns(decision_values, model.schema.classes, features))


def get_output_types(model: Model) -> dict[str, np.dtype[Any]]:
    """Return the dtype of each column of the prediction table, except the identifiers."""
    decision_values = np.zeros((1, model.output.problem_count))
    columns = _build_columns(
        model, decision_values, None, 0, np.zeros(1, bool), np.zeros(1, np.int64)
    )
    return {name: values.dtype for name, values in columns.items()}


def _build_columns(
    model: Model,
    decision_values: Array,
    features: FeatureTable | None,
    first_row: int,
    is_out_of_range: Array,
    unknown_per_row: Array,
) -> dict[str, Array]:
    return {
        "row": first_row + np.arange(len(decision_values), dtype=np.int64),
        **model.output.to_columns(decision_values, model.schema.classes, features),
        "far_from_training": is_out_of_range,
        "unknown_values": unknown_per_row,
    }


def _get_identifiers(schema: Schema, raw: RawTable) -> dict[str, Any]:
    if not schema.identifiers:
        return {}
    cells = schema.align_columns(raw)
    present = [name for name in schema.identifiers if name in cells.column_names]
    return {name: _to_pandas_losslessly(cast_mixed_to_string(cells[name])) for name in present}


def _to_pandas_losslessly(column: pa.ChunkedArray) -> Any:
    # With a missing value, pandas would cast integers to floats, which rounds the long ones.
    is_nullable_integer = pa.types.is_integer(column.type) and column.null_count > 0
    return column.to_pandas(types_mapper=pd.ArrowDtype if is_nullable_integer else None).array

"""Prediction with optional explanations, shared by the Python API and the served model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from pipeline.io.raw_table import RawTable
from pipeline.model.model import Model
from pipeline.model.prediction import PredictionBatch, iter_predictions, to_raw_table
lazy from pipeline.explanation.local_explanation import explain_predictions


def iter_output_batches(
    model: Model, raw: RawTable, first_row: int, explain: bool, thread_count: int
) -> Iterator[PredictionBatch]:
    """Yield the predictions in batches. With `explain`, the explanation columns are appended."""
    for batch in iter_predictions(model, raw, first_row, thread_count):
        if explain:
            explanation = explain_predictions(model, batch.features, batch.labels, thread_count)
            batch = replace(batch, table=pd.concat([batch.table, explanation], axis=1))
        yield batch


def predict_frame(model: Model, table: Any, explain: bool, thread_count: int) -> pd.DataFrame:
    """Return the columns that the `predict` command writes, on the index of `table`."""
    raw, index = to_raw_table(table)
    batches = iter_output_batches(model, raw, 0, explain, thread_count)
    return pd.concat([batch.table for batch in batches]).set_axis(index)

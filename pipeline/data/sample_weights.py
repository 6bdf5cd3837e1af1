"""Reading and validation of the `data.weight` column."""

from dataclasses import replace

import numpy as np

from pipeline.data.labeled_data import LabeledData
from pipeline.data.metadata_reader import MetadataReader
from pipeline.data.number_parsing import NumberFormat, infer_numbers
from pipeline.data.schema import add_column_context
from pipeline.io.column_names import find_column, resolve_columns
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError


def attach_training_weights(
    data: LabeledData, reader: MetadataReader, notes: list[str]
) -> LabeledData:
    """Return `data` with its sample weights, if it has any, and without rows of weight 0."""
    name = reader.settings.weight or reader.raw.weight_column
    if name is None:
        return data
    (name,) = resolve_columns([name], reader.raw.cells.column_names, "data.weight")
    return _attach_weights(data, _read_weights(name, data, reader), notes)


def attach_test_weights(
    test: LabeledData, training: LabeledData, reader: MetadataReader, notes: list[str]
) -> LabeledData:
    """Weight a test file if the training rows are weighted. It need not have the column."""
    if training.target.sample_weight is None:
        return test
    name = reader.settings.weight or reader.raw.weight_column
    if name and find_column(name, reader.raw.cells.column_names):
        return attach_training_weights(test, reader, notes)
    notes.append("There is no data.weight column, so all rows have the same weight.")
    return _attach_weights(test, np.full(len(test), training.target.sample_weight.mean()), notes)


def _read_weights(name: str, data: LabeledData, reader: MetadataReader) -> Array:
    with add_column_context(name):
        parsed, _ = infer_numbers(
            reader.raw.cells[name], NumberFormat(reader.schema.decimal_separator)
        )
    weights = parsed.values[data.row_numbers].astype(float)
    is_invalid = ~(np.isfinite(weights) & (weights >= 0))
    if is_invalid.any():
        first = is_invalid.argmax()
        cell = reader.raw.cells[name][int(data.row_numbers[first])].as_py()
        raise InputError(
            f"The data.weight column {name!r} needs a non-negative number in every row, but "
            f"{is_invalid.sum():,} have none. The first is row {data.row_numbers[first]:,}: "
            f"{'' if cell is None else cell!r}. Correct or delete those rows."
        )
    if not weights.any():
        raise InputError(
            f"The data.weight column {name!r} is 0 in every row. Set data.weight to another column."
        )
    return weights


def _attach_weights(data: LabeledData, weights: Array, notes: list[str]) -> LabeledData:
    data = replace(data, target=replace(data.target, sample_weight=weights))
    if weights.all():
        return data
    notes.append(f"{np.count_nonzero(weights == 0):,} rows of weight 0 were excluded.")
    return data.take(np.flatnonzero(weights))

"""Input values in their original units, formatted for display."""

import math
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data.schema import FeatureTable, Schema
from pipeline.utils.arrays import Array, to_dense

MISSING = "(missing)"
_MAX_TEXT_LENGTH = 80  # Characters: one line.
_RANGE_DIGITS = 3  # Significant digits of a range's width that its bounds keep.
_SECONDS_PER_DAY = 86_400


def build_input_table(
    features: FeatureTable, schema: Schema, names: list[str], indices: Array | slice = slice(None)
) -> pd.DataFrame:
    """Return the columns `names` of the rows `indices`, with dates and categories as strings."""
    requested = set(names)
    numeric = {name: i for i, name in enumerate(schema.numeric_columns) if name in requested}
    X = to_dense(features.numeric[:, list(numeric.values())][indices])
    columns = dict(zip(numeric, X.T, strict=True))
    for name in names:
        if name in features.categorical:
            column = features.categorical[name]
            columns[name] = column.broadcast(column.values, "")[indices]
        elif schema.column_types[name] == "date":
            columns[name] = [format_date(days) for days in columns[name]]
    return pd.DataFrame({name: columns[name] for name in names})


def get_numeric_column(features: FeatureTable, schema: Schema, name: str) -> Array:
    """Return a numeric or date column as a dense float64 array of shape (rows,)."""
    index = schema.numeric_columns.index(name)
    return to_dense(features.numeric[:, [index]])[:, 0].astype(float)


def decode_target(values: Array, schema: Schema) -> Array:
    """Return class names for class indices, and a numeric target unchanged."""
    return np.array(schema.classes, object)[values] if schema.classes else values


def format_column_name(column: str) -> str:
    """Prefix a numeric column name, which would otherwise read as a value."""
    return f"column {column}" if column.isdecimal() else column


def format_date(days: float) -> str:
    """Format days since 1970, or return an empty string for a missing value."""
    if pd.isna(days):
        return ""
    timestamp = pd.Timestamp(round(days * _SECONDS_PER_DAY), unit="s")
    return str(timestamp).removesuffix(" 00:00:00")


def format_range(low: float, high: float, column_type: str) -> str:
    """Format a numeric or date range, with just enough digits to distinguish its bounds."""
    if column_type == "date":
        bounds = [format_date(low), format_date(high)]
    else:
        width = high - low or abs(high) or 1
        decimals = max(0, _RANGE_DIGITS - 1 - math.floor(math.log10(width)))
        bounds = [f"{round(bound, decimals):z,.12g}" for bound in (low, high)]
    return " to ".join(dict.fromkeys(bounds))


def format_cell_value(value: Any) -> str:
    """Format a cell of `build_input_table`, truncating long text."""
    if pd.isna(value) or value == "":
        return MISSING
    if not isinstance(value, str):
        return f"{value:,.7g}"
    return value if len(value) <= _MAX_TEXT_LENGTH else f"{value[: _MAX_TEXT_LENGTH - 1]}…"


def format_word_presence(column: str, word: str, is_present: bool) -> str:
    """Format the statement that a text column contains `word`, or does not."""
    return f"{format_column_name(column)} {'has' if is_present else 'lacks'} “{word}”"

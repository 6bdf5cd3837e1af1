"""Parsed columns: categorical (dictionary-encoded strings) and numeric."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.io.column_names import normalize_text
from pipeline.io.raw_table import MIXED, cast_mixed_to_string
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError


@dataclass(frozen=True)
class CategoricalColumn:
    """A dictionary-encoded string column."""

    codes: Array  # Shape (row_count,): indices into `values`, or -1 for a missing value.
    values: list[str]

    def count_codes(self) -> Array:
        """Return the row count of each value, in the order of `values`."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.values))

    def count_values(self) -> dict[str, int]:
        """Return the row count of each value, by value."""
        return dict(zip(self.values, self.count_codes().tolist(), strict=True))

    def broadcast(self, per_value: Sequence[object] | Array, missing: Any) -> Array:
        """Expand one entry per value to one per row. `missing` sets the fill value and dtype."""
        dtype = object if isinstance(missing, str) else np.asarray(missing).dtype
        entries = np.append(np.asarray(per_value, dtype), missing)  # Code -1 selects the last.
        return entries[self.codes]

    def rename_values(self, names: Sequence[str | None]) -> CategoricalColumn:
        """Replace each value by its entry in `names`. Equal names merge; None means missing."""
        values = sorted({name for name in names if name is not None})
        indices = {value: index for index, value in enumerate(values)}
        codes = [-1 if name is None else indices[name] for name in names]
        return CategoricalColumn(self.broadcast(codes, -1), values)

    def mask_values(self, values: Iterable[str]) -> CategoricalColumn:
        """Return a copy in which `values` are missing."""
        masked = set(values)
        return self.rename_values([None if value in masked else value for value in self.values])

    def take(self, rows: Array | slice) -> CategoricalColumn:
        """Select `rows`, and remove the values that do not occur in them."""
        codes = self.codes[rows]
        used_codes = np.unique(codes[codes >= 0])
        values = [self.values[code] for code in used_codes]
        return CategoricalColumn(
            np.where(codes < 0, -1, np.searchsorted(used_codes, codes)), values
        )

    def concatenate(self, other: CategoricalColumn) -> CategoricalColumn:
        """Append the rows of `other`, merging equal values."""
        shifted_codes = np.where(other.codes < 0, -1, len(self.values) + other.codes)
        codes = np.concatenate([self.codes, shifted_codes])
        values = self.values + other.values
        return CategoricalColumn(codes, values).rename_values(values)


@dataclass(frozen=True)
class NumericColumn:
    """A column of numbers, or of dates as days since 1970."""

    values: Array  # Shape (row_count,), with NaN for missing and invalid cells.
    invalid_rows: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    # Whether some cell was valid only with the other decimal separator.
    has_other_decimal_separator: bool = False


def is_readable(column: pa.ChunkedArray) -> bool:
    """Return whether the column has a scalar type, as opposed to a nested or binary one."""
    is_binary = column.type in (pa.binary(), pa.large_binary(), pa.binary_view())
    is_binary = is_binary or pa.types.is_fixed_size_binary(column.type)
    return column.type == MIXED or not (pa.types.is_nested(column.type) or is_binary)


def is_numeric(column: pa.ChunkedArray) -> bool:
    """Return whether the column has an integer, floating-point or decimal Arrow type."""
    dtype = column.type
    return pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_decimal(dtype)


def to_categorical(column: pa.ChunkedArray, missing: Iterable[str] = ("",)) -> CategoricalColumn:
    """Convert scalar cells to normalized strings. `missing` is matched case-insensitively."""
    if not is_readable(column):
        raise InputError(f"The type {column.type} is not supported.")
    encoded = pc.dictionary_encode(cast_mixed_to_string(column).combine_chunks())
    values = encoded.dictionary.to_pylist()
    if pa.types.is_floating(column.type):
        values = ["" if np.isnan(value) else f"{value:.15g}" for value in values]
    markers = {marker.casefold() for marker in missing}
    names = [None if name.casefold() in markers else name for name in map(normalize_text, values)]
    return CategoricalColumn(encoded.indices.fill_null(-1).to_numpy(), values).rename_values(names)


def make_string_column(values: Sequence[str]) -> pa.ChunkedArray:
    """Wrap `values` in an Arrow string column."""
    return pa.chunked_array([values], pa.string())

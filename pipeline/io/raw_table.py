"""A table as read from a file, before column type inference."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import islice
from numbers import Real
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from pipeline.io.column_names import get_original_names, make_column_names
from pipeline.io.input_file import FileDialect
from pipeline.utils.errors import InputError

CELLS_PER_BATCH = 2_000_000  # Some tens of megabytes.
_CELLS_PER_PYTHON_BATCH = CELLS_PER_BATCH // 8  # Python objects take about 8 times the memory.
_MAX_EXACT_INTEGER = 2**53  # float64 represents every integer up to this.

# The type of a column with both numbers and strings. Its numeric cells are never parsed again.
MIXED = pa.struct({"text": pa.string(), "number": pa.float64()})


@dataclass(frozen=True)
class RawTable:
    """Named Arrow columns, each of type string, `MIXED`, or the type that the format declares."""

    cells: pa.Table
    is_headerless: bool = False  # The columns are named 0, 1, ...
    target: str | None = None  # The target column, if the format defines one.
    nominal_columns: frozenset[str] = frozenset()  # Declared categorical by the format.
    sparse_features: sparse.csr_array | None = None  # LIBSVM features; column j is named str(j).
    dialect: FileDialect = field(default_factory=FileDialect)
    notes: tuple[str, ...] = ()  # Messages about skipped or filled cells.
    weight_column: str | None = None  # The sample weights, if the format defines them.

    def __len__(self) -> int:
        return self.cells.num_rows

    def take(self, rows: slice) -> RawTable:
        """Return a slice of the rows."""
        features = None if self.sparse_features is None else self.sparse_features[rows]
        return replace(self, cells=self.cells[rows], sparse_features=features)

    @classmethod
    def from_columns(cls, header: Sequence[object], columns: Sequence[Any]) -> RawTable:
        """Build a table from Arrow arrays of any type."""
        cells = pa.table(list(map(_normalize_type, columns)), names=make_column_names(header))
        return cls(cells, dialect=FileDialect(original_names=get_original_names(header)))

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> RawTable:
        """Build a table from a DataFrame, ignoring its index."""
        columns = [_convert_series(values) for _, values in frame.items()]
        table = cls.from_columns(list(frame.columns), columns)
        return replace(table, is_headerless=isinstance(frame.columns, pd.RangeIndex))

    @classmethod
    def from_object(cls, table: Any) -> RawTable:
        """Build a table from pandas, polars, Arrow, NumPy, or anything that `DataFrame` accepts."""
        if isinstance(table, pd.DataFrame):
            return cls.from_frame(table)
        try:
            if not hasattr(table, "__arrow_c_stream__"):
                return cls.from_frame(pd.DataFrame(table))
            columns = pa.table(table)
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Expected a pandas, polars or Arrow table or a 2-D array, got "
                f"{type(table).__qualname__} ({error})."
            ) from None
        return cls.from_columns(columns.column_names, columns.columns)


def is_text(column: pa.ChunkedArray) -> bool:
    """Return whether the column has an Arrow string type."""
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def cast_mixed_to_string(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a `MIXED` column as strings, and any other column unchanged."""
    return pc.struct_field(column, "text") if column.type == MIXED else column


def format_cell(cell: object) -> str:
    """Format a cell as a spreadsheet displays it: 7.0 becomes 7."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def make_column(cells: Sequence[object]) -> pa.Array:
    """Convert Python values, with None for missing, to a numeric, string or `MIXED` array."""
    types = set(map(type, cells)) - {type(None)}
    numeric_types = {cls for cls in types if issubclass(cls, Real | Decimal) and cls is not bool}
    if types and types <= {int, float}:
        with suppress(pa.ArrowInvalid, OverflowError):  # An identifier may overflow int64.
            return _cast_to_integer_if_exact(pa.array(cells))
    strings = pa.array([None if cell is None else format_cell(cell) for cell in cells], pa.string())
    if not numeric_types:
        return strings
    numbers: list[Any] = [cell if type(cell) in numeric_types else None for cell in cells]
    floats = [None if number is None else float(number) for number in numbers]
    return pa.StructArray.from_arrays([strings, pa.array(floats, pa.float64())], fields=list(MIXED))


def iter_row_batches(rows: Iterator[Sequence[Any]], schema: pa.Schema) -> Iterator[pa.Table]:
    """Yield Arrow tables from rows that have one Python value for each field of `schema`."""
    batch_size = 1 + _CELLS_PER_PYTHON_BATCH // len(schema)
    while batch := list(islice(rows, batch_size)):
        columns = zip(zip(*batch, strict=True), schema.types, strict=True)
        yield pa.table([pa.array(cells, dtype) for cells, dtype in columns], schema=schema)


def _cast_to_integer_if_exact(numbers: pa.Array) -> pa.Array:
    """Cast integral floats to int64, so that the identifier 1000 is not output as 1000.0."""
    if pa.types.is_integer(numbers.type):
        return numbers
    is_integral = pc.equal(pc.floor(numbers), numbers)
    is_exact = pc.and_(is_integral, pc.less(pc.abs(numbers), _MAX_EXACT_INTEGER))
    return numbers.cast(pa.int64()) if pc.all(is_exact).as_py() else numbers


def _convert_series(values: pd.Series) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError:  # An object column of several types.
        return make_column(values.astype(object).where(values.notna(), None).tolist())


def _normalize_type(column: Any) -> Any:
    """Convert dictionary, extension, view and binary arrays to the basic Arrow types."""
    dtype = column.type
    if pa.types.is_dictionary(dtype):
        if dtype.value_type == pa.string_view():  # From polars. Arrow cannot decode views.
            column = column.cast(pa.dictionary(dtype.index_type, pa.large_string()))
        return _normalize_type(_decode_dictionary(column))
    if dtype == pa.uuid():
        return make_column(column.to_pylist())
    if isinstance(dtype, pa.BaseExtensionType):
        strings = column.to_pandas().astype("string").to_numpy(object, na_value=None)
        strings[column.is_null().to_numpy(zero_copy_only=False)] = None  # Intervals lose nulls.
        return make_column(strings)
    if pa.types.is_struct(dtype) and not dtype.num_fields:  # Parquet rejects empty structs.
        return pa.nulls(len(column), pa.large_string())
    if pa.types.is_float16(dtype):
        return column.cast(pa.float32())
    if dtype in (pa.null(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()):
        with suppress(pa.ArrowInvalid):  # Bytes that are not UTF-8 stay binary.
            return column.cast(pa.large_string())
    return column


def _decode_dictionary(column: Any) -> Any:
    """Decode chunk by chunk, since `cast` fails on extension values such as `pd.cut` intervals."""
    if isinstance(column, pa.Array):
        return column.dictionary_decode()
    chunks = [chunk.dictionary_decode() for chunk in column.chunks]
    return pa.chunked_array(chunks, column.type.value_type)

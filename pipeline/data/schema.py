"""The training schema, which determines how test and inference data are parsed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse

from pipeline.data import date_parsing, number_parsing
from pipeline.data.column_types import (
    CategoricalColumn,
    NumericColumn,
    is_numeric,
    is_readable,
    to_categorical,
)
from pipeline.data.normalization import parse_boolean
from pipeline.data.number_notation import requires_notation, strip_notation
from pipeline.data.number_parsing import (
    MAX_INVALID_FRACTION,
    NumberFormat,
    describe_invalid_values,
    get_invalid_fraction,
    validate_numbers,
)
from pipeline.io.column_names import match_names
from pipeline.io.input_file import FileDialect, InputFile
from pipeline.io.raw_table import RawTable
from pipeline.io.tokens import MISSING_STRINGS
from pipeline.utils.arrays import Array, Matrix, stack_rows
from pipeline.utils.errors import InputError, format_names, suggest_nearest

PARSER_VERSION = 3  # The version of the parsing rules. A model keeps the one it was trained with.
_MIN_INVALID_ROWS = 20  # Fewer invalid cells are imputed, whatever their fraction of a batch.


@dataclass(frozen=True)
class FeatureTable:
    """Parsed feature columns."""

    numeric: Matrix  # Shape (row_count, len(Schema.numeric_columns)), with NaN for missing values.
    categorical: dict[str, CategoricalColumn]  # The category, text and sequence columns.

    def __len__(self) -> int:
        return self.numeric.shape[0]

    def take(self, rows: Array | slice) -> FeatureTable:
        """Select `rows`."""
        categorical = {name: column.take(rows) for name, column in self.categorical.items()}
        return FeatureTable(self.numeric[rows], categorical)

    def concatenate(self, other: FeatureTable) -> FeatureTable:
        """Append the rows of `other`."""
        categorical = {
            name: column.concatenate(other.categorical[name])
            for name, column in self.categorical.items()
        }
        return FeatureTable(stack_rows([self.numeric, other.numeric]), categorical)


@dataclass(frozen=True)
class Schema:
    """The column types and formats of the training file. The defaults describe older models."""

    column_types: dict[str, str]  # numeric, date, category, text or sequence, in file order.
    target: str
    classes: list[str]  # In a binary problem, the second is the positive class.
    identifiers: list[str] = field(default_factory=list)  # Copied to the predictions.
    units: dict[str, str] = field(default_factory=dict)
    day_first: dict[str, bool] = field(default_factory=dict)
    missing_values: list[str] = field(default_factory=list)
    decimal_separator: str | None = None
    headerless_column_count: int | None = None  # None if the file had a header.
    is_sparse: bool = False
    # For the columns whose separator differs from `decimal_separator`.
    column_decimal_separators: dict[str, str] = field(default_factory=dict)
    # Declared categories that would otherwise be missing values, such as "none".
    missing_like_categories: dict[str, list[str]] = field(default_factory=dict)
    # Columns that a type-inferring parser would misread, such as 007 or 8.250,00.
    string_columns: list[str] = field(default_factory=list)
    one_hot_target_columns: list[str] = field(default_factory=list)
    one_based: bool = False  # A LIBSVM file without the index 0.
    dialect: FileDialect = field(default_factory=FileDialect)
    # Version 1 parses strictly, and infers the decimal separator and day order from each file.
    # Version 2 reads each cell's currency, percent sign and time fields by themselves.
    parser_version: int = 1
    has_time_zone: dict[str, bool] = field(default_factory=dict)  # By timestamp column.
    boolean_columns: list[str] = field(default_factory=list)  # Numeric, with only 0 and 1.
    task: str = "classification"  # What `task=auto` resolved to. A regression has no `classes`.
    target_format: NumberFormat | None = None  # Of a numeric target.
    normal_labels: list[str] = field(default_factory=list)  # The labels that are no anomalies.
    encodes_unknown_categories: bool = False  # As evidence of an anomaly, instead of as zeros.

    @cached_property
    def numeric_columns(self) -> list[str]:
        """The numeric and date columns, in the order of `FeatureTable.numeric`."""
        return [name for name, dtype in self.column_types.items() if dtype in ("numeric", "date")]

    @property
    def target_columns(self) -> list[str]:
        """The target column, the columns of a one-hot target, or none."""
        return self.one_hot_target_columns or ([self.target] if self.target else [])

    @property
    def is_legacy(self) -> bool:
        """Whether the columns are parsed by the rules of version 1 or 2."""
        return self.parser_version <= 2

    @cached_property
    def number_formats(self) -> dict[str, NumberFormat]:
        """The format of each numeric column."""
        return {
            name: NumberFormat(
                self.column_decimal_separators.get(name, self.decimal_separator),
                self.units.get(name, "") if self.is_legacy else "",  # Else it is already stripped.
                strict=self.parser_version == 1,
            )
            for name, column_type in self.column_types.items()
            if column_type == "numeric"
        }

    def override_formats(
        self, decimal: str | None = None, day_first: bool | None = None, missing: Sequence[str] = ()
    ) -> Schema:
        """Return a copy for data with another decimal separator, day order or missing markers."""
        schema = replace(self, missing_values=[*self.missing_values, *missing])
        if decimal is not None:
            separator = number_parsing.DECIMAL_SEPARATORS.get(decimal)
            if separator is None:
                raise InputError(f"decimal must be point or comma, got {decimal!r}.")
            schema = replace(schema, decimal_separator=separator, column_decimal_separators={})
        if day_first is not None:
            schema = replace(schema, day_first=dict.fromkeys(self.numeric_columns, day_first))
        return schema

    def apply_dialect(self, source: InputFile) -> InputFile:
        """Return `source` with the column names and the dialect of the training file."""
        names = tuple(self.column_types) if self.headerless_column_count is None else ()
        return replace(
            source, expected_columns=names, training_dialect=self.dialect, legacy=self.is_legacy
        )

    def align_columns(self, raw: RawTable) -> pa.Table:
        """Return the cells of `raw`, with the columns renamed as in training."""
        table = raw.cells
        column_count = self.headerless_column_count
        if column_count is not None and raw.is_headerless and table.num_columns != column_count:
            all_names = map(str, range(column_count))
            feature_names = [name for name in all_names if name not in self.target_columns]
            if table.num_columns != len(feature_names):
                raise InputError(
                    f"The data has no header and {table.num_columns} columns; the training file "
                    f"had {column_count}, including the target."
                )
            return table.rename_columns(feature_names)
        expected = dict.fromkeys([*self.column_types, *self.identifiers, *self.target_columns])
        renames = {old: new for new, old in match_names(expected, table.column_names).items()}
        return table.rename_columns([renames.get(name, name) for name in table.column_names])

    def parse_features(
        self, raw: RawTable, first_row: int = 0
    ) -> tuple[FeatureTable, dict[str, Array]]:
        """Parse the feature columns of `raw` as in training.

        Args:
            raw: A batch of rows.
            first_row: The batch's row offset in its file, for error messages.

        Returns:
            The features, and the indices of the invalid cells of each column that has any.
        """
        if raw.sparse_features is not None:
            return FeatureTable(self._parse_sparse(raw.sparse_features, first_row), {}), {}
        table = self.align_columns(raw)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        if absent := [name for name in self.column_types if name not in columns]:
            raise InputError(
                f"The data lacks {len(absent)} of the model's columns: {format_names(absent)}."
                f"{suggest_nearest(absent[0], columns.keys() - self.column_types.keys())}"
            )
        matrix, invalid_rows = self._parse_numeric_columns(columns, len(raw), first_row)
        categorical = {}
        for name, column_type in self.column_types.items():
            if column_type not in ("numeric", "date"):
                with add_column_context(name):
                    categorical[name] = self._parse_strings(name, columns[name])
        matrix = sparse.csr_array(matrix) if self.is_sparse else np.ascontiguousarray(matrix)
        return FeatureTable(matrix, categorical), invalid_rows

    def _parse_numeric_columns(
        self, columns: dict[str, pa.ChunkedArray], row_count: int, first_row: int
    ) -> tuple[Array, dict[str, Array]]:
        selected = [columns[name] for name in self.numeric_columns]
        matrix = allocate_numeric_matrix(row_count, selected)
        separator = self.decimal_separator
        if self.parser_version == 1:
            separator = separator or number_parsing.infer_decimal_separator(selected)
        invalid_rows = {}
        has_other_separator = False
        for index, (name, column) in enumerate(zip(self.numeric_columns, selected, strict=True)):
            with add_column_context(name):
                parsed = self._parse_numeric_column(name, column, separator)
                parsed = validate_numbers(parsed, column, self.missing_values, first_row)
                self._check_invalid_cells(name, parsed, column, first_row)
            matrix[:, index] = parsed.values
            has_other_separator |= parsed.has_other_decimal_separator
            if len(parsed.invalid_rows):
                invalid_rows[name] = parsed.invalid_rows
        if has_other_separator:
            stripped = {
                name: self._strip_notation(name, columns[name]) for name in self.number_formats
            }
            number_parsing.check_decimal_separator(stripped, self.number_formats)
        return matrix, invalid_rows

    def _strip_notation(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        if self.is_legacy:
            return column
        column = number_parsing.mask_strings(column, self.missing_values)
        return strip_notation(column, self.units.get(name, ""))

    def _check_invalid_cells(
        self, name: str, parsed: NumericColumn, column: pa.ChunkedArray, first_row: int
    ) -> None:
        if len(parsed.invalid_rows) < _MIN_INVALID_ROWS:
            return
        if first_row == 0 and np.isnan(parsed.values).all():
            values = format_names(number_parsing.list_invalid_values(parsed, column), 3)
            raise InputError(
                f"The type was {self.column_types[name]} in training, but the values are {values}."
            )
        if not self.is_legacy and get_invalid_fraction(parsed) > MAX_INVALID_FRACTION:
            raise InputError(describe_invalid_values(parsed, column, self.missing_values))

    def _parse_numeric_column(
        self, name: str, column: pa.ChunkedArray, file_separator: str | None
    ) -> NumericColumn:
        column_type = self.column_types[name]
        if not is_readable(column):
            raise InputError(f"The type was {column_type} in training, but is {column.type}.")
        if column_type == "date":
            self._check_time_zone(name, column)
            inferred = date_parsing.infer_day_first(column) if self.parser_version == 1 else None
            day_first = self.day_first.get(name) if inferred is None else inferred
            return date_parsing.to_days(column, day_first, self.is_legacy)
        if self.parser_version == 1:
            default = replace(self.number_formats[name], decimal_separator=file_separator)
            return number_parsing.infer_numbers(column, default)[0]
        number_format = self.number_formats[name]
        allows_plain = self.is_legacy or not requires_notation(self.units.get(name, ""))
        if allows_plain and (parsed := number_parsing.try_cast(column, number_format)):
            return parsed
        parsed = number_parsing.to_numbers(self._strip_notation(name, column), number_format)
        if len(parsed.invalid_rows) and name in self.boolean_columns:
            return _parse_booleans(parsed, column)
        return parsed

    def _check_time_zone(self, name: str, column: pa.ChunkedArray) -> None:
        if name not in self.has_time_zone:
            return
        expected = self.has_time_zone[name]
        if example := date_parsing.find_time_zone_examples(column).get(not expected):
            actual, trained = ("no", "one") if expected else ("a", "none")
            raise InputError(
                f"{example!r} has {actual} time zone, and the training timestamps had {trained}, "
                "so it is ambiguous. Write the timestamps as in the training file."
            )

    def _parse_strings(self, name: str, column: pa.ChunkedArray) -> CategoricalColumn:
        if name in self.string_columns and is_numeric(column) and column.null_count < len(column):
            raise InputError(
                "Got numbers, but the training categories differ only as strings, like 01 and 1. "
                "Pass strings, for example with pandas.read_csv(..., dtype=str)."
            )
        markers = MISSING_STRINGS.difference(self.missing_like_categories.get(name, ()))
        return to_categorical(column, [*markers, *self.missing_values])

    def _parse_sparse(self, features: sparse.csr_array, first_row: int) -> Matrix:
        if not all(name.isdecimal() for name in self.column_types):
            raise InputError(
                "The file is in LIBSVM format, but the model needs the columns "
                f"{format_names(self.column_types)}."
            )
        if self.one_based and (features.indices == 0).any():
            raise InputError(
                "The file has the index 0, but the training file was one-based, so every column "
                "would shift. Write it one-based, as dump_svmlight_file(zero_based=False) does."
            )
        indices = np.array(list(self.column_types), np.int64)
        features = features.copy()
        features.resize(features.shape[0], max(features.shape[1], indices.max() + 1))
        features = features[:, indices]
        if len(infinite := np.flatnonzero(np.abs(features.data) > number_parsing.MAX_MAGNITUDE)):
            row = first_row + np.searchsorted(features.indptr, infinite[0], "right") - 1
            raise InputError(f"Row {row:,} contains an infinite value. Correct or delete that row.")
        markers = number_parsing.parse_plain_numbers(self.missing_values)
        features.data[np.isin(features.data, markers)] = np.nan
        return features if self.is_sparse else features.toarray()


def _parse_booleans(parsed: NumericColumn, column: pa.ChunkedArray) -> NumericColumn:
    """Parse the invalid cells that spell a boolean, such as True or no, as 1 and 0."""
    strings = to_categorical(column.take(parsed.invalid_rows))
    booleans = strings.broadcast(np.array(list(map(parse_boolean, strings.values)), float), np.nan)
    values = parsed.values.copy()
    values[parsed.invalid_rows] = booleans
    return replace(parsed, values=values, invalid_rows=parsed.invalid_rows[np.isnan(booleans)])


@contextmanager
def add_column_context(name: str) -> Iterator[None]:
    """Prefix the message of an `InputError` with the column's name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Column {name!r}: {error}") from None


def allocate_numeric_matrix(row_count: int, columns: list[pa.ChunkedArray]) -> Array:
    """Allocate a column-major matrix for `columns`: float32 if they all are, else float64."""
    is_float32 = bool(columns) and all(pa.types.is_float32(column.type) for column in columns)
    return np.empty((row_count, len(columns)), np.float32 if is_float32 else np.float64, order="F")

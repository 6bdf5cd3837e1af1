"""Parsing of a numeric target, which is spelled like any numeric column."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from pipeline.config.schema import DataSettings
from pipeline.data.column_types import to_categorical
from pipeline.data.identifiers import DropReason
from pipeline.data.number_parsing import (
    DECIMAL_SEPARATORS,
    NumberFormat,
    infer_decimal_separator,
    to_numbers,
    validate_numbers,
)
from pipeline.data.schema import Schema, add_column_context
from pipeline.data.target import Target
from pipeline.data.target_parser import ParsedTarget
from pipeline.data.type_inference import ColumnOptions, TypedColumn, infer_column
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError, format_names

_MAX_INVALID_FRACTION = 0.2  # Of the non-empty cells. With more, the column is not a number.


class NumericTargetParser:
    """The `TargetParser` of regression."""

    requires_target = True

    def parse_training(
        self, cells: pa.Table, settings: DataSettings, is_verbatim: bool
    ) -> ParsedTarget:
        """Infer the number format, and exclude the rows whose target is missing or invalid."""
        if cells.num_columns > 1:
            raise InputError("A regression has one target, but data.target names several columns.")
        (name,), column = cells.column_names, cells.column(0)
        inferred = infer_target_column(cells, settings, "numeric")
        if not isinstance(inferred, TypedColumn) or inferred.column_type != "numeric":
            raise InputError(
                f"The target {name!r} needs at least two distinct numbers for a regression. Choose "
                "another data.target, or set task=classification"
            )
        return _parse_column(name, column, inferred.number_format, settings.missing)

    def parse_test(self, cells: pa.Table, schema: Schema, settings: DataSettings) -> ParsedTarget:
        """Parse the target in the format of the training file."""
        number_format = schema.target_format or NumberFormat()
        return _parse_column(schema.target, cells.column(0), number_format, schema.missing_values)

    def parse_production(
        self, cells: pa.Table, schema: Schema, settings: DataSettings
    ) -> tuple[Array, dict[str, int]]:
        """Return the values, with NaN for a missing or invalid one, and count the latter."""
        column = cells.column(0)
        with add_column_context(schema.target):
            numbers = to_numbers(column, schema.target_format or NumberFormat())
            parsed = validate_numbers(numbers, column, schema.missing_values)
        return parsed.values, to_categorical(column.take(parsed.invalid_rows)).count_values()

    def validate_settings(self, tables: Sequence[pa.Table], settings: DataSettings) -> None:
        """Do nothing: no setting of a regression names a target value."""


def infer_target_column(
    cells: pa.Table, settings: DataSettings, declared_type: str | None
) -> TypedColumn | DropReason:
    """Infer the first column of `cells` as a feature's type and format are inferred."""
    name, column = cells.column_names[0], cells.column(0)
    separator = DECIMAL_SEPARATORS.get(settings.decimal or "") or infer_decimal_separator([column])
    options = ColumnOptions(
        name=name,
        declared_type=declared_type,
        is_nominal=False,
        keep=True,
        missing_values=settings.missing,
        decimal_separator=separator,
        day_first=None,
        settings=settings,
    )
    with add_column_context(name):
        return infer_column(column, options)


def _parse_column(
    name: str, column: pa.ChunkedArray, number_format: NumberFormat, missing_values: list[str]
) -> ParsedTarget:
    with add_column_context(name):
        parsed = validate_numbers(to_numbers(column, number_format), column, missing_values)
    is_labeled = ~np.isnan(parsed.values)
    invalid_count, valid_count = len(parsed.invalid_rows), np.count_nonzero(is_labeled)
    notes = []
    if invalid_count:
        examples = format_names(to_categorical(column.take(parsed.invalid_rows)).values, 3)
        finding = (
            f"The target {name!r} has {invalid_count:,} values that are not numbers: {examples}."
        )
        if invalid_count > _MAX_INVALID_FRACTION * (invalid_count + valid_count):
            raise InputError(f"{finding} List them in data.missing, or set task=classification")
        notes.append(f"{finding} They are treated as missing.")
    if not valid_count:
        raise InputError(f"The target {name!r} has no values.")
    target = Target.from_numbers(parsed.values)
    return ParsedTarget(target, is_labeled, [], notes, "regression", number_format)

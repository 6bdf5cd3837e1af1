"""Reading of metadata columns from a training or test table."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from pipeline.config.schema import DataSettings
from pipeline.data.column_types import CategoricalColumn, is_readable, to_categorical
from pipeline.data.date_parsing import parse_periods
from pipeline.data.identifiers import DropReason
from pipeline.data.labeled_data import LabeledData
from pipeline.data.metadata_columns import MetadataColumn
from pipeline.data.schema import Schema, add_column_context
from pipeline.data.schema_inference import ParseReport, get_column_options
from pipeline.data.type_inference import ColumnOptions, TypedColumn, infer_column
from pipeline.io.column_names import resolve_columns
from pipeline.io.raw_table import RawTable
from pipeline.io.tokens import MISSING_STRINGS
from pipeline.utils.arrays import to_dense
from pipeline.utils.errors import InputError, format_names

_MAX_DROPPED_COLUMNS = 20  # A table has few identifiers, but data.drop may name thousands.


@dataclass(frozen=True)
class MetadataReader:
    """Parses the metadata columns of `raw`, in the formats of the training `schema`."""

    raw: RawTable
    schema: Schema
    settings: DataSettings

    @cached_property
    def column_names(self) -> list[str]:
        """The names of all columns, including the indices of LIBSVM features."""
        features = self.raw.sparse_features
        sparse_count = 0 if features is None else features.shape[1]
        return [*self.raw.cells.column_names, *map(str, range(sparse_count))]

    def attach_to(self, data: LabeledData, subgroup_names: Sequence[str]) -> LabeledData:
        """Return `data` with its time column and the `evaluate.by` columns `subgroup_names`."""
        names = resolve_columns(subgroup_names, self.column_names, "evaluate.by")
        columns = self.read_columns(dict.fromkeys(names), data)
        return replace(data, time=self._read_time(data), subgroup_columns=columns)

    def read_dropped_columns(self, report: ParseReport, data: LabeledData) -> list[MetadataColumn]:
        """Read the detected identifiers and the `data.drop` columns, for the rows of `data`."""
        if self.raw.sparse_features is not None:
            return []
        requested = resolve_columns(self.settings.drop, self.column_names, "data.drop")
        names = report.detected_identifiers + requested
        names = [name for name in names if is_readable(self._get_cells(name))]
        return self.read_columns(names[:_MAX_DROPPED_COLUMNS], data)

    def read_columns(self, names: Iterable[str], data: LabeledData) -> list[MetadataColumn]:
        """Read those of the columns `names` that the table has, for the rows of `data`."""
        columns = []
        for name in names:
            if name in self.column_names:
                with add_column_context(name):
                    column = _parse_metadata(self._get_cells(name), self._get_options(name))
                columns.append(column.take(data.row_numbers))
        return columns

    def _read_time(self, data: LabeledData) -> MetadataColumn | None:
        if self.settings.time is None:
            return None
        if self.raw.sparse_features is not None:
            raise InputError(
                "A LIBSVM file has no column for data.time. Set data.time=null split.order=time"
            )
        (name,) = resolve_columns([self.settings.time], self.column_names, "data.time")
        with add_column_context(name):
            time = _parse_time(self._get_cells(name), self._get_options(name))
        time = time.take(data.row_numbers)
        if len(missing_rows := data.row_numbers[np.isnan(time.values)]):
            raise InputError(
                f"{len(missing_rows):,} rows have no time in the data.time column {name!r} (the "
                f"first is row {missing_rows[0]:,}). Correct or delete them."
            )
        return time

    def _get_cells(self, name: str) -> pa.ChunkedArray:
        if self.raw.sparse_features is None or name in self.raw.cells.column_names:
            return self.raw.cells[name]
        return pa.chunked_array([to_dense(self.raw.sparse_features[:, [int(name)]])[:, 0]])

    def _get_options(self, name: str) -> ColumnOptions:
        # A test file need not have the other columns that data.kinds and data.keep name.
        types = {name: self.settings.kinds[name]} if name in self.settings.kinds else {}
        settings = self.settings.model_copy(update={"kinds": types, "keep": []})
        (options,) = get_column_options([name], self.raw, settings, self.schema.decimal_separator)
        return replace(
            options,
            keep=True,
            day_first=self.schema.day_first.get(name, options.day_first),
            missing_values=options.missing_values if name in self.schema.column_types else [],
        )


def _parse_metadata(raw: pa.ChunkedArray, options: ColumnOptions) -> MetadataColumn:
    """Parse a column like a feature, or as categorical if it would be rejected as one."""
    with suppress(InputError):
        column = infer_column(raw, options)
        if isinstance(column, TypedColumn):
            if isinstance(column.values, CategoricalColumn):
                return MetadataColumn.from_categorical(options.name, column.values)
            return MetadataColumn(options.name, column.column_type, column.values.astype(float))
    strings = to_categorical(raw, [*MISSING_STRINGS, *options.missing_values])
    return MetadataColumn.from_categorical(options.name, strings)


def _parse_time(raw: pa.ChunkedArray, options: ColumnOptions) -> MetadataColumn:
    """Parse the `data.time` column, which must contain periods, dates or numbers."""
    if (periods := parse_periods(raw)) is not None:
        return MetadataColumn(options.name, "numeric", periods)
    column = infer_column(raw, options)
    if isinstance(column, DropReason):
        raise InputError(f"It cannot order the rows ({column}). Set data.time to another column.")
    if isinstance(column.values, CategoricalColumn):
        raise InputError(
            f"data.time needs dates or numbers, got {format_names(column.values.values, 3)}. "
            "If the file is in time order, set data.time=null split.order=time"
        )
    return MetadataColumn(options.name, column.column_type, column.values.astype(float))

"""Inference of the schema from the training table's feature columns."""

from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from pipeline.config.schema import DataSettings
from pipeline.data.column_types import CategoricalColumn
from pipeline.data.date_parsing import find_time_zone_examples
from pipeline.data.identifiers import DropReason, has_identifier_name, is_altered_by_numeric_parsing
from pipeline.data.normalization import has_numerically_equal_values
from pipeline.data.number_parsing import DECIMAL_SEPARATORS, infer_decimal_separator
from pipeline.data.schema import FeatureTable, Schema, add_column_context, allocate_numeric_matrix
from pipeline.data.type_inference import ColumnOptions, TypedColumn, describe_fallback, infer_column
from pipeline.io.column_names import resolve_columns
from pipeline.io.raw_table import RawTable
from pipeline.io.size_limits import MAX_CELLS
from pipeline.io.tokens import MISSING_STRINGS
from pipeline.utils.arrays import Array, to_dense
from pipeline.utils.errors import InputError

# LIBSVM data stays sparse if it has more columns and a lower density than these.
_MAX_DENSE_COLUMNS = 256
_MAX_SPARSE_DENSITY = 0.1
_MAX_LISTED_REASONS = 8


@dataclass
class ParseReport:
    """The decisions made while parsing, for the user to review."""

    dropped: dict[str, DropReason] = field(default_factory=dict)  # By column.
    notes: list[str] = field(default_factory=list)

    @property
    def detected_identifiers(self) -> list[str]:
        """The columns that were dropped as identifiers."""
        return [name for name, reason in self.dropped.items() if reason.is_identifier]


def infer_features(
    raw: RawTable, base: Schema, settings: DataSettings, report: ParseReport
) -> tuple[Schema, FeatureTable]:
    """Infer and parse the feature columns.

    Args:
        raw: The training table.
        base: A schema that describes only the target, to be completed.
        settings: The `data` settings.
        report: Receives the dropped columns and the notes.
    """
    if raw.sparse_features is not None:
        schema = _infer_sparse_schema(raw.sparse_features, base, settings, report)
        return schema, schema.parse_features(raw)[0]

    names = raw.cells.column_names
    table = dict(zip(names, raw.cells.columns, strict=True))
    report.dropped = _resolve_excluded_columns(raw, settings)
    if conflicts := [name for name in base.target_columns if name in report.dropped]:
        raise InputError(
            f"The target {conflicts[0]!r} cannot also be in data.group, data.time, data.weight or "
            "data.drop."
        )
    excluded = {*base.target_columns, *report.dropped}
    candidates = [name for name in names if name not in excluded]
    cells = [table[name] for name in candidates]
    separator = DECIMAL_SEPARATORS.get(settings.decimal or "") or infer_decimal_separator(cells)

    # Each column is copied into the matrix immediately, so the numbers are never held twice.
    matrix = allocate_numeric_matrix(len(raw), cells)
    numeric_count = 0
    columns: dict[str, TypedColumn] = {}
    categorical = {}
    for options in get_column_options(candidates, raw, settings, separator):
        name = options.name
        with add_column_context(name):
            column = infer_column(table[name], options)
        if note := _find_fallback_note(table[name], column, options):
            report.notes.append(f"Column {name!r} {note}")
        if isinstance(column, DropReason):
            report.dropped[name] = column
            continue
        report.notes += [f"Column {name!r}: {note}" for note in column.notes]
        if isinstance(column.values, CategoricalColumn):
            categorical[name] = column.values
        else:
            matrix[:, numeric_count] = column.values
            column = replace(column, values=matrix[:, numeric_count])
            numeric_count += 1
        columns[name] = column
    if not columns:
        raise _make_no_features_error(report, settings)

    identifiers = {
        name
        for name, reason in report.dropped.items()
        if reason.is_identifier or reason in (DropReason.GROUP, DropReason.TIME)
    }
    base = replace(
        base,
        decimal_separator=separator,
        headerless_column_count=len(names) if raw.is_headerless else None,
        identifiers=[name for name in names if name in identifiers],
    )
    return _build_schema(base, columns, table), FeatureTable(matrix[:, :numeric_count], categorical)


def _find_fallback_note(
    raw: pa.ChunkedArray, column: TypedColumn | DropReason, options: ColumnOptions
) -> str | None:
    if column in (DropReason.UNIQUE_VALUES, DropReason.UNSUPPORTED_TYPE):
        is_named = has_identifier_name(options.name)
        return None if is_named else describe_fallback(raw, options, "not used")
    if isinstance(column, TypedColumn) and column.column_type in ("category", "text"):
        return describe_fallback(raw, options, f"read as {column.column_type}")
    return None


def _resolve_excluded_columns(raw: RawTable, settings: DataSettings) -> dict[str, DropReason]:
    names = raw.cells.column_names
    excluded = dict.fromkeys(
        resolve_columns(settings.drop, names, "data.drop"), DropReason.REQUESTED
    )
    for setting, name, reason in (
        ("data.group", settings.group, DropReason.GROUP),
        ("data.time", settings.time, DropReason.TIME),
        ("data.weight", settings.weight or raw.weight_column, DropReason.WEIGHT),
    ):
        if name:
            excluded |= dict.fromkeys(resolve_columns([name], names, setting), reason)
    return excluded


def get_column_options(
    names: list[str], raw: RawTable, settings: DataSettings, decimal_separator: str | None
) -> list[ColumnOptions]:
    """Collect the options of each column in `names` from the settings and the file format."""
    columns = raw.cells.column_names
    declared_types: dict[str, str] = dict.fromkeys(raw.nominal_columns, "category")
    declared_columns = resolve_columns(settings.kinds, columns, "data.kinds")
    declared_types.update(zip(declared_columns, settings.kinds.values(), strict=True))
    kept_columns = resolve_columns(settings.keep, columns, "data.keep")
    return [
        ColumnOptions(
            name=name,
            declared_type=declared_types.get(name),
            is_nominal=name in raw.nominal_columns,
            keep=name in kept_columns,
            missing_values=settings.missing,
            decimal_separator=decimal_separator,
            day_first=settings.day_first,
            settings=settings,
        )
        for name in names
    ]


def _build_schema(
    base: Schema, columns: dict[str, TypedColumn], table: dict[str, pa.ChunkedArray]
) -> Schema:
    """Return a copy of `base` with the type and the format of each column."""
    schema = deepcopy(base)
    decimal_comma_columns = []
    for name, column in columns.items():
        schema.column_types[name] = column.column_type
        if isinstance(column.values, CategoricalColumn):
            categories = column.values.values if column.column_type == "category" else []
            if markers := MISSING_STRINGS.intersection(map(str.casefold, categories)):
                schema.missing_like_categories[name] = sorted(markers)
            if has_numerically_equal_values(categories):
                schema.string_columns.append(name)
        elif column.column_type == "date":
            if column.day_first is not None:
                schema.day_first[name] = column.day_first
            if (has_time_zone := _infer_time_zone(name, table[name])) is not None:
                schema.has_time_zone[name] = has_time_zone
        else:
            separator = column.number_format.decimal_separator or base.decimal_separator
            if separator and separator != base.decimal_separator:
                schema.column_decimal_separators[name] = separator
            if separator == ",":
                decimal_comma_columns.append(name)
            if column.number_format.unit:
                schema.units[name] = column.number_format.unit
            if not column.notes and _is_boolean(column.values):
                schema.boolean_columns.append(name)
    altered = [name for name in base.identifiers if is_altered_by_numeric_parsing(table[name])]
    schema.string_columns.extend(altered + decimal_comma_columns)
    return schema


def _infer_time_zone(name: str, column: pa.ChunkedArray) -> bool | None:
    """Return whether the timestamps have a time zone, or None if the column has only dates."""
    examples = find_time_zone_examples(column)
    if len(examples) > 1:
        raise InputError(
            f"Column {name!r}: {examples[True]!r} has a time zone and {examples[False]!r} has "
            "none, so they cannot be compared. Use one format for all timestamps."
        )
    return next(iter(examples), None)


def _is_boolean(values: Array) -> bool:
    return not (values[0] > 1 or np.any((values != 0) & (values != 1) & ~np.isnan(values)))


def _infer_sparse_schema(
    features: sparse.csr_array, base: Schema, settings: DataSettings, report: ParseReport
) -> Schema:
    is_constant = to_dense(features.min(axis=0)) == to_dense(features.max(axis=0))
    one_based = not (features.indices == 0).any()
    names = [str(index) for index in range(int(one_based), features.shape[1])]
    report.dropped = {name: DropReason.CONSTANT for name in names if is_constant[int(name)]}
    requested = resolve_columns(settings.drop, names, "data.drop")
    report.dropped |= dict.fromkeys(requested, DropReason.REQUESTED)
    types = {name: "numeric" for name in names if name not in report.dropped}
    if not types:
        raise _make_no_features_error(report, settings)
    cell_count = features.shape[0] * len(types)
    is_sparse = len(types) > _MAX_DENSE_COLUMNS and features.nnz < _MAX_SPARSE_DENSITY * cell_count
    is_sparse = is_sparse or cell_count > MAX_CELLS
    return replace(base, column_types=types, is_sparse=is_sparse, one_based=one_based)


def _make_no_features_error(report: ParseReport, settings: DataSettings) -> InputError:
    if not report.dropped:
        return InputError(
            "No feature columns remain: the file has only the target. If it should have more "
            "columns, set data.separator."
        )
    reasons = [f"{name!r}: {reason}" for name, reason in report.dropped.items()]
    message = f"No feature columns remain ({'; '.join(reasons[:_MAX_LISTED_REASONS])})."
    if identifiers := report.detected_identifiers[:1]:
        message += f" Check data.separator, or set {settings.format_extension('keep', identifiers)}"
    return InputError(message)

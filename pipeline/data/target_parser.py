"""Selection of the target columns, and the interface through which a task parses them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa

from pipeline.config.schema import DataSettings
from pipeline.data.column_types import is_readable, to_categorical
from pipeline.data.number_parsing import NumberFormat
from pipeline.data.schema import Schema
from pipeline.data.target import Target
from pipeline.io.column_names import find_column
from pipeline.io.header import is_number
from pipeline.io.layout import make_transposed_table_error
from pipeline.io.raw_table import RawTable, is_text
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError, format_names, suggest_nearest

_TARGET_NAME = re.compile(r"(?i)label|class|target|^y$|outcome|result|status|类|标签|是否|结果")
# Target suggestions are based on this many columns at each end, and this many leading rows.
_SAMPLED_COLUMNS = 100
_SAMPLED_ROWS = 5000
_MAX_SUGGESTED_CLASSES = 30


@dataclass(frozen=True)
class ParsedTarget:
    """The target of every row of a file, including the rows to exclude."""

    target: Target  # Its entries for excluded rows are arbitrary.
    is_labeled: Array  # Shape (row_count,). False excludes the row.
    classes: list[str]  # For `Schema.classes`.
    notes: list[str]
    task: str = "classification"  # For `Schema.task`.
    number_format: NumberFormat | None = None  # For `Schema.target_format`.
    normal_labels: list[str] = field(default_factory=list)  # For `Schema.normal_labels`.
    encodes_unknown_categories: bool = False  # For the `Schema` field of this name.


class TargetParser(Protocol):
    """Converts raw cells to a task's `Target`. Each `cells` table has only the target columns."""

    requires_target: bool  # If not, and none is set, `cells` has no columns.

    def parse_training(
        self, cells: pa.Table, settings: DataSettings, is_verbatim: bool
    ) -> ParsedTarget:
        """Parse the training target. `is_verbatim` disables the normalization of its values."""

    def parse_test(self, cells: pa.Table, schema: Schema, settings: DataSettings) -> ParsedTarget:
        """Parse the target of a test file, given the training `schema`."""

    def parse_production(
        self, cells: pa.Table, schema: Schema, settings: DataSettings
    ) -> tuple[Array, dict[str, int]]:
        """Return each row's target as a float, NaN if unusable, and the unknown labels' counts."""

    def validate_settings(self, tables: Sequence[pa.Table], settings: DataSettings) -> None:
        """Raise `InputError` if a setting names a target value that none of `tables` has."""


def find_target_columns(
    raw: RawTable, target: str | list[str] | None, is_required: bool = True
) -> list[str]:
    """Resolve `data.target` to one column, or to the columns of a one-hot target."""
    if raw.target is not None and (target is None or raw.sparse_features is not None):
        return [raw.target]
    if not target and not is_required:
        return []
    if not target:
        raise _make_target_error("No target column is set.", raw.cells)
    columns = raw.cells.column_names
    targets = []
    for name in [target] if isinstance(target, str) else target:
        column = find_column(name, columns)
        if column is None and _is_row_name(name, raw.cells.column(0)):
            raise make_transposed_table_error(name)
        if column is None:
            problem = f"The file has no column {name!r}.{suggest_nearest(name, columns)}"
            raise _make_target_error(problem, raw.cells)
        targets.append(column)
    return list(dict.fromkeys(targets))


def _is_row_name(name: str, first_column: pa.ChunkedArray) -> bool:
    return is_text(first_column) and to_categorical(first_column).count_values().get(name) == 1


def _make_target_error(problem: str, table: pa.Table) -> InputError:
    names = table.column_names
    class_counts = {
        name: len(to_categorical(table[name][:_SAMPLED_ROWS]).values)
        for name in dict.fromkeys(names[:_SAMPLED_COLUMNS] + names[-_SAMPLED_COLUMNS:])
        if is_readable(table[name])
    }
    plausible = [
        name for name, count in class_counts.items() if 2 <= count <= _MAX_SUGGESTED_CLASSES
    ]
    candidates = sorted(
        plausible or class_counts,
        key=lambda name: (not _TARGET_NAME.search(name), name != names[-1], class_counts[name]),
    )
    message = f"{problem} Set data.target. Likely targets: {format_names(candidates)}."
    first_column = table.column(0)[:_SAMPLED_ROWS]
    if not plausible and is_text(first_column) and not is_number(str(first_column[0])):
        message += (
            " No column has few distinct values. If the table is transposed, with one sample in "
            "each column, transpose it and add the target."
        )
    return InputError(message)

"""Layout detection for text files and sheets: title rows, header, subheaders and first data row."""

from collections import Counter
from dataclasses import dataclass, replace
from statistics import median_high

import pyarrow as pa

from pipeline.io.column_names import (
    get_name_key,
    get_original_names,
    make_column_names,
    normalize_text,
)
from pipeline.io.header import (
    MAX_TITLE_ROWS,
    Header,
    HeaderScore,
    Row,
    find_header_by_names,
    has_only_units,
    is_number,
    is_range_header,
)
from pipeline.io.input_file import FileDialect, InputFile
from pipeline.io.raw_table import RawTable
from pipeline.io.size_limits import MAX_COLUMNS, check_limit
from pipeline.utils.errors import InputError

SAMPLE_ROW_COUNT = 200  # The layout is inferred from this many leading rows.
DUPLICATE_HEADER_NOTE = "Rows that repeat the header were skipped."
_MAX_SUBHEADERS = 3  # Survey tools write two.
_MIN_ROWS_FOR_ROW_NAMES = 3  # In fewer rows, an extra cell is as likely an error as a row name.
_MIN_SHORT_ROWS = 3  # This many indicate a writer that omits trailing empty cells, not corruption.
_MAX_EXCERPT_LENGTH = 60
# Orange writes a row of types and a row of roles below the names.
_ORANGE_ROLES = frozenset(["", "class", "c", "meta", "m", "ignore", "i", "weight", "w"])


@dataclass(frozen=True)
class Layout:
    """The position and the column names of the table in a file."""

    column_names: list[str]
    first_row: int  # Zero-based index of the first data row, counting titles and empty rows.
    header: Row | None  # The header's last row, which identifies its repetitions.
    dialect: FileDialect
    notes: tuple[str, ...]
    has_short_rows: bool = False

    def make_table(self, cells: pa.Table, notes: tuple[str, ...] = ()) -> RawTable:
        """Wrap `cells` in a `RawTable`, with `notes` appended to the layout's."""
        return RawTable(cells, self.header is None, dialect=self.dialect, notes=self.notes + notes)

    def is_header(self, row: Row) -> bool:
        """Return whether `row` repeats the header, as in concatenated files."""
        header = _normalize_row(self.header or [])
        return len(self.column_names) > 1 and _normalize_row(row) == header


def get_filled_width(row: Row) -> int:
    """Return the length of `row` without its trailing empty cells."""
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


def get_modal_width(rows: list[Row]) -> int:
    """Return the most frequent row length. Ties go to later rows, since titles come first."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def make_transposed_table_error(target: str) -> InputError:
    """Return the error for a table in which `target` labels a row instead of a column."""
    return InputError(
        f"{target!r} names a row, so the samples are in columns. Transpose the table, so that "
        "each row is one sample."
    )


def find_layout(sample: list[Row], source: InputFile) -> Layout:
    """Infer the layout from `sample`, the leading rows of `source` including empty ones."""
    row_indices = [index for index, row in enumerate(sample) if get_filled_width(row)]
    if not row_indices:
        raise InputError("The file is empty.")
    rows = [sample[index] for index in row_indices]
    width = get_modal_width(rows)
    check_limit(MAX_COLUMNS, width, "columns")
    header = _find_header(rows, source)
    if header is None:
        title_count = _find_first_data_row(rows, width)
        first_row = row_indices[title_count] if title_count else 0
        names = list(map(str, range(width)))
        notes = _describe_titles(rows[:title_count])
        return Layout(names, first_row, None, FileDialect(source.separator), notes)

    subheaders = _find_subheaders(rows[header.last_index + 1 :], source)
    last_index = header.last_index + len(subheaders)
    dialect = FileDialect(
        source.separator,
        subheaders=[_normalize_row(row) for row in subheaders],
        original_names=get_original_names(header.cells),
    )
    notes = _describe_titles(rows[: header.first_index]) + tuple(
        f"The row {_format_row(row)} below the header was skipped as units or comments. "
        "If it is data, give it a number in a numeric column."
        for row in subheaders
    )
    layout = Layout([], row_indices[last_index] + 1, rows[header.last_index], dialect, notes)
    return _assign_column_names(layout, header.cells, rows[last_index + 1 :], source)


def _find_header(rows: list[Row], source: InputFile) -> Header | None:
    if source.header is False:
        return None
    header = find_header_by_names(rows, source.expected_columns)
    if header is not None and (source.training_dialect or _is_target_header(header, rows, source)):
        return header
    index = _find_first_full_row(rows)
    header = Header(rows[index], index, index)
    if source.header or is_range_header(header.cells):
        return header
    if source.training_dialect and not source.expected_columns:  # The training file had no header.
        return None
    return header if HeaderScore.from_row(header.cells, rows[index + 1 :]).is_header else None


def _is_target_header(header: Header, rows: list[Row], source: InputFile) -> bool:
    """Verify a row that matched only the target's name, which may be a title or a value too."""
    cells = header.cells
    target = source.expected_columns[0]
    others = [cell for cell in cells[1:] if cell.strip()]
    if get_name_key(cells[0]) == get_name_key(target) and 2 * len(set(others)) < len(others):
        raise make_transposed_table_error(target)
    body = [row for row in rows[header.last_index + 1 :] if row != cells]
    score = HeaderScore.from_row(cells, body)
    return len(others) > 0 and (score.is_header or not score.seen_count)


def _find_first_full_row(rows: list[Row]) -> int:
    """Return the index of the first row with a typical number of cells, which is not a title."""
    filled_counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    median_count = median_high(filled_counts)
    min_length = min(get_modal_width(rows) - 1, median_count)
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if len(row) >= min_length and 2 * filled_counts[index] > median_count:
            return index
    return 0


def _find_first_data_row(rows: list[Row], width: int) -> int:
    """Skip the titles of a headerless table: short rows, and rows with only a leading string."""
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        cells = [cell for cell in row if cell.strip()]
        is_single_string = width > 2 and cells == row[:1] and not is_number(row[0])
        if len(row) >= width and not is_single_string:
            return index
    return 0


def _find_subheaders(rows: list[Row], source: InputFile) -> list[Row]:
    """Return the leading `rows` that continue the header."""
    subheaders: list[Row] = []
    for index, row in enumerate(rows[:_MAX_SUBHEADERS]):
        if source.training_dialect is None:
            is_subheader = HeaderScore.from_row(row, rows[_MAX_SUBHEADERS:]).is_subheader
            is_subheader |= index == 1 and _ORANGE_ROLES.issuperset(_normalize_row(row))
        else:
            cells = set(_normalize_row(row))
            is_stored = any(cells <= {"", *stored} for stored in source.training_dialect.subheaders)
            is_subheader = is_stored or (index == 0 and len(row) > 1 and has_only_units(row))
        if not is_subheader:
            break
        subheaders.append(row)
    return subheaders


def _assign_column_names(layout: Layout, header: Row, body: list[Row], source: InputFile) -> Layout:
    """Return `layout` with one name for each cell of a row of modal width."""
    name_count = get_filled_width(header)
    width = get_modal_width(body) if body else len(header)
    full_rows = [row for row in body if len(row) == width]
    long_row_count = sum(get_filled_width(row) > len(header) for row in full_rows)
    if 2 * long_row_count > len(full_rows):
        is_unnamed = source.is_first_column_target or _has_row_names(full_rows, source)
        if width > len(header) + 1 or not is_unnamed:
            raise InputError(
                f"The header {_format_row(header)} has {len(header)} names, but most lines have "
                f"{width} cells. Add the missing names, quote the cells that contain the "
                "separator, or set data.separator."
            )
        dialect = replace(layout.dialect, row_names=True)
        return replace(layout, column_names=make_column_names(["", *header]), dialect=dialect)
    layout = replace(layout, column_names=make_column_names(header[: max(name_count, width)]))
    short_row_count = sum(len(row) < name_count for row in body)
    if short_row_count < _MIN_SHORT_ROWS:
        return layout
    if short_row_count == len(body):
        raise InputError(
            f"The header {_format_row(header)} has {name_count} names, but most lines have {width} "
            "cells. Correct the header, or set data.separator."
        )
    note = "Lines with fewer cells than the header were padded with missing values."
    return replace(layout, has_short_rows=True, notes=(*layout.notes, note))


def _has_row_names(rows: list[Row], source: InputFile) -> bool:
    if source.training_dialect and source.training_dialect.row_names:
        return True
    return len({row[0] for row in rows}) == len(rows) >= _MIN_ROWS_FOR_ROW_NAMES


def _describe_titles(rows: list[Row]) -> tuple[str, ...]:
    if not rows:
        return ()
    return (
        f"Title lines above the table were skipped: {len(rows)}, starting with "
        f"{_format_row(rows[0])}. If the header was misdetected, set data.header.",
    )


def _normalize_row(row: Row) -> Row:
    return [normalize_text(cell) for cell in row[: get_filled_width(row)]]


def _format_row(row: Row) -> str:
    return repr(", ".join(_normalize_row(row))[:_MAX_EXCERPT_LENGTH])

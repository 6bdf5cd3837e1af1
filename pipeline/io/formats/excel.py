"""Excel (.xls, .xlsx, .xlsb) and OpenDocument workbooks."""

import zipfile
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from pipeline.io.header import MAX_TITLE_ROWS, Row, find_header_by_names, is_number
from pipeline.io.input_file import InputFile
from pipeline.io.layout import DUPLICATE_HEADER_NOTE, SAMPLE_ROW_COUNT, find_layout
from pipeline.io.raw_table import RawTable, format_cell, make_column
from pipeline.io.size_limits import MAX_WORKBOOK_BYTES, check_limit
from pipeline.utils.errors import InputError, format_names, suggest_nearest
from pipeline.utils.shell_quoting import format_override


def read_excel(source: InputFile) -> Iterator[RawTable]:
    """Read one sheet as a single batch."""
    has_merge_metadata = source.suffix != ".ods"  # Calamine cannot list OpenDocument's ranges.
    sheet = _open_sheet(source, has_merge_metadata)
    rows: list[list[Any]] = sheet.to_python()
    layout = find_layout(_format_rows(rows[:SAMPLE_ROW_COUNT]), source)
    notes = []
    if has_merge_metadata and _fill_merged_cells(rows, sheet, layout.first_row):
        notes.append("Merged cells were filled with the value of their first cell.")
    body = rows[layout.first_row :]
    if layout.header is not None:
        header = rows[layout.first_row - 1 - len(layout.dialect.subheaders)]
        if len(header) > 1 and header in body:
            body = [row for row in body if row != header]
            notes.append(DUPLICATE_HEADER_NOTE)
    if body:
        columns = [
            make_column([None if cell == "" else cell for cell in cells])
            for cells in zip(*body, strict=True)
        ]
        yield layout.make_table(pa.table(columns, names=layout.column_names), tuple(notes))


def _format_rows(rows: list[list[Any]]) -> list[Row]:
    return [[format_cell(cell) for cell in row] for row in rows]


def _open_sheet(source: InputFile, load_merged_cells: bool) -> CalamineSheet:
    """Load the selected sheet. Calamine rejects one whose filled range exceeds 1e8 cells."""
    if zipfile.is_zipfile(source.path):
        with zipfile.ZipFile(source.path) as archive:
            byte_count = sum(member.file_size for member in archive.infolist())
        check_limit(MAX_WORKBOOK_BYTES, byte_count, "uncompressed bytes")
    try:
        with source.open_bytes() as file:
            workbook = CalamineWorkbook.from_filelike(file)
        name = _choose_sheet(workbook, source)
        return workbook.get_sheet_by_name(name, load_merged_cells=load_merged_cells)
    except CalamineError as error:
        raise InputError(f"The workbook cannot be read: {error}.") from None


def _fill_merged_cells(rows: list[list[Any]], sheet: CalamineSheet, first_row: int) -> bool:
    """Copy the first cell of each merged range to the rest, in place. Return whether any was."""
    row_offset, column_offset = sheet.start or (0, 0)
    has_filled = False
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        merged_rows = rows[max(0, top - row_offset) : max(0, bottom - row_offset + 1)]
        columns = range(left - column_offset, min(right - column_offset + 1, sheet.width))
        is_comment = len(columns) == sheet.width > 1  # It spans the whole table.
        if top - row_offset < first_row or is_comment or not columns or columns.start < 0:
            continue
        for row in merged_rows:
            row[columns.start : columns.stop] = [merged_rows[0][columns.start]] * len(columns)
            has_filled = True
    return has_filled


def _choose_sheet(workbook: CalamineWorkbook, source: InputFile) -> str:
    """Return `source.sheet`, or else the only visible sheet that contains the table."""
    if source.sheet is not None:
        return _resolve_sheet(source.sheet, workbook.sheet_names)
    sheets = workbook.sheets_metadata
    names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if len(names) <= 1:
        return (names or workbook.sheet_names)[0]
    samples = {name: _read_leading_rows(workbook, name) for name in names}
    non_empty = [name for name, rows in samples.items() if len(rows) > 1]
    tabular = [name for name in non_empty if len(samples[name][0]) > 1]
    matching = [
        name
        for name in tabular or non_empty
        if find_header_by_names(samples[name], source.expected_columns)
    ]
    candidates = matching or tabular or names[:1]
    candidates = [
        name
        for name in candidates
        if not any(
            _is_codebook(samples[name], samples[other]) for other in candidates if other != name
        )
    ] or candidates
    if len(candidates) > 1:
        raise InputError(
            f"Several sheets contain tables: {format_names(candidates)}. Choose one, as in "
            f"{format_override('data.sheet', candidates[0])}"
        )
    return candidates[0]


def _is_codebook(rows: list[Row], table: list[Row]) -> bool:
    """Return whether a column of `rows` mostly lists the names in one row of `table`."""
    columns = [
        {cell for cell in column if cell and not is_number(cell)}
        for column in zip(*rows, strict=True)
    ]
    return any(
        2 * len(column.intersection(row)) > max(2, len(rows)) for column in columns for row in table
    )


def _read_leading_rows(workbook: CalamineWorkbook, name: str) -> list[Row]:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    return _format_rows(sheet.to_python(nrows=MAX_TITLE_ROWS))


def _resolve_sheet(sheet: str, names: list[str]) -> str:
    if sheet in names:
        return sheet
    if sheet.isdecimal() and int(sheet) < len(names):
        return names[int(sheet)]
    raise InputError(
        f"The workbook has no sheet {sheet!r}.{suggest_nearest(sheet, names)} "
        f"Set data.sheet to one of {format_names(names)}."
    )

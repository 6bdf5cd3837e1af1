"""Writing of tables that arrive in batches, as CSV or as an Excel workbook."""

import codecs
import csv
import io
import math
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import pandas as pd
lazy from openpyxl import Workbook
lazy from openpyxl.cell import WriteOnlyCell
lazy from python_calamine import CalamineError, CalamineWorkbook

from pipeline.utils import files
from pipeline.utils.errors import InputError

_MAX_SHEET_ROWS = 1_048_576
_MAX_SHEET_COLUMNS = 16_384
_MAX_SHEET_INTEGER = 10**15  # Excel keeps 15 significant digits.
_XML_ILLEGAL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_csv_batches(batches: Iterable[pd.DataFrame], path: Path) -> None:
    """Write UTF-8 CSV. Non-ASCII content gets a byte order mark, without which Excel garbles it."""
    is_ascii = True
    with TemporaryFile(dir=path.parent) as body:
        for index, batch in enumerate(batches):
            text = io.StringIO()
            files.write_csv(batch, text, header=index == 0)
            is_ascii &= text.getvalue().isascii()
            body.write(text.getvalue().encode())
        body.seek(0)
        with path.open("wb") as file:
            file.write(b"" if is_ascii else codecs.BOM_UTF8)
            shutil.copyfileobj(body, file)


def write_xlsx_batches(batches: Iterable[pd.DataFrame], path: Path) -> None:
    """Write a workbook of one sheet, in which no string is a formula."""
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("predictions")
    sheet.freeze_panes = "A2"
    row_count = 1
    try:
        for batch in batches:
            header = [batch.columns] if row_count == 1 else []
            row_count += len(batch)
            if row_count > _MAX_SHEET_ROWS or batch.shape[1] > _MAX_SHEET_COLUMNS:
                raise InputError(
                    f"A sheet holds at most {_MAX_SHEET_ROWS:,} rows and {_MAX_SHEET_COLUMNS:,} "
                    "columns. Choose an output that ends in .csv."
                )
            values = batch.astype(object).where(batch.notna(), None).to_numpy()
            for row in (*header, *values):
                sheet.append([_make_cell(sheet, value) for value in row])
    finally:
        workbook.save(path)  # It also deletes openpyxl's temporary file.


def _make_cell(sheet: Any, value: object) -> object:
    """Return numbers that Excel stores exactly as they are, and all else as a string cell."""
    if value is None or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, int) and abs(value) < _MAX_SHEET_INTEGER:
        return value
    text = _XML_ILLEGAL_CHARACTER.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value))
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"  # openpyxl would make a formula of =A1, and an error of #N/A.
    return cell


def read_written_header(path: Path) -> list[str]:
    """Return the first row of a file as this module writes it, or [] if it is no such file."""
    if path.suffix.lower() == ".csv":
        with suppress(UnicodeError, csv.Error), path.open(encoding="utf-8-sig", newline="") as file:
            return next(csv.reader(file), [])
        return []
    with suppress(CalamineError), CalamineWorkbook.from_path(path) as workbook:
        if len(workbook.sheet_names) == 1:
            sheet = workbook.get_sheet_by_index(0, load_merged_cells=False)
            return [str(cell) for row in sheet.to_python(nrows=1) for cell in row]
    return []


WRITERS = {".csv": write_csv_batches, ".xlsx": write_xlsx_batches}

"""Delimited text. A dialect is accepted only if the whole file parses in it.

Arrow parses regular files. The `csv` module handles what Arrow cannot: ragged rows, padded cells,
non-ASCII separators, unbalanced quotes, and line numbers in error messages.
"""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from pipeline.io.column_names import UNNAMED_PREFIX
from pipeline.io.formats.dialects import NO_SEPARATOR, CsvDialect, get_candidate_dialects
from pipeline.io.header import Row
from pipeline.io.input_file import InputFile
from pipeline.io.layout import (
    DUPLICATE_HEADER_NOTE,
    SAMPLE_ROW_COUNT,
    Layout,
    find_layout,
    get_filled_width,
)
from pipeline.io.raw_table import RawTable, iter_row_batches
from pipeline.io.size_limits import check_shape
from pipeline.utils.errors import InputError

# Characters passed to Arrow at a time. A wide table needs more, or its chunks are tiny.
_MIN_BLOCK_SIZE = 2**22
_BLOCK_SIZE_PER_COLUMN = 2**15
_MAX_BLOCK_SIZE = 2**25
_MAX_EXCERPT_LENGTH = 80


def read_delimited(
    source: InputFile, sample: list[str], line_count: int | None
) -> Iterable[RawTable]:
    """Read the file in batches, in the first candidate dialect that parses all of it.

    Args:
        source: The file.
        sample: Its leading lines.
        line_count: Its number of lines if it will be held in memory, or None to stream it.
    """
    errors = []
    for dialect in dict.fromkeys(get_candidate_dialects(sample, source)):
        try:
            rows = list(islice(dialect.make_reader(sample), SAMPLE_ROW_COUNT))
            layout = find_layout(rows, source)
            if line_count is not None:
                check_shape(line_count - layout.first_row, len(layout.column_names))
                return list(_iter_batches(source, dialect, layout))
            deque(_iter_batches(source, dialect, layout), maxlen=0)  # Validate without retaining.
            return _iter_batches(source, dialect, layout)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _iter_batches(source: InputFile, dialect: CsvDialect, layout: Layout) -> Iterator[RawTable]:
    notes = () if dialect.quote else ("Quotes are unbalanced, so they were read as literal text.",)
    for cells in _parse_cells(source, dialect, layout):
        header_rows = _find_duplicate_headers(cells, layout)
        if header_rows:
            cells = cells.take(np.setdiff1d(np.arange(len(cells)), header_rows))
        yield layout.make_table(cells, (*notes, DUPLICATE_HEADER_NOTE) if header_rows else notes)


def _find_duplicate_headers(cells: pa.Table, layout: Layout) -> list[int]:
    if layout.header is None or len(layout.header) > cells.num_columns + 1:
        return []
    last = get_filled_width(layout.header) - 1  # The first cell may start with a byte order mark.
    candidates = pc.indices_nonzero(pc.equal(cells.column(last), layout.header[last])).to_pylist()
    return [
        index
        for index in candidates
        if layout.is_header([column[index].as_py() or "" for column in cells.columns])
    ]


def _parse_cells(source: InputFile, dialect: CsvDialect, layout: Layout) -> Iterator[pa.Table]:
    row_count = 0
    separator = dialect.separator
    if not dialect.skip_initial_space and separator.isascii() and separator != NO_SEPARATOR:
        with suppress(pa.ArrowInvalid):  # The csv module resumes after `row_count` rows.
            for batch in _parse_with_arrow(source, dialect, layout):
                row_count += batch.num_rows
                yield batch
            return
    rows = islice(_parse_with_csv_module(source, dialect, layout), row_count, None)
    yield from iter_row_batches(rows, pa.schema(dict.fromkeys(layout.column_names, pa.string())))


def _parse_with_arrow(source: InputFile, dialect: CsvDialect, layout: Layout) -> Iterator[pa.Table]:
    """Yield blocks while each line is one full-width row. Raise `ArrowInvalid` otherwise."""
    names = layout.column_names
    block_size = min(max(_MIN_BLOCK_SIZE, _BLOCK_SIZE_PER_COLUMN * len(names)), _MAX_BLOCK_SIZE)
    parse_options = arrow_csv.ParseOptions(
        delimiter=dialect.separator,
        quote_char=dialect.quote or False,
        escape_char=dialect.escape or False,
    )
    convert_options = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        check_utf8=False,
    )
    with source.open_text() as text:
        list(islice(dialect.make_reader(text), layout.first_row))
        # Arrow's streaming reader would prefetch far ahead on its own threads.
        while block := (text.read(block_size) + text.readline()).encode():
            options = arrow_csv.ReadOptions(
                column_names=names, block_size=len(block) + 1, use_threads=False
            )
            table = arrow_csv.read_csv(pa.py_buffer(block), options, parse_options, convert_options)
            if dialect.quote and dialect.quote.encode() in block:
                line_count = block.strip(b"\n").count(b"\n") + 1
                if block.count(dialect.quote.encode()) % 2 or table.num_rows != line_count:
                    raise pa.ArrowInvalid("a quoted cell may span lines")
            yield table


def _parse_with_csv_module(source: InputFile, dialect: CsvDialect, layout: Layout) -> Iterator[Row]:
    """Yield each data row, padded or truncated to the table's width."""
    width = len(layout.column_names)
    names = ["" if name.startswith(UNNAMED_PREFIX) else name for name in layout.column_names]
    min_length = 1 if layout.has_short_rows else get_filled_width(names)
    blank_line_count = 0
    for line_number, lines, row in _iter_records(source, dialect, layout.first_row):
        if len(lines) > 1 and _has_unclosed_quote(lines, dialect, width):
            raise InputError(
                f"Line {line_number:,} opens a quote that is not closed: {_format_excerpt(lines)}. "
                "Close or delete it."
            )
        if len(row) != width and not get_filled_width(row):
            blank_line_count += 1
            continue
        if len(row) < min_length or get_filled_width(row) > width:
            if layout.is_header(row):
                continue
            raise InputError(
                f"Line {line_number:,} has {len(row)} cells, expected {width}: "
                f"{_format_excerpt(lines)}. Correct or delete that line."
            )
        if width == 1:  # In a single-column file, a blank line between rows is an empty cell.
            yield from [[""]] * blank_line_count
        blank_line_count = 0
        yield row[:width] + [""] * (width - len(row))


def _iter_records(
    source: InputFile, dialect: CsvDialect, first_row: int
) -> Iterator[tuple[int, list[str], Row]]:
    """Yield the first line number, the source lines and the cells of each row from `first_row`."""
    lines: list[str] = []

    def record_lines(text: Iterable[str]) -> Iterator[str]:
        for line in text:
            lines.append(line)
            yield line

    with source.open_text() as text:
        reader = dialect.make_reader(record_lines(text))
        list(islice(reader, first_row))
        lines.clear()
        try:
            for row in reader:
                yield reader.line_num - len(lines) + 1, lines, row
                lines.clear()
        except csv.Error as error:
            line_number = reader.line_num - len(lines) + 1
            raise InputError(f"Line {line_number:,} may have an unclosed quote: {error}") from None


def _has_unclosed_quote(lines: list[str], dialect: CsvDialect, width: int) -> bool:
    """Return whether a multi-line row results from an unclosed quote, not a quoted newline."""
    # Tab-separated text is rarely quoted, and two literal quotes in it may pair up by chance.
    if dialect.separator == "\t" and all(line.count("\t") == width - 1 for line in lines):
        return True
    return not dialect.has_valid_quoting(lines)


def _format_excerpt(lines: list[str]) -> str:
    return repr(lines[0].strip()[:_MAX_EXCERPT_LENGTH])

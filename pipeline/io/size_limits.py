"""Size limits on input files."""

import numpy as np

from pipeline.io.input_file import InputFile
from pipeline.utils.errors import InputError

MAX_ROWS = 5_000_000
MAX_COLUMNS = 20_000
MAX_SPARSE_COLUMNS = 200_000
MAX_CELLS = 1_000_000_000
MAX_CLASSES = 256
MAX_BYTES = 12 * 10**9
MAX_WORKBOOK_BYTES = 2 * 10**9
MAX_JSON_CHARACTERS = 5 * 10**8  # As Python objects, an array takes about ten times as much.
MAX_LINE_BYTES = 4_000_000

_BLOCK_BYTES = 2**20  # Less than MAX_LINE_BYTES, so an overlong line always spans blocks.


def check_limit(limit: int, count: float, unit: str) -> None:
    """Raise `InputError` if `count` exceeds `limit`. `unit` is a plural noun for the message."""
    if count > limit:
        raise InputError(f"The file has more than {limit:,} {unit}, the limit. Use a subset.")


def check_shape(row_count: float, column_count: int) -> None:
    """Raise `InputError` if a table of this shape exceeds the column, row or cell limit."""
    check_limit(MAX_COLUMNS, column_count, "columns")
    check_limit(MAX_ROWS, row_count, "rows")
    check_limit(MAX_CELLS, row_count * column_count, "cells")


def count_lines(source: InputFile, in_memory: bool) -> int:
    """Count the lines in constant memory, enforcing the line length limit.

    The limits on bytes and rows apply only to a file that will be held `in_memory`.
    """
    byte_count = line_count = line_length = 0
    with source.open_bytes() as file:
        while block := file.read(_BLOCK_BYTES):
            newline = b"\n" if b"\n" in block else b"\r"
            newline_count = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(newline)))
            line_length += block.find(newline) if newline_count else len(block)
            check_limit(MAX_LINE_BYTES, line_length, "bytes in a line")
            if newline_count:
                line_length = len(block) - block.rfind(newline) - 1
            byte_count += len(block)
            line_count += newline_count
            if in_memory:
                check_limit(MAX_BYTES, byte_count, "uncompressed bytes")
                check_limit(MAX_ROWS, line_count - 1, "rows")
    return line_count

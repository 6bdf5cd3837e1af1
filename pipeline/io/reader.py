"""The entry point for reading a file, in training and prediction: format dispatch and errors."""

import codecs
import csv
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from pipeline.io.formats import arff, binary, delimited, libsvm
from pipeline.io.input_file import InputFile
from pipeline.io.layout import SAMPLE_ROW_COUNT
from pipeline.io.raw_table import RawTable, is_text
from pipeline.io.size_limits import MAX_BYTES, check_limit, check_shape, count_lines
from pipeline.utils.errors import InputError
lazy from pipeline.io.formats import excel

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNSUPPORTED_SIGNATURES = {
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    **dict.fromkeys((b"GIF87a", b"GIF89a"), "a GIF image"),
    b"%PDF-": "a PDF document",
    **dict.fromkeys((b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"), "a MATLAB file"),
    b"FEA1\0": "a Feather V1 file",
    b"\xff\xff\xff\xff": "an Arrow stream",
    b"Obj\x01": "an Avro file",
    b"\x04\x22\x4d\x18": "compressed with LZ4",
    b"\x1f\x9d": "compressed with compress (.Z)",
    b"\x89HDF": "an HDF5 file",
    b"\x93NUMPY": "a NumPy array",
    b"SQLite format": "an SQLite database",
    b"Rar!\x1a": "a RAR archive",
    b"7z\xbc\xaf": "a 7z archive",
    b"<?xml": "an XML document",
}
_UNSUPPORTED_SUFFIXES = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), "an R data file"),
    **dict.fromkeys((".pkl", ".pickle"), "a Python pickle"),
    **dict.fromkeys((".doc", ".docx"), "a Word document"),
    **dict.fromkeys((".htm", ".html"), "an HTML page"),
    ".npz": "an archive of NumPy arrays",
    ".mat": "a MATLAB file",
    ".orc": "an ORC file",
    **dict.fromkeys((".mdb", ".accdb"), "an Access database"),
    ".dbf": "a dBase file",
}
_ARCHIVE_ERRORS = (zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, tarfile.TarError)
_READ_ERRORS = (OSError, EOFError, csv.Error, *_ARCHIVE_ERRORS)
_PARQUET_SIGNATURE = re.compile(rb"PAR1[\x00-\x08\x0e-\x1f]")  # Not a column that is named PAR1.
_BYTE_ORDER_MARKS = {
    **dict.fromkeys((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    **dict.fromkeys((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
}
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a]")
# The leading lines determine the format and the layout. Fewer are sampled if they are very long.
_MAX_SAMPLE_CHARACTERS = 2**20
_MIN_SAMPLE_LINES = 20
_JSON_PREFIX_LENGTH = 64
_MAX_NUL_FRACTION = 0.25  # UTF-16 decoded as UTF-8 is up to half NUL characters.


@contextmanager
def add_file_context(path: Path | str) -> Iterator[None]:
    """Prefix the message of an `InputError` with `path`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_table(source: InputFile) -> RawTable:
    """Read the whole file into memory, without its empty rows, enforcing the size limits."""
    batches = []
    row_count = 0
    for batch in read_batches(source, in_memory=True):
        row_count += len(batch)
        check_shape(row_count, batch.cells.num_columns)
        batches.append(batch)
    cells = pa.concat_tables((batch.cells for batch in batches), promote_options="permissive")
    notes = tuple(dict.fromkeys(note for batch in batches for note in batch.notes))
    table = replace(batches[0], cells=cells, notes=notes)
    blocks = [batch.sparse_features for batch in batches if batch.sparse_features is not None]
    if not blocks:
        return replace(table, cells=_drop_empty_rows(cells))
    column_count = max(block.shape[1] for block in blocks)
    for block in blocks:
        block.resize(block.shape[0], column_count)
    return replace(table, sparse_features=sparse.vstack(blocks, format="csr"))


def read_batches(source: InputFile, in_memory: bool = False) -> Iterator[RawTable]:
    """Yield every row of the file, in non-empty batches.

    Set `in_memory` if the caller retains all batches. Only then is the file's size limited.
    """
    row_count = 0
    try:
        for batch in filter(len, _dispatch_format(source, in_memory)):
            row_count += len(batch)
            yield batch
    except UnicodeError:
        raise _make_encoding_error(source) from None
    except (*_READ_ERRORS, pa.ArrowException) as error:
        raise InputError(f"The file cannot be read: {error}") from None
    if not row_count:
        raise InputError("The file has a header but no rows.")


def _make_encoding_error(source: InputFile) -> InputError:
    encoding = source.encoding
    signature = source.read_signature()
    for mark, marked_encoding in _BYTE_ORDER_MARKS.items():
        if signature.startswith(mark) and not encoding.startswith(marked_encoding):
            return InputError(
                f"The file starts with a byte order mark. Set data.encoding={marked_encoding}"
            )
    if _CONTROL_BYTE.search(signature) and not encoding.startswith(("utf-16", "utf-32")):
        return InputError(
            "The file is binary, in a format that is not supported. Save the table as CSV or "
            "Parquet. If it is UTF-16 text, set data.encoding=utf-16"
        )
    if encoding in ("gbk", "gb2312"):
        return InputError(
            f"The file is not {encoding} text. If it is Chinese, it may contain rare characters or "
            "emoji: try data.encoding=gb18030, or else data.encoding=utf-8."
        )
    return InputError(
        f"The file is not {encoding} text. Set its encoding: data.encoding=gbk for Chinese "
        "Windows, data.encoding=cp1252 for Western Windows, or gb18030, big5, shift_jis, utf-16."
    )


def _dispatch_format(source: InputFile, in_memory: bool) -> Iterable[RawTable]:
    """Select the reader by file signature or suffix. The default is text."""
    signature = source.read_signature()
    _reject_unsupported_format(signature, source.suffix)
    if in_memory:
        check_limit(MAX_BYTES, source.path.stat().st_size, "bytes")
    if _PARQUET_SIGNATURE.match(signature):
        if in_memory:
            binary.check_parquet_size(source)
        return binary.read_parquet(source)
    if signature.startswith(b"ARROW1\0"):
        return binary.read_feather(source)
    if signature.startswith(_WORKBOOK_SIGNATURES):
        return excel.read_excel(source)
    if source.suffix in binary.PYREADSTAT_READERS:
        return binary.read_statistical(source)
    return _dispatch_text_format(source, in_memory)


def _reject_unsupported_format(signature: bytes, suffix: str) -> None:
    matches = (
        name for magic, name in _UNSUPPORTED_SIGNATURES.items() if signature.startswith(magic)
    )
    if format_name := next(matches, _UNSUPPORTED_SUFFIXES.get(suffix)):
        raise InputError(
            f"The file is {format_name}, which is not supported. Save the table as CSV or Parquet."
        )


def _dispatch_text_format(source: InputFile, in_memory: bool) -> Iterable[RawTable]:
    with source.open_text() as text:
        if re.match(r"\s*\[\s*\{", text.read(_JSON_PREFIX_LENGTH)):
            return binary.read_json_array(source)  # It may be one line of any length.
    line_count = count_lines(source, in_memory)
    sample = _read_sample_lines(source)
    if not any(line.strip() for line in sample):
        raise InputError("The file is empty.")
    if source.suffix in (".jsonl", ".ndjson", ".json"):
        return binary.read_json_lines(source)
    if source.suffix == ".arff" or arff.is_arff(sample):
        return arff.read_arff(source)
    may_be_libsvm = source.separator is None and sample[0].strip() not in source.expected_columns
    if source.suffix in (".svm", ".libsvm") or (may_be_libsvm and libsvm.is_libsvm(sample)):
        return libsvm.read_libsvm(source)
    return delimited.read_delimited(source, sample, line_count if in_memory else None)


def _read_sample_lines(source: InputFile) -> list[str]:
    lines = []
    character_count = 0
    with source.open_text() as text:
        for line in islice(text, SAMPLE_ROW_COUNT):
            lines.append(line)
            character_count += len(line)
            if character_count > _MAX_SAMPLE_CHARACTERS and len(lines) >= _MIN_SAMPLE_LINES:
                break
    if sum(line.count("\0") for line in lines) > _MAX_NUL_FRACTION * character_count:
        raise UnicodeError
    return lines


def _drop_empty_rows(table: pa.Table) -> pa.Table:
    empty_rows = np.arange(table.num_rows)
    for column in table.columns:
        cells = column if len(empty_rows) == len(column) else column.take(empty_rows)
        if is_text(cells):
            is_blank = pc.fill_null(pc.equal(pc.utf8_trim_whitespace(cells), ""), True)
        else:
            is_blank = cells.is_null()
        empty_rows = empty_rows[is_blank.to_numpy()]
        if not len(empty_rows):
            return table
    return table.take(np.setdiff1d(np.arange(table.num_rows), empty_rows))

"""Self-describing formats: Parquet, Feather, Stata, SPSS, SAS and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet
lazy import pyreadstat

from pipeline.io.input_file import InputFile
from pipeline.io.raw_table import CELLS_PER_BATCH, MIXED, RawTable, format_cell
from pipeline.io.size_limits import MAX_BYTES, MAX_JSON_CHARACTERS, check_limit, check_shape
from pipeline.utils.errors import InputError

PYREADSTAT_READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_MIN_BATCH_ROWS = 8192  # In smaller batches, the per-column overhead dominates.


def check_parquet_size(source: InputFile) -> None:
    """Enforce the size limits from the Parquet metadata, before any row is read."""
    with source.open_bytes() as file:
        metadata = parquet.read_metadata(file)
    check_shape(metadata.num_rows, metadata.num_columns)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    check_limit(MAX_BYTES, sum(group.total_byte_size for group in groups), "uncompressed bytes")


def read_parquet(source: InputFile) -> Iterator[RawTable]:
    """Read a Parquet file in batches."""
    with source.open_bytes() as file:
        reader = parquet.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
        names = reader.schema_arrow.names
        batch_size = max(_MIN_BATCH_ROWS, CELLS_PER_BATCH // max(1, len(names)))
        for batch in reader.iter_batches(batch_size, use_threads=False):
            yield RawTable.from_columns(names, batch.columns)


def read_feather(source: InputFile) -> Iterator[RawTable]:
    """Read a Feather V2 (Arrow IPC) file in its stored batches."""
    with source.open_bytes() as file:
        reader = pa.ipc.open_file(file)
        for index in range(reader.num_record_batches):
            yield RawTable.from_columns(reader.schema.names, reader.get_batch(index).columns)


def read_json_lines(source: InputFile) -> Iterator[RawTable]:
    """Read one JSON object per line. A key that a line lacks is a missing value."""
    with source.open_text() as text:
        lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
        yield _build_table(_parse_json_object(line, number) for number, line in lines)


def read_json_array(source: InputFile) -> Iterator[RawTable]:
    """Read a JSON array of objects, as `DataFrame.to_json(orient="records")` writes it."""
    with source.open_text() as text:
        content = text.read(MAX_JSON_CHARACTERS + 1)
    check_limit(MAX_JSON_CHARACTERS, len(content), "characters of JSON")
    try:
        records = json.loads(content)
    except ValueError as error:
        raise InputError(f"The file is not a valid JSON array: {error}.") from None
    if not all(isinstance(record, dict) for record in records):
        raise InputError("Every element of a JSON array must be an object.")
    yield _build_table(records)


def _build_table(records: Iterable[dict[str, object]]) -> RawTable:
    rows = []
    keys: set[str] = set()
    for record in records:
        rows.append(record)
        keys.update(record)
        check_shape(len(rows), len(keys))  # Before the dense table is allocated.
    return RawTable.from_frame(pd.DataFrame(rows, dtype=object))


def _parse_json_object(line: str, line_number: int) -> dict[str, object]:
    with suppress(ValueError):
        if isinstance(record := json.loads(line), dict):
            return record
    raise InputError(
        f"Line {line_number:,} is not a valid JSON object: {line.strip()[:80]!r}. "
        "JSON input must have one object per line."
    )


def read_statistical(source: InputFile) -> Iterator[RawTable]:
    """Read a Stata, SPSS or SAS file. A cell with a value label keeps its code and its label."""
    frame, metadata = _read_with_pyreadstat(source)
    if source.legacy:
        yield RawTable.from_frame(frame)
        return
    # pyreadstat converts durations to times of day, modulo 24 hours. Stata has no durations.
    durations = [name for name in frame if pd.api.types.infer_dtype(frame[name]) == "time"]
    if durations and source.suffix != ".dta":
        seconds, _ = _read_with_pyreadstat(
            source, usecols=durations, disable_datetime_conversion=True
        )
        for name in durations:
            frame[name] = pd.to_timedelta(seconds[name], unit="s")
    table = RawTable.from_frame(frame)
    cells = table.cells
    nominal_columns = set()
    for index, name in enumerate(frame.columns):
        labels = metadata.variable_value_labels.get(name)
        if not labels:
            continue
        codes = frame[name].astype(object).where(frame[name].notna(), None).tolist()
        column = pa.array(
            [None if code is None else labels.get(code, format_cell(code)) for code in codes],
            pa.string(),
        )
        if pd.api.types.infer_dtype(codes) in ("integer", "floating", "mixed-integer-float"):
            numbers = pa.array(codes, pa.float64())
            column = pa.StructArray.from_arrays([column, numbers], fields=list(MIXED))
        cells = cells.set_column(index, cells.column_names[index], column)
        # A scale or a count has labels for only a few of its values, such as its ends.
        distinct_codes = set(codes) - {None}
        if 2 * len(distinct_codes & labels.keys()) > len(distinct_codes):
            nominal_columns.add(cells.column_names[index])
    yield replace(table, cells=cells, nominal_columns=frozenset(nominal_columns))


def _read_with_pyreadstat(source: InputFile, **options: object) -> tuple[pd.DataFrame, Any]:
    read_file = getattr(pyreadstat, PYREADSTAT_READERS[source.suffix])
    if source.legacy and source.suffix not in (".sas7bdat", ".xpt"):  # SAS files have no labels.
        options |= {"apply_value_formats": True, "formats_as_category": False}
    if source.encoding != "utf-8":
        options["encoding"] = source.encoding.replace("_", "-")  # iconv's spelling.
    try:
        with source.open_bytes() as file:
            return read_file(file, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"The file is not a valid {source.suffix} file: {error}.") from None
    except (OverflowError, ValueError) as error:
        if isinstance(error, UnicodeError):
            raise
        raise InputError(
            f"The file has a date outside the years 1 to 9999 ({error}). Correct it, or set it to "
            "missing."
        ) from None

"""Number parsing: decimal separators, signs, bounds, units, 万 and 亿, times and durations."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.column_types import NumericColumn, is_numeric, make_string_column, to_categorical
from pipeline.io.raw_table import MIXED, cast_mixed_to_string, is_text
from pipeline.io.tokens import MISSING_NUMBER_STRINGS
from pipeline.utils.arrays import Array, get_evenly_spaced_indices
from pipeline.utils.errors import InputError, format_names
from pipeline.utils.shell_quoting import format_override

DECIMAL_SEPARATORS = {"point": ".", "comma": ","}
MAX_MAGNITUDE = 1e100  # Beyond this, a variance overflows.
BOUND = r"^[<>≤≥]=? ?"

MAX_INVALID_FRACTION = 0.05  # Of a column's non-missing cells. More are never imputed.

_MAX_HINTED_VALUES = 10  # More would make the override in an error message unreadable.
_OTHER_SEPARATOR = {".": ",", ",": "."}
_NUMBER = {
    ".": r"^[-+]?(([1-9]\d{0,2}([, ']\d{3})+|\d+)(\.\d*)?|\.\d+)(e[-+]?\d+)?$|^[-+]?inf(inity)?$",
    ",": r"^[-+]?(([1-9]\d{0,2}([. ']\d{3})+|\d+)(,\d*)?|,\d+)(e[-+]?\d+)?$|^[-+]?inf(inity)?$",
}
_CURRENCY = "[$€£¥]"
_POWERS_OF_TEN = {"万亿": 12, "千万": 7, "百万": 6, "亿": 8, "億": 8, "万": 4, "萬": 4}
MULTIPLIER = "|".join(_POWERS_OF_TEN)
DURATION = (
    r"^(?:(?P<days>\d+) days?,? )?(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))? ?(?P<meridiem>[ap]m)?$"
)
_SECONDS_PER_UNIT = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
# Sample sizes for inferring the decimal separator of one column, and of a whole file.
_COLUMN_SAMPLE_ROWS = 1000
_FILE_SAMPLE_ROWS = 200
_FILE_SAMPLE_COLUMNS = 200
_MIN_NUMERIC_FRACTION = 0.8  # Version strings such as 1.10 beside beta are not evidence.


@dataclass(frozen=True)
class NumberFormat:
    """The options that, with a cell's text alone, determine its numeric value."""

    decimal_separator: str | None = None  # None if undetermined.
    unit: str = ""
    strict: bool = False  # Reject bounds, multipliers, durations and the other decimal separator.


def to_numbers(column: pa.ChunkedArray, number_format: NumberFormat) -> NumericColumn:
    """Parse each cell independently of the others. Times and durations become seconds."""
    dtype = column.type
    if is_numeric(column):
        float_type = dtype if pa.types.is_float32(dtype) else pa.float64()
        return NumericColumn(column.cast(float_type, safe=False).to_numpy())
    if pa.types.is_duration(dtype):
        return NumericColumn(column.to_pandas().dt.total_seconds().to_numpy())
    if dtype == MIXED:
        numbers = pc.struct_field(column, "number").to_numpy()
        parsed = to_numbers(get_string_cells(column), number_format)
        return replace(parsed, values=np.where(np.isnan(numbers), parsed.values, numbers))
    if not is_text(column):
        column = column.cast(pa.string())
    return try_cast(column, number_format) or _parse_formatted(column, number_format)


def try_cast(column: pa.ChunkedArray, number_format: NumberFormat) -> NumericColumn | None:
    """Try Arrow's cast, the fast path for machine-written numbers."""
    if not is_text(column):
        return None
    if number_format.decimal_separator == ",":
        if pc.any(pc.match_substring(column, ".")).as_py():
            return None
        column = pc.replace_substring(column, ",", ".")
    with suppress(pa.ArrowInvalid):
        return NumericColumn(column.cast(pa.float64()).to_numpy())
    return None


def get_string_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a `MIXED` column's string cells, with null for its numeric ones."""
    if column.type != MIXED:
        return column
    is_string = pc.struct_field(column, "number").is_null()
    return pc.if_else(is_string, cast_mixed_to_string(column), None)


def _strip_formatting(text: pa.ChunkedArray, number_format: NumberFormat) -> pa.ChunkedArray:
    """Reduce each number to sign, digits, separators and exponent, and missing values to null."""
    rewrites = []
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
        if not number_format.strict and has_match(text, MULTIPLIER):
            rewrites = [(rf" ?{name}\+?$", f"e{power}") for name, power in _POWERS_OF_TEN.items()]
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    text = pc.if_else(pc.is_in(text, pa.array(sorted(MISSING_NUMBER_STRINGS))), None, text)
    if number_format.unit:
        text = pc.replace_substring_regex(text, rf" ?\Q{number_format.unit}\E$", "")
    if has_match(text, rf"{_CURRENCY}|{BOUND}|[)%-]$"):
        bounds = [] if number_format.strict else [(BOUND, "")]
        rewrites = [
            *bounds,
            (rf" ?{_CURRENCY} ?", ""),
            (r"^\((.+)\)$|^([\d.,]+)-$", r"-\1\2"),  # Accounting notation for negative numbers.
            (r"(\d) ?%$", r"\1e-2"),
            *rewrites,
        ]
    for pattern, replacement in rewrites:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def has_match(text: pa.ChunkedArray, pattern: str) -> bool:
    """Return whether any cell of a string column matches the regular expression."""
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def _parse_formatted(column: pa.ChunkedArray, number_format: NumberFormat) -> NumericColumn:
    text = _strip_formatting(column, number_format)
    if number_format.decimal_separator is None and (cell := _find_ambiguous_cell(text, ",")):
        raise InputError(
            f"The comma in {cell!r} may be a decimal or a thousands separator. "
            "Set data.decimal=comma or data.decimal=point."
        )
    separator = number_format.decimal_separator or "."
    values = _parse_decimals(text, separator)
    unparsed_rows = np.flatnonzero(np.isnan(values) & text.is_valid().to_numpy())
    if number_format.strict or not len(unparsed_rows):
        return NumericColumn(values, unparsed_rows)
    unparsed = text.take(unparsed_rows)
    alternative = _parse_decimals(unparsed, _OTHER_SEPARATOR[separator])
    values[unparsed_rows] = np.where(np.isnan(alternative), _parse_seconds(unparsed), alternative)
    invalid_rows = unparsed_rows[np.isnan(values[unparsed_rows])]
    return NumericColumn(values, invalid_rows, not np.isnan(alternative).all())


def _parse_decimals(text: pa.ChunkedArray, separator: str) -> Array:
    digits = pc.if_else(pc.match_substring_regex(text, _NUMBER[separator]), text, None)
    for thousands_separator in (" ", "'", _OTHER_SEPARATOR[separator]):
        digits = pc.replace_substring(digits, thousands_separator, "")
    return np.array(pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy())


def _parse_seconds(text: pa.ChunkedArray) -> Array:
    """Parse times and durations, such as 2:05 pm and 1 day, 10:30:00. Other cells become NaN."""
    matches = pc.extract_regex(text, DURATION)
    fields = {}
    for name in _SECONDS_PER_UNIT:
        digits = pc.utf8_lpad(pc.struct_field(matches, name), 1, "0")
        fields[name] = digits.cast(pa.float64()).to_numpy()
    meridiem = pc.struct_field(matches, "meridiem").to_numpy()
    hours = np.where(meridiem == "", fields["hours"], fields["hours"] % 12)
    fields["hours"] = np.where(meridiem == "pm", hours + 12, hours)
    return np.sum([fields[name] * seconds for name, seconds in _SECONDS_PER_UNIT.items()], axis=0)


def _find_ambiguous_cell(text: pa.ChunkedArray, separators: str) -> str | None:
    """Return the first cell like 1,234, which has either a decimal or a thousands separator."""
    pattern = rf"^[-+]?[1-9]\d{{0,2}}[{separators}]\d{{3}}(e[-+]?\d+)?$"
    ambiguous = text.filter(pc.match_substring_regex(text, pattern))
    return ambiguous[0].as_py() if len(ambiguous) else None


def _infer_majority_separator(
    columns: Iterable[pa.ChunkedArray], row_count: int, unit: str = "", min_fraction: float = 0
) -> str | None:
    """Return the separator that parses more cells of the first `row_count` rows. None on a tie.

    A column counts only if at least `min_fraction` of its non-missing cells are numbers.
    """
    samples = [get_string_cells(column[:row_count]).cast(pa.string()) for column in columns]
    column_indices = np.repeat(np.arange(len(samples)), np.array(list(map(len, samples)), np.int64))
    chunks = [chunk for sample in samples for chunk in sample.chunks]
    text = _strip_formatting(pa.chunked_array(chunks, pa.string()), NumberFormat(unit=unit))
    fits_point, fits_comma = (
        pc.match_substring_regex(text, _NUMBER[separator]).fill_null(False).to_numpy()
        for separator in ".,"
    )
    present_counts = np.bincount(column_indices, text.is_valid().to_numpy())
    numeric_counts = np.bincount(column_indices, fits_point | fits_comma)
    is_counted = (numeric_counts >= min_fraction * present_counts)[column_indices]
    margin = np.count_nonzero(fits_point & is_counted) - np.count_nonzero(fits_comma & is_counted)
    if margin == 0:
        return None
    return "." if margin > 0 else ","


def has_string_type(column: pa.ChunkedArray) -> bool:
    """Return whether the column may contain strings."""
    return is_text(column) or column.type == MIXED


def infer_decimal_separator(columns: Iterable[pa.ChunkedArray]) -> str | None:
    """Infer a file's decimal separator from a sample of its columns. None if undetermined."""
    strings = list(filter(has_string_type, columns))
    indices = get_evenly_spaced_indices(len(strings), _FILE_SAMPLE_COLUMNS)
    sample = (strings[index] for index in indices)
    return _infer_majority_separator(sample, _FILE_SAMPLE_ROWS, min_fraction=_MIN_NUMERIC_FRACTION)


def infer_numbers(
    column: pa.ChunkedArray, default: NumberFormat
) -> tuple[NumericColumn, NumberFormat]:
    """Parse a column in the `default` format, unless its cells imply another decimal separator."""
    if not has_string_type(column):
        return to_numbers(column, default), default
    if parsed := try_cast(column, default):
        return parsed, default
    separator = (
        _infer_majority_separator([column], _COLUMN_SAMPLE_ROWS, default.unit)
        or default.decimal_separator
        or _infer_majority_separator([column], len(column), default.unit)
    )
    number_format = replace(default, decimal_separator=separator)
    return to_numbers(column, number_format), number_format


def check_decimal_separator(
    columns: dict[str, pa.ChunkedArray], formats: dict[str, NumberFormat]
) -> None:
    """Raise on an ambiguous cell like 1,234 if the decimal separator differs from `formats`."""
    for name, actual in DECIMAL_SEPARATORS.items():
        texts = {
            column: _strip_formatting(get_string_cells(columns[column]), expected)
            for column, expected in formats.items()
            if (expected.decimal_separator or ".") != actual and has_string_type(columns[column])
        }
        if _infer_majority_separator(texts.values(), _COLUMN_SAMPLE_ROWS) != actual:
            continue
        for column, text in texts.items():
            if cell := _find_ambiguous_cell(text, ".,"):
                raise InputError(
                    f"The file appears to use a decimal {name}, unlike the training data, so "
                    f"{cell!r} in column {column!r} is ambiguous. If it does, set "
                    f"data.decimal={name}."
                )


def parse_plain_numbers(strings: Sequence[str]) -> Array:
    """Parse `strings` strictly, with a decimal point. The others become NaN."""
    return to_numbers(make_string_column(strings), NumberFormat(".", strict=True)).values


def validate_numbers(
    parsed: NumericColumn, column: pa.ChunkedArray, missing: list[str], first_row: int = 0
) -> NumericColumn:
    """Mask the `data.missing` values in `parsed`, and raise `InputError` on infinite values.

    `column` holds the raw cells, and `first_row` is their row offset in the file.
    """
    if missing:
        is_missing = np.isin(parsed.values, parse_plain_numbers(missing))
        is_invalid = to_categorical(column.take(parsed.invalid_rows), missing).codes >= 0
        values = np.where(is_missing, np.nan, parsed.values)
        parsed = replace(parsed, values=values, invalid_rows=parsed.invalid_rows[is_invalid])
    is_infinite = np.abs(parsed.values) > np.float64(MAX_MAGNITUDE)
    if is_infinite.any():
        row = int(is_infinite.argmax())
        hinted_values = map(str, np.unique(parsed.values[is_infinite])[:_MAX_HINTED_VALUES])
        raise InputError(
            f"Row {first_row + row:,} contains {parsed.values[row]}, and a model cannot use an "
            "infinite value. Correct it, or treat it as missing with "
            f"{format_override('data.missing', [*missing, *hinted_values])}"
        )
    return parsed


def mask_strings(column: pa.ChunkedArray, missing: list[str]) -> pa.ChunkedArray:
    """Return a string column with null for missing values, including `data.missing`."""
    if not is_text(column):
        return column
    markers = pa.array(sorted(MISSING_NUMBER_STRINGS.union(map(str.lower, missing))), column.type)
    return pc.if_else(pc.is_in(pc.ascii_lower(column), markers), None, column)


def check_single_separator(column: pa.ChunkedArray, number_format: NumberFormat) -> None:
    """Raise if a column that has both decimal separators also has a cell that either would fit."""
    text = _strip_formatting(get_string_cells(column), number_format)
    if ambiguous := _find_ambiguous_cell(text, ".,"):
        point, comma = (pc.match_substring_regex(text, _NUMBER[mark]) for mark in ".,")
        examples = [
            *text.filter(pc.and_not(point, comma))[:1],
            *text.filter(pc.and_not(comma, point))[:1],
        ]
        raise InputError(
            f"The decimal separator varies, as in {format_names(examples)}, so {ambiguous!r} is "
            "ambiguous. Use one separator, or set data.decimal=point or data.decimal=comma."
        )


def list_invalid_values(parsed: NumericColumn, column: pa.ChunkedArray) -> list[str]:
    """Return the distinct invalid cells, the most frequent first."""
    counts = to_categorical(column.take(parsed.invalid_rows)).count_values()
    return sorted(counts, key=lambda value: -counts[value])


def get_invalid_fraction(parsed: NumericColumn) -> float:
    """Return the fraction of the non-missing cells that are invalid."""
    invalid_count = len(parsed.invalid_rows)
    return invalid_count / max(1, invalid_count + int(np.count_nonzero(~np.isnan(parsed.values))))


def describe_invalid_values(
    parsed: NumericColumn, column: pa.ChunkedArray, missing: list[str]
) -> str:
    """Return the error message for too many invalid cells, with the `data.missing` hint."""
    values = list_invalid_values(parsed, column)
    hint = format_override("data.missing", [*missing, *values[:_MAX_HINTED_VALUES]])
    return (
        f"{len(parsed.invalid_rows):,} values ({get_invalid_fraction(parsed):.0%}) are invalid, "
        "and "
        f"at most {MAX_INVALID_FRACTION:.0%} are imputed. The most frequent: "
        f"{format_names(values, 3)}. Correct them or, if they are missing values, set {hint}"
    )

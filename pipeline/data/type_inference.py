"""Type inference for one column: numeric, date, category, text or sequence, or else dropped."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.config.schema import DataSettings
from pipeline.data import date_parsing, number_parsing
from pipeline.data.column_types import (
    CategoricalColumn,
    NumericColumn,
    is_readable,
    make_string_column,
    to_categorical,
)
from pipeline.data.identifiers import (
    DropReason,
    detect_categorical_identifier,
    detect_numeric_identifier,
)
from pipeline.data.normalization import CJK, merge_variants
from pipeline.data.number_notation import (
    MINUTES_SECONDS,
    ONLY_THREE_FIELDS,
    NotationError,
    SplitColumn,
    strip_notation,
)
from pipeline.data.number_parsing import MAX_INVALID_FRACTION, NumberFormat, has_string_type
from pipeline.data.sentinels import find_sentinels
from pipeline.io.raw_table import MIXED, cast_mixed_to_string, is_text
from pipeline.io.tokens import MISSING_NUMBER_STRINGS, MISSING_STRINGS
from pipeline.utils.arrays import Array, get_evenly_spaced_indices
from pipeline.utils.errors import InputError, format_names

_PLAIN_NUMBERS = re.compile(r"(?:-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?\n)*+")
_SEQUENCE = re.compile(r"(?i:[ACGTUN-]{8,})|[ACDEFGHIKLMNPQRSTVWYXBZUO*]{20,}")
_BIN_LABEL = re.compile(r"[<>≤≥].*|\d[\d.,]* ?(?:\+|(?![eE][-+]?\d)[^\W\d_].*)")
_NUMBER_PATTERN = r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?"
_VECTOR = re.compile(
    rf"[\[({{]? ?(?:{_NUMBER_PATTERN}(?:[,;] ?| )){{2,}}{_NUMBER_PATTERN} ?[\])}}]?"
)

_HAS_DIGIT = re.compile(r"\d")
_MIN_COMPACT_DATE = 19000101

# Sample sizes.
_SCREENED_CELLS = 200
_SAMPLED_CELLS = 500
_SAMPLED_VALUES = 2000

_MIN_MATCHING_FRACTION = 0.8  # Of the sample, for a column to be dates or sequences.
_MIN_CONTINUOUS_VALUES = 20  # With fewer distinct values, a category loses little.
# Beyond both limits, a column of numbers and strings holds codes, like ticket numbers.
_MAX_MISSING_MARKERS = 10
_MAX_CORRUPT_FRACTION = 0.2
_MIN_ORDERED_VALUES = 3  # Two values have no order to lose.
_MAX_BINS = 5  # With at most this many distinct values, 5 kg and <18 are bin labels.
# Strings of any length are categorical if they have few distinct values, each of which repeats.
_MAX_CATEGORIES = 100
_MIN_ROWS_PER_CATEGORY = 4
_MIN_WORDS_PER_TEXT = 2.9  # On average. Two-word names and addresses are not text.


@dataclass(frozen=True)
class ColumnOptions:
    """What the settings and the file format specify about one column."""

    name: str
    declared_type: str | None
    is_nominal: bool  # The format enumerates the categories, so none is missing or a variant.
    keep: bool
    missing_values: list[str]
    decimal_separator: str | None
    day_first: bool | None
    settings: DataSettings  # For hints, which extend its lists and mappings.

    def format_type_hint(self, column_type: str) -> str:
        """Return the override that declares this column's type."""
        return self.settings.format_extension("kinds", {self.name: column_type})

    def format_drop_hint(self) -> str:
        """Return the override that drops this column."""
        return self.settings.format_extension("drop", [self.name])


@dataclass(frozen=True)
class TypedColumn:
    """A parsed training column, with the formats needed to parse it at inference."""

    column_type: str
    values: Array | CategoricalColumn
    number_format: NumberFormat = field(default_factory=NumberFormat)
    day_first: bool | None = None
    notes: tuple[str, ...] = ()


def infer_column(raw: pa.ChunkedArray, options: ColumnOptions) -> TypedColumn | DropReason:
    """Parse a column as numbers or dates if possible, and else as strings, or reject it."""
    if not is_readable(raw):
        return DropReason.UNSUPPORTED_TYPE
    column = None
    if options.declared_type in (None, "numeric", "date"):
        column = _try_numeric_or_date(raw, options)
    column = column or _parse_strings(raw, options)
    return _find_drop_reason(column, options) or column


def _find_drop_reason(column: TypedColumn, options: ColumnOptions) -> DropReason | None:
    distinct_count = _count_distinct(column.values, 2)
    if distinct_count < 2:
        return DropReason.CONSTANT if distinct_count else DropReason.EMPTY
    if options.keep or options.declared_type:
        return None
    if isinstance(column.values, CategoricalColumn) and column.column_type == "category":
        return detect_categorical_identifier(options.name, column.values)
    if isinstance(column.values, np.ndarray) and column.column_type == "numeric":
        return detect_numeric_identifier(options.name, column.values)
    return None


def _try_numeric_or_date(raw: pa.ChunkedArray, options: ColumnOptions) -> TypedColumn | None:
    is_undeclared = options.declared_type is None
    if date_parsing.has_date_type(raw) or options.declared_type == "date":
        return _try_dates(raw, options)
    if pa.types.is_boolean(raw.type) and is_undeclared:
        return None
    if is_undeclared and has_string_type(raw) and not _has_plain_leading_numbers(raw.drop_null()):
        sample = _sample_strings(raw, options)
        if _are_dates(sample):
            return _try_dates(raw, options)
        if _are_codes(sample) or _are_bins(sample) or not _are_numbers(sample):
            return None
    return _try_numbers(raw, options)


def _to_strings(raw: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a string or `MIXED` column as strings, with a stored number in place of its label."""
    if raw.type != MIXED:
        return raw
    return pc.coalesce(pc.struct_field(raw, "number").cast(pa.string()), cast_mixed_to_string(raw))


def _sample_strings(raw: pa.ChunkedArray, options: ColumnOptions) -> list[str]:
    """Return evenly spaced non-missing cells."""
    present = _to_strings(raw).drop_null()
    sample = present.take(get_evenly_spaced_indices(len(present), _SAMPLED_CELLS))
    strings = to_categorical(sample, [*MISSING_NUMBER_STRINGS, *options.missing_values])
    return [strings.values[code] for code in strings.codes.tolist() if code >= 0]


def _are_mostly(sample: list[str], predicate: Callable[[str], object]) -> bool:
    count = sum(count for value, count in Counter(sample).items() if predicate(value))
    return count > _MIN_MATCHING_FRACTION * len(sample)


def _has_plain_leading_numbers(present: pa.ChunkedArray) -> bool:
    """Screen the leading cells with one regex match: the fast path for wide tables."""
    if not is_text(present) or not len(present):
        return False
    return bool(_PLAIN_NUMBERS.fullmatch("\n".join([*present[:_SCREENED_CELLS].to_pylist(), ""])))


def _are_dates(sample: list[str]) -> bool:
    # Integers such as 20230429 are dates only beside dates in another format.
    dates = (value for value in set(sample) if not value.isdecimal())
    has_date = any(map(date_parsing.normalize_date, filter(_HAS_DIGIT.search, dates)))
    return has_date and _are_mostly(sample, date_parsing.normalize_date)


def _are_codes(sample: list[str]) -> bool:
    """Return whether the values are zero-padded codes, such as 01 or 00420."""
    is_zero_padded = any(re.fullmatch(r"0\d+", value) for value in set(sample))
    return is_zero_padded and len(set(map(len, sample))) <= 2 and all(map(str.isalnum, sample))


def _are_bins(sample: list[str]) -> bool:
    return len(set(sample)) <= _MAX_BINS and any(map(_BIN_LABEL.fullmatch, set(sample)))


def _are_numbers(sample: list[str]) -> bool:
    """Return whether most cells are numbers, in one notation or in standard units."""
    if sample and not _HAS_DIGIT.search("".join(sample)):
        return False
    split = SplitColumn.from_column(make_string_column(sample))
    return 2 * split.count_numbers(split.infer_unit()) >= len(sample)


def _infer_notation(
    raw: pa.ChunkedArray, options: ColumnOptions
) -> tuple[str, pa.ChunkedArray] | None:
    """Return the column's unit and its cells without that unit, or None if it is categorical.

    Raises:
        NotationError: If a continuous or declared column has numbers on two scales.
    """
    split = SplitColumn.from_column(_to_strings(raw))
    unit = split.infer_unit(allow_compound=options.declared_type is not None)
    conflict = split.find_conflict(unit)
    if conflict is None:
        return unit, strip_notation(raw, unit) if raw.type == MIXED else split.strip(unit)
    strings = to_categorical(split.column, MISSING_NUMBER_STRINGS)
    is_numeric = split.count_numbers(unit) > _MIN_MATCHING_FRACTION * strings.count_codes().sum()
    if options.declared_type or (is_numeric and len(strings.values) > _MIN_CONTINUOUS_VALUES):
        raise NotationError(
            "The numbers have different units or formats, as in "
            f"{format_names([split.find_compatible_example(unit), conflict])}. Convert them to "
            "one, "
            f"or drop the column with {options.format_drop_hint()} or treat it as categorical with "
            f"{options.format_type_hint('category')}"
        )
    return None


def _try_dates(raw: pa.ChunkedArray, options: ColumnOptions) -> TypedColumn | None:
    inferred = date_parsing.infer_day_first(raw)
    day_first = options.day_first if inferred is None else inferred
    column = _validate_type("date", date_parsing.to_days(raw, day_first), raw, options)
    return column and replace(column, day_first=day_first)


def _try_numbers(raw: pa.ChunkedArray, options: ColumnOptions) -> TypedColumn | None:
    number_format = NumberFormat(options.decimal_separator)
    is_clock = pa.types.is_time(raw.type) or pa.types.is_duration(raw.type)
    unit = ONLY_THREE_FIELDS if is_clock else ""
    parsed = number_parsing.try_cast(raw, number_format)
    if parsed is None:
        cells = number_parsing.mask_strings(raw, options.missing_values)
        if has_string_type(cells):
            if (notation := _infer_notation(cells, options)) is None:
                return None
            unit, cells = notation
        parsed, number_format = number_parsing.infer_numbers(cells, number_format)
        if parsed.has_other_decimal_separator and not options.settings.decimal:
            number_parsing.check_single_separator(cells, number_format)
    column = _validate_type("numeric", parsed, raw, options)
    if column is None:
        return None
    notes = [*column.notes, *_describe_numbers(np.asarray(column.values), unit, options)]
    return replace(column, number_format=replace(number_format, unit=unit), notes=tuple(notes))


def _describe_numbers(values: Array, unit: str, options: ColumnOptions) -> Iterator[str]:
    if "#" in unit:
        yield f"only the leading number of each value is used, without the suffix {unit!r}."
    elif unit == MINUTES_SECONDS:
        yield "values such as 47:37 are minutes and seconds. For hours, write 47:37:00."
    elif re.match(r"[^\W\d_](?!:)|°", unit):
        yield (
            f"parsed as numbers with the unit {unit!r}. If they are codes, set "
            f"{options.format_type_hint('category')}"
        )
    first = values[:_SCREENED_CELLS]
    if first[0] >= _MIN_COMPACT_DATE and not np.any(first % 1 > 0) and not options.declared_type:
        cells = [f"{value:.0f}" for value in first[~np.isnan(first)]]
        if all(map(date_parsing.COMPACT_DATE.fullmatch, cells)):
            yield (
                f"values such as {cells[0]} are read as numbers. If they are dates, set "
                f"{options.format_type_hint('date')}"
            )
            return
    if sentinels := [f"{value:.15g}" for value in find_sentinels(values)]:
        yield (
            f"repeated extreme values: {', '.join(sentinels)}. If they encode missing values, set "
            f"{options.settings.format_extension('missing', sentinels)}"
        )


def _validate_type(
    column_type: str, parsed: NumericColumn, raw: pa.ChunkedArray, options: ColumnOptions
) -> TypedColumn | None:
    """Return the column, or None if it is better read as strings. Raise on many invalid cells."""
    parsed = number_parsing.validate_numbers(parsed, raw, options.missing_values)
    valid_count = np.count_nonzero(~np.isnan(parsed.values))
    invalid_count = len(parsed.invalid_rows)
    invalid_values = number_parsing.list_invalid_values(parsed, raw) if invalid_count else []
    if not valid_count and invalid_values and options.declared_type:
        raise InputError(
            f"The type cannot be {column_type}: the values are {format_names(invalid_values, 3)}."
        )
    is_checkbox = valid_count < len(raw) and _count_distinct(parsed.values, 2) == 1  # 1 or blank.
    if not valid_count or (is_checkbox and not options.declared_type):
        return None
    if not invalid_count:
        return TypedColumn(column_type, parsed.values)
    category_hint = f"treat the column as categorical with {options.format_type_hint('category')}"
    invalid_fraction = number_parsing.get_invalid_fraction(parsed)
    if invalid_fraction <= MAX_INVALID_FRACTION:
        note = (
            f"{invalid_count:,} invalid values are treated as missing. The most frequent: "
            f"{format_names(invalid_values, 3)}. If they are valid, {category_hint}"
        )
        return TypedColumn(column_type, parsed.values, notes=(note,))
    is_continuous = _count_distinct(parsed.values, _MIN_CONTINUOUS_VALUES) >= _MIN_CONTINUOUS_VALUES
    is_corrupt = (
        len(invalid_values) <= _MAX_MISSING_MARKERS or invalid_fraction <= _MAX_CORRUPT_FRACTION
    )
    if options.declared_type or (is_continuous and is_corrupt):
        problem = number_parsing.describe_invalid_values(parsed, raw, options.missing_values)
        raise InputError(f"{problem} or {category_hint}")
    return None


def describe_fallback(raw: pa.ChunkedArray, options: ColumnOptions, outcome: str) -> str | None:
    """Return a note if the cells look like vectors, dates or numbers, but were not read as such.

    `outcome` says what became of the column, as in "read as text".
    """
    drop_hint = f"or drop it with {options.format_drop_hint()}"
    if pa.types.is_nested(raw.type) and raw.type != MIXED:
        return (
            f"holds lists or records, and is {outcome}. Store one column per element, {drop_hint}"
        )
    if options.declared_type or not has_string_type(raw):
        return None
    sample = _sample_strings(raw, options)
    if len(set(sample)) < _MIN_ORDERED_VALUES or _are_codes(sample):
        return None
    problem = f"as in {format_names(sample[:1])}, but is {outcome}."
    if not _HAS_DIGIT.search("".join(sample)):
        return None
    if _are_mostly(sample, _VECTOR.fullmatch):
        return f"looks like vectors, {problem} Store one column per element, {drop_hint}"
    if _are_mostly(sample, date_parsing.resembles_date):
        return f"looks like dates, {problem} Write them as 2024-01-31, {drop_hint}"
    split = SplitColumn.from_column(make_string_column(sample))
    unit = split.infer_unit(allow_compound=True)
    is_compound = unit.count("#") == 1  # 11w+6 or 5-10, but not a phone number, nor 2Story.
    if 2 * split.count_numbers(unit if is_compound else "") < len(sample):
        return None
    with suppress(InputError):
        if _try_numbers(raw, replace(options, declared_type="numeric")):
            return (
                f"looks like ordered numbers, {problem} To use the leading number of each value, "
                f"set {options.format_type_hint('numeric')}"
            )
    return (
        f"is mostly numbers, but is {outcome}. If they are quantities, write all in one format, "
        f"{drop_hint}"
    )


def _parse_strings(raw: pa.ChunkedArray, options: ColumnOptions) -> TypedColumn:
    markers = [""] if options.is_nominal else MISSING_STRINGS
    strings = to_categorical(raw, [*markers, *options.missing_values])
    column_type = options.declared_type
    if column_type is None or column_type in ("numeric", "date"):
        column_type = _infer_string_type(strings)
    if column_type != "category" or options.is_nominal or options.keep:
        return TypedColumn(column_type, strings)
    strings, merged = merge_variants(strings)
    if not merged:
        return TypedColumn(column_type, strings)
    note = (
        f"spelling variants were merged: {format_names(merged, 4)}. To keep them distinct, set "
        f"{options.settings.format_extension('keep', [options.name])}"
    )
    return TypedColumn(column_type, strings, notes=(note,))


def _infer_string_type(strings: CategoricalColumn) -> str:
    value_count = len(strings.values)
    row_count = np.count_nonzero(strings.codes >= 0)
    if value_count <= max(1, min(_MAX_CATEGORIES, row_count / _MIN_ROWS_PER_CATEGORY)):
        return "category"
    indices = get_evenly_spaced_indices(value_count, _SAMPLED_VALUES)
    sample = [strings.values[index] for index in indices]
    if np.mean([bool(_SEQUENCE.fullmatch(value)) for value in sample]) > _MIN_MATCHING_FRACTION:
        return "sequence"
    # A Chinese word has about two characters.
    word_counts = [len(value.split()) + len(CJK.findall(value)) / 2 for value in sample]
    return "text" if np.mean(word_counts) >= _MIN_WORDS_PER_TEXT else "category"


def _count_distinct(values: Array | CategoricalColumn, limit: int) -> int:
    """Count the distinct values, exactly if below `limit`. Missing counts as a category."""
    if isinstance(values, CategoricalColumn):
        has_missing = bool(values.values) and bool((values.codes < 0).any())
        return len(values.values) + int(has_missing)
    leading = values[:_SCREENED_CELLS]
    count = len(np.unique(leading[~np.isnan(leading)]))
    return count if count >= limit else len(np.unique(values[~np.isnan(values)]))

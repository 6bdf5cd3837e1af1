"""Parsing of dates, timestamps and periods in common formats."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.data.column_types import NumericColumn, is_numeric, is_readable, to_categorical
from pipeline.io.tokens import MISSING_NUMBER_STRINGS, MISSING_STRINGS
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError

_TIME_OF_DAY = r"(?:[ T,]+\d{1,2}:\d{2}.*)?$"
_TIME_ZONE = r"(?i):\d\d(?:[.,]\d+)? ?(?:[ap]m ?)?(?:z|utc|gmt|[-+]\d\d?(?::?\d\d)?)+$"
_YEAR_FIRST = r"^(\d{4}) ?[-/.年] ?(\d{1,2}) ?[-/.月] ?(\d{1,2})日?"
_YEAR_LAST = r"^(\d{1,2})([-/.])(\d{1,2})[-/.](\d{4}|\d{2})\b"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_MONTH_NAMED = rf"^(?:\d{{1,2}}\.?[ -]{_MONTH}|{_MONTH} \d{{1,2}}),?[ -]\d{{2,4}}"
_DATE = re.compile(f"(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_MONTH_NAMED}){_TIME_OF_DAY}", re.I)
_MONTH_NUMBER = "0?[1-9]|1[0-2]"
_YEAR = r"(?:19|20)\d\d"
COMPACT_DATE = re.compile(rf"({_YEAR})(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")  # 20230429
# Substitutions from further formats to those of _DATE. A month stands for its first day.
_REWRITES = [
    (re.compile(pattern, re.I), replacement)
    for pattern, replacement in (
        (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
        (r"(?<=\d)(?:st|nd|rd|th)\b", ""),
        (rf"^{COMPACT_DATE.pattern}(?=$|[ T])", r"\1-\2-\3"),
        (r"^([\d-]{10})[-_T ](\d\d)[:.]?(\d\d)[:.]?(\d\d)", r"\1 \2:\3:\4"),
        (rf"^(\d\d?)/?({_MONTH})/?(\d{{4}}|\d\d)(?:$|[: ])", r"\1 \2 \3 "),  # SAS: 05MAR2023
        (rf"^({_MONTH})[-/](\d\d?)[-/](\d{{4}})", r"\2 \1 \3"),
        (rf"^({_YEAR})[-/ ]({_MONTH})[-/ ](\d\d?)\b", r"\3 \2 \1"),
        (rf"^({_MONTH})[-/, ]*({_YEAR})$", r"1 \1 \2"),
        (rf"^({_YEAR})[-/ ]({_MONTH})$", r"1 \2 \1"),
        (rf"^({_YEAR})[-/年]({_MONTH_NUMBER})月?$", r"\1-\2-1"),
        (rf"^({_MONTH_NUMBER})[-/]({_YEAR})$", r"\2-\1-1"),
    )
]
_DATE_LIKE = re.compile(
    rf"(?i)(?:\d\d?\W*)?{_MONTH}\W*\d.*|\d\d?\W*{_MONTH}|{_YEAR}\W?[qwh]\d\d?|[qh][1-4]\W?{_YEAR}"
    rf"|{_YEAR}[-/.]\d\d?[-/.]\d.*|\d\d?[-/.]\d\d?[-/.]{_YEAR}.*"
)
_PERIOD_PATTERNS = (
    re.compile(r"(?P<year>\d{4})\D{1,3}?(?P<period>\d{1,2})\D{0,2}"),
    re.compile(r"\D?(?P<period>\d{1,2})[-/. ](?P<year>(?:19|20)\d\d)"),
)
_MONTHS_PER_YEAR = 12
_OCTOBER = 10
_CENTURY_PIVOT = 69  # Two-digit years from here on are in the 1900s, as in POSIX.


def normalize_date(cell: str) -> str:
    """Return the cell in a format that `to_days` parses, or '' if it is not a date."""
    if _DATE.match(cell):
        return cell
    for pattern, replacement in _REWRITES:
        cell = pattern.sub(replacement, cell)
    return cell.strip() if _DATE.match(cell.strip()) else ""


def resembles_date(cell: str) -> bool:
    """Return whether the cell looks like a date or a period, even in an unsupported format."""
    return bool(_DATE_LIKE.fullmatch(cell))


def has_date_type(column: pa.ChunkedArray) -> bool:
    """Return whether the column has an Arrow date or timestamp type."""
    return pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)


def infer_day_first(column: pa.ChunkedArray) -> bool | None:
    """Infer the day order from unambiguous dates such as 31/01/2024. None if undetermined."""
    return None if has_date_type(column) else _infer_majority_order(to_categorical(column).values)


def _infer_majority_order(dates: list[str]) -> bool | None:
    matches = (re.match(_YEAR_LAST, date) for date in dates)
    orders = [_infer_date_order(match) for match in matches if match]
    if orders.count(True) == orders.count(False):
        return None
    return orders.count(True) > orders.count(False)


def _infer_date_order(date: re.Match[str]) -> bool | None:
    first, separator, second, _ = date.groups()
    if int(second) > _MONTHS_PER_YEAR:
        return False
    return True if int(first) > _MONTHS_PER_YEAR or separator == "." else None


def _check_single_order(dates: list[str]) -> None:
    """Raise if some dates can only start with the day, and others only with the month."""
    examples: dict[bool, str] = {}
    for match in filter(None, map(re.compile(_YEAR_LAST).match, dates)):
        is_first_day, is_second_day = (int(match[index]) > _MONTHS_PER_YEAR for index in (1, 3))
        if is_first_day != is_second_day:
            examples.setdefault(is_first_day, match[0])
    if len(examples) > 1:
        raise InputError(
            f"{examples[True]!r} starts with the day and {examples[False]!r} with the month. "
            "Write all dates in one format."
        )


def to_days(column: pa.ChunkedArray, day_first: bool | None, legacy: bool = False) -> NumericColumn:
    """Parse dates as days since 1970, in UTC. `day_first` resolves the ambiguous ones.

    `legacy` selects parser versions 1 and 2, which know fewer formats and allow mixed day orders.
    """
    if has_date_type(column):
        return NumericColumn(_to_epoch_days(pd.to_datetime(column.to_pandas(), utc=True)))
    strings = to_categorical(column, MISSING_NUMBER_STRINGS)
    if _infer_majority_order(strings.values) not in (None, day_first):
        day_first = None  # The column contradicts `day_first`, so neither order is trusted.
    if legacy:
        dates = [value if _DATE.match(value) else "" for value in strings.values]
    else:
        _check_single_order(strings.values)
        dates = list(map(normalize_date, strings.values))
    text = pd.Series(dates, dtype=object)
    text = text.str.replace(_YEAR_LAST, lambda date: _to_year_first(date, day_first), regex=True)
    text = text.str.replace(_YEAR_FIRST, r"\1-\2-\3", regex=True)
    days = _to_epoch_days(pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce"))
    is_unparsed = np.isnan(days)
    timestamps = pd.to_datetime(text[is_unparsed], format="mixed", utc=True, errors="coerce")
    days[is_unparsed] = _to_epoch_days(timestamps)
    values = strings.broadcast(days, np.nan)
    return NumericColumn(values, np.flatnonzero(np.isnan(values) & (strings.codes >= 0)))


def _to_year_first(date: re.Match[str], day_first: bool | None) -> str:
    first, _, second, year = date.groups()
    if max(int(first), int(second)) > _MONTHS_PER_YEAR or day_first is None:
        day_first = _infer_date_order(date)
    if day_first is None and int(first) != int(second):
        raise InputError(
            f"The date {date[0]!r} is ambiguous: it may start with the day or the month. "
            "Set data.day_first=true or data.day_first=false."
        )
    if len(year) == 2:
        year = f"19{year}" if int(year) >= _CENTURY_PIVOT else f"20{year}"
    return f"{year}-{second}-{first}" if day_first else f"{year}-{first}-{second}"


def _to_epoch_days(timestamps: pd.Series) -> Array:
    elapsed = timestamps.dt.as_unit("us") - pd.Timestamp(0, unit="s", tz="UTC")
    return np.array(elapsed / pd.Timedelta(days=1), float)


def find_time_zone_examples(column: pa.ChunkedArray) -> dict[bool, str]:
    """Return one timestamp with a time zone (key True) and one without (False), where present."""
    if has_date_type(column):
        present = column.drop_null()
        if pa.types.is_date(column.type) or not len(present):
            return {}
        return {column.type.tz is not None: str(present[0])}
    values = pd.Series(to_categorical(column, MISSING_NUMBER_STRINGS).values, dtype=str)
    timestamps = values[values.str.contains(r"\d:\d\d")]
    has_time_zone = timestamps.str.contains(_TIME_ZONE)
    return timestamps.groupby(has_time_zone).first().to_dict()


def parse_periods(column: pa.ChunkedArray) -> Array | None:
    """Parse months, quarters or weeks such as 2024-03, 2024.3, 03/2024 or 2024Q3 as 202403.

    Return None unless every value has one of these formats.
    """
    if not is_readable(column):
        return None
    strings = to_categorical(column, MISSING_STRINGS)
    for pattern in _PERIOD_PATTERNS:
        if not (strings.values and all(map(pattern.fullmatch, strings.values))):
            continue
        fields = pd.Series(strings.values).str.extract(f"^{pattern.pattern}$").astype(int)
        has_point = any("." in value for value in strings.values)
        if has_point and not fields.period.between(1, _MONTHS_PER_YEAR).all():
            return None  # Decimal years, such as 2024.25.
        if is_numeric(column) and fields.period.max() > _OCTOBER:
            raise InputError(
                "The months are stored as numbers, in which 2024.1 and 2024.10 are equal. "
                "Store them as strings or as dates."
            )
        return strings.broadcast(100.0 * fields.year + fields.period, np.nan)
    return None

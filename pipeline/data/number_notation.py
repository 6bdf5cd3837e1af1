"""The notation of a numeric column: its unit, currency, percent sign or clock format.

A column has one notation, which training infers and the schema stores as its unit. A cell in
another notation is an error, because its value would be on another scale.
"""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.column_types import CategoricalColumn
from pipeline.data.number_parsing import (
    DURATION,
    MULTIPLIER,
    get_string_cells,
    has_match,
    has_string_type,
)
from pipeline.io.raw_table import MIXED
from pipeline.io.tokens import UNITS
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError

# The units of clock columns. They say what a cell with two fields, such as 12:30, means.
HOURS_MINUTES = "h:m"
MINUTES_SECONDS = "m:s"
ONLY_THREE_FIELDS = "h:m:s"
ONLY_TWO_FIELDS = "?:?"  # Hours or minutes: the scale matters only beside three fields.

_CLOCK_UNITS = (HOURS_MINUTES, MINUTES_SECONDS, ONLY_THREE_FIELDS, ONLY_TWO_FIELDS)
_TWO_FIELDS = r"^(?P<first>\d+):(?P<second>[0-5]\d(?:\.\d+)?)$"
_CURRENCY = r"[a-z]{0,2}\$|[€£¥₹₩]|usd|eur|gbp|cny|rmb|jpy|inr"
_CELL = (
    rf"^(?:[<>≤≥]=? ?)?(?P<sign>[-+]?)(?P<currency>{_CURRENCY}|) ?"
    rf"(?P<number>-?[.,]?\d(?:[\d.,]|[ ']\d{{3}})*(?:e[-+]?\d+)?(?: ?(?:{MULTIPLIER}))?)"
    r"(?P<suffix>.*)$"
)
_INDIAN_GROUPING = r"^(-?[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d*))?$"  # 12,34,567
_MONEY_EXPONENTS = {"k": "e3", "m": "e6", "mn": "e6", "b": "e9", "bn": "e9"}
_AMBIGUOUS_MULTIPLIERS = ("k", "w")  # Thousands and 万, or kelvins and watts.
_WORD_UNIT = re.compile(r"[^\W\d_][^\s#]{0,7}|°.?")
_HOURS_PER_DAY = 24
_NOON = 12
_SECONDS_PER_MINUTE = 60


class NotationError(InputError):
    """The cells of a column are in two notations."""


@dataclass(frozen=True)
class SplitColumn:
    """A string column with its decorated cells, such as $12 or 5 kg, split into number and unit."""

    column: pa.ChunkedArray
    is_plain: Array  # Shape (row_count,): a number without decoration.
    rows: Array  # The indices of the decorated cells. The next three are parallel to it.
    text: pa.Array  # Normalized and in lower case.
    numbers: pa.Array
    units: CategoricalColumn  # Digits appear as #: the unit of 11w+6 is w+#.

    @classmethod
    def from_column(cls, column: pa.ChunkedArray) -> SplitColumn:
        """Split a string column. Cells that do not start with a number belong to neither kind."""
        # Trimming is several times faster than a regular expression.
        remainder = pc.ascii_ltrim(pc.ascii_ltrim(column, "+- "), "0123456789., ")
        is_plain = pc.and_(pc.equal(remainder, ""), pc.less(pc.count_substring(column, ","), 2))
        is_plain = is_plain.fill_null(False).to_numpy()
        rows = np.flatnonzero(~is_plain & column.is_valid().to_numpy())
        text = column.take(rows).combine_chunks().cast(pa.string())
        if not pc.all(pc.string_is_ascii(text)).as_py():
            text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
        text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
        if pc.any(
            pc.or_(pc.ends_with(text, ")"), pc.ends_with(text, "-"))
        ).as_py():  # Accounting notation for negative numbers.
            text = pc.replace_substring_regex(text, r"^\((.+)\)$|^(.*\d)-$", r"-\1\2")
        fields = pc.extract_regex(text, _CELL)
        is_matched = fields.is_valid().to_numpy(zero_copy_only=False)
        sign, currency, number, suffix = fields.filter(is_matched).flatten()
        text = text.filter(is_matched)

        if pc.any(pc.match_substring(suffix, ":")).as_py():
            suffix = pc.if_else(pc.match_substring_regex(text, DURATION), ONLY_THREE_FIELDS, suffix)
            suffix = pc.if_else(
                pc.match_substring_regex(text, _TWO_FIELDS), ONLY_TWO_FIELDS, suffix
            )
        keys = pc.dictionary_encode(pc.binary_join_element_wise(currency, suffix, "\n"))

        parsed = [_parse_unit(*key.split("\n", 1)) for key in keys.dictionary.to_pylist()]
        names = [unit for unit, _ in parsed]
        codes = keys.indices.to_numpy().astype(np.int64)
        exponents = pa.array([exponent for _, exponent in parsed], pa.string()).take(codes)

        if pc.any(
            pc.greater(pc.count_substring(number, ","), 1)
        ).as_py():  # The appended point settles the decimal separator.
            is_indian = pc.match_substring_regex(number, _INDIAN_GROUPING)
            pointed = pc.replace_substring_regex(number, _INDIAN_GROUPING, r"\1.\2")
            number = pc.if_else(is_indian, pc.replace_substring(pointed, ",", ""), number)
        numbers = pc.binary_join_element_wise(sign, number, exponents, "")
        units = CategoricalColumn(codes, names).rename_values(names)
        return cls(column, is_plain, rows[is_matched], text, numbers, units)

    def count_units(self) -> Counter[str]:
        """Count the rows of each unit. A number without a unit counts as ''."""
        counts = Counter(self.units.count_values())
        counts[""] += int(self.is_plain.sum())
        return +counts

    def infer_unit(self, allow_compound: bool = False) -> str:
        """Return the notation of most cells, or '' if that is none, or is not a unit.

        With `allow_compound`, a suffix that has digits, as in 11w+6 or 5-10, is a unit too.
        """
        counts = self.count_units()
        clock_count = counts.pop(ONLY_TWO_FIELDS, 0) + counts.pop(ONLY_THREE_FIELDS, 0)
        unit, count = counts.most_common(1)[0] if counts else ("", 0)
        if clock_count > count:
            return self._infer_clock_unit()
        if not unit:
            return next((other for other, _ in counts.most_common() if _is_currency(other)), "")
        is_unit = allow_compound or _WORD_UNIT.fullmatch(unit) or _is_currency(unit[0])
        return unit if is_standard_unit(unit) or (is_unit and 2 * count > counts.total()) else ""

    def _infer_clock_unit(self) -> str:
        first, _ = self._parse_two_fields()
        first = first[~np.isnan(first)]
        if has_match(self.text, r"^\d+:\d\d\.\d"):  # 1:23.45
            return MINUTES_SECONDS
        if has_match(self.text, "[ap]m$"):
            return HOURS_MINUTES
        if not len(first):
            return ONLY_THREE_FIELDS
        if _HOURS_PER_DAY < first.max() < _SECONDS_PER_MINUTE:
            return MINUTES_SECONDS
        is_time_of_day = _NOON <= first.max() <= _HOURS_PER_DAY
        has_three_fields = ONLY_THREE_FIELDS in self.units.values
        return HOURS_MINUTES if is_time_of_day and not has_three_fields else ONLY_TWO_FIELDS

    def _parse_two_fields(self) -> list[Array]:
        fields = pc.extract_regex(self.text, _TWO_FIELDS).flatten()
        return [field.cast(pa.float64()).to_numpy(zero_copy_only=False) for field in fields]

    def find_example(self, unit: str) -> str | None:
        """Return the first cell in `unit`. Zero is no example of '', since it fits every scale."""
        if unit in self.units.values:
            index = np.argmax(self.units.codes == self.units.values.index(unit))
            return str(self.column[self.rows[index]].as_py())
        if unit:
            return None
        plain = self.column.filter(self.is_plain)
        nonzero = plain.filter(pc.match_substring_regex(plain, "[1-9]"))
        return nonzero[0].as_py() if len(nonzero) else None

    def find_conflict(self, unit: str) -> str | None:
        """Return a cell that is a number on another scale than `unit`, if there is one."""
        others = (
            other for other, _ in self.count_units().most_common() if _is_conflict(other, unit)
        )
        return next(filter(None, map(self.find_example, others)), None)

    def find_compatible_example(self, unit: str) -> str:
        """Return a cell that is on the scale of `unit`."""
        others = (
            other for other, _ in self.count_units().most_common() if _is_compatible(other, unit)
        )
        return next(filter(None, map(self.find_example, others)), "0")

    def count_numbers(self, unit: str) -> int:
        """Count the cells that are numbers in `unit`, in a standard unit or in none."""
        counts = self.count_units()
        return sum(
            counts[other] for other in counts if other in ("", unit) or is_standard_unit(other)
        )

    def strip(self, unit: str) -> pa.ChunkedArray:
        """Return the column without the notation `unit`. Cells in other units stay invalid."""
        if not len(self.rows):
            return self.column
        is_accepted = self.units.broadcast(
            [_is_compatible(other, unit) for other in self.units.values], False
        )
        numbers = self.numbers
        if unit in _CLOCK_UNITS:
            first, second = self._parse_two_fields()
            seconds = first * _SECONDS_PER_MINUTE + second
            seconds *= 1 if unit == MINUTES_SECONDS else _SECONDS_PER_MINUTE
            numbers = pc.coalesce(pa.array(seconds, from_pandas=True).cast(pa.string()), self.text)
        is_replaced = np.zeros(len(self.column), bool)
        is_replaced[self.rows[is_accepted]] = True
        text = self.column.combine_chunks()
        replacements = numbers.filter(is_accepted).cast(text.type)
        return pa.chunked_array([pc.replace_with_mask(text, is_replaced, replacements)])


def _parse_unit(currency: str, suffix: str) -> tuple[str, str]:
    """Return the canonical unit of a cell, and the exponent to append to its number."""
    if suffix in _CLOCK_UNITS:
        return suffix, ""
    unit = re.sub(r"^\+(?!\d)|\+$", "", suffix).strip()  # The bounds 65+ and 10+ years.
    if currency and unit in _MONEY_EXPONENTS:
        return currency, _MONEY_EXPONENTS[unit]
    if unit in UNITS and unit.removesuffix("s") in UNITS and unit != "ms":
        unit = unit.removesuffix("s")
    if unit not in UNITS:
        unit = re.sub(r"\d[\d.,]*", "#", unit)
    return currency + unit, "e-2" if unit == "%" else ""


def _is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))


def is_standard_unit(unit: str) -> bool:
    """Return whether `unit` is a known unit of measurement, currency or clock format."""
    return unit in UNITS or unit in (*_CLOCK_UNITS, *_AMBIGUOUS_MULTIPLIERS) or _is_currency(unit)


def requires_notation(unit: str) -> bool:
    """Return whether a plain number is ambiguous in a column of this `unit`."""
    return unit in ("%", *_CLOCK_UNITS, *_AMBIGUOUS_MULTIPLIERS)


def _is_compatible(cell_unit: str, unit: str) -> bool:
    """Return whether a cell in `cell_unit` is on the scale of a column in `unit`."""
    if unit in (HOURS_MINUTES, MINUTES_SECONDS):
        return cell_unit in _CLOCK_UNITS
    if not cell_unit:
        return not requires_notation(unit)
    return cell_unit == unit or (not unit and _is_currency(cell_unit))


def _is_conflict(cell_unit: str, unit: str) -> bool:
    if _is_compatible(cell_unit, unit):
        return False
    if not unit and re.fullmatch("[a-z]", cell_unit):  # Likely a code, such as the apartment 12g.
        return cell_unit in _AMBIGUOUS_MULTIPLIERS
    return not cell_unit or is_standard_unit(cell_unit)


def strip_notation(column: pa.ChunkedArray, unit: str) -> pa.ChunkedArray:
    """Remove the training notation `unit` from the string cells. Raise if one has another."""
    if not has_string_type(column):
        return column
    split = SplitColumn.from_column(get_string_cells(column))
    if cell := split.find_conflict(unit):
        raise NotationError(
            f"{cell!r} is not on the scale of the training values, which had "
            f"{describe_unit(unit)}. Write the values as in the training file."
        )
    return replace_strings(column, split.strip(unit))


def replace_strings(column: pa.ChunkedArray, strings: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `strings`, combined with the numeric cells of `column` if that is `MIXED`."""
    if column.type != MIXED:
        return strings
    fields = [strings.combine_chunks(), pc.struct_field(column, "number").combine_chunks()]
    return pa.chunked_array([pa.StructArray.from_arrays(fields, fields=list(MIXED))])


def describe_unit(unit: str) -> str:
    """Name a notation in a message."""
    if unit == ONLY_TWO_FIELDS:
        return "two time fields, as in 12:30"
    if unit in _CLOCK_UNITS:
        return f"the time format {unit}"
    return f"the unit {unit!r}" if unit else "no unit"

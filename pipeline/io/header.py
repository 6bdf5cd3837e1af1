"""Header detection: by the expected column names if there are any, and else by cell types."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from pipeline.io.column_names import find_duplicate_names, get_name_key
from pipeline.io.tokens import MISSING_NUMBER_STRINGS, UNITS
from pipeline.utils.arrays import get_evenly_spaced_indices

type Row = list[str]

MAX_TITLE_ROWS = 30  # The header is searched for in this many leading rows.
_MAX_SAMPLED_COLUMNS = 200  # Sufficient evidence in a wide table.
_MIN_NUMERIC_FRACTION = 0.8  # For a column to count as numeric despite invalid values.
_MIN_RANGE_HEADER_LENGTH = 4  # The row 0,1,2 may be data; 0,1,2,3 is pandas' default header.
# Deliberately permissive: dates and times are not column names either.
_NUMBER = re.compile(r"[-+−(<>]?[$€£¥]?[.,]?\d[\d.,\s:/T-]*([eE][-+]?\d+)?[%)]?|[-+]?inf", re.I)


@dataclass(frozen=True)
class Header:
    """A header's cells and its row indices in the sample. A two-level header spans two rows."""

    cells: Row
    first_index: int
    last_index: int


def is_number(cell: str) -> bool:
    """Return whether the cell looks like a number, a date or a time."""
    return bool(_NUMBER.fullmatch(cell.strip()))


def find_header_by_names(rows: list[Row], expected_columns: Sequence[str]) -> Header | None:
    """Return the first row, or pair of rows, that contains most of `expected_columns`."""
    keys = set(map(get_name_key, expected_columns))
    if not keys:
        return None
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        candidates = [Header(row, index, index)]
        if index + 1 < len(rows) and _is_two_level_header(row, rows[index + 1]):
            candidates.insert(0, Header(_flatten_header(row, rows[index + 1]), index, index + 1))
        for header in candidates:
            if 2 * len(keys.intersection(map(get_name_key, header.cells))) > len(keys):
                return header
    return None


def _is_two_level_header(upper: Row, lower: Row) -> bool:
    """Return whether `upper` disambiguates duplicates in `lower`, as left,,right, over x,y,x,y."""
    has_spans = "" in upper[1:] and sum(map(bool, upper)) > 1
    return has_spans and not any(map(is_number, lower)) and bool(find_duplicate_names(lower))


def _flatten_header(upper: Row, lower: Row) -> Row:
    """Prefix each duplicate name in `lower` with the group that spans it in `upper`."""
    duplicates = set(find_duplicate_names(lower))
    names = []
    group = ""
    for above, name in zip_longest(upper, lower, fillvalue=""):
        group = above or group
        names.append(f"{group} {name}".strip() if name in duplicates else name or above)
    return names


def is_range_header(row: Row) -> bool:
    """Return whether the row is 0,1,2,3,..., the header of a DataFrame without column names."""
    return len(row) >= _MIN_RANGE_HEADER_LENGTH and row == list(map(str, range(len(row))))


@dataclass(frozen=True)
class HeaderScore:
    """A comparison of one row's cells with the columns below them."""

    type_mismatch_count: int  # Strings above a numeric column.
    unseen_count: int  # Strings that do not occur in the low-cardinality column below.
    seen_count: int  # Strings that do occur in it.
    numeric_cells: list[str]

    @classmethod
    def from_row(cls, row: Row, body: list[Row]) -> HeaderScore:
        """Compare `row` with the rows of `body`, on a sample of the columns."""
        type_mismatch_count = unseen_count = seen_count = 0
        numeric_cells = []
        sampled_indices = get_evenly_spaced_indices(len(row), _MAX_SAMPLED_COLUMNS).tolist()
        for index in sorted({*sampled_indices, 0, len(row) - 1}):
            cell = row[index].strip()
            column = [other[index].strip() for other in body if index < len(other)]
            values = [value for value in column if not _is_missing(value)]
            if not values or _is_missing(cell):
                continue
            if is_number(cell):
                numeric_cells.append(cell)
            elif sum(map(is_number, values)) > _MIN_NUMERIC_FRACTION * len(values):
                type_mismatch_count += 1
            elif 2 * len(set(values)) <= len(values):
                seen_count += cell in values
                unseen_count += cell not in values
        return cls(type_mismatch_count, unseen_count, seen_count, numeric_cells)

    @property
    def is_header(self) -> bool:
        """Whether the row resembles column names more than data."""
        mismatch_count = self.type_mismatch_count + self.unseen_count
        if not self.numeric_cells:
            return mismatch_count >= self.seen_count
        if _is_increasing(self.numeric_cells) and not self.seen_count:  # Years or wavelengths.
            return mismatch_count > 0
        return mismatch_count > self.seen_count + len(self.numeric_cells)

    @property
    def is_subheader(self) -> bool:
        """Whether no cell resembles data, as in a row of units or of survey questions."""
        return self.type_mismatch_count > 0 and not self.numeric_cells and not self.seen_count


def has_only_units(row: Row) -> bool:
    """Return whether every non-missing cell is a unit, such as kg, [cm] or (per day)."""
    cells = [unicodedata.normalize("NFKC", cell).strip().casefold() for cell in row]
    values = [cell for cell in cells if not _is_missing(cell)]
    return bool(values) and all(
        value in UNITS or re.fullmatch(r"[(\[]\D+[)\]]|[$€£¥]", value) for value in values
    )


def _is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING_NUMBER_STRINGS


def _is_increasing(numbers: list[str]) -> bool:
    sort_keys = [(len(number.split(".")[0]), number) for number in numbers]
    return len(numbers) > 1 and all(left < right for left, right in pairwise(sort_keys))

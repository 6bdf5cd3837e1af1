"""Detection of identifier columns, and the reasons for which a column is dropped.

A column is never classified as an identifier by its name alone.
"""

import re
from enum import StrEnum

import numpy as np
import pyarrow as pa

from pipeline.data.column_types import CategoricalColumn
from pipeline.data.number_parsing import has_match
from pipeline.io.raw_table import is_text
from pipeline.utils.arrays import Array

# Excludes the suffixes Number, No, key and index: CopyNumber and body mass index are measurements.
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)\W*$|^id[\W_]|^(index|idx|rownames?|level_0)$)|[a-z](Id|ID)$"
    r"|(编号|序号|号码|单号|工号|学号|账号|卡号|证号|[^ -~]ID)$"
)
# These suffixes count only for unique values of one length, as account numbers are.
_CODE_NAME = re.compile(r"(?i:(num|number|nbr|code|key)$|(^|[\W_])(no|nr)\W*$)|[a-z](No|Nr)$")
_MIN_CODE_DIGITS = 5
_PANDAS_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__")
_ALTERED_BY_NUMERIC_PARSING = r"^([0+]\d+|\d{16,}|\d+[.eE]\d+)$"
_MIN_ROWS = 8  # Fewer values may all be distinct by chance.
# The ratio of distinct values to rows from which a column is an identifier.
_MIN_DISTINCT_FRACTION = 0.9
_MIN_DISTINCT_FRACTION_IF_NAMED = 0.5
# A row counter may have been filtered, shuffled or restarted.
_MAX_MEDIAN_STEP = 10
_MAX_RANGE_PER_ROW = 1.5
_MIN_UNIT_STEP_FRACTION = 0.9
_SCREENED_ROWS = 100  # Most continuous columns have a non-integer among this many.


class DropReason(StrEnum):
    """Why a column is not a feature. The value is the text shown to the user."""

    REQUESTED = "named in data.drop"
    GROUP = "the group column"
    TIME = "the time column"
    WEIGHT = "the sample weight column"
    EMPTY = "empty"
    CONSTANT = "constant"
    UNSUPPORTED_TYPE = "nested or binary values"
    UNIQUE_VALUES = "identifier: nearly all values are unique"
    PANDAS_INDEX = "identifier: an index saved by pandas"
    IDENTIFIER_NAME = "identifier: named like one, with mostly unique values"
    ROW_COUNTER = "identifier: a row counter"
    DETECTED_GROUP = "identifier: a detected group column"

    @property
    def is_identifier(self) -> bool:
        """Whether the column was detected as an identifier, which `data.keep` overrides."""
        return self in (
            DropReason.UNIQUE_VALUES,
            DropReason.PANDAS_INDEX,
            DropReason.IDENTIFIER_NAME,
            DropReason.ROW_COUNTER,
            DropReason.DETECTED_GROUP,
        )


def detect_categorical_identifier(name: str, column: CategoricalColumn) -> DropReason | None:
    """Return the reason if the categorical column is an identifier, and else None."""
    counts = column.count_codes()
    is_unique = len(counts) >= _MIN_DISTINCT_FRACTION * counts.sum()
    if has_identifier_name(name):
        # A key that recurs in most rows, such as a shop's, is a category or a group.
        is_unique |= np.count_nonzero(counts == 1) >= _MIN_DISTINCT_FRACTION_IF_NAMED * counts.sum()
    return DropReason.UNIQUE_VALUES if is_unique and len(counts) >= _MIN_ROWS else None


def detect_numeric_identifier(name: str, values: Array) -> DropReason | None:
    """Return the reason if the numeric column is an identifier, and else None."""
    if np.any(values[:_SCREENED_ROWS] % 1 > 0):
        return None
    values = values[~np.isnan(values)]
    if len(values) < _MIN_ROWS or np.any(values % 1 > 0):
        return None
    if _PANDAS_INDEX.fullmatch(name):
        return DropReason.PANDAS_INDEX
    distinct_count = len(np.unique(values))
    if distinct_count < _MIN_DISTINCT_FRACTION_IF_NAMED * len(values):
        return None
    digit_counts = [len(f"{value:.0f}") for value in (values.min(), values.max())]
    is_code = (
        distinct_count == len(values) and digit_counts[0] == digit_counts[1] >= _MIN_CODE_DIGITS
    )
    if has_identifier_name(name) or (is_code and _CODE_NAME.search(name)):
        return DropReason.IDENTIFIER_NAME
    return DropReason.ROW_COUNTER if _is_row_counter(values, distinct_count) else None


def has_identifier_name(name: str) -> bool:
    """Return whether `name` is typical of an identifier, like id, PatientID or 订单编号."""
    return bool(_ID_NAME.search(name) or _PANDAS_INDEX.fullmatch(name))


def _is_row_counter(values: Array, distinct_count: int) -> bool:
    steps = np.diff(values)
    is_sorted = np.all(steps > 0) or np.all(steps < 0)
    is_filtered = is_sorted and abs(np.median(steps)) <= _MAX_MEDIAN_STEP
    is_shuffled = distinct_count == len(values) and np.ptp(values) < _MAX_RANGE_PER_ROW * len(
        values
    )
    return bool(is_filtered or is_shuffled or np.mean(steps == 1) > _MIN_UNIT_STEP_FRACTION)


def is_altered_by_numeric_parsing(column: pa.ChunkedArray) -> bool:
    """Return whether a type-inferring CSV parser would alter some identifier, such as 007."""
    return is_text(column) and has_match(column, _ALTERED_BY_NUMERIC_PARSING)

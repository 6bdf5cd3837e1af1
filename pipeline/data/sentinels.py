"""Detection of numbers that may encode missing values. They are reported, never rewritten."""

import numpy as np

from pipeline.utils.arrays import Array

_MIN_SENTINEL_COUNT = 3
_MAX_SENTINELS = 4  # At each extreme. Surveys use three: refused, unknown and not asked.
_MIN_SENTINEL_DISTANCE = 5  # In multiples of the range of the other values.
_MIN_REGULAR_VALUES = 10  # Beside fewer, negative integers are likely part of a rating scale.


def find_sentinels(values: Array) -> list[float]:
    """Return repeated extreme values, such as -9999 or 7777, which may encode missing values."""
    extremes = (np.nanmin(values), np.nanmax(values))
    if all(np.count_nonzero(values == extreme) < _MIN_SENTINEL_COUNT for extreme in extremes):
        return []  # The common case, which needs no copy of the column.
    values = values[~np.isnan(values)]
    lower_sentinels = [-value for value in _find_upper_sentinels(-values)]
    lower_sentinels = _find_negative_codes(values) or lower_sentinels
    return sorted(lower_sentinels + _find_upper_sentinels(values))


def _find_upper_sentinels(values: Array) -> list[float]:
    """Remove the maxima one at a time, since each masks the distance of the larger ones."""
    maxima: list[float] = []
    sentinels: list[float] = []
    remaining = values
    while len(maxima) < _MAX_SENTINELS:
        maximum = remaining.max()
        is_maximum = remaining == maximum
        if maximum == 0 or np.count_nonzero(is_maximum) < _MIN_SENTINEL_COUNT:
            break
        remaining = remaining[~is_maximum]
        if 2 * len(remaining) <= len(values):
            break
        maxima.append(float(maximum))
        if maximum - remaining.max() > _MIN_SENTINEL_DISTANCE * np.ptp(remaining) > 0:
            sentinels = maxima.copy()
    return sentinels


def _find_negative_codes(values: Array) -> list[float]:
    """Return the few negative integers of an otherwise non-negative column, such as -7 and -9."""
    codes, counts = np.unique(values[values < 0], return_counts=True)
    if (
        not 0 < len(codes) <= _MAX_SENTINELS
        or np.any(codes % 1)
        or min(counts) < _MIN_SENTINEL_COUNT
    ):
        return []
    regular, regular_counts = np.unique(values[values >= 0], return_counts=True)
    if len(regular) < _MIN_REGULAR_VALUES:
        return []
    # The lower tail of a distribution is contiguous with zero, and thins out.
    is_tail = codes[-1] == -1 and counts[0] <= 2 * regular_counts[0]
    return [] if is_tail else codes.tolist()

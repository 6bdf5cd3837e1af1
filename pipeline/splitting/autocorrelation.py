"""Detection of a time order that the settings do not declare.

In such an order the target and at least one feature are autocorrelated, and no sort order of the
table explains it.
"""

from collections.abc import Iterator

import numpy as np
from scipy.stats import spearmanr

from pipeline.data.labeled_data import LabeledData
from pipeline.data.metadata_columns import MetadataColumn
from pipeline.data.schema import Schema
from pipeline.splitting.pair_statistics import (
    RowPairs,
    compute_label_agreement,
    compute_similarity,
    get_column_values,
)
from pipeline.utils.arrays import Array, get_evenly_spaced_indices

_MIN_LABEL_KAPPA = 0.1  # Between adjacent rows.
# Of adjacent rows in a column, relative to rows of the same class at the reference lag.
_MIN_SIMILARITY = 0.3
_REFERENCE_LAG_FRACTION = 0.05  # Of the class's rows.
_MIN_REFERENCE_LAG = 8
_MAX_DATE_COLUMNS = 3  # That are tested as the time column.
_MIN_SORT_CORRELATION = 0.95  # Spearman's correlation of a sort key with the row order.
_CORRELATION_SAMPLE_ROWS = 2000
_MAX_CONCATENATED_TABLES = 3  # A file may concatenate a few tables, each sorted by class.
_MIN_SECTION_ROWS = 4  # On average. Within shorter sections, any column appears sorted.
_MAX_BLOCKS = 50  # Enough for a test set and folds, with few boundaries between them.


def make_row_number_column(data: LabeledData) -> MetadataColumn:
    """Return the time column of a file that is in chronological order."""
    return MetadataColumn("row", "numeric", data.row_numbers.astype(float))


def find_time_column(data: LabeledData, schema: Schema) -> MetadataColumn | None:
    """Return the date column, or else the row numbers, in whose order rows are autocorrelated."""
    y = data.target.strata
    for time in _iter_time_candidates(data, schema):
        is_sorted = _is_monotonic(np.diff(time.values))
        tie_breakers = data.row_numbers if is_sorted else np.random.default_rng(0).random(len(data))
        order = np.lexsort((tie_breakers, time.values))
        adjacent = RowPairs.from_order(order)
        is_sorted_by_class = np.count_nonzero(~adjacent.are_equal(y)) <= y.max()
        adjacent = adjacent.take(~adjacent.are_equal(data.groups))
        label_agreement = compute_label_agreement(adjacent, data.target.values)
        if is_sorted_by_class or not label_agreement.is_significant(_MIN_LABEL_KAPPA):
            continue
        is_chronological = time.column_type == "date" and is_sorted
        if is_chronological or _has_autocorrelated_feature(data, schema, order, adjacent):
            return time
    return None


def find_contiguous_blocks(y: Array, timestamps: Array) -> Array:
    """Return group ids for blocks of consecutive rows, which end only where the label changes."""
    order = np.argsort(timestamps, kind="stable")
    is_run_start = np.append(True, np.diff(y[order]) != 0)
    run_starts = np.flatnonzero(is_run_start)[np.cumsum(is_run_start) - 1]
    groups = np.empty(len(y), np.int64)
    groups[order] = run_starts * _MAX_BLOCKS // len(y)
    return groups


def _iter_time_candidates(data: LabeledData, schema: Schema) -> Iterator[MetadataColumn]:
    names = [name for name, column_type in schema.column_types.items() if column_type == "date"]
    for name in names[:_MAX_DATE_COLUMNS]:
        days = get_column_values(data.features, schema, name)
        if not np.isnan(days).any():
            yield MetadataColumn(name, "date", days.astype(float))
    yield make_row_number_column(data)


def _has_autocorrelated_feature(
    data: LabeledData, schema: Schema, order: Array, adjacent: RowPairs
) -> bool:
    y = data.target.strata
    by_class = order[np.argsort(y[order], kind="stable")]
    class_sizes = np.bincount(y)[y[by_class]]
    lags = np.maximum(_MIN_REFERENCE_LAG, _REFERENCE_LAG_FRACTION * class_sizes).astype(int)
    distant = RowPairs.from_order(by_class, lags).filter_equal(y)
    effects = compute_similarity(data.features, schema, adjacent.filter_equal(y), distant)
    names = [name for name, effect in effects.items() if effect.is_significant(_MIN_SIMILARITY)]
    return not _are_sort_keys(names, data, schema, order)


def _are_sort_keys(names: list[str], data: LabeledData, schema: Schema, order: Array) -> bool:
    """Return whether `order` is a lexicographic sort by the columns `names`, in any sequence."""
    # A section is a run of rows that are equal in all the keys found so far.
    is_same_section = np.diff(data.target.strata[order]) == 0
    if np.count_nonzero(~is_same_section) >= _MAX_CONCATENATED_TABLES * (
        data.target.strata.max() + 1
    ):
        is_same_section[:] = True  # The target is not a sort key.
    remaining = list(names)
    while remaining:
        for name in remaining:
            values = get_column_values(data.features, schema, name)[order]
            values = np.nan_to_num(values, nan=np.nanmax(values) + 1)
            if _is_sort_key(values, is_same_section, name in data.features.categorical):
                break
        else:
            return False
        remaining.remove(name)
        is_same_subsection = is_same_section & (np.diff(values) == 0)
        if np.count_nonzero(~is_same_subsection) * _MIN_SECTION_ROWS < len(order):
            is_same_section = is_same_subsection
    return True


def _is_sort_key(values: Array, is_same_section: Array, is_categorical: bool) -> bool:
    if is_categorical:  # Under any collation, each category forms one run per section.
        sections = np.cumsum(np.append(0, ~is_same_section))
        run_count = 1 + np.count_nonzero(~is_same_section | (np.diff(values) != 0))
        return run_count == len(np.unique(sections * (np.ptp(values) + 1) + values))
    if _is_monotonic(np.diff(values)[is_same_section]):
        return True
    indices = get_evenly_spaced_indices(len(values), _CORRELATION_SAMPLE_ROWS)
    if np.ptp(values[indices]) == 0:
        return False
    return abs(spearmanr(indices, values[indices]).statistic) > _MIN_SORT_CORRELATION


def _is_monotonic(differences: Array) -> bool:
    return bool(np.all(differences >= 0) or np.all(differences <= 0))

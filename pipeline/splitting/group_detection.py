"""Detection of a group key, such as a patient number that repeats on each visit.

A candidate column is "named" if its name suggests an identifier, which lowers the evidence needed.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.data.dataset import Dataset
from pipeline.data.identifiers import has_identifier_name
from pipeline.data.labeled_data import LabeledData
from pipeline.data.metadata_columns import MetadataColumn
from pipeline.data.schema import Schema
from pipeline.splitting.pair_statistics import (
    EffectSize,
    RowPairs,
    compute_chance_agreement,
    compute_label_agreement,
    compute_similarity,
    get_column_values,
    iter_columns,
)
from pipeline.utils.arrays import Array, hash_rows

_SUBJECT_NAME = re.compile(
    r"(patient|subject|participant|person|speaker|user|customer)[\W_]*(no|nr|number|code|name|#)?"
    r"|(患者|病人|受试者|被试|用户|客户)(号|名|姓名|名称)?",
    re.IGNORECASE,
)
_MIN_GROUPS = 8  # Fewer values are a category, and cannot be distributed over the folds.
MIN_INFERRED_GROUPS = 20  # With fewer, groups cannot be told from subclasses of the target.
_MIN_GROUPS_PER_CLASS = 3  # With fewer, the values are a recoding of the classes.
MIN_ROWS_PER_CATEGORY = 5  # With fewer, a model can only memorize a value.
# A value is no group if it has this many times the median value's rows, and this fraction of all.
_DOMINANT_RATIO = 4
_MAX_FRACTION_IF_NAMED = 0.25
_MAX_FRACTION_IF_UNNAMED = 0.05
# Cohen's kappa between the labels of rows with equal values.
_MIN_KAPPA_IF_NAMED = 0.3
_MIN_KAPPA_IF_UNNAMED = 0.9
_MIN_SIMILARITY = 0.3  # Of rows with equal values, averaged over the other columns.
_MIN_REPEATED_FRACTION = 1 / 3  # Of the rows. Fewer repeats are coincidences or families.
_MIN_REPEATED_ROWS = 30  # With fewer, a strong predictor is mistaken for a group key.
_MIN_LABEL_CHANGE_RATIO = 0.6  # Relative to shuffled labels. A measurement has far fewer changes.
_MIN_SINGLETON_FRACTION = 1 / 3  # Of a long-tailed column's values, those that occur once.
_MAX_SERIAL_RANGE_RATIO = 1.5  # Of the range of serial numbers to their count.

_MAX_SCREENED_CELLS = 2_000_000
_MIN_SCREENED_ROWS = 2000
_MAX_SCREENED_ROWS = 20_000
_INTEGER_CHECK_ROWS = 100  # A measurement has a non-integer value among so many.
_MAX_CANDIDATES = 30  # Columns that pass the screening.

# Composite keys, which are found from one anchor column.
_MAX_COMPOSITE_COLUMNS = 100  # The search is quadratic in the column count.
_MIN_ANCHOR_VALUES = 20  # Fewer cannot distinguish subjects.
_MAX_ADJACENT_KAPPA = 0.5  # Above it, adjacent values share labels, so the column generalizes.
# A column that is constant within groups agrees, on rows that agree in the anchor column, in at
# least this fraction of the cases in which chance would not make it agree.
_MIN_EXCESS_AGREEMENT = 0.3


@dataclass(frozen=True)
class GroupColumn:
    """A detected group key, and the groups that it defines."""

    names: tuple[str, ...]  # Several for a composite key.
    groups: Array  # (rows,). Each missing value forms its own group.
    group_count: int
    label_kappa: float  # Between the rows of a group.
    is_identifier: bool  # Otherwise it may be a measurement, such as each subject's weight.
    is_named: bool  # Otherwise the evidence is only statistical.


def find_group_column(dataset: Dataset, indices: Array) -> GroupColumn | None:
    """Return the group key with the highest label agreement among the distinct rows `indices`."""
    results = (
        _evaluate_candidate(candidate, dataset, indices)
        for candidate in _iter_candidates(dataset, indices)
    )
    # Ties go to the coarsest grouping, such as the patient rather than the visit.
    best = max(
        filter(None, results),
        key=lambda key: (round(key.label_kappa, 1), -key.group_count),
        default=None,
    )
    return best or _find_composite_key(dataset, indices)


def find_training_groups_in_test(dataset: Dataset, group_column: GroupColumn) -> Array:
    """Return a mask of the rows of the test file whose group also occurs in the training file."""
    assert dataset.test is not None
    names, groups = group_column.names, group_column.groups
    train_keys = _get_keys(names, dataset.data, dataset.dropped_columns, dataset.schema)
    test_keys = _get_keys(names, dataset.test, dataset.test_dropped_columns, dataset.schema)
    if train_keys is None or test_keys is None:
        return np.zeros(len(dataset.test), bool)
    is_grouped = np.bincount(groups)[groups] > 1
    is_present = train_keys.to_frame().notna().all(axis=1).to_numpy()
    is_dominant = train_keys.duplicated(keep=False) & ~is_grouped
    return test_keys.isin(train_keys[is_present & ~is_dominant])


def is_nominal(values: Array, y: Array) -> bool:
    """Return whether the label changes often between adjacent values, as for arbitrary codes."""
    y_by_value = y[np.unique(values, return_index=True)[1]]
    change_count = int(np.count_nonzero(np.diff(y_by_value)))
    expected_count = len(y_by_value) * (1 - compute_chance_agreement(y_by_value))
    min_count = _MIN_GROUPS_PER_CLASS * len(np.unique(y))
    return change_count > max(_MIN_LABEL_CHANGE_RATIO * expected_count, min_count)


def _get_keys(
    names: tuple[str, ...], data: LabeledData, dropped_columns: list[MetadataColumn], schema: Schema
) -> pd.MultiIndex | None:
    """Return each row's values of the columns `names`, or None if the file lacks one."""
    dropped = {column.name: column for column in dropped_columns}
    arrays = []
    for name in names:
        if name in dropped:
            column = dropped[name]
            arrays.append([column.format_value(value) or None for value in column.values])
        elif name in data.features.categorical:
            strings = data.features.categorical[name]
            arrays.append(strings.broadcast(strings.values, "").tolist())
        elif name in schema.column_types:
            arrays.append(get_column_values(data.features, schema, name).tolist())
        else:
            return None
    return pd.MultiIndex.from_arrays(arrays)


def _iter_candidates(dataset: Dataset, indices: Array) -> Iterator[MetadataColumn]:
    """Yield the dropped columns, then the features that pass a screening on a sample."""
    schema, table = dataset.schema, dataset.data.features
    kept_columns = dataset.kept_columns
    yield from (column for column in dataset.dropped_columns if column.name not in kept_columns)
    if schema.is_sparse or len(schema.column_types) == 1:
        return
    row_limit = _MAX_SCREENED_CELLS / len(schema.column_types)
    sample_size = int(np.clip(row_limit, _MIN_SCREENED_ROWS, _MAX_SCREENED_ROWS))
    sample = dataset.data.take(np.random.default_rng(0).permutation(indices)[:sample_size])
    names = [
        name
        for name, values in iter_columns(sample.features, schema)
        if schema.column_types[name] in ("numeric", "category")
        and name not in kept_columns
        and (_is_named(name, dataset) or _is_plausible_key(values, sample.target.values))
    ]
    for name in names[:_MAX_CANDIDATES]:
        if name in table.categorical:
            yield MetadataColumn.from_categorical(name, table.categorical[name])
        else:
            yield MetadataColumn(name, "numeric", get_column_values(table, schema, name))


def _is_named(name: str, dataset: Dataset) -> bool:
    is_identifier = name in dataset.report.detected_identifiers
    return is_identifier or has_identifier_name(name) or bool(_SUBJECT_NAME.fullmatch(name))


def _is_plausible_key(values: Array, y: Array) -> bool:
    if np.any(values[:_INTEGER_CHECK_ROWS] % 1 > 0):
        return False
    pairs = RowPairs.from_equal_values(values)
    is_discrete = y.dtype.kind != "f"
    if is_discrete and np.count_nonzero(pairs.are_equal(y)) <= _MIN_KAPPA_IF_UNNAMED * len(pairs):
        return False  # A fast path: kappa never exceeds the raw agreement.
    return compute_label_agreement(pairs, y).is_significant(_MIN_KAPPA_IF_UNNAMED)


def _evaluate_candidate(
    candidate: MetadataColumn, dataset: Dataset, indices: Array, is_composite: bool = False
) -> GroupColumn | None:
    """Return the groups that `candidate` defines, or None if its rows appear independent."""
    name = candidate.name
    is_named = _is_named(name, dataset)
    max_fraction = _MAX_FRACTION_IF_NAMED if is_named else _MAX_FRACTION_IF_UNNAMED
    candidate = replace(candidate, values=_mask_dominant_values(candidate.values, max_fraction))
    indices = np.random.default_rng(0).permutation(indices)  # The file may be sorted by class.
    values, y = candidate.values[indices], dataset.data.target.values[indices]
    distinct = np.unique(values[~np.isnan(values)])
    group_count = len(distinct)
    pairs = RowPairs.from_equal_values(values)
    if group_count < _MIN_GROUPS or not len(pairs) or np.any(distinct % 1 > 0):
        return None
    agreement = compute_label_agreement(pairs, y)
    is_categorical = candidate.column_type == "category"
    if is_named:
        is_conclusive = agreement.is_significant(_MIN_KAPPA_IF_NAMED)
    elif (
        agreement.is_significant(_MIN_KAPPA_IF_UNNAMED)
        and len(pairs) >= max(_MIN_REPEATED_ROWS, _MIN_REPEATED_FRACTION * len(indices))
        and group_count >= _MIN_GROUPS_PER_CLASS * len(dataset.schema.classes)
        # A dropped column with few values is probably a subclass, which the user has handled.
        and (name in dataset.schema.column_types or group_count >= MIN_INFERRED_GROUPS)
    ):
        is_high_cardinality = group_count * MIN_ROWS_PER_CATEGORY > len(indices)
        is_conclusive = is_composite or (  # A composite key's rows are similar by construction.
            is_high_cardinality
            and (is_categorical or is_nominal(values, dataset.data.target.strata[indices]))
        )
    else:
        return None
    if not is_conclusive and _is_foreign_key(name, values, dataset):
        return None
    if not (is_conclusive or _has_similar_rows(candidate, dataset, indices)):
        return None
    is_serial = np.ptp(distinct) < _MAX_SERIAL_RANGE_RATIO * group_count
    is_identifier = bool(is_named or is_categorical or is_serial)
    groups = np.unique(candidate.values, return_inverse=True, equal_nan=False)[1]
    return GroupColumn((name,), groups, group_count, agreement.size, is_identifier, is_named)


def _is_foreign_key(name: str, values: Array, dataset: Dataset) -> bool:
    """Return whether a feature refers to something like a shop, not to a subject.

    Such a key determines other columns, so similar rows are no evidence. Its frequencies have a
    long tail, which those of repeated measurements lack.
    """
    if name not in dataset.schema.column_types or not has_identifier_name(name):
        return False
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    is_long_tailed = np.mean(counts == 1) > _MIN_SINGLETON_FRACTION
    return bool(is_long_tailed) and not _SUBJECT_NAME.search(name)


def _mask_dominant_values(values: Array, max_fraction: float) -> Array:
    """Replace by NaN each value that is far more frequent than a group is, such as 0."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if not len(counts):
        return values
    max_count = max(max_fraction * len(values), _DOMINANT_RATIO * np.median(counts))
    return np.where(np.isin(values, distinct[counts > max_count]), np.nan, values)


def _has_similar_rows(candidate: MetadataColumn, dataset: Dataset, indices: Array) -> bool:
    """Return whether rows are more similar within a value than across values of one class."""
    values, y = candidate.values, dataset.data.target.strata
    indices = indices[~np.isnan(values[indices])]
    order = indices[np.lexsort((values[indices], y[indices]))]
    adjacent = RowPairs.from_order(order)
    is_same_run = adjacent.are_equal(values) & adjacent.are_equal(y)
    runs = np.cumsum(np.append(0, ~is_same_run))
    within = adjacent.take(is_same_run)
    across = RowPairs.from_order(order, lag=np.bincount(runs)[runs]).filter_equal(y)
    effects = compute_similarity(dataset.data.features, dataset.schema, within, across)
    effects.pop(candidate.name, None)
    if not effects:
        return False
    size = np.mean([effect.size for effect in effects.values()])
    z_score = sum(effect.z_score for effect in effects.values()) / np.sqrt(len(effects))  # Stouffer
    return EffectSize(float(size), z_score).is_significant(_MIN_SIMILARITY)


def _find_composite_key(dataset: Dataset, indices: Array) -> GroupColumn | None:
    """Find columns, such as age, height and weight, that identify a subject only together."""
    names = _find_dependent_columns(dataset, indices)
    if not names:
        return None
    values = [get_column_values(dataset.data.features, dataset.schema, name) for name in names]
    codes = np.unique(hash_rows(np.column_stack(values)), return_inverse=True)[1]
    candidate = MetadataColumn("", "category", codes.astype(float))
    group_column = _evaluate_candidate(candidate, dataset, indices, is_composite=True)
    return group_column and replace(group_column, names=tuple(names), is_identifier=False)


def _find_dependent_columns(dataset: Dataset, indices: Array) -> list[str]:
    """Return columns that agree together far more often than by chance, if there are any."""
    schema = dataset.schema
    if schema.is_sparse or len(schema.column_types) > _MAX_COMPOSITE_COLUMNS:
        return []
    sample = dataset.data.take(np.random.default_rng(0).permutation(indices)[:_MAX_SCREENED_ROWS])
    columns = {
        name: values
        for name, values in iter_columns(sample.features, schema)
        if schema.column_types[name] in ("numeric", "category", "date")
        and name not in dataset.kept_columns
    }
    baseline = {name: compute_chance_agreement(values) for name, values in columns.items()}
    anchors = [name for name in columns if 0 < baseline[name] < 1 / _MIN_ANCHOR_VALUES]
    for anchor in sorted(anchors, key=lambda name: baseline[name]):
        pairs = RowPairs.from_equal_values(columns[anchor])
        if len(pairs) < max(_MIN_REPEATED_ROWS, _MIN_REPEATED_FRACTION * len(sample)):
            continue
        adjacent_values = RowPairs.from_order(np.unique(columns[anchor], return_index=True)[1])
        if (
            compute_label_agreement(adjacent_values, sample.target.values).size
            > _MAX_ADJACENT_KAPPA
        ):
            continue
        names = [
            name
            for name, values in columns.items()
            if pairs.are_equal(values).mean() - baseline[name]
            > _MIN_EXCESS_AGREEMENT * (1 - baseline[name])
        ]
        if 1 < len(names) < len(columns):
            return names
    return []

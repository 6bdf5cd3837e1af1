"""The groups and the time order that every split must respect, declared or detected."""

from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.config.schema import Settings
from pipeline.data.dataset import Dataset
from pipeline.data.metadata_columns import MetadataColumn
from pipeline.splitting import autocorrelation, duplicates, group_detection, stratified
from pipeline.splitting.group_detection import GroupColumn
from pipeline.splitting.splitters import get_split_strata
from pipeline.splitting.time_series import InsufficientHistoryError, TimeSeriesSplitter
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError, format_names
from pipeline.utils.shell_quoting import format_override

_MIN_DISTINCT_ROWS = 16  # With fewer, no agreement is statistically significant.
_DUPLICATE_ADVICE = (
    "They are kept in the same fold. To treat them as independent rows, set split.copies=apart."
)
_RANDOM_ORDER_ADVICE = "If the row order has no meaning, set split.order=random."


@dataclass(frozen=True)
class RowIdentity:
    """The duplicates and the group key, which are detected while all columns are present."""

    distinct_indices: Array  # The first occurrence of each distinct row.
    duplicate_groups: Array | None  # (rows,), if `split.copies` groups the duplicates.
    group_column: GroupColumn | None
    identifier: str | None = None  # A feature that only identifies groups, and must be dropped.
    has_training_group: Array | None = None  # A mask of the rows of a test file.


@dataclass(frozen=True)
class GroupedDataset:
    """A dataset whose rows have their final groups and, for a time-based split, timestamps."""

    dataset: Dataset
    notes: dict[str, str] = field(default_factory=dict)  # For the user, by topic.

    def add_note(self, topic: str, note: str) -> GroupedDataset:
        return replace(self, notes=self.notes | {topic: note})

    def merge_groups(self, groups: Array) -> GroupedDataset:
        """Return a copy whose groups are merged with `groups`."""
        data = self.dataset.data
        data = replace(data, groups=duplicates.merge_groups(data.groups, groups))
        return replace(self, dataset=replace(self.dataset, data=data))

    def set_time(self, time: MetadataColumn) -> GroupedDataset:
        """Return a copy that is split by `time`."""
        data = replace(self.dataset.data, time=time)
        return replace(self, dataset=replace(self.dataset, data=data))

    def mark_leaked_test_rows(self, is_leaked: Array) -> GroupedDataset:
        """Return a copy in which these rows of the test file share a group with training."""
        assert self.dataset.test is not None
        test = self.dataset.test.mark_leaked_groups(is_leaked)
        return replace(self, dataset=replace(self.dataset, test=test))


def identify_rows(dataset: Dataset, settings: Settings) -> RowIdentity:
    """Find the duplicate rows and, unless `data.group` declares one, the group key."""
    data, schema = dataset.data, dataset.schema
    hashes = duplicates.hash_feature_rows(data.features)
    _, first_indices, duplicate_groups = np.unique(hashes, return_index=True, return_inverse=True)
    distinct_indices = np.sort(first_indices)
    is_duplicated = duplicates.has_duplicates(hashes, data.features, schema, settings.split.copies)
    key = None
    if len(distinct_indices) >= _MIN_DISTINCT_ROWS and settings.data.group is None:
        key = group_detection.find_group_column(dataset, distinct_indices)
    identity = RowIdentity(distinct_indices, duplicate_groups if is_duplicated else None, key)
    if key is None or data.time or settings.split.order == "time":
        return identity
    if key.is_identifier and key.names[0] in schema.column_types:
        identity = replace(identity, identifier=key.names[0])
    if dataset.test is not None:
        has_training_group = group_detection.find_training_groups_in_test(dataset, key)
        identity = replace(identity, has_training_group=has_training_group)
    return identity


def detect_row_dependence(
    dataset: Dataset, identity: RowIdentity, settings: Settings
) -> GroupedDataset:
    """Apply the declared and the detected groups, and the declared or detected time order."""
    split = settings.split
    if dataset.data.time and split.order == "random":
        raise InputError("data.time requires a time-based split, so split.order cannot be random.")
    grouped = GroupedDataset(dataset)
    if split.order == "time" and dataset.data.time is None:
        grouped = grouped.set_time(autocorrelation.make_row_number_column(dataset.data))
    if identity.group_column:
        grouped = _apply_group_column(grouped, identity.group_column, settings)
    if identity.has_training_group is not None:
        grouped = grouped.mark_leaked_test_rows(identity.has_training_group)
    if split.copies == "together":
        grouped = _group_duplicates(grouped, identity.duplicate_groups)
    # Rows that recur later also recur in production, so they do not bias a time-based split.
    if grouped.dataset.data.time:
        return grouped

    before_duplicates = grouped
    if split.copies == "auto":
        grouped = _group_duplicates(grouped, identity.duplicate_groups)
    if len(identity.distinct_indices) < _MIN_DISTINCT_ROWS:
        return grouped
    if split.copies != "apart":
        grouped = _group_near_duplicates(grouped, identity.distinct_indices)
    if split.order == "auto":
        grouped = _handle_autocorrelation(grouped, before_duplicates, settings)
    return grouped


def _apply_group_column(
    grouped: GroupedDataset, key: GroupColumn, settings: Settings
) -> GroupedDataset:
    name, columns = key.names[0], format_names(key.names)
    group_hint = format_override("data.group", name)
    keep_hint = format_override("data.keep", [*grouped.dataset.kept_columns, *key.names])
    if grouped.dataset.data.time:
        return grouped.add_note(
            "groups",
            f"Rows are grouped by {columns}, and the test metrics apply to groups that recur. "
            f"To evaluate on new groups, set {group_hint if len(key.names) == 1 else 'data.group'}",
        )
    if not key.is_named and key.group_count < group_detection.MIN_INFERRED_GROUPS:
        drop_hint = format_override("data.drop", [*settings.data.drop, name])
        raise InputError(
            f"Possible target leakage: the {key.group_count} values of {columns} nearly determine "
            "the target. If they are subclasses or are unknown at prediction time, set "
            f"{drop_hint} or, if they identify groups, {group_hint} or, to use the column as a "
            f"feature, {keep_hint}"
        )
    return grouped.merge_groups(key.groups).add_note(
        "groups",
        f"Rows are grouped by {columns}: each of the {key.group_count:,} groups is kept in one "
        f"fold. If inference data has the same groups, set {keep_hint}",
    )


def _group_duplicates(grouped: GroupedDataset, groups: Array | None) -> GroupedDataset:
    if groups is None:
        return grouped
    return grouped.merge_groups(groups).add_note(
        "duplicates", f"Duplicate rows: {len(groups) - groups.max() - 1:,}. {_DUPLICATE_ADVICE}"
    )


def _group_near_duplicates(grouped: GroupedDataset, indices: Array) -> GroupedDataset:
    data, test, schema = grouped.dataset.data, grouped.dataset.test, grouped.dataset.schema
    if test is not None:
        is_leaked = duplicates.find_near_duplicates_in_training(test, data, schema, indices)
        grouped = grouped.mark_leaked_test_rows(is_leaked)
    clusters = duplicates.find_near_duplicates(data, schema, indices)
    if clusters is None:
        return grouped
    groups = len(clusters) + np.arange(len(data))
    groups[indices] = clusters
    return grouped.merge_groups(groups).add_note(
        "near_duplicates",
        f"Near-duplicate rows: {len(clusters) - clusters.max() - 1:,}, in clusters of up to "
        f"{np.bincount(clusters).max():,}. {_DUPLICATE_ADVICE}",
    )


def _handle_autocorrelation(
    grouped: GroupedDataset, before_duplicates: GroupedDataset, settings: Settings
) -> GroupedDataset:
    """If rows are autocorrelated, split them by time or else by contiguous blocks."""
    data, schema = grouped.dataset.data, grouped.dataset.schema
    time = autocorrelation.find_time_column(data, schema)
    if time is None:
        return grouped
    is_date = time.column_type == "date"
    finding = f"Rows are autocorrelated {f'along {time.name!r}' if is_date else 'in file order'}"
    if grouped.dataset.test is not None:  # The folds should resemble the user's own test set.
        hint = format_override("data.time", time.name) if is_date else "split.order=time"
        return grouped.add_note(
            "autocorrelation", f"{finding}. If the test file holds later rows, set {hint}"
        )

    splitter = TimeSeriesSplitter(
        get_split_strata(data), before_duplicates.dataset.data.groups, time.values
    )
    if _can_split_by_time(splitter, settings):
        return before_duplicates.set_time(time).add_note(
            "autocorrelation",
            f"{finding}, so the split is time-based: the test set is the latest rows, and each "
            f"fold trains on earlier rows. {_RANDOM_ORDER_ADVICE}",
        )
    grouped = grouped.merge_groups(
        autocorrelation.find_contiguous_blocks(data.target.strata, time.values)
    )
    groups = grouped.dataset.data.groups
    block_counts = stratified.count_groups_per_class(
        get_split_strata(grouped.dataset.data), groups, data.target.strata.max() + 1
    )
    if schema.classes and block_counts.min() <= stratified.MIN_TRAINING_GROUPS:
        raise InputError(
            f"{finding}, and class {schema.classes[block_counts.argmin()]!r} has too few "
            f"contiguous blocks: {block_counts.min()}, where a blocked split needs "
            f"{stratified.MIN_TRAINING_GROUPS + 1}. If a column identifies the recordings or "
            f"subjects, name it in data.group. {_RANDOM_ORDER_ADVICE}"
        )
    return grouped.add_note(
        "autocorrelation",
        f"{finding}, but the classes are too unevenly distributed for a time-based split. Each "
        f"contiguous block is kept in one fold instead. {_RANDOM_ORDER_ADVICE}",
    )


def _can_split_by_time(splitter: TimeSeriesSplitter, settings: Settings) -> bool:
    """Return whether a time-based split trains on every class, and evaluates on several."""
    split = settings.split
    try:
        if split.test_size > 0:
            train, test = splitter.split_test(splitter.groups, split.test_size, settings.seed)
            if np.ptp(splitter.strata[test]) == 0 < np.ptp(splitter.strata):
                return False
            splitter = splitter.take(train)
        folds = splitter.split_folds(split.folds, settings.seed)
    except InsufficientHistoryError:
        return False
    return len(folds) > 1  # A single fold may validate on a single class.

"""The split of a dataset into a training set, with its folds, and a test set."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.config.schema import Settings
from pipeline.data.dataset import Dataset
from pipeline.data.labeled_data import LabeledData
from pipeline.data.number_parsing import parse_plain_numbers
from pipeline.splitting import duplicates, stratified, target_leakage
from pipeline.splitting.row_dependence import GroupedDataset, RowIdentity, detect_row_dependence
from pipeline.splitting.splitters import get_splitter
from pipeline.splitting.time_series import InsufficientHistoryError
from pipeline.splitting.training_set import TrainingSet
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError

_MIN_UNSTRATIFIED_GROUPS = 6  # One to test on, and one for each of five folds.
_MIN_TEST_SIZE_RATIO = 0.5  # Of the requested size. Whole groups may allow only a smaller test set.


@dataclass(frozen=True)
class TrainTestSplit:
    """The training and test sets, with notes for the user on how they were split."""

    dataset: Dataset  # With the detected groups and timestamps.
    training: TrainingSet
    test: LabeledData  # Empty under `split.test_size=0`.
    train_indices: Array  # Into `dataset.data`.
    test_indices: Array
    notes: dict[str, str]  # By topic.
    validation_indices: Array | None = None  # Of the real `training.validation_only` rows.

    def to_frame(self) -> pd.DataFrame:
        """Return each labeled row's number, its subset (column `part`) and its validation fold."""
        subsets = np.full(len(self.dataset.data), "unused", object)
        subsets[self.train_indices] = "train"
        subsets[self.test_indices] = "test"
        if self.validation_indices is not None:
            subsets[self.validation_indices] = "validation"
        frame = pd.DataFrame({"row": self.dataset.data.row_numbers, "part": subsets})
        folds = pd.Series(self.training.fold_assignment, self.train_indices, dtype="Int64")
        return frame.assign(fold=folds.where(folds >= 0))


def split_dataset(dataset: Dataset, identity: RowIdentity, settings: Settings) -> TrainTestSplit:
    """Hold out a test set, unless `data.test_path` gives one, and split the rest into folds.

    `identity` is the result of `identify_rows`. The caller has dropped its `identifier` column.
    """
    grouped = detect_row_dependence(dataset, identity, settings)
    _check_class_sizes(grouped, settings)
    try:
        return _split_grouped(grouped, dataset.data.groups, settings)
    except InsufficientHistoryError as error:
        raise InputError(_format_history_error(error.stratum, dataset, settings)) from None


def _split_grouped(
    grouped: GroupedDataset, declared_groups: Array, settings: Settings
) -> TrainTestSplit:
    dataset, data = grouped.dataset, grouped.dataset.data
    test_size, fold_count = settings.split.test_size, settings.split.folds
    notes = dict(grouped.notes)
    train_indices, test_indices = np.arange(len(data)), np.arange(0)
    if dataset.test is None and test_size > 0:
        split = get_splitter(data).split_test(declared_groups, test_size, settings.seed)
        if len(split[1]) < _MIN_TEST_SIZE_RATIO * test_size * len(data) and data.time is None:
            notes["test_size"] = (
                f"The group sizes are too uneven for a test set of {test_size:.0%} of the rows, so "
                "the metrics come from nested cross-validation."
            )
        else:
            train_indices, test_indices = split
    train, test = data.take(train_indices), data.take(test_indices)
    if dataset.test is not None:
        test, test_notes = _compare_test_file(dataset.test, dataset, settings)
        notes |= test_notes
    if len(test):
        test = replace(test, groups=get_splitter(test).get_independent_units())
        # Without these, a change of `evaluate.by` does not invalidate the search.
        train = replace(train, subgroup_columns=[])

    if note := target_leakage.check_target_leakage(train, dataset, settings.data.drop):
        notes["target_leakage"] = note
    training = TrainingSet.from_data(train, fold_count, settings.seed)
    if len(training.folds) < fold_count:
        cause = (
            "The time order"
            if train.time
            else "The smallest class"
            if dataset.schema.classes
            else "The group count"
        )
        notes["fold_count"] = f"{cause} allows only {len(training.folds)} of {fold_count} folds."
    if unused_count := len(data) - len(train_indices) - len(test_indices):
        notes["unused_rows"] = (
            f"{unused_count:,} earlier rows are unused, as their groups extend into the test set."
        )
    return TrainTestSplit(dataset, training, test, train_indices, test_indices, notes)


def _check_class_sizes(grouped: GroupedDataset, settings: Settings) -> None:
    """Raise unless every class has enough groups to be trained and tested on."""
    data, classes = grouped.dataset.data, grouped.dataset.schema.classes
    # Without a test file, each class also gives a group to the test set, or to an outer fold.
    min_count = stratified.MIN_TRAINING_GROUPS + int(grouped.dataset.test is None)
    if data.target.is_continuous or not data.target.strata.any():  # Not stratified by class.
        if (group_count := len(np.unique(data.groups))) < _MIN_UNSTRATIFIED_GROUPS:
            message = (
                f"task={settings.task} needs {_MIN_UNSTRATIFIED_GROUPS} independent rows or "
                "groups to train "
                "and "
                f"test on, and the table has {group_count}."
            )
            raise InputError("\n".join([message, *grouped.notes.values()]))
        return
    counts = stratified.count_groups_per_class(data.target.strata, data.groups, len(classes))
    smallest = int(counts.argmin())
    if counts[smallest] >= min_count:
        return
    rare_classes = [name for name, count in zip(classes, counts, strict=True) if count < min_count]
    row_numbers = data.row_numbers[data.target.values == smallest]
    unit = "rows" if len(row_numbers) == counts[smallest] else "groups"
    message = (
        f"Class {classes[smallest]!r} has too few {unit} to train and test on: {counts[smallest]} "
        f"(the first is row {row_numbers[0]:,}), where {min_count} are needed. Correct or add "
        "rows, or exclude every such class with "
        f"{settings.data.format_extension('drop_classes', rare_classes)}"
    )
    if not np.isnan(parse_plain_numbers(classes)).any():
        message += " or, if the target is a quantity, set task=regression"
    # The notes name the overrides that disable the grouping, which may be the better fix.
    raise InputError("\n".join([message, *grouped.notes.values()]))


def _compare_test_file(
    test: LabeledData, dataset: Dataset, settings: Settings
) -> tuple[LabeledData, dict[str, str]]:
    """Return the test file's rows, with duplicates of training rows marked, and notes by topic."""
    notes = {}
    time = dataset.data.time
    if time and test.time:
        if early_count := np.count_nonzero(test.time.values < time.values.max()):
            notes["test_time"] = f"{early_count:,} test rows are older than the last training row."
    elif time:
        timestamps = time.values.max() + 1 + test.row_numbers
        test = replace(test, time=replace(time, values=timestamps))
    is_in_training = duplicates.find_rows_in_training(
        test.features, dataset.data.features, dataset.schema, settings.split.copies
    )
    if is_in_training is not None:
        notes["test_duplicates"] = (
            f"{is_in_training.sum():,} of the {len(test):,} test rows duplicate training rows."
        )
    return replace(test, is_in_training=is_in_training), notes


def _format_history_error(class_index: int | None, dataset: Dataset, settings: Settings) -> str:
    hint = "data.time=null split.order=random" if settings.data.time else "split.order=random"
    if not dataset.schema.classes:
        class_index = None
    if class_index is None and settings.data.group:
        return (
            "A time-based split trains on a group only after its last row, and too few groups end "
            "early enough. To evaluate on later rows of the same groups, set data.group=null; for "
            f"new groups, {hint}"
        )
    if class_index is None:
        return f"The rows have too few distinct timestamps for a time-based split. Set {hint}"
    name = dataset.schema.classes[class_index]
    row_number = dataset.data.row_numbers[dataset.data.target.values == class_index][0]
    return (
        f"Class {name!r} (as in row {row_number:,}) first occurs too late: in a time-based split, "
        "every fold must train on earlier rows of every class. Exclude it with "
        f"{settings.data.format_extension('drop_classes', [name])} or, if the order does not "
        f"matter, set {hint}"
    )

"""Time-based splits never train on rows that are later than the held-out ones."""

import numpy as np
import pandas as pd
import pytest

from pipeline import InputError
from tests.splitting.tables import make_noise_table, make_random_walk_table, split_frame

BY_DAY = {"time": "day"}


def make_dated_table(row_count=600, day_count=60):
    offsets = np.random.default_rng(1).integers(day_count, size=row_count)
    return make_noise_table(row_count).assign(
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(offsets, "D")
    )


def assert_folds_train_on_earlier_rows(training):
    timestamps = training.data.time.values
    for fold in training.folds:
        assert timestamps[fold.train_indices].max() < timestamps[fold.validation_indices].min()
        assert set(training.data.target.values[fold.train_indices]) == set(
            training.data.target.values
        )


def test_test_set_is_the_latest_period_and_folds_train_on_earlier_rows():
    table = make_dated_table()
    split = split_frame(table, data=BY_DAY)
    rows = split.to_frame().assign(day=table.day)
    assert rows.day[rows.part == "train"].max() < rows.day[rows.part == "test"].min()
    assert (rows.part == "test").mean() == pytest.approx(0.2, abs=0.02)
    assert rows.fold.fillna(-1).groupby(rows.day).nunique().max() == 1
    assert rows.fold[rows.day == rows.day.min()].isna().all()
    assert "day" not in split.dataset.schema.column_types
    assert split.test.time.format_value(split.test.time.values.max()) == "2024-02-29"

    training = split.training
    assert len(training.folds) == 5
    assert_folds_train_on_earlier_rows(training)
    assert_folds_train_on_earlier_rows(training.split_inner_folds(training.folds[0], 5, seed=0))


def test_file_order_is_the_time_order_without_a_time_column():
    split = split_frame(make_noise_table(), order="time")
    assert split.test.row_numbers.tolist() == list(range(160, 200))


@pytest.mark.parametrize("period_format", ["2023-{:02d}", "2023年{}月", "2023W{}"])
def test_periods_are_ordered_numerically(period_format):
    months = np.arange(240) % 12 + 1
    split = split_frame(
        make_noise_table(240).assign(day=[period_format.format(k) for k in months]), data=BY_DAY
    )
    assert set(months[split.test_indices]) == {11, 12}


def test_first_fold_starts_after_the_last_class_occurs():
    table = make_noise_table(500)
    table.loc[200::7, "y"] = 2
    training = split_frame(table, order="time").training
    assert_folds_train_on_earlier_rows(training)
    assert_folds_train_on_earlier_rows(training.split_inner_folds(training.folds[0], 5, seed=0))


def test_no_fold_is_validated_on_one_class():
    table = make_noise_table(1000)
    table.loc[250:560, "y"] = 0
    training = split_frame(table, order="time").training
    assert len(training.folds) > 1
    for fold in training.folds:
        assert training.data.target.values[fold.validation_indices].mean() > 0.05


@pytest.mark.parametrize("first_row", [390, 450])
def test_class_that_occurs_too_late_raises(first_row):
    table = make_noise_table(500)
    table.loc[first_row::3, "y"] = 7
    with pytest.raises(InputError, match=r"'7'.*drop_classes.*split\.order=random"):
        split_frame(table, order="time")


@pytest.mark.parametrize(
    ("days", "message"),
    [(["mon", "tue"] * 100, r"data\.time.*'mon'"), ([None, *range(199)], "'day'")],
)
def test_invalid_time_column_raises(days, message):
    with pytest.raises(InputError, match=message):
        split_frame(make_noise_table().assign(day=days), data=BY_DAY)


def test_a_group_never_trains_before_its_last_row():
    table = make_noise_table(600).assign(subject=(np.arange(600) + np.tile([0, 25], 300)) // 20)
    split = split_frame(table, order="time", data={"group": "subject"})
    assert split.train_indices.max() < split.test_indices.min()
    assert not set(table.subject[split.train_indices]) & set(table.subject[split.test_indices])
    assert "unused" in set(split.to_frame().part)
    subject = table.subject[split.train_indices].to_numpy()
    for fold in split.training.folds:
        assert not set(subject[fold.train_indices]) & set(subject[fold.validation_indices])


def test_groups_that_span_the_whole_period_raise():
    table = make_noise_table().assign(subject=np.arange(200) % 10)
    with pytest.raises(InputError, match=r"data\.group=null"):
        split_frame(table, order="time", data={"group": "subject"})


def test_samples_are_nested_and_favor_recent_rows():
    training = split_frame(make_noise_table(1000), order="time").training
    indices = np.arange(len(training.data))
    small = training.sample(indices, 100, seed=0)
    assert set(small) < set(training.sample(indices, 300, seed=0))
    assert np.median(small) > 0.6 * len(indices)


def test_block_length_follows_the_label_autocorrelation():
    independent = split_frame(make_noise_table(2000), order="time").test.groups
    autocorrelated = split_frame(
        make_random_walk_table(2000, run_length=50), order="time"
    ).test.groups
    assert np.all(np.diff(independent) >= 0)
    assert len(set(independent)) >= 200
    assert len(set(autocorrelated)) <= 15

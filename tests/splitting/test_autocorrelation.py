"""Autocorrelated rows are detected, and a sorted table is not mistaken for them."""

import itertools

import numpy as np
import pandas as pd
import pytest

from pipeline import InputError
from tests.splitting.tables import (
    compute_split_group_fraction,
    has_independent_rows,
    make_noise_table,
    make_random_walk_table,
    split_frame,
)
from tests.support import make_classification_table, make_frame


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"row_count": 150, "run_length": 10},
        {"ar_coefficient": 0.7},
        {"class_count": 4, "run_length": 15},
        {"signal": 3},
    ],
)
def test_autocorrelated_rows_get_a_time_based_split(options):
    table = make_random_walk_table(**options)
    split = split_frame(table)
    assert split.train_indices.max() < split.test_indices.min()
    assert "split.order=random" in split.notes["autocorrelation"]
    assert split_frame(table, order="random").test.time is None


def test_shuffled_time_series_is_ordered_by_its_date_column():
    table = make_random_walk_table().assign(day=pd.date_range("2020-01-01", periods=600))
    table = table.sample(frac=1, random_state=0).reset_index(drop=True)
    split = split_frame(table)
    assert table.day[split.train_indices].max() < table.day[split.test_indices].min()


def test_late_classes_get_a_blocked_split():
    runs = np.arange(600) // 20
    table = make_random_walk_table().assign(y=np.where(runs < 24, runs % 2, 2 + runs % 2))
    split = split_frame(table)
    assert split.test.time is None
    assert compute_split_group_fraction(split, runs) == 0


def test_too_few_contiguous_blocks_raise():
    with pytest.raises(InputError, match=r"data\.group.*split\.order=random"):
        split_frame(make_random_walk_table().assign(y=np.arange(600) // 200 % 2))


def test_test_file_disables_the_automatic_time_based_split():
    table = make_random_walk_table()
    split = split_frame(table[:500], table[500:])
    assert split.training.data.time is None
    assert "split.order=time" in split.notes["autocorrelation"]


@pytest.mark.parametrize("keys", [["y"], ["y", "x0"], ["x0"], ["band", "y"], ["band", "x1"]])
def test_sorted_table_is_not_autocorrelated(keys):
    table = make_classification_table(1000)
    table = table.assign(
        correlated=table.x0 + make_noise_table(1000).x0 / 20, band=np.where(table.x2 > 0, "a", "b")
    )
    assert has_independent_rows(split_frame(table.sort_values(keys)))


def test_full_factorial_table_is_not_autocorrelated():
    cells = np.array(list(itertools.product(["low", "mid", "high", "top"], repeat=5)))
    assert has_independent_rows(split_frame(make_frame(cells, (cells == "low").sum(axis=1) > 1)))


def test_autocorrelated_features_with_independent_labels_are_split_randomly():
    assert has_independent_rows(
        split_frame(make_random_walk_table().assign(y=make_noise_table(600).y))
    )

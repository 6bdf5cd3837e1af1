"""Duplicates and near-duplicates are grouped. Chance repeats and compact classes are not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs, make_moons

from pipeline.splitting import duplicates
from tests.splitting.tables import (
    compute_split_group_fraction,
    has_independent_rows,
    make_grouped_table,
    make_noise_table,
    split_frame,
)
from tests.support import make_classification_table, make_frame


@pytest.mark.parametrize("distinct_count", [20, 120])
def test_duplicates_are_grouped_unless_disabled(distinct_count):
    table = pd.concat([make_noise_table(distinct_count)] * 3)
    assert compute_split_group_fraction(split_frame(table), table.index) == 0
    assert has_independent_rows(split_frame(table, copies="apart"))


@pytest.mark.parametrize("value_count", [3, 4])
def test_chance_repeats_are_grouped_only_on_request(value_count):
    cells = np.random.default_rng(0).integers(value_count, size=(400, 2))
    table = make_frame(cells, cells.sum(axis=1) % 2)
    assert has_independent_rows(split_frame(table))
    split = split_frame(table, copies="together")
    assert compute_split_group_fraction(split, value_count * table.x0 + table.x1) == 0


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"group_count": 20, "group_size": 60},
        {"group_count": 150, "group_size": 2, "jitter": 0.2, "column_count": 20},
        {"group_count": 100, "column_count": 3, "jitter": 0.01, "class_count": 4},
        {"group_count": 200, "signal": 2},
    ],
)
def test_near_duplicates_are_grouped_unless_disabled(options):
    table, groups = make_grouped_table(**options)
    split = split_frame(table)
    assert compute_split_group_fraction(split, groups) == 0
    assert "split.copies=apart" in split.notes["near_duplicates"]
    assert has_independent_rows(split_frame(table, copies="apart"))


def test_oversampled_minority_class_is_grouped():
    table = make_noise_table(900).assign(y=np.arange(900) < 30)
    rare = pd.concat([table[:30]] * 4)
    rare.iloc[:, :5] += np.random.default_rng(1).normal(0, 0.01, (120, 5))
    table = pd.concat([table, rare])
    assert compute_split_group_fraction(split_frame(table), table.index) == 0


def test_random_projection_trees_find_near_duplicates(monkeypatch):
    monkeypatch.setattr(duplicates, "_MAX_BRUTE_FORCE_ROWS", 500)
    table, groups = make_grouped_table(group_count=1000, group_size=2)
    assert compute_split_group_fraction(split_frame(table), groups) == 0


@pytest.mark.parametrize(
    "table",
    [
        make_noise_table(500, column_count=2),
        make_classification_table(500),
        make_frame(*make_moons(500, noise=0.1, random_state=0)),
        make_frame(*make_blobs(200, 5, centers=20, cluster_std=0.05, random_state=0)),
    ],
)
def test_independent_rows_are_not_grouped(table):
    assert has_independent_rows(split_frame(table))

"""Columns that leak the target are all reported together."""

import numpy as np
import pandas as pd
import pytest

from pipeline import InputError
from tests.splitting.tables import make_noise_table, split_frame


def flip_labels(labels, period, start=0):
    return np.where(np.arange(len(labels)) % period == start, 1 - labels, labels)


@pytest.mark.parametrize("recoding", [{0: "low", 1: "high"}, {0: 7, 1: 3}])
def test_recoded_target_raises_unless_kept(recoding):
    table = make_noise_table().assign(leak=lambda t: t.y.map(recoding))
    with pytest.raises(InputError, match=r"'leak'.*data\.drop.*data\.keep"):
        split_frame(table)
    assert split_frame(table, data={"keep": ["leak"]}).notes == {}


def test_error_lists_all_leaky_columns():
    table = make_noise_table(600)
    table["first"] = flip_labels(table.y, 60)
    table["second"] = flip_labels(table.y, 60, start=7)
    table["code"] = [f"c{label}{row % 6}" for row, label in enumerate(table.y)]
    table["memo"] = [
        f"案件{row}已经{['结清', '违约'][label]}了" for row, label in enumerate(table.y)
    ]
    with pytest.raises(InputError, match=r"data\.drop=.?\[x0,first,second,code,memo\]"):
        split_frame(table, data={"drop": ["x0"]})


def test_note_lists_the_predictive_token_of_each_class():
    table = make_noise_table(300, class_count=3)
    memos = [f"case {row} closed as {['won', 'lost', 'void'][y]}" for row, y in enumerate(table.y)]
    table["memo"] = memos
    assert "'won', 'lost', 'void'" in split_frame(table).notes["target_leakage"]


def test_two_inexact_leaks_are_both_reported():
    table = make_noise_table(600)
    table = table.assign(first=flip_labels(table.y, 40), second=flip_labels(table.y, 40, start=7))
    assert "[first,second]" in split_frame(table).notes["target_leakage"]


def test_strong_predictors_are_not_leaks():
    table = make_noise_table(600)
    table["vote"] = flip_labels(table.y, 12)
    table["length"] = (table.x0 + 10 * table.y).round(1)
    assert split_frame(table).notes == {}


@pytest.mark.parametrize("dtype", [int, bool])
def test_one_hot_columns_are_suggested_as_the_target(dtype):
    table = make_noise_table(class_count=4)
    one_hot = pd.get_dummies(table.pop("y"), dtype=dtype).set_axis(["a", "b", "c", "y"], axis=1)
    with pytest.raises(InputError, match=r"data\.target=.?\[a,b,c,y\]"):
        split_frame(table.join(one_hot))
    assert split_frame(table.join(one_hot), data={"target": ["a", "b", "c", "y"]}).notes == {}


def test_conjunction_of_two_indicators_is_not_a_one_hot_target():
    table = make_noise_table()
    table = table.assign(a=table.x0 > 0, b=table.x1 > 0)
    assert split_frame(table.assign(y=table.a & table.b)).notes == {}

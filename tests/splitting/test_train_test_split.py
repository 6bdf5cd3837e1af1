"""The contents of the training and test sets."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from pipeline import InputError
from pipeline.data.dataset import load_dataset
from pipeline.stages.split import split_table
from pipeline.tasks.classification.labels import LabelParser
from tests.splitting.tables import DEFAULTS, has_independent_rows, make_noise_table, split_frame


def test_zero_test_size_trains_on_every_row():
    split = split_frame(make_noise_table().assign(sex=["f", "m"] * 100), test_size=0, by=["sex"])
    assert len(split.test) == 0
    assert split.to_frame().fold.notna().all()
    assert split.training.data.subgroup_columns[0].categories == ["f", "m"]


def test_nested_folds_need_three_rows_of_a_class():
    with pytest.raises(InputError, match="drop_classes="):
        split_frame(make_noise_table().assign(y=np.arange(200) < 2), test_size=0)


def test_only_test_rows_have_the_subgroup_columns():
    table = make_noise_table().assign(sex=["f", "m"] * 100)
    split = split_frame(table, by=["sex", "x0"], data={"drop": ["sex"]})
    sex, number = split.test.subgroup_columns
    assert list(map(sex.format_value, sex.values)) == table.sex[split.test_indices].tolist()
    assert number.values == pytest.approx(table.x0[split.test_indices])
    assert split.training.data.subgroup_columns == []
    with pytest.raises(InputError, match=r"evaluate\.by names 'sexx'.*'sex'"):
        split_frame(table, by=["sexx"])


def test_training_rows_in_a_test_file_are_marked():
    table = make_noise_table()
    test = pd.concat([table[:30], make_noise_table(20, seed=1)])
    assert split_frame(table, test).test.is_in_training.tolist() == [True] * 30 + [False] * 20
    assert split_frame(table, test[30:]).test.is_in_training is None


def test_chance_repeats_in_a_test_file_are_not_marked():
    table = (make_noise_table(300, column_count=3) > 0).assign(y=np.arange(300) % 2)
    assert split_frame(table[:200], table[200:]).test.is_in_training is None


def test_training_and_test_sets_can_be_concatenated():
    table = make_noise_table().assign(word=["a", "b", None, "c"] * 50)
    split = split_frame(table, order="time")
    combined = split.training.data.concatenate(split.test)
    column = combined.features.categorical["word"]
    assert column.broadcast(column.values, "").tolist() == table.word.fillna("").tolist()
    assert combined.time.values.tolist() == list(range(200))


def test_sparse_file_supports_dependence_checks_and_subgroups():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 400)) * (rng.random((200, 400)) < 0.03)
    dump_svmlight_file(X, np.arange(200) // 20 % 2, "table.svm", zero_based=False)
    data = DEFAULTS.data.model_copy(update={"path": "table.svm", "target": None})
    split = split_table(load_dataset(data, LabelParser(), ["3"]), DEFAULTS)
    assert split.dataset.schema.is_sparse
    assert has_independent_rows(split)
    assert split.test.subgroup_columns[0].values == pytest.approx(X[split.test_indices, 2])

"""Random splits: stratified, with whole groups, and comparable from run to run."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold

from pipeline.splitting import stratified
from tests.splitting.tables import (
    compute_split_group_fraction,
    make_grouped_table,
    make_noise_table,
    split_frame,
)


def test_ungrouped_folds_match_scikit_learn():
    training = split_frame(make_noise_table(class_count=3), seed=4).training
    labels = training.data.target.values
    expected = StratifiedKFold(5, shuffle=True, random_state=4).split(labels, labels)
    for fold, (_, validation) in zip(training.folds, expected, strict=True):
        assert fold.validation_indices.tolist() == validation.tolist()


@pytest.mark.parametrize("group_count", [40, 1500])
def test_groups_stay_together_in_folds_of_even_size(group_count):
    table, groups = make_grouped_table(group_count, group_size=3, jitter=5, column_count=2)
    split = split_frame(table.assign(subject=groups), data={"group": "subject"})
    assert compute_split_group_fraction(split, groups) == 0
    training = split.training
    assert np.ptp([len(fold.validation_indices) for fold in training.folds]) <= 6
    inner = training.split_inner_folds(training.folds[0], 3, seed=0)
    for fold in inner.folds:
        assert not set(inner.data.groups[fold.train_indices]) & set(
            inner.data.groups[fold.validation_indices]
        )


def test_dropping_a_column_moves_only_the_rows_that_become_duplicates():
    table = make_noise_table(600)
    table.iloc[500:540, 1:] = table.iloc[:40, 1:].to_numpy()
    before = split_frame(table, copies="apart").test_indices
    after = split_frame(table, data={"drop": ["x0"]}).test_indices
    moved = np.setxor1d(before, after)
    assert len(moved) > 0
    assert set(moved) <= set(range(500, 540))


@pytest.mark.parametrize("seed", range(8))
def test_oversized_group_does_not_inflate_the_test_set(seed):
    table = make_noise_table(300)
    table = pd.concat([table, table.iloc[[0] * 200]])
    assert len(split_frame(table, seed=seed, test_size=0.35).test) in range(100, 180)


def test_samples_are_nested_and_contain_every_stratum():
    labels = np.repeat([0, 1, 2], [900, 97, 3])
    small = stratified.subsample(labels, 20, seed=0)
    assert set(labels[small]) == {0, 1, 2}
    assert set(small) < set(stratified.subsample(labels, 200, seed=0))

"""The splitter interface. A new splitter implements it, and gets a case in `get_splitter`."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pipeline.data.labeled_data import LabeledData
from pipeline.splitting import stratified
from pipeline.splitting.stratified import count_groups_per_class
from pipeline.splitting.time_series import TimeSeriesSplitter
from pipeline.utils.arrays import Array

type IndexSplit = tuple[Array, Array]  # The training indices and the held-out indices.

_MIN_GROUPS_PER_BIN = 12  # Enough for a test set and ten folds.


class Splitter(Protocol):
    """A strategy for splitting and sampling the rows of one table."""

    def split_test(self, declared_groups: Array, test_size: float, seed: int) -> IndexSplit:
        """Hold out about the fraction `test_size`. `declared_groups` come from `data.group`."""

    def split_folds(self, fold_count: int, seed: int) -> list[IndexSplit]:
        """Return at most `fold_count` folds, each of which trains on every stratum."""

    def sample(self, indices: Array, size: int, seed: int) -> Array:
        """Return at most `size` of `indices`, with every stratum. Samples are nested by size."""

    def get_independent_units(self) -> Array:
        """Return each row's cluster id: a confidence interval counts a cluster as one unit."""


@dataclass(frozen=True)
class StratifiedGroupSplitter:
    """Random stratified splits that keep each group on one side."""

    strata: Array
    groups: Array

    def split_test(self, declared_groups: Array, test_size: float, seed: int) -> IndexSplit:
        return _split_by_mask(
            stratified.choose_test_rows(self.strata, declared_groups, self.groups, test_size, seed)
        )

    def split_folds(self, fold_count: int, seed: int) -> list[IndexSplit]:
        assignment = stratified.assign_folds(self.strata, self.groups, fold_count, seed)
        return [_split_by_mask(assignment == fold) for fold in range(assignment.max() + 1)]

    def sample(self, indices: Array, size: int, seed: int) -> Array:
        return indices[stratified.subsample(self.strata[indices], size, seed)]

    def get_independent_units(self) -> Array:
        return self.groups


def _split_by_mask(is_held_out: Array) -> IndexSplit:
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def get_splitter(data: LabeledData) -> Splitter:
    """Return a time-based splitter if the rows have timestamps, and else a random one."""
    if data.time is None:
        return StratifiedGroupSplitter(get_split_strata(data, data.groups), data.groups)
    return TimeSeriesSplitter(
        get_split_strata(data), data.groups, data.time.values, data.target.strata
    )


def get_split_strata(data: LabeledData, groups: Array | None = None) -> Array:
    """Return the strata that every fold must contain.

    A numeric target's bins count only for a random split of `groups`, if each bin has enough.
    """
    strata = data.target.strata
    if not data.target.is_continuous or not len(strata):
        return strata
    if groups is not None:
        group_counts = count_groups_per_class(strata, groups, strata.max() + 1)
        if group_counts.min() >= _MIN_GROUPS_PER_BIN:
            return strata
    return np.zeros_like(strata)

"""Random stratified splits and samples. Splits keep each group on one side."""

import numpy as np
from scipy import sparse
lazy from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError

MIN_TRAINING_GROUPS = 2  # Per stratum, as two folds require.
_TEST_SIZE_RTOL = 0.25  # The tolerated deviation of a stratum's test row count.
# StratifiedGroupKFold tries each group in each fold, in Python. With more groups that takes
# seconds, and the folds are balanced anyway.
_MAX_BALANCED_GROUPS = 1000
_MIN_ROWS_PER_STRATUM = 5  # That even the smallest sample contains.


def count_groups_per_class(y: Array, groups: Array, class_count: int) -> Array:
    """Return the number of groups that contain each class: (class_count,)."""
    shape = (groups.max(initial=0) + 1, class_count)
    contingency = sparse.csr_array((np.ones(len(y)), (groups, y)), shape)
    return np.bincount(contingency.indices, minlength=class_count)


def choose_test_rows(
    strata: Array, declared_groups: Array, groups: Array, test_size: float, seed: int
) -> Array:
    """Return a mask of the test rows. Each stratum holds out at least one group, and keeps two.

    `groups` merge the user's `declared_groups` with the detected ones. The random draw depends only
    on the former, so that runs on different columns share their test rows.
    """
    random_keys = _draw_random_keys(strata, declared_groups, seed)
    _, first_rows, group_ids = np.unique(groups, return_index=True, return_inverse=True)
    is_drawn = _select_lowest_keys(strata, declared_groups, random_keys, test_size)
    is_test = is_drawn[first_rows][group_ids]  # Each group follows its first row.
    if _is_stratified(is_test, strata, groups, test_size):
        return is_test
    return _select_lowest_keys(strata, groups, random_keys, test_size)


def _draw_random_keys(strata: Array, groups: Array, seed: int) -> Array:
    """Return each row's group's rank in a permutation of its stratum, scaled to [0, 1)."""
    group_ids, group_strata = _get_group_strata(strata, groups)
    rng = np.random.default_rng(seed)
    keys = np.empty(len(group_strata))
    for stratum in np.unique(group_strata):
        shuffled = rng.permutation(np.flatnonzero(group_strata == stratum))
        keys[shuffled] = np.arange(len(shuffled)) / len(shuffled)
    return keys[group_ids]


def _select_lowest_keys(strata: Array, groups: Array, keys: Array, test_size: float) -> Array:
    """Return a mask of each stratum's groups with the lowest `keys`, up to `test_size`."""
    group_ids, group_strata = _get_group_strata(strata, groups)
    _, first_rows, sizes = np.unique(group_ids, return_index=True, return_counts=True)
    is_oversized = sizes > test_size * len(strata)
    order = np.lexsort((keys[first_rows], is_oversized))
    is_test = np.zeros(len(group_strata), bool)
    for stratum in np.unique(group_strata):
        candidates = order[group_strata[order] == stratum]
        # Groups differ in size, so their number is chosen by their total row count.
        row_counts = sizes[candidates].cumsum()
        group_count = 1 + np.abs(row_counts - max(1, round(test_size * row_counts[-1]))).argmin()
        max_group_count = max(0, len(candidates) - MIN_TRAINING_GROUPS)
        is_test[candidates[: min(group_count, max_group_count)]] = True
    return is_test[group_ids]


def _is_stratified(is_test: Array, strata: Array, groups: Array, test_size: float) -> bool:
    sizes = np.bincount(strata)
    test_counts = np.bincount(strata[is_test], minlength=len(sizes))
    tolerance = np.maximum(1, _TEST_SIZE_RTOL * test_size * sizes)
    is_close = np.abs(test_counts - test_size * sizes) <= tolerance
    train_group_counts = count_groups_per_class(strata[~is_test], groups[~is_test], len(sizes))
    return bool(np.all(is_close & (test_counts > 0) & (train_group_counts >= MIN_TRAINING_GROUPS)))


def _get_group_strata(strata: Array, groups: Array) -> tuple[Array, Array]:
    """Return each row's group id, in order of first occurrence, and each group's rarest stratum."""
    _, first_rows, group_ids = np.unique(groups, return_index=True, return_inverse=True)
    group_ids = np.argsort(np.argsort(first_rows))[group_ids]
    rarest_last = np.argsort(-np.bincount(strata)[strata], kind="stable")
    group_strata = np.empty(len(first_rows), np.int64)
    group_strata[group_ids[rarest_last]] = strata[rarest_last]  # The last assignment wins.
    return group_ids, group_strata


def assign_folds(strata: Array, groups: Array, fold_count: int, seed: int) -> Array:
    """Return each row's fold. There are fewer than `fold_count` if a stratum has fewer groups."""
    stratum_count = int(strata.max()) + 1
    group_ids, group_strata = _get_group_strata(strata, groups)
    min_group_count = int(count_groups_per_class(strata, groups, stratum_count).min())
    fold_count = min(fold_count, min_group_count, int(np.bincount(group_strata).max()))
    assignment = np.zeros(len(strata), np.int64)
    if fold_count >= 2 and len(group_strata) <= min(len(strata) - 1, _MAX_BALANCED_GROUPS):
        row_cv = StratifiedGroupKFold(fold_count, shuffle=True, random_state=seed)
        for fold, (_, validation_rows) in enumerate(row_cv.split(strata, strata, group_ids)):
            assignment[validation_rows] = fold
    elif fold_count >= 2:
        group_cv = StratifiedKFold(fold_count, shuffle=True, random_state=seed)
        for fold, (_, validation_groups) in enumerate(group_cv.split(group_strata, group_strata)):
            assignment[np.isin(group_ids, validation_groups)] = fold
    folds, assignment = np.unique(assignment, return_inverse=True)
    if any(
        len(np.unique(strata[assignment != fold])) < stratum_count for fold in range(len(folds))
    ):
        raise InputError(
            "The groups cannot be split so that every fold trains on every class. "
            "Add groups that contain the minority classes, or set another seed."
        )
    return assignment


def get_stratified_order(strata: Array, seed: int) -> Array:
    """Return a permutation whose every prefix is a stratified sample with all strata."""
    return interleave_strata(strata, np.random.default_rng(seed).permutation(len(strata)))


def interleave_strata(strata: Array, order: Array) -> Array:
    """Interleave the strata in proportion to their sizes, keeping `order` within each."""
    by_stratum = order[np.argsort(strata[order], kind="stable")]
    sizes = np.bincount(strata)
    ranks = np.arange(len(strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    offsets = ranks - _MIN_ROWS_PER_STRATUM  # Negative for the rows that come first.
    sort_keys = np.where(offsets < 0, offsets, ranks / np.repeat(sizes, sizes))
    return by_stratum[np.argsort(sort_keys, kind="stable")]


def subsample(strata: Array, size: int, seed: int) -> Array:
    """Return at most `size` sorted row indices. A smaller sample is a subset of a larger one."""
    if size >= len(strata):
        return np.arange(len(strata))
    return np.sort(get_stratified_order(strata, seed)[:size])

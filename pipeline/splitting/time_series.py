"""Time-based splits: a model trains on earlier rows, and is evaluated on later ones."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from pipeline.splitting.pair_statistics import compute_chance_agreement
from pipeline.splitting.stratified import interleave_strata
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError

# The first fold also trains on this fraction of the rows after the last stratum's first occurrence,
# so that it has several rows of that stratum and can itself be split.
_WARM_UP_FRACTION = 0.2
_MIN_VALIDATION_FRACTION = 0.05  # Of the rows. With less, the cross-validation score is noise.
_MIN_MINORITY_RATIO = 0.2  # Of a validation period's minority fraction to the table's.
_MIN_BLOCKS = 200  # Fewer widen a confidence interval even if the rows are independent.


class InsufficientHistoryError(InputError):
    """Too few rows precede those that would be held out."""

    def __init__(self, stratum: int | None) -> None:
        super().__init__("In time order, the earlier rows do not contain every class.")
        self.stratum = stratum  # The one that first occurs too late, or None if no row is earlier.


@dataclass(frozen=True)
class TimeSeriesSplitter:
    """Expanding-window splits.

    Rows with equal timestamps stay together, and a group is used for training only after its last
    timestamp.
    """

    strata: Array
    groups: Array
    timestamps: Array
    target_bins: Array | None = None  # Of a numeric target, whose `strata` are constant here.

    def take(self, indices: Array) -> TimeSeriesSplitter:
        bins = None if self.target_bins is None else self.target_bins[indices]
        return TimeSeriesSplitter(
            self.strata[indices], self.groups[indices], self.timestamps[indices], bins
        )

    def split_test(
        self, declared_groups: Array, test_size: float, seed: int
    ) -> tuple[Array, Array]:
        """Hold out the latest rows, about the fraction `test_size`."""
        start = self._find_split_point(1 - test_size, self._split_points)
        train_indices = np.flatnonzero(self._group_end_times < start)
        if not len(train_indices):
            raise InsufficientHistoryError(None)
        absent_strata = np.setdiff1d(self.strata, self.strata[train_indices])
        if len(absent_strata):
            raise InsufficientHistoryError(int(absent_strata[0]))
        return train_indices, self._find_period(start, np.inf)

    def split_folds(self, fold_count: int, seed: int) -> list[tuple[Array, Array]]:
        """Return the folds. A period of nearly one class is merged, as a constant would win it."""
        first_start, *later_starts = self._get_fold_starts(fold_count)
        starts = [first_start]
        for start in later_starts:
            if self._is_mixed(starts[-1], start) and self._is_mixed(start, np.inf):
                starts.append(start)
        return [
            (np.flatnonzero(self._group_end_times < start), self._find_period(start, end))
            for start, end in pairwise([*starts, np.inf])
        ]

    def sample(self, indices: Array, size: int, seed: int) -> Array:
        """Sample in proportion to the rank in time, as recent rows best resemble future ones."""
        if size >= len(indices):
            return indices
        ranks = 1 + np.argsort(np.argsort(self.timestamps[indices], kind="stable"))
        order = np.argsort(np.random.default_rng(seed).exponential(1 / ranks))
        return indices[np.sort(interleave_strata(self.strata[indices], order)[:size])]

    def get_independent_units(self) -> Array:
        """Return the ids of time blocks at least as long as the target's autocorrelation time."""
        labels = self.strata if self.target_bins is None else self.target_bins
        row_count = len(labels)
        # The order among equal timestamps has no meaning, and may be by class.
        tie_breakers = np.random.default_rng(0).random(row_count)
        order = np.lexsort((tie_breakers, self.timestamps))
        change_count = int(np.count_nonzero(np.diff(labels[order])))
        expected_count = (row_count - 1) * (1 - compute_chance_agreement(labels))
        # In rows, under a Markov chain model.
        autocorrelation_time = 2 * expected_count / max(change_count, 1) - 1
        length = max(1, min(np.sqrt(row_count), row_count / _MIN_BLOCKS), autocorrelation_time)
        blocks = np.empty(row_count, np.int64)
        blocks[order] = np.arange(row_count) // round(length)
        _, first_rows, group_ids = np.unique(self.groups, return_index=True, return_inverse=True)
        return blocks[first_rows][group_ids]

    def _get_fold_starts(self, fold_count: int) -> list[float]:
        first_times = np.full(self.strata.max() + 1, np.inf)
        np.minimum.at(first_times, self.strata, self._group_end_times)
        remaining_fraction = float(np.mean(self.timestamps > first_times.max()))
        if remaining_fraction < _MIN_VALIDATION_FRACTION:
            has_late_stratum = first_times.max() > first_times.min()
            raise InsufficientHistoryError(int(first_times.argmax()) if has_late_stratum else None)
        candidates = self._split_points[self._split_points > first_times.max()]
        first_fraction = max(1 / (fold_count + 1), 1 - remaining_fraction * (1 - _WARM_UP_FRACTION))
        fractions = np.linspace(first_fraction, 1, fold_count, endpoint=False)
        return sorted({self._find_split_point(fraction, candidates) for fraction in fractions})

    def _is_mixed(self, start: float, end: float) -> bool:
        """Return whether a period has enough minority rows to be evaluated on."""
        minority_fraction = _compute_minority_fraction(self.strata[self._find_period(start, end)])
        return minority_fraction >= _MIN_MINORITY_RATIO * _compute_minority_fraction(self.strata)

    def _find_period(self, start: float, end: float) -> Array:
        return np.flatnonzero((start <= self.timestamps) & (self.timestamps < end))

    def _find_split_point(self, fraction: float, candidates: Array) -> float:
        """Return the timestamp in `candidates` that most nearly `fraction` of the rows precede."""
        if not len(candidates):
            raise InsufficientHistoryError(None)
        fractions = np.searchsorted(self._sorted_timestamps, candidates) / len(self.timestamps)
        return float(candidates[np.abs(fractions - fraction).argmin()])

    @cached_property
    def _sorted_timestamps(self) -> Array:
        return np.sort(self.timestamps)

    @cached_property
    def _split_points(self) -> Array:
        """The distinct timestamps that have earlier rows."""
        return np.unique(self._sorted_timestamps)[1:]

    @cached_property
    def _group_end_times(self) -> Array:
        """The last timestamp of each row's group."""
        end_times = np.full(self.groups.max() + 1, -np.inf)
        np.maximum.at(end_times, self.groups, self.timestamps)
        return end_times[self.groups]


def _compute_minority_fraction(strata: Array) -> float:
    return 1 - np.bincount(strata).max() / len(strata)

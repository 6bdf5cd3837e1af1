"""The runtime cost of a regularization path, in operations of about a nanosecond.

`python -m experiments.cost_model` refits the exact solver's constants.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.cross_validation.hyperparameters import CategoricalParams
from pipeline.kernels.blocks import estimate_kernel_work
from pipeline.svm.nystroem import LANDMARK_COUNT
from pipeline.svm.options import MAX_CACHED_ROWS
from pipeline.utils.arrays import Matrix

# The exact solver.
_SMO_WORK_PER_ROW_PAIR = 3.0
_COMPUTED_KERNEL_FRACTION = 0.7  # Of the kernel matrix's entries.
# Beyond the cache, entries are recomputed: the cost grows by 1 for this much work per entry.
_ENTRY_WORK_PER_RECOMPUTATION = 6.0
_MAX_CACHE_MISS_FACTOR = 5.0
# Newton's method.
_NEWTON_STEP_COUNT = 25
_FACTORIZATION_WORK = 0.02  # Per step, times feature_count**3.
_HESSIAN_WORK = 0.04  # Per row, times feature_count**2.
_STEP_WORK = 50  # Per row and step, plus one operation per feature.
_FEATURE_MAP_WORK = 0.03  # Per row, times landmark_count**2.
_MAX_FACTORIZED_FEATURES = 2048  # Wider or sparse data uses conjugate gradients.
_CONJUGATE_GRADIENT_WORK = 1500  # Per stored value.


@dataclass(frozen=True)
class MeasuredCost:
    """The work that a path took on `row_count` rows."""

    row_count: int
    work: float


@dataclass(frozen=True)
class CostModel:
    """The cost of one configuration, on data of which `X` is a small sample."""

    categorical: CategoricalParams
    X: Matrix
    class_count: int

    @property
    def entry_work(self) -> float:
        """The work of one kernel evaluation."""
        return estimate_kernel_work(self.X, self.categorical.kernel)

    def estimate_row_count(self, work: float) -> float:
        """Estimate the row count at which a path takes `work`, without a measurement."""
        if not self._is_exact:
            return self._estimate_newton_row_count(work)
        pair_work = _SMO_WORK_PER_ROW_PAIR + _COMPUTED_KERNEL_FRACTION * self.entry_work
        return float(np.sqrt(work / pair_work))

    def extrapolate_work(self, measured: MeasuredCost, row_count: float) -> float:
        """Estimate the work of the measured path on `row_count` rows."""
        work = measured.work * (row_count / measured.row_count) ** self._exponent
        return work * self._get_cache_miss_factor(measured) if row_count > MAX_CACHED_ROWS else work

    def extrapolate_row_count(self, measured: MeasuredCost, work: float) -> float:
        """Invert `extrapolate_work`."""
        cached, uncached = (
            measured.row_count * (work / factor / measured.work) ** (1 / self._exponent)
            for factor in (1, self._get_cache_miss_factor(measured))
        )
        return max(min(cached, MAX_CACHED_ROWS), uncached)

    @property
    def _is_exact(self) -> bool:
        return self.categorical.solver == "exact"

    @property
    def _exponent(self) -> float:
        """The work is proportional to `row_count**exponent`."""
        return 2.0 if self._is_exact else 1.0

    def _get_cache_miss_factor(self, measured: MeasuredCost) -> float:
        """Return the factor by which the cost grows once the kernel matrix exceeds the cache."""
        if not self._is_exact or measured.row_count > MAX_CACHED_ROWS:
            return 1.0
        return min(_MAX_CACHE_MISS_FACTOR, 1 + self.entry_work / _ENTRY_WORK_PER_RECOMPUTATION)

    def _estimate_newton_row_count(self, work: float) -> float:
        is_nystroem = self.categorical.solver == "nystroem"
        feature_count = LANDMARK_COUNT if is_nystroem else self.X.shape[1]
        problems_per_row = self.class_count - 1
        is_dense = isinstance(self.X, np.ndarray)
        if not is_nystroem and (feature_count > _MAX_FACTORIZED_FEATURES or not is_dense):
            values_per_row = 1 + self.X.size / self.X.shape[0]
            return work / (problems_per_row * _CONJUGATE_GRADIENT_WORK * values_per_row)
        problem_count = self.class_count * problems_per_row / 2
        fixed_work = problem_count * _NEWTON_STEP_COUNT * _FACTORIZATION_WORK * feature_count**3
        step_work = _NEWTON_STEP_COUNT * (feature_count + _STEP_WORK)
        row_work = problems_per_row * (_HESSIAN_WORK * feature_count**2 + step_work)
        if is_nystroem:
            row_work += feature_count * (self.entry_work + _FEATURE_MAP_WORK * feature_count)
        return max(0.0, work - fixed_work) / row_work

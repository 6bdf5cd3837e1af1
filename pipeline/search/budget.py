"""Compute budgets, and the sample sizes that they afford.

Work is an operation count, not a duration, so results do not depend on the machine.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.cross_validation.fold_data import FoldData
from pipeline.cross_validation.hyperparameters import CategoricalParams, Fidelity
from pipeline.search.cost_model import CostModel, MeasuredCost
from pipeline.search.trials import Trial

# Operations at tune.effort=1. A billion take about a second on one core.
GUIDED_SEARCH_WORK = 12e9
EXPLICIT_SEARCH_WORK = 400e9  # For a grid or a sampler that the user chose.
FIDELITY_STEP_WORK = 25e9  # For each step of the multi-fidelity search.
SOLVER_WORK = 25e9  # For each approximate solver.
FINAL_FIT_WORK = 70e9
EXTENDED_FINAL_FIT_WORK = 450e9  # If more rows still improve the score. 2 minutes on two cores.
ANALYSIS_WORK = 8e9  # For a learning curve or a comparison.

NEAR_FULL_FRACTION = 1 / 1.3  # A larger subsample saves too little work, so all rows are used.
_MIN_ROW_COUNT = 1000  # A smaller subsample is unrepresentative, and this one is cheap.
_MIN_ROWS_PER_STRATUM = 20
# With an expensive kernel, unlimited validation would cost more than fitting.
_VALIDATION_WORK_PER_SUPPORT_VECTOR = 2e5
_VALIDATION_ROW_RANGE = (5000, 20_000)
_FULL_FIT_VALIDATION_FACTOR = 3  # A fit on all rows gets this many times the validation rows.
_COST_SAMPLE_SIZE = 100
# An intermediate fidelity needs only enough folds for a standard error of about 0.005, and for a
# standard deviation across folds.
_INTERMEDIATE_VALIDATION_ROWS = 5000
_MIN_INTERMEDIATE_FOLDS = 3


@dataclass(frozen=True)
class ComputeBudget:
    """Converts work to row counts. Every `work` argument is multiplied by `effort`."""

    fold_data: FoldData
    effort: float
    _cost_models: dict[CategoricalParams, CostModel] = field(
        default_factory=dict, init=False, repr=False
    )

    def is_subsample(self, fidelity: Fidelity) -> bool:
        return fidelity.train_row_count < self.fold_data.full_fidelity.train_row_count

    def get_fidelity(self, categorical: CategoricalParams, row_count: float) -> Fidelity:
        """Return a fidelity of all folds with about `row_count` training rows in each."""
        full = self.fold_data.full_fidelity
        row_count = max(
            row_count, _MIN_ROW_COUNT, _MIN_ROWS_PER_STRATUM * self.fold_data.stratum_count
        )
        affordable = (
            _VALIDATION_WORK_PER_SUPPORT_VECTOR / self._get_cost_model(categorical).entry_work
        )
        max_validation_rows = _round_row_count(np.clip(affordable, *_VALIDATION_ROW_RANGE))
        if row_count > NEAR_FULL_FRACTION * full.train_row_count:
            train_row_count = full.train_row_count
            max_validation_rows *= _FULL_FIT_VALIDATION_FACTOR
        else:
            train_row_count = _round_row_count(row_count)
            max_validation_rows = min(max_validation_rows, train_row_count)
        validation_row_count = min(full.validation_row_count, max_validation_rows)
        return Fidelity(train_row_count, validation_row_count, full.fold_count)

    def reduce_folds(self, fidelity: Fidelity) -> Fidelity:
        """Drop the folds that a subsample does not need. Imbalanced classes need more folds."""
        if not self.is_subsample(fidelity):
            return fidelity
        stratum_counts = np.bincount(self.fold_data.target.strata)
        stratum_counts = stratum_counts[stratum_counts > 0]
        efficiency = 1 / (stratum_counts.mean() * np.mean(1 / stratum_counts))  # 1 if balanced.
        required = math.ceil(
            _INTERMEDIATE_VALIDATION_ROWS / (efficiency * fidelity.validation_row_count)
        )
        fold_count = min(fidelity.fold_count, max(required, _MIN_INTERMEDIATE_FOLDS))
        return replace(fidelity, fold_count=fold_count)

    def estimate_affordable_rows(self, categorical: CategoricalParams, work: float) -> float:
        """Estimate the row count at which one path takes `work`, without a measurement."""
        return self._get_cost_model(categorical).estimate_row_count(self.effort * work)

    def get_affordable_rows(self, trial: Trial, work: float) -> int:
        """Return the row count at which the trial's path would take `work`."""
        model = self._get_cost_model(trial.categorical)
        return _round_row_count(model.extrapolate_row_count(_get_cost(trial), self.effort * work))

    def estimate_work(self, trial: Trial, row_count: float) -> float:
        """Estimate the work of the trial's path on `row_count` rows of one fold."""
        return self._get_cost_model(trial.categorical).extrapolate_work(_get_cost(trial), row_count)

    def count_affordable_paths(self, trial: Trial, row_count: float, work: float) -> float:
        """Return how many paths like the trial's, on `row_count` rows, fit within `work`."""
        return self.effort * work / self.estimate_work(trial, row_count)

    def _get_cost_model(self, categorical: CategoricalParams) -> CostModel:
        if categorical not in self._cost_models:
            X = self.fold_data.sample_features(categorical.scaling, _COST_SAMPLE_SIZE)
            self._cost_models[categorical] = CostModel(categorical, X, self.fold_data.stratum_count)
        return self._cost_models[categorical]


def _get_cost(trial: Trial) -> MeasuredCost:
    return MeasuredCost(trial.fidelity.train_row_count, trial.cv_result.work)


def _round_row_count(row_count: float) -> int:
    """Round to two significant digits, so that rounding error in the work changes no result."""
    return int(float(f"{row_count:.2g}"))

"""The best trial, and the means to cross-validate other configurations on the same folds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.config.schema import Settings
from pipeline.cross_validation.executor import CVExecutor
from pipeline.cross_validation.fold_job import DetailLevel
from pipeline.cross_validation.hyperparameters import Fidelity, PathRequest
from pipeline.cross_validation.results import CVResult
from pipeline.data.schema import Schema
from pipeline.preprocessing.fold_preprocessors import fit_preprocessors
from pipeline.search.budget import ComputeBudget
from pipeline.search.training_context import TrainingContext
from pipeline.search.trial_storage import TrialStorage
from pipeline.search.trials import BestTrial
from pipeline.search.tuning import run_search
from pipeline.splitting.training_set import SYNTHETIC_ROW, TrainingSet
from pipeline.utils.arrays import Array


@dataclass
class EvaluationContext:
    """The inputs of every analysis that fits further models."""

    training_context: TrainingContext
    executor: CVExecutor
    best: BestTrial
    _cv_results: dict[PathRequest, CVResult] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.settings = self.training_context.settings
        self.training = self.training_context.training
        self.classes = self.training_context.schema.classes
        self.metric = self.settings.metric
        self.params = self.best.request.params
        self.fidelity = self.best.request.fidelity
        self.fold_data = self.executor.shared.fold_data
        self.budget = ComputeBudget(self.fold_data, self.settings.tune.effort)
        self.task = self.executor.shared.task
        self.objective = self.task.threshold_objective
        self.trial = self.best.trial
        self.out_of_fold = self.trial.cv_result.out_of_fold
        # The durations are unknown if DVC restored the tune stage, and the analyses report them.
        if not math.isnan(self.out_of_fold.folds[0].fit_seconds):
            self._cv_results[self.best.request] = self.trial.cv_result

    @property
    def out_of_fold_groups(self) -> Array:
        """The independent unit (group or time block) of each out-of-fold row."""
        indices = self.out_of_fold.indices
        own_groups = -1 - np.arange(len(indices))  # Each validation-only row is a unit.
        return np.where(
            indices == SYNTHETIC_ROW, own_groups, self.training.interval_groups[indices]
        )

    @property
    def misclassification_costs(self) -> Array | None:
        return self.objective.misclassification_costs if self.objective else None

    def cross_validate(
        self,
        step_name: str,
        requests: Sequence[PathRequest],
        detail: DetailLevel = DetailLevel.LABELS,
    ) -> list[CVResult]:
        """Return each request's result at its own C. Results are cached by request."""
        pending = [
            request for request in dict.fromkeys(requests) if request not in self._cv_results
        ]
        paths = self.executor.cross_validate(step_name, pending, detail)
        for request, path in zip(pending, paths, strict=True):
            self._cv_results[request] = path[request.step]
        return [self._cv_results[request] for request in requests]

    def get_fidelity(self, train_row_count: float) -> Fidelity:
        """Return the best trial's fidelity, with about `train_row_count` training rows."""
        fidelity = self.budget.get_fidelity(self.params.categorical, train_row_count)
        return replace(self.fidelity, train_row_count=fidelity.train_row_count)


def tune_training_set(
    settings: Settings, schema: Schema, training: TrainingSet
) -> EvaluationContext:
    """Do the work of the scale and tune stages in memory, on this process's threads."""
    preprocessors = fit_preprocessors(settings, schema, training)
    context = TrainingContext(settings, schema, training, preprocessors)
    executor = context.make_local_executor()
    search_result = run_search(context.search_config, executor, TrialStorage())
    return EvaluationContext(context, executor, search_result.cross_validate_best(executor))

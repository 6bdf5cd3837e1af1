"""Evaluation of proposed hyperparameters, and the context that all strategies share."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import starmap

from pipeline.cross_validation.executor import CVExecutor
from pipeline.cross_validation.fold_job import DetailLevel
from pipeline.cross_validation.hyperparameters import (
    CategoricalParams,
    Fidelity,
    Hyperparameters,
    PathRequest,
)
from pipeline.cross_validation.results import CVResult
from pipeline.search.budget import ComputeBudget
from pipeline.search.search_space import GridPoint, SearchConfig, SearchSpace
from pipeline.search.trial_storage import TrialStorage
from pipeline.search.trials import Trial, TrialSelector


@dataclass
class TrialRunner:
    """Cross-validates batches of hyperparameters, and keeps every trial."""

    config: SearchConfig
    space: SearchSpace
    executor: CVExecutor
    storage: TrialStorage
    _trials: dict[tuple[Hyperparameters, Fidelity], Trial] = field(default_factory=dict)

    @property
    def trials(self) -> list[Trial]:
        return list(self._trials.values())

    def get_trials(
        self, fidelity: Fidelity, categorical: CategoricalParams | None = None
    ) -> list[Trial]:
        """Return the trials at `fidelity`, of one configuration or of all."""
        trials = (trial for trial in self._trials.values() if trial.fidelity == fidelity)
        return [trial for trial in trials if categorical in (None, trial.categorical)]

    def run(self, candidates: Iterable[Hyperparameters], fidelity: Fidelity) -> list[Trial]:
        """Return one trial for each candidate, reusing earlier trials at `fidelity`."""
        candidates = list(candidates)
        untried = (params for params in candidates if (params, fidelity) not in self._trials)
        requests = _group_into_paths(untried, fidelity)
        stored = {request: self.storage.load(request) for request in requests}
        # Like scikit-learn's searches, the strategies other than `guided` use the score alone.
        is_guided = self.config.strategy == "guided"
        computed = self.executor.cross_validate(
            f"on {fidelity.train_row_count:,} rows",
            [request for request in requests if stored[request] is None],
            DetailLevel.RANKING if is_guided else DetailLevel.SCORE,
        )
        for request in requests:
            self._add_trials(request, stored[request] or next(computed))
        next(computed, None)  # Exhausting the generator releases the workers.
        return [self._trials[params, fidelity] for params in candidates]

    def _add_trials(self, request: PathRequest, results: list[CVResult]) -> None:
        trials = []
        for params, result in zip(request.path_params, results, strict=True):
            trial = Trial(
                len(self._trials),
                replace(request, params=params),
                result,
                self.space.to_grid_point(params),
                self.config.greater_is_better,
            )
            self._trials[params, request.fidelity] = trial
            trials.append(trial)
        self.storage.record(request, trials)
        self.executor.progress.report_trials(
            [trial.to_row(self.config.classes) | {"sign": trial.sign} for trial in trials]
        )


def _group_into_paths(
    candidates: Iterable[Hyperparameters], fidelity: Fidelity
) -> list[PathRequest]:
    """Group candidates that differ only in C. The largest gamma is slowest, so it comes first."""
    C_values: dict[Hyperparameters, set[float]] = defaultdict(set)
    for params in candidates:
        C_values[replace(params, C=0.0)].add(params.C)
    return [
        PathRequest(replace(params, C=max(values)), tuple(sorted(values)), fidelity)
        for params, values in sorted(C_values.items(), key=lambda item: -(item[0].gamma or 0))
    ]


@dataclass(frozen=True)
class SearchContext:
    """What a strategy needs to propose candidates and compare their trials."""

    config: SearchConfig
    space: SearchSpace
    runner: TrialRunner
    selector: TrialSelector
    budget: ComputeBudget

    @classmethod
    def create(
        cls, config: SearchConfig, executor: CVExecutor, storage: TrialStorage
    ) -> SearchContext:
        fold_data = executor.shared.fold_data
        space = SearchSpace(config.options, fold_data)
        runner = TrialRunner(config, space, executor, storage)
        budget = ComputeBudget(fold_data, config.effort)
        return cls(config, space, runner, TrialSelector(config, space), budget)

    def run_points(
        self, points: Iterable[tuple[CategoricalParams, GridPoint]], fidelity: Fidelity
    ) -> list[Trial]:
        """Run one batch of trials, given as pairs of a configuration and a grid point."""
        return self.runner.run(starmap(self.space.to_params, points), fidelity)

    def get_best_trial(
        self, fidelity: Fidelity, categorical: CategoricalParams | None = None
    ) -> Trial:
        """Return the best trial at `fidelity`, of one configuration or of all."""
        return self.selector.get_best(self.runner.get_trials(fidelity, categorical))

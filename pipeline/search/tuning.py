"""A complete search, from the initial candidates to the size of the final fit."""

from dataclasses import dataclass, replace

from pipeline.cross_validation.executor import CVExecutor
from pipeline.cross_validation.fold_job import DetailLevel
from pipeline.cross_validation.hyperparameters import Fidelity
from pipeline.search.adaptive_grid import AdaptiveGridSearch
from pipeline.search.budget import (
    EXPLICIT_SEARCH_WORK,
    EXTENDED_FINAL_FIT_WORK,
    FINAL_FIT_WORK,
    GUIDED_SEARCH_WORK,
    NEAR_FULL_FRACTION,
    ComputeBudget,
)
from pipeline.search.multi_fidelity import MultiFidelitySearch
from pipeline.search.samplers import DEFAULT_TRIAL_COUNT, build_grid, run_sampler
from pipeline.search.search_space import SearchConfig
from pipeline.search.solver_selection import compare_solvers, compare_with_linear_solver
from pipeline.search.trial_runner import SearchContext
from pipeline.search.trial_storage import TrialStorage
from pipeline.search.trials import BestTrial, Trial

_GUIDED_PATH_COUNT = 25  # The typical number of paths in a guided search.
_MIN_SCORE_GAIN = 0.01  # For about three times the rows, to justify an extended final fit.


@dataclass(frozen=True)
class SearchResult:
    trials: list[Trial]
    solver_trials: list[Trial]  # The selected trial of each solver, best first.
    final_row_count: int

    @property
    def best_trial(self) -> Trial:
        return self.solver_trials[0]

    def cross_validate_best(self, executor: CVExecutor) -> BestTrial:
        """Repeat the best trial, with an identical score, to get its out-of-fold predictions."""
        request = self.best_trial.request
        (path,) = executor.cross_validate(
            "out-of-fold predictions", [request], DetailLevel.PREDICTIONS
        )
        return BestTrial(
            replace(self.best_trial, cv_result=path[request.step]), self.final_row_count
        )


def run_search(config: SearchConfig, executor: CVExecutor, storage: TrialStorage) -> SearchResult:
    """Search on as many rows as the budget affords, then promote the best trial to more rows."""
    search = SearchContext.create(config, executor, storage)
    initial = search.selector.select(_run_initial_search(search))
    selected = MultiFidelitySearch(search).run(initial)
    if config.strategy == "guided" and selected[-1].categorical != initial.categorical:
        AdaptiveGridSearch(search, initial.fidelity).fill_grid(selected[-1].categorical)
    final_work = EXTENDED_FINAL_FIT_WORK if _is_improving(selected, config) else FINAL_FIT_WORK
    solver_trials = _rank_solvers(search, selected[-1], final_work)
    final_row_count = _get_final_row_count(search.budget, solver_trials[0], final_work)
    return SearchResult(search.runner.trials, solver_trials, final_row_count)


def _run_initial_search(search: SearchContext) -> list[Trial]:
    """Run the configured strategy, and return the trials to select from."""
    if search.config.strategy == "guided":
        fidelity = _get_initial_fidelity(search, GUIDED_SEARCH_WORK / _GUIDED_PATH_COUNT)
        trials = AdaptiveGridSearch(search, search.budget.reduce_folds(fidelity)).run()
        if search.config.select == "best":
            return trials
    elif search.config.strategy == "grid":
        grid = build_grid(search)
        path_count = len({(params.categorical, params.gamma) for params in grid})
        search.runner.run(grid, _get_initial_fidelity(search, EXPLICIT_SEARCH_WORK / path_count))
    else:
        # Independent of `config.trials`: to resume a shorter search, the rows must be the same.
        path_work = EXPLICIT_SEARCH_WORK / DEFAULT_TRIAL_COUNT
        run_sampler(search, _get_initial_fidelity(search, path_work))
    return search.runner.trials


def _get_initial_fidelity(search: SearchContext, path_work: float) -> Fidelity:
    """Return the fidelity at which one path, summed over all folds, takes `path_work`."""
    budget, default = search.budget, search.space.default
    fold_work = path_work / budget.fold_data.full_fidelity.fold_count
    return budget.get_fidelity(default, budget.estimate_affordable_rows(default, fold_work))


def _is_improving(selected: list[Trial], config: SearchConfig) -> bool:
    """Return whether the last increase in rows improved the score enough to justify more."""
    if len(selected) < 2:
        return False
    previous, last = selected[-2:]
    min_gain = _MIN_SCORE_GAIN * (1 if config.is_score_bounded else abs(previous.score))
    return last.signed_score - previous.signed_score > max(min_gain, last.standard_error)


def _rank_solvers(search: SearchContext, exact: Trial, final_work: float) -> list[Trial]:
    """Return the selected trial of each applicable solver, best first."""
    if search.config.compare_solvers and search.budget.is_subsample(exact.fidelity):
        if _get_final_row_count(search.budget, exact, final_work) < len(search.budget.fold_data):
            return compare_solvers(search, exact)
        if "linear" in search.config.options["kernel"]:
            return compare_with_linear_solver(search, exact)
    return [exact]


def _get_final_row_count(budget: ComputeBudget, best: Trial, work: float) -> int:
    total = len(budget.fold_data)
    affordable = max(best.fidelity.train_row_count, budget.get_affordable_rows(best, work))
    needs_subsample = (
        budget.is_subsample(best.fidelity) and affordable <= NEAR_FULL_FRACTION * total
    )
    return affordable if needs_subsample else total

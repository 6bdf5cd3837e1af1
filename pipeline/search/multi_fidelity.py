"""Multi-fidelity search for large data: the best trials are repeated on growing subsamples."""

from dataclasses import dataclass, replace

from pipeline.cross_validation.hyperparameters import CategoricalParams, Fidelity
from pipeline.search.adaptive_grid import GRID_STEP, expand_grids, get_neighbors
from pipeline.search.budget import FIDELITY_STEP_WORK
from pipeline.search.search_space import (
    GridPoint,
    get_default_categorical_params,
    get_untuned_params,
)
from pipeline.search.trial_runner import SearchContext
from pipeline.search.trials import Trial

_GROWTH_FACTOR = 3  # Of the row count at each step. The best gamma then about doubles.
_MIN_GROWTH_FACTOR = 1.5  # A smaller step gives no new information.
_LARGE_GROWTH_FACTOR = 2.5  # After a smaller step, the optimum is adjacent to the previous one.
_PATHS_PER_FOLD = 6  # A step gets another fold only if it can afford this many paths on each.
_MIN_PATH_COUNT = 3  # A step gets only as many rows as leave the budget for this many paths.
_MAX_DEFICIT = 2  # Standard errors behind the best trial, within which another is promoted.
_MIN_GAIN = 0.5  # In standard errors. A smaller gain does not justify an expensive fit.
_NARROW_KERNEL_POINT = GridPoint(2, 1)  # Detects fine structure that a small subsample hides.


@dataclass(frozen=True)
class MultiFidelitySearch:
    """Promotes trials to more rows. Under `guided`, the hyperparameters may change at each step."""

    search: SearchContext

    def run(self, initial: Trial) -> list[Trial]:
        """Return the selected trial of each fidelity, starting with `initial`."""
        search = self.search
        selected = [initial]
        while fidelity := self._get_next_fidelity(selected[-1]):
            if self._is_adaptive:
                self._search_neighborhood(selected[-1], fidelity)
            else:
                search.runner.run([selected[-1].params], fidelity)
            if not search.get_best_trial(fidelity).is_complete:
                break
            selected.append(search.selector.select(search.runner.get_trials(fidelity)))
        if self._is_adaptive and len(selected) > 1:
            selected[-1] = self._compare_with_untuned(selected[-1])
        return selected

    @property
    def _is_adaptive(self) -> bool:
        return self.search.config.strategy == "guided"

    def _get_next_fidelity(self, best: Trial) -> Fidelity | None:
        budget = self.search.budget
        fidelity = self._get_larger_fidelity(best, best.fidelity)
        if fidelity is None:
            return None
        path_count = budget.count_affordable_paths(
            best, fidelity.train_row_count, FIDELITY_STEP_WORK
        )
        fold_count = max(1, min(int(path_count / _PATHS_PER_FOLD), fidelity.fold_count))
        fidelity = replace(fidelity, fold_count=fold_count)
        is_last = self._get_larger_fidelity(best, fidelity) is None
        return fidelity if is_last else budget.reduce_folds(fidelity)

    def _get_larger_fidelity(self, best: Trial, fidelity: Fidelity) -> Fidelity | None:
        """Return the fidelity after `fidelity`, or None if fits like `best` cannot afford one."""
        budget = self.search.budget
        if not budget.is_subsample(fidelity):
            return None
        path_work = FIDELITY_STEP_WORK / (_MIN_PATH_COUNT if self._is_adaptive else 1)
        row_count = min(
            _GROWTH_FACTOR * fidelity.train_row_count, budget.get_affordable_rows(best, path_work)
        )
        larger = budget.get_fidelity(best.categorical, row_count)
        is_small_step = larger.train_row_count < _MIN_GROWTH_FACTOR * fidelity.train_row_count
        return None if is_small_step and budget.is_subsample(larger) else larger

    def _search_neighborhood(self, best: Trial, fidelity: Fidelity) -> None:
        search, row_count = self.search, fidelity.train_row_count
        path_count = search.budget.count_affordable_paths(best, row_count, FIDELITY_STEP_WORK)
        path_count /= fidelity.fold_count
        is_large_step = row_count >= _LARGE_GROWTH_FACTOR * best.fidelity.train_row_count
        paths = self._propose_paths(best, is_large_step)[: max(_MIN_PATH_COUNT, int(path_count))]
        search.run_points(
            [(categorical, point) for categorical, path in paths for point in path], fidelity
        )
        categorical = search.get_best_trial(fidelity).categorical
        max_rounds = 2 if is_large_step and path_count >= _PATHS_PER_FOLD else 1
        expand_grids(search, [categorical], fidelity, max_rounds, _MIN_GAIN, gamma_step=1)

    def _propose_paths(
        self, best: Trial, is_large_step: bool
    ) -> list[tuple[CategoricalParams, list[GridPoint]]]:
        """Return the regularization paths to run on more rows, in order of priority."""
        ranking = self._rank_configurations(best.fidelity)
        nonlinear = next((trial for trial in ranking if trial.categorical.has_gamma), None)
        runner_up = next(
            (trial for trial in ranking if trial.categorical != best.categorical), None
        )
        paths = [(best.categorical, get_neighbors(best.grid_point))]
        if nonlinear and (narrow := self._find_narrower_trial(nonlinear)):
            paths.append((narrow.categorical, get_neighbors(narrow.grid_point)))
        if nonlinear and is_large_step:
            points = get_neighbors(_NARROW_KERNEL_POINT)
            if nonlinear.grid_point.log_gamma >= 0:
                points = get_neighbors(nonlinear.grid_point, GRID_STEP)
            paths.append((nonlinear.categorical, points))
        if runner_up and runner_up.is_competitive(best, _MAX_DEFICIT):
            paths.append((runner_up.categorical, get_neighbors(runner_up.grid_point)))
        if nonlinear:
            paths.append((nonlinear.categorical, get_neighbors(nonlinear.grid_point, 1)))
        return paths

    def _find_narrower_trial(self, best: Trial) -> Trial | None:
        """Return the best competitive trial of much larger gamma, which gains more from rows."""
        min_log_gamma = best.grid_point.log_gamma + 2 * GRID_STEP
        trials = [
            trial
            for trial in self.search.runner.get_trials(best.fidelity, best.categorical)
            if trial.is_complete
            and trial.is_competitive(best, _MAX_DEFICIT)
            and trial.grid_point.log_gamma >= min_log_gamma
        ]
        return self.search.selector.get_best(trials) if trials else None

    def _rank_configurations(self, fidelity: Fidelity) -> list[Trial]:
        """Return the best trial of each configuration, best first."""
        configurations = dict.fromkeys(
            t.categorical for t in self.search.runner.get_trials(fidelity)
        )
        trials = [
            self.search.get_best_trial(fidelity, categorical) for categorical in configurations
        ]
        return sorted((t for t in trials if t.is_complete), key=lambda t: -t.selection_score)

    def _compare_with_untuned(self, best: Trial) -> Trial:
        """Ensure that a choice made on a subsample is not worse than scikit-learn's defaults."""
        search = self.search
        categorical = get_default_categorical_params(search.config, best.categorical.class_weight)
        categorical = replace(categorical, loss=best.categorical.loss)
        if categorical in search.space.configurations:
            params = get_untuned_params(categorical, search.budget.fold_data)
            search.runner.run([params], best.fidelity)
        return search.selector.select(search.runner.get_trials(best.fidelity))

"""The `guided` strategy: grids that expand toward the optimum, then TPE around the best point."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product, starmap

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from pipeline.cross_validation.hyperparameters import CategoricalParams, Fidelity
from pipeline.kernels.kernel import Kernel
from pipeline.preprocessing.candidates import LEARNED_SCALER
from pipeline.search.samplers import (
    SamplingSpace,
    create_study,
    get_objective_value,
    optimize_study,
)
from pipeline.search.search_space import GridPoint, SearchSpace
from pipeline.search.trial_runner import SearchContext
from pipeline.search.trials import Trial

GRID_STEP = 2  # In log2 units. Scores change slowly on a log scale.
# Log2 offsets from the center. Smooth signals need the corner of small gamma and large C.
_MIN_LOG_GAMMA, _MAX_LOG_GAMMA = -12, 16
_MIN_LOG_C, _MAX_LOG_C = -11, 17
_INELIGIBLE_SCORE = -math.inf

type _ScoreTable = dict[float, dict[float, float]]  # Signed scores by log_gamma, then by log_C.
_DEFAULT_TPE_TRIAL_COUNT = 12
# Log2 offsets from the center. The optimum of most tables lies in this grid.
_INITIAL_LOG_GAMMAS = (-2, 0, 2)
_INITIAL_LOG_C_VALUES = (-3, -1, 1, 3, 5)
_MAX_ROUNDS = 6  # Of expansion. Enough to reach the farthest corner of the search space.
# The gain, in standard errors, for which a grid expands. On a subsample it is larger, since more
# rows will move the optimum anyway.
_MIN_GAIN = 0.1
_MIN_SUBSAMPLE_GAIN = 0.5
# A configuration's grid expands if it is within this many standard errors of the best trial.
_MAX_DEFICIT = 1
_MAX_SCALER_DEFICIT = 2  # Another scaler moves the best gamma, so it may start further behind.
_MIN_HEATMAP_GAMMAS = 5
_PRIMARY_PARAMS = ("kernel", "scaler")  # All other options are varied at the best grid point.


def get_initial_configurations(space: SearchSpace) -> list[CategoricalParams]:
    """Return the default configuration and one per kernel, with metric learning if enabled."""
    configurations = [space.default]
    for kernel in space.options["kernel"]:
        categorical = replace(space.default, kernel=kernel)
        if LEARNED_SCALER in space.options["scaler"] and not Kernel(kernel).is_linear:
            categorical = replace(categorical, scaler=LEARNED_SCALER)
        configurations.append(categorical)
    return list(dict.fromkeys(configurations))


@dataclass(frozen=True)
class AdaptiveGridSearch:
    """Searches C and gamma for each kernel, then varies one categorical parameter at a time."""

    search: SearchContext
    fidelity: Fidelity

    def run(self) -> list[Trial]:
        """Run the search, and return the trials of the best configuration."""
        self._search_initial_grids()
        self._try_scalers()
        for name in self.search.space.options:
            if name in _PRIMARY_PARAMS:
                continue
            best = self._get_best()
            alternatives = self.search.space.get_alternatives(best.categorical, name)
            self._try_alternatives(best, alternatives, _MAX_DEFICIT)
        self._complete_best_grid()
        categorical = self._get_best().categorical
        self._refine_with_tpe(categorical)
        return self.search.runner.get_trials(self.fidelity, categorical)

    def fill_grid(self, categorical: CategoricalParams) -> None:
        """Run the missing points of a configuration's grid, which the heatmap shows."""
        if trials := self.search.runner.get_trials(self.fidelity, categorical):
            points = get_bounding_grid(trials, self._get_best(categorical), _MIN_HEATMAP_GAMMAS)
            self.search.run_points(product([categorical], points), self.fidelity)

    def _get_best(self, categorical: CategoricalParams | None = None) -> Trial:
        return self.search.get_best_trial(self.fidelity, categorical)

    def _is_competitive(self, categorical: CategoricalParams, standard_errors: float) -> bool:
        return self._get_best(categorical).is_competitive(self._get_best(), standard_errors)

    def _expand_grids(self, *configurations: CategoricalParams) -> None:
        is_subsample = self.search.budget.is_subsample(self.fidelity)
        min_gain = _MIN_SUBSAMPLE_GAIN if is_subsample else _MIN_GAIN
        expand_grids(self.search, configurations, self.fidelity, _MAX_ROUNDS, min_gain)

    def _search_initial_grids(self) -> None:
        """Optimize each kernel separately, since its initial scores do not predict its best."""
        configurations = get_initial_configurations(self.search.space)
        points = starmap(GridPoint, product(_INITIAL_LOG_GAMMAS, _INITIAL_LOG_C_VALUES))
        self.search.run_points(product(configurations, points), self.fidelity)
        self._expand_grids(
            *(categorical for categorical in configurations if categorical.has_gamma)
        )
        for categorical in configurations:
            if not categorical.has_gamma and self._is_competitive(categorical, _MAX_SCALER_DEFICIT):
                self._expand_grids(categorical)

    def _try_scalers(self) -> None:
        """Try the other unsupervised scalers, unless the default one is far behind."""
        space = self.search.space
        best = self.search.selector.get_best(
            [
                self._get_best(categorical)
                for categorical in get_initial_configurations(space)
                if categorical.scaler == space.default.scaler
            ]
        )
        if self._is_competitive(best.categorical, _MAX_SCALER_DEFICIT):
            alternatives = space.get_alternatives(best.categorical, "scaler")
            unsupervised = [other for other in alternatives if other.scaler != LEARNED_SCALER]
            self._try_alternatives(best, unsupervised, _MAX_SCALER_DEFICIT)

    def _try_alternatives(
        self, best: Trial, alternatives: list[CategoricalParams], max_deficit: float
    ) -> None:
        """Run `alternatives` at the grid point of `best`, and expand the competitive ones."""
        self.search.run_points(product(alternatives, get_neighbors(best.grid_point)), self.fidelity)
        for categorical in sorted(alternatives, key=lambda c: -self._get_best(c).signed_score):
            if self._is_competitive(categorical, max_deficit):
                self._expand_grids(categorical)

    def _complete_best_grid(self) -> None:
        """Fill the best configuration's grid, and expand it again if the best trial changes."""
        for _ in range(_MAX_ROUNDS):
            best = self._get_best()
            self.fill_grid(best.categorical)
            if self._get_best() is best:
                return
            self._expand_grids(best.categorical)
        self.fill_grid(self._get_best().categorical)

    def _refine_with_tpe(self, categorical: CategoricalParams) -> None:
        """Sample between the best point and its neighbors, with the grid's trials as history."""
        search = self.search
        trials = search.runner.get_trials(self.fidelity, categorical)
        center = self._get_best(categorical).grid_point
        # Integer steps of gamma let the trials of a batch share few regularization paths.
        steps = {"log_C": 0.5, "log_gamma": 1} if categorical.has_gamma else {"log_C": 0.5}
        ranges = {name: _get_range(name, center, trials, step) for name, step in steps.items()}
        distributions: dict[str, BaseDistribution] = dict(ranges)

        study = create_study("tpe", search.config.seed, startup_trial_count=1)
        for trial in trials:
            params = {name: getattr(trial.grid_point, name) for name in ranges}
            if all(ranges[name].low <= params[name] <= ranges[name].high for name in ranges):
                value = get_objective_value(trial)
                study.add_trial(
                    optuna.create_trial(params=params, distributions=distributions, value=value)
                )
        sampling_space = SamplingSpace(
            distributions,
            lambda sample: search.space.to_params(categorical, replace(center, **sample)),
        )
        trial_count = (
            _DEFAULT_TPE_TRIAL_COUNT if search.config.trials is None else search.config.trials
        )
        optimize_study(search, study, sampling_space, self.fidelity, trial_count)


def _get_range(name: str, center: GridPoint, trials: list[Trial], step: float) -> FloatDistribution:
    """Return one grid step around `center`, within the grid: beyond it the score did not gain."""
    values = [getattr(trial.grid_point, name) for trial in trials]
    low = max(getattr(center, name) - GRID_STEP, min(values))
    high = min(getattr(center, name) + GRID_STEP, max(values))
    return FloatDistribution(low, high, step=step)


def expand_grids(
    search: SearchContext,
    configurations: Sequence[CategoricalParams],
    fidelity: Fidelity,
    max_rounds: int,
    min_gain: float,
    gamma_step: int = GRID_STEP,
) -> None:
    """Extend each grid past its edges while the score gains over `min_gain` standard errors.

    Each round runs the new points of all grids in one batch, to use all cores.
    """
    for _ in range(max_rounds):
        points = [
            (categorical, point)
            for categorical in configurations
            for point in _propose_points(
                search, search.runner.get_trials(fidelity, categorical), min_gain, gamma_step
            )
        ]
        if not points:
            return
        search.run_points(points, fidelity)


def get_neighbors(point: GridPoint, gamma_shift: float = 0) -> list[GridPoint]:
    """Return three values of C, `gamma_shift` log2 units away. The best C falls as gamma rises."""
    middle = point.shift(gamma_shift, -GRID_STEP * int(gamma_shift / GRID_STEP))
    return [middle.shift(log_C=shift) for shift in (-GRID_STEP, 0, GRID_STEP)]


def get_bounding_grid(
    trials: Sequence[Trial], best: Trial, min_gamma_count: int
) -> list[GridPoint]:
    """Return the full grid that spans `trials`, padded around `best` to `min_gamma_count`."""
    log_C_values = _get_axis([trial.grid_point.log_C for trial in trials])
    log_gammas = _get_axis([trial.grid_point.log_gamma for trial in trials])
    center = best.grid_point.log_gamma
    while best.categorical.has_gamma and len(log_gammas) < min_gamma_count:
        if center - log_gammas[0] <= log_gammas[-1] - center:
            log_gammas.insert(0, log_gammas[0] - GRID_STEP)
        else:
            log_gammas.append(log_gammas[-1] + GRID_STEP)
    return list(starmap(GridPoint, product(log_gammas, log_C_values)))


def _get_axis(values: list[float]) -> list[float]:
    step_count = round((max(values) - min(values)) / GRID_STEP)
    return [min(values) + GRID_STEP * step for step in range(step_count + 1)]


def _propose_points(
    search: SearchContext, trials: list[Trial], min_gain: float, gamma_step: int
) -> list[GridPoint]:
    """Return the untried points beyond the grid's edges toward which the score improves."""
    top = search.selector.get_highest_scoring(trials)
    scores: _ScoreTable = defaultdict(dict)
    for trial in trials:
        is_degenerate = trial.cv_result.predicts_single_class > top.cv_result.predicts_single_class
        score = trial.signed_score if trial.is_complete and not is_degenerate else _INELIGIBLE_SCORE
        scores[trial.grid_point.log_gamma][trial.grid_point.log_C] = score
    tolerance = min_gain * top.standard_error
    points = _propose_larger_C(scores, top, tolerance) + _propose_smaller_C(scores, top, tolerance)
    if top.categorical.has_gamma:
        points += _propose_gammas(scores, top, tolerance, gamma_step)
    tried = {trial.grid_point for trial in trials}
    return [
        point
        for point in points
        if point not in tried
        and _MIN_LOG_GAMMA <= point.log_gamma <= _MAX_LOG_GAMMA
        and _MIN_LOG_C <= point.log_C <= _MAX_LOG_C
    ]


def _propose_larger_C(scores: _ScoreTable, top: Trial, tolerance: float) -> list[GridPoint]:
    """Extend each gamma whose last gain, repeated once, would reach the top score."""
    points = []
    for log_gamma, path_scores in scores.items():
        last_two = sorted(path_scores)[-2:]
        largest = last_two[-1]
        gain = path_scores[largest] - path_scores[last_two[0]]
        is_promising = gain > tolerance and path_scores[largest] + gain >= top.signed_score
        is_underfit = top.cv_result.predicts_single_class and log_gamma == top.grid_point.log_gamma
        if is_promising or is_underfit:
            points += [GridPoint(log_gamma, largest + steps * GRID_STEP) for steps in (1, 2)]
    return points


def _propose_smaller_C(scores: _ScoreTable, top: Trial, tolerance: float) -> list[GridPoint]:
    path_scores = scores[top.grid_point.log_gamma]
    first_two = sorted(path_scores)[:2]
    is_flat = top.is_complete and top.signed_score - path_scores[first_two[-1]] <= tolerance
    if top.grid_point.log_C != first_two[0] or is_flat:
        return []
    return [top.grid_point.shift(log_C=-steps * GRID_STEP) for steps in (1, 2)]


def _propose_gammas(
    scores: _ScoreTable, top: Trial, tolerance: float, step: int
) -> list[GridPoint]:
    top_gamma = top.grid_point.log_gamma
    other_scores = [max(path.values()) for gamma, path in scores.items() if gamma != top_gamma]
    if top.signed_score - max(other_scores, default=_INELIGIBLE_SCORE) <= tolerance:
        return []
    points = []
    if top_gamma == min(scores):
        points += get_neighbors(top.grid_point, -step)
    if top_gamma == max(scores):
        points += get_neighbors(top.grid_point, step)
    return points

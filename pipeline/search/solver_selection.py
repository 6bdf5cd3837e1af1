"""Comparison of the exact solver with the linear and Nystroem solvers on large data."""

from dataclasses import replace
from itertools import product, starmap

from pipeline.cross_validation.hyperparameters import CategoricalParams, Fidelity
from pipeline.metrics.classification import compute_nanmean
from pipeline.search.budget import SOLVER_WORK
from pipeline.search.search_space import GridPoint, get_default_categorical_params
from pipeline.search.trial_runner import SearchContext
from pipeline.search.trials import Trial

_MAX_FOLD_COUNT = 2  # More rows separate the solvers better than more folds do.
_MIN_ROW_COUNT = 5000  # A solver is skipped if it affords neither these nor the exact solver's.
# Log2 offsets from the center. The squared hinge loss needs a smaller C.
_LINEAR_LOG_C_VALUES = range(-11, 6, 2)
_NYSTROEM_LOG_C_VALUES = range(-1, 8, 2)
_NYSTROEM_GAMMA_SHIFTS = (-2, 0)  # From the exact model's gamma: few landmarks need a wide kernel.


def compare_solvers(search: SearchContext, exact: Trial) -> list[Trial]:
    """Return the selected trial of each solver on the same validation rows, best first."""
    fold_count = min(exact.fidelity.fold_count, _MAX_FOLD_COUNT)
    selected = [exact]
    for categorical, points in _get_approximate_grids(search, exact):
        path_work = SOLVER_WORK / fold_count / len({point.log_gamma for point in points})
        affordable = search.budget.estimate_affordable_rows(categorical, path_work)
        if affordable >= min(exact.fidelity.train_row_count, _MIN_ROW_COUNT):
            row_count = search.budget.get_fidelity(categorical, affordable).train_row_count
            fidelity = replace(exact.fidelity, train_row_count=row_count, fold_count=fold_count)
            selected += _run_grid(search, categorical, points, fidelity)
    return _rank_trials(selected, fold_count)


def compare_with_linear_solver(search: SearchContext, exact: Trial) -> list[Trial]:
    """Compare on the exact trial's subsample, where both solvers can afford a full final fit.

    The initial subsample is too small to show that the far cheaper linear model is as good.
    """
    fold_count = min(exact.fidelity.fold_count, _MAX_FOLD_COUNT)
    categorical, points = _get_approximate_grids(search, exact)[0]
    affordable = search.budget.estimate_affordable_rows(categorical, SOLVER_WORK / fold_count)
    if affordable < exact.fidelity.train_row_count:
        return [exact]
    linear = _run_grid(search, categorical, points, replace(exact.fidelity, fold_count=fold_count))
    return _rank_trials([exact, *linear], fold_count)


def _run_grid(
    search: SearchContext,
    categorical: CategoricalParams,
    points: list[GridPoint],
    fidelity: Fidelity,
) -> list[Trial]:
    """Return a list of the selected trial, which is empty if no trial converged."""
    trials = search.run_points(product([categorical], points), fidelity)
    return [search.selector.select(trials)] if any(t.is_complete for t in trials) else []


def _rank_trials(trials: list[Trial], fold_count: int) -> list[Trial]:
    def get_sort_key(trial: Trial) -> tuple[bool, float]:
        score = compute_nanmean(trial.cv_result.scores[:fold_count])
        return trial.cv_result.predicts_single_class, -trial.sign * score

    return sorted(trials, key=get_sort_key)


def _get_approximate_grids(
    search: SearchContext, exact: Trial
) -> list[tuple[CategoricalParams, list[GridPoint]]]:
    """Return the grid of the linear solver and, for a kernel with gamma, of the Nystroem solver."""
    categorical = exact.categorical
    scaler = categorical.scaler
    if categorical.scaling != scaler:  # A learned metric, which a linear model cannot use.
        scaler = get_default_categorical_params(search.config, categorical.class_weight).scaler
    linear = replace(categorical.with_kernel("linear"), scaler=scaler, solver="linear")
    grids = [(linear, [GridPoint(0, log_C) for log_C in _LINEAR_LOG_C_VALUES])]
    if categorical.has_gamma:
        log_gammas = [exact.grid_point.log_gamma + shift for shift in _NYSTROEM_GAMMA_SHIFTS]
        points = list(starmap(GridPoint, product(log_gammas, _NYSTROEM_LOG_C_VALUES)))
        grids.append((replace(categorical, solver="nystroem"), points))
    return grids

"""The trials of a search, arranged by C and gamma. A cell holds the trial at exactly its point."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.run import SplitSummary, TuningResult
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.metrics.registry import METRICS
from pipeline.report.formatting import format_score
from pipeline.utils.arrays import Array

# A task's trials have only some of these.
_CATEGORICAL_COLUMNS = [
    "scaler",
    "multiclass",
    "class_weight",
    "kernel",
    "degree",
    "coef0",
    "solver",
    "loss",
    "epsilon",
]
_FIDELITY_COLUMNS = ["rows", "validation_rows", "folds"]
_LOG2_STEP = 2  # Between the lines of the adaptive search's grid.
_LOG_DECIMALS = 6  # Logarithms that agree to this many decimals differ only by rounding.


@dataclass(frozen=True)
class TrialPoint:
    C: float
    gamma: float | None  # None for a linear kernel.
    row_count: int
    failed: bool
    score: float
    min_recall: float  # NaN without classes.
    support_fraction: float


@dataclass(frozen=True)
class LogAxis:
    """Ascending tick values, drawn one unit apart."""

    ticks: list[float]

    @property
    def is_evenly_spaced(self) -> bool:
        steps = np.diff(np.log2(self.ticks))
        return bool(np.allclose(steps, steps[:1], rtol=0.1))  # 1, 3, 10, 30 counts as even.

    def to_coordinate(self, value: float | None) -> float:
        """Return the distance of `value` from the first tick, in ticks; 0 if there are none."""
        if value is None or not self.ticks:
            return 0.0
        logs = np.log2(self.ticks)
        # A value can lie up to half a step outside the ticks.
        logs = np.concatenate([[logs[0] - _LOG2_STEP], logs, [logs[-1] + _LOG2_STEP]])
        coordinates = np.arange(len(logs)) - 1
        return round(float(np.interp(math.log2(value), logs, coordinates)), _LOG_DECIMALS)


@dataclass(frozen=True)
class BestScoreByKernel:
    """The best score of one kernel and scaler."""

    kernel: str
    scaler: str
    score: float
    row_count: int
    is_selected: bool


@dataclass(frozen=True)
class SearchHeatmapData:
    """The trials with the best trial's categorical hyperparameters, at one fidelity."""

    metric: str
    kernel: str
    scaler: str
    strategy: str | None  # The multiclass strategy, if there are several classes.
    row_count: int
    C_name: str  # As the user knows it.
    C_axis: LogAxis
    gamma_axis: LogAxis  # Without ticks for a linear kernel.
    cells: dict[tuple[int, int], TrialPoint]  # By coordinates. Empty for a sampled search.
    off_grid_trials: list[TrialPoint]
    other_trials: list[TrialPoint]  # Of a sampled search: this kernel, other hyperparameters.
    best_trial: TrialPoint  # As last scored, which may be on more rows.
    standard_error: float  # Of a score at the heatmap's fidelity.
    kernel_scores: list[BestScoreByKernel]  # The best first.
    is_selected: bool  # False for a `runner_up`.
    # A linear kernel has no gamma, so it is shown with the best nonlinear kernel's heatmap.
    runner_up: SearchHeatmapData | None = None

    @property
    def trials(self) -> list[TrialPoint]:
        return [*self.cells.values(), *self.off_grid_trials]

    @property
    def completed_trials(self) -> list[TrialPoint]:
        return [trial for trial in self.trials if not trial.failed]

    @property
    def sign(self) -> int:
        return METRICS[self.metric].sign

    def format_score(self, score: float) -> str:
        return format_score(score, self.metric)

    def to_coordinates(self, trial: TrialPoint) -> tuple[float, float]:
        return self.C_axis.to_coordinate(trial.C), self.gamma_axis.to_coordinate(trial.gamma)


def load_search_heatmap(run: RunDirectory) -> SearchHeatmapData:
    return build_search_heatmap(
        run.read_table(Artifact.TRIALS),
        run.load(TuningResult),
        run.read_settings().tune.strategy,
        is_multiclass=len(run.load(SplitSummary).class_counts) > 2,
    )


def build_search_heatmap(
    trials: pd.DataFrame, best: TuningResult, search_strategy: str, is_multiclass: bool
) -> SearchHeatmapData:
    """Arrange `trials`, the content of trials.csv, around the best trial."""
    trials = trials.assign(signed_score=METRICS[best.metric].sign * trials.score)
    categorical_columns = [name for name in _CATEGORICAL_COLUMNS if name in trials.dropna(axis=1)]

    def build_around(number: int) -> SearchHeatmapData:
        is_center = trials.number == number
        center = trials[is_center].iloc[0]
        has_same_params = _match_columns(trials, center[categorical_columns])
        fidelity = trials[has_same_params][_FIDELITY_COLUMNS].value_counts(sort=False).idxmax()
        is_comparable = _match_columns(trials, pd.Series(fidelity, _FIDELITY_COLUMNS))
        plotted_rows = trials[has_same_params & is_comparable]
        plotted = _to_trial_points(plotted_rows)
        (best_trial,) = _to_trial_points(trials[is_center])

        is_sampled = search_strategy not in ("grid", "guided")
        is_other = is_comparable & ~has_same_params & (trials.kernel == center.kernel)
        others = _to_trial_points(trials[is_other]) if is_sampled else []
        origin = (0.0, 0.0) if is_sampled else _find_grid_origin(plotted_rows)
        axes = _make_axes(
            [*plotted, *others, best_trial], None if search_strategy == "grid" else origin
        )
        cells = {} if is_sampled else _assign_cells(plotted, *axes)
        _, validation_row_count, fold_count = fidelity
        validation_fraction = (
            validation_row_count * fold_count / (best.validation_row_count * best.fold_count)
        )
        return SearchHeatmapData(
            metric=best.metric,
            kernel=center.kernel,
            scaler=center.scaler,
            strategy=center.multiclass if is_multiclass else None,
            row_count=plotted[0].row_count,
            C_name="C" if best.nu is None else "1/nu",
            C_axis=axes[0],
            gamma_axis=axes[1],
            cells=cells,
            off_grid_trials=[trial for trial in plotted if trial not in cells.values()],
            other_trials=others,
            best_trial=best_trial,
            standard_error=np.nan_to_num(best.standard_error) / math.sqrt(validation_fraction),
            kernel_scores=_rank_kernels(trials.assign(is_comparable=is_comparable), center),
            is_selected=number == best.number,
        )

    data = build_around(best.number)
    nonlinear = trials[trials.gamma.notna() & (trials.state == "COMPLETE")]
    if data.gamma_axis.ticks or nonlinear.empty:
        return data
    grid_sizes = nonlinear.groupby(categorical_columns + _FIDELITY_COLUMNS).score.transform("size")
    runner_up = nonlinear.number[
        nonlinear.signed_score[2 * grid_sizes >= grid_sizes.max()].idxmax()
    ]
    return replace(data, runner_up=build_around(runner_up))


def _match_columns(trials: pd.DataFrame, expected: pd.Series) -> pd.Series:
    return (trials[expected.index] == expected).all(axis=1)


def _to_trial_points(trials: pd.DataFrame) -> list[TrialPoint]:
    min_recalls = trials.filter(regex="^recall_").min(axis=1)
    return [
        TrialPoint(
            C=row.C,
            gamma=None if pd.isna(row.gamma) else row.gamma,
            row_count=row.rows,
            failed=row.state != "COMPLETE",
            score=row.score,
            min_recall=min_recall,
            support_fraction=row.support_share,
        )
        for row, min_recall in zip(trials.itertuples(), min_recalls, strict=True)
    ]


def _find_grid_origin(trials: pd.DataFrame) -> tuple[float, float]:
    """Return log2 of C and gamma at one point of the grid that holds the most trials."""
    residues = trials[["log2_C_offset", "log2_gamma_offset"]].astype(float).fillna(0) % _LOG2_STEP
    grid_sizes = residues.groupby(list(residues)).transform("size")
    origin = trials.loc[grid_sizes.idxmax(), ["C", "gamma"]].astype(float).fillna(1)
    return tuple(np.log2(origin))


def _make_axes(trials: list[TrialPoint], origin: tuple[float, float] | None) -> list[LogAxis]:
    """Return the axes of C and gamma: log grids through `origin`, or else the trials' values."""
    values = [[trial.C for trial in trials], [trial.gamma for trial in trials if trial.gamma]]
    if origin is None:
        return [LogAxis(sorted(set(axis_values))) for axis_values in values]
    return list(map(_make_log_axis, values, origin, strict=True))


def _make_log_axis(values: list[float], log2_origin: float) -> LogAxis:
    """Return the fewest evenly spaced ticks whose cells cover `values`."""
    if not values:
        return LogAxis([])
    steps: Array = ((np.log2(values) - log2_origin) / _LOG2_STEP).round(_LOG_DECIMALS)
    # A value on the border of two cells needs only the inner one.
    first = math.floor(steps.min() + 0.5)
    last = max(first, math.ceil(steps.max() - 0.5))
    return LogAxis([2.0 ** (log2_origin + _LOG2_STEP * step) for step in range(first, last + 1)])


def _assign_cells(
    trials: list[TrialPoint], C_axis: LogAxis, gamma_axis: LogAxis
) -> dict[tuple[int, int], TrialPoint]:
    """Return the trials in the grid's rectangle. A refinement trial outside it gets no cell."""
    on_grid = {}
    for trial in trials:
        x, y = C_axis.to_coordinate(trial.C), gamma_axis.to_coordinate(trial.gamma)
        if x.is_integer() and y.is_integer():
            on_grid[int(x), int(y)] = trial
    x_range, y_range = map(_find_dense_range, zip(*on_grid, strict=True))
    return {(x, y): trial for (x, y), trial in on_grid.items() if x in x_range and y in y_range}


def _find_dense_range(coordinates: tuple[int, ...]) -> range:
    """Return the span of the coordinates that are at least half as frequent as the mode."""
    counts = Counter(coordinates)
    dense = [value for value, count in counts.items() if 2 * count >= max(counts.values())]
    return range(min(dense), max(dense) + 1)


def _rank_kernels(trials: pd.DataFrame, selected: pd.Series) -> list[BestScoreByKernel]:
    """Take each kernel's score at the heatmap's fidelity if it has one, or else at its highest."""
    completed = trials[trials.state == "COMPLETE"]
    ranked = completed.sort_values(
        ["is_comparable", "rows", "signed_score"], ascending=False, kind="stable"
    )
    best_rows = ranked.drop_duplicates(["kernel", "scaler"])
    key = selected.kernel, selected.scaler
    return [
        BestScoreByKernel(
            row.kernel, row.scaler, row.score, row.rows, (row.kernel, row.scaler) == key
        )
        for row in best_rows.sort_values(
            "signed_score", ascending=False, kind="stable"
        ).itertuples()
    ]

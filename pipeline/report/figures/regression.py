"""Figures of a regression: predicted against actual values, residuals and interval coverage."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.stats import binomtest

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.run import SplitSummary
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.report.figures.style import (
    BLUE,
    GRAY,
    ORANGE,
    SMALL_FONT_SIZE,
    CaptionedFigure,
    create_subplots,
)
from pipeline.report.formatting import format_number, truncate
from pipeline.utils.arrays import Array, get_evenly_spaced_indices

_MAX_MARKERS = 3000  # More only hide each other.
_SIZE = 3.6  # Three fit across the page.
_MIN_BIAS_Z = 3  # Standard errors of the mean residual. Grouped rows make smaller ones common.


@dataclass(frozen=True)
class RegressionData:
    """Each array has shape (scored_row_count,)."""

    target: str
    y_true: Array
    y_pred: Array
    is_covered: Array  # By the prediction interval.


@dataclass(frozen=True)
class CoverageData:
    nominal_coverage: float
    table: pd.DataFrame  # coverage.csv, with a row for each bin of the prediction.


def load_predictions(run: RunDirectory) -> RegressionData:
    columns = ["label", "prediction", "prediction_low", "prediction_high"]
    y_true, y_pred, lower, upper = (
        run.read_table(Artifact.PREDICTIONS, columns)[columns].to_numpy(float).T
    )
    is_covered = (lower <= y_true) & (y_true <= upper)
    return RegressionData(run.load(SplitSummary).target, y_true, y_pred, is_covered)


def plot_predicted_against_actual(data: RegressionData) -> CaptionedFigure:
    figure, axes = create_subplots(_SIZE, _SIZE)
    _draw_rows(axes, data.y_true, data.y_pred, data.is_covered)
    center = float(np.median(data.y_true))
    axes.axline((center, center), slope=1, color=GRAY, ls=":")
    name = truncate(data.target, 22)
    axes.set(title="Predicted against actual", xlabel=f"actual {name}", ylabel=f"predicted {name}")
    caption = (
        "A perfect model would be on the dotted line. In orange, the actual value is outside the "
        f"prediction interval: {np.count_nonzero(~data.is_covered):,} of {len(data.y_true):,} rows."
    )
    if len(data.y_true) > _MAX_MARKERS:
        caption += f" A sample of {_MAX_MARKERS:,} is drawn."
    return CaptionedFigure(figure, caption)


def plot_residuals(data: RegressionData) -> CaptionedFigure:
    figure, axes = create_subplots(_SIZE, _SIZE)
    residuals = data.y_true - data.y_pred
    _draw_rows(axes, data.y_pred, residuals, data.is_covered)
    axes.axhline(0, color=GRAY, ls=":")
    name = truncate(data.target, 22)
    axes.set(title="Residuals", xlabel=f"predicted {name}", ylabel="actual minus predicted")
    mean = residuals.mean()
    caption = f"The mean residual is {format_number(mean)}"
    if abs(mean) > _MIN_BIAS_Z * residuals.std() / math.sqrt(len(residuals)):
        caption += f", so the model predicts too {'low' if mean > 0 else 'high'} on these rows"
    note = (
        "A curve means a pattern that the model missed, and a funnel that errors grow with the "
        "prediction."
    )
    return CaptionedFigure(figure, f"{caption}. {note}")


def _draw_rows(axes: Axes, x: Array, y: Array, is_covered: Array) -> None:
    indices = get_evenly_spaced_indices(len(x), _MAX_MARKERS)
    colors = np.where(is_covered[indices], BLUE, ORANGE)
    axes.scatter(x[indices], y[indices], 12, colors, alpha=0.7, lw=0)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4))


def load_coverage(run: RunDirectory) -> CoverageData:
    return CoverageData(run.read_settings().model.coverage, run.read_table(Artifact.COVERAGE))


def plot_coverage(data: CoverageData) -> CaptionedFigure:
    """Plot each bin's coverage with its exact binomial confidence interval."""
    table = data.table
    figure, axes = create_subplots(_SIZE, _SIZE)
    x = np.arange(len(table))
    intervals = [
        binomtest(round(row.coverage * row.rows), row.rows).proportion_ci()
        for row in table.itertuples()
    ]
    axes.vlines(x, *np.transpose(intervals), color=BLUE, alpha=0.5)
    axes.scatter(x, table.coverage, color=BLUE)
    axes.axhline(data.nominal_coverage, color=GRAY, ls=":")
    starts = [format_number(float(start)) for start in table.start]
    axes.set_xticks(x, starts, rotation=40, ha="right", size=SMALL_FONT_SIZE)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(title="Interval coverage", xlabel="prediction (start of bin)", ylabel="coverage")
    axes.set_xlim(-0.5, len(x) - 0.5)
    caption = (
        f"The prediction intervals contain {np.average(table.coverage, weights=table.rows):.1%} of "
        f"the actual values; the dotted line is the nominal {100 * data.nominal_coverage:g}%. "
        "Their "
        f"mean width is {format_number(table.mean_width.iloc[0])} in the lowest bin and "
        f"{format_number(table.mean_width.iloc[-1])} in the highest."
    )
    return CaptionedFigure(figure, caption)

"""Figures of the hyperparameter search."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from pipeline.metrics.registry import get_display_name
from pipeline.report.figures.heatmap import MAX_ANNOTATED_CELLS, HeatmapMetric, draw_heatmap
from pipeline.report.figures.style import (
    BLUE,
    LIGHT_GRAY,
    RED,
    CaptionedFigure,
    create_figure,
)
from pipeline.report.formatting import STRATEGY_NAMES, format_number
from pipeline.report.search_grid import SearchHeatmapData

# The color scale spans at least this many standard errors, so that noise does not look like a
# trend.
_MIN_COLOR_RANGE_ERRORS = 6
_LINE_PLOT_HEIGHT = 2.6  # Of a linear kernel's scores, below another kernel's heatmap.


def plot_heatmap(data: SearchHeatmapData) -> CaptionedFigure:
    """Plot the cross-validation score over C and gamma, above each kernel's best score."""
    panels = [data.runner_up, data] if data.runner_up else [data]
    width, height = _compute_figure_size(panels[0], cell_width=0.72)
    heights = [height, _LINE_PLOT_HEIGHT][: len(panels)]
    has_several_kernels = len(data.kernel_scores) > 1
    if has_several_kernels:
        heights.append(1 + 0.24 * len(data.kernel_scores))
    figure = create_figure(width, sum(heights))
    subfigures: Any = [figure]
    if len(heights) > 1:
        subfigures = figure.subfigures(len(heights), height_ratios=heights)
    for subfigure, panel in zip(subfigures, panels, strict=False):
        _draw_scores(subfigure, panel)
    if has_several_kernels:
        _draw_kernel_scores(subfigures[-1].subplots(), data)
    subfigures[0].suptitle(f"Cross-validated {get_display_name(data.metric)}", weight="bold")
    return CaptionedFigure(figure, _format_heatmap_caption(data))


def plot_tradeoffs(data: SearchHeatmapData) -> CaptionedFigure:
    """Plot the model size and, if there are classes, their minimum recall over C and gamma."""
    trials, best = data.completed_trials, data.best_trial
    format_fraction = "{:.2f}".format
    panels = {
        "Fraction of rows that are support vectors": HeatmapMetric(
            "fraction", lambda trial: trial.support_fraction, format_fraction, "viridis_r"
        )
    }
    suffix = _format_row_count(best.row_count, data)
    caption = (
        f"The selected trial has {best.support_fraction:.0%} of its rows as support "
        f"vectors{suffix}, "
        f"and the smallest model {min(trial.support_fraction for trial in trials):.0%}."
    )
    if not math.isnan(best.min_recall):
        panels["Minimum per-class recall"] = HeatmapMetric(
            "recall", lambda trial: trial.min_recall, format_fraction
        )
        caption += (
            f" Its minimum per-class recall is {best.min_recall:.1%}, and the highest shown "
            f"{max(trial.min_recall for trial in trials):.1%}."
        )
    width, height = _compute_figure_size(data, cell_width=0.42)
    figure = create_figure(0.85 * len(panels) * width, 0.9 * height)
    for index, (title, metric) in enumerate(panels.items(), start=1):
        handles = draw_heatmap(figure.add_subplot(1, len(panels), index, title=title), data, metric)
    _add_legend(figure, handles)
    return CaptionedFigure(figure, caption)


def _draw_scores(figure: FigureBase, data: SearchHeatmapData) -> None:
    axes = figure.subplots()
    name = get_display_name(data.metric)
    colormap = "viridis" if data.sign > 0 else "viridis_r"  # The best scores are the brightest.
    metric = HeatmapMetric(
        name, lambda trial: trial.score, data.format_score, colormap, _compute_color_limits(data)
    )
    _add_legend(figure, draw_heatmap(axes, data, metric))
    settings = [f"{data.kernel} kernel", f"scaler {data.scaler}", f"{data.row_count:,} rows"]
    if data.strategy:
        settings.append(STRATEGY_NAMES[data.strategy])
    axes.set_title(f"{', '.join(settings)}\n{_describe_best_trial(data)}", size=10, pad=11)


def _compute_color_limits(data: SearchHeatmapData) -> tuple[float, float]:
    """Return the limits that clip poor scores, so that good scores can be distinguished."""
    scores = [data.sign * trial.score for trial in data.completed_trials]
    upper_half_range = max(scores) - float(np.median(scores))
    worst = max(scores) - max(2 * upper_half_range, _MIN_COLOR_RANGE_ERRORS * data.standard_error)
    return (worst, math.inf) if data.sign > 0 else (-math.inf, -worst)


def _compute_figure_size(data: SearchHeatmapData, cell_width: float) -> tuple[float, float]:
    C_count = min(len(data.C_axis.ticks), MAX_ANNOTATED_CELLS)
    gamma_count = min(len(data.gamma_axis.ticks), MAX_ANNOTATED_CELLS)
    return max(7, 2.2 + cell_width * C_count), max(4.4, 1.9 + 0.5 * gamma_count)


def _add_legend(figure: FigureBase, handles: list[Any]) -> None:
    figure.legend(handles=handles, loc="outside lower center", ncols=5, fontsize=9, columnspacing=1)


def _format_row_count(row_count: int, data: SearchHeatmapData) -> str:
    """Return a suffix that gives `row_count` if it differs from the heatmap's."""
    return "" if row_count == data.row_count else f" on {row_count:,} rows"


def _describe_best_trial(data: SearchHeatmapData) -> str:
    trial = data.best_trial
    subject = "The selected trial" if data.is_selected else "Its best trial"
    gamma = f" and gamma = {format_number(trial.gamma)}" if trial.gamma else ""
    suffix = _format_row_count(trial.row_count, data)
    score = data.format_score(trial.score)
    return f"{subject}, {data.C_name} = {format_number(trial.C)}{gamma}, scores {score}{suffix}"


def _format_heatmap_caption(data: SearchHeatmapData) -> str:
    selected = data.best_trial
    scores = data.sign * np.array([trial.score for trial in data.completed_trials])
    tied_count = np.count_nonzero(scores >= scores.max() - data.standard_error)
    top_score = data.format_score(data.sign * scores.max())
    sentences = [
        f"{_describe_best_trial(data)}, and is marked in red.",
        f"Of the {len(scores)} {data.kernel} trials shown, {tied_count} scored within one standard "
        f"error of the best, {top_score}.",
    ]
    if selected.row_count != data.row_count:
        sentences.append(
            f"The figure shows scores on {data.row_count:,} rows. The search continued on more "
            "rows, so the selected trial's score is not that of its cell, and the optimum may "
            "differ."
        )
    elif data.format_score(selected.score) != top_score:
        sentences.append("The selection rule above preferred the marked trial to the best score.")
    if data.runner_up:
        sentences.append(
            "A linear kernel has no gamma, so the heatmap shows the best other kernel, with its "
            "best trial in black."
        )
    elif data.cells and data.gamma_axis.ticks:
        sentences.append(f"Each number is the score at exactly its cell's {data.C_name} and gamma.")
    return " ".join(sentences)


def _draw_kernel_scores(axes: Axes, data: SearchHeatmapData) -> None:
    top_score = data.kernel_scores[0].score
    axes.axvspan(
        top_score - data.sign * data.standard_error, top_score, color=BLUE, alpha=0.1, lw=0
    )
    labels = []
    for y, entry in enumerate(data.kernel_scores):
        suffix = _format_row_count(entry.row_count, data)
        labels.append(f"{entry.kernel}, scaler {entry.scaler}{suffix}")
        axes.axhline(y, color=LIGHT_GRAY, zorder=0)
        axes.plot(entry.score, y, "o", color=BLUE)
        text = data.format_score(entry.score)
        axes.annotate(text, (entry.score, y), (8, -3), textcoords="offset points", size=9)
    axes.set_yticks(range(len(labels)), labels, size=9)
    for label, entry in zip(axes.get_yticklabels(), data.kernel_scores, strict=True):
        if entry.is_selected:
            label.set(color=RED, weight="bold")
    axes.set(ylim=(len(labels) - 0.5, -0.5), xlabel=get_display_name(data.metric))
    axes.margins(x=0.15)
    axes.tick_params(axis="x", labelsize=9)
    axes.set_title("Best score by kernel (shaded: one standard error)", size=10)

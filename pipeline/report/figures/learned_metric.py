"""The figure of the learned metric: each column's weight and transform."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pipeline.artifacts.records.evaluate import LearnedColumn
from pipeline.report.figures.style import (
    BLUE,
    MAX_CAPTION_COLUMNS,
    NARROW_WIDTH,
    SMALL_FONT_SIZE,
    CaptionedFigure,
    create_figure,
)
from pipeline.report.formatting import format_number, truncate, truncate_distinct
from pipeline.utils.arrays import Array
from pipeline.utils.errors import format_names

_MAX_BARS = 12  # As many as can be read at a glance.
_PANELS_PER_ROW = 2
_MAX_PANELS = 6
_MAX_CATEGORIES = 6  # As many names as fit beside a panel.
_SECONDS_PER_DAY = 86_400


def plot_learned_metric(columns: list[LearnedColumn]) -> CaptionedFigure:
    """Plot the top columns' weights, above a panel for each learned transform."""
    top_columns = columns[:_MAX_BARS]
    transformed = [column for column in top_columns if column.transformed_values][:_MAX_PANELS]
    heights = [1 + 0.22 * len(top_columns), 1.6 * math.ceil(len(transformed) / _PANELS_PER_ROW)]
    figure = create_figure(NARROW_WIDTH, sum(heights))
    subfigures: Any = figure.subfigures(2, height_ratios=heights) if transformed else [figure]
    _draw_weights(subfigures[0].subplots(), top_columns)
    if transformed:
        _draw_panels(subfigures[1], transformed)
    return CaptionedFigure(figure, _format_caption(columns, transformed))


def _draw_weights(axes: Axes, columns: list[LearnedColumn]) -> None:
    y = range(len(columns))
    bars = axes.barh(y, [column.distance_fraction for column in columns], color=BLUE)
    axes.bar_label(bars, fmt="{:.1%}", padding=3, size=SMALL_FONT_SIZE)
    axes.set_yticks(y, truncate_distinct((column.column for column in columns), 24), size=9)
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set_xlabel("fraction of the mean distance")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.figure.suptitle("Learned column weights", size=11)


def _draw_panels(figure: FigureBase, columns: list[LearnedColumn]) -> None:
    grid_shape = math.ceil(len(columns) / _PANELS_PER_ROW), min(len(columns), _PANELS_PER_ROW)
    for number, column in enumerate(columns, start=1):
        axes = figure.add_subplot(*grid_shape, number)
        axes.set_title(truncate(column.column, 24), size=10)
        axes.tick_params(labelsize=SMALL_FONT_SIZE)
        draw = _draw_category_weights if column.column_type == "category" else _draw_transform
        draw(axes, column)


def _draw_transform(axes: Axes, column: LearnedColumn) -> None:
    is_date = column.column_type == "date"
    values: Array = np.array(column.values, float)
    if is_date:
        values = (values * _SECONDS_PER_DAY).round().astype("datetime64[s]")
    axes.plot(values, column.transformed_values, color=BLUE)
    axes.set_yticks([])
    axes.set_ylabel("transformed value", size=SMALL_FONT_SIZE)
    if is_date:
        locator = AutoDateLocator(minticks=2, maxticks=5)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.xaxis.set_major_formatter(lambda value, _: format_number(value))


def _draw_category_weights(axes: Axes, column: LearnedColumn) -> None:
    weights = pd.Series(column.transformed_values, column.values).nlargest(_MAX_CATEGORIES)
    y = range(len(weights))
    axes.barh(y, weights, color=BLUE)
    axes.set_yticks(y, truncate_distinct(weights.index, 14))
    axes.invert_yaxis()
    axes.set_xticks([])
    axes.set_xlabel("category weight", size=SMALL_FONT_SIZE)


def _format_caption(columns: list[LearnedColumn], transformed: list[LearnedColumn]) -> str:
    named = columns[:MAX_CAPTION_COLUMNS]
    fraction = sum(column.distance_fraction for column in named)
    sentences = [
        "The kernel compares rows by a distance that was learned from the labels.",
        f"Of the mean distance between two rows, {fraction:.0%} comes from "
        f"{format_names(column.column for column in named)}.",
    ]
    if len(columns) > _MAX_BARS:
        sentences.append(f"These are the top {_MAX_BARS} of {len(columns):,} columns.")
    column_types = {column.column_type for column in transformed}
    if column_types - {"category"}:
        sentences.append("Where a line is steep, a small change in the column adds much distance.")
    if "category" in column_types:
        sentences.append("A category with a larger weight is farther from the other categories.")
    return " ".join(sentences)

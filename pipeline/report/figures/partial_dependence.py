"""The figure of partial dependence and individual conditional expectation (ICE) curves."""

import math
from dataclasses import dataclass

from matplotlib.ticker import MaxNLocator

from pipeline.artifacts.records.explain import PartialDependence, PartialDependences
from pipeline.artifacts.records.run import SplitSummary
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.report.figures.style import (
    BLUE,
    GRAY,
    SMALL_FONT_SIZE,
    CaptionedFigure,
    create_figure,
)
from pipeline.report.formatting import describe_output, format_number, truncate

_PANELS_PER_ROW = 3
_PANEL_WIDTH = 2.9
_PANEL_HEIGHT = 2.3


@dataclass(frozen=True)
class PartialDependenceData:
    columns: list[PartialDependence]
    output_name: str


def load_partial_dependence(run: RunDirectory) -> PartialDependenceData | None:
    """Load the top numeric columns' curves, or return None if the run has none."""
    columns = run.load(PartialDependences).root
    return (
        PartialDependenceData(columns, describe_output(run.load(SplitSummary))) if columns else None
    )


def plot_partial_dependence(data: PartialDependenceData) -> CaptionedFigure:
    """Plot a panel for each column, on one scale so that their effects can be compared."""
    column_count = min(len(data.columns), _PANELS_PER_ROW)
    row_count = math.ceil(len(data.columns) / column_count)
    figure = create_figure(0.5 + _PANEL_WIDTH * column_count, 0.3 + _PANEL_HEIGHT * row_count)
    panels = figure.subplots(row_count, column_count, sharey=True, squeeze=False).ravel()
    for axes, curves in zip(panels, data.columns, strict=False):
        axes.plot(curves.grid, curves.individual.T, color=GRAY, lw=0.5, alpha=0.4)
        axes.plot(curves.grid, curves.mean, color=BLUE, lw=2.5)
        axes.set_xlabel(truncate(curves.column, 26))
        axes.set_title(f"{curves.direction}; {curves.opposing_fraction:.0%} of rows oppose", size=9)
        axes.tick_params(labelsize=SMALL_FONT_SIZE)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter(lambda value, _: format_number(value))
    for axes in panels[len(data.columns) :]:
        axes.remove()
    figure.supylabel(data.output_name, size=9)
    return CaptionedFigure(figure, _format_caption(data))


def _format_caption(data: PartialDependenceData) -> str:
    caption = (
        f"The blue line is the mean {data.output_name} as one column varies and the others stay "
        "fixed. Each gray line is one training row (an ICE curve). A row opposes the overall "
        "direction if any step of its curve goes the other way."
    )
    worst = max(data.columns, key=lambda curves: curves.opposing_fraction)
    if not worst.opposing_fraction:
        return f"{caption} None of the {worst.row_count:,} sampled rows does."
    return (
        f"{caption} That is most frequent for {worst.column!r}: {worst.opposing_fraction:.0%} of "
        f"{worst.row_count:,} sampled rows."
    )

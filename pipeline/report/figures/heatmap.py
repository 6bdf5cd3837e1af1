"""Drawing of one quantity of the trials over C and gamma."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.patches import Patch, Rectangle
from scipy.interpolate import NearestNDInterpolator

from pipeline.report.figures.style import BLUE, GRAY, LIGHT_GRAY, RED, SMALL_FONT_SIZE
from pipeline.report.formatting import format_number
from pipeline.report.search_grid import LogAxis, SearchHeatmapData, TrialPoint
from pipeline.utils.arrays import Array

MAX_ANNOTATED_CELLS = 18  # Along an axis. More leave no room for a number in each.
_ANNOTATION_OFFSET = 0.25  # Of a cell: midway between the two heights of refinement trials.
_MAX_DARK_LUMA = 0.5  # Below this, white text is easier to read than black.
_LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # Of red, green and blue.
_BACKGROUND_RESOLUTION = 200  # Pixels along each axis of a sampled search's background.
_MAX_HORIZONTAL_LABEL_LENGTH = 7  # Characters that fit under a cell.


@dataclass(frozen=True)
class HeatmapMetric:
    name: str
    get_value: Callable[[TrialPoint], float]
    format: Callable[[float], str]
    colormap: str = "viridis"
    color_limits: tuple[float, float] = (-math.inf, math.inf)  # At most one is finite.


def draw_heatmap(axes: Axes, data: SearchHeatmapData, metric: HeatmapMetric) -> list[Any]:
    """Draw a heatmap or, for a linear kernel, a line over C. Return the legend handles."""
    _set_ticks(axes.xaxis, data.C_axis, data.C_name)
    if max(len(format_number(C)) for C in data.C_axis.ticks) > _MAX_HORIZONTAL_LABEL_LENGTH:
        axes.tick_params(axis="x", rotation=45)
    axes.set_xlim(-0.5, len(data.C_axis.ticks) - 0.5)
    if not data.gamma_axis.ticks:
        return _draw_line(axes, data, metric)

    _set_ticks(axes.yaxis, data.gamma_axis, "gamma")
    axes.set_ylim(-0.5, len(data.gamma_axis.ticks) - 0.5)
    axes.spines[:].set_visible(False)
    color_scale = _add_colorbar(axes, data, metric)
    handles = (_draw_cells if data.cells else _draw_background)(axes, data, metric, color_scale)
    size, label = (30, "additional trial") if data.cells else (70, "trial")
    markers: list[tuple[list[TrialPoint], dict[str, Any]]] = [
        (data.off_grid_trials, {"s": size, "marker": "o", "label": label}),
        (data.other_trials, {"s": 18, "marker": "D", "label": "other hyperparameters"}),
    ]
    for trials, style in markers:
        if completed := [trial for trial in trials if not trial.failed]:
            x, y = np.transpose(list(map(data.to_coordinates, completed)))
            colors = color_scale.to_rgba(np.array(list(map(metric.get_value, completed))))
            handles.append(
                axes.scatter(x, y, c=colors, ec="black", lw=0.6, clip_on=False, zorder=4, **style)
            )
    failed = [data.to_coordinates(trial) for trial in data.off_grid_trials if trial.failed]
    handles += _mark_failed_trials(axes, failed)
    return [_mark_best_trial(axes, data), *handles]


def _set_ticks(axis: Any, log_axis: LogAxis, name: str) -> None:
    stride = math.ceil(len(log_axis.ticks) / MAX_ANNOTATED_CELLS)
    labels = [format_number(value) for value in log_axis.ticks[::stride]]
    axis.set_ticks(range(0, len(log_axis.ticks), stride), labels, fontsize=9)
    axis.set_label_text(f"{name} ({'log scale' if log_axis.is_evenly_spaced else 'grid values'})")


def _draw_line(axes: Axes, data: SearchHeatmapData, metric: HeatmapMetric) -> list[Any]:
    trials = sorted(data.completed_trials, key=lambda trial: trial.C)
    x = [data.C_axis.to_coordinate(trial.C) for trial in trials]
    best_x = data.C_axis.to_coordinate(data.best_trial.C)
    handles: list[Any] = [axes.axvline(best_x, color=RED, label="selected trial")]
    handles += axes.plot(x, list(map(metric.get_value, trials)), "o-", color=BLUE, label="trial")
    axes.set_ylabel(metric.name)
    bottom = axes.get_ylim()[0]
    failed = [(data.C_axis.to_coordinate(trial.C), bottom) for trial in data.trials if trial.failed]
    return handles + _mark_failed_trials(axes, failed)


def _add_colorbar(axes: Axes, data: SearchHeatmapData, metric: HeatmapMetric) -> ScalarMappable:
    trials = (*data.trials, *data.other_trials)
    values = [metric.get_value(trial) for trial in trials if not trial.failed]
    vmin, vmax = np.clip([min(values), max(values)], *metric.color_limits)
    color_scale = ScalarMappable(Normalize(vmin, vmax), matplotlib.colormaps[metric.colormap])
    label, extend = metric.name, "neither"
    if vmin > min(values) or vmax < max(values):
        limit, extend = (vmin, "min") if vmin > min(values) else (vmax, "max")
        label += f"\n(colors clipped at {metric.format(limit)})"
    axes.figure.colorbar(color_scale, ax=axes, label=label, extend=extend, pad=0.02, fraction=0.05)
    return color_scale


def _draw_cells(
    axes: Axes, data: SearchHeatmapData, metric: HeatmapMetric, color_scale: Any
) -> list[Any]:
    is_annotated = max(len(data.C_axis.ticks), len(data.gamma_axis.ticks)) <= MAX_ANNOTATED_CELLS
    offset = _ANNOTATION_OFFSET if data.off_grid_trials or not _is_best_trial_on_cell(data) else 0
    handles = {}
    first, last = np.min(list(data.cells), axis=0), np.max(list(data.cells), axis=0)
    for x, y in product(*map(range, first, last + 1, strict=True)):
        trial = data.cells.get((x, y))
        style: dict[str, Any]
        if trial is None:
            style = {"facecolor": LIGHT_GRAY}
            handles["untried"] = Patch(label="not evaluated", **style)
        elif trial.failed:
            style = {"facecolor": "#bbbbbb", "hatch": "///"}
            handles["failed"] = Patch(label="failed to converge", edgecolor="white", **style)
        else:
            value = metric.get_value(trial)
            style = {"facecolor": color_scale.to_rgba(value)}
            if is_annotated:
                _draw_annotation(axes, x, y + offset, metric.format(value), style["facecolor"])
        axes.add_patch(_make_cell(x, y, edgecolor="white", linewidth=0.6, **style))
    return list(handles.values())


def _make_cell(x: float, y: float, **style: Any) -> Rectangle:
    return Rectangle((x - 0.5, y - 0.5), 1, 1, **style)


def _draw_annotation(axes: Axes, x: float, y: float, text: str, background: Array) -> None:
    color = "white" if np.dot(background[:3], _LUMA_WEIGHTS) < _MAX_DARK_LUMA else "black"
    axes.text(
        x, y, text, c=color, size=SMALL_FONT_SIZE, ha="center", va="center_baseline", zorder=5
    )


def _draw_background(
    axes: Axes, data: SearchHeatmapData, metric: HeatmapMetric, color_scale: Any
) -> list[Any]:
    """Color each pixel by its nearest trial, since a sampled search has no cells."""
    coordinates = list(map(data.to_coordinates, data.completed_trials))
    interpolate = NearestNDInterpolator(
        coordinates, list(map(metric.get_value, data.completed_trials))
    )
    xlim, ylim = axes.get_xlim(), axes.get_ylim()
    x, y = np.meshgrid(*(np.linspace(*limits, _BACKGROUND_RESOLUTION) for limits in (xlim, ylim)))
    image = color_scale.to_rgba(interpolate(x, y), alpha=0.4)
    axes.imshow(image, origin="lower", extent=(*xlim, *ylim), aspect="auto")
    return [Patch(color=color_scale.cmap(0.7), alpha=0.4, lw=0, label="color of the nearest trial")]


def _mark_failed_trials(axes: Axes, coordinates: list[tuple[float, float]]) -> list[Any]:
    if not coordinates:
        return []
    x, y = np.transpose(coordinates)
    return [axes.scatter(x, y, 24, GRAY, marker="x", clip_on=False, zorder=4, label="failed trial")]


def _is_best_trial_on_cell(data: SearchHeatmapData) -> bool:
    return data.to_coordinates(data.best_trial) in data.cells


def _mark_best_trial(axes: Axes, data: SearchHeatmapData) -> Any:
    x, y = data.to_coordinates(data.best_trial)
    style: dict[str, Any] = {
        "edgecolor": RED if data.is_selected else "black",
        "facecolor": "none",
        "clip_on": False,
        "label": "selected trial" if data.is_selected else "best trial",
    }
    if _is_best_trial_on_cell(data):
        return axes.add_patch(_make_cell(x, y, linewidth=2.5, zorder=3, **style))
    return axes.scatter(x, y, 130, linewidth=2.2, zorder=6, **style)

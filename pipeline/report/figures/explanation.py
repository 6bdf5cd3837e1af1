"""Figures of the explanation: feature importance, SHAP values, clusters and the boundary."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.lines import Line2D

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.explain import (
    BeeswarmRow,
    DecisionBoundary,
    ExplanationMetadata,
    TopFeatures,
)
from pipeline.artifacts.records.run import SplitSummary
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.report.figures.style import (
    BLUE,
    GRAY,
    MAX_CAPTION_COLUMNS,
    NARROW_WIDTH,
    RED,
    SMALL_FONT_SIZE,
    CaptionedFigure,
    create_subplots,
    format_legend_labels,
    get_palette,
)
from pipeline.report.formatting import describe_output, format_percent, truncate, truncate_distinct
from pipeline.utils.arrays import Array
from pipeline.utils.errors import format_names

_MAX_BARS = 15
_BEESWARM_BIN_COUNT = 100  # Across the figure, so that a bin is about as wide as a marker.
_BEESWARM_HALF_HEIGHT = 0.4  # Of the row spacing, so that adjacent rows do not touch.
# Kaufman and Rousseeuw's thresholds for a reasonable and for a weak cluster structure.
_MIN_DISTINCT_SILHOUETTE = 0.5
_MIN_WEAK_SILHOUETTE = 0.25
_LEGEND_COLUMN_COUNT = 3
_MAX_LEGEND_CLASSES = 30  # More colors cannot be distinguished.


@dataclass(frozen=True)
class ImportanceData:
    """The top columns, by descending importance."""

    names: list[str]
    fractions: Array  # Of the sum over all columns of the mean absolute SHAP value.


@dataclass(frozen=True)
class BeeswarmData:
    rows: list[BeeswarmRow]
    output_name: str


@dataclass(frozen=True)
class ClusterData:
    coordinates: Array  # (row_count, 2)
    cluster_indices: Array  # (row_count,)
    metadata: ExplanationMetadata


def load_importance(run: RunDirectory) -> ImportanceData | None:
    """Load the importance by column, or return None if there is only one column."""
    by_column = run.read_table(Artifact.IMPORTANCE).groupby("column").column_importance.first()
    if len(by_column) < 2:
        return None
    top = by_column.sort_values(ascending=False, kind="stable")[:_MAX_BARS]
    return ImportanceData(top.index.tolist(), top.to_numpy() / by_column.sum())


def plot_importance(data: ImportanceData) -> CaptionedFigure:
    y = range(len(data.names))
    figure, axes = create_subplots(NARROW_WIDTH, 0.9 + 0.26 * len(y))
    bars = axes.barh(y, data.fractions, color=BLUE)
    axes.bar_label(bars, fmt=format_percent, padding=3, size=SMALL_FONT_SIZE)
    axes.set_yticks(y, truncate_distinct(data.names, 24))
    axes.set(xticks=[], ylim=(len(y) - 0.4, -0.6), xlabel="mean |SHAP value|, % of total")
    axes.margins(x=0.15)
    axes.spines["bottom"].set_visible(False)
    figure.suptitle("Feature importance", size=11)
    percent = format_percent(data.fractions[:MAX_CAPTION_COLUMNS].sum())
    names = format_names(data.names[:MAX_CAPTION_COLUMNS])
    return CaptionedFigure(figure, f"Of the total importance, {percent} comes from {names}.")


def load_beeswarm(run: RunDirectory) -> BeeswarmData | None:
    """Load the top numeric columns' SHAP values, or return None if the run has none."""
    rows = run.load(TopFeatures).beeswarm_rows
    return BeeswarmData(rows, describe_output(run.load(SplitSummary))) if rows else None


def plot_beeswarm(data: BeeswarmData) -> CaptionedFigure:
    row_count = len(data.rows)
    figure, axes = create_subplots(NARROW_WIDTH, max(2.4, 1 + 0.28 * row_count))
    colormap = LinearSegmentedColormap.from_list("feature_values", [BLUE, "#b07cc6", RED])
    color_scale = ScalarMappable(Normalize(0, 1), colormap.with_extremes(bad=GRAY))
    axis_range = np.ptp([row.shap_values for row in data.rows])
    for index, row in enumerate(data.rows):
        y = index + _BEESWARM_HALF_HEIGHT * compute_beeswarm_offsets(row.shap_values, axis_range)
        colors = color_scale.to_rgba(_normalize_ranks(row.feature_values))
        axes.scatter(row.shap_values, y, 9, color=colors, lw=0)
    axes.axvline(0, color=GRAY, lw=0.8, zorder=0)
    axes.set_yticks(range(row_count), truncate_distinct((row.name for row in data.rows), 20))
    axes.set_ylim(row_count - 0.5, -0.5)
    axes.set_xlabel("SHAP value")
    figure.suptitle("SHAP values of the top numeric columns", size=11)
    colorbar = figure.colorbar(color_scale, ax=axes, aspect=40)
    colorbar.set_ticks([0, 1], labels=["low", "high"])
    caption = (
        "Each dot is a training row, red where the feature value is high and blue where it is low. "
        f"A positive SHAP value raises the {data.output_name}."
    )
    return CaptionedFigure(figure, caption)


def compute_beeswarm_offsets(values: Array, axis_range: float) -> Array:
    """Return vertical offsets in (-1, 1) that alternate in sign among overlapping markers."""
    bins = np.rint(_BEESWARM_BIN_COUNT * values / (axis_range or 1))
    rank_in_bin = pd.Series(bins).groupby(bins).cumcount().to_numpy()
    layers = (rank_in_bin + 1) // 2
    return np.where(rank_in_bin % 2, 1, -1) * layers / (layers.max() + 1)


def _normalize_ranks(values: Array) -> Array:
    """Map to [0, 1] by rank, so that one outlier does not compress the color scale."""
    ranks = pd.Series(values).rank(method="min") - 1
    return (ranks / (ranks.max() or 1)).to_numpy()


def load_clusters(run: RunDirectory) -> ClusterData:
    table = run.read_table(Artifact.SHAP, only=["map_x", "map_y", "cluster"])
    coordinates = table[["map_x", "map_y"]].to_numpy()
    return ClusterData(coordinates, table.cluster.to_numpy(), run.load(ExplanationMetadata))


def plot_clusters(data: ClusterData) -> CaptionedFigure:
    cluster_count = data.cluster_indices.max() + 1
    figure, axes = create_subplots(NARROW_WIDTH, 4.2)
    for index, color in enumerate(get_palette(cluster_count)):
        members = data.coordinates[data.cluster_indices == index]
        axes.scatter(*members.T, 22, color=color, alpha=0.8, lw=0, label=str(index))
    axes.set(title="SHAP clusters of the support vectors", xticks=[], yticks=[])
    axes.set(xlabel="component 1", ylabel="component 2")
    figure.legend(loc="outside right center", title="cluster", handletextpad=0)
    caption = (
        "Each dot is a support vector, and nearby ones have similar SHAP values. "
        + _describe_clustering(data.metadata, cluster_count)
    )
    return CaptionedFigure(figure, caption)


def _describe_clustering(metadata: ExplanationMetadata, cluster_count: int) -> str:
    """Say whether the clusters are significant, and which criterion decided that."""
    silhouette, threshold = metadata.silhouette, metadata.silhouette_threshold
    if silhouette is None or threshold is None:
        return "They are too few or too similar to cluster."
    comparison = (
        f"The silhouette, which measures separation, is {silhouette:.2f}; a partition of "
        f"unclustered data can reach {threshold:.2f}."
    )
    if silhouette <= threshold:
        return f"{comparison} So the clusters are not significant."
    if not metadata.has_clusters:
        return (
            f"{comparison} But the density does not drop between any two clusters, so they are "
            "not significant."
        )
    separation = "weakly separated" if silhouette > _MIN_WEAK_SILHOUETTE else "overlapping"
    if silhouette > _MIN_DISTINCT_SILHOUETTE:
        separation = "distinct"
    return f"{comparison} So they form {cluster_count} {separation} clusters."


def plot_boundary(boundary: DecisionBoundary) -> CaptionedFigure:
    class_count = len(boundary.classes)
    palette = get_palette(class_count)
    legend_row_count = math.ceil(min(class_count, _MAX_LEGEND_CLASSES) / _LEGEND_COLUMN_COUNT)
    figure, axes = create_subplots(NARROW_WIDTH, 4.2 + 0.2 * legend_row_count)
    grid = boundary.x, boundary.y
    for index, margins in enumerate(boundary.margins):
        advantage = margins - np.delete(boundary.margins, index, axis=0).max(axis=0)
        if advantage.max() > 0:
            colors = [palette[index]]
            axes.contourf(*grid, advantage, [0, np.inf], colors=colors, alpha=0.13)
            axes.contour(*grid, advantage, [0], colors="black", linewidths=1)
            axes.contour(*grid, margins, [1], colors=colors, linewidths=1, linestyles="--")
    support_vectors = boundary.coordinates[boundary.is_support_vector]
    axes.scatter(*boundary.coordinates.T, 9, np.array(palette)[boundary.class_indices], lw=0)
    axes.scatter(*support_vectors.T, 28, fc="none", ec="#333333", lw=0.3)
    axes.set_title("Decision boundary" + ("" if boundary.is_exact else " (2D projection)"))
    x_name, y_name = boundary.axis_names
    axes.set(xlabel=truncate(x_name, 44), ylabel=truncate(y_name, 40))
    if class_count <= _MAX_LEGEND_CLASSES:
        figure.legend(
            [Line2D([], [], marker="o", ls="", color=color) for color in palette],
            format_legend_labels(boundary.classes),
            fontsize=SMALL_FONT_SIZE,
            loc="outside lower center",
            ncols=_LEGEND_COLUMN_COUNT,
            handletextpad=0,
            columnspacing=0.5,
        )
    caption = (
        "The solid line is the decision boundary, and the dashed lines are the margins. Of the "
        f"{len(boundary.coordinates):,} training rows shown, the {len(support_vectors):,} circled "
        "ones are support vectors."
    )
    return CaptionedFigure(figure, f"{caption} {_describe_projection(boundary)}".strip())


def _describe_projection(boundary: DecisionBoundary) -> str:
    if boundary.is_exact:
        return ""
    if boundary.is_linear and len(boundary.classes) == 2:
        return "The model is linear, and the rows are positioned by their decision value."
    method = "are linear fits" if boundary.is_linear else "average nearby rows' decision values"
    return (
        "The rows are projected on the plane that best separates the class means. The lines "
        f"{method}, so they are approximate."
    )

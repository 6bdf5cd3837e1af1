"""Figures of model performance."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.evaluate import (
    ConfusionMatrix,
    FitSummary,
    MetricValues,
    MulticlassDifference,
)
from pipeline.artifacts.records.run import SplitSummary, TuningResult
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.metrics.registry import METRICS, get_display_name
from pipeline.report.figures.style import (
    BLUE,
    GRAY,
    LIGHT_GRAY,
    MAX_DISTINCT_COLORS,
    NARROW_WIDTH,
    ORANGE,
    SMALL_FONT_SIZE,
    CaptionedFigure,
    create_subplots,
    format_legend_labels,
    get_palette,
)
from pipeline.report.formatting import STRATEGY_NAMES, truncate_distinct
from pipeline.utils.arrays import Array
from pipeline.utils.errors import format_names

# The number of classes up to which a figure has room for:
_MAX_LARGE_CELL_CLASSES = 12  # counts in a normal font,
_MAX_ANNOTATED_CLASSES = 36  # counts in a small font,
_MAX_LABELED_CLASSES = 60  # and class names.
_MAX_HORIZONTAL_LABEL_LENGTH = 3  # Characters that fit under a cell of the confusion matrix.
_MAX_EXTRAPOLATION_FACTOR = 2  # Times the learning curve's last size: more than one of its steps.
_LEGEND_WIDTH = 44  # In characters, below a square figure.
_LEGEND_HANDLE_WIDTH = 6
_SQUARE_SIZE = 3.6  # Three fit across the page.


@dataclass(frozen=True)
class LearningCurveData:
    metric: str
    table: pd.DataFrame  # learning_curve.csv, with a row for each training set size.
    final_row_count: int  # Of the final model.


@dataclass(frozen=True)
class PeriodData:
    metric: str
    table: pd.DataFrame  # periods.csv, in time order.


@dataclass(frozen=True)
class MulticlassComparisonData:
    classes: list[str]
    recalls: Array  # (2, class_count): one-vs-one, then one-vs-rest.
    difference: MulticlassDifference


@dataclass(frozen=True)
class CurveData:
    """A curve has shape (point_count, 2). A class needs positive and negative rows to have one."""

    roc: dict[str, Array]
    precision_recall: dict[str, Array]
    calibration: Array
    metrics: dict[str, float]
    positive_class: str | None
    probability_threshold: float | None


def load_learning_curve(run: RunDirectory) -> LearningCurveData:
    table = run.read_table(Artifact.LEARNING_CURVE)
    return LearningCurveData(run.load(TuningResult).metric, table, run.load(FitSummary).row_count)


def plot_learning_curve(data: LearningCurveData) -> CaptionedFigure:
    table, metric = data.table, METRICS[data.metric]
    figure, axes = create_subplots(NARROW_WIDTH, 3.6)
    for prefix, color, label in (("train", ORANGE, "training"), ("validation", BLUE, "validation")):
        mean, std = table[f"{prefix}_mean"], table[f"{prefix}_std"]
        if mean.isna().all():
            continue  # The training rows have a single class.
        axes.plot(table.rows, mean, "o-", color=color, label=label)
        lower, upper = np.clip([mean - std, mean + std], *metric.bounds)
        axes.fill_between(table.rows, lower, upper, color=color, alpha=0.15, lw=0)
    axes.set(title="Learning curve", ylabel=get_display_name(data.metric))
    axes.set(xscale="log", xlabel="training rows")
    axes.set_xticks(table.rows, [f"{row_count:,}" for row_count in table.rows])
    axes.minorticks_off()
    figure.legend(loc="outside lower center", ncols=2)

    first, last = table.iloc[0], table.iloc[-1]
    advice = "If the validation score is still improving, more rows would help."
    if data.final_row_count > _MAX_EXTRAPOLATION_FACTOR * last.rows:
        advice = (
            f"The final model was trained on {data.final_row_count:,} rows, so the curve cannot "
            "show whether still more would help."
        )
    caption = (
        f"From {first.rows:,.0f} to {last.rows:,.0f} rows, the validation score goes from "
        f"{metric.format(first.validation_mean)} to {metric.format(last.validation_mean)}, "
        "and the fraction of support "
        f"vectors from {first.support_share:.0%} to {last.support_share:.0%}. "
        f"{advice} A band is one standard deviation over the folds."
    )
    return CaptionedFigure(figure, caption)


def load_periods(run: RunDirectory) -> PeriodData:
    return PeriodData(run.load(TuningResult).metric, run.read_table(Artifact.PERIODS))


def plot_periods(data: PeriodData) -> CaptionedFigure:
    table, metric = data.table, data.metric
    figure, axes = create_subplots(NARROW_WIDTH, 3.6)
    x = np.arange(len(table))
    colors = np.where(table.differs, ORANGE, BLUE)
    axes.vlines(x, table[f"{metric}_low"], table[f"{metric}_high"], colors=colors, alpha=0.5)
    axes.scatter(x, table[metric], color=colors)
    labels = truncate_distinct(table.start, 19)
    axes.set_xticks(x, labels, rotation=40, ha="right", size=SMALL_FONT_SIZE)
    axes.set_xlim(-0.5, len(x) - 0.5)
    axes.set(title="Score by period", ylabel=get_display_name(metric), xlabel="start of the period")
    result = "No period differs significantly from the others."
    if table.differs.any():
        starts = format_names(table.start[table.differs])
        result = f"In orange, the periods from {starts} differ significantly from the others."
    return CaptionedFigure(figure, f"The lines are 95% confidence intervals. {result}")


def load_multiclass(run: RunDirectory) -> MulticlassComparisonData | None:
    """Load the comparison of one-vs-one and one-vs-rest, or return None for two classes."""
    difference = run.load(MulticlassDifference)
    if difference.is_binary:
        return None
    recalls = run.read_table(Artifact.MULTICLASS).filter(regex="^recall_")
    classes = [name.removeprefix("recall_") for name in recalls]
    return MulticlassComparisonData(classes, recalls.to_numpy(), difference)


def plot_multiclass(data: MulticlassComparisonData) -> CaptionedFigure:
    """Plot both strategies' recall of each class or, if there are many, of the weakest."""
    indices = np.sort(np.argsort(data.recalls.mean(axis=0), kind="stable")[:_MAX_LABELED_CLASSES])
    figure, axes = create_subplots(NARROW_WIDTH, 1.8 + 0.22 * len(indices))
    y = np.arange(len(indices))
    ovo, ovr = data.recalls[:, indices]
    axes.hlines(y, ovo, ovr, color="#cccccc")
    axes.plot(ovo, y, "o", color=BLUE, ms=8, label=STRATEGY_NAMES["ovo"])
    axes.plot(ovr, y, "D", color=ORANGE, ms=4.5, label=STRATEGY_NAMES["ovr"])
    axes.set_yticks(y, truncate_distinct(data.classes[index] for index in indices), fontsize=9)
    axes.set(title="Recall by class", xlabel="recall", ylim=(len(y) - 0.5, -0.5))
    figure.legend(loc="outside lower center", ncols=2)
    return CaptionedFigure(figure, _describe_difference(data.difference))


def _describe_difference(difference: MulticlassDifference) -> str:
    assert difference.interval
    lower, upper = difference.interval
    significance = "not significant" if lower <= 0 <= upper else "significant"
    sentences = [
        f"The score difference, one-vs-one minus one-vs-rest, is {significance} "
        f"(95% confidence interval {lower:+.3f} to {upper:+.3f})."
    ]
    better_strategies = difference.better_strategies or {}
    for strategy, name in STRATEGY_NAMES.items():
        if classes := [key for key, better in better_strategies.items() if better == strategy]:
            sentences.append(f"{name.capitalize()} has a higher recall of {format_names(classes)}.")
    if not better_strategies:
        sentences.append("No class's recall differs significantly.")
    return " ".join(sentences)


def plot_confusion_matrix(matrix: ConfusionMatrix) -> CaptionedFigure:
    """Plot the counts, colored by their fraction of the actual class."""
    counts = np.array(matrix.counts)
    names = truncate_distinct(matrix.classes, 22)
    max_name_length = max(map(len, names))
    has_large_cells = len(names) <= _MAX_LARGE_CELL_CLASSES
    is_annotated = len(names) <= _MAX_ANNOTATED_CLASSES
    size = float(np.clip((0.62 if has_large_cells else 0.34) * len(names), 2.6, 12))
    margin = 0.09 * max_name_length
    figure, axes = create_subplots(size + 1.2 + margin, size + 0.6 + 0.7 * margin)
    annotations = [[f"{count:,}" if count else "" for count in row] for row in matrix.counts]
    tick_labels = names if len(names) <= _MAX_LABELED_CLASSES else False
    sns.heatmap(
        counts / np.maximum(counts.sum(axis=1, keepdims=True), 1),
        ax=axes,
        cmap="Blues",
        vmin=0,
        vmax=1,
        annot=np.array(annotations) if is_annotated else False,
        fmt="",
        annot_kws={"size": 10 if has_large_cells else 7},
        cbar=False,
        linewidths=0.5 if is_annotated else 0,
        linecolor=LIGHT_GRAY,
        xticklabels=tick_labels,
        yticklabels=tick_labels,
    )
    axes.set(title="Confusion matrix", xlabel="predicted class", ylabel="actual class")
    axes.tick_params(axis="y", rotation=0)
    if max_name_length > _MAX_HORIZONTAL_LABEL_LENGTH:
        for label in axes.get_xticklabels():
            label.set(rotation=40, ha="right", rotation_mode="anchor")
    return CaptionedFigure(figure, _describe_errors(matrix))


def rank_errors(matrix: ConfusionMatrix) -> list[tuple[str, str, int]]:
    """Return (actual class, predicted class, row count) of each error, the most frequent first."""
    errors = [
        (actual, predicted, count)
        for actual, row in zip(matrix.classes, matrix.counts, strict=True)
        for predicted, count in zip(matrix.classes, row, strict=True)
        if count and actual != predicted
    ]
    return sorted(errors, key=lambda error: -error[2])


def _describe_errors(matrix: ConfusionMatrix) -> str:
    errors = rank_errors(matrix)
    error_count = sum(count for *_, count in errors)
    caption = f"{error_count:,} of {np.sum(matrix.counts):,} rows are misclassified."
    if not errors:
        return caption
    actual, predicted, count = errors[0]
    return (
        f"{caption} The most frequent error is {actual!r} predicted as {predicted!r} ({count:,})."
    )


def load_curves(run: RunDirectory) -> CurveData:
    table = run.read_table(Artifact.CURVES)

    def group_by_class(curve: str) -> dict[str, Array]:
        groups = table[table.curve == curve].groupby("class", sort=False)
        return {name: group[["x", "y"]].to_numpy() for name, group in groups}

    return CurveData(
        roc=group_by_class("roc"),
        precision_recall=group_by_class("pr"),
        calibration=table.loc[table.curve == "calibration", ["x", "y"]].to_numpy(),
        metrics=run.load(MetricValues).root,
        positive_class=run.load(SplitSummary).positive_class,
        probability_threshold=run.load(FitSummary).probability_threshold,
    )


def plot_roc(data: CurveData) -> CaptionedFigure:
    figure, axes = _create_unit_square("ROC curve", "false positive rate", "true positive rate")
    axes.plot([0, 1], [0, 1], ":", color=GRAY)
    _draw_curves(axes, data.roc)
    note = "The dotted line is chance level; higher is better."
    return CaptionedFigure(figure, _describe_curve(data, "roc_auc", note))


def plot_precision_recall(data: CurveData) -> CaptionedFigure:
    figure, axes = _create_unit_square("Precision-recall curve", "recall", "precision")
    _draw_curves(axes, data.precision_recall)
    note = "A lower threshold raises the recall, and usually lowers the precision."
    return CaptionedFigure(figure, _describe_curve(data, "average_precision", note))


def plot_calibration(data: CurveData) -> CaptionedFigure:
    figure, axes = _create_unit_square(
        "Calibration curve", "predicted probability", "observed frequency"
    )
    axes.plot([0, 1], [0, 1], ":", color=GRAY)
    axes.plot(*data.calibration.T, "o-", color=BLUE)
    caption = f"The expected calibration error is {data.metrics['calibration_error']:.3f}."
    if data.probability_threshold is not None:
        axes.axvline(data.probability_threshold, color=ORANGE, lw=1)
        caption += (
            f" The orange line is the threshold: {data.positive_class!r} is predicted above a "
            f"probability of {data.probability_threshold:.3g}."
        )
    return CaptionedFigure(figure, caption)


def _create_unit_square(title: str, xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure, axes = create_subplots(_SQUARE_SIZE, _SQUARE_SIZE)
    axes.set(title=title, xlabel=xlabel, ylabel=ylabel, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return figure, axes


def _draw_curves(axes: Axes, curves: dict[str, Array]) -> None:
    lines = [
        axes.plot(*curve.T, color=color, lw=1.4)[0]
        for curve, color in zip(curves.values(), get_palette(len(curves)), strict=True)
    ]
    if 1 < len(curves) <= MAX_DISTINCT_COLORS:
        labels = format_legend_labels(list(curves))
        column_count = _LEGEND_WIDTH // (max(map(len, labels)) + _LEGEND_HANDLE_WIDTH)
        axes.figure.legend(
            lines,
            labels,
            loc="outside lower center",
            ncols=column_count,
            fontsize=8,
            columnspacing=1,
        )


def _describe_curve(data: CurveData, metric: str, note: str) -> str:
    if not data.roc:
        return "The scored rows have a single class, so the curve is undefined."
    subject = f"For {data.positive_class!r}" if data.positive_class else "Averaged one-vs-rest"
    return f"{subject}, the {get_display_name(metric)} is {data.metrics[metric]:.3f}. {note}"

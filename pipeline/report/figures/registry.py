"""The registry of figures, and their rendering to PNG files and embedded images."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.evaluate import ConfusionMatrix, LearnedColumns
from pipeline.artifacts.records.explain import DecisionBoundary
from pipeline.artifacts.records.run import SplitSummary
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.artifacts.stage_writer import StageWriter
from pipeline.report.figures import explanation, learned_metric, metrics, regression, search
from pipeline.report.figures.anomaly import load_scores, plot_scores
from pipeline.report.figures.partial_dependence import (
    load_partial_dependence,
    plot_partial_dependence,
)
from pipeline.report.figures.style import CaptionedFigure, apply_layout, find_fonts, use_style
from pipeline.report.search_grid import load_search_heatmap
from pipeline.tasks.registry import TASKS

_DISPLAY_DPI = 88  # In the page, where it makes a figure's text as large as the body text.
_MIN_DISPLAY_DPI = 68  # Small text is then 8 pixels high. A phone scrolls a wider figure.


@dataclass(frozen=True)
class FigureSpec:
    required_file: Artifact  # If the run lacks it, the figure is omitted.
    load: Callable[[RunDirectory], Any]  # Returns None if there is nothing to show.
    plot: Callable[[Any], CaptionedFigure]


FIGURES = {
    "heatmap": FigureSpec(Artifact.TRIALS, load_search_heatmap, search.plot_heatmap),
    "tradeoffs": FigureSpec(Artifact.TRIALS, load_search_heatmap, search.plot_tradeoffs),
    "learning_curve": FigureSpec(
        Artifact.LEARNING_CURVE, metrics.load_learning_curve, metrics.plot_learning_curve
    ),
    "multiclass": FigureSpec(Artifact.MULTICLASS, metrics.load_multiclass, metrics.plot_multiclass),
    "confusion": FigureSpec(
        Artifact.CONFUSION, lambda run: run.load(ConfusionMatrix), metrics.plot_confusion_matrix
    ),
    "roc": FigureSpec(Artifact.CURVES, metrics.load_curves, metrics.plot_roc),
    "precision_recall": FigureSpec(
        Artifact.CURVES, metrics.load_curves, metrics.plot_precision_recall
    ),
    "calibration": FigureSpec(Artifact.CURVES, metrics.load_curves, metrics.plot_calibration),
    "predicted_actual": FigureSpec(
        Artifact.PREDICTIONS, regression.load_predictions, regression.plot_predicted_against_actual
    ),
    "residuals": FigureSpec(
        Artifact.PREDICTIONS, regression.load_predictions, regression.plot_residuals
    ),
    "coverage": FigureSpec(Artifact.COVERAGE, regression.load_coverage, regression.plot_coverage),
    "anomaly_scores": FigureSpec(Artifact.PREDICTIONS, load_scores, plot_scores),
    "periods": FigureSpec(Artifact.PERIODS, metrics.load_periods, metrics.plot_periods),
    "learned_columns": FigureSpec(
        Artifact.LEARNED_COLUMNS,
        lambda run: run.load(LearnedColumns).root,
        learned_metric.plot_learned_metric,
    ),
    "importance": FigureSpec(
        Artifact.IMPORTANCE, explanation.load_importance, explanation.plot_importance
    ),
    "beeswarm": FigureSpec(
        Artifact.TOP_FEATURES, explanation.load_beeswarm, explanation.plot_beeswarm
    ),
    "partial_dependence": FigureSpec(
        Artifact.PARTIAL_DEPENDENCE, load_partial_dependence, plot_partial_dependence
    ),
    "clusters": FigureSpec(Artifact.SHAP, explanation.load_clusters, explanation.plot_clusters),
    "boundary": FigureSpec(
        Artifact.BOUNDARY, lambda run: run.load(DecisionBoundary), explanation.plot_boundary
    ),
}


@dataclass(frozen=True)
class EmbeddedImage:
    data_url: str
    width: int  # In pixels.
    min_width: int
    caption: str


@dataclass(frozen=True)
class RenderedFigures:
    images: dict[str, EmbeddedImage]
    has_all_glyphs: bool  # False if no installed font covers the user's names.


def write_figures(run: RunDirectory, writer: StageWriter) -> RenderedFigures:
    """Write report/NAME.png for each figure of the task. A failure is recorded in `writer`."""
    figure_data = {}
    for name in TASKS[run.load(SplitSummary).task].figure_names:
        spec = FIGURES[name]
        if run.has_file(spec.required_file):
            with writer.run_optional_step(f"the figure {name}"):
                if (data := spec.load(run)) is not None:
                    figure_data[name] = data
    fonts = find_fonts(repr(figure_data))  # It contains every name that can be drawn.
    images = {}
    with use_style(fonts):
        for name, data in figure_data.items():
            with writer.run_optional_step(f"the figure {name}"):
                captioned = FIGURES[name].plot(data)
                apply_layout(captioned.figure)
                png = _render_figure(captioned.figure, "png")
                writer.get_path(f"report/{name}.png").write_bytes(png)
                images[name] = _make_embedded_image(captioned, png, fonts.has_all_glyphs)
    return RenderedFigures(images, fonts.has_all_glyphs)


def _make_embedded_image(
    captioned: CaptionedFigure, png: bytes, has_all_glyphs: bool
) -> EmbeddedImage:
    """Embed the PNG or, if it lacks glyphs, an SVG, whose text the browser renders."""
    figure = captioned.figure
    media_subtype = "png" if has_all_glyphs else "svg+xml"
    content = png if has_all_glyphs else _render_figure(figure, "svg", metadata={"Date": None})
    return EmbeddedImage(
        data_url=f"data:image/{media_subtype};base64,{base64.b64encode(content).decode()}",
        width=round(_DISPLAY_DPI * figure.get_figwidth()),
        min_width=round(_MIN_DISPLAY_DPI * figure.get_figwidth()),
        caption=captioned.caption,
    )


def _render_figure(figure: Figure, file_format: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, **options)
    return buffer.getvalue()

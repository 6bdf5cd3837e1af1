"""The self-contained HTML report."""

import math
import re
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from pipeline.artifacts.layout import STAGES, Artifact
from pipeline.artifacts.records.evaluate import (
    DUMMY_BASELINE,
    LINEAR_SVM,
    AblationResult,
    ConfusionMatrix,
    DecisionSummary,
    DummyMetricValues,
    FitSummary,
    MetricIntervals,
    MetricValues,
    NestedCVSummary,
)
from pipeline.artifacts.records.explain import ClusterSummaries, ExplanationMetadata, TopFeatures
from pipeline.artifacts.records.run import Manifest, SplitSummary, TuningResult
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.artifacts.stage_writer import StageWriter
from pipeline.artifacts.verdict import Verdict
from pipeline.metrics.registry import METRICS, get_display_name
from pipeline.report.columns import describe_columns
from pipeline.report.figures.metrics import rank_errors
from pipeline.report.figures.registry import EmbeddedImage, write_figures
from pipeline.report.formatting import (
    STRATEGY_NAMES,
    describe_output,
    format_number,
    format_percent,
    format_score,
    format_signed,
    format_value,
    truncate,
    truncate_distinct,
)
from pipeline.tasks.registry import TASKS

# Templates, in their order after the verdict. A failure in one does not affect the others.
SECTIONS = (
    "summary",
    "search",
    "performance",
    "threshold",
    "explanation",
    "support_vectors",
    "checks",
    "data",
)
# User text is escaped, so only the templates' own headings match.
_HEADING_PATTERN = re.compile(r'<h([23]) id="([\w-]+)">(.*?)</h\1>')
_BASELINE_NAMES = {
    DUMMY_BASELINE: "dummy (majority class)",
    "constant": "dummy (constant)",
    "constant score": "dummy (constant)",
}
_MAX_LINEAR_SCORE_LOSS = 0.02  # On few rows a larger loss is not significant either, but matters.
_MISSING_FONT_NOTE = (
    "No installed font has all the glyphs of your names, so the PNG files lack some; the report "
    "does not. Install Noto Sans CJK, on Debian or Ubuntu with: sudo apt install fonts-noto-cjk"
)


def write_report(run: RunDirectory, writer: StageWriter) -> str:
    """Write the figures and the HTML page. Return a summary for the terminal."""
    figures = write_figures(run, writer)
    html = _render_page(run, figures.images, writer)
    writer.get_path(Artifact.REPORT).write_text(html, "utf-8", newline="\n")
    summary = f"{len(figures.images)} figures"
    return summary if figures.has_all_glyphs else f"{summary}\n{_MISSING_FONT_NOTE}"


def _render_page(run: RunDirectory, images: dict[str, EmbeddedImage], writer: StageWriter) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        cell=format_value,
        number=format_number,
        display_name=get_display_name,
        percent=format_percent,
        score=format_score,
        signed=format_signed,
        truncate_name=truncate,
        truncate_distinct=truncate_distinct,
        rank_errors=rank_errors,
        baseline_name=lambda name: _BASELINE_NAMES.get(name, name),
    )
    context = _load_context(run) | {"images": images}
    sections = []
    for name in SECTIONS:
        with writer.run_optional_step(f"the report section {name}"):
            sections.append(environment.get_template(f"{name}.html").render(context))
    failures = {step: error for stage in STAGES for step, error in run.read_failures(stage).items()}
    return environment.get_template("page.html").render(
        context,
        sections=sections,
        headings=_HEADING_PATTERN.findall("".join(sections)),
        failures=failures | writer.failures,
    )


def _load_context(run: RunDirectory) -> dict[str, Any]:
    """Return the templates' variables. That of a skipped step is None."""

    def read_table(artifact: Artifact) -> pd.DataFrame | None:
        return run.read_table(artifact) if run.has_file(artifact) else None

    settings = run.read_settings()
    best = run.load(TuningResult)
    verdict = Verdict.from_run(run)
    split = run.load(SplitSummary)
    data_name = Path(settings.data.path or settings.data.name).name
    metrics = run.load(MetricValues).root
    undefined_metrics = _find_undefined_metrics(metrics)
    selected_columns = read_table(Artifact.SELECTED_COLUMNS)
    baselines = read_table(Artifact.BASELINES)
    return {
        "settings": settings,
        "data_name": data_name,
        "title": TASKS[split.task].report_title.format(target=split.target, data=data_name),
        "manifest": run.load(Manifest),
        "split": split,
        "is_multiclass": len(split.class_counts) > 2,
        "output_name": describe_output(split),
        "columns": describe_columns(split, best.scaler, selected_columns, settings.model.monotone),
        "best": best,
        "loss": _resolve_loss(best),
        "trials": read_table(Artifact.TRIALS),
        "solvers": read_table(Artifact.SOLVERS),
        "verdict": verdict,
        "scored_rows": "out-of-fold rows" if verdict.scored == "nested" else "test rows",
        "checks": list(run.load_checks().values()),
        "fit": run.load(FitSummary),
        "metrics": {
            name: score for name, score in metrics.items() if name not in undefined_metrics
        },
        "undefined_metrics": undefined_metrics,
        "intervals": run.load(MetricIntervals).root,
        "dummy_metrics": run.load_optional(DummyMetricValues),
        "confusion": run.load_optional(ConfusionMatrix),
        "class_metrics": read_table(Artifact.CLASSES),
        "nested": run.load_optional(NestedCVSummary),
        "baselines": baselines,
        "tied_linear_score": _find_tied_linear_score(best, baselines),
        "subgroups": read_table(Artifact.SUBGROUPS),
        "decision": run.load_optional(DecisionSummary),
        "thresholds": read_table(Artifact.THRESHOLDS),
        "suspect_labels": read_table(Artifact.SUSPECT_LABELS),
        "selected_columns": selected_columns,
        "multiclass": read_table(Artifact.MULTICLASS),
        "strategy_names": STRATEGY_NAMES,
        "ablation": run.load_optional(AblationResult),
        "timings": run.load_timings("evaluate"),
        "shap": run.load_optional(ExplanationMetadata),
        "top_features": run.load_optional(TopFeatures),
        "coefficients": _load_top_coefficients(run),
        "clusters": run.load_optional(ClusterSummaries),
        "support_vectors": read_table(Artifact.SUPPORT_VECTORS),
        "margins": read_table(Artifact.MARGINS),
    }


def _find_tied_linear_score(best: TuningResult, baselines: pd.DataFrame | None) -> float | None:
    """Return the linear baseline's score if it is as good as a nonlinear model's."""
    if best.kernel == "linear" or baselines is None or LINEAR_SVM not in set(baselines.model):
        return None
    linear = baselines.set_index("model").loc[LINEAR_SVM]
    unit = best.score if METRICS[best.metric].has_target_units else 1
    is_tied = -linear.lead <= min(linear.lead_noise, _MAX_LINEAR_SCORE_LOSS * unit)
    return float(linear.score) if is_tied else None


def _resolve_loss(best: TuningResult) -> str:
    if best.nu is not None:
        return "one_class"
    if best.loss == "auto":
        return "hinge" if best.solver == "exact" else "squared_hinge"
    return best.loss


def _find_undefined_metrics(metrics: dict[str, float]) -> list[str]:
    """Return the metrics that the scored rows cannot measure, because they lack a class."""
    lacks_positives = math.isnan(metrics.get("recall", 0))
    return [
        name
        for name, score in metrics.items()
        if math.isnan(score) or (lacks_positives and name in ("precision", "f1"))
    ]


def _load_top_coefficients(run: RunDirectory) -> pd.DataFrame | None:
    """Return a linear model's intercept, then its coefficients by column importance.

    Tokens are omitted, because the report shows their effects instead.
    """
    if not (run.has_file(Artifact.WEIGHTS) and run.has_file(Artifact.IMPORTANCE)):
        return None
    coefficients = run.read_table(Artifact.WEIGHTS).fillna({"word": ""})
    importance = run.read_table(Artifact.IMPORTANCE)
    columns = importance.loc[importance.word.isna(), ["column"]]
    if columns.empty:
        return None
    ranked = columns.merge(coefficients[1:], on="column")
    return pd.concat([coefficients[:1], ranked]).rename(columns={"word": "category"})

"""The HTML report of real runs."""

import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib import font_manager

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.evaluate import ConfusionMatrix, LearnedColumns, MetricValues
from pipeline.artifacts.records.run import TuningResult
from pipeline.artifacts.stage_writer import StageWriter
from pipeline.report.figures.anomaly import load_scores
from pipeline.report.figures.metrics import load_learning_curve, plot_learning_curve, rank_errors
from pipeline.report.figures.registry import FIGURES
from pipeline.report.figures.regression import load_predictions, plot_residuals
from pipeline.report.page import write_report
from pipeline.tasks.anomaly.task import AnomalyTask
from pipeline.tasks.classification.task import ClassificationTask
from pipeline.utils.errors import StepSkippedWarning
from tests.report.test_figures import LEARNED_COLUMNS
from tests.support import (
    ONE_CELL,
    get_failures,
    make_classification_table,
    make_frame,
    make_mixed_table,
    train,
)


@pytest.fixture
def rings_run():
    return train(None, "data=rings", *ONE_CELL, until="explain")


def render_report(run, directory):
    write_report(run, StageWriter(directory))
    return (directory / Artifact.REPORT).read_text("utf-8")


def select_figures(monkeypatch, *names):
    monkeypatch.setattr(ClassificationTask, "figure_names", names)


def train_and_read_report(monkeypatch, table, *overrides):
    select_figures(monkeypatch, "periods")
    run = train(table, *ONE_CELL, "explain.rows=20", *overrides, until="report")
    assert not get_failures(run)
    return " ".join(run.get_path(Artifact.REPORT).read_text("utf-8").split())


def test_user_text_is_escaped():
    names = ["$5_$10", "<script>alert(1)</script>", "=cmd()", "class", "y"]
    table = make_classification_table(classes=3).set_axis(names, axis=1)
    table["y"] = np.array([">50K", r"$\frac$", "_hidden"])[table.y]
    run = train(table, *ONE_CELL, "model.kernel=linear", until="report")
    html = run.get_path(Artifact.REPORT).read_text("utf-8")
    assert not get_failures(run)
    assert "<script" not in html
    assert "&lt;script&gt;" in html
    assert "&gt;50K" in html
    assert html.count('src="data:image/png') == len(list(run.root.glob("report/*.png"))) > 8
    assert not re.search('(src|href)="(?!data:|#)', html)
    assert ",'=cmd(),input_class" in run.get_path(Artifact.SUPPORT_VECTORS).read_text("utf-8")


def test_figures_are_embedded_as_svg_if_glyphs_are_missing(monkeypatch, capsys):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    run = train(make_mixed_table(), *ONE_CELL, until="report")
    assert capsys.readouterr().out.count("fonts-noto-cjk") == 1
    assert "data:image/svg+xml" in run.get_path(Artifact.REPORT).read_text("utf-8")
    assert not get_failures(run)


def test_a_failed_figure_is_reported_and_the_rest_is_rendered(rings_run, tmp_path, monkeypatch):
    def raise_error(_):
        raise ZeroDivisionError("injected")

    select_figures(monkeypatch, "heatmap", "confusion", "multiclass", "roc")
    monkeypatch.setitem(FIGURES, "heatmap", replace(FIGURES["heatmap"], load=raise_error))
    monkeypatch.setitem(FIGURES, "confusion", replace(FIGURES["confusion"], plot=raise_error))
    with pytest.warns(StepSkippedWarning):
        html = render_report(rings_run, tmp_path)
    assert html.count("ZeroDivisionError: injected") == 2
    assert re.findall(r'id="figure-(\w+)"', html) == ["roc"]
    assert 'id="search"' in html


def test_an_unknown_kernel_and_a_learned_metric_are_rendered(rings_run, tmp_path, monkeypatch):
    select_figures(monkeypatch, "learned_columns")
    writer = StageWriter(rings_run.root)
    writer.save(rings_run.load(TuningResult).model_copy(update={"kernel": "novel"}))
    writer.save(LearnedColumns(LEARNED_COLUMNS))
    html = render_report(rings_run, tmp_path)
    assert "<code>novel</code>" in html
    assert 'id="loss">hinge<' in html
    assert 'id="figure-learned_columns"' in html
    assert (tmp_path / "report/learned_columns.png").is_file()


def test_rendering_is_deterministic_and_keeps_the_random_state(rings_run, tmp_path, monkeypatch):
    select_figures(monkeypatch, "beeswarm")
    np.random.seed(7)
    html = render_report(rings_run, tmp_path)
    assert np.random.random() == np.random.RandomState(7).random()
    assert render_report(rings_run, tmp_path) == html
    assert 'id="figure-beeswarm"' in html


def test_the_learning_curve_is_complete_for_a_file_sorted_by_class():
    table = make_classification_table(400, classes=3).sort_values("y")
    curve = load_learning_curve(train(table, *ONE_CELL, until="evaluate")).table
    assert len(curve) == 5
    assert curve.validation_mean.min() > 0.4
    assert np.isfinite([curve.train_mean, curve.validation_std]).all()


def test_the_learning_curve_caption_gives_a_much_larger_final_row_count(rings_run):
    data = load_learning_curve(rings_run)
    assert f"trained on {data.final_row_count} rows" not in plot_learning_curve(data).caption
    assert (
        "trained on 9,000 rows" in plot_learning_curve(replace(data, final_row_count=9000)).caption
    )


def test_errors_are_ranked_by_row_count():
    matrix = ConfusionMatrix(classes=["a", "b", "c"], counts=[[80, 2, 0], [0, 8, 0], [5, 0, 9]])
    assert rank_errors(matrix) == [("c", "a", 5), ("a", "b", 2)]


def test_many_classes_are_summarized_by_their_largest_errors(rings_run, tmp_path, monkeypatch):
    select_figures(monkeypatch)
    matrix = ConfusionMatrix(classes=list("abcdefghi"), counts=np.arange(81).reshape(9, 9))
    StageWriter(rings_run.root).save(matrix)
    summary, rest = render_report(rings_run, tmp_path).split('id="next-steps"')
    assert "<td>i</td><td>h</td><td>79</td>" in summary
    assert 'class="confusion"' not in summary
    assert 'class="confusion"' in rest


def test_sections_are_ordered_and_a_tied_linear_model_is_suggested(monkeypatch):
    table = make_classification_table(n_clusters_per_class=1, class_sep=2)
    html = train_and_read_report(monkeypatch, table)
    markers = [
        'class="box usable"',
        'id="summary"',
        "python -m pipeline predict",
        "from=RUN model.kernel=linear",
        *(f'id="{name}"' for name in ("search", "performance", "threshold", "importance", "data")),
    ]
    assert sorted(markers, key=html.index) == markers


def test_an_unusable_model_gets_no_predict_command(monkeypatch):
    rng = np.random.default_rng(0)
    table = make_frame(rng.normal(size=(200, 3)), rng.integers(2, size=200))
    html = train_and_read_report(monkeypatch, table)
    assert 'class="box unusable"' in html
    assert "pipeline predict" not in html


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["split.test_size=0"], ["nested cross-validation", "out-of-fold rows"]),
        (["model.refit=true", "decision.recall=0.9"], ["refitted with the test", "(this model)"]),
        (["decision.cost={患病: 8}", "evaluate.by=[code]"], ['id="cost"', "<td>A3", "rate ratio"]),
        (["data.time=seen"], ['id="figure-periods"']),
        (["scale.select=2"], ["only 2 columns", "<td>weight (kg)</td><td>5 of 5"]),
    ],
)
def test_optional_content_follows_the_settings(monkeypatch, overrides, expected):
    html = train_and_read_report(monkeypatch, make_mixed_table(), *overrides)
    assert [text for text in expected if text not in html] == []


def test_a_regression_has_its_own_figures_and_no_class_terms():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 3))
    table = make_frame(X, 5000 * (X[:, 0] + rng.normal(0, 0.3, len(X))))
    run = train(table, *ONE_CELL, "explain.rows=20", until="report")
    assert not get_failures(run)
    html = run.get_path(Artifact.REPORT).read_text("utf-8")
    assert {"predicted_actual", "residuals", "coverage"} < set(re.findall(r'"figure-(\w+)"', html))
    assert f'id="loss">{run.load(TuningResult).loss}<' in html
    text = re.sub(r"<style>.*</style>|<[^>]*>", " ", html, flags=re.DOTALL)
    assert not re.findall(r"(?i)\b(?:class|classes|classifier|None|nan|decision value)\b", text)
    data = load_predictions(run)
    metrics = run.load(MetricValues).root
    assert data.is_covered.mean() == pytest.approx(metrics["interval_coverage"])
    residuals = plot_residuals(data).figure.axes[0].collections[0].get_offsets()[:, 1]
    assert np.sqrt(np.mean(residuals**2)) == pytest.approx(metrics["rmse"])


def test_an_anomaly_report_without_anomalies_lists_what_was_not_measured(monkeypatch):
    monkeypatch.setattr(AnomalyTask, "figure_names", ("anomaly_scores",))
    table = make_frame(np.random.default_rng(0).normal(size=(200, 3)), 0).drop(columns="y")
    overrides = ["task=anomaly", "data.target=null", "tune=grid", "tune.nu=[0.1]", "tune.gamma=[1]"]
    run = train(table, *overrides, "decision.rate=0.1", "explain.rows=10", until="report")
    assert not get_failures(run)
    html = run.get_path(Artifact.REPORT).read_text("utf-8")
    summary = html.partition('id="summary"')[2].partition('id="next-steps"')[0]
    assert 'id="figure-anomaly_scores"' in summary
    assert "<td>false positive rate</td>" in summary
    assert "<td>precision</td>" not in summary
    assert "precision" in re.search(r'id="undefined-metrics".*', html)[0]
    data = load_scores(run)
    expected = run.load(MetricValues).root["false_positive_rate"]
    assert np.mean(data.scores["normal"] > data.threshold) == pytest.approx(expected)

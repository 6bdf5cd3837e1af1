"""Drift and performance alerts, and the monitoring page."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from pipeline import InputError, load_model
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.evaluate import MetricValues
from pipeline.cli.main import dispatch
from pipeline.data.schema import FeatureTable, Schema
from pipeline.io.raw_table import RawTable
from pipeline.model.model import Model
from pipeline.model.reference_profile import hash_training_rows
from pipeline.monitoring.accumulator import DriftAccumulator
from pipeline.monitoring.monitor import monitor_batches
from pipeline.monitoring.page import UNKNOWN_BIN_LABEL, build_bars, render_monitoring_page
from tests.support import ONE_CELL, train

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "format_1"
DEBT_COLUMN = "<b>负债</b>"


def make_loan_table(row_count, seed):
    rng = np.random.default_rng(seed)
    debt = rng.normal(size=row_count)
    columns = {
        "income": rng.lognormal(10, 0.4, row_count).round(),
        DEBT_COLUMN: debt,
        "late": (rng.random(row_count) < 0.2).astype(int),
        "region": rng.choice(["north", "south", "east"], row_count),
        "note": [" ".join(rng.choice(["good", "old", "new", "so", "car"], 6)) for _ in debt],
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, row_count), "D"),
        "y": np.where(debt + rng.normal(0, 0.4, row_count) > 0.6, "BAD!", "good"),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    overrides = *ONE_CELL, 'data.relabel={"BAD!": bad}', "split.order=random"
    directory = tmp_path_factory.mktemp("run")
    return train(make_loan_table(600, 0), *overrides, until="evaluate", folder=directory)


@pytest.fixture(scope="module")
def model(run):
    return load_model(run.root).model


def monitor_frames(model, *frames):
    return monitor_batches(model, map(RawTable.from_frame, frames))


def test_metrics_match_sklearn_and_include_test_set_metrics(run, model):
    table = make_loan_table(400, 1)
    content = monitor_frames(model, table[:150], table[150:]).to_dict()
    predictions = load_model(run.root).predict(table)
    is_bad = table.y == "BAD!"
    expected = balanced_accuracy_score(is_bad, predictions.prediction == "bad")
    assert content["alarms"] == []
    assert next(iter(content["drift"])) == DEBT_COLUMN
    assert content["metrics"]["balanced_accuracy"] == pytest.approx(expected)
    assert content["metrics"]["roc_auc"] == pytest.approx(roc_auc_score(is_bad, predictions.score))
    assert content["original_metrics"]["roc_auc"] == run.load(MetricValues).root["roc_auc"]


@pytest.mark.parametrize(
    ("column", "transform", "expected"),
    [
        ("income", lambda values: values * np.nan, "'income' is missing in every row"),
        ("late", lambda values: values * 0, "'late' has become constant"),
        ("region", lambda values: "north", "'region' has become constant"),
        ("income", lambda values: values / 10_000, "about 1/10,000 of"),
        ("income", lambda values: values.mask(values.index % 5 == 0), "20.0% of the rows"),
        ("region", lambda values: values.replace("east", "west"), "New categories: 'west'"),
        ("note", lambda values: values.str.replace("[a-z]", "x", regex=True), "known token"),
        (DEBT_COLUMN, lambda values: values + 0.8, f"{DEBT_COLUMN!r} has drifted toward higher"),
        ("income", lambda values: values * 0.8, "'income' has drifted toward lower"),
        ("y", lambda values: values[::-1].to_numpy(), "Performance has degraded"),
        ("y", lambda values: values.mask(values.index < 40, "fraud"), "40 rows have a label"),
    ],
)
def test_alert_identifies_the_change(model, column, transform, expected):
    table = make_loan_table(400, 1)
    result = monitor_frames(model, table.assign(**{column: transform(table[column])}))
    assert any(expected in alert for alert in result.alerts), result.alerts
    assert {drift.name for drift in result.columns if drift.alert} <= {column}


def test_histogram_bars_are_labeled_with_their_values(model):
    table = make_loan_table(400, 1).replace({"region": {"east": "west"}})
    drifts = {drift.name: drift for drift in monitor_frames(model, table).columns}
    fractions = {bar.label: bar.current for bar in build_bars(drifts["region"], model)}
    expected = table.region.value_counts(normalize=True).rename({"west": UNKNOWN_BIN_LABEL})
    assert fractions == pytest.approx({"east": 0, **expected})
    bars = build_bars(drifts["late"], model)
    assert [bar.label.split()[-1] for bar in bars] == ["0.5", "0.5"]
    assert bars[-1].current == pytest.approx(table.late.mean())


def test_date_drift_raises_no_alert(model):
    result = monitor_frames(model, make_loan_table(400, 1).assign(day=pd.Timestamp("2025-01-01")))
    assert result.to_dict()["drift"]["day"] > 1
    assert not any(drift.alert for drift in result.columns)


def test_unlabeled_or_single_row_file_raises_no_alert(model):
    table = make_loan_table(300, 2)
    for frame in (table.drop(columns="y"), table.assign(y=None)):
        result = monitor_frames(model, frame)
        assert "metrics" not in result.to_dict()
        assert not result.alerts
    assert not monitor_frames(model, table[:1]).alerts


def test_rows_are_scored_once_and_memory_is_bounded(model, monkeypatch):
    monkeypatch.setattr("pipeline.monitoring.accumulator._MAX_SAMPLE_VALUES", 300)
    monkeypatch.setattr("pipeline.monitoring.accumulator._MIN_SAMPLE_ROWS", 300)
    row_counts = []
    decision_function = Model.decision_function

    def record_call(self, features, *args):
        row_counts.append(len(features))
        return decision_function(self, features, *args)

    monkeypatch.setattr(Model, "decision_function", record_call)
    accumulator = DriftAccumulator(model, model.reference)
    sizes = []
    for seed in range(4):
        accumulator.add(RawTable.from_frame(make_loan_table(300, seed)))
        sizes.append(len(pickle.dumps([accumulator.histograms, accumulator.sample])))
    assert sum(row_counts) == accumulator.sample.total_count == 1200
    assert max(sizes) <= sizes[0] + 64


def test_command_exits_with_1_on_alert_and_overwrites_only_its_output(run, store, capsys):
    make_loan_table(200, 3).to_csv("stable.csv", index=False)
    make_loan_table(200, 3).assign(**{DEBT_COLUMN: 0}).to_csv("constant.csv", index=False)
    args = ["monitor", f"model={run.root}", "out=output"]
    assert dispatch([*args, "input=stable.csv"]) == 0
    assert dispatch([*args, "input=constant.csv"]) == 1
    alerts = json.loads(Path("output/monitor.json").read_bytes())["alarms"]
    page = Path("output/index.html").read_text("utf-8")
    assert alerts[0] in capsys.readouterr().out
    assert DEBT_COLUMN not in page
    assert "&lt;b&gt;负债" in page
    Path("output/monitor.json").unlink()
    with pytest.raises(InputError, match="out="):
        dispatch([*args, "input=stable.csv"])
    assert Path("output/index.html").read_text("utf-8") == page


def test_format_1_model_uses_fallback_reference():
    predictor = load_model(FORMAT_1_DIRECTORY / "run")
    table = pd.read_csv(FORMAT_1_DIRECTORY / "table.csv", dtype=str)
    name = predictor.model.schema.numeric_columns[0]
    result = monitor_batches(predictor.model, [RawTable.from_frame(table)], predictor.run)
    assert not result.alerts
    assert result.to_dict()["drift"][name] < 0.1
    assert result.performance.reference["accuracy"].value > 0.5
    assert name in render_monitoring_page(result, predictor.model, "table.csv", "run")
    assert monitor_frames(predictor.model, table.assign(**{name: "7"})).to_dict()["columns"][name][
        "alarm"
    ]


def test_training_rows_are_excluded(run, model):
    content = monitor_frames(model, make_loan_table(600, 0)).to_dict()
    assert (content["rows"], content["training_rows"], content["labelled_rows"]) == (600, 480, 120)
    assert content["metrics"]["roc_auc"] == pytest.approx(content["original_metrics"]["roc_auc"])
    assert not content["alarms"]
    training_rows = make_loan_table(600, 0).drop(run.read_table(Artifact.PREDICTIONS).row)
    result = monitor_frames(model, training_rows)
    assert result.is_inconclusive
    assert "480" in render_monitoring_page(result, model, "train.csv", "run")


def test_rows_that_match_by_chance_are_not_training_rows():
    X = np.random.default_rng(0).integers(3, size=(500, 5)).astype(float)
    schema = Schema(dict.fromkeys("abcde", "numeric"), "y", ["no", "yes"])
    assert not len(hash_training_rows(FeatureTable(X, {}), schema))


def test_small_file_is_inconclusive(model):
    table = make_loan_table(400, 1)
    assert monitor_frames(model, table[:30]).to_dict()["inconclusive"]
    assert monitor_frames(model, table.assign(y=table.y[:12])).to_dict()["inconclusive"]
    assert not monitor_frames(model, table.drop(columns="y")).to_dict()["inconclusive"]


def test_metrics_use_the_weight_column(run, model):
    table = make_loan_table(300, 1).assign(w=np.arange(300) % 4)
    weighted = replace(model, reference=replace(model.reference, weight_column="w"))
    scores = load_model(run.root).predict(table).score
    expected = roc_auc_score(table.y == "BAD!", scores, sample_weight=table.w)
    assert monitor_frames(weighted, table).to_dict()["metrics"]["roc_auc"] == pytest.approx(
        expected
    )


def test_page_fits_a_phone(model, page):
    table = make_loan_table(200, 1).replace({"region": {"east": "x" * 90}})
    page.set_viewport_size({"width": 360, "height": 740})
    page.set_content(render_monitoring_page(monitor_frames(model, table), model, "new.csv", "run"))
    page.evaluate("document.querySelectorAll('details').forEach(panel => panel.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

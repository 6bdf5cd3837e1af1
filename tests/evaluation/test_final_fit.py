import numpy as np
import pandas as pd
import pytest

from pipeline import load_model
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.evaluate import FitSummary
from pipeline.artifacts.records.run import SplitSummary
from pipeline.artifacts.verdict import Verdict
from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import FeatureTable
from pipeline.data.target import Target
from pipeline.evaluation.final_fit import choose_threshold_holdout
from pipeline.tasks.classification.threshold import ThresholdObjective
from pipeline.utils.errors import StepSkippedWarning
from tests.evaluation.support import evaluate
from tests.support import ONE_CELL, make_classification_table, train


def make_grouped_data(row_count):
    """Return rows in groups of five."""
    indices = np.arange(row_count)
    features = FeatureTable(np.zeros((row_count, 1)), {})
    return LabeledData(features, Target.from_class_indices(indices % 2), indices, indices // 5)


def test_refit_trains_on_the_test_rows_and_keeps_the_test_predictions():
    table = make_classification_table(200).assign(shop=["old", "older"] * 90 + ["new"] * 20)
    default = evaluate(table, "split.order=time")
    refitted = evaluate(table, "split.order=time", "model.refit=true")
    assert refitted.read_table(Artifact.PREDICTIONS).equals(
        default.read_table(Artifact.PREDICTIONS)
    )
    assert [run.load(FitSummary).row_count for run in (default, refitted)] == [160, 200]
    assert load_model(default.root).predict(table).unknown_values.sum() == 20
    assert load_model(refitted.root).predict(table).unknown_values.sum() == 0
    assert Verdict.from_run(refitted).refit
    assert "200 rows" in Verdict.from_run(refitted).text


def test_refit_skips_duplicates_in_the_test_file_and_continues_the_row_numbers():
    table = make_classification_table(150)
    pd.concat([table[:10], table[100:]]).to_csv("test.csv", index=False)
    run = evaluate(table[:100], "data.test_path=test.csv", "model.refit=true")
    row_numbers = load_model(run.root).model.support_row_numbers
    assert run.load(FitSummary).row_count == 150
    assert len(set(row_numbers)) == len(row_numbers)
    assert 110 <= row_numbers.max() < 160


def test_a_failed_refit_keeps_the_evaluated_model(monkeypatch):
    monkeypatch.setattr("pipeline.stages.evaluate.refit_with_test_rows", lambda *_: 1 / 0)
    table = make_classification_table(100)
    with pytest.warns(StepSkippedWarning, match="refit"):
        run = train(table, *ONE_CELL, "model.refit=true", until="evaluate")
    assert run.load(FitSummary).row_count == 80
    assert not Verdict.from_run(run).refit
    assert len(load_model(run.root).predict(table)) == 100


def test_the_threshold_holdout_has_whole_groups_and_needs_a_rate_and_many_rows():
    rate, recall = ThresholdObjective("rate", 0.1), ThresholdObjective("recall", 0.9)
    mask = choose_threshold_holdout(make_grouped_data(20_000), rate, 0)
    assert np.bincount(mask.reshape(-1, 5).sum(axis=1)).tolist() == [3600, 0, 0, 0, 0, 400]
    assert not choose_threshold_holdout(make_grouped_data(5000), rate, 0).any()
    assert not choose_threshold_holdout(make_grouped_data(20_000), recall, 0).any()


def test_a_rate_threshold_is_tuned_on_the_final_models_holdout(monkeypatch):
    monkeypatch.setattr("pipeline.evaluation.final_fit._MIN_HOLDOUT_ROWS", 50)
    table = make_classification_table(1000)
    run = evaluate(table, "decision.rate=0.25")
    training = table[run.read_table(Artifact.ROWS).part == "train"]
    is_holdout = np.random.default_rng(0).permutation(800) < 80
    y_pred = load_model(run.root).predict(training[is_holdout]).prediction
    assert (y_pred == int(run.load(SplitSummary).positive_class)).mean() == pytest.approx(0.25)
    assert run.load(FitSummary).row_count == 720
    assert "80 others" in Verdict.from_run(run).text

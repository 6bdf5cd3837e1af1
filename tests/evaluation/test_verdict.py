import json
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.verdict import Verdict
from pipeline.diagnostics import checks
from pipeline.utils.errors import StepSkippedWarning
from tests.evaluation.support import evaluate, make_random_label_table
from tests.support import ONE_CELL, make_classification_table, make_frame, train


def test_a_model_of_random_labels_is_unusable():
    run = evaluate(make_random_label_table(300))
    stored = run.read_json(Artifact.VERDICT)
    assert stored["usable"] is False
    assert "dummy baseline (0.500)" in stored["text"]
    assert Verdict.from_run(run).text == stored["text"]


def test_a_small_test_set_suggests_nested_cross_validation():
    verdict = Verdict.from_run(evaluate(make_classification_table(60, class_sep=3)))
    assert verdict.usable
    assert "split.test_size=0" in verdict.text


def test_a_requested_nested_score_is_reported():
    run = evaluate(
        make_classification_table(60, class_sep=3), "evaluate.nested=true", "split.folds=3"
    )
    assert (
        f"48 training rows gives {run.read_json(Artifact.NESTED)['score']:.3f}"
        in Verdict.from_run(run).text
    )


def test_without_test_rows_every_row_is_scored_and_trained_on():
    run = evaluate(
        make_classification_table(90, classes=3, class_sep=3), "split.test_size=0", "split.folds=3"
    )
    predictions = run.read_table(Artifact.PREDICTIONS)
    accuracy = (predictions.label == predictions.prediction).mean()
    lower, upper = run.read_json(Artifact.INTERVALS)["accuracy"]
    assert predictions.row.tolist() == list(range(90))
    assert lower < run.read_json(Artifact.METRICS)["accuracy"] == pytest.approx(accuracy)
    assert accuracy <= upper
    assert run.read_json(Artifact.FIT)["rows"] == 90
    assert Verdict.from_run(run).usable
    assert "in nested cross-validation on 90 rows" in Verdict.from_run(run).headline


def test_training_rows_in_the_test_file_do_not_make_a_random_model_usable():
    table = make_random_label_table(200)
    pd.concat([table[:80], make_random_label_table(70, seed=1)]).to_csv("test.csv", index=False)
    run = evaluate(table, "data.test_path=test.csv", "tune.gamma=30", "tune.C=10")
    overlap = run.read_json(Artifact.OVERLAP)
    assert (overlap["shared"], overlap["rows"]) == (80, 70)
    assert overlap["score"] < 0.62 < run.read_json(Artifact.INTERVALS)["balanced_accuracy"][0]
    assert run.read_json(Artifact.CHECKS)["shared_rows"]["alarm"]
    assert (
        f"without them the balanced accuracy is {overlap['score']:.3f}"
        in Verdict.from_run(run).text
    )
    assert not Verdict.from_run(run).usable


def test_a_time_series_split_supports_classes_that_appear_or_disappear():
    table = make_classification_table(400, classes=4, class_sep=3).assign(day=np.arange(400) // 2)
    is_absent = ((table.y == 2) & (table.day < 90)) | ((table.y == 3) & (table.day > 70))
    run = evaluate(table[~is_absent], "data.time=day")
    periods = run.read_table(Artifact.PERIODS)
    assert periods.rows.sum() == run.read_json(Artifact.SUMMARY)["test_rows"]
    assert int(periods.end[0]) < int(periods.start[1])
    assert run.read_table(Artifact.BASELINES).score.notna().all()
    assert np.isfinite(run.read_json(Artifact.METRICS)["log_loss"])
    assert Verdict.from_run(run).usable


def make_patient_table(patient_count=60, visit_count=5):
    """Return visits whose features identify the patient, with a random label per patient."""
    rng = np.random.default_rng(0)
    patients = np.tile(np.arange(patient_count), visit_count)
    X = rng.normal(size=(patient_count, 12))[patients] + rng.normal(0, 0.2, (len(patients), 12))
    y = rng.integers(2, size=patient_count)[patients]
    return make_frame(X, y).assign(patient=[f"P{index}" for index in patients])


@pytest.mark.parametrize("overrides", [[], ["data.group=patient"]])
def test_groups_shared_with_the_test_file_block_the_alias(overrides):
    table = make_patient_table()
    table[:60].to_csv("test.csv", index=False)
    run = evaluate(table[60:], "data.test_path=test.csv", *overrides)
    assert run.read_json(Artifact.OVERLAP)["shared"] == 60
    assert Verdict.from_run(run).caveats
    assert not Verdict.from_run(run).usable


@pytest.mark.parametrize("test_size", [0.2, 0])
def test_missing_group_values_block_the_alias(test_size):
    table = make_classification_table(120, class_sep=3).assign(
        patient=[f"P{index // 2}" for index in range(120)]
    )
    table.loc[::2, "patient"] = None
    run = evaluate(table, "data.group=patient", f"split.test_size={test_size}", "split.folds=3")
    assert Verdict.from_run(run).usable
    assert Verdict.from_run(run).alias_blocker


def test_a_class_absent_from_the_test_file_is_named_and_json_stays_valid():
    table = make_classification_table(160, class_sep=3).replace(
        {"y": {0: "healthy", 1: "infected"}}
    )
    table[120:].query("y == 'healthy'").to_csv("test.csv", index=False)
    run = evaluate(table[:120], "data.test_path=test.csv")
    (caveat,) = Verdict.from_run(run).caveats
    assert "infected" in caveat
    assert Verdict.from_run(run).alias_blocker
    assert run.read_json(Artifact.METRICS)["balanced_accuracy"] is None
    for path in Path().rglob("*.json"):
        json.loads(path.read_bytes(), parse_constant=pytest.fail)


def test_a_check_that_raises_is_named_and_blocks_the_alias(monkeypatch):
    table = make_classification_table(100, class_sep=3)
    assert Verdict.from_run(evaluate(table)).alias_blocker is None
    monkeypatch.setitem(checks.CHECKS, "giveaway", Mock(side_effect=RuntimeError))
    with pytest.warns(StepSkippedWarning):
        verdict = Verdict.from_run(train(table, *ONE_CELL, until="evaluate"))
    (caveat,) = verdict.caveats
    assert "giveaway" in caveat
    assert verdict.alias_blocker

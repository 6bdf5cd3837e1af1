"""Data on which a naive pipeline reports optimistically biased metrics."""

import numpy as np
import pytest

from pipeline import load_model
from pipeline.artifacts.layout import Artifact
from pipeline.utils.shell_quoting import format_override
from tests.splitting.tables import make_grouped_table, make_random_walk_table
from tests.support import (
    ONE_CELL,
    get_cv_score,
    make_classification_table,
    make_frame,
    make_mixed_table,
    train,
)

AUTO_SCALER = (*ONE_CELL, "scale.method=auto")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_oversampling_does_not_leak_across_folds(rng):
    noise = make_frame(rng.normal(size=(200, 10)), [0] * 180 + [1] * 20)
    assert get_cv_score(train(noise, "model.smote=true", "scale.pca=5", *ONE_CELL)) < 0.7


def test_chance_repeats_do_not_reduce_the_cv_score(rng):
    X = rng.choice(["yes", "no"], (400, 2))
    assert get_cv_score(train(make_frame(X, X[:, 0] != X[:, 1]), *ONE_CELL)) == 1


def test_row_counter_is_dropped(rng):
    run = train(
        make_frame(rng.normal(size=(200, 3)), [0] * 100 + [1] * 100).assign(n=range(200)), *ONE_CELL
    )
    assert get_cv_score(run) < 0.65
    assert "n" in run.read_json(Artifact.SUMMARY)["dropped"]


def test_minority_class_is_the_positive_class(rng):
    run = train(
        make_frame(rng.normal(size=(200, 3)), ["fraud"] * 20 + ["ok"] * 180),
        *ONE_CELL,
        until="evaluate",
    )
    assert run.read_json(Artifact.SUMMARY)["positive"] == "fraud"
    assert run.read_json(Artifact.METRICS)["f1"] < 0.5


def test_calibration_does_not_change_predicted_labels(rng):
    y = np.arange(1500) % 20 == 0
    table = make_frame(rng.normal(size=(1500, 2)) + np.outer(y, [1.2, 0]), y)
    run = train(table, *ONE_CELL, until="evaluate")
    result, threshold = (
        load_model(run.root).predict(table),
        run.read_json(Artifact.FIT)["probability_cut"],
    )
    assert result.prediction[y].mean() > 0.55
    assert threshold < 0.2
    assert (result.prediction == (result.probability_True > threshold)).all()
    assert result.probability_True.mean() == pytest.approx(0.05, abs=0.015)
    test_rows = run.read_table(Artifact.PREDICTIONS)
    assert test_rows.prediction.tolist() == result.prediction[test_rows.row].astype(str).tolist()


def test_sentinel_value_is_reported_and_does_not_reduce_the_cv_score():
    table = make_classification_table(300, class_sep=2.5)
    table.loc[:5, "x0"] = -9999
    run = train(table, *AUTO_SCALER)
    assert (
        get_cv_score(run)
        > get_cv_score(train(make_classification_table(300, class_sep=2.5), *AUTO_SCALER)) - 0.03
    )
    assert format_override("data.missing", ["-9999"]) in run.read_json(Artifact.SUMMARY)["notes"][0]


def test_test_rows_do_not_affect_preprocessing_or_tuning():
    table = make_mixed_table()
    first = train(table, *AUTO_SCALER)
    test_rows = first.read_table(Artifact.ROWS).query("part == 'test'").row
    table.loc[test_rows, "weight (kg)"] *= 50
    table.loc[test_rows, "code"] = "Z9"
    second = train(table, *AUTO_SCALER)
    assert first.read_file_hashes("split") != second.read_file_hashes("split")
    for stage in ("scale", "tune"):
        assert first.read_file_hashes(stage) == second.read_file_hashes(stage)


@pytest.mark.parametrize(
    ("table", "random_split_override"),
    [
        (make_grouped_table(group_count=100)[0], "split.copies=apart"),
        (make_random_walk_table(1500, run_length=30), "split.order=random"),
    ],
)
def test_dependent_rows_do_not_bias_the_cv_score(table, random_split_override):
    run = train(table, *ONE_CELL, until="evaluate")
    assert get_cv_score(run) < 0.62
    assert run.read_table(Artifact.LEARNING_CURVE).validation_mean.max() < 0.62
    assert get_cv_score(train(table, *ONE_CELL, random_split_override)) > 0.7

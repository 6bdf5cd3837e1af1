"""Tracking, serving, comparison and reproduction of tasks other than classification."""

import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from pipeline import load_model
from pipeline.cli.main import dispatch
from pipeline.runner.compare import compare_recorded_runs
from pipeline.tracking.store import download_artifacts
from tests.support import ONE_CELL, get_logged_runs, make_frame, run_cli


def make_regression_table(row_count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 2))
    return make_frame(X, 100 * np.sin(2 * X[:, 0]) + rng.normal(size=row_count))


def test_regression_is_tracked_served_compared_and_reproduced(store, monkeypatch):
    make_regression_table(150, seed=0).to_csv("train.csv", index=False)
    new_rows = make_regression_table(80, seed=1)
    new_rows.to_csv("new.csv", index=False)
    overrides = "data.path=train.csv", "data.target=y", *ONE_CELL, "model.coverage=0.8"
    run_cli(*overrides, "tune.C=[0.1,100]", "until=evaluate", "tracking.register=m", "out=good")
    run_cli("from=models:/m/1", "tune.C=0.01", "until=evaluate", "out=bad")

    client, (logged, _) = get_logged_runs()
    params, metrics = logged.data.params, logged.data.metrics
    assert (params["task"], params["model.coverage"]) == ("regression", "0.8")
    assert not params.keys() & {"model.multiclass", "best.multiclass", "best.class_weight"}
    assert metrics["test_score"] == metrics["rmse"]
    scores = [entry.value for entry in client.get_metric_history(logged.info.run_id, "trial_score")]
    assert metrics["trial_best"] == min(scores) < max(scores)

    monkeypatch.setattr(sys, "path", list(sys.path))  # MLflow prepends the bundled code.
    served = mlflow.pyfunc.load_model(download_artifacts("models:/m/1", Path("served")))
    expected = load_model("good").predict(new_rows)
    pd.testing.assert_frame_equal(served.predict(new_rows), expected)
    assert served.metadata.get_output_schema().input_names() == list(expected)

    assert compare_recorded_runs(["bad", "good"]).best_name == "good"
    run_cli("compare", "bad", "good", "input=new.csv", "output=table.csv")
    table = pd.read_csv("table.csv")
    assert (table.run.tolist(), table.significant.tolist()) == (["good", "bad"], [False, True])
    assert table.rmse[0] == pytest.approx(np.sqrt(np.mean((expected.prediction - new_rows.y) ** 2)))
    assert dispatch(["reproduce", "run=good"]) == 0

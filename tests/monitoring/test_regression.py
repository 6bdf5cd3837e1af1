"""Explanations and monitoring of a model with a numeric target."""

import numpy as np
import pandas as pd
import pytest

from pipeline.api.predictor import load_model
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.explain import ClusterSummaries
from pipeline.io.raw_table import RawTable
from pipeline.monitoring.monitor import monitor_batches
from pipeline.monitoring.page import render_monitoring_page
from tests.support import get_failures, make_frame, train


def make_table(row_count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    return make_frame(X, 5000 + 1000 * X[:, 0] + 300 * X[:, 1] + rng.normal(0, 100, row_count))


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    overrides = [
        "task=regression",
        "tune=grid",
        "tune.C=10000",
        "tune.gamma=0.05",
        "scale.method=standard",
    ]
    run = train(
        make_table(400, 0), *overrides, until="explain", folder=tmp_path_factory.mktemp("run")
    )
    assert not get_failures(run)
    return load_model(run.root)


def test_shap_values_and_reasons_are_in_target_units(predictor):
    predictions = predictor.predict(
        pd.DataFrame({"x0": [-1.5, 1.5], "x1": 0, "x2": 0}), explain=True
    )
    totals = predictions.base + predictions.filter(like="shap_").sum(axis=1)
    assert totals.to_numpy() == pytest.approx(predictions.prediction.to_numpy())
    assert predictions.shap_x0.to_numpy() == pytest.approx([-1500, 1500], abs=200)
    assert predictions.reason_1.tolist() == ["x0", "x0"]
    assert predictor.run.read_table(Artifact.IMPORTANCE).column.tolist() == ["x0", "x1", "x2"]
    assert all(
        2000 < cluster.target_mean < 8000 for cluster in predictor.run.load(ClusterSummaries).root
    )


def test_monitor_tests_error_and_coverage(predictor):
    table = make_table(400, 1)
    table.loc[:9, "y"] = np.nan
    result = monitor_batches(predictor.model, [RawTable.from_frame(table)])
    errors = predictor.predict(table).prediction - table.y
    assert result.to_dict()["metrics"]["rmse"] == pytest.approx((errors**2).mean() ** 0.5)
    assert not result.alerts
    shifted = monitor_batches(predictor.model, [RawTable.from_frame(table.assign(y=table.y + 300))])
    assert shifted.performance.degraded_metrics == ["rmse", "interval_coverage"]
    assert "RMSE" in render_monitoring_page(shifted, predictor.model, "new.csv", "run")
    unlabeled = monitor_batches(predictor.model, [RawTable.from_frame(table.assign(y=None))])
    assert "metrics" not in unlabeled.to_dict()

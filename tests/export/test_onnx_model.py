"""Exported graphs, scored in ONNX Runtime and compared with `predict`."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

from pipeline import InputError, load_model
from pipeline.artifacts.records.run import Manifest
from pipeline.export import onnx_model
from pipeline.kernels.kernel import Kernel
from pipeline.model.prediction import to_raw_table
from pipeline.preprocessing.pca import PCAProjection
from pipeline.svm.fit import SVMProblem, fit_path
from pipeline.svm.multiclass import MulticlassStrategy
from pipeline.svm.options import SolverOptions
from pipeline.tasks.classification.calibration import Calibration
from pipeline.tasks.classification.output import ClassificationOutput
from pipeline.tasks.classification.threshold import DecisionRule
from pipeline.tasks.regression.output import ScaleFactor
from tests.export.onnx_runtime import assert_matches_predict
from tests.support import ROOT, make_mixed_table, run_cli, train

FAST = ("tune=grid", "tune.C=1", "tune.gamma=0.1", "experiment=quick", "split.folds=2")


def make_table():
    table = make_mixed_table()
    rng = np.random.default_rng(1)
    table["label"] = rng.choice(["Red", "green", "蓝", None], len(table))
    table["年龄"] = table["年龄"].mask(rng.random(len(table)) < 0.05, -99)
    return table


def make_inference_table():
    """Return rows with unknown, respelled, missing and out-of-range values."""
    table = make_table()[:60]
    table.loc[0:4, "code"] = ["new", None, "a3", "N/A", "-99"]
    table.loc[5:8, "label"] = ["RED", "Green", "purple", "null"]
    table.loc[9:12, "weight (kg)"] = [np.nan, 1e6, -500, -99]
    table.loc[13:15, "seen"] = pd.to_datetime(["1999-12-31T00:00", None, "2031-05-06T07:08"])
    return table


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    args = (*FAST, "scale.method=weighted", "data.missing=-99", "decision.rate=0.3")
    return train(make_table(), *args, until="evaluate", folder=tmp_path_factory.mktemp("run"))


def test_export_writes_a_graph_that_matches_predict_and_names_its_origin(run):
    assert "input_label" in run_cli("export", f"model={run.root}", "output=model.onnx")
    predictor = load_model(run.root)
    assert_matches_predict(predictor, "model.onnx", make_inference_table())
    graph = onnx.load("model.onnx")
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    assert json.loads(metadata["classes"]) == predictor.model.schema.classes
    assert float(metadata["threshold"]) == predictor.model.output.decision.threshold != 0
    assert metadata["data_sha256"] == run.load(Manifest).data_sha256
    assert {opset.domain for opset in graph.opset_import} == {"", "ai.onnx.ml"}


@pytest.mark.parametrize(
    ("kernel", "scaling", "multiclass", "costs", "has_pca"),
    [
        ("laplace", "quantile", "ovo", None, False),
        ("rbf", "minmax", "ovr", None, False),
        ("poly", "standard", "ovo", np.array([1, 5, 1, 2]), False),
        ("linear", "none", "ovr", None, False),
        ("laplace", "standard", "ovo", None, True),
    ],
)
def test_every_kernel_scaling_and_strategy_matches_predict(
    run, kernel, scaling, multiclass, costs, has_pca
):
    predictor = load_model(run.root)
    model = replace(predictor.model, scaling=scaling)
    encoded = model.encode(model.schema.parse_features(to_raw_table(make_table())[0])[0])
    if has_pca:
        projections = {scaling: PCAProjection.fit(encoded, 4)}
        model = replace(model, preprocessor=replace(model.preprocessor, projections=projections))
    X = model.project(
        (encoded + np.roll(encoded, 1, axis=0)) / 2
    )  # Fractional indicators, as SMOTE's.
    y, strategy = np.arange(len(X)) % 4, MulticlassStrategy(multiclass, 4)
    problem = SVMProblem(X, y, np.ones(len(y)), Kernel(kernel, 0.1, 3, 1.0), strategy)
    C = 1e-3 if scaling == "none" else 1.0
    expansion = fit_path(problem, [C], "exact", SolverOptions()).get_expansion(0)
    calibration = Calibration.fit(strategy, expansion.decision_function(X), y)
    output = ClassificationOutput(4, multiclass, calibration, DecisionRule(0.0, costs))
    schema = replace(model.schema, classes=["3", "5", "7", "9"])
    model = replace(model, schema=schema, expansion=expansion, output=output, background=encoded)
    onnx.save(onnx_model.build_onnx_model(model, {}), "model.onnx")
    assert_matches_predict(replace(predictor, model=model), "model.onnx", make_inference_table())


def test_text_column_is_refused_by_name():
    with pytest.raises(InputError, match=r"data\.drop=.*note"):
        run_cli("export", f"model={ROOT / 'tests/format_1/run'}", "output=model.onnx")


def test_graph_that_differs_from_predict_is_not_written(run, monkeypatch):
    compute = onnx_model.compute_decision_values
    monkeypatch.setattr(onnx_model, "compute_decision_values", lambda *args: compute(*args) + 1e-4)
    with pytest.raises(InputError, match="differs from predict"):
        run_cli("export", f"model={run.root}", "output=model.onnx")
    assert not list(Path().glob("*.onnx"))


def test_export_replaces_only_its_own_output(run):
    for _ in range(2):
        run_cli("export", f"model={run.root}", "output=model.onnx")
    Path("other.onnx").write_text("another model")
    for output in ("other.onnx", "table.csv"):
        with pytest.raises(InputError, match=output):
            run_cli("export", f"model={run.root}", f"output={output}")
    assert Path("other.onnx").read_text() == "another model"


def test_regression_and_its_intervals_match_predict():
    table = make_table()
    table["y"] = 1e4 * table["weight (kg)"].fillna(0) + np.random.default_rng(2).normal(0, 1e4, 240)
    args = (*FAST, "task=regression", "scale.method=standard", "data.missing=-99")
    predictor = load_model(train(table, *args, until="evaluate").root)
    factors = np.array([0.5, 2.0, 3.0])
    scale_factors = [
        ScaleFactor(-1, np.array([6e5, 8e5]), [], factors),
        ScaleFactor(0, np.array([60.0, 80.0]), [], factors),
        ScaleFactor("label", np.zeros(0), ["Red", "green"], factors),
    ]
    output = replace(predictor.model.output, scale_factors=scale_factors)
    predictor = replace(predictor, model=replace(predictor.model, output=output))
    onnx.save(onnx_model.build_onnx_model(predictor.model, {}), "model.onnx")
    assert_matches_predict(predictor, "model.onnx", make_inference_table())


def test_anomaly_scores_and_p_values_match_predict():
    args = ("task=anomaly", "data.missing=-99", "experiment=quick", "split.folds=2")
    run = train(make_table(), *args, until="evaluate")
    run_cli("export", f"model={run.root}", "output=model.onnx")
    assert_matches_predict(load_model(run.root), "model.onnx", make_inference_table())

"""Anomaly detection, from the solver to a whole run."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import comb
from sklearn.svm import OneClassSVM

from pipeline import InputError, load_model
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.verdict import Verdict
from pipeline.data.target import Target
from pipeline.explanation.shap_log_scale import LogScaleShapExplainer
from pipeline.kernels.kernel import Kernel
from pipeline.svm.fit import fit_path
from pipeline.svm.options import SolverOptions
from pipeline.tasks.anomaly.output import AnomalyOutput
from pipeline.tasks.anomaly.task import AnomalyTask
from tests.support import get_failures, train

GRID = "task=anomaly", "tune=grid", "tune.nu=[0.1,0.5]", "tune.gamma=[0.5,2]", "split.folds=3"


def make_parts(row_count, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["length", "width", "mass"])
    return table.assign(
        width=table.length + 0.3 * table.width, line=rng.choice(list("ABC"), row_count)
    )


def make_labeled_parts(anomaly_count):
    table = make_parts(300)
    is_anomaly = table.index < anomaly_count
    table.loc[is_anomaly, "mass"] += 8
    return table.assign(y=np.where(is_anomaly, "defect", "ok")).sample(frac=1, random_state=0)


def fit_expansion(X, nu=0.2):
    problem = AnomalyTask().build_problem(
        X, Target.from_class_indices(np.zeros(len(X), int)), Kernel("rbf", 0.3), None
    )
    return fit_path(problem, [1 / nu], "exact", SolverOptions(tolerance=1e-5)).get_expansion(0)


def test_score_is_the_negative_log_of_scikit_learn_score_and_does_not_underflow():
    X = np.random.default_rng(0).normal(size=(200, 3))
    expansion = fit_expansion(X)
    expected = OneClassSVM(gamma=0.3, nu=0.2, tol=1e-5).fit(X).score_samples(2 * X) / (0.2 * 200)
    assert expansion.decision_function(2 * X)[:, 0] == pytest.approx(-np.log(expected), abs=0.01)
    distant = expansion.decision_function(np.outer([1e2, 1e3, 1e6], [1, 0, 0]))[:, 0]
    assert np.isfinite(distant).all()
    assert (np.diff(distant) > 0).all()


@pytest.mark.parametrize(("column_count", "tolerance"), [(4, 1e-9), (9, 0.1)])
def test_shap_values_match_their_definition(column_count, tolerance):
    X = np.random.default_rng(0).normal(size=(60, column_count))
    expansion, background, row = fit_expansion(X), X[:30], X[:1] + 6 * np.eye(column_count)[1]
    masks = np.array(list(itertools.product([False, True], repeat=column_count)))
    mixed = np.where(masks[:, None], row, background).reshape(-1, column_count)
    means = expansion.decision_function(mixed).reshape(len(masks), -1).mean(axis=1)
    weights = 1 / (column_count * comb(column_count - 1, masks.sum(axis=1) - masks.T))
    expected = ((2 * masks.T - 1) * weights) @ means
    explainer = LogScaleShapExplainer(expansion, background, np.arange(column_count))
    assert explainer.compute_values(row, None)[0] == pytest.approx(expected, abs=tolerance)


def test_p_values_are_conformal_and_agree_with_the_labels():
    output = AnomalyOutput.fit(np.arange(199.0), None, rate=0.05)
    columns = output.to_columns(np.arange(-1.0, 201, 0.5)[:, None], ["normal", "anomaly"])
    assert columns["p_value"][[0, -1]].tolist() == [1, 1 / 200]
    assert ((columns["p_value"] <= 0.05) == (columns["prediction"] == "anomaly")).all()


def test_run_without_labels_controls_the_rate_and_explains_anomalies():
    make_parts(900).to_csv("parts.csv", index=False)
    overrides = "data.path=parts.csv", "decision.rate=0.05", "explain.rows=20"
    run = train(None, *GRID, *overrides, until="explain")
    assert not get_failures(run)
    verdict = run.load(Verdict)
    assert (verdict.usable, verdict.caveats) == (True, [])
    assert run.read_json(Artifact.METRICS)["roc_auc"] is None
    assert not run.has_file(Artifact.BOUNDARY)
    assert set(run.read_table(Artifact.TRIALS).nu) == {0.1, 0.5}

    model, new = load_model(run.root), make_parts(4000, seed=1)
    assert 0.025 < (model.predict(new).prediction == "anomaly").mean() < 0.07
    rows = new[:20]
    assert (model.predict(rows.assign(line="Z")).prediction == "anomaly").all()
    typical = model.predict(rows.assign(length=0, width=0, mass=0), explain=True)
    assert typical.rows_for.str.len().all()
    assert not typical.rows_against.str.len().any()
    far, farther = (model.predict(rows.assign(mass=mass)).score for mass in (1e3, 1e4))
    assert (farther > far).all()
    normal = model.predict(rows, explain=True).query("prediction == 'normal'")
    assert normal.rows_for.str.startswith("row").all()
    assert (normal.rows_against == "").all()
    explanation = model.explain(rows.assign(mass=9))
    assert {explanation.feature_names[index] for index in explanation.values.argmax(axis=1)} == {
        "mass"
    }


def test_synthetic_anomalies_cannot_reject_a_model():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(list("ABC"), (200, 3)), columns=["line", "shift", "supplier"])
    table.to_csv("parts.csv", index=False)
    run = train(None, *GRID, "data.path=parts.csv", until="evaluate")
    assert run.load(Verdict).usable


@pytest.mark.parametrize(("anomaly_count", "parts"), [(3, {"test"}), (40, {"test", "validation"})])
def test_known_anomalies_are_never_trained_on(anomaly_count, parts):
    table = make_labeled_parts(anomaly_count)
    run = train(table.assign(w=100), *GRID, "data.weight=w", until="evaluate")
    rows = run.read_table(Artifact.ROWS)
    assert set(rows.part[(table.y == "defect").to_numpy()]) == parts
    assert run.read_json(Artifact.METRICS)["roc_auc"] > 0.99
    assert not get_failures(run)


def test_test_file_may_hold_the_only_anomalies():
    make_labeled_parts(10).assign(length=lambda table: table.length + 0.01).to_csv(
        "test.csv", index=False
    )
    run = train(
        make_parts(300, seed=2).assign(y="ok"), *GRID, "data.test_path=test.csv", until="evaluate"
    )
    assert run.read_json(Artifact.METRICS)["recall"] == 1


@pytest.mark.parametrize(
    ("labels", "overrides"),
    [
        (["ok", "bent", "torn"], []),
        (["ok", "bent"], ["data.positive=bnet"]),
        (["bent"], ["data.positive=bent"]),
    ],
)
def test_ambiguous_or_unknown_anomaly_label_is_rejected(labels, overrides):
    with pytest.raises(InputError, match=r"data\.positive"):
        train(make_parts(60).assign(y=np.resize(labels, 60)), *GRID, *overrides, until="split")

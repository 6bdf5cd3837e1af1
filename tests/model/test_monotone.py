"""Monotone constraints, from the solver to explanations and ONNX."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import shap
from scipy import sparse

from pipeline import InputError, load_model
from pipeline.explanation.explainer import Explainer
from pipeline.kernels.kernel import KERNEL_NAMES
from pipeline.model.prediction import to_raw_table
from pipeline.svm.fit import fit_path
from pipeline.svm.options import SolverOptions
from tests.export.onnx_runtime import assert_matches_predict
from tests.support import run_cli, train
from tests.svm.samples import make_dense_data, make_problem

CONSTRAINTS = "model.monotone={debt: increasing, income: decreasing}"
FAST = ("tune=grid", "tune.C=3", "tune.gamma=0.3", "experiment=quick", "split.folds=2")


def make_table(row_count=400):
    """The risk rises with debt, but for a dip. A missing debt means a low risk."""
    rng = np.random.default_rng(0)
    debt = rng.poisson(2, row_count).astype(float)
    income, age = rng.normal(size=(2, row_count))
    is_missing = rng.random(row_count) < 0.3
    risk = debt - 3 * (debt == 3) - income + age**2 - 6 * is_missing + rng.normal(size=row_count)
    table = pd.DataFrame({"region": rng.choice(list("abc"), row_count), "age": age})
    return table.assign(debt=np.where(is_missing, np.nan, debt), income=income, y=risk)


@pytest.fixture(scope="module", params=["classification", "regression"])
def predictor(request, tmp_path_factory):
    table = make_table()
    if request.param == "classification":
        table["y"] = np.where(table.y > 2, "bad", "good")
    args = (*FAST, CONSTRAINTS, "scale.method=weighted", f"task={request.param}")
    return load_model(
        train(table, *args, until="evaluate", folder=tmp_path_factory.mktemp("run")).root
    )


def get_scores(predictor, table):
    predictions = predictor.predict(table)
    return predictions["score" if predictor.model.schema.classes else "prediction"].to_numpy()


@pytest.mark.parametrize(("column", "sign"), [("debt", 1), ("income", -1)])
def test_sweeping_a_constrained_column_never_reverses_the_score(predictor, column, sign):
    grid = np.r_[-1e6, np.linspace(-4, 9, 53), 1e6]
    rows = make_table()[:40].assign(age=lambda table: 3 * table.age)
    swept = rows.loc[rows.index.repeat(len(grid))].assign(**{column: np.tile(grid, len(rows))})
    steps = sign * np.diff(get_scores(predictor, swept).reshape(len(rows), -1))
    assert steps.min() > -1e-12
    assert steps.sum(axis=1).min() > 0.3


def test_shap_values_match_the_exact_explainer(predictor):
    model = predictor.model
    features, _ = model.schema.parse_features(to_raw_table(make_table()[:3])[0])
    X, explainer = model.encode(features), Explainer(model)

    def evaluate_coalitions(masks, row):
        is_present = masks[:, explainer.group_indices].astype(bool)
        rows = np.where(is_present[:, None], row, model.background).reshape(-1, len(row))
        return model.expansion.decision_function(rows).reshape(len(masks), -1).mean(axis=1)

    actual = explainer.explain(X, np.ones(3, int), 1).values
    for row, values in zip(X, actual, strict=True):
        exact = shap.explainers.Exact(partial(evaluate_coalitions, row=row), np.zeros((1, 4)))
        assert values == pytest.approx(exact(np.ones((1, 4))).values[0], abs=1e-4)


def test_most_favorable_value_is_never_a_reason_for_a_high_score(predictor):
    rows = make_table()[:60].assign(debt=0.0, income=-3.0, age=2.0)
    predictions = predictor.predict(rows, explain=True)
    is_high = get_scores(predictor, rows) > np.maximum(predictions.base, 0)
    assert is_high.any()
    assert "debt" not in predictions.loc[is_high, ["reason_1", "reason_2", "reason_3"]].to_numpy()


def test_onnx_graph_matches_predict(predictor):
    run_cli("export", f"model={predictor.run.root}", "output=model.onnx")
    assert_matches_predict(predictor, "model.onnx", make_table()[:50])


@pytest.mark.parametrize(
    ("solver", "convert"), [("exact", sparse.csr_array), ("nystroem", np.asarray)]
)
@pytest.mark.parametrize("kernel", KERNEL_NAMES)
def test_every_kernel_and_solver_is_monotone_and_consistent(kernel, solver, convert):
    X, y = make_dense_data(150)
    y = np.where(X[:, 0] > 1, 1, y)
    problem = replace(make_problem(convert(X), y, kernel), monotone={0: 1, 3: -1})
    path = fit_path(problem, [0.5, 5], solver, SolverOptions())
    expansion = path.get_expansion(1)
    values = expansion.decision_function(convert(X))
    steps = expansion.decision_function(convert(X + np.eye(8)[0] - np.eye(8)[3])) - values
    assert steps.min() > -1e-9
    assert steps.max() > 0.1
    assert path.compute_decision_values(convert(X))[1] == pytest.approx(values, abs=1e-3)
    support_values = values[path.get_dual_coef(1).nonzero()]
    assert path.get_support_decision_values(1).data == pytest.approx(support_values, abs=1e-2)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["model.monotone={region: increasing}"], "region"),
        (["model.monotone={dept: increasing}"], "debt"),
        (["model.monotone={debt: up}"], "increasing"),
        ([CONSTRAINTS, "scale.pca=2"], "scale.pca=null"),
        ([CONSTRAINTS, "task=classification"], "data.relabel"),
    ],
)
def test_impossible_constraint_is_refused(overrides, expected):
    table = make_table(90).assign(
        y=np.arange(90) % 3 if "task=classification" in overrides else np.arange(90) % 2
    )
    with pytest.raises(InputError, match=expected):
        train(table, *FAST, *overrides)

"""A run's SHAP values, with the shap library as the oracle."""

import numpy as np
import pandas as pd
import pytest
import shap
from scipy import sparse

from pipeline import load_model
from pipeline.artifacts.layout import Artifact
from pipeline.data.schema import FeatureTable
from pipeline.explanation.explainer import Explainer
from pipeline.explanation.shap_exact import ExactShapExplainer
from tests.support import ONE_CELL, get_failures, make_classification_table, make_frame, train


@pytest.mark.parametrize(
    ("overrides", "tolerance"),
    [
        (["model.multiclass=ovo"], 1e-7),
        (["model.multiclass=ovr", "model.kernel=laplace"], 1e-7),
        (["model.kernel=linear", "scale.pca=3"], 1e-7),
        (["model.kernel=poly", "model.degree=3"], 0.05),
        (["scale.pca=3"], 0.05),
    ],
)
def test_values_match_shap_exact_explainer(overrides, tolerance):
    table = make_classification_table(150, 5, 3)
    run = train(table, *ONE_CELL, "explain.rows=20", *overrides, until="explain")
    assert not get_failures(run)
    predictor = load_model(run.root)
    model = predictor.model
    strategy = model.output.strategy
    X = table.drop(columns="y")
    shap_table = run.read_table(Artifact.SHAP)[::4]
    background = X.to_numpy()[run.read_table(Artifact.BACKGROUND).row]
    oracle = shap.explainers.Exact(
        lambda rows: model.decision_function(FeatureTable(rows, {})), background
    )(X.to_numpy()[shap_table.row])
    problem_names = strategy.get_problem_names(model.schema.classes)
    predictions = predictor.predict(X.iloc[shap_table.row])
    for index, (_, row) in enumerate(shap_table.iterrows()):
        label = int(row["class"])
        competitor = int(row.against) if strategy.uses_voting else "the rest"
        sign = 1 if f"{label} vs {competitor}" in problem_names else -1
        problem = problem_names.index("{} vs {}".format(*(label, competitor)[::sign]))
        values = row.filter(like="shap_").to_numpy(float)
        expected = sign * oracle.values[index, :, problem]
        assert values == pytest.approx(expected, abs=tolerance * np.abs(oracle.values).max())
        assert row.base == pytest.approx(sign * oracle.base_values[index, problem])
        assert values.sum() + row.base == pytest.approx(predictions[f"score_{label}"].iloc[index])


@pytest.fixture(scope="module")
def ordinal_predictor(tmp_path_factory):
    """A one-vs-one model of three classes that are ordered along x0."""
    X = np.random.default_rng(0).normal(size=(150, 3))
    table = make_frame(X, np.digitize(X[:, 0], [-0.5, 0.5]))
    directory = tmp_path_factory.mktemp("ordinal")
    run = train(table, *ONE_CELL, "model.multiclass=ovo", until="evaluate", folder=directory)
    return load_model(run.root)


def test_prediction_is_explained_against_closest_competing_class(ordinal_predictor):
    table = pd.DataFrame({"x0": [-0.3, 0.3], "x1": 0, "x2": 0})
    predictions = ordinal_predictor.predict(table, explain=True)
    assert predictions.prediction.tolist() == [1, 1]
    assert predictions.against.astype(int).tolist() == [0, 2]
    totals = predictions.base + predictions.filter(like="shap_").sum(axis=1)
    assert totals.to_numpy() == pytest.approx(predictions.score_1.to_numpy())


def test_non_additive_values_raise(ordinal_predictor, monkeypatch):
    model = ordinal_predictor.model
    rng = np.random.default_rng(0)
    monkeypatch.setattr(
        ExactShapExplainer, "compute_values", lambda _, X, sums: rng.normal(size=X.shape)
    )
    with pytest.raises(ArithmeticError, match="additivity"):
        Explainer(model).explain(model.background[:4], np.zeros(4, int), 1)


def test_text_is_explained_by_word_and_sparse_matches_dense():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    fillers = [" ".join(f"w{k}" for k in rng.integers(500, size=8)) for _ in y]
    texts = [
        f"{filler} {'退款' if label else '谢谢'}" for filler, label in zip(fillers, y, strict=True)
    ]
    table = pd.DataFrame({"text": texts, "y": y})
    run = train(table, *ONE_CELL, "explain.rows=20", until="explain")
    assert run.read_table(Artifact.IMPORTANCE).word[0] in ("退款", "谢谢")
    model = load_model(run.root).model
    assert sparse.issparse(model.background)
    X = model.expansion.basis_vectors[:2]
    actual = Explainer(model).explain(X, np.ones(2, int), 1)
    dense = ExactShapExplainer(model.expansion, model.background.toarray(), np.arange(X.shape[1]))
    expected = dense.compute_values(X, actual.scores - actual.base_values)
    assert actual.values == pytest.approx(expected, abs=1e-6)


def test_informative_feature_ranks_first_with_representative_background():
    X = np.random.default_rng(0).normal(size=(400, 5))
    run = train(make_frame(X, X[:, 2] > 1), *ONE_CELL, "tune.gamma=0.05", until="explain")
    importance = run.read_table(Artifact.IMPORTANCE)
    assert importance.column[0] == "x2"
    assert importance.importance[0] > 0.7 * importance.importance.sum()
    assert X[run.read_table(Artifact.BACKGROUND).row, 2].std() == pytest.approx(1, abs=0.15)

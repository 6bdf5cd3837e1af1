"""The support vectors, margins and weights of a run."""

import numpy as np
import pytest

from pipeline import load_model
from pipeline.artifacts.layout import Artifact
from tests.support import ONE_CELL, get_failures, make_classification_table, make_mixed_table, train


def test_support_vectors_refer_to_source_rows():
    table = make_mixed_table().assign(empty="")
    table.loc[[3, 17], "y"] = ""
    run = train(table, *ONE_CELL, "model.smote=true", until="explain")
    vectors = run.read_table(Artifact.SUPPORT_VECTORS)
    source_rows = table.iloc[vectors.row]
    assert vectors["class"].tolist() == source_rows.y.tolist()
    assert vectors["年龄"].tolist() == source_rows["年龄"].tolist()
    assert vectors.seen.tolist() == source_rows.seen.astype(str).tolist()
    decisions = load_model(run.root).predict(table).score.to_numpy()[vectors.row]
    margins = decisions * np.where(source_rows.y == "患病", 1, -1)
    assert vectors.slack.to_numpy() == pytest.approx(np.maximum(1 - margins, 0), abs=1e-4)
    assert (vectors.position == "wrong side").tolist() == (margins < 0).tolist()
    shap_columns = list(run.read_table(Artifact.SHAP).filter(like="shap_"))
    assert shap_columns == [f"shap_{name}" for name in table.columns[1:5]]
    assert not get_failures(run)


def test_linear_weights_are_in_original_units():
    table = make_classification_table().assign(x0=lambda frame: 1000 * frame.x0 + 5e4)
    run = train(table, *ONE_CELL, "model.kernel=linear", until="explain")
    intercept, *weights = run.read_table(Artifact.WEIGHTS).iloc[:, 2]
    X = table.drop(columns="y")
    predictor = load_model(run.root)
    assert (X @ weights + intercept).to_numpy() == pytest.approx(
        predictor.predict(X).score.to_numpy()
    )
    expected_width = 2 / np.linalg.norm(predictor.model.expansion.basis_vectors)
    assert run.read_table(Artifact.MARGINS).width[0] == pytest.approx(expected_width)


def test_refit_on_support_vectors_preserves_boundary():
    run = train(make_classification_table(400, classes=3), *ONE_CELL, until="evaluate")
    ablation = run.read_json(Artifact.ABLATION)
    assert ablation["alone"]["same_labels"] == 1
    assert ablation["alone"]["largest_shift"] < 0.01 < ablation["without"]["largest_shift"]
    assert ablation["alone"]["rows"] + ablation["without"]["rows"] == ablation["all"]["rows"]

"""Partial dependence, with scikit-learn as the oracle."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.inspection import partial_dependence

from pipeline.api.predictor import load_model
from pipeline.data.schema import FeatureTable
from pipeline.explanation.partial_dependence import compute_partial_dependences
from tests.support import ONE_CELL, make_frame, train


def test_curves_match_sklearn_and_reversals_are_counted():
    X = np.random.default_rng(0).uniform(-1, 1, size=(120, 2))
    run = train(
        make_frame(X, (2 * X[:, 0] + 3 * X[:, 1] ** 2 > 1) * 1),
        *ONE_CELL,
        "data.positive=1",
        until="evaluate",
    )
    model = load_model(run.root).model

    class DecisionFunction(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            self.n_features_in_ = X.shape[1]
            return self

        def predict(self, X):
            return model.decision_function(FeatureTable(X, {}))[:, 0]

    X = X[:80]
    rising, u_shaped = compute_partial_dependences(model, FeatureTable(X, {}), ["x0", "x1"], 1).root
    expected = partial_dependence(
        DecisionFunction().fit(X, None), X, [0], kind="both", custom_values={0: rising.grid}
    )
    assert rising.mean == pytest.approx(expected["average"][0])
    assert rising.direction == "increasing"
    curves = expected["individual"][0]
    has_reversal = np.diff(curves).min(axis=1) < -0.01 * DecisionFunction().predict(X).std()
    assert rising.opposing_fraction == has_reversal.mean()
    assert u_shaped.opposing_fraction > 0.9

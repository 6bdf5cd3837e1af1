"""Probabilities, held to scikit-learn's."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from pipeline import SVM
from pipeline.svm.multiclass import MulticlassStrategy
from pipeline.tasks.classification.calibration import Calibration
from tests.svm.samples import make_dense_data

BINARY = MulticlassStrategy("ovo", 2)


@pytest.mark.parametrize("unit", [1, 1e-4, 1e4])
def test_platt_scaling_matches_sklearn(unit):
    X, y = make_dense_data(400)
    model = SVC().fit(X[:200], y[:200])
    reference = CalibratedClassifierCV(FrozenEstimator(model)).fit(X[200:], y[200:])
    sigmoid = reference.calibrated_classifiers_[0].calibrators[0]
    decision_values = unit * model.decision_function(X[200:])[:, None]
    calibration = Calibration.fit(BINARY, decision_values, y[200:])
    assert [calibration.coef[0] * unit, calibration.intercepts[0]] == pytest.approx(
        [-sigmoid.a_, -sigmoid.b_], abs=1e-4
    )
    expected = reference.predict_proba(X[200:])
    assert calibration.predict_proba(BINARY, decision_values) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("scores", [np.zeros(8), np.arange(8.0)])
def test_constant_or_reversed_scores_give_the_prior(scores):
    fitted = Calibration.fit(BINARY, scores[:, None], np.repeat([1, 0], [2, 6]))
    assert fitted.coef[0] > 0
    assert fitted.predict_proba(BINARY, scores[:, None])[:, 1] == pytest.approx(0.3, abs=1e-4)


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_multiclass_calibration_is_not_underconfident(multiclass):
    X, y = make_blobs(2000, 6, centers=20, cluster_std=2.7, random_state=0)
    train, test = slice(300), slice(300, None)
    strategy = MulticlassStrategy(multiclass, 20)
    model = SVM(multiclass=multiclass)
    held_out = np.empty((300, len(strategy.signs)))
    for fit, held in StratifiedKFold(5).split(X[train], y[train]):
        held_out[held] = model.fit(X[fit], y[fit]).expansion_.decision_function(X[held])
    decision_values = model.fit(X[train], y[train]).expansion_.decision_function(X[test])
    y_proba = Calibration.fit(strategy, held_out, y[train]).predict_proba(strategy, decision_values)
    accuracy = np.mean(y_proba.argmax(axis=1) == y[test])
    assert y_proba.max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)
    reference = CalibratedClassifierCV(SVC(), ensemble=False).fit(X[train], y[train])
    assert log_loss(y[test], y_proba) < log_loss(y[test], reference.predict_proba(X[test]))

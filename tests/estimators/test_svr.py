"""`SVR`, compared with scikit-learn."""

import doctest

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_friedman1
from sklearn.utils.estimator_checks import check_estimator

from pipeline import SVR
from pipeline.estimators import svr


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_predictions_match_scikit_learn_with_weights_and_duplicate_rows(kernel, convert):
    X, y = make_friedman1(200, noise=1, random_state=0)
    X, y = np.vstack([X, X[:40]]), np.concatenate([y, y[:20], y[20:40] + 1]) + 1000
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    params = {"C": 5, "kernel": kernel, "gamma": 0.5, "epsilon": 0.4, "tol": 1e-4}
    model = SVR(**params).fit(convert(X), y, weights)
    reference = svm.SVR(**params).fit(X, y, weights)
    assert model.predict(X) == pytest.approx(reference.predict(X), abs=5e-3)
    assert abs(model.dual_coef_).sum() == pytest.approx(abs(reference.dual_coef_).sum(), rel=1e-3)


@pytest.mark.parametrize("solver", ["exact", "nystroem", "linear"])
def test_constant_target_is_predicted(solver):
    X, _ = make_friedman1(50, random_state=0)
    assert SVR(solver=solver).fit(X, np.full(50, 7.0)).predict(X) == pytest.approx(7)


@pytest.mark.parametrize("params", [{"epsilon": -1}, {"epsilon": np.nan}, {"loss": "hinge"}])
def test_invalid_parameter_is_named_in_the_error(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        SVR(**params).fit([[0], [1]], [0, 1])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_estimator_passes_scikit_learn_checks_and_its_doctest():
    assert {result["status"] for result in check_estimator(SVR())} <= {"passed", "skipped"}
    assert doctest.testmod(svr) == (0, 1)

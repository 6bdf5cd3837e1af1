"""`SVM`, compared with scikit-learn."""

import doctest

import numpy as np
import pytest
from joblib import parallel_config
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from pipeline import SVM
from pipeline.estimators import svc
from pipeline.kernels.kernel import Kernel
from pipeline.svm import fit
from pipeline.utils.arrays import hash_rows
from tests.svm.samples import compute_reference_kernel, make_dense_data, make_sparse_data

KERNELS = [{"kernel": "rbf"}, {"kernel": "linear"}, {"kernel": "poly", "degree": 3, "coef0": 1.0}]


@pytest.mark.parametrize(
    "dataset",
    [make_dense_data(), make_dense_data(feature_count=50), make_sparse_data()],
    ids=["narrow", "wide", "sparse"],
)
@pytest.mark.parametrize("weights", [None, "balanced", {0: 3.0}])
@pytest.mark.parametrize("name", ["rbf", "laplace", "linear", "poly"])
def test_two_classes_match_svc(name, weights, dataset):
    X, y = dataset
    matrix = compute_reference_kernel(Kernel(name, 0.05, 3, 1.0), X, X)
    params = {"C": 2.0, "class_weight": weights, "tol": 1e-4}
    model = SVM(kernel=name, gamma=0.05, coef0=1.0, **params).fit(X, y)
    reference = SVC(kernel="precomputed", **params).fit(matrix, y)

    def compute_objective(model):
        dual_coef = model.dual_coef_[0]
        return (
            np.abs(dual_coef).sum()
            - dual_coef @ matrix[np.ix_(model.support_, model.support_)] @ dual_coef / 2
        )

    assert 10 < len(model.support_) < len(y)
    assert compute_objective(model) == pytest.approx(compute_objective(reference), rel=1e-5)
    assert model.decision_function(X) == pytest.approx(
        reference.decision_function(matrix), abs=5e-3
    )
    if name == "linear":
        assert model.coef_ == pytest.approx(reference.dual_coef_ @ X[reference.support_], abs=2e-3)


@pytest.mark.parametrize("kernel", KERNELS)
def test_ovo_and_ovr_match_scikit_learn(kernel):
    X, y = make_dense_data(class_count=4)
    ovo = SVC(break_ties=True, **kernel).fit(X, y)
    assert np.mean(SVM(**kernel).fit(X, y).predict(X) == ovo.predict(X)) > 0.995
    ovr = OneVsRestClassifier(SVC(**kernel)).fit(X, y).decision_function(X)
    model = SVM(multiclass="ovr", **kernel).fit(X, y)
    assert model.decision_function(X) == pytest.approx(ovr, abs=0.02)


@pytest.mark.parametrize("offset", [0, 1e4, 1e6])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("name", ["rbf", "laplace", "linear"])
def test_model_is_invariant_to_sparsity_and_translation(name, convert, offset):
    X, y = make_dense_data(feature_count=40)
    matrix = compute_reference_kernel(Kernel(name, 0.03), X, X)
    expected = SVC(kernel="precomputed", tol=1e-4).fit(matrix, y).decision_function(matrix)
    model = SVM(kernel=name, gamma=0.03, tol=1e-4).fit(convert(X + offset), y)
    for X_test in (X + offset, sparse.csr_array(X + offset)):
        assert model.decision_function(X_test) == pytest.approx(expected, abs=5e-3)


def test_sample_weights_multiply_balanced_class_weights():
    X, y = make_dense_data()
    weights = np.where(y == 1, 5.0, 1.0) * np.random.default_rng(0).integers(1, 4, len(y))
    model, reference = (
        estimator_class(gamma=0.1, class_weight="balanced").fit(X, y, weights)
        for estimator_class in (SVM, SVC)
    )
    assert model.decision_function(X) == pytest.approx(reference.decision_function(X), abs=5e-3)


def test_squared_hinge_matches_svc_with_an_added_diagonal():
    X, y = make_dense_data()
    matrix = compute_reference_kernel(Kernel("rbf", 0.1), X, X)
    reference = SVC(C=1e9, kernel="precomputed").fit(matrix + np.eye(len(y)) / 6, y)
    model = SVM(C=3, gamma=0.1, loss="squared_hinge").fit(X, y)
    assert model.decision_function(X) == pytest.approx(
        reference.decision_function(matrix), abs=5e-3
    )


def test_only_identical_rows_are_merged(monkeypatch):
    approximate = np.array([[2**0.5 / 2, 0], [0, 1 / 2**0.5]])
    assert len(set(hash_rows(approximate))) == 2
    X, y = make_dense_data()
    expected = SVC().fit(X, y).decision_function(X)
    monkeypatch.setattr(svc, "hash_rows", lambda X: np.zeros(X.shape[0], np.uint64))
    for convert in (np.asarray, sparse.csr_array):
        assert SVM().fit(convert(X), y).decision_function(X) == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_the_linear_solver_matches_linear_svc(convert):
    X, y = make_dense_data()
    reference = LinearSVC(intercept_scaling=100, tol=1e-8).fit(X, y)
    assert SVM(solver="linear").fit(convert(X), y).coef_ == pytest.approx(reference.coef_, abs=0.01)


@pytest.mark.parametrize(
    ("name", "dataset"),
    [("rbf", make_dense_data(1500)), ("laplace", make_sparse_data(1500, (3, 40)))],
)
def test_nystroem_agrees_with_the_exact_model(name, dataset):
    X, y = dataset
    approximate, exact = (
        SVM(kernel=name, gamma=0.05, solver=s).fit(X, y) for s in ("nystroem", "exact")
    )
    assert np.mean(approximate.predict(X) == exact.predict(X)) > 0.9


def test_ill_conditioned_fit_terminates_with_a_convergence_warning():
    rng = np.random.default_rng(0)
    with pytest.warns(ConvergenceWarning):
        SVM(1e6, kernel="linear").fit(rng.normal(size=(200, 5)), rng.integers(2, size=200))


def test_n_jobs_follows_the_scikit_learn_convention(monkeypatch):
    thread_counts = []
    fit_path = fit.fit_path

    def record_thread_count(problem, C_values, solver, options):
        thread_counts.append(options.thread_count)
        return fit_path(problem, C_values, solver, options)

    monkeypatch.setattr(svc, "fit_path", record_thread_count)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    for job_count in (None, 3, -1):
        SVM(n_jobs=job_count).fit(*make_dense_data(50))
    with parallel_config(n_jobs=5):
        SVM().fit(*make_dense_data(50))
    assert thread_counts == [1, 3, 1, 5]


@pytest.mark.parametrize(
    "params",
    [
        {"C": 0},
        {"C": np.nan},
        {"kernel": "sigmoid"},
        {"gamma": "wide"},
        {"degree": 0},
        {"tol": "x"},
    ],
)
def test_invalid_parameter_is_named_in_the_error(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        SVM(**params).fit(*make_dense_data(50))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_estimator_passes_scikit_learn_checks_and_its_doctest():
    assert {result["status"] for result in check_estimator(SVM())} <= {"passed", "skipped"}
    assert doctest.testmod(svc) == (0, 1)

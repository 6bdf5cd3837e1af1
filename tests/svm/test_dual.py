"""Dual problems other than the hinge loss, compared with LIBSVM or with the KKT conditions."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.svm import SVC, SVR, OneClassSVM

from pipeline.kernels.feature_matrix import HybridMatrix
from pipeline.kernels.kernel import Kernel
from pipeline.svm import dual, one_vs_one
from pipeline.svm.fit import SVMProblem, fit_path
from pipeline.svm.losses import REGRESSION_LOSSES, Loss
from pipeline.svm.options import OperationCounter, SolverOptions
from pipeline.svm.problem import DualProblem
from tests.svm.samples import compute_reference_kernel, make_dense_data, make_problem

KERNEL = Kernel("rbf", 0.1)
OPTIONS = SolverOptions(tolerance=1e-4)
C_VALUES = [0.01, 0.5, 4.0, 100.0]


@pytest.fixture(params=["cached", "chunked"], autouse=True)
def solver_type(request, monkeypatch):
    if request.param == "chunked":
        monkeypatch.setattr(dual, "MAX_CACHED_ROWS", 150)
        monkeypatch.setattr(dual, "_CHUNK_SIZE", 100)
        monkeypatch.setattr(one_vs_one, "_MAX_BATCHED_ROWS", 0)


def solve(X, problem, C_values):
    """Return the dual coefficients, of shape (C values, rows), and the intercepts."""
    with dual.allocate_workspace(len(X), OPTIONS) as workspace:
        rows = HybridMatrix.from_matrix(X, np.float32)
        solver = dual.make_dual_solver(KERNEL, rows, workspace, OperationCounter(OPTIONS))
        solutions = solver.solve(problem, np.array(C_values), np.arange(len(X)))
    assert solutions.converged.all()
    return solutions.to_matrix(solutions.dual_coef, len(X)).toarray().T, solutions.intercepts


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_squared_hinge_path_matches_svc_with_an_added_diagonal(multiclass):
    X, y = make_dense_data(class_count=3)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    diagonal = 1 / (2 * weights)
    problem = make_problem(X, y, multiclass=multiclass)
    problem = replace(problem, sample_weight=weights, loss=Loss("squared_hinge"))
    path = fit_path(problem, C_VALUES, "exact", OPTIONS)
    matrix = compute_reference_kernel(KERNEL, X, X)
    assert path.converged.all()
    for step, C in enumerate(C_VALUES):
        actual = path.get_expansion(step).decision_function(X)
        for index, (rows, signs) in enumerate(problem.iter_binary_problems()):
            regularized = matrix[np.ix_(rows, rows)] + np.diag(diagonal[rows] / C)
            reference = SVC(C=1e9, kernel="precomputed", tol=1e-6).fit(regularized, signs)
            expected = reference.decision_function(matrix[:, rows])
            assert actual[:, index] == pytest.approx(expected, abs=2e-3)
        support_values = path.get_support_decision_values(step).data
        assert support_values == pytest.approx(actual[path.get_dual_coef(step).nonzero()], abs=1e-3)


@pytest.mark.parametrize("name", ["rbf", "linear"])
def test_one_class_path_matches_one_class_svm_at_nu_over_C(name):
    X = make_dense_data()[0] + 3
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    problem = SVMProblem(X, np.zeros(len(X)), weights, Kernel(name, 0.1), loss=Loss("one_class"))
    path = fit_path(problem, [1, 4], "exact", OPTIONS)
    for C, actual in zip([1, 4], path.compute_decision_values(X)[..., 0], strict=True):
        reference = OneClassSVM(kernel=name, gamma=0.1, nu=0.5 / C, tol=1e-6)
        expected = C * reference.fit(X, sample_weight=weights).decision_function(X)
        assert actual == pytest.approx(expected, abs=1e-4 * abs(expected).max())


@pytest.mark.parametrize("epsilon", [0.0, 0.3, 100.0])
@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_regression_path_matches_svr(loss, epsilon):
    X, _ = make_dense_data()
    rng = np.random.default_rng(0)
    y, weights = np.sin(X[:, 0]) + rng.normal(5, 0.3, len(X)), rng.uniform(0.5, 2, len(X))
    problem = SVMProblem(X, y, weights, KERNEL, loss=Loss(loss, epsilon))
    path = fit_path(problem, C_VALUES, "exact", OPTIONS)
    matrix = compute_reference_kernel(KERNEL, X, X)
    assert path.converged.all()
    for step, C in enumerate(C_VALUES):
        reference = SVR(kernel="precomputed", C=C, epsilon=epsilon, tol=1e-6)
        if loss == "epsilon_insensitive":
            reference.fit(matrix, y, weights)
        else:
            reference.set_params(C=1e9).fit(matrix + np.diag(1 / (2 * C * weights)), y)
        actual = path.get_expansion(step).decision_function(X)
        assert actual[:, 0] == pytest.approx(reference.predict(matrix), abs=2e-3)
        assert path.compute_decision_values(X)[step] == pytest.approx(actual, abs=1e-3)
        support_values = path.get_support_decision_values(step).data
        assert support_values == pytest.approx(actual[path.get_dual_coef(step).nonzero()], abs=1e-3)


def test_intercept_is_finite_if_every_row_is_at_its_upper_bound():
    X, _ = make_dense_data()
    _, intercepts = solve(X, DualProblem.create(np.zeros(len(X)), 0.0, 1.0, initial=1.0), [1.0])
    row_sums = compute_reference_kernel(KERNEL, X, X).sum(axis=1)
    assert intercepts == pytest.approx([-row_sums.max()], rel=1e-5)


@pytest.mark.parametrize("initial", [0.0, 0.005])
@pytest.mark.parametrize(("bound", "diagonal"), [(1.0, 0.0), (1.0, 0.3), (np.inf, 0.3)])
def test_general_path_satisfies_the_kkt_conditions(bound, diagonal, initial):
    X, _ = make_dense_data()
    linear_term = 3 * X[:, 0] + np.random.default_rng(0).normal(size=len(X))
    problem = DualProblem.create(linear_term, -bound, 2 * bound, diagonal, initial)
    matrix = compute_reference_kernel(KERNEL, X, X)
    for C, coef, intercept in zip(C_VALUES, *solve(X, problem, C_VALUES), strict=True):
        residuals = linear_term - matrix @ coef - diagonal / C * coef - intercept
        relative_coef = coef / (C * bound)
        assert coef.sum() == pytest.approx(initial * len(X), abs=1e-8)
        assert -1 - 1e-9 < relative_coef.min() <= relative_coef.max() < 2 + 1e-9
        assert residuals[relative_coef < 2 - 1e-9].max() < 2e-3
        assert residuals[relative_coef > -1 + 1e-9].min() > -2e-3

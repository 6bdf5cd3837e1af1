"""Regularization paths, and problems that exceed the kernel cache."""

import numpy as np
import pytest
from sklearn.svm import SVC

from pipeline.svm import dual, kernel_expansion, one_vs_one
from pipeline.svm.fit import fit_path
from pipeline.svm.options import SolverOptions
from tests.svm.samples import (
    compute_reference_kernel,
    make_dense_data,
    make_problem,
    make_sparse_data,
)

CASES = [("rbf", make_dense_data), ("laplace", make_sparse_data)]


@pytest.mark.parametrize(("name", "make_data"), CASES)
def test_each_step_of_a_path_matches_svc(name, make_data):
    problem = make_problem(*make_data(), name)
    C_values = [0.1, 1, 10, 100]
    matrix = compute_reference_kernel(problem.kernel, problem.X, problem.X)
    steps = fit_path(problem, C_values, "exact", SolverOptions()).compute_decision_values(problem.X)
    for C, actual in zip(C_values, steps, strict=True):
        expected = SVC(C=C, kernel="precomputed").fit(matrix, problem.y)
        assert actual[:, 0] == pytest.approx(expected.decision_function(matrix), abs=0.02)


@pytest.mark.parametrize(("name", "make_data"), CASES)
def test_cache_size_chunking_and_compiled_prediction_change_only_rounding(
    name, make_data, monkeypatch
):
    problem = make_problem(*make_data(2500), name)

    def fit_and_predict(options):
        path = fit_path(problem, [1.0], "exact", options)
        return path.get_expansion(0).decision_function(problem.X[:300])

    expected = fit_and_predict(SolverOptions())
    assert fit_and_predict(SolverOptions(cache_bytes=1000)) == pytest.approx(expected, abs=5e-3)
    monkeypatch.setattr(kernel_expansion, "_MIN_COMPILED_WORK", 0)
    assert fit_and_predict(SolverOptions()) == pytest.approx(expected, abs=1e-10)
    monkeypatch.setattr(dual, "MAX_CACHED_ROWS", 1000)
    monkeypatch.setattr(dual, "_CHUNK_SIZE", 500)
    chunked = fit_and_predict(SolverOptions())
    assert chunked == pytest.approx(expected, abs=5e-3)
    assert np.array_equal(fit_and_predict(SolverOptions(thread_count=2)), chunked)


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
@pytest.mark.parametrize("solver", ["exact", "nystroem", "linear"])
def test_support_decision_values_match_the_expansion(solver, multiclass):
    X, y = make_dense_data(class_count=3)
    path = fit_path(
        make_problem(X + 50, y, multiclass=multiclass), [0.5, 5], solver, SolverOptions()
    )
    for step in (0, 1):
        support_values, support = path.get_support_decision_values(step), path.get_dual_coef(step)
        assert np.array_equal(support_values.indptr, support.indptr)
        assert np.array_equal(support_values.indices, support.indices)
        expected = path.get_expansion(step).decision_function(X + 50)[support.nonzero()]
        assert support_values.data == pytest.approx(expected, abs=1e-3)


def test_thread_count_changes_neither_the_model_nor_the_work(monkeypatch):
    problem = make_problem(*make_sparse_data(900), "laplace")
    serial = fit_path(problem, [0.5, 5], "exact", SolverOptions())
    monkeypatch.setattr(dual, "_MIN_THREADED_WORK", 0)
    threaded = fit_path(problem, [0.5, 5], "exact", SolverOptions(thread_count=3))
    assert np.array_equal(threaded.solutions.dual_coef, serial.solutions.dual_coef)
    assert threaded.work == pytest.approx(serial.work, rel=1e-12)


@pytest.mark.parametrize("name", ["rbf", "laplace", "poly"])
@pytest.mark.parametrize("make_data", [make_dense_data, make_sparse_data])
def test_batched_pairs_match_separately_solved_pairs(name, make_data, monkeypatch):
    X, _ = make_data(400)
    problem = make_problem(X, np.arange(400) % 5, name)
    batched = fit_path(problem, [0.5, 5], "exact", SolverOptions())
    monkeypatch.setattr(one_vs_one, "_MAX_BATCHED_ROWS", 0)
    separate = fit_path(problem, [0.5, 5], "exact", SolverOptions())
    assert len(batched.solutions.support_counts) == 20
    assert all(map(np.array_equal, batched.solutions, separate.solutions, strict=True))
    assert batched.work == pytest.approx(separate.work, rel=0.05)


def test_pair_at_the_step_limit_is_reported_as_unconverged():
    problem = make_problem(*make_dense_data(class_count=4))
    path = fit_path(problem, [1e-3, 1e5], "exact", SolverOptions(max_iter_factor=1e-3))
    assert path.converged.tolist() == [True, False]


def test_a_chunked_path_matches_a_cached_one(monkeypatch):
    problem = make_problem(*make_dense_data(900), "rbf")

    def fit_and_predict():
        path = fit_path(problem, [0.5, 2, 8], "exact", SolverOptions())
        return path.compute_decision_values(problem.X)

    expected = fit_and_predict()
    monkeypatch.setattr(dual, "MAX_CACHED_ROWS", 500)
    monkeypatch.setattr(dual, "_CHUNK_SIZE", 250)
    assert fit_and_predict() == pytest.approx(expected, abs=0.01)


def test_path_stops_at_the_first_unconverged_C():
    problem = make_problem(*make_dense_data(), "rbf")
    path = fit_path(problem, [1e-3, 1e4, 1e5], "exact", SolverOptions(max_iter_factor=1e-3))
    assert path.converged.tolist() == [True, False, False]
    assert np.array_equal(path.get_dual_coef(1).toarray(), path.get_dual_coef(2).toarray())

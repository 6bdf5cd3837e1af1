"""Exact SHAP values of one decision function, with shap's exact explainer as the oracle."""

import numpy as np
import pytest
import shap
from scipy import sparse

from pipeline.explanation import shap_exact
from pipeline.explanation.shap_exact import ExactShapExplainer
from pipeline.kernels.kernel import Kernel
from pipeline.svm.kernel_expansion import KernelExpansion
from pipeline.utils.arrays import to_dense


def make_function(kernel, basis_vectors):
    dual_coef = np.random.default_rng(0).normal(size=(basis_vectors.shape[0], 1))
    return KernelExpansion(kernel, basis_vectors, sparse.csr_array(dual_coef), np.zeros(1))


def compute_expected_sums(function, X, background):
    return function.decision_function(X)[:, 0] - function.decision_function(background).mean()


@pytest.mark.parametrize("is_pairwise", [False, True])
@pytest.mark.parametrize("to_matrix", [to_dense, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "laplace"])
def test_feature_groups_match_shap_exact_explainer(kernel, to_matrix, is_pairwise, monkeypatch):
    monkeypatch.setattr(shap_exact, "should_explain_pairwise", lambda *_: is_pairwise)
    rng = np.random.default_rng(0)
    one_hot_blocks = [np.eye(size)[rng.integers(size, size=110)] for size in (3, 40, 9)]
    dense = np.hstack([rng.normal(size=(110, 5)), *one_hot_blocks, rng.integers(2, size=(110, 1))])
    X = to_matrix(dense)
    group_indices = np.repeat(np.arange(7), [2, 1, 2, 3, 40, 9, 1])
    function = make_function(Kernel(kernel, 0.2), X[10:])
    rows, background = X[:3], X[3:10]

    def predict_mixed_rows(source_rows):
        """Take each group's features from the row that `source_rows` gives for the group."""
        row_indices = source_rows.astype(int)[:, group_indices]
        return function.decision_function(np.take_along_axis(dense, row_indices, axis=0))[:, 0]

    source_rows = np.repeat(np.arange(10.0)[:, None], 7, axis=1)
    expected = shap.explainers.Exact(predict_mixed_rows, source_rows[3:])(source_rows[:3]).values
    sums = compute_expected_sums(function, rows, background)
    actual = ExactShapExplainer(function, background, group_indices).compute_values(rows, sums)
    assert actual == pytest.approx(expected, abs=1e-10)


def test_adaptive_quadrature_converges_for_many_features():
    rng = np.random.default_rng(0)
    function = make_function(Kernel("rbf", 0.1), rng.normal(size=(70, 120)))
    X = function.basis_vectors[:3] + 0.05
    background = rng.normal(size=(5, 120))
    explainer = ExactShapExplainer(function, background, np.arange(120))
    sums = compute_expected_sums(function, X, background)
    exact = explainer.compute_values(X, np.full(3, np.inf))  # Unreachable, so the rule is exact.
    assert exact.sum(axis=1) == pytest.approx(sums, rel=1e-10)
    assert explainer.compute_values(X, sums) == pytest.approx(exact, abs=1e-4 * np.abs(exact).max())


def test_values_stay_exact_when_factors_underflow():
    X = np.array([[0.0, 0, 0], [1, 1e3, 0], [0, 1, 1e3], [1, 0, 1]])
    function = make_function(Kernel("rbf", 1.0), X)
    sums = compute_expected_sums(function, X, X)
    values = ExactShapExplainer(function, X, np.arange(3)).compute_values(X, sums)
    assert values.sum(axis=1) == pytest.approx(sums, abs=1e-12)

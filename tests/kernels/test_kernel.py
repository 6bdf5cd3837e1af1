"""Every kernel implementation, compared with scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

from pipeline.kernels.blocks import compute_kernel_block, estimate_kernel_work, make_block_kernel
from pipeline.kernels.feature_matrix import HybridMatrix
from pipeline.kernels.kernel import (
    KERNEL_NAMES,
    Kernel,
    PairwiseKernel,
    compute_median_gamma,
    compute_scale_gamma,
)
from pipeline.utils.arrays import to_dense
from tests.svm.samples import compute_reference_kernel, make_dense_data, make_sparse_data

MATRICES = {
    "narrow": make_dense_data(1100, 7)[0],
    "wide": make_dense_data(300, 90)[0],
    "categories": make_sparse_data(1100)[0],
    "text": sparse.random_array((200, 500), density=0.02, format="csr", rng=0),
}


@pytest.mark.parametrize("shape", MATRICES)
@pytest.mark.parametrize("name", KERNEL_NAMES)
def test_kernel_values_match_scikit_learn(name, shape):
    kernel = Kernel(name, 0.05, 2, 1.0)
    rows, columns = MATRICES[shape][:131], MATRICES[shape][20:]
    expected = compute_reference_kernel(kernel, rows, columns)
    np.testing.assert_allclose(PairwiseKernel(kernel, columns)(rows), expected, 1e-10, 1e-12)
    X_float32 = HybridMatrix.from_matrix(columns, np.float32)
    actual = compute_kernel_block(
        make_block_kernel(kernel, X_float32), len(X_float32), X_float32.partition_like(rows)
    )
    np.testing.assert_allclose(actual, expected, 1e-5, 1e-6 * expected.max())
    np.testing.assert_allclose(
        kernel.compute_diagonal(X_float32)[:111], expected[20:].diagonal(), 1e-5
    )
    if kernel.supports_tiling(X_float32):
        X_float64 = HybridMatrix.from_matrix(columns, np.float64)
        actual = compute_kernel_block(
            make_block_kernel(kernel, X_float64), len(X_float64), X_float64.partition_like(rows)
        )
        np.testing.assert_allclose(actual, expected, 1e-12)


@pytest.mark.parametrize("shape", ["narrow", "categories", "text"])
def test_gamma_heuristics_match_their_definitions_with_duplicate_rows(shape):
    X = MATRICES[shape][np.r_[:100, np.zeros(150, int)]]
    for name, metric, factor in [("rbf", "sqeuclidean", 2), ("laplace", "cityblock", 1)]:
        distances = pdist(to_dense(X), metric)
        expected = 1 / (factor * np.median(distances[distances > 0]))
        assert compute_median_gamma(X, name) == pytest.approx(expected)
    expected = 1 / (X.shape[1] * to_dense(X).var())
    assert compute_scale_gamma(X) == pytest.approx(expected)
    assert compute_scale_gamma(X[:100], np.r_[151, np.ones(99)]) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["rbf", "laplace"])
def test_one_hot_columns_add_little_work(name):
    X = make_sparse_data(2000, levels=(100, 1000))[0]
    assert HybridMatrix.from_matrix(X, np.float32).dense_block.shape[1] == 5
    assert estimate_kernel_work(X, name) < 2 * estimate_kernel_work(to_dense(X[:, :5]), name)

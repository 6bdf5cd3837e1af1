"""Weighted sums of kernel values."""

import numpy as np
import pytest
from scipy import sparse

from pipeline.kernels.blocks import compute_kernel_sums
from pipeline.kernels.feature_matrix import HybridMatrix
from pipeline.kernels.kernel import Kernel
from tests.svm.samples import compute_reference_kernel, make_dense_data, make_sparse_data

MATRICES = {
    "narrow": make_dense_data(700, 7)[0],
    "wide": make_dense_data(700, 90)[0],
    "sparse": make_sparse_data(2200)[0],
}


@pytest.mark.parametrize("shape", MATRICES)
@pytest.mark.parametrize("name", ["rbf", "laplace", "poly"])
def test_kernel_sums_match_scikit_learn_for_any_thread_count(name, shape):
    kernel = Kernel(name, 0.01, 2, 1.0)
    X = MATRICES[shape]
    basis = HybridMatrix.from_matrix(X[:301], np.float32)
    weights = sparse.random_array((301, 5), density=0.3, format="csr", rng=0)
    serial, threaded = (
        compute_kernel_sums(kernel, basis, weights, basis.partition_like(X), n) for n in (1, 3)
    )
    np.testing.assert_allclose(
        serial, weights.T @ compute_reference_kernel(kernel, X[:301], X), 1e-5
    )
    assert np.array_equal(serial, threaded)

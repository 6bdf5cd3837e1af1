import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from pipeline.kernels.linalg import invert_regularized, sum_outer_products
from pipeline.kernels.simd import pad_to_lanes


@pytest.mark.parametrize("size", [2, 32, 75, 384])
@pytest.mark.parametrize(("ridge", "error"), [(3e-3, 1e-2), (0.5, 1e-4), (1e6, 1e-5)])
def test_inverse_matches_numpy_and_ignores_padding(size, ridge, error):
    kernel = rbf_kernel(np.random.default_rng(0).normal(size=(pad_to_lanes(size), 3)), gamma=0.1)
    expected = np.zeros_like(kernel)
    expected[:size, :size] = np.linalg.inv(kernel[:size, :size] + 1 + ridge * np.eye(size))
    actual = invert_regularized(kernel.astype("f"), size, 1.0, ridge)
    assert np.abs(actual - expected).max() < error * expected.max()
    assert not actual[size:].any()


def test_sum_of_outer_products_matches_matmul():
    right = np.random.default_rng(0).normal(size=(150, 96)).astype("f")
    left = right * np.linspace(-1, 1, 150, dtype="f")[:, None]
    np.testing.assert_allclose(sum_outer_products(left, right), left.T @ right, atol=1e-4)

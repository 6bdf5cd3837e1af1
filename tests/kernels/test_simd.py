"""SIMD vector operations, compared with NumPy."""

import numba
import numpy as np
import pytest

from pipeline.kernels.exponential import compute_negative_exp_simd
from pipeline.kernels.simd import (
    LANES,
    align_to_cache_line,
    compute_abs,
    load,
    reduce_max,
    select_greater,
    store,
    upcast,
)


@numba.njit
def _apply_operations(pair, out):
    first, second = load(pair, (0, 0)), load(pair, (1, 0))
    store(out, (0, 0), upcast(max(2 * first - 1, compute_abs(second) / 4)))
    store(out, (1, 0), upcast(select_greater(first, 0, second, 7)))
    store(out, (2, 0), upcast(compute_negative_exp_simd(compute_abs(first) * 8)))
    return reduce_max(first)


@pytest.mark.parametrize(("dtype", "precision"), [(np.float32, 2e-6), (np.float64, 1e-14)])
def test_operations_match_numpy(dtype, precision):
    pair = np.random.default_rng(0).normal(size=(2, LANES)).astype(dtype)
    first, second = pair
    out = np.empty((3, LANES))
    assert _apply_operations(pair, out) == first.max()
    np.testing.assert_allclose(out[0], np.maximum(2 * first - 1, abs(second) / 4), precision)
    np.testing.assert_array_equal(out[1], np.where(first > 0, second, 7))
    np.testing.assert_allclose(out[2], np.exp(-8 * abs(first)), precision)


@pytest.mark.parametrize("offset", range(3))
def test_aligned_buffer_starts_at_a_cache_line(offset):
    buffer = align_to_cache_line(np.zeros(100 + LANES + offset, np.float32)[offset:])
    assert len(buffer) == 100
    assert buffer.ctypes.data % 64 == 0

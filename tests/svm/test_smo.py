"""Working set selection."""

import numpy as np
import pytest

from pipeline.kernels.simd import pad_to_lanes
from pipeline.svm.smo import DUAL_FIELD_COUNT, MAX_WORKING_SET, select_working_set


@pytest.mark.parametrize("row_count", [5, 100, 9000])
def test_working_set_contains_the_maximal_violating_pair_and_no_padding(row_count):
    rng = np.random.default_rng(row_count)
    dual = np.zeros((DUAL_FIELD_COUNT, pad_to_lanes(row_count)))
    dual_coef, gradient, lower, upper, *_ = dual[:, :row_count]
    upper[:] = 1
    dual_coef[:] = np.resize([0, 0.5, 1], row_count)
    gradient[:] = rng.normal(size=row_count)
    up = np.where(dual_coef < upper, gradient, -np.inf)
    low = np.where(dual_coef > lower, gradient, np.inf)
    previous = np.flatnonzero(dual_coef == 0.5)[:MAX_WORKING_SET]

    selected, sorted_rows, max_up, min_low = select_working_set(dual, previous)

    assert (max_up, min_low) == (up.max(), low.min())
    assert {up.argmax(), low.argmin(), *previous[:1000]} <= set(selected)
    assert np.array_equal(sorted_rows, np.unique(selected))
    assert len(selected) == len(sorted_rows) <= MAX_WORKING_SET
    assert selected.max() < row_count

import numpy as np
import pytest
from scipy import sparse

from pipeline.model.histogram import Histogram, compute_decile_edges, compute_design_effect

FIELDS = ("row_count", "bin_counts", "missing_counts", "minimum", "maximum", "log_moments")


def make_values(rows=300):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(rows, 3)) * (rng.random((rows, 3)) < 0.4)
    table[::7, 1] = np.nan
    return table


def make_histogram(table, edges):
    return Histogram.from_values(table, edges, np.zeros(table.shape[1]))


def assert_histograms_equal(actual, expected):
    for name in FIELDS:
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), err_msg=name)


def test_batch_histograms_sum_to_the_full_histogram():
    table = make_values()
    edges = compute_decile_edges(table)
    assert_histograms_equal(
        make_histogram(table[:1], edges) + make_histogram(table[1:], edges),
        make_histogram(table, edges),
    )


def test_sparse_rows_count_as_dense_ones():
    table = sparse.csr_array(make_values())
    edges = compute_decile_edges(table)
    assert_histograms_equal(make_histogram(table, edges), make_histogram(table.toarray(), edges))


def test_decile_bins_are_even_and_isolate_a_rare_value():
    table = np.column_stack([np.arange(100.0), np.arange(100) < 3, np.arange(100) >= 3])
    bins = make_histogram(table, compute_decile_edges(table)).bin_counts
    assert bins[0].tolist() == [10] * 10
    assert [row[row > 0].tolist() for row in bins[1:]] == [[97, 3], [3, 97]]


def test_float32_rounding_does_not_change_bins():
    rng = np.random.default_rng(0)
    table = rng.choice([0.1, 0.7, 1.3], (200, 1))
    edges = compute_decile_edges(table + rng.normal(0, 1e-6, table.shape))
    single = make_histogram(table.astype(np.float32), edges).bin_counts
    assert single[single > 0].tolist() == np.unique(table, return_counts=True)[1].tolist()


def test_design_effect_of_identical_rows_is_the_group_size():
    rng = np.random.default_rng(0)
    groups = np.arange(2000) // 10
    table = np.column_stack([rng.normal(size=200)[groups], rng.normal(size=2000)])
    assert compute_design_effect(table, groups) == pytest.approx([10, 1], abs=0.2)

"""Clustering of SHAP values."""

import numpy as np
import pytest

from pipeline.explanation.clusters import cluster_shap_values


def test_separated_clusters_are_recovered_and_numbered_by_size():
    expected = np.repeat([2, 0, 1], [10, 40, 25])
    values = np.eye(3, 6)[expected] + np.random.default_rng(0).normal(0, 0.02, (75, 6))
    clusters = cluster_shap_values(values, 0)
    assert np.array_equal(clusters.labels, expected)
    assert clusters.is_significant


@pytest.mark.parametrize("scales", [[1], [1, 1], [10, 1, 1], [1] * 8])
@pytest.mark.parametrize("distribution", ["normal", "uniform", "laplace"])
def test_unimodal_data_has_no_significant_clusters(distribution, scales):
    values = getattr(np.random.default_rng(1), distribution)(size=(200, len(scales))) * scales
    assert not cluster_shap_values(values, 0).is_significant


@pytest.mark.parametrize("shape", [(1, 3), (10, 1), (10, 4)])
def test_identical_rows_form_one_cluster_with_2d_coordinates(shape):
    clusters = cluster_shap_values(np.ones(shape), 0)
    assert clusters.count == 1
    assert not clusters.coordinates[:, [0, 1]].any()

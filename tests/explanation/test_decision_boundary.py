"""The 2D projection of the decision boundary."""

import numpy as np
import pytest
from scipy import sparse

from pipeline.artifacts.records.explain import DecisionBoundary
from pipeline.explanation.decision_boundary import project_to_plane
from tests.support import ONE_CELL, make_classification_table, train


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
def test_projection_uses_class_separation_then_residual_variance(to_matrix):
    y = np.arange(400) % 2
    X = np.random.default_rng(0).normal(size=(200, 4)).repeat(2, axis=0) * [1, 5, 1, 1]
    X[:, 2] += 3 * y
    coordinates = project_to_plane(to_matrix(X + 1e6), y)
    assert abs(np.corrcoef(coordinates[:, 0], X[:, 2])[0, 1]) > 0.99
    assert abs(np.corrcoef(coordinates[:, 1], X[:, 1])[0, 1]) > 0.99


def test_identical_rows_project_to_origin():
    assert project_to_plane(np.ones((6, 1)), np.arange(6) % 2).tolist() == [[0, 0]] * 6


def test_linear_model_has_straight_boundary():
    run = train(make_classification_table(), *ONE_CELL, "model.kernel=linear", until="explain")
    boundary = run.load(DecisionBoundary)
    expected = np.tile(boundary.x, (len(boundary.y), 1))
    assert boundary.margins[1] == pytest.approx(expected, abs=1e-3)

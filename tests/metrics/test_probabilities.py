import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from pipeline.metrics.probabilities import (
    compute_calibration_error,
    compute_log_loss,
    compute_reliability_curve,
)
from tests.metrics.samples import compute_probabilities, make_noisy_predictions


@pytest.mark.parametrize("class_sizes", [(50, 9), (30, 20, 10)])
def test_log_loss_matches_sklearn_at_probability_zero(class_sizes):
    predictions = make_noisy_predictions(class_sizes)
    y_proba = compute_probabilities(predictions)
    y_proba[0] = np.eye(len(class_sizes))[1]
    expected = metrics.log_loss(predictions.y_true, y_proba)
    assert compute_log_loss(y_proba, predictions.y_true) == pytest.approx(expected)


def test_reliability_curve_matches_sklearn():
    predictions = make_noisy_predictions((300, 200))
    y_proba = compute_probabilities(predictions)
    bins = compute_reliability_curve(y_proba, predictions.y_true)
    expected = calibration_curve(predictions.y_true, y_proba[:, 1], n_bins=10)
    np.testing.assert_allclose([bins.observed, bins.predicted], expected)


def test_calibration_error_is_the_distance_from_observed_frequency():
    y_proba = np.tile([0.6, 0.3, 0.1], (100, 1))
    assert compute_calibration_error(y_proba, np.repeat([0, 1], [60, 40])) == pytest.approx(0)
    assert compute_calibration_error(y_proba, np.repeat([0, 1], [90, 10])) == pytest.approx(0.3)

import numpy as np
import pytest
from scipy.stats import binomtest

from pipeline.metrics.classification import ClassificationPredictions
from pipeline.metrics.dummy import compute_constant_prediction_costs, compute_dummy_score
from pipeline.metrics.summary import summarize_predictions

Y_TRUE = np.repeat([0, 1], [80, 20])
Y_PRED = np.repeat([0, 1, 0, 1], [70, 10, 5, 15])
Y_PROBA = np.eye(2)[Y_PRED] * 0.6 + 0.2
PREDICTIONS = ClassificationPredictions(Y_TRUE, Y_PRED, Y_PROBA)
COSTS = np.array([1.0, 8.0])


def test_cost_is_the_mean_per_row():
    summary = summarize_predictions(PREDICTIONS, Y_PROBA, np.arange(100), 0, COSTS)
    low, high = summary.intervals["cost"]
    assert low < summary.scores["cost"] == (10 + 5 * 8) / 100 < high
    assert compute_constant_prediction_costs(Y_TRUE, COSTS).tolist() == [160, 80]


def test_rate_interval_matches_clopper_pearson_and_widens_with_groups():
    ungrouped = summarize_predictions(PREDICTIONS, Y_PROBA, np.arange(100), 0).intervals["rate"]
    grouped = summarize_predictions(PREDICTIONS, Y_PROBA, np.arange(100) // 5, 0).intervals["rate"]
    assert ungrouped == pytest.approx(tuple(binomtest(25, 100).proportion_ci()), abs=0.01)
    assert np.ptp(grouped) > 1.8 * np.ptp(ungrouped)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("accuracy", 0.8),
        ("balanced_accuracy", 0.5),
        ("f1_macro", (120 / 155 + 10 / 45) / 2),  # Shuffled labels beat a constant, at 0.444.
        ("mcc", 0),
        ("roc_auc", 0.5),
        ("average_precision", 0.2),
    ],
)
def test_dummy_baseline_score(metric, expected):
    assert compute_dummy_score(PREDICTIONS, metric) == pytest.approx(expected)

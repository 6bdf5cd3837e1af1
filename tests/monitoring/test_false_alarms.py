"""Seeded simulation; experiments/drift_alerts.py has many more repeats."""

import pytest

from experiments.drift_alerts import Scenario, compute_alert_rate, compute_performance_rates


@pytest.mark.parametrize(
    ("scenario", "repeat_count"),
    [
        (Scenario(200, 200, 10), 40),
        (Scenario(200, 200, 500), 20),
        (Scenario(400, 1000, 5, group_size=20), 20),
        (Scenario(200, 200_000, 5), 20),
    ],
)
def test_false_alert_rate_is_at_most_five_percent(scenario, repeat_count):
    assert compute_alert_rate(scenario, repeat_count) <= 0.05


def test_shift_of_one_standard_deviation_is_detected_in_small_file():
    assert compute_alert_rate(Scenario(400, 200, 10, shift=1), 10) == 1


def test_loss_of_roc_auc_is_detected_and_no_loss_is_not():
    assert compute_performance_rates(1000, 1000, 0.9, 0.1, 5) == (1, 0)
    assert compute_performance_rates(1000, 1000, 0.9, 0, 5) == (0, 0)

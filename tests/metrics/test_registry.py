import numpy as np
import pytest
from scipy.stats import t

from pipeline.metrics.paired_comparison import compute_paired_margin
from pipeline.metrics.registry import METRICS
from pipeline.metrics.summary import compute_all_scores
from tests.metrics.samples import compute_probabilities, make_noisy_predictions


@pytest.mark.parametrize("class_sizes", [(40, 25), (20, 20, 20)])
def test_every_score_is_registered_with_its_range_and_direction(class_sizes):
    def compute_scores(separation):
        predictions = make_noisy_predictions(class_sizes, separation)
        costs = np.ones(len(class_sizes))
        return compute_all_scores(predictions, compute_probabilities(predictions), costs)

    poor, good = compute_scores(0), compute_scores(6)
    for name in good.keys() - {"rate"}:
        metric = METRICS[name]
        assert metric.bounds[0] <= poor[name] <= metric.bounds[1], name
        assert metric.sign * (good[name] - poor[name]) > 0, name


def test_paired_margin_is_the_corrected_resampled_t_interval():
    differences = [0.01, 0.03, -0.01, 0.02, 0.0]
    expected = t.ppf(0.975, 4) * np.std(differences, ddof=1) * np.sqrt(1 / 5 + 1 / 4)
    assert compute_paired_margin(differences) == pytest.approx(expected)

import numpy as np
import pytest

from pipeline.metrics.registry import METRICS
from pipeline.metrics.standard_errors import compute_cell_influence, compute_row_influence
from tests.metrics.samples import make_noisy_predictions


@pytest.mark.parametrize("class_sizes", [(20, 6), (10, 8, 5)])
def test_influence_matches_finite_differences(class_sizes):
    predictions = make_noisy_predictions(class_sizes, digits=1)
    weights = np.ones(sum(class_sizes))
    step = 1e-6
    for name in predictions.metric_names:
        perturbed = [predictions.score(name, row) for row in weights + step * np.diag(weights)]
        expected = (np.array(perturbed) - predictions.score(name)) / step
        if formula := METRICS[name].label_formula:
            by_cell = compute_cell_influence(predictions.compute_confusion_matrix(), formula)
            actual = by_cell[predictions.y_true, predictions.y_pred]
        else:
            actual = compute_row_influence(predictions, name, weights)
        np.testing.assert_allclose(actual, expected, atol=1e-5, err_msg=name)

import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import precision_score, recall_score

from pipeline.metrics.classification import ClassificationPredictions
from pipeline.metrics.thresholds import ThresholdCurve, build_threshold_table


def make_thresholded_predictions(threshold, rows=500):
    rng = np.random.default_rng(0)
    y_proba = rng.beta(1, 3, rows).round(2)
    labels = (rng.random(rows) < y_proba).astype(int)
    probabilities = np.column_stack([1 - y_proba, y_proba])
    return ClassificationPredictions(
        labels, (y_proba > threshold).astype(int), probabilities
    ), probabilities


def test_ks_statistic_matches_scipy():
    predictions, probabilities = make_thresholded_predictions(0.5)
    y_proba = probabilities[:, 1]
    expected = ks_2samp(
        y_proba[predictions.y_true == 1], y_proba[predictions.y_true == 0]
    ).statistic
    assert ThresholdCurve.from_scores(y_proba, predictions.y_true).ks == pytest.approx(expected)


def test_threshold_table_matches_sklearn_at_each_threshold():
    predictions, probabilities = make_thresholded_predictions(0.333)
    table = build_threshold_table(predictions, probabilities)
    for row in table.itertuples():
        is_positive = probabilities[:, 1] >= row.probability
        assert row.rate == pytest.approx(is_positive.mean())
        assert row.precision == pytest.approx(precision_score(predictions.y_true, is_positive))
        assert row.recall == pytest.approx(recall_score(predictions.y_true, is_positive))
        assert row.lift == pytest.approx(row.precision / predictions.y_true.mean())
    assert table[table.chosen].rate.tolist() == [predictions.y_pred.mean()]


def test_no_threshold_is_chosen_without_predicted_positives():
    assert not build_threshold_table(*make_thresholded_predictions(1)).chosen.any()

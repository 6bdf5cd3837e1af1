import numpy as np
import pytest
from sklearn import metrics

from pipeline.metrics.curves import build_class_table, build_curve_table
from tests.metrics.samples import compute_probabilities, make_noisy_predictions

CLASSES = ["a", "b", "c"]


def get_curve_points(table, curve, name):
    return table[(table.curve == curve) & (table["class"] == name)][["x", "y"]].to_numpy()


def to_point_set(*coordinates):
    return set(map(tuple, np.column_stack(coordinates).round(12)))


@pytest.mark.parametrize("class_sizes", [(60, 7), (30, 20, 10)])
@pytest.mark.parametrize("digits", [0, 12])
def test_curve_points_and_areas_match_sklearn(class_sizes, digits):
    predictions = make_noisy_predictions(class_sizes, digits=digits)
    table = build_curve_table(predictions, compute_probabilities(predictions), CLASSES)
    for label in predictions.ranked_classes:
        rows = predictions.y_true == label, predictions.y_score[:, label]
        roc = get_curve_points(table, "roc", CLASSES[label])
        assert to_point_set(roc) <= to_point_set(
            *metrics.roc_curve(*rows, drop_intermediate=False)[:2]
        )
        assert metrics.auc(*roc.T) == pytest.approx(metrics.roc_auc_score(*rows))
        pr = get_curve_points(table, "pr", CLASSES[label])
        precision, recall, _ = metrics.precision_recall_curve(*rows)
        assert to_point_set(pr) <= to_point_set(recall, precision)
        area = np.diff(pr[:, 0], prepend=0) @ pr[:, 1]
        assert area == pytest.approx(metrics.average_precision_score(*rows))


def test_subsampled_curve_keeps_its_area():
    predictions = make_noisy_predictions((20_000, 2000))
    roc = get_curve_points(
        build_curve_table(predictions, compute_probabilities(predictions), CLASSES), "roc", "b"
    )
    assert len(roc) < 700
    assert metrics.auc(*roc.T) == pytest.approx(predictions.score("roc_auc"), abs=1e-3)


def test_single_class_has_only_a_calibration_curve():
    predictions = make_noisy_predictions((20, 0))
    table = build_curve_table(predictions, compute_probabilities(predictions), CLASSES)
    assert set(table.curve) == {"calibration"}
    assert table["class"].isna().all()


def test_class_table_matches_sklearn():
    predictions = make_noisy_predictions((30, 20, 10))
    table = build_class_table(predictions, CLASSES)
    precision, recall, _, rows = metrics.precision_recall_fscore_support(
        predictions.y_true, predictions.y_pred
    )
    np.testing.assert_allclose(table[["precision", "recall", "rows"]].T, [precision, recall, rows])

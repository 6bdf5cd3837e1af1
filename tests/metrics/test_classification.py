import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.svm import SVC

from pipeline.metrics.classification import ClassificationPredictions, compute_nanmean
from pipeline.svm.multiclass import MulticlassStrategy
from tests.metrics.samples import make_noisy_predictions

LABEL_ORACLES = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1_macro": lambda *rows, **named: metrics.f1_score(*rows, average="macro", **named),
    "mcc": metrics.matthews_corrcoef,
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
}
RANKING_ORACLES = {
    "roc_auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
}


def assert_matches_sklearn(predictions, weights=None):
    ranked = predictions.ranked_classes
    is_of_class = np.eye(predictions.class_count)[predictions.y_true][:, ranked]
    for name in predictions.metric_names:
        if name in LABEL_ORACLES:
            expected = LABEL_ORACLES[name](
                predictions.y_true, predictions.y_pred, sample_weight=weights
            )
        else:
            expected = RANKING_ORACLES[name](
                is_of_class, predictions.y_score[:, ranked], sample_weight=weights
            )
        assert predictions.score(name, weights) == pytest.approx(expected, abs=1e-12), name


@pytest.mark.parametrize("class_sizes", [(50, 40), (99, 1), (30, 20, 2, 9)])
@pytest.mark.parametrize("digits", [0, 12])
def test_metrics_match_sklearn(class_sizes, digits):
    predictions = make_noisy_predictions(class_sizes, digits=digits)
    assert_matches_sklearn(predictions)
    assert_matches_sklearn(predictions, np.random.default_rng(0).exponential(size=sum(class_sizes)))


def test_ovo_scores_of_ordered_classes_match_sklearn():
    X, y = load_iris(return_X_y=True)
    decision_values = (
        SVC(kernel="linear", decision_function_shape="ovo").fit(X, y).decision_function(X)
    )
    predictions = MulticlassStrategy("ovo", 3).to_predictions(decision_values, y)
    assert_matches_sklearn(predictions)
    assert (
        metrics.roc_auc_score(y == 1, predictions.y_score[:, 1]) > 0.99
    )  # The class in the middle.


def test_absent_class_is_skipped():
    predictions = make_noisy_predictions((20, 0, 20))
    areas = [
        metrics.roc_auc_score(predictions.y_true == k, predictions.y_score[:, k]) for k in (0, 2)
    ]
    assert predictions.score("roc_auc") == pytest.approx(np.mean(areas))
    assert predictions.score("balanced_accuracy") == pytest.approx(
        predictions.compute_recalls()[[0, 2]].mean()
    )


@pytest.mark.parametrize("class_sizes", [(9, 0), (0, 9)])
@pytest.mark.parametrize("name", RANKING_ORACLES)
def test_ranking_metrics_are_nan_for_a_single_class(class_sizes, name):
    assert np.isnan(make_noisy_predictions(class_sizes).score(name))


def test_constant_predictions_have_zero_mcc():
    predictions = ClassificationPredictions(np.arange(10) % 2, np.zeros(10, int), np.zeros((10, 2)))
    assert predictions.score("mcc") == 0
    assert predictions.score("roc_auc") == 0.5


def test_nanmean_ignores_nan():
    assert compute_nanmean([1, np.nan, 2]) == 1.5
    assert np.isnan(compute_nanmean([np.nan]))

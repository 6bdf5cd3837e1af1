"""Class scores and closest competitors under each multiclass strategy."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import roc_auc_score

from pipeline import SVM
from pipeline.svm.multiclass import MulticlassStrategy


def test_ovo_class_score_is_the_minimum_pairwise_value():
    strategy = MulticlassStrategy("ovo", 3)
    decision_values = np.array([[2.0, 0.5, -1.0]])  # 0 vs 1, 0 vs 2, 1 vs 2
    assert strategy.compute_class_scores(decision_values).tolist() == [[0.5, -2.0, -0.5]]
    competitors = strategy.find_closest_competitors(decision_values[[0, 0, 0]], np.arange(3))
    assert competitors.tolist() == [2, 0, 0]


@pytest.mark.parametrize(
    "strategy",
    [MulticlassStrategy("ovo", 2), MulticlassStrategy("ovo", 5), MulticlassStrategy("ovr", 5)],
)
def test_class_score_is_a_weighted_sum_of_decision_values(strategy):
    rng = np.random.default_rng(0)
    decision_values = rng.normal(size=(40, len(strategy.signs)))
    classes = rng.integers(strategy.class_count, size=40)
    pairs = zip(classes, strategy.find_closest_competitors(decision_values, classes), strict=True)
    weights = np.array([strategy.get_score_weights(*pair) for pair in pairs])
    expected = strategy.compute_class_scores(decision_values)[np.arange(40), classes]
    assert (decision_values * weights).sum(axis=1) == pytest.approx(expected)


def test_class_between_two_others_has_a_high_roc_auc():
    X, y = load_iris(return_X_y=True)
    model = SVM(kernel="linear").fit(X, y)
    scores = model.strategy_.compute_class_scores(model.expansion_.decision_function(X))
    assert roc_auc_score(y == 1, scores[:, 1]) > 0.99
    assert np.array_equal(scores.argmax(axis=1), model.predict(X))

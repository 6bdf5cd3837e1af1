import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pipeline.evaluation.acceptance import BaselineComparison, is_better_than_dummy
from pipeline.metrics.classification import ClassificationPredictions


def simulate_search(row_count, seed, class_separation):
    """Select the best of 60 Parzen classifiers by 5-fold CV. Return its test and CV results."""
    rng = np.random.default_rng(seed)
    metric = "balanced_accuracy"
    y = (np.arange(row_count) < row_count / 2).astype(int)
    X = rng.normal(size=(row_count, 12)) + class_separation * y[:, None]
    is_test = np.arange(row_count) % 5 == 0
    train_indices = np.flatnonzero(~is_test)
    folds = np.where(is_test, -1, (np.cumsum(~is_test) - 1) % 5)
    is_training_pair = (folds[:, None] != folds) & ~is_test
    candidates = []
    for _ in range(20):
        X_subset = X[:, rng.permutation(12)[:4]]
        distances = cdist(X_subset, X_subset, "sqeuclidean")
        for gamma in (0.1, 0.5, 2.5):
            kernel = np.exp(-gamma * distances)
            y_score = np.column_stack(
                [np.average(kernel, 1, is_training_pair & (y == label)) for label in (0, 1)]
            )
            y_score /= y_score.sum(axis=1, keepdims=True)
            candidates.append(ClassificationPredictions(y, y_score.argmax(axis=1), y_score))
    best = max(candidates, key=lambda candidate: candidate.take(train_indices).score(metric))
    return [
        BaselineComparison.from_predictions(best.take(indices), indices, metric, seed)
        for indices in (np.flatnonzero(is_test), train_indices)
    ]


def compute_acceptance_rate(run_count, class_separation):
    runs = [simulate_search(60, seed, class_separation) for seed in range(run_count)]
    return np.mean([is_better_than_dummy(test, cv, has_selection_bias=True) for test, cv in runs])


def test_random_labels_are_rarely_accepted_despite_selection_bias():
    assert compute_acceptance_rate(100, class_separation=0) <= 0.05


def test_a_good_model_is_accepted_with_twelve_test_rows():
    assert compute_acceptance_rate(30, class_separation=1.3) >= 0.9


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        pytest.param((0.75, 0.4, 0.97, 0.5), True, id="wide interval"),
        pytest.param((0.52, 0.47, 0.57, 0.5), False, id="leakage in cross-validation"),
        pytest.param((0.5, 0.1, 0.95, 0.5), False, id="chance level"),
        pytest.param((1.0, 0.9, 1.0, math.nan), True, id="single class"),
    ],
)
def test_the_cv_score_counts_only_if_the_test_score_is_consistent_with_it(test, expected):
    cv = BaselineComparison(0.9, 0.8, 0.95, 0.5)
    assert is_better_than_dummy(BaselineComparison(*test), cv, has_selection_bias=True) == expected

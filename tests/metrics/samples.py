"""Generated predictions."""

import numpy as np
from scipy.special import softmax

from pipeline.metrics.classification import ClassificationPredictions


def make_noisy_predictions(class_sizes, separation=1.5, digits=12, seed=0):
    """Return `class_sizes` rows of each class. Few `digits` produce tied scores."""
    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    noise = np.random.default_rng(seed).normal(size=(len(labels), len(class_sizes)))
    scores = (noise + separation * np.eye(len(class_sizes))[labels]).round(digits)
    return ClassificationPredictions(labels, scores.argmax(axis=1), scores)


def make_predictions_with_errors(row_count, error_count):
    """Return two equal classes, whose first `error_count` rows are misclassified."""
    labels = np.arange(row_count) % 2
    predicted = np.where(np.arange(row_count) < error_count, 1 - labels, labels)
    return ClassificationPredictions(labels, predicted, np.eye(2)[predicted])


def compute_probabilities(predictions):
    return softmax(predictions.y_score, axis=1)

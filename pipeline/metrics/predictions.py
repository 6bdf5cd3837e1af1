"""Operations on the predictions of any task."""

from collections.abc import Sequence
from typing import Any

from pipeline.metrics.classification import ClassificationPredictions
from pipeline.metrics.regression import RegressionPredictions

# Not a `type` alias, which deserialization cannot see through.
Predictions = ClassificationPredictions | RegressionPredictions


def concatenate_predictions(parts: Sequence[Any]) -> Predictions:
    """Return the rows of all `parts`, which have the same type, in order."""
    return parts[0].concatenate(list(parts))

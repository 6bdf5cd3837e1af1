"""Scores of probabilities, which have shape (rows, classes). `y_true` holds class indices."""

import numpy as np
import pandas as pd

from pipeline.metrics.formulas import POSITIVE_CLASS
from pipeline.metrics.sample_weights import fill_weights
from pipeline.utils.arrays import Array

_ROWS_PER_BIN = 30  # On average. The observed frequency among fewer is mostly noise.
_MIN_BINS = 3  # Fewer make no curve.
_MAX_BINS = 10  # The usual number, so that the calibration error is comparable with others'.


def compute_log_loss(
    probabilities: Array, y_true: Array, sample_weight: Array | None = None
) -> float:
    """Return scikit-learn's log loss, without importing it: `monitor` does without."""
    true_class_probabilities = probabilities[np.arange(len(y_true)), y_true]
    losses = -np.log(true_class_probabilities.clip(np.finfo(probabilities.dtype).eps))
    return float(np.average(losses, weights=sample_weight))


def compute_calibration_error(
    probabilities: Array, y_true: Array, sample_weight: Array | None = None
) -> float:
    """Return the expected calibration error, over the bins of the reliability curve."""
    bins = compute_reliability_curve(probabilities, y_true, sample_weight)
    return float(np.average(abs(bins.predicted - bins.observed), weights=bins.weight))


def compute_reliability_curve(
    probabilities: Array, y_true: Array, sample_weight: Array | None = None
) -> pd.DataFrame:
    """Return each bin's `predicted` probability, `observed` frequency, `weight` and `row_count`.

    The probability is that of the positive class or, with more than two, of the likeliest.
    """
    if probabilities.shape[1] == 2:
        labels = np.full(len(y_true), POSITIVE_CLASS)
    else:
        labels = probabilities.argmax(axis=1)
    predicted = probabilities[np.arange(len(y_true)), labels]
    bin_count = int(np.clip(len(y_true) // _ROWS_PER_BIN, _MIN_BINS, _MAX_BINS))
    table = pd.DataFrame({"predicted": predicted, "observed": y_true == labels})
    weighted = table.assign(weight=1).mul(fill_weights(sample_weight, len(table)), axis=0)
    bins = weighted.groupby(np.minimum(np.floor(predicted * bin_count), bin_count - 1))
    totals = bins.sum()
    return totals.div(totals.weight, axis=0).assign(weight=totals.weight, row_count=bins.size())

"""The margin of error of a difference between two models' scores on the same folds."""

import math
import statistics
from collections.abc import Sequence

from scipy.special import stdtrit

MIN_PAIRED_FOLDS = 3  # Two differences say next to nothing about their variance.
_QUANTILE = 0.975  # Of a two-sided 95% interval.


def compute_paired_margin(differences: Sequence[float]) -> float:
    """Return the half-width of the 95% interval of the mean of per-fold score differences.

    Folds share training rows, so this is Nadeau and Bengio's corrected resampled t-test.
    It needs at least `MIN_PAIRED_FOLDS` differences.
    """
    fold_count = len(differences)
    variance = statistics.variance(differences) * (1 / fold_count + 1 / (fold_count - 1))
    return float(stdtrit(fold_count - 1, _QUANTILE)) * math.sqrt(variance)

"""Sample weights in statistics whose uncertainty must follow the rows, not the total weight."""

import numpy as np

from pipeline.utils.arrays import Array


def scale_to_effective_size(sample_weight: Array) -> Array:
    """Rescale the weights to sum to Kish's effective sample size, at most the row count."""
    return sample_weight / compute_typical_weight(sample_weight)


def compute_typical_weight(sample_weight: Array) -> float:
    """Return the weighted mean weight, which is the weight of one effective row."""
    return float(np.average(sample_weight, weights=sample_weight))


def fill_weights(sample_weight: Array | None, row_count: int) -> Array:
    """Return `sample_weight`, or ones if it is None."""
    return np.ones(row_count) if sample_weight is None else sample_weight

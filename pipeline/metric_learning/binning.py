"""Quantile bins of continuous features. The learner optimizes each bin's transformed length."""

from dataclasses import dataclass

import numpy as np

from pipeline.kernels.jit import compiled
from pipeline.preprocessing.scaling import UNIT_RANKS, interpolate_columns
from pipeline.utils.arrays import Array

_MAX_BINS = 64  # Finer bins gained nothing on the benchmark tables.
_MIN_BINS = 4
_MIN_ROWS_PER_BIN = 16  # Fewer cannot determine a bin's length.
_MAX_Z_SCORE = 5.0  # The initial transform clips outliers here.


@dataclass(frozen=True)
class QuantileBins:
    """The bin edges of each feature, and the bins' initial transformed lengths."""

    knots: Array  # (features, bins + 1). A feature with few values repeats its last knot.
    lengths: Array  # (features, bins)

    @classmethod
    def fit(cls, X: Array) -> QuantileBins:
        """Fit the bins to `X`, of shape (rows, features), which has no missing values."""
        bin_count = int(np.clip(len(X) // _MIN_ROWS_PER_BIN, _MIN_BINS, _MAX_BINS))
        columns = np.sort(X.T.astype(np.float64, order="C"), axis=1)
        knots = np.ascontiguousarray(_take_evenly_spaced(columns, bin_count + 1))
        for feature in np.flatnonzero((np.diff(knots, axis=1) == 0).any(axis=1)):
            feature_knots = _compute_tied_knots(columns[feature], bin_count)
            knots[feature] = feature_knots[-1]
            knots[feature, : len(feature_knots)] = feature_knots
        return cls(knots, np.diff(_compute_initial_knot_values(columns, knots), axis=1))

    def transform(self, X: Array) -> BinnedValues:
        """Return the bin of each value of `X`, and its relative position in that bin."""
        is_new = np.diff(self.knots, axis=1, prepend=-np.inf) > 0
        knot_indices = is_new.cumsum(axis=1) - 1.0
        coordinates = interpolate_columns(X.astype(np.float64), self.knots, knot_indices)
        bin_indices = np.minimum(coordinates.astype(np.int32), self.lengths.shape[1] - 1)
        return BinnedValues(bin_indices, (coordinates - bin_indices).astype(np.float32))


@dataclass(frozen=True)
class BinnedValues:
    """Each value's bin index, and its relative position in the bin, from 0 to 1."""

    bins: Array  # (rows, features)
    fractions: Array

    def __getitem__(self, rows: Array | slice) -> BinnedValues:
        return BinnedValues(self.bins[rows], self.fractions[rows])

    def interpolate(self, lengths: Array) -> Array:
        """Return the transformed values, (rows, features), for bins of these `lengths`."""
        return _interpolate(self.bins, self.fractions, lengths)

    def backpropagate(self, output_gradient: Array, bin_count: int) -> Array:
        """Convert a gradient in the result of `interpolate` to the gradient in `lengths`."""
        output_gradient = np.ascontiguousarray(output_gradient)
        return _backpropagate(self.bins, self.fractions, output_gradient, bin_count)


@compiled
def _interpolate(bins: Array, fractions: Array, lengths: Array) -> Array:
    starts = np.zeros(lengths.shape)
    for feature in range(len(lengths)):
        for k in range(1, lengths.shape[1]):
            starts[feature, k] = starts[feature, k - 1] + lengths[feature, k - 1]
    transformed = np.empty(bins.shape, np.float32)
    for row in range(len(bins)):
        for feature in range(len(lengths)):
            bin_index = bins[row, feature]
            offset = fractions[row, feature] * lengths[feature, bin_index]
            transformed[row, feature] = starts[feature, bin_index] + offset
    return transformed


@compiled
def _backpropagate(bins: Array, fractions: Array, output_gradient: Array, bin_count: int) -> Array:
    """Sum the gradient: a longer bin shifts its own values in part, and all higher ones fully."""
    row_count, feature_count = bins.shape
    gradient = np.zeros((feature_count, bin_count))
    bin_totals = np.zeros((feature_count, bin_count))
    for row in range(row_count):
        for feature in range(feature_count):
            bin_index = bins[row, feature]
            bin_totals[feature, bin_index] += output_gradient[row, feature]
            gradient[feature, bin_index] += output_gradient[row, feature] * fractions[row, feature]
    for feature in range(feature_count):
        total_above = 0.0
        for bin_index in range(bin_count - 1, -1, -1):
            gradient[feature, bin_index] += total_above
            total_above += bin_totals[feature, bin_index]
    return gradient


def _compute_tied_knots(sorted_values: Array, bin_count: int) -> Array:
    """Return distinct knots, replacing tied quantiles with quantiles of the distinct values."""
    distinct = np.unique(sorted_values)
    if len(distinct) <= bin_count + 1:
        return distinct
    knots = np.unique(_take_evenly_spaced(sorted_values, bin_count + 1))
    return np.union1d(knots, _take_evenly_spaced(distinct, bin_count + 1 - len(knots)))


def _take_evenly_spaced(sorted_values: Array, count: int) -> Array:
    indices = np.rint(np.linspace(0, sorted_values.shape[-1] - 1, count)).astype(int)
    return sorted_values[..., indices]


def _compute_initial_knot_values(columns: Array, knots: Array) -> Array:
    """Average the rank, which compresses a long tail, and the z-score, which keeps its spacing."""
    below = _count_below(columns, knots)
    at_or_below = _count_below(columns, np.nextafter(knots, np.inf))
    ranks = UNIT_RANKS * (below + at_or_below) / (2 * columns.shape[1])
    stds = columns.std(axis=1, keepdims=True)
    z_scores = (knots - columns.mean(axis=1, keepdims=True)) / np.where(stds, stds, 1)
    return (ranks + np.clip(z_scores, -_MAX_Z_SCORE, _MAX_Z_SCORE)) / 2


@compiled
def _count_below(columns: Array, knots: Array) -> Array:
    """Compute `searchsorted` of the sorted knots in the sorted columns, in one pass."""
    counts = np.empty(knots.shape)
    for feature in range(len(knots)):
        count = 0
        for knot in range(knots.shape[1]):
            while count < columns.shape[1] and columns[feature, count] < knots[feature, knot]:
                count += 1
            counts[feature, knot] = count
    return counts

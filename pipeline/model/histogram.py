"""Histograms of columns, as counts that add up over batches of rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pipeline.utils.arrays import Array, Matrix

_DECILES = np.arange(1, 10) / 10  # The usual bins of the population stability index.
_TIE_TOLERANCE = 1e-4  # Of the range of the deciles. Closer values count as equal.
_SPARSE_EDGES = (-np.finfo(float).tiny, 0.0)  # Most deciles of a sparse column would be 0.


@dataclass(frozen=True)
class Histogram:
    """The first axis of each array is the column. NaN means unknown."""

    row_count: float
    edges: Array  # (columns, edges), ascending. Equal edges leave a bin empty.
    counts_above: Array  # (columns, edges)
    non_missing_counts: Array
    unknown_counts: Array  # Values outside the training range, or of an unknown category.
    minimum: Array
    maximum: Array
    log_moments: Array  # (columns, 3): of nonzero values, the sums of 1, log|x| and its square.

    @classmethod
    def from_values(cls, values: Matrix, edges: Array, unknown_counts: Array) -> Histogram:
        """Count `values` of shape (rows, columns), in which NaN is missing."""
        row_count = values.shape[0]
        if isinstance(values, np.ndarray):
            above = np.array([(values > edge).sum(axis=0) for edge in edges.T]).T
            non_missing = row_count - np.isnan(values).sum(axis=0)
            extremes = np.fmin.reduce(values), np.fmax.reduce(values)
            moments = np.array([power.sum(axis=0) for power in _compute_log_powers(values)]).T
            return cls(row_count, edges, above, non_missing, unknown_counts, *extremes, moments)

        def sum_by_column(per_entry: Array) -> Array:
            return np.bincount(values.indices, per_entry, values.shape[1])

        zero_counts = row_count - sum_by_column(np.ones(values.nnz))
        above = np.array([sum_by_column(values.data > edge[values.indices]) for edge in edges.T]).T
        above += zero_counts[:, None] * (edges < 0)
        non_missing = row_count - sum_by_column(np.isnan(values.data))
        extremes = values.nanmin(axis=0).toarray(), values.nanmax(axis=0).toarray()
        moments = np.array(list(map(sum_by_column, _compute_log_powers(values.data)))).T
        return cls(row_count, edges, above, non_missing, unknown_counts, *extremes, moments)

    def __add__(self, other: Histogram) -> Histogram:
        return Histogram(
            self.row_count + other.row_count,
            self.edges,
            self.counts_above + other.counts_above,
            self.non_missing_counts + other.non_missing_counts,
            self.unknown_counts + other.unknown_counts,
            np.fmin(self.minimum, other.minimum),
            np.fmax(self.maximum, other.maximum),
            self.log_moments + other.log_moments,
        )

    @property
    def missing_counts(self) -> Array:
        return self.row_count - self.non_missing_counts

    @property
    def bin_counts(self) -> Array:
        """The number of values in each bin, of shape (columns, edges + 1)."""
        return -np.diff(np.column_stack([self.non_missing_counts, self.counts_above]), append=0)


def compute_decile_edges(values: Matrix) -> Array:
    """Return bin edges of shape (columns, edges) for `values` of shape (rows, columns).

    An edge lies midway between two values, or rounding could move all ties across it.
    """
    if not isinstance(values, np.ndarray):
        return np.tile(_SPARSE_EDGES, (values.shape[1], 1))
    edges = [_compute_column_edges(column) for column in np.sort(values.T, axis=1)]
    return np.reshape(edges, (-1, len(_DECILES)))


def compute_design_effect(values: Matrix, groups: Array) -> Array:
    """Return, for each column, how many rows carry the information of one independent row."""
    group_indices = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(group_indices)
    row_count = len(groups)
    if len(sizes) == row_count or not isinstance(values, np.ndarray):
        return np.full(values.shape[1], sizes @ sizes / row_count)
    ranks = np.sum([values > edge for edge in compute_decile_edges(values).T], axis=0)
    membership = sparse.csr_array((np.ones(row_count), (group_indices, np.arange(row_count))))
    effects = [np.ones(values.shape[1])]
    for statistic in (ranks, np.isnan(values)):
        centered = statistic - statistic.mean(axis=0)
        between_groups = ((membership @ centered) ** 2).sum(axis=0)
        effects.append(between_groups / np.maximum((centered**2).sum(axis=0), np.finfo(float).tiny))
    return np.max(effects, axis=0)


def _compute_column_edges(sorted_values: Array) -> Array:
    present = sorted_values[~np.isnan(sorted_values)].astype(np.float64)
    if not len(present):
        return np.zeros(len(_DECILES))
    quantiles = present[((len(present) - 1) * _DECILES).astype(np.int64)]
    tolerance = _TIE_TOLERANCE * (quantiles[-1] - quantiles[0])
    next_indices = np.searchsorted(present, quantiles + tolerance, "right")
    # Nothing lies above the maximum, so where many rows hold it, the edge goes below them.
    first_maximum_index = np.searchsorted(present, present[-1] - tolerance)
    above = np.minimum(next_indices, first_maximum_index)
    return (present[np.maximum(above - 1, 0)] + present[above]) / 2


def _compute_log_powers(values: Array) -> tuple[Array, Array, Array]:
    magnitudes = np.abs(values, dtype=np.float64)
    is_nonzero = magnitudes > 0
    logs = np.log(magnitudes, out=np.zeros_like(magnitudes), where=is_nonzero)
    return is_nonzero, logs, logs**2

"""Imputation, the fixed scalers, and the piecewise-linear map that metric learning fits."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
lazy from scipy.stats import rankdata
lazy from sklearn.preprocessing import StandardScaler

from pipeline.utils.arrays import Array, Matrix, iter_slices, to_dense

UNIT_RANKS = float(np.sqrt(12))  # The width of a uniform distribution with unit variance.
OUT_OF_RANGE_STDS = 3.0  # A value this far outside the training range is out of range.
_QUANTILE_COUNT = 129  # Resolves a rank to within 1%.
_CONSTANT_RTOL = 1e-12  # A scale below this fraction of the mean is rounding error.
# Block sizes that keep temporary copies in the CPU cache.
_BLOCK_CELLS = 500_000
_BLOCK_ROWS = 16_384


@dataclass(frozen=True)
class ColumnStatistics:
    """The statistics of each numeric column that the imputer and the scalers need."""

    fill_values: Array  # The median or, for sparse data, 0.
    mean: Array
    std: Array
    minimum: Array
    maximum: Array
    quantiles: Array  # (quantiles, columns)
    ranks: Array  # (quantiles, columns): the output of the quantile scaler at each quantile.

    @classmethod
    def fit(
        cls, X: Matrix, minimum: Array, maximum: Array, sample_weight: Array | None = None
    ) -> ColumnStatistics:
        """Fit on the sample `X`. `minimum` and `maximum` are those of all rows.

        As in scikit-learn, `sample_weight` affects the mean and the variance, not the quantiles.
        """
        if sample_weight is not None:
            unweighted = cls.fit(X, minimum, maximum)
            scaler = StandardScaler(with_mean=False)
            scaler.fit(unweighted.impute(X), sample_weight=sample_weight)
            return replace(unweighted, mean=scaler.mean_, std=np.sqrt(scaler.var_))
        if not isinstance(X, np.ndarray):
            return cls._fit_sparse(X, minimum, maximum)
        columns = np.sort(X.T.astype(np.float64, order="C"), axis=1)  # NaN sorts last.
        last_indices = np.maximum(np.count_nonzero(~np.isnan(columns), axis=1) - 1, 0)[:, None]
        median_indices = np.hstack([last_indices // 2, (last_indices + 1) // 2])
        medians = np.nan_to_num(np.take_along_axis(columns, median_indices, axis=1).mean(axis=1))
        fractions = np.linspace(0, 1, min(_QUANTILE_COUNT, len(X)))
        quantile_indices = np.rint(fractions * last_indices).astype(np.int64)
        quantiles = np.nan_to_num(np.take_along_axis(columns, quantile_indices, axis=1).T)
        ranks = UNIT_RANKS * ((rankdata(quantiles, axis=0) - 0.5) / len(quantiles) - 0.5)
        imputed = _impute(columns.T, medians)
        mean, std = imputed.mean(axis=0), imputed.std(axis=0)
        return cls(medians, mean, std, minimum, maximum, quantiles, ranks)

    @classmethod
    def _fit_sparse(cls, X: sparse.csr_array, minimum: Array, maximum: Array) -> ColumnStatistics:
        fill_values = np.zeros(X.shape[1])
        imputed = _impute(X, fill_values)
        mean = imputed.mean(axis=0)
        variance = np.maximum((imputed * imputed).mean(axis=0) - mean**2, 0)
        empty = np.zeros((0, X.shape[1]))
        return cls(fill_values, mean, np.sqrt(variance), minimum, maximum, empty, empty)

    def get_affine_parameters(self, scaler: str, centered: bool = True) -> tuple[Array, Array]:
        """Return the offset and the divisor of the `standard`, `minmax` or `none` scaler."""
        offset, divisor = {
            "standard": (self.mean, self.std),
            "minmax": ((self.maximum + self.minimum) / 2, (self.maximum - self.minimum) / 2),
            "none": (np.zeros_like(self.mean), np.ones_like(self.mean)),
        }[scaler]
        is_constant = divisor <= _CONSTANT_RTOL * np.abs(self.mean)
        return offset if centered else np.zeros_like(offset), np.where(is_constant, 1.0, divisor)

    def impute(self, X: Matrix) -> Matrix:
        """Return a copy of `X` with its missing values replaced by `fill_values`."""
        return _impute(X, self.fill_values)

    def scale(self, X: Matrix, scaler: str) -> Matrix:
        """Impute, then scale. A sparse `X` is not centered, which preserves its sparsity."""
        X = self.impute(X)
        if scaler == "quantile":
            return interpolate_columns(X, self.quantiles.T, self.ranks.T)
        offset, divisor = self.get_affine_parameters(scaler)
        if isinstance(X, np.ndarray):
            X -= offset.astype(X.dtype)
            X /= divisor.astype(X.dtype)
        else:
            X.data /= divisor[X.indices]
        return X

    def is_out_of_range(self, X: Matrix) -> Array:
        """Return a mask of the rows that have a value far outside the training range."""
        lower = self.minimum - OUT_OF_RANGE_STDS * self.std
        upper = self.maximum + OUT_OF_RANGE_STDS * self.std
        if isinstance(X, np.ndarray):
            return np.count_nonzero((lower > X) | (upper < X), axis=1) > 0
        entries = X.tocoo()
        is_outside = (entries.data < lower[entries.col]) | (entries.data > upper[entries.col])
        return np.bincount(entries.row[is_outside], minlength=X.shape[0]) > 0


@dataclass(frozen=True)
class ColumnRanges:
    """The column statistics that cannot be estimated from a sample."""

    minimum: Array
    maximum: Array
    has_missing: Array

    @classmethod
    def from_matrix(cls, X: Matrix, indices: Array) -> ColumnRanges:
        """Compute them over the rows `indices`."""
        column_count = X.shape[1]
        has_missing = np.zeros(column_count, bool)
        if isinstance(X, np.ndarray):
            minimum = maximum = np.full(column_count, np.nan)
            for batch in iter_slices(len(indices), 1 + _BLOCK_CELLS // (1 + column_count)):
                block = X[indices[batch]]
                minimum = np.fmin(minimum, np.fmin.reduce(block))
                maximum = np.fmax(maximum, np.fmax.reduce(block))
                has_missing |= np.isnan(block).any(axis=0)
        else:
            block = X[indices]
            minimum, maximum = to_dense(block.nanmin(axis=0)), to_dense(block.nanmax(axis=0))
            has_missing[block.indices[np.isnan(block.data)]] = True
        return cls(np.nan_to_num(minimum), np.nan_to_num(maximum), has_missing)


def interpolate_columns(X: Array, knots: Array, knot_values: Array) -> Array:
    """Apply a piecewise-linear map to each column. `knots` and `knot_values`: (columns, knots)."""
    result = np.empty(X.shape, X.dtype)
    for batch in iter_slices(len(X), _BLOCK_ROWS):
        columns = X[batch].T.copy()
        for column, column_knots, column_values in zip(columns, knots, knot_values, strict=True):
            column[:] = np.interp(column, column_knots, column_values)
        result[batch] = columns.T
    return result


def _impute(X: Matrix, fill_values: Array) -> Matrix:
    if isinstance(X, sparse.csr_array):
        imputed = X.copy()
        imputed.data[np.isnan(imputed.data)] = 0
        return imputed
    imputed = np.array(X, order="C")
    np.copyto(imputed, fill_values, casting="same_kind", where=np.isnan(imputed))
    return imputed


@dataclass(frozen=True)
class PiecewiseLinearMap:
    """A non-decreasing map for each continuous feature, and a weight for each indicator."""

    knots: Array  # (continuous features, knots), in the features' original units.
    knot_values: Array  # (continuous features, knots): the transformed value at each knot.
    indicator_weights: Array  # (indicator features,)

    def transform_continuous(self, X: Array) -> Array:
        """Apply the maps. Values outside the outermost knots are clipped."""
        return interpolate_columns(X, self.knots, self.knot_values)

    def transform_indicators(self, indicators: sparse.csr_array) -> sparse.csr_array:
        """Multiply each indicator feature by its weight."""
        weighted = indicators.astype(np.float64)
        weighted.data *= self.indicator_weights[weighted.indices]
        return weighted

"""A regressor's output layer: the prediction, and a conformal prediction interval around it."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc
from scipy.stats import rankdata

from pipeline.data.column_types import CategoricalColumn
from pipeline.data.normalization import find_indices
from pipeline.data.schema import FeatureTable
from pipeline.data.target import Target
from pipeline.metrics.regression import RegressionPredictions
from pipeline.svm.multiclass import SINGLE_FUNCTION
from pipeline.utils.arrays import Array, bin_by_quantile, to_dense

_MAX_FACTORS = 5  # So few parameters do not bias the calibration, which uses the same rows.
_MAX_BINS = 12
_MIN_ROWS_PER_BIN = 40  # These estimate a mean absolute error to about 12%.
_PRIOR_ROW_COUNT = 5  # Shrinks a bin's factor toward 1, and keeps it positive.
_SIGNIFICANCE_LEVEL = 0.01  # After the Bonferroni correction for the column count.
_MAX_SCREENED_COLUMNS = 200
_PREDICTION = -1  # As a `ScaleFactor.column`.


@dataclass(frozen=True)
class ScaleFactor:
    """How the typical size of an error varies with one column, or with the prediction."""

    column: int | str  # `_PREDICTION`, an index into `FeatureTable.numeric`, or a category's name.
    knots: Array  # Of a numeric column, between which the factors are interpolated.
    categories: list[str]
    factors: Array  # One for each knot or category, and a last one for missing and other values.

    def predict(self, y_pred: Array, features: FeatureTable) -> Array:
        """Return each row's factor."""
        if isinstance(self.column, str):
            return self.factors[_encode(features.categorical[self.column], self.categories)]
        values = _get_values(self.column, y_pred, features)
        interpolated = np.interp(values, self.knots, self.factors[:-1])
        return np.where(np.isnan(values), self.factors[-1], interpolated)


@dataclass(frozen=True)
class RegressionOutput:
    """Its fields are part of the stored model. The one decision value is the prediction.

    The interval is the prediction plus `offsets` times the product of the `scale_factors`.
    """

    coverage: float  # Nominal.
    offsets: list[float]  # The lower and upper quantiles of the scaled residuals.
    scale_factors: list[ScaleFactor]

    strategy = SINGLE_FUNCTION
    problem_count = 1
    probability_threshold = None
    misclassification_costs = None

    @classmethod
    def fit(
        cls, y_pred: Array, target: Target, features: FeatureTable, coverage: float
    ) -> RegressionOutput:
        """Calibrate by normalized conformal prediction, on out-of-fold predictions `y_pred`."""
        residuals = target.values - y_pred
        scale_factors: list[ScaleFactor] = []
        bins = dict(_iter_binned_columns(y_pred, features))
        while (
            len(scale_factors) < _MAX_FACTORS
            and (best := _select_column(bins, residuals)) is not None
        ):
            factor = _fit_factor(best, bins.pop(best), np.abs(residuals))
            residuals = residuals / factor.predict(y_pred, features)
            scale_factors.append(factor)
        # A new residual exceeds the k-th smallest of n with probability 1 - k / (n + 1).
        row_count = len(residuals)
        level = min(1, math.ceil((row_count + 1) * (1 + coverage) / 2) / (row_count + 1e-9))
        low, high = (
            float(np.quantile(side, level, method="inverted_cdf", weights=target.sample_weight))
            for side in (-residuals, residuals)
        )
        return cls(coverage, [min(-low, 0.0), max(high, 0.0)], scale_factors)

    def predict(self, decision_values: Array) -> Array:
        """Return each row's prediction, in the target's units."""
        return decision_values[:, 0].astype(float)

    def predict_proba(self, decision_values: Array) -> Array:
        """Return shape (rows, 0), as there are no classes."""
        return decision_values[:, :0]

    def predict_interval(self, decision_values: Array, features: FeatureTable | None) -> Array:
        """Return the bounds, of shape (2, rows). Without `features`, they have the mean width."""
        y_pred = self.predict(decision_values)
        scale = np.ones(len(y_pred))
        for factor in self.scale_factors if features else []:
            scale *= factor.predict(y_pred, features)  # type: ignore[arg-type]
        return y_pred + np.outer(self.offsets, scale)

    def to_predictions(
        self, decision_values: Array, y_true: Array, features: FeatureTable | None = None
    ) -> RegressionPredictions:
        """Return the predictions and their intervals beside the actual values."""
        bounds = self.predict_interval(decision_values, features)
        return RegressionPredictions(y_true, self.predict(decision_values), *bounds)

    def to_columns(
        self, decision_values: Array, classes: list[str], features: FeatureTable | None = None
    ) -> dict[str, Array]:
        """Return the columns that `predict` writes."""
        low, high = self.predict_interval(decision_values, features)
        y_pred = self.predict(decision_values)
        return {"prediction": y_pred, "prediction_low": low, "prediction_high": high}


class _BinnedColumn(NamedTuple):
    codes: Array  # Each row's bin. The last bin has the missing and the infrequent values.
    knots: Array
    categories: list[str]


def _get_values(column: int, y_pred: Array, features: FeatureTable) -> Array:
    return y_pred if column == _PREDICTION else to_dense(features.numeric[:, [column]])[:, 0]


def _encode(column: CategoricalColumn, categories: list[str]) -> Array:
    """Return indices into `categories`, and their count for any other value."""
    return column.broadcast(find_indices(column.values, categories), -1) % (len(categories) + 1)


def _iter_binned_columns(
    y_pred: Array, features: FeatureTable
) -> Iterator[tuple[int | str, _BinnedColumn]]:
    for index in range(_PREDICTION, min(features.numeric.shape[1], _MAX_SCREENED_COLUMNS)):
        values = _get_values(index, y_pred, features)
        bin_count = min(_MAX_BINS, int(np.count_nonzero(~np.isnan(values))) // _MIN_ROWS_PER_BIN)
        if bin_count > 1:
            bins = bin_by_quantile(values, bin_count)
            codes = np.full(len(values), len(bins))
            for code, indices in enumerate(bins):
                codes[indices] = code
            knots = np.array([np.median(values[indices]) for indices in bins], float)
            yield index, _BinnedColumn(codes, knots, [])
    for name, column in list(features.categorical.items())[:_MAX_SCREENED_COLUMNS]:
        counts = Counter(column.count_values()).most_common(_MAX_BINS)
        if categories := [value for value, count in counts if count >= _MIN_ROWS_PER_BIN]:
            yield name, _BinnedColumn(_encode(column, categories), np.zeros(0), categories)


def _select_column(bins: dict[int | str, _BinnedColumn], residuals: Array) -> int | str | None:
    """Return the column whose bins differ most in absolute residual, by the Kruskal-Wallis test."""
    ranks = rankdata(np.abs(residuals))
    ranks = (ranks - ranks.mean()) / (ranks.std() or 1)
    excesses = {}
    for column, binned in bins.items():
        counts = np.bincount(binned.codes)
        statistic = (np.bincount(binned.codes, ranks) ** 2 / np.maximum(counts, 1)).sum()
        degrees = np.count_nonzero(counts) - 1
        if degrees and chdtrc(degrees, statistic) < _SIGNIFICANCE_LEVEL / len(bins):
            excesses[column] = statistic - degrees
    return max(excesses, key=lambda column: excesses[column], default=None)


def _fit_factor(column: int | str, binned: _BinnedColumn, errors: Array) -> ScaleFactor:
    size = len(binned.knots) + len(binned.categories) + 1
    sums = np.bincount(binned.codes, errors / errors.mean(), size) + _PRIOR_ROW_COUNT
    counts = np.bincount(binned.codes, minlength=size) + _PRIOR_ROW_COUNT
    return ScaleFactor(column, binned.knots, binned.categories, sums / counts)

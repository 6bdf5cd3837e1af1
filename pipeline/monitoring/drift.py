"""Drift of each input column and model output: significance tests, the PSI and alerts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri, xlogy

from pipeline.data.schema import Schema
from pipeline.metrics.formulas import divide_or_nan
from pipeline.model.histogram import Histogram
from pipeline.model.reference_profile import ReferenceHistogram, ReferenceProfile
from pipeline.preprocessing.preprocessor import Preprocessor
from pipeline.utils.arrays import Array

# The family-wise false positive rate of a file. With 2.5% for the metrics, it stays below 5%.
_SIGNIFICANCE = 0.02
_EXTRA_TEST_COUNT = 2  # Of missing and of unknown values, besides those of the bins and edges.
_PSEUDOCOUNT = 0.5  # Added to each bin, so that an empty bin gives a finite PSI.

# In a large file every small change is significant, so an alert also needs an effect size.
_MIN_PSI = 0.1  # The customary threshold: a normal column has then moved by a third of its SD.
_MIN_FRACTION_INCREASE = 0.02  # Of missing or unknown values.
# A change of unit shifts the logarithms of all values equally, and preserves their spread.
_MIN_UNIT_FACTOR = 1.5  # A mile is 1.6 kilometers.
_MAX_LOG_STD_CHANGE = 0.15  # Relative to the shift of the logarithms.
_MIN_NET_SHIFT = 0.5  # The net CDF change over the absolute one. Below it, the shape has changed.

# The keys of `output_drift` in monitor.json, which are also the outputs' column types.
_OUTPUT_NAMES = ("score", "prediction")
_UNKNOWN_VALUE_NAMES = {
    "numeric": "outside the training range",
    "category": "categories that were not in the training data",
    "text": "texts without any known token",
    "sequence": "sequences without any known k-mer",
}


@dataclass(frozen=True)
class ColumnDistribution:
    """Summary statistics of one column. NaN marks what the model did not record."""

    bin_fractions: list[float]  # Of the non-missing values.
    missing_fraction: float  # Of the rows.
    unknown_fraction: float  # Of the non-missing values.
    is_constant: bool
    log_mean: float  # Of the absolute nonzero values.
    log_std: float


@dataclass(frozen=True)
class ColumnDrift:
    """The comparison of an input column, or of a model output, with its reference."""

    name: str
    column_type: str
    edges: Array  # Between the bins.
    reference: ColumnDistribution
    current: ColumnDistribution
    psi: float  # The population stability index, with the missing values as an extra bin.
    # Whether each difference is statistically significant. False if it cannot be tested.
    values_differ: bool
    missing_fractions_differ: bool
    unknown_fractions_differ: bool

    @cached_property
    def alert(self) -> str:
        """The most specific significant and large change, as a predicate; or an empty string."""
        reference, current = self.reference, self.current
        is_unrecorded = math.isnan(reference.missing_fraction)
        if current.missing_fraction == 1 and (self.missing_fractions_differ or is_unrecorded):
            return "is missing in every row"
        missing_alert = ""
        missing_increase = current.missing_fraction - reference.missing_fraction
        if self.missing_fractions_differ and missing_increase >= _MIN_FRACTION_INCREASE:
            missing_alert = (
                f"is missing or invalid in {current.missing_fraction:.1%} of the rows, "
                f"against {reference.missing_fraction:.1%} in training"
            )
        if self.column_type == "date":  # New rows have later dates, and a daily file has only one.
            return missing_alert
        if self.values_differ and current.is_constant:
            return "has become constant"

        has_drifted = (self.values_differ or self.missing_fractions_differ) and self.psi >= _MIN_PSI
        unknown_increase = current.unknown_fraction - reference.unknown_fraction
        has_more_unknown = (
            self.unknown_fractions_differ and unknown_increase >= _MIN_FRACTION_INCREASE
        )
        has_shifted = has_more_unknown or (self.values_differ and has_drifted)
        if self.column_type == "numeric" and has_shifted and _is_rescaled(reference, current):
            factor = _format_factor(current.log_mean - reference.log_mean)
            return f"may have changed its unit: its values are about {factor} the training values"
        if missing_alert:
            return missing_alert
        if has_more_unknown:
            description = _UNKNOWN_VALUE_NAMES[self.column_type]
            return f"has changed: {current.unknown_fraction:.1%} of its values are {description}"
        return f"has drifted{self._format_direction()} (PSI {self.psi:.2f})" if has_drifted else ""

    def _format_direction(self) -> str:
        if self.column_type not in ("numeric", "score") or not self.values_differ:
            return ""
        cdf_change = np.cumsum(
            np.subtract(self.current.bin_fractions, self.reference.bin_fractions)
        )
        if abs(cdf_change.sum()) < _MIN_NET_SHIFT * np.abs(cdf_change).sum():
            return ""
        return " toward lower values" if cdf_change.sum() > 0 else " toward higher values"


def compute_column_drift(
    schema: Schema,
    preprocessor: Preprocessor,
    reference: ReferenceProfile,
    histograms: dict[str, Histogram],
) -> tuple[list[ColumnDrift], list[ColumnDrift]]:
    """Return the drift of the input columns, and of the model outputs if `reference` has them."""
    column_types = schema.column_types
    column_count = len(column_types) + len(_OUTPUT_NAMES)
    numeric = {name: column_types[name] for name in schema.numeric_columns}
    names = [*preprocessor.one_hot_encodings, *preprocessor.vocabularies]
    categorical = {name: column_types[name] for name in names}
    inputs = _compare_histograms(numeric, reference.numeric, histograms["numeric"], column_count)
    inputs += _compare_histograms(
        categorical, reference.categorical, histograms["categorical"], column_count
    )
    if reference.predictions is None:
        return inputs, []
    outputs = {name: name for name in _OUTPUT_NAMES}
    return inputs, _compare_histograms(
        outputs, reference.predictions, histograms["predictions"], column_count
    )


def _compare_histograms(
    column_types: dict[str, str],
    reference: ReferenceHistogram,
    current: Histogram,
    column_count: int,
) -> list[ColumnDrift]:
    """Run G-tests on each column, with a Bonferroni correction for `column_count` columns."""
    pair = reference.histogram, current
    bin_counts = [np.hstack([histogram.bin_counts, histogram.counts_above]).T for histogram in pair]
    non_missing_counts = [histogram.non_missing_counts for histogram in pair]
    tail_count = 2 * column_count * (len(bin_counts[0]) + _EXTRA_TEST_COUNT)
    critical_value = ndtri(_SIGNIFICANCE / tail_count) ** 2 * reference.design_effect
    bin_statistics = _compute_g_statistic(bin_counts, non_missing_counts)
    missing_statistics = _compute_g_statistic(
        [h.missing_counts for h in pair], [h.row_count for h in pair]
    )
    unknown_statistics = _compute_g_statistic([h.unknown_counts for h in pair], non_missing_counts)
    fields = zip(
        column_types,
        column_types.values(),
        current.edges,
        *map(_summarize_histogram, pair),
        _compute_psi(*pair).tolist(),
        (bin_statistics > critical_value).any(axis=0),
        missing_statistics > critical_value,
        unknown_statistics > critical_value,
        strict=True,
    )
    return [ColumnDrift(*values) for values in fields]


def _compute_g_statistic(counts: list[Array], totals: Sequence[Array | float]) -> Array:
    """Test two proportions for equality. The null distribution is chi-squared with one df.

    It allows for the variance of both samples, and is more accurate than Pearson's on small counts.
    """
    separate = sum(map(_compute_log_likelihood, counts, totals, strict=True))
    return 2 * (separate - _compute_log_likelihood(counts[0] + counts[1], totals[0] + totals[1]))


def _compute_log_likelihood(count: Array, total: Array | float) -> Array:
    complement = total - count
    return xlogy(count, count) + xlogy(complement, complement) - xlogy(total, total)


def _compute_psi(reference: Histogram, current: Histogram) -> Array:
    has_missing_counts = ~np.isnan(reference.missing_counts)
    counts = [
        np.column_stack(
            [histogram.bin_counts, np.where(has_missing_counts, histogram.missing_counts, 0)]
        )
        for histogram in (reference, current)
    ]
    is_used = counts[0] + counts[1] != 0
    smoothed = [count + _PSEUDOCOUNT * is_used for count in counts]
    expected, actual = (
        divide_or_nan(count, count.sum(axis=1, keepdims=True)) for count in smoothed
    )
    return np.where(is_used, (actual - expected) * np.log(divide_or_nan(actual, expected)), 0).sum(
        axis=1
    )


def _summarize_histogram(histogram: Histogram) -> list[ColumnDistribution]:
    count, log_sum, squared_log_sum = histogram.log_moments.T
    log_mean = divide_or_nan(log_sum, count)
    fields: list[Array] = [
        divide_or_nan(histogram.bin_counts, histogram.non_missing_counts[:, None]),
        histogram.missing_counts / histogram.row_count,
        divide_or_nan(histogram.unknown_counts, histogram.non_missing_counts),
        histogram.minimum == histogram.maximum,
        log_mean,
        np.sqrt(np.maximum(divide_or_nan(squared_log_sum, count) - log_mean**2, 0)),
    ]
    return list(map(ColumnDistribution, *(field.tolist() for field in fields), strict=True))


def _is_rescaled(reference: ColumnDistribution, current: ColumnDistribution) -> bool:
    shift = abs(current.log_mean - reference.log_mean)
    std_change = abs(current.log_std - reference.log_std)
    return shift >= math.log(_MIN_UNIT_FACTOR) and std_change <= _MAX_LOG_STD_CHANGE * shift


def _format_factor(log_factor: float) -> str:
    rounded = float(f"{math.exp(abs(log_factor)):.2g}")
    return f"{rounded:,.12g} times" if log_factor > 0 else f"1/{rounded:,.12g} of"

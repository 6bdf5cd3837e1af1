"""Diagnostic checks of a numeric target, of its residuals and of the prediction intervals."""

import numpy as np
from scipy.stats import skew, spearmanr, ttest_1samp

from pipeline.artifacts.records.evaluate import CheckResult
from pipeline.diagnostics.check_inputs import CheckInputs, make_check_result
from pipeline.splitting.pair_statistics import get_column_values
from pipeline.utils.shell_quoting import format_override

_MAX_SKEWNESS = 2  # That of an exponential distribution.
_TRIMMED_FRACTION = 0.005  # At each end, so that outliers do not count as skewness.


def check_target_skewness(inputs: CheckInputs) -> CheckResult:
    y = inputs.training.data.target.values
    clipped = y.clip(*np.quantile(y, [_TRIMMED_FRACTION, 1 - _TRIMMED_FRACTION]))
    skewness = skew(clipped) if np.ptp(clipped) else 0.0
    return make_check_result(
        abs(skewness) > _MAX_SKEWNESS and inputs.settings.metric != "mae",
        failed_title="The target is heavily skewed",
        passed_title="The target's skewness does not dominate the metric",
        evidence=f"Its skewness is {skewness:.1f}; the median is {np.median(y):.4g} and the mean "
        f"{y.mean():.4g}.",
        advice="The extreme values dominate squared errors. If typical rows matter more, set "
        "tune.metric=mae or train on the target's logarithm.",
    )


_MIN_OUTLIER_RATIO = 5  # Of an absolute residual to the 90th percentile: 8 standard deviations.
_MAX_OUTLIER_ERROR_FRACTION = 0.5  # Of the squared error.
_MAX_LISTED_ROWS = 5


def check_outliers(inputs: CheckInputs) -> CheckResult:
    errors = inputs.out_of_fold.row_errors
    order = np.argsort(-errors, kind="stable")
    outliers = order[errors[order] > _MIN_OUTLIER_RATIO * np.quantile(errors, 0.9)]
    fraction = (errors[outliers] ** 2).sum() / ((errors**2).sum() or 1)
    indices = inputs.trial.cv_result.out_of_fold.indices[outliers[:_MAX_LISTED_ROWS]]
    rows = ", ".join(map(str, inputs.training.data.row_numbers[indices]))
    is_robust = inputs.settings.metric == "mae"
    return make_check_result(
        fraction > _MAX_OUTLIER_ERROR_FRACTION and not is_robust,
        failed_title="Outliers dominate the error",
        passed_title="Outliers do not dominate the metric",
        evidence=f"{len(outliers):,} of {len(errors):,} rows are outliers in cross-validation, "
        f"with {fraction:.0%} of the squared error.",
        advice=f"Review the rows {rows}, which have the largest residuals. To reduce their "
        "influence, set tune.metric=mae",
    )


_MIN_TREND_CORRELATION = 0.3  # Spearman's, between the target and a date.
_MIN_BIAS_FRACTION = 0.25  # Of the mean squared error.
_MAX_P_VALUE = 1e-3


def check_trend(inputs: CheckInputs) -> CheckResult:
    """A kernel model does not extrapolate, so a trend biases its predictions of later rows."""
    data, schema = inputs.training.data, inputs.schema
    has_trend, evidence = False, "The target is correlated with no date column."
    advice = "The model cannot extrapolate it. Predict the change from an earlier value"
    if data.time is not None:
        residuals = inputs.result.predictions.y_true - inputs.result.predictions.y_pred
        bias = residuals.mean()
        is_significant = ttest_1samp(residuals, 0).pvalue < _MAX_P_VALUE
        has_trend = is_significant and bias**2 > _MIN_BIAS_FRACTION * (residuals**2).mean()
        evidence = f"On later rows, the actual value minus the prediction averages {bias:+.4g}."
    else:
        for name in (name for name, kind in schema.column_types.items() if kind == "date"):
            days = get_column_values(data.features, schema, name)
            correlation, p_value = spearmanr(days, data.target.values, nan_policy="omit")
            if abs(correlation) > _MIN_TREND_CORRELATION and p_value < _MAX_P_VALUE:
                has_trend = True
                evidence = f"Its rank correlation with {name!r} is {correlation:+.2f}."
                advice += (
                    ", or measure the error on later rows with "
                    f"{format_override('data.time', name)}"
                )
                break
    return make_check_result(
        has_trend,
        failed_title="The target has a trend in time",
        passed_title="No trend in time detected",
        evidence=evidence,
        advice=advice if data.time is None else f"{advice}, or retrain often.",
    )


def check_interval_coverage(inputs: CheckInputs) -> CheckResult:
    nominal = inputs.settings.model.coverage
    result = inputs.result
    # Twice the interval's margin allows for the calibration's own sampling error.
    coverage, upper = result.scores["interval_coverage"], result.intervals["interval_coverage"][1]
    return make_check_result(
        coverage + 2 * (upper - coverage) < nominal,
        failed_title="The prediction intervals are too narrow",
        passed_title="The prediction intervals are consistent with their nominal coverage",
        evidence=f"They cover {coverage:.1%} of the held-out rows; model.coverage is {nominal:g}.",
        advice="The held-out rows may have another distribution. Do not rely on the intervals.",
    )

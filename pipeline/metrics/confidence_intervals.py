"""95% confidence intervals that hold down to one row of a rare class.

Rows that share a value in `groups` are not treated as independent.
"""

import math

import numpy as np

from pipeline.metrics import bootstrap
from pipeline.metrics.bootstrap import BootstrapSample
from pipeline.metrics.predictions import Predictions
from pipeline.metrics.registry import METRICS
from pipeline.metrics.regression import RegressionPredictions
from pipeline.metrics.sample_weights import fill_weights, scale_to_effective_size
from pipeline.utils.arrays import Array

_TAIL_PROBABILITY = 0.025  # On each side of a 95% interval.
_MEAN_DRAW_COUNT = 2000  # They place each bound within a thirtieth of the half-width.


def compute_intervals(
    predictions: Predictions, groups: Array, seed: int, only: str | None = None
) -> dict[str, list[float]]:
    """Return [low, high] for each of `predictions.metric_names`, or for the metric `only`."""
    names = [only] if only else list(predictions.metric_names)
    if isinstance(predictions, RegressionPredictions):
        draws = predictions.draw_scores(names, groups, seed)
        return {name: _get_bounds(predictions.score(name), *draws[name]) for name in names}
    incorrect = bootstrap.make_incorrect_pseudo_observations(predictions)
    correct = bootstrap.make_correct_pseudo_observations(predictions)
    lows: dict[str, list[float]] = {name: [] for name in names}
    highs: dict[str, list[float]] = {name: [] for name in names}
    for weights in bootstrap.draw_bootstrap_weights(predictions, groups, names, seed):
        sample = BootstrapSample(predictions, weights)
        for name in names:
            lows[name].extend(sample.score(name, incorrect))
            highs[name].extend(sample.score(name, correct))
    for name in names:
        if not METRICS[name].greater_is_better:  # An incorrect row raises such a metric.
            lows[name], highs[name] = highs[name], lows[name]
    if "average_precision" in names:
        bias = bootstrap.estimate_average_precision_bias(predictions, groups)
        lows["average_precision"] = [max(0.0, low - bias) for low in lows["average_precision"]]
    return {name: _get_bounds(predictions.score(name), lows[name], highs[name]) for name in names}


def compute_difference_interval(
    first: Predictions, second: Predictions, metric: str, groups: Array
) -> list[float]:
    """Return [low, high] for the first model's score minus the second's, on the same rows."""
    if isinstance(first, RegressionPredictions) or isinstance(second, RegressionPredictions):
        assert isinstance(first, RegressionPredictions)
        assert isinstance(second, RegressionPredictions)
        first_low, first_high = first.draw_scores([metric], groups, 0)[metric]
        second_low, second_high = second.draw_scores([metric], groups, 0)[metric]
        difference = first.score(metric) - second.score(metric)
        draws = (first_low - second_low + first_high - second_high) / 2
        return _get_bounds(difference, draws, draws)
    incorrect = bootstrap.make_incorrect_pseudo_observations(first)
    correct = bootstrap.make_correct_pseudo_observations(first)
    lows: list[float] = []
    highs: list[float] = []
    for weights in bootstrap.draw_bootstrap_weights(first, groups, [metric], seed=0):
        first_sample = BootstrapSample(first, weights)
        second_sample = BootstrapSample(second, weights)
        lows.extend(first_sample.score(metric, incorrect) - second_sample.score(metric, correct))
        highs.extend(first_sample.score(metric, correct) - second_sample.score(metric, incorrect))
    return _get_bounds(first.score(metric) - second.score(metric), lows, highs)


def compute_mean_interval(
    values: Array, groups: Array, seed: int, maximum: float, sample_weight: Array | None = None
) -> list[float]:
    """Return [low, high] for the mean of per-row `values` that lie between 0 and `maximum`."""
    group_indices = np.unique(groups, return_inverse=True)[1]
    row_weights = scale_to_effective_size(fill_weights(sample_weight, len(values)))
    per_group = np.column_stack(
        [np.bincount(group_indices, row_weights * part) for part in (values, 1)]
    )
    # Equal groups share one draw: a sum of exponential weights is a gamma weight.
    distinct, counts = np.unique(per_group, axis=0, return_counts=True)
    rng = np.random.default_rng(seed)
    weights = rng.gamma(counts, size=(_MEAN_DRAW_COUNT, len(counts)))
    totals, sizes = np.einsum("dk,kv->vd", weights, distinct)  # BLAS's sums vary with the cores.
    group_size = bootstrap.compute_rms_group_size(groups)
    pseudo_size = group_size * rng.standard_exponential(_MEAN_DRAW_COUNT)
    lows = totals / (sizes + pseudo_size)
    highs = (totals + maximum * pseudo_size) / (sizes + pseudo_size)
    return _get_bounds(
        float(np.average(values, weights=sample_weight)), lows.tolist(), highs.tolist()
    )


def _get_bounds(
    estimate: float, lows: list[float] | Array, highs: list[float] | Array
) -> list[float]:
    if math.isnan(estimate):
        return [math.nan, math.nan]
    # Weibull's quantiles leave the stated probability outside, however few the draws.
    low = np.quantile(lows, _TAIL_PROBABILITY, method="weibull")
    high = np.quantile(highs, 1 - _TAIL_PROBABILITY, method="weibull")
    return [min(float(low), estimate), max(float(high), estimate)]

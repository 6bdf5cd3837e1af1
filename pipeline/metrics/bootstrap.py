"""A Bayesian bootstrap with pseudo-observations: Clopper and Pearson's interval, for any metric.

Each draw gives every group of rows a random weight. Four correct rows of a class show no variance,
yet the next may be wrong. So the lower bound comes from draws that also hold an incorrect
pseudo-observation of each class, and the upper bound from draws with a correct one. For a
proportion of independent rows, such as accuracy or recall, that is exactly their interval.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.metrics.classification import ClassificationPredictions, compute_nanmean
from pipeline.metrics.formulas import (
    ConfusionCounts,
    RankedCounts,
    compute_average_precision,
    compute_macro_average,
)
from pipeline.metrics.registry import METRICS
from pipeline.metrics.sample_weights import compute_typical_weight, fill_weights
from pipeline.utils.arrays import Array, iter_slices

# The tails of a large sample lie close together, so fewer draws estimate them well enough.
_MIN_DRAWS = 200
_MAX_DRAWS = 1000
_SCORE_BUDGET = 4_000_000  # Rows x classes x draws, between those bounds.
_MAX_BATCH_WEIGHTS = 1_000_000  # Rows x draws: 8 MB.


@dataclass(frozen=True)
class BootstrapWeights:
    """A batch of draws."""

    row_weights: Array  # (rows, draws)
    pseudo_weights: dict[str, Array]  # By metric: (present classes, draws).


@dataclass(frozen=True)
class BootstrapSample:
    """Predictions under a batch of draws."""

    predictions: ClassificationPredictions
    weights: BootstrapWeights

    def score(self, name: str, pseudo_observations: ClassificationPredictions) -> Array:
        """Return the metric in each draw, with `pseudo_observations` among the real rows."""
        metric = METRICS[name]
        weights = self.weights.pseudo_weights[name]
        if metric.label_formula:
            pseudo_counts = pseudo_observations.count_confusion(weights)
            return metric.label_formula(self._confusion_counts + pseudo_counts)
        assert metric.ranking_formula
        scores = [
            metric.ranking_formula(_add_extreme_ranks(counts, label, pseudo_observations, weights))
            for label, counts in self._ranked_counts.items()
        ]
        return compute_macro_average(np.array(scores))

    @cached_property
    def _confusion_counts(self) -> ConfusionCounts:
        return self.predictions.count_confusion(self.weights.row_weights)

    @cached_property
    def _ranked_counts(self) -> dict[int, RankedCounts]:
        return {
            label: self.predictions.count_by_rank(label, self.weights.row_weights)
            for label in self.predictions.ranked_classes
        }


def draw_bootstrap_weights(
    predictions: ClassificationPredictions, groups: Array, metrics: list[str], seed: int
) -> Iterator[BootstrapWeights]:
    """Yield batches of draws. Rows with the same value in `groups` share their weight."""
    rng = np.random.default_rng(seed)
    group_indices = np.unique(groups, return_inverse=True)[1]
    labels = np.unique(predictions.y_true)
    sample_weight = fill_weights(predictions.sample_weight, len(groups))
    class_weights = [sample_weight[predictions.y_true == label] for label in labels]
    class_sizes = np.array([weights.sum() for weights in class_weights])
    # A pseudo-observation weighs as much as a typical row, so the weights' scale has no effect.
    typical_weights = np.array(list(map(compute_typical_weight, class_weights)))
    class_groups = [group_indices[predictions.y_true == label] for label in labels]
    mean_sizes = typical_weights * np.array(list(map(_compute_mean_group_size, class_groups)))
    rms_sizes = typical_weights * np.array(list(map(compute_rms_group_size, class_groups)))
    draw_count = int(np.clip(_SCORE_BUDGET / predictions.y_score.size, _MIN_DRAWS, _MAX_DRAWS))
    for draws in iter_slices(draw_count, max(1, _MAX_BATCH_WEIGHTS // len(groups))):
        batch_size = draws.stop - draws.start
        group_weights = rng.standard_exponential((group_indices.max() + 1, batch_size))
        pseudo_weights = {}
        for name in metrics:
            # A large group is often misclassified as a whole, but rarely ranked last as a whole.
            sizes = rms_sizes if METRICS[name].depends_on_threshold else mean_sizes
            counts = _count_pseudo_groups(name, class_sizes / sizes)
            weights = rng.gamma(counts[:, None], size=(len(labels), batch_size))
            pseudo_weights[name] = sizes[:, None] * weights
        yield BootstrapWeights(
            group_weights[group_indices] * sample_weight[:, None], pseudo_weights
        )


def estimate_average_precision_bias(predictions: ClassificationPredictions, groups: Array) -> float:
    """Return what average precision gains as each positive's group counts in its own precision.

    That biases a small sample upward and, unlike noise, does not cancel over the classes.
    """
    biases = []
    for label in np.intersect1d(predictions.ranked_classes, predictions.y_true):
        counts = predictions.count_by_rank(label)
        is_positive = predictions.y_true == label
        weights = fill_weights(predictions.sample_weight, len(groups))[is_positive]
        group_size = _compute_mean_group_size(groups[is_positive]) * compute_typical_weight(weights)
        bias = compute_average_precision(counts) - compute_average_precision(counts, group_size)
        biases.append(float(bias))
    return compute_nanmean(biases)


def compute_rms_group_size(groups: Array) -> float:
    """Return the root mean square group size, which scales the variance that a group adds."""
    sizes = np.unique(groups, return_counts=True)[1]
    return float(np.sqrt(np.mean(sizes**2)))


def make_correct_pseudo_observations(
    predictions: ClassificationPredictions,
) -> ClassificationPredictions:
    """Return one row of each present class, predicted correctly and with certainty."""
    labels = np.flatnonzero(np.bincount(predictions.y_true))
    return _make_certain_predictions(labels, labels, predictions.class_count)


def make_incorrect_pseudo_observations(
    predictions: ClassificationPredictions,
) -> ClassificationPredictions:
    """Return one row of each present class, predicted as the next class.

    Each class thus gets one false negative and one false positive.
    """
    labels = np.flatnonzero(np.bincount(predictions.y_true))
    y_pred = np.roll(labels, -1) if len(labels) > 1 else (labels + 1) % predictions.class_count
    return _make_certain_predictions(labels, y_pred, predictions.class_count)


def _make_certain_predictions(
    y_true: Array, y_pred: Array, class_count: int
) -> ClassificationPredictions:
    is_predicted = y_pred[:, None] == np.arange(class_count)
    return ClassificationPredictions(y_true, y_pred, np.where(is_predicted, np.inf, -np.inf))


def _compute_mean_group_size(groups: Array) -> float:
    return len(groups) / len(np.unique(groups))


def _count_pseudo_groups(metric: str, group_counts: Array) -> Array:
    """Return the fraction of a pseudo-group that each class gets, given its real groups."""
    class_count = len(group_counts)
    if metric == "accuracy":
        return np.full(class_count, 1 / class_count)  # All errors count alike, so one in total.
    if not METRICS[metric].is_macro_average:
        return np.full(
            class_count, min(1, 2 / class_count)
        )  # A false negative and a false positive.
    # The classes' errors are independent, so they add in quadrature. Two equal classes get a whole
    # group each, and so does a rare one among many.
    uncertainty = 1 / group_counts
    variance_term = np.sqrt(2) * uncertainty / np.linalg.norm(uncertainty)
    # But a score from n groups is biased by about 1 / n, and that adds up over the classes.
    counts = np.minimum(1, variance_term + uncertainty)
    return np.maximum(counts, np.roll(counts, -1))  # Its error is the next class's false positive.


def _add_extreme_ranks(
    counts: RankedCounts, label: int, pseudo_observations: ClassificationPredictions, weights: Array
) -> RankedCounts:
    """Rank the pseudo-observations that are predicted as `label` first, and the others last."""
    is_predicted = pseudo_observations.y_pred == label
    is_positive = pseudo_observations.y_true == label

    def extend(bins: Array, is_counted: Array) -> Array:
        top = weights[is_counted & is_predicted].sum(axis=0)
        bottom = weights[is_counted & ~is_predicted].sum(axis=0)
        return np.vstack([top, bins, bottom])

    return RankedCounts(
        extend(counts.positives, is_positive), extend(counts.negatives, ~is_positive)
    )

"""Learn a `PiecewiseLinearMap` by mini-batch gradient descent on the leave-one-out loss."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import Schema
from pipeline.data.target import Target
from pipeline.kernels.blocks import to_csr_arrays
from pipeline.kernels.tiles import RowMajorBlock, take_csr_rows
from pipeline.metric_learning.adam import AdamParameter
from pipeline.metric_learning.binning import BinnedValues, QuantileBins
from pipeline.metric_learning.loo_loss import BatchKernel, compute_loo_loss
from pipeline.preprocessing.preprocessor import Preprocessor
from pipeline.preprocessing.scaling import PiecewiseLinearMap
from pipeline.utils.arrays import Array, get_evenly_spaced_indices

_MAX_SAMPLE_CELLS = 10_000_000  # Rows x input columns. The batches cover no more than that anyway.
_MIN_SAMPLE_ROWS = 2000
_MAX_IMBALANCE = 3  # Rows beyond this multiple of a balanced sample add little information.
_MAX_KNOT_ROWS = 10_000  # Enough to estimate 64 quantiles.

_MIN_BATCH_SIZE = 64
_ROWS_PER_STEP = 200  # A larger sample supports more steps.
_STEPS_PER_DRAW = 10  # The batches of this many steps are drawn together.
# Priors, as standard deviations of the logarithm of a length.
_FLAT_PRIOR = 10.0
_COLUMN_PRIOR = 0.7
_DETAIL_PRIOR = {1: 0.4, 2: 0.25}  # By the distance's power: kinks harm a smooth kernel more.
_INITIAL_RIDGE = 0.5  # An untrained kernel explains about half of the target's variance.
_MIN_RIDGE = 3e-3  # Keeps a batch's float32 matrix positive definite.
_MIN_VARIANCE = 1e-4  # Per target. A batch without errors must not divide by zero.
_MIN_SAMPLE_WEIGHT = 1e-100  # Stands for 0, by which a draw would divide.
_LOSS_DECAY = 0.7  # Of the loss's exponential moving average.
_MIN_ROWS_FOR_LOCAL_BATCHES = 6000  # With fewer, a random batch is nearly as dense.


class Schedule(NamedTuple):
    """How long to learn, and on how many rows at a time."""

    max_batch_size: int  # A step is cubic in it.
    batch_fraction: float  # Of a small table. Batches that differ overfit less.
    step_count_range: tuple[int, int]
    learning_rate: float  # A step changes a length by about this fraction.


# A fold's metric only guides the search. Larger batches are closer to the density of the whole
# table, and took 1.5% off the final model's error on the benchmarks; more steps gained nothing.
FOLD_SCHEDULE = Schedule(384, 0.35, (40, 200), 0.15)
FINAL_SCHEDULE = Schedule(1024, 0.6, (24, 80), 0.22)


@dataclass(frozen=True)
class MetricTrainingSample:
    """The learner's training rows. Every prefix is as balanced among the strata as possible."""

    bins: QuantileBins
    continuous: BinnedValues
    indicators: sparse.csr_array
    target: Target
    feature_columns: Array  # The index of each feature's input column.

    @classmethod
    def draw(
        cls,
        preprocessor: Preprocessor,
        schema: Schema,
        data: LabeledData,
        indices: Array,
        seed: int,
    ) -> MetricTrainingSample:
        """Draw and encode a sample of the rows of `data` at `indices`."""
        knot_indices = indices[get_evenly_spaced_indices(len(indices), _MAX_KNOT_ROWS)]
        bins = QuantileBins.fit(preprocessor.encode_continuous(data.features.take(knot_indices)))
        strata = data.target.strata[indices]
        order = get_balanced_order(strata, np.random.default_rng(seed))
        sizes = np.bincount(strata)
        informative_count = np.minimum(sizes, 2 * _MAX_IMBALANCE * np.sort(sizes)[-2:][0]).sum()
        row_count = min(informative_count, _MAX_SAMPLE_CELLS // len(schema.column_types))
        sample = data.take(indices[order[: max(row_count, _MIN_SAMPLE_ROWS)]])
        column_names = [column for column, _ in preprocessor.get_feature_names(schema)]
        return cls(
            bins,
            bins.transform(preprocessor.encode_continuous(sample.features)),
            preprocessor.encode_indicators(sample.features),
            sample.target,
            np.unique(column_names, return_inverse=True)[1],
        )

    def __len__(self) -> int:
        return len(self.target)


def get_balanced_order(strata: Array, rng: np.random.Generator) -> Array:
    """Return a random permutation that takes rows from the strata in round-robin order."""
    shuffled = rng.permutation(len(strata))
    by_stratum = shuffled[np.argsort(strata[shuffled], kind="stable")]
    sizes = np.bincount(strata)
    ranks = np.arange(len(strata)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return by_stratum[np.argsort(ranks, kind="stable")]


def learn_metric(
    sample: MetricTrainingSample, power: int, seed: int, schedule: Schedule = FOLD_SCHEDULE
) -> PiecewiseLinearMap:
    """Learn a feature transform for the kernel exp(-gamma * sum(|x - s|^power))."""
    learner = _MetricLearner(sample, power, schedule)
    rng = np.random.default_rng(seed)
    step_count = int(np.clip(len(sample) // _ROWS_PER_STEP, *schedule.step_count_range))
    for start in range(0, step_count, _STEPS_PER_DRAW):
        batches = learner.draw_batches(min(_STEPS_PER_DRAW, step_count - start), rng)
        for step, batch in enumerate(batches, start):
            decay = min(1.0, 2 * (1 - step / step_count))  # Linear over the second half.
            learner.update(batch, schedule.learning_rate * decay)
    return learner.build_map()


class _MetricLearner:
    """The parameters, as logarithmic scale factors: global, per column, per feature and per bin."""

    def __init__(self, sample: MetricTrainingSample, power: int, schedule: Schedule) -> None:
        self._sample = sample
        self._power = power
        self._indicators = to_csr_arrays(sample.indicators.astype(np.float32))
        batch_size = int(schedule.batch_fraction * len(sample))
        batch_size = min(max(batch_size, _MIN_BATCH_SIZE), schedule.max_batch_size)
        self._batch_size = min(len(sample), batch_size)
        self._is_classification = sample.target.values.dtype.kind != "f"
        if self._is_classification:
            self._targets = _encode_classes(sample.target.values, self._batch_size)
        else:
            self._targets = _standardize_target(sample.target.values)
        self._mean_loss = 0.0

        detail_prior = _DETAIL_PRIOR[power]
        self._ridge = AdamParameter(1, _FLAT_PRIOR)
        self._global = AdamParameter(1, _FLAT_PRIOR)
        self._columns = AdamParameter(sample.feature_columns.max() + 1, _COLUMN_PRIOR)
        self._features = AdamParameter(len(sample.feature_columns), detail_prior, is_pooled=True)
        self._bins = AdamParameter(sample.bins.lengths.shape, detail_prior, is_pooled=True)
        self._initial_distance = self._compute_mean_distance()
        self._global.values -= np.log(power * self._initial_distance) / power

    def draw_batches(self, batch_count: int, rng: np.random.Generator) -> list[Array]:
        """Return the row indices of each batch.

        Random batches show the global structure. In a large sample, every other batch is the
        neighborhood of one row, which has the sample's full density and shows local structure.
        """
        strata = self._sample.target.strata
        row_count = len(strata)
        # A row is drawn in proportion to its weight within its stratum.
        weights = self._sample.target.sample_weight
        weights = np.ones(row_count) if weights is None else weights.clip(_MIN_SAMPLE_WEIGHT)
        scales = np.bincount(strata, weights)[strata] / weights
        local_count = batch_count // 2 if row_count >= _MIN_ROWS_FOR_LOCAL_BATCHES else 0
        keys = [rng.exponential(scales) for _ in range(batch_count - local_count)]
        if local_count:
            anchors = self._transform(rng.integers(row_count, size=local_count))
            all_rows = self._transform(np.arange(row_count))
            similarities = BatchKernel(anchors, self._power).compute_matrix(all_rows)
            for index in range(local_count):
                keys.insert(2 * index + 1, -similarities[:row_count, index])
        size = self._batch_size
        return [np.sort(np.argpartition(key, size - 1)[:size]) for key in keys]

    def update(self, batch: Array, learning_rate: float) -> None:
        """Take one gradient step on the rows at the indices `batch`."""
        lengths, weights = self._compute_scales()
        binned = self._sample.continuous[batch]
        kernel = BatchKernel(self._apply_scales(batch, binned, lengths, weights), self._power)
        ridge = _INITIAL_RIDGE * float(np.exp(self._ridge.values[0]))
        matrix = kernel.compute_matrix(kernel.rows)
        targets = self._targets[batch]
        loss = compute_loo_loss(matrix, targets, ridge + _MIN_RIDGE, self._is_classification)
        factor = self._update_likelihood_factor(loss.value)

        value_gradient = kernel.backpropagate_continuous(loss.distance_gradient)
        bin_gradient = lengths * binned.backpropagate(value_gradient, lengths.shape[1])
        indicator_gradient = kernel.backpropagate_indicators(loss.distance_gradient)
        feature_gradient = np.concatenate([bin_gradient.sum(axis=1), indicator_gradient])
        column_gradient = np.bincount(self._sample.feature_columns, feature_gradient)

        self._ridge.update(factor * ridge * loss.ridge_gradient, learning_rate)
        self._global.update(factor * feature_gradient.sum(), learning_rate)
        self._columns.update(factor * column_gradient, learning_rate)
        self._features.update(factor * feature_gradient, learning_rate)
        self._bins.update(factor * bin_gradient, learning_rate)

    def build_map(self) -> PiecewiseLinearMap:
        """Return the transform, scaled to the initial mean distance so that gamma's range holds."""
        lengths, weights = self._compute_scales()
        factor = (self._initial_distance / self._compute_mean_distance()) ** (1 / self._power)
        knot_values = np.pad(lengths.cumsum(axis=1), [(0, 0), (1, 0)])
        first_batch = self._sample.continuous[: self._batch_size]
        knot_values -= np.median(first_batch.interpolate(lengths), axis=0)[:, None]
        return PiecewiseLinearMap(self._sample.bins.knots, factor * knot_values, factor * weights)

    def _compute_scales(self) -> tuple[Array, Array]:
        """Return the bin lengths, of shape (continuous features, bins), and indicator weights."""
        column_terms = self._columns.values[self._sample.feature_columns]
        scales = np.exp(self._global.values + column_terms + self._features.values)
        lengths = self._sample.bins.lengths * np.exp(self._bins.values)
        return lengths * scales[: len(lengths), None], scales[len(lengths) :]

    def _transform(self, rows: Array) -> RowMajorBlock:
        return self._apply_scales(rows, self._sample.continuous[rows], *self._compute_scales())

    def _apply_scales(
        self, rows: Array, binned: BinnedValues, lengths: Array, weights: Array
    ) -> RowMajorBlock:
        indptr, indices, values = take_csr_rows(self._indicators, rows)
        values *= weights[indices]
        return RowMajorBlock(binned.interpolate(lengths), (indptr, indices, values), len(weights))

    def _compute_mean_distance(self) -> float:
        size = self._batch_size
        gamma = 1 / len(self._sample.feature_columns)  # So small that no kernel value underflows.
        kernel = BatchKernel(self._transform(np.arange(size)), self._power, gamma)
        matrix = kernel.compute_matrix(kernel.rows)[:size, :size]
        return float(-np.log(matrix).mean() / gamma) or 1.0

    def _update_likelihood_factor(self, loss: float) -> float:
        """Return the factor from a batch's loss to the whole sample's negative log-likelihood."""
        if self._mean_loss:
            loss = _LOSS_DECAY * self._mean_loss + (1 - _LOSS_DECAY) * loss
        self._mean_loss = loss
        output_count = self._targets.shape[1]
        variance = max(2 * loss / (self._batch_size * output_count), _MIN_VARIANCE)
        return len(self._sample) / self._batch_size / (variance * np.sqrt(output_count))


def _standardize_target(y: Array) -> Array:
    """Return a continuous target with mean 0 and variance 1, of shape (rows, 1)."""
    return ((y - y.mean()) / (y.std() or 1.0)).astype(np.float32)[:, None]


def _encode_classes(y: Array, batch_size: int) -> Array:
    """Return one-hot targets, standardized on the first batch. Two classes give one column."""
    one_hot = (y[:, None] == np.unique(y)).astype(np.float32)
    if one_hot.shape[1] == 2:
        one_hot = one_hot[:, 1:]
    fractions = np.clip(one_hot[:batch_size].mean(axis=0), 1 / batch_size, 1 - 1 / batch_size)
    return (one_hot - fractions) / np.sqrt(fractions * (1 - fractions))

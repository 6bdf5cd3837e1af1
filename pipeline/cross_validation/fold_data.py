"""Each fold's training and validation rows, as feature matrices."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse
lazy from imblearn.over_sampling import SMOTE

from pipeline.cross_validation.hyperparameters import Fidelity
from pipeline.data.target import Target
from pipeline.splitting.stratified import subsample
from pipeline.splitting.training_set import FULL_TRAINING_SET, SYNTHETIC_ROW, Fold
from pipeline.utils.arrays import (
    Array,
    Matrix,
    get_evenly_spaced_indices,
    get_size_in_bytes,
    stack_rows,
)

_SIMILAR_SIZE_RATIO = 0.95  # Folds with this fraction of the largest one's rows keep their order.
_SMOTE_NEIGHBOR_COUNT = 5  # imbalanced-learn's default.
_CACHE_LOCK = threading.Lock()  # Not a field, since a lock cannot be sent to a Dask worker.


class FeatureSource(Protocol):
    """Encodes rows without using anything but a fold's training rows."""

    def transform(self, fold: int, scaling: str, indices: Array, /) -> Matrix:
        """Return the feature matrix of the rows `indices`."""


@dataclass(frozen=True)
class PrecomputedFeatures:
    """A feature matrix that is the same in every fold."""

    X: Matrix

    def transform(self, fold: int, scaling: str, indices: Array) -> Matrix:
        return self.X[indices]


@dataclass(frozen=True)
class Batch:
    """Some rows, ready for a fit or a prediction."""

    indices: Array  # Among all training rows, or `SYNTHETIC_ROW`.
    X: Matrix
    target: Target

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: Array | slice) -> Batch:
        """Return a batch of these rows."""
        return Batch(self.indices[rows], self.X[rows], self.target.take(rows))


@dataclass
class FoldData:
    """Provides a fold's rows, or a subsample. The fold `FULL_TRAINING_SET` trains on every row.

    Attributes:
        sampler: `sampler(indices, count)` picks at most `count` indices. By default, stratified.
        smote_seed: If it is set, training rows are oversampled.
        validation_only: Rows that are divided among the folds' validation batches.
    """

    source: FeatureSource
    target: Target
    folds: Sequence[Fold]
    sampler: Callable[[Array, int], Array] | None = None
    smote_seed: int | None = None
    cache_bytes: float = 2**29
    validation_only: tuple[FeatureSource, Target] | None = None
    _cache: OrderedDict[Any, Batch] = field(default_factory=OrderedDict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.target)

    @cached_property
    def stratum_count(self) -> int:
        return int(self.target.strata.max()) + 1

    @cached_property
    def full_fidelity(self) -> Fidelity:
        """The fidelity that uses every row of every fold."""
        return Fidelity(
            max(len(fold.train_indices) for fold in self.folds),
            max(len(fold.validation_indices) for fold in self.folds),
            len(self.folds),
        )

    @cached_property
    def fold_order(self) -> list[int]:
        """The order in which folds are used if not all can be.

        Time-series folds start with the latest, which is most like the final fit.
        """
        sizes = np.array([len(fold.train_indices) for fold in self.folds])
        capped_sizes = np.minimum(sizes, _SIMILAR_SIZE_RATIO * sizes.max())
        return np.argsort(-capped_sizes, kind="stable").tolist()

    def get_train_batch(self, fold: int, scaling: str, row_count: int) -> Batch:
        """Return at most `row_count` of the fold's training rows, oversampled if SMOTE is on."""

        def make_batch() -> Batch:
            return self.make_train_batch(fold, scaling, self._get_train_indices(fold), row_count)

        return self._get_cached(("train", fold, scaling, row_count), make_batch)

    def make_train_batch(self, fold: int, scaling: str, indices: Array, row_count: int) -> Batch:
        """Like `get_train_batch`, but drawn from `indices`, and not cached."""
        batch = self._make_batch(fold, scaling, indices, row_count)
        return batch if self.smote_seed is None else _apply_smote(batch, self.smote_seed)

    def get_original_train_batch(self, fold: int, scaling: str, row_count: int) -> Batch:
        """Like `get_train_batch`, but never oversampled."""
        return self._make_batch(fold, scaling, self._get_train_indices(fold), row_count)

    def get_validation_batch(self, fold: int, scaling: str, row_count: int) -> Batch:
        """Return at most `row_count` of the fold's validation rows."""

        def make_batch() -> Batch:
            batch = self._make_batch(fold, scaling, self.folds[fold].validation_indices, row_count)
            if self.validation_only is None:
                return batch
            source, target = self.validation_only
            indices = np.arange(fold, len(target), len(self.folds))[:row_count]
            return Batch(
                np.append(batch.indices, np.full(len(indices), SYNTHETIC_ROW)),
                stack_rows([batch.X, source.transform(fold, scaling, indices)]),
                batch.target.concatenate(target.take(indices)),
            )

        return self._get_cached(("validation", fold, scaling, row_count), make_batch)

    def sample_features(self, scaling: str, row_count: int) -> Matrix:
        """Return evenly spaced rows, from which to estimate distances and runtime costs."""
        indices = get_evenly_spaced_indices(len(self), row_count)
        return self.source.transform(FULL_TRAINING_SET, scaling, indices)

    def _get_train_indices(self, fold: int) -> Array:
        return np.arange(len(self)) if fold == FULL_TRAINING_SET else self.folds[fold].train_indices

    def _make_batch(self, fold: int, scaling: str, indices: Array, row_count: int) -> Batch:
        if self.sampler:
            indices = self.sampler(indices, row_count)
        else:
            indices = indices[subsample(self.target.strata[indices], row_count, seed=0)]
        X = self.source.transform(fold, scaling, indices)
        return Batch(indices, X, self.target.take(indices))

    def _get_cached(self, key: Any, make_batch: Callable[[], Batch]) -> Batch:
        with _CACHE_LOCK:
            if key in self._cache:
                self._cache.move_to_end(key)
                return self._cache[key]
        batch = make_batch()
        with _CACHE_LOCK:
            self._cache[key] = batch
            while self._count_cached_bytes() > self.cache_bytes:
                self._cache.popitem(last=False)
        return batch

    def _count_cached_bytes(self) -> int:
        return sum(get_size_in_bytes(batch.X) for batch in self._cache.values())


def _apply_smote(batch: Batch, seed: int) -> Batch:
    class_sizes = np.bincount(batch.target.values)
    has_neighbors = class_sizes > 1
    if not has_neighbors.any():
        return batch
    smote = SMOTE(
        sampling_strategy={label: class_sizes.max() for label in np.flatnonzero(has_neighbors)},
        k_neighbors=min(_SMOTE_NEIGHBOR_COUNT, class_sizes[has_neighbors].min() - 1),
        random_state=seed,
    )
    X, y = smote.fit_resample(batch.X, batch.target.values)
    if sparse.issparse(X):
        X = sparse.csr_array(X)
    indices = np.append(batch.indices, np.full(len(y) - len(batch), SYNTHETIC_ROW))
    weights = batch.target.sample_weight
    if weights is not None:  # A synthetic row gets the mean weight of its class.
        mean_weights = np.bincount(batch.target.values, weights) / np.maximum(class_sizes, 1)
        weights = np.append(weights, mean_weights[y[len(batch) :]])
    return Batch(indices, X, Target.from_class_indices(y, weights))

"""The anomalies against which the search validates: known ones, or else synthetic ones."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from pipeline.config.schema import Settings
from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import FeatureTable
from pipeline.splitting.splitters import get_splitter
from pipeline.splitting.train_test_split import TrainTestSplit
from pipeline.splitting.training_set import SYNTHETIC_ROW, TrainingSet
from pipeline.utils.arrays import Array, Matrix

_MIN_ANOMALIES_PER_FOLD = 2  # With fewer, the known anomalies are more useful in the test set.
_MAX_SYNTHETIC_ROWS = 5000  # They estimate a ROC AUC to within 0.005.
_PERTURBED_FRACTION = 0.2  # Of a row's numeric columns, on average. At least one is perturbed.
_PERTURBATION_STDS = 2.0


def separate_anomalies(split: TrainTestSplit, settings: Settings) -> TrainTestSplit:
    """Return a split that trains on normal rows, and has `training.validation_only` anomalies."""
    data, training = split.dataset.data, split.training
    is_normal = training.data.target.values == 0
    anomalies = training.data.take(np.flatnonzero(~is_normal))
    normal = training.data.take(np.flatnonzero(is_normal))
    folds = TrainingSet.from_data(normal, settings.split.folds, settings.seed).folds
    notes = dict(split.notes)
    if len(anomalies) < _MIN_ANOMALIES_PER_FOLD * len(folds):
        notes["anomalies"] = (
            "The search validates against synthetic anomalies, made from the training rows."
        )
        anomalies = make_synthetic_anomalies(normal, settings.seed)
        if len(split.test_indices):
            test_indices = np.union1d(split.test_indices, split.train_indices[~is_normal])
            test = data.take(test_indices)
            test = replace(test, groups=get_splitter(test).get_independent_units())
            split = replace(split, test=test, test_indices=test_indices)
    else:
        split = replace(split, validation_indices=split.train_indices[~is_normal])
    return replace(
        split,
        training=TrainingSet(normal, folds, anomalies),
        train_indices=split.train_indices[is_normal],
        notes=notes,
    )


def make_synthetic_anomalies(normal: LabeledData, seed: int) -> LabeledData:
    """Return rows that violate the dependence between the columns, or their distributions.

    Half of them take each column from a different random row. The others are real rows with noise
    in a few numeric columns, since shuffling changes nothing if the columns are independent.
    """
    rng = np.random.default_rng(seed)
    features, row_count = normal.features, min(len(normal), _MAX_SYNTHETIC_ROWS)
    source_rows = rng.choice(len(normal), row_count, replace=False)
    is_shuffled = rng.random(row_count) < (0.5 if features.numeric.shape[1] else 1)

    def draw_rows() -> Array:
        return np.where(is_shuffled, rng.choice(len(normal), row_count), source_rows)

    categorical = {name: column.take(draw_rows()) for name, column in features.categorical.items()}
    numeric = features.numeric[source_rows]
    if not isinstance(numeric, np.ndarray):
        numeric = _shuffle_sparse_columns(numeric, rng)
    elif column_count := numeric.shape[1]:
        is_perturbed = rng.random(numeric.shape) < _PERTURBED_FRACTION
        is_perturbed[np.arange(row_count), rng.choice(column_count, row_count)] = True
        stds = np.ma.masked_invalid(numeric).std(axis=0).filled(0)
        noise = rng.normal(0, _PERTURBATION_STDS * stds, numeric.shape)
        numeric = np.column_stack([column[draw_rows()] for column in features.numeric.T])
        numeric += noise * (is_perturbed & ~is_shuffled[:, None])
    target = replace(normal.target.take(source_rows), values=np.ones(row_count, np.int64))
    row_numbers = np.full(row_count, SYNTHETIC_ROW)
    return LabeledData(FeatureTable(numeric, categorical), target, row_numbers, source_rows)


def _shuffle_sparse_columns(X: Matrix, rng: np.random.Generator) -> Matrix:
    """Rotate each column by a random number of rows, which preserves its values."""
    entries = sparse.coo_array(X)
    rows = (
        entries.row + np.take(rng.integers(X.shape[0], size=X.shape[1]), entries.col)
    ) % X.shape[0]
    return sparse.csr_array((entries.data, (rows, entries.col)), X.shape)

"""The training rows and their folds, which is all that later stages know of the split."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.data.labeled_data import LabeledData
from pipeline.splitting.splitters import get_splitter
from pipeline.utils.arrays import Array

FULL_TRAINING_SET = -1  # The fold index that stands for all training rows, for the final model.

SYNTHETIC_ROW = -1  # The index, or the row number, of a row that is not among the training rows.


@dataclass(frozen=True)
class Fold:
    """Indices into the training rows. Folds may overlap, and need not validate every row."""

    train_indices: Array
    validation_indices: Array


@dataclass(frozen=True)
class TrainingSet:
    """The rows that a model may be fitted on, in file order, and their folds."""

    data: LabeledData
    folds: list[Fold]
    validation_only: LabeledData | None = None  # Divided among the folds, and never fitted on.

    @classmethod
    def from_data(cls, data: LabeledData, fold_count: int, seed: int) -> TrainingSet:
        """Split `data` into `fold_count` folds, or fewer if a stratum is too small."""
        splits = get_splitter(data).split_folds(fold_count, seed)
        return cls(data, [Fold(*split) for split in splits])

    def split_inner_folds(self, fold: Fold, fold_count: int, seed: int) -> TrainingSet:
        """Split the training rows of `fold` in the same way, for nested cross-validation."""
        inner = TrainingSet.from_data(self.data.take(fold.train_indices), fold_count, seed)
        return replace(inner, validation_only=self.validation_only)

    def sample(self, indices: Array, size: int, seed: int) -> Array:
        """Return at most `size` of `indices`, with every stratum. Samples are nested by size."""
        return get_splitter(self.data).sample(indices, size, seed)

    @property
    def interval_groups(self) -> Array:
        """Each row's independent unit for confidence intervals: its group or its time block."""
        return get_splitter(self.data).get_independent_units()

    @property
    def fold_assignment(self) -> Array:
        """The index of the fold that validates each row, or -1."""
        assignment = np.full(len(self.data), -1)
        for index, fold in enumerate(self.folds):
            assignment[fold.validation_indices] = index
        return assignment

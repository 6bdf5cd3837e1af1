"""Parsed rows with their target, groups and metadata columns."""

from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.data.metadata_columns import MetadataColumn
from pipeline.data.schema import FeatureTable
from pipeline.data.target import Target
from pipeline.utils.arrays import Array


@dataclass(frozen=True)
class LabeledData:
    """Parsed rows with their target. Every array has shape (row_count,)."""

    features: FeatureTable
    target: Target
    row_numbers: Array  # Zero-based, in the source file.
    groups: Array  # Rows with an equal group index stay on one side of every split.
    time: MetadataColumn | None = None  # Set if the rows are split in time order.
    subgroup_columns: list[MetadataColumn] = field(default_factory=list)  # `evaluate.by`.
    is_in_training: Array | None = None  # Test rows that duplicate a training row, if any do.
    # Test rows whose group is missing or also occurs in training, if there are any.
    has_leaked_group: Array | None = None

    def __len__(self) -> int:
        return len(self.target)

    def take(self, indices: Array) -> LabeledData:
        """Select the rows at `indices`."""
        return LabeledData(
            self.features.take(indices),
            self.target.take(indices),
            self.row_numbers[indices],
            self.groups[indices],
            self.time.take(indices) if self.time else None,
            [column.take(indices) for column in self.subgroup_columns],
            None if self.is_in_training is None else self.is_in_training[indices],
            None if self.has_leaked_group is None else self.has_leaked_group[indices],
        )

    def concatenate(self, other: LabeledData) -> LabeledData:
        """Append the rows of `other` in separate groups, to train on both."""
        return LabeledData(
            self.features.concatenate(other.features),
            self.target.concatenate(other.target),
            np.concatenate([self.row_numbers, other.row_numbers]),
            np.concatenate([self.groups, self.groups.max() + 1 + other.groups]),
            self.time.concatenate(other.time) if self.time and other.time else None,
        )

    def mark_leaked_groups(self, is_leaked: Array) -> LabeledData:
        """Return a copy in which these rows, too, count as sharing a group with training."""
        if self.has_leaked_group is not None:
            is_leaked = is_leaked | self.has_leaked_group
        return replace(self, has_leaked_group=is_leaked) if is_leaked.any() else self

"""The target of a table's rows, in a form that is the same for every task."""

from dataclasses import dataclass

import numpy as np

from pipeline.utils.arrays import Array, bin_by_quantile

_BIN_COUNT_RANGE = (2, 10)
_MIN_ROWS_PER_BIN = 40  # So that every fold gets several rows of each.


@dataclass(frozen=True)
class Target:
    """The value to predict for each row. Every array has shape (row_count,).

    Attributes:
        values: Class indices for classification, and floats for regression.
        strata: Integers from 0 that splits and subsamples keep in proportion.
        sample_weight: None if all rows weigh the same.
    """

    values: Array
    strata: Array
    sample_weight: Array | None = None

    @classmethod
    def from_class_indices(cls, y: Array, sample_weight: Array | None = None) -> Target:
        """Create a classification target, whose strata are its classes."""
        return cls(y, y, sample_weight)

    @classmethod
    def from_numbers(cls, y: Array, sample_weight: Array | None = None) -> Target:
        """Create a regression target, whose strata are quantile bins. NaN is in the first."""
        row_count = np.count_nonzero(~np.isnan(y))
        bin_count = int(np.clip(row_count // _MIN_ROWS_PER_BIN, *_BIN_COUNT_RANGE))
        strata = np.zeros(len(y), np.int64)
        for stratum, indices in enumerate(bin_by_quantile(y, bin_count)):
            strata[indices] = stratum
        return cls(y.astype(float), strata, sample_weight)

    @property
    def is_continuous(self) -> bool:
        return self.values.dtype.kind == "f"

    def __len__(self) -> int:
        return len(self.values)

    def take(self, indices: Array | slice) -> Target:
        """Return the target of these rows."""
        sample_weight = None if self.sample_weight is None else self.sample_weight[indices]
        return Target(self.values[indices], self.strata[indices], sample_weight)

    def concatenate(self, other: Target) -> Target:
        """Append the rows of `other`, which is weighted if and only if this target is."""
        sample_weight = None
        if self.sample_weight is not None and other.sample_weight is not None:
            sample_weight = np.concatenate([self.sample_weight, other.sample_weight])
        return Target(
            np.concatenate([self.values, other.values]),
            np.concatenate([self.strata, other.strata]),
            sample_weight,
        )

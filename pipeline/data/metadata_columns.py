"""Columns that accompany the features: time, identifiers, dropped and `evaluate.by` columns."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pipeline.data.column_types import CategoricalColumn
from pipeline.utils.arrays import Array

_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class MetadataColumn:
    """A column that is encoded as one float per row, with NaN for missing values."""

    name: str
    column_type: str  # numeric, date or category.
    values: Array  # Numbers, days since 1970, or indices into `categories`.
    categories: list[str] = field(default_factory=list)

    @classmethod
    def from_categorical(cls, name: str, column: CategoricalColumn) -> MetadataColumn:
        """Encode a categorical column."""
        return cls(
            name, "category", np.where(column.codes >= 0, column.codes, np.nan), column.values
        )

    def take(self, indices: Array) -> MetadataColumn:
        """Select the rows at `indices`."""
        return replace(self, values=self.values[indices])

    def concatenate(self, other: MetadataColumn) -> MetadataColumn:
        """Append the rows of `other`. Both columns must be numeric, or both dates."""
        return replace(self, values=np.concatenate([self.values, other.values]))

    def format_value(self, value: float) -> str:
        """Format an encoded value for display. A missing value is an empty string."""
        if np.isnan(value):
            return ""
        if self.column_type == "category":
            return self.categories[int(value)]
        if self.column_type == "date":
            timestamp = pd.Timestamp(round(value * _SECONDS_PER_DAY), unit="s")
            return str(timestamp).removesuffix(" 00:00:00")
        return f"{value:.15g}"

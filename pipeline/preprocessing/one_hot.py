"""One-hot encoding of a categorical column."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pipeline.data.column_types import CategoricalColumn
from pipeline.data.normalization import find_indices
from pipeline.utils.arrays import Array

MISSING_CATEGORY = "(missing)"
_MAX_CATEGORIES = 50_000  # As for a text's tokens. Explanations hold a value per feature.
_UNKNOWN_CODE = -1


@dataclass(frozen=True)
class OneHotEncoding:
    """The features of one categorical column."""

    categories: list[str]
    infrequent_categories: list[str]  # They share one feature, which unknown categories get too.
    has_missing: bool
    unknown_value: float = 0.0  # If positive, that shared feature exists, and has this value.

    @classmethod
    def fit(cls, column: CategoricalColumn, encodes_unknown: bool = False) -> OneHotEncoding:
        """Give each of the most frequent categories its own feature.

        With `encodes_unknown`, an unknown category lies as far from the training rows as a normal
        deviate of the same probability, which the Good-Turing estimate gives.
        """
        by_frequency = np.argsort(-column.count_codes(), kind="stable")
        values = [column.values[code] for code in by_frequency]
        has_missing = bool((column.codes < 0).any())
        probability = (np.count_nonzero(column.count_codes() == 1) + 1) / (len(column.codes) + 1)
        unknown_value = max(1.0, math.sqrt(-2 * math.log(probability))) if encodes_unknown else 0.0
        return cls(
            sorted(values[:_MAX_CATEGORIES]),
            sorted(values[_MAX_CATEGORIES:]),
            has_missing,
            unknown_value,
        )

    @property
    def feature_names(self) -> list[str]:
        names = list(self.categories)
        if self.infrequent_categories or self.unknown_value:
            names.append("(rare)")
        if self.has_missing:
            names.append(MISSING_CATEGORY)
        return names

    def get_codes(self, column: CategoricalColumn) -> Array:
        """Return each row's feature index, or -1 for a value that did not occur in training."""
        indices = find_indices(column.values, self.categories + self.infrequent_categories)
        missing_code = len(self.feature_names) - 1 if self.has_missing else _UNKNOWN_CODE
        return column.broadcast(np.minimum(indices, len(self.categories)), missing_code)

    def encode(self, column: CategoricalColumn) -> sparse.csr_array:
        """Return a (rows, features) matrix with at most one nonzero value per row."""
        codes = self.get_codes(column)
        values = np.where(codes == _UNKNOWN_CODE, self.unknown_value or 1.0, 1.0)
        if self.unknown_value:  # A missing value is unknown too, if training had none.
            codes[codes == _UNKNOWN_CODE] = len(self.categories)
        if self.infrequent_categories:
            codes[(codes == _UNKNOWN_CODE) & (column.codes >= 0)] = len(self.categories)
        is_known = codes != _UNKNOWN_CODE
        indptr = np.append(0, is_known.cumsum())
        shape = (len(codes), len(self.feature_names))
        return sparse.csr_array((values[is_known], codes[is_known], indptr), shape=shape)

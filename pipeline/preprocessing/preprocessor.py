"""The transformation of a `FeatureTable` to a feature matrix, stored as plain arrays.

The continuous features come first: numeric columns, then the cyclical encodings of dates.
The indicator features follow: missing-value indicators, one-hot categories, then text tokens.
"""

from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
from scipy import sparse

from pipeline.data.schema import FeatureTable, Schema
from pipeline.preprocessing.feature_selection import FeatureSelection
from pipeline.preprocessing.one_hot import MISSING_CATEGORY, OneHotEncoding
from pipeline.preprocessing.pca import PCAProjection
from pipeline.preprocessing.scaling import ColumnRanges, ColumnStatistics, PiecewiseLinearMap
from pipeline.preprocessing.text import Vocabulary
from pipeline.utils.arrays import (
    Array,
    Matrix,
    get_evenly_spaced_indices,
    iter_slices,
    stack_rows,
    to_dense,
)

# A sample of this size estimates means, quantiles and vocabularies accurately enough.
_MAX_SAMPLE_ROWS = 100_000
_MAX_SAMPLE_CELLS = 20_000_000
_BATCH_ROWS = 16_384  # Bounds the temporary copies of `transform`.
_MAX_DENSE_INDICATORS = 64  # With more, the kernel is cheaper to compute on a sparse matrix.
PERIOD_DAYS = {"year": 365.2425, "week": 7.0, "day": 1.0}
CYCLE_RADIUS = 0.5  # Gives the three cycles together about the variance of one numeric column.
# Equal phases differ by rounding error, which a learned map would treat as distinct values.
CYCLE_DECIMALS = 6


@dataclass(frozen=True)
class Preprocessor:
    """A fitted transformer for all scalings, so that cross-validation can select among them."""

    statistics: ColumnStatistics
    date_indices: list[int]  # Into the numeric columns.
    # The numeric columns that had missing values. None in format 1, which did not record them.
    missing_indicator_indices: list[int] | None
    one_hot_encodings: dict[str, OneHotEncoding]
    vocabularies: dict[str, Vocabulary]
    is_sparse: bool  # Whether the feature matrix is.
    learned_maps: dict[str, PiecewiseLinearMap] = field(default_factory=dict)  # By scaling.
    projections: dict[str, PCAProjection] = field(default_factory=dict)  # By scaling.
    selection: FeatureSelection | None = None  # The input columns under `scale.select`.
    clips_dates: bool = (
        False  # False in formats 1 and 2, which extrapolate and do not round cycles.
    )

    @classmethod
    def fit(
        cls,
        table: FeatureTable,
        indices: Array,
        schema: Schema,
        kmer: int,
        sample_weight: Array | None = None,
    ) -> Preprocessor:
        """Fit the unsupervised steps on the rows `indices`. `kmer` applies to sequence columns."""
        cells_per_row = 1 if schema.is_sparse else max(1, table.numeric.shape[1])
        sample_size = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // cells_per_row)
        sample_indices = indices[get_evenly_spaced_indices(len(indices), sample_size)]
        sample = table.take(sample_indices)
        weights = None if sample_weight is None else sample_weight[sample_indices]
        ranges = ColumnRanges.from_matrix(table.numeric, indices)
        encodings, vocabularies = {}, {}
        for name, column in table.categorical.items():
            if schema.column_types[name] == "category":
                encodings[name] = OneHotEncoding.fit(
                    column.take(indices), schema.encodes_unknown_categories
                )
            else:
                kmer_length = kmer if schema.column_types[name] == "sequence" else 0
                vocabularies[name] = Vocabulary.fit(sample.categorical[name], kmer_length)
        indicator_count = sum(len(encoding.feature_names) for encoding in encodings.values())
        indicator_count += sum(len(vocabulary.tokens) for vocabulary in vocabularies.values())
        is_date = [schema.column_types[name] == "date" for name in schema.numeric_columns]
        max_dense_count = max(_MAX_DENSE_INDICATORS, len(schema.numeric_columns))
        return cls(
            ColumnStatistics.fit(sample.numeric, ranges.minimum, ranges.maximum, weights),
            np.flatnonzero(is_date).tolist(),
            np.flatnonzero(ranges.has_missing).tolist(),
            encodings,
            vocabularies,
            is_sparse=schema.is_sparse or indicator_count > max_dense_count,
            clips_dates=True,
        )

    def restrict_to_scaling(self, scaling: str) -> Preprocessor:
        """Return the final model's copy, which has one scaling and takes the selected columns."""
        return replace(
            self,
            selection=None,
            learned_maps={key: step for key, step in self.learned_maps.items() if key == scaling},
            projections={key: step for key, step in self.projections.items() if key == scaling},
        )

    def select_columns(self, table: FeatureTable) -> FeatureTable:
        """Reduce a table with all input columns to those that `encode` takes."""
        return self.selection.select_columns(table) if self.selection else table

    def select_schema(self, schema: Schema) -> Schema:
        """Reduce `schema` to the columns that the preprocessor was fitted on."""
        return self.selection.select_schema(schema) if self.selection else schema

    def is_affine(self, scaling: str) -> bool:
        """Return whether a feature's coefficient can be converted to its column's units."""
        return scaling != "quantile" and scaling not in self.learned_maps

    def encode(self, table: FeatureTable, scaling: str) -> Matrix:
        """Return the feature matrix before PCA. Each feature belongs to one input column."""
        indicators = self.encode_indicators(table)
        if learned_map := self.learned_maps.get(scaling):
            continuous = learned_map.transform_continuous(self.encode_continuous(table))
            return self._stack_columns([continuous, learned_map.transform_indicators(indicators)])
        numeric = self.statistics.scale(self.clip_dates(table.numeric), scaling)
        return self._stack_columns([numeric, *self._encode_cycles(table), indicators])

    def clip_dates(self, numeric: Matrix) -> Matrix:
        """Clip the date columns to their training range, which inference data always exceeds."""
        dates = self.date_indices
        if not (self.clips_dates and dates):
            return numeric
        clipped = numeric.copy()
        earliest, latest = self.statistics.minimum[dates], self.statistics.maximum[dates]
        clipped[:, dates] = numeric[:, dates].clip(earliest, latest)
        return clipped

    def encode_continuous(self, table: FeatureTable) -> Array:
        """Return the imputed, unscaled numeric columns and the cyclical encodings of dates."""
        numeric = to_dense(self.statistics.impute(table.numeric))
        return np.hstack([numeric, *self._encode_cycles(table)]) if self.date_indices else numeric

    def encode_indicators(self, table: FeatureTable) -> sparse.csr_array:
        """Return the missing-value indicators, the one-hot categories and the token features."""
        is_missing = np.isnan(to_dense(table.numeric[:, self.missing_indicator_indices or []]))
        blocks = [sparse.csr_array(is_missing, dtype=np.float64)]
        for name, encoder in (self.one_hot_encodings | self.vocabularies).items():
            blocks.append(encoder.encode(table.categorical[name]))
        return sparse.hstack(blocks, "csr") if len(blocks) > 1 else blocks[0]

    def project(self, X: Matrix, scaling: str) -> Matrix:
        """Apply PCA, if it was fitted, to the output of `encode`."""
        projection = self.projections.get(scaling)
        return projection.transform(X) if projection else X

    def transform(self, table: FeatureTable, scaling: str, indices: Array | None = None) -> Matrix:
        """Select, encode and project the rows `indices` of `table`, by default all rows."""
        if indices is None:
            return self.project(self.encode(self.select_columns(table), scaling), scaling)
        batches = list(iter_slices(len(indices), _BATCH_ROWS))
        blocks = (self.transform(table.take(indices[batch]), scaling) for batch in batches)
        first_block = next(blocks)
        if not isinstance(first_block, np.ndarray) or len(batches) == 1:
            return stack_rows([first_block, *blocks])
        # Preallocated, because stacking would double the peak memory.
        X = np.empty((len(indices), first_block.shape[1]), first_block.dtype)
        for batch, block in zip(batches, chain([first_block], blocks), strict=True):
            X[batch] = block
        return X

    def get_feature_names(self, schema: Schema) -> list[tuple[str, str]]:
        """Return each encoded feature's input column, and its cycle, category or token."""
        numeric = schema.numeric_columns
        cycles = [f"{wave} of {period}" for wave in ("sine", "cosine") for period in PERIOD_DAYS]
        names = [(name, "") for name in numeric]
        names += [(numeric[index], cycle) for index in self.date_indices for cycle in cycles]
        for index in self.missing_indicator_indices or []:
            names.append((numeric[index], MISSING_CATEGORY))
        for name, encoding in self.one_hot_encodings.items():
            names += [(name, category) for category in encoding.feature_names]
        for name, vocabulary in self.vocabularies.items():
            names += [(name, token) for token in vocabulary.tokens]
        return names

    def find_unknown_values(self, table: FeatureTable, schema: Schema) -> dict[str, Array]:
        """Return, by column, the indices of the rows whose value training did not cover.

        Those are unknown categories, missing values in a column that was complete in training, and
        texts without a token of the vocabulary.
        """
        unknown = {
            name: np.flatnonzero(encoding.get_codes(table.categorical[name]) < 0)
            for name, encoding in self.one_hot_encodings.items()
        }
        for name, vocabulary in self.vocabularies.items():
            token_counts = np.diff(vocabulary.encode(table.categorical[name]).indptr)
            unknown[name] = np.flatnonzero(token_counts == 0)
        if self.missing_indicator_indices is not None:
            row_indices, column_indices = _find_missing_values(table.numeric)
            for index in np.setdiff1d(column_indices, self.missing_indicator_indices):
                unknown[schema.numeric_columns[index]] = row_indices[column_indices == index]
        return unknown

    def _encode_cycles(self, table: FeatureTable) -> list[Array]:
        """Return, for each date column, the sines and cosines of its phases: (rows, 6)."""
        statistics = self.statistics
        periods = np.array(list(PERIOD_DAYS.values()))
        blocks = []
        for index in self.date_indices:
            days = np.nan_to_num(table.numeric[:, [index]], nan=statistics.fill_values[index])
            if self.clips_dates:
                # Training covered only part of a longer period, so its phase is clipped too.
                earliest, latest = statistics.minimum[index], statistics.maximum[index]
                days = np.where(periods > latest - earliest, days.clip(earliest, latest), days)
            angles = 2 * np.pi * (days / periods % 1)
            waves = CYCLE_RADIUS * np.hstack([np.sin(angles), np.cos(angles)])
            blocks.append(waves.round(CYCLE_DECIMALS) if self.clips_dates else waves)
        return blocks

    def _stack_columns(self, blocks: list[Matrix]) -> Matrix:
        blocks = [block for block in blocks if block.shape[1]] or blocks[:1]
        if self.is_sparse:
            return sparse.hstack([sparse.csr_array(block) for block in blocks], "csr", np.float64)
        if len(blocks) == 1:
            return to_dense(blocks[0])  # Preserves float32.
        return np.hstack([to_dense(block) for block in blocks], dtype=np.float64)


def _find_missing_values(X: Matrix) -> tuple[Array, Array]:
    """Return the row and column indices of the NaN entries."""
    if isinstance(X, np.ndarray):
        return np.divmod(np.flatnonzero(np.isnan(X)), max(1, X.shape[1]))
    entries = X.tocoo()
    is_missing = np.isnan(entries.data)
    return entries.row[is_missing], entries.col[is_missing]

"""Statistics of row pairs that test for dependence: label agreement and feature similarity."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from pipeline.data.schema import FeatureTable, Schema
from pipeline.utils.arrays import Array, get_evenly_spaced_indices, iter_slices, to_dense

# Many columns and row orders are tested, so one test's p-value must be below 1 in 30,000.
MIN_Z_SCORE = 4
_RANK_DIFFERENCE_STD = 1.2  # Of the squared difference of independent ranks, relative to its mean.
_MIN_PAIRS = 10  # Fewer give no usable variance estimate.
_MAX_PAIRS = 1500  # Enough to estimate a mean difference to a few percent.
_MAX_COLUMNS = 100  # A wider table is represented by evenly spaced columns.
_COLUMNS_PER_BLOCK = 64  # Bounds the dense copy of a sparse table.


@dataclass(frozen=True)
class RowPairs:
    """Pairs of row indices: `first[i]` and `second[i]` form pair i."""

    first: Array
    second: Array

    def __len__(self) -> int:
        return len(self.first)

    @classmethod
    def from_order(cls, order: Array, lag: int | Array = 1) -> RowPairs:
        """Pair each row of `order` with the one `lag` positions later."""
        lagged = np.arange(len(order)) + lag
        exists = lagged < len(order)
        return cls(order[exists], order[lagged[exists]])

    @classmethod
    def from_equal_values(cls, values: Array) -> RowPairs:
        """Pair each row with the next row that has the same value."""
        return cls.from_order(np.argsort(values, kind="stable")).filter_equal(values)

    def are_equal(self, values: Array) -> Array:
        """Return a mask of the pairs whose rows have equal `values`."""
        return values[self.first] == values[self.second]

    def filter_equal(self, values: Array) -> RowPairs:
        """Return the pairs whose rows have equal `values`."""
        return self.take(self.are_equal(values))

    def take(self, indices: Array) -> RowPairs:
        return RowPairs(self.first[indices], self.second[indices])


@dataclass(frozen=True)
class EffectSize:
    """The agreement of row pairs, from 0 (that of the reference pairs) to 1 (perfect)."""

    size: float
    z_score: float

    def is_significant(self, min_size: float) -> bool:
        """Return whether the effect is statistically significant and at least `min_size`."""
        return self.size >= min_size and self.z_score >= MIN_Z_SCORE


def compute_chance_agreement(values: Array) -> float:
    """Return the probability that two rows drawn without replacement have equal values."""
    counts = np.unique(values, return_counts=True)[1].astype(float)
    return float(counts @ (counts - 1)) / max(1, len(values) * (len(values) - 1))


def compute_label_agreement(pairs: RowPairs, y: Array) -> EffectSize:
    """Return Cohen's kappa between the paired rows' labels, or a numeric y's rank correlation."""
    if y.dtype.kind == "f":
        ranks = rankdata(y)
        if not len(pairs) or not np.ptp(ranks):
            return EffectSize(0, 0)
        correlation = 1 - np.mean((ranks[pairs.first] - ranks[pairs.second]) ** 2) / (
            2 * ranks.var()
        )
        return EffectSize(correlation, correlation * np.sqrt(len(pairs)) / _RANK_DIFFERENCE_STD)
    chance_agreement = compute_chance_agreement(y)
    if not len(pairs) or not 0 < chance_agreement < 1:
        return EffectSize(0, 0)
    kappa = (pairs.are_equal(y).mean() - chance_agreement) / (1 - chance_agreement)
    # The standard error is 1 / sqrt(pairs) for two classes, and smaller for more.
    return EffectSize(kappa, kappa * np.sqrt(len(pairs)))


def compute_similarity(
    table: FeatureTable, schema: Schema, pairs: RowPairs, reference_pairs: RowPairs
) -> dict[str, EffectSize]:
    """Return, by column, how much less `pairs` differ than `reference_pairs`, as a fraction.

    The difference is a mismatch for a categorical column, and else the squared rank difference.
    """
    if min(len(pairs), len(reference_pairs)) < _MIN_PAIRS:
        return {}
    pairs, reference_pairs = (
        population.take(get_evenly_spaced_indices(len(population), _MAX_PAIRS))
        for population in (pairs, reference_pairs)
    )
    indices = np.concatenate(
        [pairs.first, reference_pairs.first, pairs.second, reference_pairs.second]
    )
    effects = {}
    for name, values in _iter_sampled_columns(table, schema, indices):
        if name in table.categorical:
            differences = np.not_equal(*values.reshape(2, -1)).astype(float)
        else:
            ranks = rankdata(np.nan_to_num(values, nan=np.inf))
            differences = np.subtract(*ranks.reshape(2, -1)) ** 2
        observed, reference = np.split(differences, [len(pairs)])
        if reference.any():
            reduction = reference.mean() - observed.mean()
            error = np.sqrt(reference.var() / len(reference) + observed.var() / len(observed))
            effects[name] = EffectSize(reduction / reference.mean(), reduction / max(error, 1e-12))
    return effects


def _iter_sampled_columns(
    table: FeatureTable, schema: Schema, indices: Array
) -> Iterator[tuple[str, Array]]:
    column_indices = get_evenly_spaced_indices(len(schema.numeric_columns), _MAX_COLUMNS)
    X = to_dense(table.numeric[np.ix_(indices, column_indices)])
    yield from zip([schema.numeric_columns[index] for index in column_indices], X.T, strict=True)
    for name in list(table.categorical)[:_MAX_COLUMNS]:
        yield name, table.categorical[name].codes[indices]


def iter_columns(table: FeatureTable, schema: Schema) -> Iterator[tuple[str, Array]]:
    """Yield each column's name, with its numeric values or its category codes."""
    for columns in iter_slices(len(schema.numeric_columns), _COLUMNS_PER_BLOCK):
        block = np.asfortranarray(to_dense(table.numeric[:, columns]))
        yield from zip(schema.numeric_columns[columns], block.T, strict=True)
    for name, column in table.categorical.items():
        yield name, column.codes


def get_column_values(table: FeatureTable, schema: Schema, name: str) -> Array:
    """Return the numeric values or the category codes of one column."""
    if name in table.categorical:
        return table.categorical[name].codes
    return to_dense(table.numeric[:, [schema.numeric_columns.index(name)]])[:, 0]

"""A feature matrix partitioned into a dense and a sparse block, and its centering."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from pipeline.utils.arrays import Array, Matrix, get_evenly_spaced_indices, to_dense

# A sparse column costs about 25 * density^2 times as much as a dense column.
_MIN_DENSE_COLUMN_DENSITY = 0.2
_CENTER_SAMPLE_SIZE = 256  # Enough for an approximate median.
_MIN_CENTERED_DENSITY = 0.9  # From this density, a sparse column may lie far from zero.


@dataclass(frozen=True)
class HybridMatrix:
    """A matrix in two blocks, so that many one-hot columns add little to a few dense ones."""

    dense_block: Array  # (rows, high-density columns). All columns of a dense matrix.
    sparse_block: sparse.csr_array | None = None  # The other entries, in their original columns.
    dense_column_indices: Array | None = None  # Each column's index in `dense_block`, or -1.

    @classmethod
    def from_matrix(cls, X: Matrix, dtype: DTypeLike) -> HybridMatrix:
        """Partition the columns of `X` by their density."""
        if isinstance(X, np.ndarray):
            return cls(np.ascontiguousarray(X, dtype))
        is_dense = compute_column_density(X) >= _MIN_DENSE_COLUMN_DENSITY
        dense_indices = np.where(is_dense, np.cumsum(is_dense) - 1, -1)
        return cls._split(X, dense_indices, int(is_dense.sum()), dtype)

    def partition_like(self, X: Matrix) -> HybridMatrix:
        """Partition `X` into the same columns and dtype as this matrix."""
        if self.dense_column_indices is None:
            return self.from_matrix(to_dense(X), self.dense_block.dtype)
        width, dtype = self.dense_block.shape[1], self.dense_block.dtype
        return self._split(sparse.csr_array(X), self.dense_column_indices, width, dtype)

    @classmethod
    def _split(
        cls, X: sparse.csr_array, dense_indices: Array, width: int, dtype: DTypeLike
    ) -> HybridMatrix:
        entry_columns = dense_indices[X.indices]
        is_dense = entry_columns >= 0
        dense_block = np.zeros((X.shape[0], width), dtype)
        dense_block[get_entry_rows(X)[is_dense], entry_columns[is_dense]] = X.data[is_dense]
        sparse_entries = np.flatnonzero(~is_dense)
        indptr = np.searchsorted(sparse_entries, X.indptr).astype(X.indptr.dtype)
        csr_arrays = (X.data[sparse_entries].astype(dtype), X.indices[sparse_entries], indptr)
        return cls(dense_block, sparse.csr_array(csr_arrays, shape=X.shape), dense_indices)

    def __len__(self) -> int:
        return len(self.dense_block)

    def __getitem__(self, rows: Array | slice) -> HybridMatrix:
        sparse_block = None if self.sparse_block is None else self.sparse_block[rows]
        return HybridMatrix(self.dense_block[rows], sparse_block, self.dense_column_indices)


def get_entry_rows(X: sparse.csr_array) -> Array:
    """Return the row index of each stored entry."""
    return np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))


def compute_column_density(X: sparse.csr_array) -> Array:
    """Return the fraction of the rows that have a stored entry, for each column."""
    return np.bincount(X.indices, minlength=X.shape[1]) / max(1, X.shape[0])


def estimate_center(X: Matrix) -> Array:
    """Return approximate column medians; zero where centering would densify a sparse column."""
    sample = X[get_evenly_spaced_indices(X.shape[0], _CENTER_SAMPLE_SIZE)]
    if isinstance(sample, np.ndarray):
        return np.sort(sample, axis=0)[len(sample) // 2]  # Much faster than np.median.
    centered_columns = np.flatnonzero(compute_column_density(sample) >= _MIN_CENTERED_DENSITY)
    origin = np.zeros(X.shape[1])
    origin[centered_columns] = np.median(sample[:, centered_columns].toarray(), axis=0)
    return origin


def center_rows(X: Matrix, origin: Array, dtype: DTypeLike = np.float32) -> Matrix:
    """Return `X - origin`, cast to `dtype` after the subtraction to preserve precision."""
    if isinstance(X, np.ndarray):
        return np.subtract(X, origin, out=np.empty(X.shape, dtype), casting="same_kind")
    if origin.any():
        ones = sparse.csr_array(np.ones((X.shape[0], 1)))
        X = X - ones @ sparse.csr_array(origin[None])
    return X.astype(dtype)

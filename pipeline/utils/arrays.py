"""Array types, and operations that work on both dense and sparse matrices."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

type Array = NDArray[Any]
type Matrix = Array | sparse.csr_array

_VALUES_PER_HASH_BLOCK = 100_000  # Fits in the CPU cache.
_SPARSE_ENTRY_BYTES = 12  # A float64 value and an int32 column index.


def to_dense(matrix: Matrix) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def compute_squared_norms(matrix: Matrix) -> Array:
    """Return the squared Euclidean norm of each row, of shape (row_count,)."""
    if isinstance(matrix, np.ndarray):
        return np.einsum("ij,ij->i", matrix, matrix)
    return matrix.multiply(matrix).sum(axis=1)


def stack_rows(matrices: list[Matrix]) -> Matrix:
    """Concatenate dense or sparse matrices vertically."""
    if sparse.issparse(matrices[0]):
        return sparse.vstack(matrices, format="csr")
    return np.concatenate(matrices)


def iter_slices(length: int, size: int) -> Iterator[slice]:
    """Yield consecutive slices of at most `size` that cover `range(length)`."""
    for start in range(0, length, size):
        yield slice(start, min(start + size, length))


def get_evenly_spaced_indices(length: int, count: int) -> Array:
    """Return at most `count` evenly spaced indices in `range(length)`."""
    count = min(count, length)
    return ((np.arange(count) + 0.5) * (length / max(count, 1))).astype(np.int64)


def hash_rows(matrix: Matrix) -> Array:
    """Return a uint64 hash of each row, identical for its dense and sparse forms."""
    if isinstance(matrix, np.ndarray):
        columns = np.arange(matrix.shape[1])
        blocks = iter_slices(len(matrix), 1 + _VALUES_PER_HASH_BLOCK // (1 + len(columns)))
        return np.concatenate([_hash_entries(matrix[rows], columns).sum(axis=1) for rows in blocks])
    hashes = _hash_entries(matrix.data, matrix.indices)
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes)])
    return np.diff(sums[matrix.indptr])


def _hash_entries(values: Array, columns: Array) -> Array:
    """Hash each entry, with 0 for a zero. Column indices are mixed first, to avoid collisions."""
    salts = _shuffle_bits(columns.astype(np.uint64) + np.uint64(1))
    keys = _shuffle_bits(values.astype(np.float64).view(np.uint64) + salts)
    return np.where(values == 0, np.uint64(0), keys)


def _shuffle_bits(keys: Array) -> Array:
    """Apply SplitMix64's finalizer: each input bit flips about half of the output bits."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def get_size_in_bytes(matrix: Matrix) -> int:
    return matrix.nbytes if isinstance(matrix, np.ndarray) else _SPARSE_ENTRY_BYTES * matrix.nnz


def bin_by_quantile(values: Array, bin_count: int) -> list[Array]:
    """Return the row indices of at most `bin_count` ascending bins. Ties stay in one bin."""
    present = np.flatnonzero(~np.isnan(values))
    _, inverse, counts = np.unique(values[present], return_inverse=True, return_counts=True)
    midranks = counts.cumsum() - counts / 2
    bins = (bin_count * midranks // len(present))[inverse]
    return [present[bins == index] for index in np.unique(bins)]


def compute_robust_scale(values: Array) -> float:
    """Return the standard deviation without the influence of rare outliers, or 1 if it is 0."""
    clipped = values.clip(*np.quantile(values, [0.01, 0.99], method="nearest"))
    return float(clipped.std() or values.std() or 1)

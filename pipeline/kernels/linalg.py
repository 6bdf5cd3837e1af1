"""Products and inverses of small symmetric float32 matrices, padded to a multiple of `LANES`.

At a few hundred rows, LAPACK's inverse takes three times as long.
"""

import numpy as np
from numpy import float32

from pipeline.kernels.jit import compiled
from pipeline.kernels.simd import LANES, align_to_cache_line, load, store
from pipeline.utils.arrays import Array

_OUTER_PRODUCTS_PER_PASS = 64  # Their factors then stay in the L1 cache.


@compiled
def allocate_aligned_zeros(row_count: int, column_count: int) -> Array:
    """Return a float32 matrix of zeros that is aligned to a cache line."""
    buffer = np.zeros(row_count * column_count + LANES, float32)
    return align_to_cache_line(buffer).reshape(row_count, column_count)


def stack_aligned(blocks: list[Array]) -> Array:
    """Stack `blocks` vertically into a float32 matrix that is aligned to a cache line."""
    out = allocate_aligned_zeros(sum(map(len, blocks)), blocks[0].shape[1])
    return np.concatenate(blocks, out=out)


@compiled
def sum_outer_products(left: Array, right: Array) -> Array:
    """Return `left.T @ right`, which must be symmetric."""
    matrix = allocate_aligned_zeros(left.shape[1], left.shape[1])
    for first in range(0, len(left), _OUTER_PRODUCTS_PER_PASS):
        end = first + _OUTER_PRODUCTS_PER_PASS
        _add_to_lower_triangle(matrix, left[first:end], right[first:end])
    _mirror_lower_triangle(matrix)
    return matrix


@compiled
def invert_regularized(matrix: Array, size: int, constant: float, ridge: float) -> Array:
    """Invert `matrix[:size, :size] + constant + ridge * I`, which must be positive definite.

    The result is zero-padded to the shape of `matrix`. This is Beaton's sweep operator: with
    u = row k - e_k, subtracting u u' / pivot for each k in turn leaves 2 I - the inverse.
    """
    scale = float32(1 / (matrix[0, 0] + constant + ridge))  # Pivots above 1 lose precision.
    shift = float32(constant)
    swept = allocate_aligned_zeros(len(matrix), len(matrix))
    for row in range(size):
        for column in range(row + 1):
            swept[row, column] = scale * (matrix[row, column] + shift)
        swept[row, row] += scale * ridge

    left = allocate_aligned_zeros(LANES, len(matrix))
    right = allocate_aligned_zeros(LANES, len(matrix))
    for first in range(0, size, LANES):
        count = min(LANES, size - first)
        _copy_rows(swept, first, right)
        _factor_block_sweep(first, left[:count], right[:count])
        _add_to_lower_triangle(swept, left[:count], right[:count])

    for row in range(size):
        swept[row, row] -= 2
        for column in range(row + 1):
            swept[row, column] *= -scale
    _mirror_lower_triangle(swept)
    return swept


@compiled
def _copy_rows(lower: Array, first: int, rows: Array) -> None:
    """Copy `LANES` full rows from `first` on, of a symmetric matrix stored as `lower`."""
    for k in range(LANES):
        for t in range(0, first + LANES, LANES):
            store(rows, (k, t), load(lower, (first + k, t)))
    for column in range(first, len(lower)):
        for k in range(min(LANES, column - first)):
            rows[k, column] = lower[column, np.uint64(first + k)]


@compiled
def _factor_block_sweep(first: int, left: Array, right: Array) -> None:
    """Factor the sweeps of the matrix rows in `right` as `left.T @ right`, in place."""
    for k in range(len(right)):
        factor = -1 / right[k, first + k]
        right[k, first + k] -= 1
        for t in range(0, right.shape[1], LANES):
            store(left, (k, t), factor * load(right, (k, t)))
        for j in range(k + 1, len(right)):
            multiplier = left[k, first + j]
            for t in range(0, right.shape[1], LANES):
                store(right, (j, t), load(right, (j, t)) + multiplier * load(right, (k, t)))


@compiled
def _add_to_lower_triangle(matrix: Array, left: Array, right: Array) -> None:
    """Add `left.T @ right` to the lower triangle. The sums of four rows stay in registers."""
    for t in range(0, len(matrix), LANES):
        for i in range(t, len(matrix), 4):
            a, b, c, d = np.uint64(i), np.uint64(i + 1), np.uint64(i + 2), np.uint64(i + 3)
            sum_a, sum_b = load(matrix, (a, t)), load(matrix, (b, t))
            sum_c, sum_d = load(matrix, (c, t)), load(matrix, (d, t))
            for k in range(len(left)):
                vector = load(right, (k, t))
                sum_a = sum_a + left[k, a] * vector
                sum_b = sum_b + left[k, b] * vector
                sum_c = sum_c + left[k, c] * vector
                sum_d = sum_d + left[k, d] * vector
            store(matrix, (a, t), sum_a)
            store(matrix, (b, t), sum_b)
            store(matrix, (c, t), sum_c)
            store(matrix, (d, t), sum_d)


@compiled
def _mirror_lower_triangle(matrix: Array) -> None:
    """Copy the lower triangle to the upper, a strip at a time to stay in the CPU cache."""
    for start in range(0, len(matrix), LANES):
        for row in range(start + LANES):
            for column in range(max(start, row + 1), start + LANES):
                matrix[row, np.uint64(column)] = matrix[np.uint64(column), row]

"""Compiled loops that compute and sum blocks of a kernel matrix, in float32 or float64.

A block's columns are padded to a multiple of `LANES`. `indices` selects its rows from `rows`.
"""

import numpy as np
from numpy import uint32, uint64

from pipeline.kernels.exponential import compute_negative_exp_simd
from pipeline.kernels.jit import compiled
from pipeline.kernels.simd import (
    LANES,
    SimdVector,
    align_to_cache_line,
    broadcast,
    compute_abs,
    count_register_vectors,
    load,
    store,
    upcast,
)
from pipeline.kernels.tiles import (
    CsrArrays,
    KernelParams,
    RowMajorBlock,
    TiledBlock,
    compute_feature_distance,
)
from pipeline.utils.arrays import Array

_BLOCK_ENTRIES = 65_536  # A block of this size stays in the CPU cache between passes.
_MIN_BLOCK_ROWS = 16  # Fewer would not amortize loading the tiles.
_L1_CACHE_VALUES = 8192  # Total size of the tiles that all rows iterate over in one pass.


@compiled
def _sum_sparse_features(
    rows: RowMajorBlock, indices: Array, columns: TiledBlock, out: Array
) -> None:
    """Write the sparse features' part of each distance or inner product to `out`.

    A distance starts from the sum of the two norms, and an inner product from zero. Only the
    features that are nonzero in both samples then change it.
    """
    indptr, features, values = rows.sparse_block
    column_indptr, column_indices, column_values = columns.sparse_block
    power = columns.params.power
    for i, row in enumerate(indices):
        row_norm = out.dtype.type(0)
        for k in range(indptr[row], indptr[row + 1]):
            row_norm += compute_feature_distance(values[k], power) if power else out.dtype.type(0)
        for t in range(0, len(columns.sparse_norms), LANES):
            store(out, (i, t), row_norm + load(columns.sparse_norms, t))
        for k in range(indptr[row], indptr[row + 1]):
            value = values[k]
            factor = -(value + value) if power else value
            for m in range(column_indptr[features[k]], column_indptr[features[k] + 1]):
                other = column_values[uint64(m)]  # Unsigned indices skip numba's wraparound check.
                change = (
                    abs(value - other) - abs(value) - abs(other) if power == 1 else factor * other
                )
                out[i, uint32(column_indices[uint64(m)])] += change


@compiled
def _fill_kernel_block(X: Array, indices: Array, columns: TiledBlock, out: Array) -> None:
    """Add the dense features' part to the sparse part in `out`, and apply the kernel.

    Each tile is processed with one, two or four rows: as many as have registers for their
    accumulators. LLVM eliminates the accumulators that are not stored.
    """
    rows_per_pass = min(4, count_register_vectors(out))
    tiles = columns.dense_block
    params = columns.params
    tile_count, feature_count, _ = tiles.shape
    gamma = out.dtype.type(params.gamma)
    has_sparse = len(columns.sparse_norms) > 0
    tiles_per_pass = max(4, _L1_CACHE_VALUES // (LANES * max(1, feature_count)))
    last = len(indices) - 1
    for first_tile in range(0, tile_count, tiles_per_pass):
        for i in range(0, len(indices), rows_per_pass):
            ib, ic, id = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a, b = uint64(indices[i]), uint64(indices[ib])
            c, d = uint64(indices[ic]), uint64(indices[id])
            for tile in range(first_tile, min(first_tile + tiles_per_pass, tile_count)):
                t = tile * LANES
                sum_a = sum_b = sum_c = sum_d = broadcast(out.dtype.type(0))
                if params.power == 1:
                    for j in range(feature_count):  # FMA takes load off the busier adders.
                        column = load(tiles, (tile, j, 0))
                        sum_a = sum_a + gamma * compute_abs(column - X[a, j])
                        sum_b = sum_b + gamma * compute_abs(column - X[b, j])
                        sum_c = sum_c + gamma * compute_abs(column - X[c, j])
                        sum_d = sum_d + gamma * compute_abs(column - X[d, j])
                elif params.power == 2:
                    for j in range(feature_count):
                        column = load(tiles, (tile, j, 0))
                        sum_a = sum_a + _compute_square(column - X[a, j])
                        sum_b = sum_b + _compute_square(column - X[b, j])
                        sum_c = sum_c + _compute_square(column - X[c, j])
                        sum_d = sum_d + _compute_square(column - X[d, j])
                else:
                    for j in range(feature_count):
                        column = load(tiles, (tile, j, 0))
                        sum_a = sum_a + column * X[a, j]
                        sum_b = sum_b + column * X[b, j]
                        sum_c = sum_c + column * X[c, j]
                        sum_d = sum_d + column * X[d, j]
                if params.power != 1:
                    sum_a, sum_b = gamma * sum_a, gamma * sum_b
                    sum_c, sum_d = gamma * sum_c, gamma * sum_d
                if has_sparse:
                    sum_a = sum_a + gamma * load(out, (i, t))
                    sum_b = sum_b + gamma * load(out, (ib, t))
                    sum_c = sum_c + gamma * load(out, (ic, t))
                    sum_d = sum_d + gamma * load(out, (id, t))
                store(out, (i, t), _apply_kernel(sum_a, params))
                if rows_per_pass > 1:
                    store(out, (ib, t), _apply_kernel(sum_b, params))
                if rows_per_pass > 2:
                    store(out, (ic, t), _apply_kernel(sum_c, params))
                    store(out, (id, t), _apply_kernel(sum_d, params))


@compiled
def _compute_square(vector: SimdVector) -> SimdVector:
    return vector * vector


@compiled
def _apply_kernel(scaled: SimdVector, params: KernelParams) -> SimdVector:
    """Return the kernel values, given gamma times the distances or inner products."""
    if params.power:
        return compute_negative_exp_simd(max(scaled, 0))
    base = scaled + params.coef0
    value = base
    for _ in range(params.degree - 1):
        value = value * base
    return value


@compiled
def compute_kernel_rows(
    rows: RowMajorBlock, indices: Array, columns: TiledBlock, out: Array
) -> None:
    """Fill the first rows of `out` with the kernel values of `rows[indices]`."""
    has_sparse = len(columns.sparse_norms) > 0
    block_rows = max(1, len(indices))
    if has_sparse:
        block_rows = max(_MIN_BLOCK_ROWS, _BLOCK_ENTRIES // out.shape[1] // 4 * 4)
    for start in range(0, len(indices), block_rows):
        block_indices = indices[start : start + block_rows]
        if has_sparse:
            _sum_sparse_features(rows, block_indices, columns, out[start:])
        _fill_kernel_block(rows.dense_block, block_indices, columns, out[start:])


@compiled
def add_weighted_rows(block: Array, indices: Array, weights: CsrArrays, totals: Array) -> None:
    """Add `weights[indices].T @ block` to the float64 `totals`: (tiles, functions, LANES)."""
    indptr, functions, values = weights
    for tile in range(len(totals)):
        for i, row in enumerate(indices):
            kernel = upcast(load(block, (i, tile * LANES)))
            for k in range(indptr[row], indptr[row + 1]):
                index = (tile, functions[uint64(k)], 0)
                store(totals, index, load(totals, index) + values[uint64(k)] * kernel)


@compiled
def add_kernel_rows(
    rows: RowMajorBlock, indices: Array, columns: TiledBlock, weights: CsrArrays, totals: Array
) -> None:
    """Apply `add_weighted_rows` to the kernel values of `rows[indices]`, block by block."""
    width = len(totals) * LANES
    block_rows = max(_MIN_BLOCK_ROWS, _BLOCK_ENTRIES // width // 4 * 4)
    buffer = np.empty(block_rows * width + LANES, rows.dense_block.dtype)
    block = align_to_cache_line(buffer).reshape(block_rows, width)
    for start in range(0, len(indices), block_rows):
        compute_kernel_rows(rows, indices[start : start + block_rows], columns, block)
        add_weighted_rows(block, indices[start : start + block_rows], weights, totals)


@compiled
def transform_inner_products(
    out: Array, row_norms: Array, column_norms: Array, params: KernelParams
) -> None:
    """Convert the inner products in `out` to kernel values, in place. The norms are squared."""
    for i, row_norm in enumerate(row_norms):
        for t in range(0, len(column_norms), LANES):
            sums = load(out, (i, t))
            if params.power:
                sums = row_norm + load(column_norms, t) - 2 * sums
            store(out, (i, t), _apply_kernel(params.gamma * sums, params))

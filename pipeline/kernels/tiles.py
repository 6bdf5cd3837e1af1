"""Memory layouts of a feature matrix for compiled code: row-major, or tiles of `LANES` rows."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from pipeline.kernels.jit import compiled
from pipeline.kernels.simd import LANES, align_to_cache_line
from pipeline.utils.arrays import Array

CsrArrays = tuple[Array, Array, Array]  # A compressed sparse matrix: indptr, indices, data.


class KernelParams(NamedTuple):
    """The kernel exp(-gamma * sum(|x - s|^power)) or, at power 0, (gamma * x's + coef0)^degree."""

    power: int
    gamma: float
    coef0: float
    degree: int


class RowMajorBlock(NamedTuple):
    """The samples that index the rows of a kernel block."""

    dense_block: Array  # (samples, features)
    sparse_block: CsrArrays  # Compressed by sample.
    sparse_feature_count: int  # Zero for a dense matrix.


class TiledBlock(NamedTuple):
    """The samples that index the columns of a kernel block, and the kernel's parameters."""

    dense_block: Array  # (tiles, features, LANES)
    sparse_block: CsrArrays  # Compressed by feature: an inverted index.
    sparse_norms: Array  # sum(|x|^power) over each sample's sparse features. Empty if dense.
    params: KernelParams


@compiled
def compute_feature_distance(difference: float, power: int) -> float:
    """Return |difference|^power: the scalar form of `Kernel.compute_feature_distances`."""
    return abs(difference) if power == 1 else difference * difference


@compiled
def take_rows(rows: RowMajorBlock, row_indices: Array) -> RowMajorBlock:
    """Return a copy of the rows at `row_indices`."""
    dense_block, sparse_block, sparse_feature_count = rows
    taken = np.empty((len(row_indices), dense_block.shape[1]), dense_block.dtype)
    for i, row in enumerate(row_indices):
        for feature in range(dense_block.shape[1]):
            taken[i, feature] = dense_block[uint64(row), feature]
    if sparse_feature_count:
        sparse_block = take_csr_rows(sparse_block, row_indices)
    return RowMajorBlock(taken, sparse_block, sparse_feature_count)


@compiled
def take_csr_rows(matrix: CsrArrays, row_indices: Array) -> CsrArrays:
    """Return a copy of the rows of `matrix` at `row_indices`."""
    indptr, indices, values = matrix
    new_indptr = np.zeros(len(row_indices) + 1, np.int64)
    for i, row in enumerate(row_indices):
        new_indptr[i + 1] = new_indptr[i] + indptr[row + 1] - indptr[row]
    new_indices = np.empty(new_indptr[-1], np.int32)
    new_values = np.empty(new_indptr[-1], values.dtype)
    for i, row in enumerate(row_indices):
        for k in range(indptr[row + 1] - indptr[row]):
            new_indices[new_indptr[i] + k] = indices[indptr[row] + k]
            new_values[new_indptr[i] + k] = values[indptr[row] + k]
    return new_indptr, new_indices, new_values


@compiled
def transpose_csr(matrix: CsrArrays, column_count: int) -> CsrArrays:
    """Return the transpose of `matrix`, which has `column_count` columns."""
    indptr, indices, values = matrix
    new_indptr = np.zeros(column_count + 1, np.int64)
    for index in indices:
        new_indptr[index + 1] += 1
    for index in range(column_count):
        new_indptr[index + 1] += new_indptr[index]
    next_position = new_indptr.copy()
    new_indices = np.empty_like(indices)
    new_values = np.empty_like(values)
    for row in range(len(indptr) - 1):
        for k in range(indptr[row], indptr[row + 1]):
            new_indices[next_position[indices[k]]] = row
            new_values[next_position[indices[k]]] = values[k]
            next_position[indices[k]] += 1
    return new_indptr, new_indices, new_values


@compiled
def to_tiles(rows: RowMajorBlock, params: KernelParams) -> TiledBlock:
    """Convert `rows` to the tiled layout. The last tile is padded with zeros."""
    row_count, feature_count = rows.dense_block.shape
    tile_count = (row_count + LANES - 1) // LANES
    buffer = np.zeros((tile_count * feature_count + 1) * LANES, rows.dense_block.dtype)
    tiles = align_to_cache_line(buffer).reshape(tile_count, feature_count, LANES)
    for row in range(row_count):
        tile, lane = uint64(row // LANES), uint64(row % LANES)
        for feature in range(feature_count):
            tiles[tile, feature, lane] = rows.dense_block[row, feature]

    indptr, _, values = rows.sparse_block
    sparse_norms = np.zeros(tile_count * LANES if rows.sparse_feature_count else 0, values.dtype)
    if rows.sparse_feature_count and params.power:
        for row in range(row_count):
            for k in range(indptr[row], indptr[row + 1]):
                sparse_norms[row] += compute_feature_distance(values[k], params.power)
    inverted_index = transpose_csr(rows.sparse_block, rows.sparse_feature_count)
    return TiledBlock(tiles, inverted_index, sparse_norms, params)

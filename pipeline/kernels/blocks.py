"""Blocks and weighted sums of a kernel matrix from compiled code, and their cost estimates."""

from functools import cache

import numpy as np
from scipy import sparse

from pipeline.kernels import loops
from pipeline.kernels.feature_matrix import HybridMatrix, compute_column_density
from pipeline.kernels.kernel import Kernel
from pipeline.kernels.simd import LANES, align_to_cache_line, pad_to_lanes
from pipeline.kernels.tiles import CsrArrays, KernelParams, RowMajorBlock, TiledBlock, to_tiles
from pipeline.utils.arrays import (
    Array,
    Matrix,
    compute_squared_norms,
    get_evenly_spaced_indices,
    iter_slices,
)
from pipeline.utils.parallel import parallel_map

_ROWS_PER_CALL = 4096  # Compiled code then returns, so that Python can handle Ctrl-C.
_GEMM_COLUMNS = 4096  # Per matrix product. Fixed, because its rounding depends on its shape.
_GEMM_ROWS = 256  # Per product that is summed immediately, so that it stays in the CPU cache.
# Above this gamma * |x|^2, cancellation in a float32 product exceeds the solver's tolerance.
_MAX_GEMM_SCALED_NORM = 32.0

# Rows of X per call in `compute_kernel_sums`.
_DENSE_BATCH_SIZE = 512  # Their sums stay in the CPU cache.
_SPARSE_BATCH_SIZE = 2048  # Each call builds an inverted index.
_TEXT_BATCH_SIZE = 8192  # With many entries per row, longer posting lists amortize a larger batch.
_MIN_TEXT_ENTRIES_PER_ROW = 16

# Operation counts per kernel value, in units of roughly a nanosecond.
_ENTRY_WORK = 0.6
_PRODUCT_WORK = 0.03  # Per dense feature of a product or squared distance: two instructions.
_ABSOLUTE_WORK = 0.045  # Per dense feature of an L1 distance: three instructions.
_SPARSE_WORK = 0.3  # The pass over the sparse block. Each shared nonzero feature adds 1.
_WORK_SAMPLE_ROWS = 4096


def estimate_kernel_work(X: Matrix, kernel_name: str = "rbf") -> float:
    """Estimate the work per kernel value on `X`, in units of roughly a nanosecond."""
    sample_size = 1 if isinstance(X, np.ndarray) else _WORK_SAMPLE_ROWS
    sample = X[get_evenly_spaced_indices(X.shape[0], sample_size)]
    return estimate_entry_work(HybridMatrix.from_matrix(sample, np.float32), Kernel(kernel_name))


def estimate_entry_work(X: HybridMatrix, kernel: Kernel) -> float:
    """Estimate the work per kernel value on a matrix that is already partitioned."""
    feature_work = _ABSOLUTE_WORK if kernel.power == 1 else _PRODUCT_WORK
    work = _ENTRY_WORK + feature_work * X.dense_block.shape[1]
    if X.sparse_block is not None:
        work += _SPARSE_WORK + float(np.square(compute_column_density(X.sparse_block)).sum())
    return work


class TiledKernel:
    """Computes kernel values against the fixed samples `X`, feature by feature, in their dtype."""

    def __init__(self, kernel: Kernel, X: HybridMatrix) -> None:
        self.tiles = to_tiles(to_row_major(X), to_kernel_params(kernel))

    def fill(self, rows: RowMajorBlock, indices: Array, out: Array, thread_count: int = 1) -> None:
        """Write the kernel values of `rows[indices]` to `out`: (indices, padded fixed samples)."""

        def fill_rows(batch: slice) -> None:
            loops.compute_kernel_rows(rows, indices[batch], self.tiles, out[batch])

        # Each thread gets a multiple of four rows, so rounding is independent of thread_count.
        quad_count = len(indices) // (4 * thread_count) + 1
        parallel_map(fill_rows, list(iter_slices(len(indices), 4 * quad_count)), thread_count)

    def add_sums(self, rows: RowMajorBlock, weights: CsrArrays, totals: Array) -> None:
        """Add `weights.T @ kernel(rows, X)` to `totals`: (tiles, functions, LANES)."""
        all_indices = np.arange(len(rows.dense_block))
        for batch in iter_slices(len(all_indices), _ROWS_PER_CALL):
            loops.add_kernel_rows(rows, all_indices[batch], self.tiles, weights, totals)


class GemmKernel:
    """The interface of `TiledKernel` on a float32 matrix product, for many dense features."""

    def __init__(self, kernel: Kernel, X: HybridMatrix) -> None:
        self.params = to_kernel_params(kernel)
        self.dense_block = np.zeros((pad_to_lanes(len(X)), X.dense_block.shape[1]), np.float32)
        self.dense_block[: len(X)] = X.dense_block
        self.norms = compute_squared_norms(self.dense_block)

    def fill(self, rows: RowMajorBlock, indices: Array, out: Array, thread_count: int = 1) -> None:
        dense_block = rows.dense_block[indices]

        def compute_product(batch: slice) -> None:
            np.matmul(dense_block, self.dense_block[batch].T, out=out[:, batch])

        batches = list(iter_slices(len(self.dense_block), _GEMM_COLUMNS))
        parallel_map(compute_product, batches, thread_count)
        row_norms = compute_squared_norms(dense_block)
        loops.transform_inner_products(out, row_norms, self.norms, self.params)

    def add_sums(self, rows: RowMajorBlock, weights: CsrArrays, totals: Array) -> None:
        all_indices = np.arange(len(rows.dense_block))
        block = np.empty((_GEMM_ROWS, len(self.dense_block)), np.float32)
        for batch in iter_slices(len(all_indices), _GEMM_ROWS):
            indices = all_indices[batch]
            self.fill(rows, indices, block[: len(indices)])
            loops.add_weighted_rows(block, indices, weights, totals)


def make_block_kernel(kernel: Kernel, X: HybridMatrix) -> TiledKernel | GemmKernel:
    """Return the fastest implementation that is accurate on `X`. Float32 `X` must be centered."""
    if kernel.supports_tiling(X):
        return TiledKernel(kernel, X)
    norms = compute_squared_norms(X.dense_block) if kernel.is_product else 0
    is_inaccurate = kernel.gamma * np.median(norms) > _MAX_GEMM_SCALED_NORM
    return (TiledKernel if is_inaccurate else GemmKernel)(kernel, X)


def compute_kernel_block(
    columns: TiledKernel | GemmKernel, column_count: int, rows: HybridMatrix
) -> Array:
    """Return the kernel matrix, of shape (rows, column_count), without padding."""
    out = np.empty((len(rows), pad_to_lanes(column_count)), rows.dense_block.dtype)
    columns.fill(to_row_major(rows), np.arange(len(rows)), out)
    return out[:, :column_count]


def to_row_major(X: HybridMatrix) -> RowMajorBlock:
    """Return a view of `X` in the row-major layout of the compiled loops."""
    if X.sparse_block is None:
        return RowMajorBlock(X.dense_block, _get_empty_csr_arrays(X.dense_block.dtype), 0)
    return RowMajorBlock(X.dense_block, to_csr_arrays(X.sparse_block), X.sparse_block.shape[1])


def to_kernel_params(kernel: Kernel) -> KernelParams:
    """Return the kernel's parameters, in the types that the loops are compiled for."""
    if kernel.is_linear:
        return KernelParams(0, 1.0, 0.0, 1)
    return KernelParams(kernel.power, float(kernel.gamma), float(kernel.coef0), int(kernel.degree))


def to_csr_arrays(matrix: sparse.sparray) -> CsrArrays:
    """Return the arrays of a compressed matrix, in the types that the loops are compiled for."""
    indptr = matrix.indptr.astype(np.int64, copy=False)
    return indptr, matrix.indices.astype(np.int32, copy=False), matrix.data


@cache
def _get_empty_csr_arrays(dtype: np.dtype) -> CsrArrays:
    return to_csr_arrays(sparse.csr_array((1, 1), dtype=dtype))


_FLOAT32 = np.dtype(np.float32)
NO_TILES = TiledBlock(
    np.zeros((0, 0, LANES), _FLOAT32),
    _get_empty_csr_arrays(_FLOAT32),
    np.zeros(0, _FLOAT32),
    to_kernel_params(Kernel("linear")),
)


def compute_kernel_sums(
    kernel: Kernel,
    basis: HybridMatrix,
    weights: sparse.csr_array,
    X: HybridMatrix,
    thread_count: int,
) -> Array:
    """Return `weights.T @ kernel(basis, X)`, of shape (functions, rows of X).

    Kernel values have the dtype of `X`, and are accumulated in float64.
    """
    function_count = weights.shape[1]
    rows = to_row_major(basis)
    weight_arrays = to_csr_arrays(weights)
    sums = np.empty((function_count, pad_to_lanes(len(X)) // LANES, LANES))

    def fill(batch: slice) -> None:
        X_batch = X[batch]
        tile_count = pad_to_lanes(len(X_batch)) // LANES
        buffer = np.zeros((tile_count * function_count + 1) * LANES)
        totals = align_to_cache_line(buffer).reshape(tile_count, function_count, LANES)
        make_block_kernel(kernel, X_batch).add_sums(rows, weight_arrays, totals)
        first = batch.start // LANES
        sums[:, first : first + tile_count] = totals.transpose(1, 0, 2)

    parallel_map(fill, list(iter_slices(len(X), _get_batch_size(basis))), thread_count)
    return sums.reshape(function_count, -1)[:, : len(X)]


def _get_batch_size(basis: HybridMatrix) -> int:
    if basis.sparse_block is None:
        return _DENSE_BATCH_SIZE
    is_text = basis.sparse_block.nnz > _MIN_TEXT_ENTRIES_PER_ROW * len(basis)
    return _TEXT_BATCH_SIZE if is_text else _SPARSE_BATCH_SIZE

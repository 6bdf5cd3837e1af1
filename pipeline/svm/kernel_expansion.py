"""Decision functions of the form `kernel(X, basis_vectors) @ dual_coef + intercepts`."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from pipeline.kernels.feature_matrix import HybridMatrix
from pipeline.kernels.kernel import Kernel, PairwiseKernel
from pipeline.svm.monotone import AdditiveTerm, mask_features
from pipeline.utils.arrays import Array, Matrix, iter_slices, to_dense
from pipeline.utils.parallel import parallel_map
lazy from pipeline.kernels.blocks import compute_kernel_sums  # A few rows do without numba.

# A block of the kernel matrix that stays in the last-level cache.
_TILE_BASIS_VECTORS = 512
_TILE_ROWS = 1024  # With fewer, threads mostly wait for each other.
_MAX_BATCH_ROWS = 4096  # Reached when there are few basis vectors.
_SPARSE_TILE_BASIS_VECTORS = 4096  # A SciPy sparse call's overhead equals this many values.
_COMPILED_BATCH_ROWS = 16_384  # Enough for all threads, yet cheap to copy.
_MIN_COMPILED_WORK = 5e7  # In dense RBF values with NumPy. From here, loading numba pays off.
_MIN_EXPONENT = -600.0  # Relative to a row's nearest basis vector.
_CDIST_FEATURES = 3  # SciPy sums this many absolute differences in the time of one such value.
_SPARSE_WORK = 4  # The sparse features of one pair of rows cost this many such values.


@dataclass(frozen=True)
class _Tile:
    """Consecutive basis vectors, with the functions that use them: few, under one-vs-one."""

    columns: PairwiseKernel
    functions: Array | slice
    dual_coef: Array  # (those functions, basis vectors)


@dataclass(frozen=True)
class KernelExpansion:
    """Several decision functions over the same basis vectors.

    The basis vectors are support vectors, Nystroem landmarks or, for the linear kernel, the weight
    vectors themselves. `dual_coef` has the shape (basis vectors, functions).

    With `is_log_scale`, a function is `-log(kernel @ dual_coef / sum(dual_coef))`. That orders rows
    as a one-class SVM does, in reverse, and still orders them where the kernel underflows.

    An `additive` term is added to every function, and its features are zero in the kernel's inputs.
    """

    kernel: Kernel
    basis_vectors: Matrix
    dual_coef: sparse.csr_array
    intercepts: Array
    is_log_scale: bool = False
    additive: AdditiveTerm | None = None

    @classmethod
    def from_linear_weights(cls, weights: Array, intercepts: Array) -> KernelExpansion:
        """Build linear functions from `weights` of shape (functions, features)."""
        identity = sparse.eye_array(len(intercepts), format="csr")
        return cls(Kernel("linear"), np.ascontiguousarray(weights), identity, intercepts)

    def select(self, functions: slice) -> KernelExpansion:
        """Return the selected `functions`, without the basis vectors that they do not use."""
        dual_coef = self.dual_coef[:, functions]
        used = np.flatnonzero(np.diff(dual_coef.indptr))
        intercepts = self.intercepts[functions]
        return replace(
            self,
            basis_vectors=self.basis_vectors[used],
            dual_coef=dual_coef[used],
            intercepts=intercepts,
        )

    def combine(self, weights: Array) -> KernelExpansion:
        """Return the single function that is the weighted sum of the functions."""
        dual_coef = sparse.csr_array((self.dual_coef @ weights)[:, None])
        intercepts = np.array([self.intercepts @ weights])
        additive = self.additive and self.additive.scale(weights.sum())
        combined = replace(self, dual_coef=dual_coef, intercepts=intercepts, additive=additive)
        return combined.select(slice(None))

    def split_rows(self, X: Matrix) -> tuple[Matrix, Array]:
        """Return the kernel's inputs, and the additive term, which broadcasts to (rows, 1)."""
        if self.additive is None:
            return X, np.zeros((1, 1))
        offsets = self.additive.compute_contributions(X).sum(axis=1, keepdims=True)
        return mask_features(X, self.additive.feature_indices), offsets

    @cached_property
    def flat_dual_coef(self) -> Array:
        """The dual coefficients of a single function, of shape (basis vectors,)."""
        return self.dual_coef.toarray().ravel()

    @cached_property
    def coef(self) -> Array:
        """The weights of a linear model, of shape (features, functions)."""
        return np.ascontiguousarray(to_dense(self.dual_coef.T @ self.basis_vectors).T, np.float64)

    def decision_function(self, X: Matrix, thread_count: int = 1) -> Array:
        """Return the float64 decision values, of shape (rows, functions)."""
        X, offsets = self.split_rows(X)
        values = self._evaluate_kernel_terms(X, thread_count)
        return values + offsets if self.additive else values

    def _evaluate_kernel_terms(self, X: Matrix, thread_count: int) -> Array:
        if self.kernel.is_linear:
            return self._evaluate_linear(X, thread_count)
        if self.is_log_scale:
            return self._evaluate_log_scale(X, thread_count)
        is_large = X.shape[0] * self._numpy_row_work > _MIN_COMPILED_WORK
        if is_large and self.kernel.supports_tiling(self._basis):
            return self._evaluate_compiled(X, thread_count)
        return self._evaluate_numpy(X, thread_count)

    def _evaluate_compiled(self, X: Matrix, thread_count: int) -> Array:
        values = np.empty((X.shape[0], len(self.intercepts)))
        for batch in iter_slices(len(values), _COMPILED_BATCH_ROWS):
            rows = self._basis.partition_like(X[batch])
            sums = compute_kernel_sums(self.kernel, self._basis, self.dual_coef, rows, thread_count)
            np.add(sums.T, self.intercepts, out=values[batch])
        return values

    def _evaluate_numpy(self, X: Matrix, thread_count: int) -> Array:
        values = np.empty((X.shape[0], len(self.intercepts)))
        tiles = self._tiles

        def fill(batch: slice) -> None:
            rows = self._basis.partition_like(X[batch])
            total = np.repeat(self.intercepts[:, None], len(rows), axis=1)
            for tile in tiles:
                total[tile.functions] += tile.dual_coef @ tile.columns(rows).T
            values[batch] = total.T

        batch_factor = max(1, _TILE_BASIS_VECTORS // max(1, len(self._basis)))
        batch_size = min(_TILE_ROWS * batch_factor, _MAX_BATCH_ROWS)
        parallel_map(fill, list(iter_slices(len(values), batch_size)), thread_count)
        return values

    def _evaluate_log_scale(self, X: Matrix, thread_count: int) -> Array:
        values = np.empty((X.shape[0], len(self.intercepts)))
        tiles, log_totals = self._tiles, np.log(self.dual_coef.sum(axis=0))

        def fill(batch: slice) -> None:
            rows = self._basis.partition_like(X[batch])
            log_sums = np.full((len(self.intercepts), len(rows)), -np.inf)
            for tile in tiles:
                exponents = tile.columns.compute_log_kernel(rows)
                maxima = exponents.max(axis=1)
                exponents -= maxima[:, None]
                # The floor keeps the result normal, as subnormal arithmetic is very slow.
                np.exp(np.maximum(exponents, _MIN_EXPONENT, out=exponents), out=exponents)
                with np.errstate(divide="ignore"):  # A function may not use this tile.
                    terms = maxima + np.log(tile.dual_coef @ exponents.T)
                log_sums[tile.functions] = np.logaddexp(log_sums[tile.functions], terms)
            values[batch] = log_totals - log_sums.T

        parallel_map(fill, list(iter_slices(len(values), _TILE_ROWS)), thread_count)
        return values

    def _evaluate_linear(self, X: Matrix, thread_count: int) -> Array:
        values = np.empty((X.shape[0], len(self.intercepts)))

        def fill(batch: slice) -> None:
            values[batch] = X[batch] @ self.coef + self.intercepts

        parallel_map(fill, list(iter_slices(len(values), _MAX_BATCH_ROWS)), thread_count)
        return values

    @cached_property
    def _basis(self) -> HybridMatrix:
        return HybridMatrix.from_matrix(self.basis_vectors, np.float64)

    @cached_property
    def _numpy_row_work(self) -> float:
        """The work per row of X without compiled code."""
        work = 1.0
        if self.kernel.power == 1:
            work += self._basis.dense_block.shape[1] / _CDIST_FEATURES
        if self._basis.sparse_block is not None:
            work += _SPARSE_WORK
        return work * len(self._basis)

    @cached_property
    def _tiles(self) -> list[_Tile]:
        is_dense = self._basis.sparse_block is None
        width = _TILE_BASIS_VECTORS if is_dense else _SPARSE_TILE_BASIS_VECTORS
        tiles = []
        for batch in iter_slices(len(self._basis), width):
            block = self.dual_coef[batch].toarray()
            used = np.flatnonzero(block.any(axis=0))
            functions = slice(None) if len(used) > block.shape[1] // 2 else used
            dual_coef = np.ascontiguousarray(block[:, functions].T)
            columns = PairwiseKernel(self.kernel, self._basis[batch])
            tiles.append(_Tile(columns, functions, dual_coef))
        return tiles

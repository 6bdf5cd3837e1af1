"""The metric learner's loss on one batch, and its gradients.

The loss is the leave-one-out (LOO) error of a least-squares SVM, which has a closed form.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import float32, uint64

from pipeline.kernels.jit import compiled
from pipeline.kernels.linalg import (
    allocate_aligned_zeros,
    invert_regularized,
    stack_aligned,
    sum_outer_products,
)
from pipeline.kernels.loops import compute_kernel_rows
from pipeline.kernels.simd import (
    LANES,
    SimdVector,
    broadcast,
    compute_abs,
    load,
    pad_to_lanes,
    select_greater,
    store,
)
from pipeline.kernels.tiles import KernelParams, RowMajorBlock, TiledBlock, to_tiles
from pipeline.utils.arrays import Array

_INTERCEPT_TERM = 1.0  # Added to every kernel value, it gives the model an intercept.


@dataclass(frozen=True)
class BatchKernel:
    """The kernel exp(-gamma * sum(|x - s|^power)) against a batch of float32 `rows`.

    Continuous features are in the dense block of `rows`, and indicators in the sparse block.
    """

    rows: RowMajorBlock
    power: int
    gamma: float = 1.0

    @cached_property
    def _tiles(self) -> TiledBlock:
        return to_tiles(self.rows, KernelParams(self.power, self.gamma, 0.0, 0))

    def compute_matrix(self, others: RowMajorBlock) -> Array:
        """Return the kernel matrix of shape (others, rows), both padded to `LANES`."""
        row_count, column_count = len(others.dense_block), len(self.rows.dense_block)
        kernel = allocate_aligned_zeros(pad_to_lanes(row_count), pad_to_lanes(column_count))
        compute_kernel_rows(others, np.arange(row_count), self._tiles, kernel)
        return kernel

    def backpropagate_continuous(self, distance_gradient: Array) -> Array:
        """Return the gradient in the continuous features, of shape (rows, features)."""
        X, tiles = self.rows.dense_block, self._tiles.dense_block
        return _backpropagate_dense(X, tiles, distance_gradient, self.power)[:, : len(X)].T

    def backpropagate_indicators(self, distance_gradient: Array) -> Array:
        """Return the gradient in the logarithm of each indicator's weight."""
        return _backpropagate_sparse(self._tiles, distance_gradient)


@compiled
def _backpropagate_dense(X: Array, tiles: Array, distance_gradient: Array, power: int) -> Array:
    """Return the gradient of shape (features, padded rows), two features per pass over a tile."""
    row_count, feature_count = X.shape
    gradient = allocate_aligned_zeros(feature_count, len(distance_gradient))
    strip = allocate_aligned_zeros(row_count, LANES)
    for tile in range(len(tiles)):
        for other in range(row_count):
            store(strip, (other, 0), 2 * power * load(distance_gradient, (other, tile * LANES)))
        for first in range(0, feature_count, 2):
            a, b = uint64(first), uint64(min(first + 1, feature_count - 1))
            column_a, column_b = load(tiles, (tile, a, 0)), load(tiles, (tile, b, 0))
            sum_a = sum_b = broadcast(float32(0))
            for other in range(row_count):
                upstream = load(strip, (other, 0))
                sum_a = sum_a + _apply_chain_rule(column_a, broadcast(X[other, a]), upstream, power)
                sum_b = sum_b + _apply_chain_rule(column_b, broadcast(X[other, b]), upstream, power)
            store(gradient, (a, tile * LANES), sum_a)
            store(gradient, (b, tile * LANES), sum_b)
    return gradient


@compiled
def _apply_chain_rule(x: SimdVector, s: SimdVector, upstream: SimdVector, power: int) -> SimdVector:
    """Return `upstream` times the derivative in x of |x - s|^power / power."""
    if power == 2:
        return (x - s) * upstream
    return select_greater(x, s, upstream, select_greater(s, x, 0 - upstream, 0))


@compiled
def _backpropagate_sparse(tiles: TiledBlock, distance_gradient: Array) -> Array:
    """Sum over the pairs in which either row has the indicator; it adds to no other distance."""
    indptr, indices, values = tiles.sparse_block
    power = tiles.params.power
    gradient = np.zeros(len(indptr) - 1)
    column = np.zeros(len(distance_gradient), float32)
    sums = np.empty(LANES, float32)
    for indicator in range(len(gradient)):
        first, end = indptr[indicator], indptr[indicator + 1]
        if first == end:
            continue
        for k in range(first, end):
            column[indices[k]] = values[k]
        total = broadcast(float32(0))
        for k in range(first, end):
            for t in range(0, len(column), LANES):
                others = load(column, t)
                differences = compute_abs(others - values[k])
                distances = differences if power == 1 else differences * differences
                # The outer loop skips rows without the indicator, so their pairs count twice.
                multiplicity = select_greater(others, 0, 1, 2)
                total = total + multiplicity * distances * load(distance_gradient, (indices[k], t))
        for k in range(first, end):
            column[indices[k]] = 0
        store(sums, 0, total)
        for lane in range(LANES):
            gradient[indicator] += power * sums[lane]
    return gradient


@dataclass(frozen=True)
class LooLoss:
    """Half the sum of the squared LOO errors, and its gradients."""

    value: float
    distance_gradient: Array  # In the pairwise distances; zero-padded like the kernel matrix.
    ridge_gradient: float


def compute_loo_loss(
    kernel: Array, targets: Array, ridge: float, is_hinged: bool = True
) -> LooLoss:
    """Compute the loss and its gradients.

    Args:
        kernel: exp(-distances), padded to `LANES`.
        targets: Of shape (rows, outputs), positive for a row's own class.
        ridge: Added to the kernel's diagonal.
        is_hinged: Whether exceeding a target costs nothing, as it should for class labels.
    """
    row_count = len(targets)
    inverse = invert_regularized(kernel, row_count, _INTERCEPT_TERM, ridge)
    alpha = targets.T @ inverse[:row_count]
    diagonal = inverse.diagonal()[:row_count]
    errors = alpha[:, :row_count] / diagonal
    if is_hinged:
        errors *= errors * targets.T > 0
    squared_errors = np.square(errors).sum(axis=0)

    # The kernel affects the errors through alpha and through the inverse's diagonal. The negative
    # gradient in the kernel is adjoint' alpha + alpha' adjoint - inverse' diag(weights) inverse.
    adjoint = (errors / (2 * diagonal)) @ inverse[:row_count]
    weights = squared_errors / diagonal
    error_rows = np.flatnonzero(weights)
    inverse_rows = inverse[error_rows]
    left = stack_aligned([adjoint, alpha, -weights[error_rows, None] * inverse_rows])
    gradient = sum_outer_products(left, stack_aligned([alpha, adjoint, inverse_rows]))
    ridge_gradient = -float(gradient.trace())
    gradient *= kernel
    return LooLoss(float(squared_errors.sum() / 2), gradient, ridge_gradient)

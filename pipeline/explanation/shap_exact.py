"""Exact SHAP values of one decision function whose kernel is a product over the features."""

import numpy as np
from scipy import sparse

from pipeline.explanation.quadrature import (
    NODES_PER_PASS,
    accumulate_shap_values,
    get_gauss_legendre_rule,
)
from pipeline.kernels.blocks import to_csr_arrays
from pipeline.kernels.kernel import Kernel
from pipeline.svm.kernel_expansion import KernelExpansion
from pipeline.utils.arrays import Array, Matrix, iter_slices, to_dense

_MAX_WORK_PER_CALL = 1e8  # Compiled code must return regularly for Ctrl-C to be handled.
_MAX_NODES = 256
_TILE_WIDTH = 64  # Basis vectors per tile. Narrower tiles make the SIMD loops too short.
# The node count doubles until a row's additivity residual is within these tolerances.
_RTOL = 1e-5  # Relative to the row's largest value.
_ATOL = 1e-10
# Two sparse rows differ in few groups, but pairs that are explained separately share no kernel
# factors. That is faster only above this many groups per stored entry of a row.
_MIN_GROUPS_PER_ENTRY = 8


def should_explain_pairwise(background: Matrix, group_count: int) -> bool:
    """Return whether to explain each row against each background row separately, as for text."""
    entries_per_row = background.size / background.shape[0]
    return group_count > _MIN_GROUPS_PER_ENTRY * max(1, entries_per_row)


class ExactShapExplainer:
    """Explains `function` against `background`. `group_indices` gives each feature's group."""

    def __init__(self, function: KernelExpansion, background: Matrix, group_indices: Array) -> None:
        self.function = function
        self.background = background
        self.group_indices = group_indices
        self.group_count = int(group_indices.max()) + 1
        self.basis = to_csr_arrays(sparse.csr_array(function.basis_vectors, dtype=np.float64))

    def compute_values(self, X: Matrix, expected_sums: Array) -> Array:
        """Return SHAP values of shape (rows, groups).

        `expected_sums`, each row's decision value minus the base value, is the stopping criterion.
        """
        background = to_dense(self.background)
        if not should_explain_pairwise(self.background, self.group_count):
            return self._compute_dense_values(to_dense(X), background, expected_sums)
        values = np.zeros((X.shape[0], self.group_count))
        background_scores = self.function.decision_function(self.background)[:, 0]
        for index, row in enumerate(to_dense(X)):
            pair_sums = expected_sums[index] + background_scores.mean() - background_scores
            for other, pair_sum in zip(background, pair_sums[:, None], strict=True):
                values[index] += self._compute_dense_values(row[None], other[None], pair_sum)[0]
        return values / len(background)

    def _compute_dense_values(self, X: Array, background: Array, expected_sums: Array) -> Array:
        """Integrate over the active features: those that are nonzero in `X` or `background`."""
        values = np.zeros((len(X), self.group_count))
        active_features = np.flatnonzero(X.any(axis=0) | background.any(axis=0))
        if not len(active_features):
            return values
        active_groups, column_groups = np.unique(
            self.group_indices[active_features], return_inverse=True
        )
        feature_columns = _invert_indices(active_features, len(self.group_indices))
        feature_groups = _invert_indices(active_groups, self.group_count)[self.group_indices]
        X = np.ascontiguousarray(X[:, active_features], np.float64)
        background = np.ascontiguousarray(background[:, active_features], np.float64)
        indptr, indices, data = self.basis
        kernel = self.function.kernel

        def integrate(rows: Array, node_count: int) -> Array:
            sums = np.zeros((len(rows), len(active_groups)))
            tile_work = sums.size * len(background) * node_count * _TILE_WIDTH
            block_size = _TILE_WIDTH * (1 + int(_MAX_WORK_PER_CALL / tile_work))
            for block in iter_slices(len(indptr) - 1, block_size):
                accumulate_shap_values(
                    rows,
                    background,
                    column_groups,
                    (indptr[block.start : block.stop + 1], indices, data),
                    self.function.flat_dual_coef[block],
                    feature_columns,
                    feature_groups,
                    float(kernel.gamma),
                    kernel.power,
                    get_gauss_legendre_rule(node_count),
                    _TILE_WIDTH,
                    sums,
                )
            return sums / len(background)

        pending = np.arange(len(X))
        node_count = NODES_PER_PASS
        while len(pending):
            estimates = integrate(X[pending], node_count)
            values[pending[:, None], active_groups] = estimates
            is_rule_exact = 2 * node_count >= len(active_groups)
            if is_rule_exact or node_count >= _MAX_NODES:
                break
            residuals = np.abs(estimates.sum(axis=1) - expected_sums[pending])
            pending = pending[residuals > _RTOL * np.abs(estimates).max(axis=1) + _ATOL]
            node_count *= 2
        return values


def _invert_indices(indices: Array, size: int) -> Array:
    """Return the position in `indices` of each of `range(size)`, or -1 if it is absent."""
    inverse = np.full(size, -1, np.int32)
    inverse[indices] = np.arange(len(indices))
    return inverse


def load_compiled_code() -> None:
    """Explain a minimal function, so that later calls do not wait for the JIT compiler."""
    X = np.eye(2)
    function = KernelExpansion(Kernel("rbf"), X, sparse.csr_array(np.ones((2, 1))), np.zeros(1))
    ExactShapExplainer(function, X, np.arange(2)).compute_values(X, np.zeros(2))

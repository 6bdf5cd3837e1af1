"""`KernelExpansion.decision_function` as nodes of an ONNX graph."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from pipeline.kernels.feature_matrix import get_entry_rows
from pipeline.kernels.kernel import Kernel
from pipeline.preprocessing.onnx_features import GraphFeatures
from pipeline.svm.kernel_expansion import KernelExpansion
from pipeline.svm.monotone import mask_features
from pipeline.utils.arrays import Array, compute_squared_norms, to_dense
from pipeline.utils.onnx_graph import Tensor


def compute_decision_values(features: GraphFeatures, expansion: KernelExpansion) -> Tensor:
    """Return the decision values, of shape (N, functions)."""
    if additive := expansion.additive:
        assert features.dense
        columns = features.dense.take_columns(additive.feature_indices)
        offsets = columns.interpolate(additive.knots, additive.knot_values).sum(
            axis=1, keepdims=True
        )
        mask = mask_features(np.ones((1, features.dense_count)), additive.feature_indices)
        features = replace(features, dense=features.dense * mask)
        return compute_decision_values(features, replace(expansion, additive=None)) + offsets
    if expansion.kernel.is_linear:
        return features.multiply(expansion.coef) + expansion.intercepts
    if not expansion.dual_coef.nnz:
        shape = features.dense_count + len(features.one_hot_values), len(expansion.intercepts)
        return features.multiply(np.zeros(shape)) + expansion.intercepts
    kernel, basis = expansion.kernel, expansion.basis_vectors.astype(float)
    matrices: dict[Tensor, type] = {}
    terms = []
    if features.dense:
        matrices[features.dense] = float
        terms.append(partial(_sum_dense_terms, kernel, to_dense(basis[:, : features.dense_count])))
    if features.codes:
        matrices[features.codes] = int
        one_hot = sparse.csr_array(basis[:, features.dense_count :])
        terms.append(partial(_sum_one_hot_terms, kernel, one_hot, features.one_hot_values))

    def evaluate_row(*rows: Tensor) -> Tensor:
        first, *others = (term(row) for term, row in zip(terms, rows, strict=True))
        sums, dual_coef = first.apply("Sum", *others), expansion.dual_coef.toarray()
        if not expansion.is_log_scale:
            return _apply_kernel(kernel, sums) @ dual_coef + expansion.intercepts
        nearest = sums.apply("ReduceMin")  # Factoring it out prevents underflow.
        relative = _apply_kernel(kernel, sums - nearest) @ (dual_coef / dual_coef.sum(axis=0))
        return nearest * float(kernel.gamma) - relative.apply("Log")

    return next(iter(matrices)).graph.map_rows(evaluate_row, matrices)


def _apply_kernel(kernel: Kernel, sums: Tensor) -> Tensor:
    """Convert distances or inner products to kernel values."""
    if kernel.is_product:
        return (sums * -float(kernel.gamma)).apply("Exp")
    return (sums * float(kernel.gamma) + float(kernel.coef0)).apply("Pow", float(kernel.degree))


def _sum_dense_terms(kernel: Kernel, basis: Array, row: Tensor) -> Tensor:
    """Return the row's distance from, or inner product with, each basis vector."""
    if not kernel.is_product:
        return row @ basis.T
    origin = basis.mean(axis=0)  # Centering prevents catastrophic cancellation.
    row, basis = row - origin, basis - origin
    if kernel.power == 2:
        return row @ (-2 * basis.T) + (row * row).sum(axis=0) + compute_squared_norms(basis)
    # |x - s| = 2 max(x, s) - x - s, which takes one pass over the differences fewer.
    maxima = row.apply("Unsqueeze", [1]).apply("Max", basis.T).sum(axis=0)
    return maxima * 2.0 - row.sum(axis=0) - basis.sum(axis=1)


def _sum_one_hot_terms(
    kernel: Kernel, basis: sparse.csr_array, values: Array, codes: Tensor
) -> Tensor:
    """Like `_sum_dense_terms`, visiting only the stored entries of the basis vectors."""
    shared_terms = values[basis.indices] * basis.data
    if kernel.is_product:  # What a shared feature takes off the sum of the two rows' norms.
        distance, row_values = kernel.compute_feature_distances, values[basis.indices]
        shared_terms = (
            distance(row_values - basis.data) - distance(row_values) - distance(basis.data)
        )
    # The entries as dense arrays of shape (most entries of a basis vector, basis vectors).
    entry_rows = get_entry_rows(basis)
    positions = np.arange(basis.nnz) - basis.indptr[entry_rows], entry_rows
    shape = max(1, np.diff(basis.indptr).max()), basis.shape[0]
    features, terms = np.zeros(shape, np.int32), np.zeros(shape)
    features[positions], terms[positions] = basis.indices, shared_terms

    graph = codes.graph
    ones = codes.cast(float) * 0.0 + 1.0
    has_feature = graph.add_node("ScatterElements", np.zeros(len(values) + 1), codes, ones)
    sums = (has_feature.apply("Gather", features) * terms).sum(axis=0)
    if not kernel.is_product:
        return sums
    row_norm = codes.look_up(np.append(kernel.compute_feature_distances(values), 0)).sum(axis=0)
    return sums + row_norm + kernel.compute_norms(basis).astype(float)

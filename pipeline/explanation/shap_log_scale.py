"""SHAP values of an anomaly score, which is the logarithm of a sum of product kernels.

The logarithm prevents a closed form, but the kernels' exponents are sums over the feature groups,
so the scores of many coalitions take one matrix product.
"""

import math
from functools import cache

import numpy as np

from pipeline.kernels.kernel import PairwiseKernel
from pipeline.svm.kernel_expansion import KernelExpansion
from pipeline.utils.arrays import Array, Matrix, to_dense

MAX_ENUMERATED_GROUPS = 7  # Up to here, all coalitions cost no more than 10 permutations.
_MIN_EXPONENT = -80.0  # Relative to the largest. A lower one would be slow, and add nothing.


class LogScaleShapExplainer:
    """Enumerates all coalitions of a few groups, or samples seeded antithetic permutations."""

    def __init__(self, function: KernelExpansion, background: Matrix, group_indices: Array) -> None:
        self.function = function
        self.background = background
        self.group_indices = group_indices
        self.group_count = int(group_indices.max()) + 1
        kernel = PairwiseKernel(function.kernel, function.basis_vectors)
        self.exponents = kernel.compute_log_kernel(kernel.points.partition_like(background))
        basis = function.basis_vectors.T.astype(np.float64)
        self.basis = np.ascontiguousarray(basis) if isinstance(basis, np.ndarray) else basis.tocsr()

    def compute_values(self, X: Matrix, expected_sums: Array) -> Array:
        """Return SHAP values of shape (rows, groups). They are additive without `expected_sums`."""
        X = to_dense(X)
        values = np.zeros((len(X), self.group_count))
        rng = np.random.default_rng(0)
        for start, exponents in zip(to_dense(self.background), self.exponents, strict=True):
            ranks = rng.permutation(self.group_count)
            for index, row in enumerate(X):
                groups, steps = self._compute_steps(start, row, ranks)
                values[index, groups] += self._compute_contributions(exponents, steps)
        return values / len(self.exponents)

    def _compute_steps(self, start: Array, row: Array, ranks: Array) -> tuple[Array, Array]:
        """Return the groups that differ, ordered by `ranks`, and how each changes the exponents."""
        features = np.flatnonzero(row != start)
        features = features[np.argsort(ranks[self.group_indices[features]], kind="stable")]
        groups = self.group_indices[features]
        firsts = np.flatnonzero(np.diff(groups, prepend=-1))
        kernel, basis = self.function.kernel, to_dense(self.basis[features])
        before, after = (
            kernel.compute_feature_distances(basis - x[features, None]) for x in (start, row)
        )
        return groups[firsts], kernel.gamma * np.add.reduceat(before - after, firsts)

    def _compute_contributions(self, exponents: Array, steps: Array) -> Array:
        if self.group_count <= MAX_ENUMERATED_GROUPS:
            coalitions, weights = _get_shapley_weights(len(steps))
            return weights @ self._compute_scores(exponents + coalitions @ steps)
        forward, backward = (
            np.diff(self._compute_scores(np.vstack([exponents, ordered]).cumsum(axis=0)))
            for ordered in (steps, steps[::-1])
        )
        return (forward + backward[::-1]) / 2

    def _compute_scores(self, exponents: Array) -> Array:
        """Return the score, up to a constant, of each row of `exponents`, which is overwritten."""
        maxima = exponents.max(axis=1)
        exponents -= maxima[:, None]
        np.exp(np.maximum(exponents, _MIN_EXPONENT, out=exponents), out=exponents)
        return -maxima - np.log(exponents @ self.function.flat_dual_coef)


@cache
def _get_shapley_weights(count: int) -> tuple[Array, Array]:
    """Return all coalitions, of shape (2**count, count), and their weights in each SHAP value."""
    coalitions = (np.arange(2**count)[:, None] >> np.arange(count)) & 1
    by_size = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)])
    other_counts = coalitions.sum(axis=1) - coalitions.T
    return coalitions.astype(float), (2 * coalitions.T - 1) * by_size[other_counts]

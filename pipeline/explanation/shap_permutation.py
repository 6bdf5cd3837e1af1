"""SHAP values by permutation sampling, for a kernel that is not a product over the columns."""

import numpy as np
from scipy import sparse

from pipeline.preprocessing.pca import PCAProjection
from pipeline.svm.kernel_expansion import KernelExpansion
from pipeline.utils.arrays import Array, Matrix, to_dense

_SMALL_MODEL_SIZE = 10_000  # Features x basis vectors below which more permutations are cheap.
_SMALL_MODEL_PERMUTATIONS = 4  # Per background row.


class PermutationShapExplainer:
    """Moves from each background row to the explained row, in seeded antithetic permutations.

    The path lies in a linear projection of the features: the principal components if there is a
    `pca`, or else the inner products with the basis vectors. A step thus costs only the features
    of one group.
    """

    def __init__(
        self,
        function: KernelExpansion,
        background: Matrix,
        group_indices: Array,
        pca: PCAProjection | None,
    ) -> None:
        self.function = function
        self.background = to_dense(background).astype(np.float64)
        self.group_indices = group_indices
        self.group_count = int(group_indices.max()) + 1
        self.pca = pca
        basis = pca.components.T if pca else function.basis_vectors.T
        self.basis = np.ascontiguousarray(basis) if isinstance(basis, np.ndarray) else basis.tocsr()

    def compute_values(self, X: Matrix, expected_sums: Array) -> Array:
        """Return SHAP values of shape (rows, groups). They are additive without `expected_sums`."""
        X = to_dense(X)
        is_small = X.shape[1] * self.function.basis_vectors.shape[0] < _SMALL_MODEL_SIZE
        starts = np.repeat(self.background, _SMALL_MODEL_PERMUTATIONS if is_small else 1, axis=0)
        values = np.zeros((len(X), self.group_count))
        rng = np.random.default_rng(0)
        for start in starts:
            ranks = rng.permutation(self.group_count)
            origin = start @ self.basis
            for index, row in enumerate(X):
                groups, steps = self._compute_steps(row - start, ranks)
                values[index, groups] += self._compute_contributions(origin, steps)
                values[index, groups[::-1]] += self._compute_contributions(origin, steps[::-1])
        return values / (2 * len(starts))

    def _compute_steps(self, difference: Array, ranks: Array) -> tuple[Array, Array]:
        """Return the groups that differ, ordered by `ranks`, and the projected step of each."""
        changed = np.flatnonzero(difference)
        groups = self.group_indices[changed]
        _, first, step_indices = np.unique(ranks[groups], return_index=True, return_inverse=True)
        shape = (len(first), len(difference))
        steps = sparse.csr_array((difference[changed], (step_indices, changed)), shape)
        return groups[first], to_dense(steps @ self.basis)

    def _compute_contributions(self, origin: Array, steps: Array) -> Array:
        """Return the marginal contribution of each step to the decision value."""
        function = self.function
        path = np.vstack([origin, steps]).cumsum(axis=0)
        if self.pca:
            scores = function.decision_function(path - self.pca.components @ self.pca.mean)[:, 0]
        else:
            scores = function.kernel.transform_inner_products(path) @ function.flat_dual_coef
        return np.diff(scores)

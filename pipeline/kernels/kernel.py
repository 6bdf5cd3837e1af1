"""Kernel functions, and their float64 evaluation with NumPy and SciPy, without numba."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
lazy from scipy.spatial.distance import cdist  # Slow to import, and only needed here.

from pipeline.kernels.feature_matrix import (
    HybridMatrix,
    center_rows,
    estimate_center,
    get_entry_rows,
)
from pipeline.utils.arrays import Array, Matrix, compute_squared_norms

_DUPLICATE_TOLERANCE = 1e-9  # Distances below this fraction of the norms are rounding error.
_MAX_TILED_FEATURES = 64  # Up to here, compiled loops are as fast as a matrix product.


@dataclass(frozen=True)
class _KernelFamily:
    display_name: str
    power: int = 0  # In exp(-gamma * sum(|x_j - s_j|^power)); 0 for an inner-product kernel.
    has_gamma: bool = True
    has_degree: bool = False


_FAMILIES = {
    "rbf": _KernelFamily("RBF", power=2),
    "laplace": _KernelFamily("Laplace", power=1),
    "linear": _KernelFamily("linear", has_gamma=False),
    "poly": _KernelFamily("polynomial", has_degree=True),
}
KERNEL_NAMES = tuple(_FAMILIES)


@dataclass(frozen=True)
class Kernel:
    """One of `KERNEL_NAMES`, with the parameters that scikit-learn gives it."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def display_name(self) -> str:
        """The kernel's name in reports and messages."""
        return _FAMILIES[self.name].display_name

    @property
    def has_gamma(self) -> bool:
        return _FAMILIES[self.name].has_gamma

    @property
    def has_degree(self) -> bool:
        return _FAMILIES[self.name].has_degree

    @property
    def is_linear(self) -> bool:
        """Whether a model reduces to one weight per feature."""
        return not self.has_gamma

    @property
    def is_product(self) -> bool:
        """Whether the kernel factorizes over the features into exp(-gamma * |x_j - s_j|^power)."""
        return self.power > 0

    @property
    def power(self) -> int:
        """The exponent of a product kernel's feature distances, 1 or 2; 0 for other kernels."""
        return _FAMILIES[self.name].power

    def supports_tiling(self, X: HybridMatrix) -> bool:
        """Return whether compiled loops are faster than a matrix product on `X`."""
        is_narrow = X.dense_block.shape[1] <= _MAX_TILED_FEATURES
        return is_narrow or self.power == 1 or X.sparse_block is not None

    def compute_feature_distances(self, differences: Array) -> Array:
        """Return |differences|^power: each feature's term in a product kernel's distance."""
        return np.abs(differences) if self.power == 1 else np.square(differences)

    def compute_norms(self, X: Matrix) -> Array:
        """Return each row's distance from the origin, sum(|x_j|^power)."""
        if isinstance(X, np.ndarray):
            return self.compute_feature_distances(X).sum(axis=1)
        return np.bincount(get_entry_rows(X), self.compute_feature_distances(X.data), X.shape[0])

    def transform_inner_products(self, products: Array) -> Array:
        """Convert inner products to values of the linear or polynomial kernel, in place."""
        if self.has_degree:
            base = products * self.gamma + self.coef0
            products[...] = base
            for _ in range(self.degree - 1):
                products *= base
        return products

    def compute_diagonal(self, X: HybridMatrix) -> Array:
        """Return the diagonal of the kernel matrix of `X`."""
        if self.is_product:
            return np.ones(len(X), X.dense_block.dtype)
        products = compute_squared_norms(X.dense_block)
        if X.sparse_block is not None:
            products += compute_squared_norms(X.sparse_block)
        return self.transform_inner_products(products)


class PairwiseKernel:
    """Computes kernel matrices whose columns are the fixed samples `X`."""

    def __init__(self, kernel: Kernel, X: Matrix | HybridMatrix) -> None:
        self.kernel = kernel
        self.points = X if isinstance(X, HybridMatrix) else HybridMatrix.from_matrix(X, np.float64)
        if self.points.sparse_block is not None:
            self._inverted_index = self.points.sparse_block.T.tocsr()
            self._sparse_norms = kernel.compute_norms(self.points.sparse_block)
        if kernel.power == 2:
            # Centering prevents catastrophic cancellation of the squared norms.
            self._origin = self.points.dense_block.mean(axis=0)
            centered = self.points.dense_block - self._origin
            # With two extra coordinates, one matrix product gives the entire exponent.
            norms = compute_squared_norms(centered)
            augmented = np.column_stack([2 * centered, -norms, -np.ones(len(centered))])
            self._augmented = kernel.gamma * augmented.T

    def __call__(self, rows: Matrix | HybridMatrix) -> Array:
        """Return the kernel matrix, of shape (rows, fixed samples)."""
        rows = rows if isinstance(rows, HybridMatrix) else self.points.partition_like(rows)
        if self.kernel.is_product:
            exponents = self.compute_log_kernel(rows)
            return np.exp(exponents, out=exponents)
        products = rows.dense_block @ self.points.dense_block.T
        if rows.sparse_block is not None:
            products += (rows.sparse_block @ self._inverted_index).toarray()
        return self.kernel.transform_inner_products(products)

    def compute_log_kernel(self, rows: HybridMatrix) -> Array:
        """Return the logarithm of a product kernel's matrix: -gamma times the distances."""
        if self.kernel.power == 2:
            augmented = np.ones((len(rows), len(self._augmented)))
            centered = np.subtract(rows.dense_block, self._origin, out=augmented[:, :-2])
            augmented[:, -1] = compute_squared_norms(centered)
            exponents = augmented @ self._augmented
        else:
            exponents = cdist(rows.dense_block, self.points.dense_block, "cityblock")
            exponents *= -self.kernel.gamma
        if rows.sparse_block is not None:
            norm_sums = self.kernel.compute_norms(rows.sparse_block)[:, None] + self._sparse_norms
            exponents -= self.kernel.gamma * (norm_sums - self._compute_overlaps(rows.sparse_block))
        return exponents

    def _compute_overlaps(self, sparse_rows: sparse.csr_array) -> Array:
        """Return |x| + |s| - distance(x, s), to which only shared nonzero features contribute."""
        if self.kernel.power == 2:
            return 2 * (sparse_rows @ self._inverted_index).toarray()
        matches = self._inverted_index[sparse_rows.indices]  # (stored entries, fixed samples)
        entry = get_entry_rows(matches)
        values = sparse_rows.data[entry]
        overlaps = np.abs(values) + np.abs(matches.data) - np.abs(values - matches.data)
        pairs = (get_entry_rows(sparse_rows)[entry], matches.indices)
        shape = sparse_rows.shape[0], len(self.points)
        return sparse.coo_array((overlaps, pairs), shape).toarray()


def compute_median_gamma(X: Matrix, kernel_name: str = "rbf") -> float:
    """Return gamma by the median heuristic, from a few hundred rows, ignoring duplicate pairs.

    That is 1 / median(L1 distance) for `laplace`, and 1 / (2 median(squared distance)) otherwise.
    """
    kernel = Kernel(kernel_name) if Kernel(kernel_name).is_product else Kernel("rbf")
    X = center_rows(X, estimate_center(X), np.float64)
    columns = PairwiseKernel(kernel, X)
    distances = -columns.compute_log_kernel(columns.points)
    norms = kernel.compute_norms(X)
    min_distances = _DUPLICATE_TOLERANCE * (norms + norms[:, None] + np.median(norms))
    distances = distances[distances > min_distances]
    return float(1 / (kernel.power * np.median(distances))) if len(distances) else 1.0


def compute_scale_gamma(X: Matrix, sample_weight: Array | None = None) -> float:
    """Return scikit-learn's `gamma="scale"`: 1 / (feature count * X.var()).

    `sample_weight` acts as a frequency weight.
    """
    feature_count = X.shape[1]
    X = X.astype(np.float64, copy=False)
    mean = np.average(X.sum(axis=1), weights=sample_weight) / feature_count
    if isinstance(X, np.ndarray):
        squares = compute_squared_norms(X - mean)
    else:
        stored = np.bincount(get_entry_rows(X), (X.data - mean) ** 2, X.shape[0])
        squares = stored + (feature_count - np.diff(X.indptr)) * mean**2
    total_variance = np.average(squares, weights=sample_weight)
    return float(1 / total_variance if total_variance > 0 else 1 / feature_count)

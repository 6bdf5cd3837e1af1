"""Nystroem features: explicit features whose inner products approximate a kernel."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from pipeline.kernels.blocks import compute_kernel_block, estimate_entry_work, make_block_kernel
from pipeline.kernels.feature_matrix import HybridMatrix
from pipeline.kernels.kernel import Kernel, PairwiseKernel
from pipeline.svm.options import OperationCounter
from pipeline.utils.arrays import Array, Matrix, iter_slices
from pipeline.utils.parallel import parallel_map

LANDMARK_COUNT = 1000
_MIN_RELATIVE_EIGENVALUE = 1e-7  # Smaller components would contain only float32 rounding error.
_BLOCK_ROWS = 1024
# Operation counts, in units of roughly a nanosecond: per multiplication, and per landmarks^3.
_PRODUCT_WORK = 0.03
_EIGEN_WORK = 0.2


@dataclass(frozen=True)
class Nystroem:
    """A row's features are its kernel values with the landmarks, times `whitening`."""

    kernel: Kernel
    landmarks: Array  # Their indices among the training rows.
    whitening: Array  # (landmarks, features)

    @classmethod
    def fit(cls, kernel: Kernel, X: Matrix, strata: Array, count: int = LANDMARK_COUNT) -> Nystroem:
        """Sample `count` landmarks from `X`, and compute the whitening of their kernel matrix."""
        # A stratum gets landmarks by the square root of its size, so that rare ones have some.
        scales = np.sqrt(np.bincount(strata)[strata])
        keys = np.random.default_rng(0).exponential(size=len(strata)) * scales
        landmarks = np.sort(np.argsort(keys)[:count])
        X_landmarks = X[landmarks]
        matrix = PairwiseKernel(kernel, X_landmarks)(X_landmarks)
        eigenvalues, eigenvectors = linalg.eigh(matrix, driver="evd")
        is_kept = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
        return cls(kernel, landmarks, eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept]))

    def transform(self, X: HybridMatrix, counter: OperationCounter) -> Array:
        """Return the float32 features, (rows, features), of the `X` that was passed to `fit`."""
        columns = make_block_kernel(self.kernel, X[self.landmarks])
        whitening = self.whitening.astype(np.float32)
        landmark_count, feature_count = whitening.shape
        features = np.empty((len(X), feature_count), np.float32)

        def fill(batch: slice) -> None:
            block = compute_kernel_block(columns, landmark_count, X[batch])
            np.matmul(block, whitening, out=features[batch])

        parallel_map(fill, list(iter_slices(len(X), _BLOCK_ROWS)), counter.options.thread_count)
        entry_work = estimate_entry_work(X, self.kernel) + _PRODUCT_WORK * feature_count
        row_work = landmark_count * entry_work
        counter.add(len(features) * row_work + _EIGEN_WORK * landmark_count**3)
        return features

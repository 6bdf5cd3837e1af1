"""Principal component analysis, stored as plain arrays."""

from dataclasses import dataclass

import numpy as np
lazy from sklearn.decomposition import PCA  # Prediction does not need scikit-learn.

from pipeline.utils.arrays import Array, Matrix

_MAX_COMPONENTS = 1000  # Applies when a fraction of the variance is requested.


@dataclass(frozen=True)
class PCAProjection:
    """A fitted projection onto the top principal components."""

    mean: Array
    components: Array  # (components, features)

    @classmethod
    def fit(cls, X: Matrix, n_components: float) -> PCAProjection:
        """Fit `n_components` components or, if it is below 1, that fraction of the variance."""
        is_fraction = n_components < 1
        max_rank = max(1, min(X.shape) - 1)
        count = int(min(_MAX_COMPONENTS if is_fraction else n_components, max_rank))
        pca = PCA(count, random_state=0).fit(X)
        if is_fraction:
            count = int(np.searchsorted(pca.explained_variance_ratio_.cumsum(), n_components)) + 1
        return cls(pca.mean_, pca.components_[:count].copy())

    def transform(self, X: Matrix) -> Array:
        """Project `X` without centering it first, which would densify a sparse matrix."""
        return X @ self.components.T - self.components @ self.mean

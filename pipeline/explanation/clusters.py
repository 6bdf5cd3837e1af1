"""K-means clustering of the support vectors by their SHAP values."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import bdtr
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import euclidean_distances, silhouette_score

from pipeline.utils.arrays import Array, get_evenly_spaced_indices

_MAX_CLUSTERS = 8  # As many as a reader will go through.
_MIN_MEAN_CLUSTER_SIZE = 6  # A smaller cluster cannot support a rule.
_MIN_CLUSTER_SIZE = 4  # Fewer rows are outliers.
_MAX_FEATURES = 500  # Those of the highest variance. The others would only slow the PCA.
_MAX_COMPONENTS = 20  # In more dimensions, k-means distances are mostly noise.
_KMEANS_RESTARTS = 4
_MAX_SILHOUETTE_ROWS = 2000  # The silhouette takes quadratic time.
_SILHOUETTE_RTOL = 0.05  # A silhouette within this fraction of the best counts as equal.
_NULL_SAMPLE_COUNT = 5  # Uniform reference samples, which have no clusters.
_MIN_SILHOUETTE_GAIN = 0.05  # Over the best silhouette of those samples.
_DIP_SIGNIFICANCE = 0.02  # The probability that a monotone density appears to have a dip.
_DISTINCT_DECIMALS = 9  # Rows that agree to these decimals are duplicates.


@dataclass(frozen=True)
class Clusters:
    """A clustering of SHAP values."""

    labels: Array  # Each row's cluster, numbered by descending size.
    coordinates: Array  # The principal components of the values.
    silhouette: float | None
    silhouette_threshold: float | None = None  # What a partition of unclustered data can reach.
    has_density_dip: bool = False

    @property
    def is_significant(self) -> bool:
        """Whether the clusters are better separated than a partition of unimodal data."""
        if self.silhouette is None or self.silhouette_threshold is None:
            return False
        return self.silhouette > self.silhouette_threshold and self.has_density_dip

    @property
    def count(self) -> int:
        return int(self.labels.max()) + 1

    def find_medoid(self, cluster: int) -> int:
        """Return the index of the row that is nearest to the centroid of `cluster`."""
        members = np.flatnonzero(self.labels == cluster)
        deviations = self.coordinates[members] - self.coordinates[members].mean(axis=0)
        return int(members[np.linalg.norm(deviations, axis=1).argmin()])


def cluster_shap_values(values: Array, seed: int) -> Clusters:
    """Cluster the rows of `values`, using the largest k whose silhouette is nearly the best."""
    values = values[:, np.argsort(-values.std(axis=0), kind="stable")[:_MAX_FEATURES]]
    X = pad_to_two_dimensions(fit_pca(values, _MAX_COMPONENTS).transform(values))
    distinct_count = len(np.unique(X.round(_DISTINCT_DECIMALS), axis=0))
    max_k = min(_MAX_CLUSTERS, max(2, len(X) // _MIN_MEAN_CLUSTER_SIZE), distinct_count, len(X) - 1)
    if max_k < 2:
        return Clusters(np.zeros(len(X), int), X, None)
    candidates = [_run_kmeans(X, k, seed) for k in range(2, max_k + 1)]
    without_outliers = [
        labels for labels in candidates if np.bincount(labels).min() >= _MIN_CLUSTER_SIZE
    ]
    candidates = without_outliers or candidates
    silhouettes = np.array([_compute_silhouette(X, labels) for labels in candidates])
    threshold = silhouettes.max() - _SILHOUETTE_RTOL * abs(silhouettes.max())
    best = np.flatnonzero(silhouettes >= threshold)[-1]
    by_size = np.argsort(-np.bincount(candidates[best]), kind="stable")
    labels = np.argsort(by_size)[candidates[best]]
    null_threshold = _compute_null_silhouette(X, len(by_size), seed) + _MIN_SILHOUETTE_GAIN
    return Clusters(
        labels, X, float(silhouettes[best]), null_threshold, _has_density_dip(X, labels)
    )


def fit_pca(X: Array, max_components: int) -> PCA:
    """Fit a PCA with `max_components` components, or as many as the shape of `X` allows."""
    with np.errstate(invalid="ignore"):  # Identical rows have no explained variance ratio.
        return PCA(min(max_components, *X.shape), svd_solver="full").fit(X)


def pad_to_two_dimensions(X: Array) -> Array:
    """Append zero columns until `X` has at least two."""
    return np.pad(X, [(0, 0), (0, max(0, 2 - X.shape[1]))])


def _run_kmeans(X: Array, k: int, seed: int) -> Array:
    return KMeans(k, n_init=_KMEANS_RESTARTS, random_state=seed).fit_predict(X)


def _compute_silhouette(X: Array, labels: Array) -> float:
    indices = get_evenly_spaced_indices(len(X), _MAX_SILHOUETTE_ROWS)
    return float(silhouette_score(X[indices], labels[indices]))


def _compute_null_silhouette(X: Array, k: int, seed: int) -> float:
    """Return the best silhouette of k-means on uniform samples with the proportions of `X`.

    K-means partitions any data, and reaches a silhouette above 0.6 on an elongated sample.
    """
    samples = np.random.default_rng(seed).random((_NULL_SAMPLE_COUNT, *X.shape)) * X.std(axis=0)
    return max(_compute_silhouette(sample, _run_kmeans(sample, k, seed)) for sample in samples)


def _has_density_dip(X: Array, labels: Array) -> bool:
    """Return whether the density has a local minimum between two neighboring clusters.

    A heavy tail also has a high silhouette, but its density only decreases.
    """
    centroids = np.array([X[labels == label].mean(axis=0) for label in np.unique(labels)])
    edges = minimum_spanning_tree(euclidean_distances(centroids))
    for first, second in zip(*edges.nonzero(), strict=True):
        axis = centroids[second] - centroids[first]
        projected = (X[np.isin(labels, [first, second])] - centroids[first]) @ axis / (axis @ axis)
        left, middle, right = np.histogram(projected, bins=3, range=(-0.25, 1.25))[0]
        if bdtr(middle, middle + min(left, right), 0.5) < _DIP_SIGNIFICANCE:
            return True
    return False

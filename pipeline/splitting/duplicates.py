"""Detection of duplicate rows and of near-duplicates, such as repeated measurements.

A near-duplicate has a few very close neighbors, followed by a jump in distance. Near-duplicates
bias a metric if the nearest neighbor predicts the label better than the first neighbor after the
jump, which is the best that a new row would have.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
lazy from sklearn.neighbors import NearestNeighbors

from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import FeatureTable, Schema
from pipeline.splitting.pair_statistics import MIN_Z_SCORE, compute_chance_agreement, iter_columns
from pipeline.utils.arrays import Array, get_evenly_spaced_indices, hash_rows, iter_slices, to_dense

# Exact duplicates.
_HASH_MULTIPLIER = np.uint64(1_000_003)  # A prime, so that the hash depends on the column order.
_MIN_EXCESS_RATIO = 3  # Of the equal pairs that independent columns would produce.
_DUPLICATE_SAMPLE_ROWS = 5000
_MIN_UNIQUE_FRACTION = 0.9  # Values per distinct row. Such a column repeats only with whole rows.
# Fewer distinct rows may be all the combinations of a few discrete columns, so they count as
# duplicated only if they differ in several continuous columns.
_MIN_DISTINCT_ROWS = 30
_MIN_DISTINCT_CONTINUOUS_ROWS = 8

# Near-duplicates. Only continuous columns count: discrete ones make distances jump anyway.
_MIN_DISTINCT_VALUES = 10
_MAX_MODE_FRACTION = 0.5
_MIN_COLUMNS = 2
_MAX_COLUMNS = 50
_MAX_SCREENED_COLUMNS = 500
_SCALE_SAMPLE_ROWS = 1000
_BLOCK_ROWS = 2000  # Fits in the CPU cache.
_CLIP_STDS = 4  # Keeps an outlier from compressing the distances between the other rows.

_QUERY_COUNT_RANGE = (100, 600)  # Rows whose neighbors are examined.
_MAX_DISTANCE_COUNT = 1e8  # Limits the queries to about half a second.
_NEIGHBOR_COUNT = 200  # The size of the largest detectable cluster.
_MIN_CLUSTERS_PER_CLASS = 3  # A larger cluster is the class itself.
_MIN_CLUSTERS = 30  # For a numeric target. Fewer are the levels of a designed experiment's factor.
# A jump is this ratio of successive distances or, since distances concentrate in many dimensions,
# this ratio of volumes.
_MIN_DISTANCE_RATIO = 1.4
_MIN_VOLUME_RATIO = 10
_MIN_DISTANCE = 1e-4  # In standard deviations. Smaller distances are float32 rounding error.
# Of the nearest neighbor's balanced accuracy. Real tables without near-duplicates reach 0.05.
_MIN_OPTIMISTIC_BIAS = 0.08

_EDGES_PER_ROW = 6  # Larger clusters are connected transitively.
_MAX_BRUTE_FORCE_ROWS = 15_000  # A larger table is partitioned by random projection trees.
_MAX_LEAF_ROWS = 500
_TREE_COUNT = 6
_MAX_CLUSTER_FRACTION = 0.05  # A larger cluster results from chaining, so its radius is reduced.
_RADIUS_FACTORS = 0.9 ** np.arange(25)


def hash_feature_rows(table: FeatureTable) -> Array:
    """Return a 64-bit hash of each row."""
    hashes = hash_rows(table.numeric)
    for column in table.categorical.values():
        value_hashes = pd.util.hash_array(np.array(column.values, object))
        hashes = hashes * _HASH_MULTIPLIER + column.broadcast(value_hashes, np.uint64(0))
    return hashes


def has_duplicates(hashes: Array, table: FeatureTable, schema: Schema, policy: str) -> bool:
    """Return whether rows repeat more often than by chance. `policy` is `split.copies`."""
    distinct_count = len(np.unique(hashes))
    if distinct_count == len(table) or policy == "apart":
        return False
    if policy == "together":
        return True
    sample = table.take(get_evenly_spaced_indices(len(table), _DUPLICATE_SAMPLE_ROWS))
    chance_agreement = 1.0
    continuous_count = 0
    for name, values in iter_columns(sample, schema):
        if len(np.unique(values)) < _MIN_UNIQUE_FRACTION * min(distinct_count, len(values)):
            chance_agreement *= compute_chance_agreement(values)
        else:
            chance_agreement = 0
            continuous_count += name not in table.categorical
    if distinct_count < _MIN_DISTINCT_ROWS:
        return distinct_count >= _MIN_DISTINCT_CONTINUOUS_ROWS and continuous_count > 1
    return compute_chance_agreement(hashes) > _MIN_EXCESS_RATIO * chance_agreement


def find_rows_in_training(
    test: FeatureTable, train: FeatureTable, schema: Schema, policy: str
) -> Array | None:
    """Return a mask of the test rows that duplicate training rows, or None if none does."""
    is_in_training = np.isin(hash_feature_rows(test), hash_feature_rows(train))
    if not is_in_training.any():
        return None
    table = train.concatenate(test)
    is_beyond_chance = has_duplicates(hash_feature_rows(table), table, schema, policy)
    return is_in_training if is_beyond_chance else None


def merge_groups(groups: Array, other_groups: Array) -> Array:
    """Return group ids under which rows that share a group in either argument share one."""
    offset = groups.max() + 1
    node_count = offset + other_groups.max() + 1
    return _find_connected_components(node_count, groups, offset + other_groups)[groups]


def _find_connected_components(node_count: int, sources: Array, targets: Array) -> Array:
    graph = sparse.coo_array((np.ones(len(sources)), (sources, targets)), (node_count, node_count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def find_near_duplicates(data: LabeledData, schema: Schema, indices: Array) -> Array | None:
    """Return a cluster id for each of the rows `indices`, or None if they would bias no metric."""
    X = _standardize_continuous_columns(data.features, schema, indices)
    if X.shape[1] < _MIN_COLUMNS:
        return None
    y = data.target.strata[indices]
    if data.target.is_continuous:  # In narrow bins, any smooth target favors the nearest neighbor.
        y = 2 * y // (y.max() + 1)
    estimate = _estimate_radius_and_size(X, y, data.groups[indices])
    if estimate is None or (data.target.is_continuous and estimate[1] * _MIN_CLUSTERS > len(X)):
        return None
    return _cluster_rows(X, *estimate)


def find_near_duplicates_in_training(
    test: LabeledData, train: LabeledData, schema: Schema, train_indices: Array
) -> Array:
    """Return a mask of the test rows that are near-duplicates of the rows `train_indices`."""
    is_new = ~np.isin(hash_feature_rows(test.features), hash_feature_rows(train.features))
    indices = np.append(train_indices, len(train) + np.flatnonzero(is_new))
    combined = replace(train.concatenate(test), groups=np.arange(len(train) + len(test)))
    clusters = find_near_duplicates(combined, schema, indices)
    is_near_duplicate = np.zeros(len(test), bool)
    if clusters is not None:
        train_clusters, test_clusters = np.split(clusters, [len(train_indices)])
        is_near_duplicate[is_new] = np.isin(test_clusters, train_clusters)
    return is_near_duplicate


def _standardize_continuous_columns(table: FeatureTable, schema: Schema, indices: Array) -> Array:
    """Return the continuous columns, robustly standardized, with missing values at the median."""
    screened = get_evenly_spaced_indices(len(schema.numeric_columns), _MAX_SCREENED_COLUMNS)
    sample_indices = indices[get_evenly_spaced_indices(len(indices), _SCALE_SAMPLE_ROWS)]
    sample = to_dense(table.numeric[np.ix_(sample_indices, screened)])
    is_continuous = [
        schema.column_types[schema.numeric_columns[index]] == "numeric" and _is_continuous(values)
        for index, values in zip(screened, sample.T, strict=True)
    ]
    continuous = np.flatnonzero(is_continuous)
    selected = continuous[get_evenly_spaced_indices(len(continuous), _MAX_COLUMNS)]
    if not len(selected):
        return np.zeros((len(indices), 0))
    # For a normal distribution, these percentiles are one standard deviation from the median.
    lower, median, upper = np.nanpercentile(sample[:, selected], [16, 50, 84], axis=0)
    scale = (upper - lower) / 2
    X = np.empty((len(indices), len(selected)), np.float32)
    for batch in iter_slices(len(indices), _BLOCK_ROWS):
        scaled = (to_dense(table.numeric[indices[batch]][:, screened[selected]]) - median) / scale
        X[batch] = np.where(np.isnan(scaled), 0, scaled.clip(-_CLIP_STDS, _CLIP_STDS))
    return X


def _is_continuous(values: Array) -> bool:
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    if len(counts) < _MIN_DISTINCT_VALUES:
        return False
    return bool(counts.max() < _MAX_MODE_FRACTION * counts.sum())


def _estimate_radius_and_size(X: Array, y: Array, groups: Array) -> tuple[float, float] | None:
    """Return the median radius and size of the clusters, or None if their bias is negligible."""
    queries = _sample_query_rows(y)
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOR_COUNT, len(X)), algorithm="brute")
    distances, neighbors = search.fit(X).kneighbors(X[queries])
    # Among equal rows, the query row is not necessarily its own first neighbor.
    neighbors = np.where(neighbors == queries[:, None], neighbors[:, :1], neighbors)[:, 1:]
    distances = np.maximum(distances[:, 1:], _MIN_DISTANCE)

    ratios = distances[:, 1:] / distances[:, :-1]
    cluster_sizes = 2 + np.arange(ratios.shape[1])
    class_sizes = np.bincount(y)[y[queries]]
    ratios[cluster_sizes * _MIN_CLUSTERS_PER_CLASS > class_sizes[:, None]] = 1
    last_inside = ratios.argmax(axis=1)
    query_range = np.arange(len(queries))
    is_correct = y[neighbors] == y[queries, None]
    biases = is_correct[:, 0].astype(int) - is_correct[query_range, last_inside + 1]
    biases[ratios.max(axis=1) < min(_MIN_DISTANCE_RATIO, _MIN_VOLUME_RATIO ** (1 / X.shape[1]))] = 0
    biases[groups[neighbors[:, 0]] == groups[queries]] = 0  # No split separates these.

    null_std = np.sqrt(np.count_nonzero(biases))  # Of the sum, as in the sign test.
    if biases.mean() < _MIN_OPTIMISTIC_BIAS or biases.sum() < MIN_Z_SCORE * null_std:
        return None
    radii = np.sqrt(distances[query_range, last_inside] * distances[query_range, last_inside + 1])
    return np.median(radii[biases > 0]), np.median(cluster_sizes[last_inside][biases > 0])


def _sample_query_rows(y: Array) -> Array:
    """Sample equally many rows per class, so that an oversampled minority class is detected."""
    query_count = np.clip(_MAX_DISTANCE_COUNT / len(y), *_QUERY_COUNT_RANGE)
    classes = np.unique(y)
    per_class = int(np.ceil(query_count / len(classes)))
    rng = np.random.default_rng(0)
    return np.concatenate([rng.permutation(np.flatnonzero(y == k))[:per_class] for k in classes])


def _cluster_rows(X: Array, radius: float, median_size: float) -> Array:
    """Return single-linkage cluster ids, reducing the radius within oversized clusters."""
    edges = [_find_edges(X, leaf, radius) for leaf in _iter_leaves(X)]
    sources, targets, distances = map(np.concatenate, zip(*edges, strict=True))
    max_size = max(_MAX_CLUSTER_FRACTION * len(X), _MIN_CLUSTERS_PER_CLASS * median_size)
    is_oversized = np.zeros(len(X), bool)
    for max_distance in radius * _RADIUS_FACTORS:
        is_kept = ~is_oversized[sources] | (distances <= max_distance)
        sources, targets, distances = sources[is_kept], targets[is_kept], distances[is_kept]
        clusters = _find_connected_components(len(X), sources, targets)
        is_oversized = np.bincount(clusters)[clusters] > max_size
        if not is_oversized.any():
            break
    return clusters


def _find_edges(X: Array, indices: Array, radius: float) -> tuple[Array, Array, Array]:
    """Return the sources, targets and distances of the neighbor pairs among the rows `indices`."""
    search = NearestNeighbors(n_neighbors=min(_EDGES_PER_ROW, len(indices) - 1), algorithm="brute")
    distances, neighbors = search.fit(X[indices]).kneighbors()
    sources, ranks = np.nonzero(distances <= radius)
    return indices[sources], indices[neighbors[sources, ranks]], distances[sources, ranks]


def _iter_leaves(X: Array) -> Iterator[Array]:
    """Yield the leaves of random projection trees. Two close rows almost surely share one."""
    root = np.arange(len(X))
    if len(X) <= _MAX_BRUTE_FORCE_ROWS:
        yield root
        return
    rng = np.random.default_rng(0)
    stack = [root] * _TREE_COUNT
    while stack:
        node = stack.pop()
        if len(node) <= _MAX_LEAF_ROWS:
            yield node
            continue
        direction = rng.standard_normal(X.shape[1:], np.float32)
        projections = np.einsum("ij,j->i", X[node], direction)
        stack += np.array_split(node[np.argpartition(projections, len(node) // 2)], 2)

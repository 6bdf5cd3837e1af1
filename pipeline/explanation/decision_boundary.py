"""The decision boundary and margins in 2D: exact for two numeric columns, or else a projection."""

import numpy as np
from scipy.spatial import KDTree
from sklearn.decomposition import KernelPCA
from sklearn.linear_model import LinearRegression

from pipeline.artifacts.records.explain import DecisionBoundary
from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import FeatureTable
from pipeline.explanation.clusters import fit_pca, pad_to_two_dimensions
from pipeline.explanation.explainer import get_score_strategy
from pipeline.kernels.feature_matrix import center_rows, estimate_center
from pipeline.model.model import Model
from pipeline.splitting.stratified import subsample
from pipeline.utils.arrays import Array, Matrix, compute_squared_norms, to_dense

_MAX_ROWS = 600  # More markers would overlap.
_GRID_SIZE = 80  # Grid points per axis.
_PADDING = 0.05  # Around the rows, as a fraction of their range.
_CONSTANT_AXIS_PADDING = 0.5
_NEIGHBOR_COUNT = 15  # Rows whose margins are averaged at each grid point of a projection.
_BANDWIDTH_FACTOR = 1.01  # Times the farthest neighbor's distance, so that its weight is not zero.
_MIN_BETWEEN_CLASS_VARIANCE = 0.01  # Relative to the total variance, for a direction to be an axis.
_DECIMALS = 3


def compute_decision_boundary(
    model: Model, data: LabeledData, support_indices: Array
) -> DecisionBoundary:
    """Evaluate the margins on a 2D grid. `support_indices` indexes the training `data`."""
    schema = model.schema
    indices = subsample(data.target.strata, _MAX_ROWS, 0)
    features = data.features.take(indices)
    is_exact = list(schema.column_types.values()) == ["numeric", "numeric"]
    is_linear = model.expansion.kernel.is_linear
    decisions = model.decision_function(features)
    axis_names = ["component 1", "component 2"]
    if is_exact:
        axis_names = list(schema.column_types)
        X = to_dense(features.numeric)
        coordinates = np.where(np.isnan(X), model.preprocessor.statistics.fill_values, X)
    else:
        coordinates = project_to_plane(
            model.project(model.encode(features)), data.target.values[indices]
        )
        if is_linear and len(schema.classes) == 2:  # Along the weight vector, the plot is exact.
            coordinates[:, 0] = decisions[:, 0]
            axis_names[0] = "decision value"
    ranges = np.ptp(coordinates, axis=0)
    padding = np.where(ranges > 0, _PADDING * ranges, _CONSTANT_AXIS_PADDING)
    x, y = np.linspace(
        coordinates.min(axis=0) - padding, coordinates.max(axis=0) + padding, _GRID_SIZE
    ).T
    grid = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    if is_exact:
        margins = _compute_margins(model, model.decision_function(FeatureTable(grid, {})))
    elif is_linear:
        margins = _compute_margins(
            model, LinearRegression().fit(coordinates, decisions).predict(grid)
        )
    else:
        margins = _interpolate_margins(_compute_margins(model, decisions), coordinates, grid)
    return DecisionBoundary(
        is_exact=is_exact,
        is_linear=is_linear,
        axis_names=axis_names,
        x=x,
        y=y,
        margins=margins.reshape(-1, _GRID_SIZE, _GRID_SIZE).round(_DECIMALS),
        coordinates=coordinates,
        class_indices=data.target.values[indices],
        classes=schema.classes,
        is_support_vector=np.isin(indices, support_indices),
    )


def _compute_margins(model: Model, decisions: Array) -> Array:
    """Return each class's minimum signed decision value, of shape (classes, rows)."""
    margins = []
    for signs in get_score_strategy(model).signs.T:
        problems = np.flatnonzero(signs)
        margins.append((decisions[:, problems] * signs[problems]).min(axis=1))
    return np.array(margins)


def _interpolate_margins(margins: Array, coordinates: Array, grid: Array) -> Array:
    """Average the nearest rows' margins at each grid point, with bisquare weights."""
    scale = np.ptp(grid, axis=0)
    neighbor_count = min(_NEIGHBOR_COUNT, len(coordinates))
    distances, neighbors = KDTree(coordinates / scale).query(grid / scale, neighbor_count)
    bandwidths = _BANDWIDTH_FACTOR * distances[:, -1:] + np.finfo(float).eps
    weights = (1 - (distances / bandwidths) ** 2) ** 2
    # One class at a time: (classes, grid points, neighbors) takes 150 MB for 200 classes.
    sums = [(class_margins[neighbors] * weights).sum(axis=1) for class_margins in margins]
    return np.array(sums) / weights.sum(axis=1)


def project_to_plane(X: Matrix, y: Array) -> Array:
    """Project onto the principal axes of the class means, and then onto those of the residuals."""
    # Linear kernel PCA needs no more dimensions than there are rows, however wide or sparse X is.
    centered = center_rows(X, estimate_center(X), np.float64)
    components = pad_to_two_dimensions(KernelPCA(eigen_solver="dense").fit_transform(centered))
    class_means = np.array([components[y == label].mean(axis=0) for label in np.unique(y)])
    pca = fit_pca(class_means, 2)
    total_variance = compute_squared_norms(components).mean()
    axes = pca.components_[pca.singular_values_**2 > _MIN_BETWEEN_CLASS_VARIANCE * total_variance]
    projected = components @ axes.T
    residuals = components - projected @ axes
    return np.hstack([projected, fit_pca(residuals, 2).transform(residuals)])[:, :2]

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

from pipeline.kernels.blocks import to_row_major
from pipeline.kernels.feature_matrix import HybridMatrix
from pipeline.metric_learning import learner
from pipeline.metric_learning.binning import QuantileBins
from pipeline.metric_learning.loo_loss import BatchKernel, compute_loo_loss
from tests.preprocessing.tables import fit_on_first_half
from tests.support import make_frame

ROW_COUNT = 41
RIDGE = 0.3


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def compute_loss_by_refitting(distances, targets, ridge=RIDGE):
    """Compute the value of `compute_loo_loss` by refitting without each row."""
    kernel = np.exp(-distances) + 1
    total = 0.0
    for row in range(len(targets)):
        others = np.arange(len(targets)) != row
        system = kernel[others][:, others] + ridge * np.eye(len(targets) - 1)
        error = targets[row] - kernel[row, others] @ np.linalg.solve(system, targets[others])
        total += (error**2 * (error * targets[row] > 0)).sum() / 2
    return total


@pytest.mark.parametrize("power", [1, 2])
def test_loo_loss_and_gradients_match_explicit_refitting(rng, power):
    values = rng.normal(size=(ROW_COUNT, 3))
    indicators = np.eye(3)[rng.integers(3, size=ROW_COUNT)] * rng.uniform(0.5, 1, (ROW_COUNT, 1))
    targets = 2 * np.eye(3)[rng.integers(3, size=ROW_COUNT)] - 1
    bins = QuantileBins.fit(values)
    binned = bins.transform(values)

    def compute_loss(lengths=bins.lengths, log_weights=(0, 0, 0), ridge=RIDGE):
        knot_values = np.pad(
            np.reshape(lengths, bins.lengths.shape).cumsum(axis=1), [(0, 0), (1, 0)]
        )
        continuous = [
            np.interp(*args) for args in zip(values.T, bins.knots, knot_values, strict=True)
        ]
        X = np.column_stack([*continuous, indicators * np.exp(log_weights)])
        return compute_loss_by_refitting(cdist(X, X, "minkowski", p=power) ** power, targets, ridge)

    X = HybridMatrix(binned.interpolate(bins.lengths), sparse.csr_array(indicators, dtype="f"))
    rows = BatchKernel(to_row_major(X), power)
    result = compute_loo_loss(rows.compute_matrix(rows.rows), targets.astype("f"), RIDGE)
    length_gradient = binned.backpropagate(
        rows.backpropagate_continuous(result.distance_gradient), bins.lengths.shape[1]
    )
    assert result.value == pytest.approx(compute_loss(), rel=1e-4)
    assert length_gradient.ravel() == pytest.approx(
        approx_fprime(bins.lengths.ravel(), compute_loss), abs=0.02
    )
    weight_gradient = approx_fprime(np.zeros(3), lambda x: compute_loss(log_weights=x))
    assert rows.backpropagate_indicators(result.distance_gradient) == pytest.approx(
        weight_gradient, abs=0.02
    )
    ridge_gradient = approx_fprime([RIDGE], lambda x: compute_loss(ridge=x[0]))
    assert result.ridge_gradient == pytest.approx(ridge_gradient[0], abs=0.02)


@pytest.mark.parametrize("kernel", ["laplace", "rbf"])
def test_noise_columns_shrink(rng, kernel):
    X = rng.normal(size=(3000, 20))
    table = make_frame(X, (X[:, 0] * X[:, 1] > 0).astype(int) + (X[:, 2] > 1))
    (learned_map,) = fit_on_first_half(table, f"model.kernel={kernel}").learned_maps.values()
    lengths = np.ptp(learned_map.knot_values, axis=1)
    assert lengths[:3].min() > 3 * lengths[3:].max()
    assert (np.diff(learned_map.knot_values, axis=1) >= 0).all()


@pytest.mark.parametrize("kernel", ["laplace", "rbf"])
def test_informative_categorical_columns_get_larger_weights(rng, kernel):
    X = rng.choice(list("abcd"), size=(1200, 5))
    table = make_frame(X, (X[:, 0] == "a") ^ (X[:, 1] == "b"))
    (learned_map,) = fit_on_first_half(table, f"model.kernel={kernel}").learned_maps.values()
    column_weights = learned_map.indicator_weights.reshape(5, -1).max(axis=1)
    assert column_weights[:2].min() > 2 * column_weights[2:].max()


def test_transform_is_steepest_at_the_class_boundary(rng):
    X = rng.random((3000, 2))
    fitted = fit_on_first_half(make_frame(X, X[:, 0] > 0.7), "model.kernel=laplace")
    (learned_map,) = fitted.learned_maps.values()
    low, below, above, high = learned_map.transform_continuous(
        np.array([[0, 0.65, 0.75, 1]] * 2).T
    )[:, 0]
    assert above - below > 0.25 * (high - low)  # It was a tenth.


def test_local_batches_find_structure_that_random_batches_miss(rng, monkeypatch):
    X = rng.random((20_000, 3))
    is_bad_day = rng.random(1000) < 0.5
    table = make_frame(X, is_bad_day[(X[:, 0] * 1000).astype(int)] ^ (rng.random(len(X)) < 0.25))

    def compute_length_ratio():
        (learned_map,) = fit_on_first_half(table, "model.kernel=laplace").learned_maps.values()
        lengths = np.ptp(learned_map.knot_values, axis=1)
        return lengths[0] / lengths[1:].max()

    ratio_with_local_batches = compute_length_ratio()
    monkeypatch.setattr(learner, "_MIN_ROWS_FOR_LOCAL_BATCHES", np.inf)
    assert ratio_with_local_batches > 3 * compute_length_ratio()

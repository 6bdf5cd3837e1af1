"""The kernels and scalers that the search considers for a table."""

import numpy as np

from pipeline.config.schema import Settings
from pipeline.data.schema import Schema
from pipeline.kernels.kernel import Kernel
from pipeline.preprocessing.scaling import ColumnStatistics

SCALERS = ("standard", "minmax", "quantile", "weighted", "none")
LEARNED_SCALER = "weighted"  # The only supervised scaler.
_AUTO_KERNELS = ("rbf", "laplace", "linear")

# Columns probably share a unit if the largest standard deviation is below this multiple of the
# reference quantile of all standard deviations.
_MAX_STD_RATIO = 10
_REFERENCE_STD_QUANTILE = 0.25
_MAX_UNSCALED_STD = 1e6  # Larger values are unsafe for float32 distances.
_MIN_RANGE_RATIO = 1.5  # With more similar ranges, no scaling is equivalent to minmax.


def get_scaling_name(scaler: str, kernel: Kernel) -> str:
    """Return the key of the feature matrix. The learned scaler has one per kernel distance."""
    return f"{LEARNED_SCALER}_l{get_distance_power(kernel)}" if scaler == LEARNED_SCALER else scaler


def get_distance_power(kernel: Kernel) -> int:
    """Return 1 for the L1 distance, and 2 for the squared L2 distance or an inner product."""
    return kernel.power or 2


def get_candidate_kernels(settings: Settings) -> list[str]:
    """Return the names of the kernels to search, the default first."""
    model = settings.model
    if model.solver == "linear":
        return ["linear"]
    if model.kernel != "auto":
        return [model.kernel]
    return (
        ["rbf"]
        if settings.tune.strategy == "grid"
        else [name for name in _AUTO_KERNELS if settings.allows("model.kernel", name)]
    )


def get_candidate_scalers(
    settings: Settings, schema: Schema, statistics: ColumnStatistics
) -> list[str]:
    """Return the names of the scalers to search, the default first."""
    if settings.scale.method != "auto":
        return [settings.scale.method]
    if schema.is_sparse:
        return ["none", "minmax"]
    scalers = ["standard"]
    if settings.allows("scale.method", LEARNED_SCALER) and _should_learn_metric(settings, schema):
        scalers.append(LEARNED_SCALER)
    if schema.numeric_columns:
        scalers.append("minmax")
    if _should_try_unscaled(statistics):
        scalers.append("none")
    return scalers


def _should_learn_metric(settings: Settings, schema: Schema) -> bool:
    """Return False for a linear model, which fits its own weights, and for text-only tables."""
    is_linear = all(Kernel(name).is_linear for name in get_candidate_kernels(settings))
    is_text_only = {"text", "sequence"}.issuperset(schema.column_types.values())
    return not (is_linear or is_text_only)


def _should_try_unscaled(statistics: ColumnStatistics) -> bool:
    """Return whether the columns seem to share a unit, and minmax would change their weights."""
    has_variance = statistics.std > 0
    if np.count_nonzero(has_variance) < 2:
        return False
    stds = statistics.std[has_variance]
    ranges = (statistics.maximum - statistics.minimum)[has_variance]
    std_limit = _MAX_STD_RATIO * np.quantile(stds, _REFERENCE_STD_QUANTILE)
    has_common_unit = stds.max() < std_limit < _MAX_UNSCALED_STD
    return bool(has_common_unit and ranges.max() >= _MIN_RANGE_RATIO * ranges.min())

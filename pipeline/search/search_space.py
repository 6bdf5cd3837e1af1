"""The search configuration, and the coordinates of C and gamma relative to the data."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from pipeline.cross_validation.fold_data import FoldData
from pipeline.cross_validation.hyperparameters import CategoricalParams, Hyperparameters
from pipeline.kernels.kernel import compute_median_gamma, compute_scale_gamma
from pipeline.preprocessing.candidates import LEARNED_SCALER
from pipeline.utils.arrays import compute_robust_scale

_MEDIAN_SAMPLE_SIZE = 250  # Their 31,000 distances estimate the median well within a factor of 2.
_VARIANCE_SAMPLE_SIZE = 2000  # For `gamma="scale"`.
_COORDINATE_DECIMALS = 9  # Rounding makes `to_grid_point` the exact inverse of `to_params`.
_SQUARED_HINGE_C_FACTOR = 1 / 4  # Its best C is typically this fraction of the hinge's.
# A one-class SVM estimates a density, which needs a much narrower kernel than a classifier does.
_ONE_CLASS_GAMMA_FACTOR = 16
_ONE_CLASS_CENTER_C = 16.0
# Log2 offsets. Beyond these gammas, synthetic anomalies mislead; nu is from 1/2 to 1/128.
_ONE_CLASS_LOG_GAMMA_RANGE = (-2, 4)
_ONE_CLASS_LOG_C_RANGE = (-3, 3)
_DEFAULT_NU = 0.5  # As in `OneClassSVM`.
_LINEAR_C_FACTOR = 4  # Times the median heuristic's gamma: the middle of a linear model's range.


@dataclass(frozen=True)
class SearchConfig:
    """What to search. Fields without a comment are the `tune` settings of the same names."""

    # The values of each field of `CategoricalParams`. The first is the default, and wins ties.
    options: dict[str, list[Any]]
    classes: list[str]
    strategy: str = "guided"
    trials: int | None = None
    C_values: tuple[float, ...] = ()  # Of a grid search. If empty, derived from the data.
    gamma_values: tuple[float, ...] = ()
    select: str = "best"
    recall_of: int | None = None  # A class index.
    max_loss: float = 0.0
    effort: float = 1.0
    compare_solvers: bool = False  # Whether approximate solvers are tried on large data.
    greater_is_better: bool = True
    is_score_bounded: bool = True  # Otherwise, a gain is measured relative to the score.
    seed: int = 0


@dataclass(frozen=True, order=True)
class GridPoint:
    """The log2 offsets of gamma and C from the center, where gamma is the median heuristic's."""

    log_gamma: float
    log_C: float

    def shift(self, log_gamma: float = 0, log_C: float = 0) -> GridPoint:
        return GridPoint(self.log_gamma + log_gamma, self.log_C + log_C)


class SearchSpace:
    """Converts between hyperparameters and grid points. `options` is as in `SearchConfig`."""

    def __init__(self, options: dict[str, list[Any]], fold_data: FoldData) -> None:
        self.options = options
        self.configurations = [
            CategoricalParams(**dict(zip(options, values, strict=True)))
            for values in product(*options.values())
        ]
        self.default = self.configurations[0]
        self._fold_data = fold_data
        self._unit_C = _get_unit_C(fold_data)
        self._center_gammas: dict[tuple[str, str], float] = {}

    def to_params(self, categorical: CategoricalParams, point: GridPoint) -> Hyperparameters:
        if categorical.is_one_class:
            log_gamma = float(np.clip(point.log_gamma, *_ONE_CLASS_LOG_GAMMA_RANGE))
            point = GridPoint(log_gamma, float(np.clip(point.log_C, *_ONE_CLASS_LOG_C_RANGE)))
        gamma = self._get_center_gamma(categorical) * 2.0**point.log_gamma
        C = self._get_center_C(categorical) * 2.0**point.log_C
        return Hyperparameters(categorical, gamma if categorical.has_gamma else None, C)

    def to_grid_point(self, params: Hyperparameters) -> GridPoint:
        categorical = params.categorical
        gamma_ratio = params.gamma / self._get_center_gamma(categorical) if params.gamma else 1.0
        ratios = gamma_ratio, params.C / self._get_center_C(categorical)
        return GridPoint(*(round(math.log2(ratio), _COORDINATE_DECIMALS) for ratio in ratios))

    def get_alternatives(
        self, categorical: CategoricalParams, name: str
    ) -> list[CategoricalParams]:
        """Return the configurations that differ from `categorical` in the field `name` only."""
        values = [value for value in self.options[name] if value != getattr(categorical, name)]
        return [replace(categorical, **{name: value}) for value in values]

    def get_complexity(self, params: Hyperparameters) -> tuple[float, ...]:
        """Return a sort key that orders models from the simplest."""
        categorical, point = params.categorical, self.to_grid_point(params)
        rank = self.configurations.index(categorical) if categorical in self.configurations else 0
        return categorical.degree, rank, point.log_gamma + point.log_C, point.log_gamma

    def _get_center_gamma(self, categorical: CategoricalParams) -> float:
        """Return the median heuristic's gamma, rounded to a power of two."""
        key = categorical.scaling, categorical.kernel
        if key not in self._center_gammas:
            X = self._fold_data.sample_features(categorical.scaling, _MEDIAN_SAMPLE_SIZE)
            gamma = compute_median_gamma(X, categorical.kernel)
            self._center_gammas[key] = float(2.0 ** np.rint(np.log2(gamma)))
        return self._center_gammas[key] * (
            _ONE_CLASS_GAMMA_FACTOR if categorical.is_one_class else 1
        )

    def _get_center_C(self, categorical: CategoricalParams) -> float:
        C = self._unit_C * (_SQUARED_HINGE_C_FACTOR if categorical.loss == "squared_hinge" else 1)
        if categorical.loss == "epsilon_insensitive":
            C *= self._target_scale
        if categorical.is_one_class:
            return _ONE_CLASS_CENTER_C
        if categorical.has_gamma:
            return C
        # A linear kernel's values grow with the scale of the data, so C must shrink with it.
        return C * _LINEAR_C_FACTOR * self._get_center_gamma(categorical)

    @cached_property
    def _target_scale(self) -> float:
        """The unit of C under a regression's absolute loss, rounded to a power of two."""
        return float(2.0 ** np.rint(np.log2(compute_robust_scale(self._fold_data.target.values))))


def get_default_categorical_params(config: SearchConfig, class_weight: str) -> CategoricalParams:
    """Return the exact RBF model with the first unsupervised scaler, and the task's defaults."""
    defaults = {name: values[0] for name, values in config.options.items()}
    scalers = (scaler for scaler in config.options["scaler"] if scaler != LEARNED_SCALER)
    default = CategoricalParams(**defaults)
    return replace(
        default.with_kernel("rbf"),
        scaler=next(scalers, "standard"),
        class_weight=class_weight,
        solver="exact",
        loss=default.loss if default.is_one_class else "auto",
    )


def get_untuned_params(categorical: CategoricalParams, fold_data: FoldData) -> Hyperparameters:
    """Return scikit-learn's defaults, `C=1` or `nu=0.5`, and `gamma="scale"`."""
    X = fold_data.sample_features(categorical.scaling, _VARIANCE_SAMPLE_SIZE)
    C = 1 / _DEFAULT_NU if categorical.is_one_class else _get_unit_C(fold_data)
    return Hyperparameters(categorical, compute_scale_gamma(X), C)


def _get_unit_C(fold_data: FoldData) -> float:
    """Return the power of two that acts like `C=1`, given that a sample weight multiplies C."""
    weights = fold_data.target.sample_weight
    return 1.0 if weights is None else float(2.0 ** -np.rint(np.log2(weights.mean())))

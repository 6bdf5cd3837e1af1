"""A regressor's predictions on labeled rows, with their scores and the scores' uncertainty."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.metrics.formulas import ErrorSums
from pipeline.metrics.registry import METRICS
from pipeline.utils.arrays import Array, iter_slices

_DRAW_COUNT = 1000
_MAX_BLOCK_WEIGHTS = 1_000_000  # Groups x draws: 8 MB.
_RELATIVE_STEP = 1e-6  # Of the finite differences.


@dataclass(frozen=True)
class RegressionPredictions:
    """Actual and predicted values and, from a final model, prediction intervals; all (rows,)."""

    y_true: Array
    y_pred: Array
    y_low: Array | None = None
    y_high: Array | None = None
    sample_weight: Array | None = None  # The default of the methods' parameter.

    metric_names = ("rmse", "mae", "r2")

    @classmethod
    def concatenate(cls, parts: list[RegressionPredictions]) -> RegressionPredictions:
        """Return the rows of all `parts`, in order."""
        columns = zip(*(part._arrays for part in parts), strict=True)
        arrays: list[Any] = [None if part[0] is None else np.concatenate(part) for part in columns]
        return cls(*arrays)

    def take(self, indices: Array) -> RegressionPredictions:
        """Return the predictions of these rows."""
        arrays: list[Any] = [None if array is None else array[indices] for array in self._arrays]
        return RegressionPredictions(*arrays)

    @property
    def _arrays(self) -> list[Any]:
        return [self.y_true, self.y_pred, self.y_low, self.y_high, self.sample_weight]

    @property
    def y_score(self) -> Array:
        """The decision values, of shape (rows, 1)."""
        return self.y_pred[:, None]

    @property
    def row_errors(self) -> Array:
        return np.abs(self.y_true - self.y_pred)

    @property
    def is_covered(self) -> Array:
        """Whether each actual value lies in its prediction interval."""
        assert self.y_low is not None
        return (self.y_low <= self.y_true) & (self.y_true <= self.y_high)

    def _compute_terms(self, sample_weight: Array | None) -> Array:
        """Return each row's terms of the fields of `ErrorSums`, of shape (5, rows)."""
        weights = self.sample_weight if sample_weight is None else sample_weight
        centered, errors = self.y_true - self.y_true.mean(), self.row_errors
        terms = np.stack([np.ones(len(errors)), errors**2, errors, centered, centered**2])
        return terms if weights is None else terms * weights

    def argsort_rows(self) -> Array:
        """Return the order of the rows by prediction."""
        return np.argsort(self.y_pred, kind="stable")

    def score(self, name: str, sample_weight: Array | None = None) -> float:
        """Return one of `metric_names`."""
        terms = self._compute_terms(sample_weight)
        return float(_apply_formula(name, terms.sum(axis=1)))

    def compute_standard_error(self, name: str, sample_weight: Array | None = None) -> float:
        """Return the standard error by the delta method, for independent rows."""
        terms = self._compute_terms(sample_weight)
        sums = terms.sum(axis=1)
        steps = _RELATIVE_STEP * np.abs(terms).sum(axis=1) + np.finfo(float).tiny
        perturbed = _apply_formula(name, sums[:, None] + np.diag(steps))
        gradient = (perturbed - _apply_formula(name, sums)) / steps
        return math.sqrt((np.einsum("s,sr->r", gradient, terms) ** 2).sum())

    def draw_scores(self, names: list[str], groups: Array, seed: int) -> dict[str, list[Array]]:
        """Return each metric's Bayesian bootstrap draws for its lower and its upper bound.

        As in Clopper and Pearson's interval, the pessimistic draws have one more group with the
        largest error, and the optimistic ones a group without error. The same `seed` and `groups`
        give the same weights, so two models' draws are paired.
        """
        terms = self._compute_terms(None)
        group_indices = np.unique(groups, return_inverse=True)[1]
        group_sums = np.stack([np.bincount(group_indices, row) for row in terms])
        group_count = group_sums.shape[1]
        rng = np.random.default_rng(seed)
        blocks = []
        for draws in iter_slices(_DRAW_COUNT, 1 + _MAX_BLOCK_WEIGHTS // group_count):
            weights = rng.standard_exponential((draws.stop - draws.start, group_count))
            blocks.append(np.einsum("sg,dg->sd", group_sums, weights))  # BLAS's sums vary.
        sums = np.hstack(blocks)
        pseudo_weights = rng.standard_exponential(_DRAW_COUNT)
        # The fewer the groups, the further a new one may exceed the worst of them.
        excess = 1 + 2 / group_count
        worst = group_sums[:, group_sums[1].argmax()] * [1, excess**2, excess, 1, 1]
        perfect = group_sums.mean(axis=1) * [1, 0, 0, 1, 1]
        extremes = [sums + np.outer(group, pseudo_weights) for group in (worst, perfect)]
        return {
            name: [_apply_formula(name, extreme) for extreme in extremes[:: METRICS[name].sign]]
            for name in names
        }


def _apply_formula(name: str, sums: Array) -> Array:
    formula = METRICS[name].error_formula
    assert formula
    return formula(ErrorSums(*sums))

"""The loss functions, each of which defines a `DualProblem`."""

from dataclasses import dataclass

import numpy as np

from pipeline.utils.arrays import Array
lazy from pipeline.svm.problem import DualProblem  # Prediction does not need numba.

CLASSIFICATION_LOSSES = ("hinge", "squared_hinge")
REGRESSION_LOSSES = ("epsilon_insensitive", "squared_epsilon_insensitive")


@dataclass(frozen=True)
class Loss:
    """One of `CLASSIFICATION_LOSSES` or `REGRESSION_LOSSES`, or `one_class`.

    A row costs C * sample_weight * slack, or C * sample_weight * slack^2 under a squared loss.

    Attributes:
        epsilon: The half-width of a regression's tube, within which the slack is zero.
        nu: As in `OneClassSVM`, which is the solution at C = 1. A larger C divides nu.
    """

    name: str
    epsilon: float = 0.0
    nu: float = 0.5

    @property
    def is_classification(self) -> bool:
        return self.name in CLASSIFICATION_LOSSES

    def make_dual(self, y: Array, sample_weight: Array) -> DualProblem:
        """Return the dual on all rows. For classification it is unsigned, and ignores `y`."""
        if self.name == "one_class":
            # As in LIBSVM, the first rows start at their bound, until the sum is reached.
            remaining = self.nu * sample_weight.sum() - (sample_weight.cumsum() - sample_weight)
            initial = np.clip(remaining, 0, sample_weight)
            return DualProblem.create(0.0, 0.0, sample_weight, initial=initial)
        upper, diagonal = sample_weight, np.zeros(len(sample_weight))
        if self.name.startswith("squared_"):
            upper = np.where(sample_weight > 0, np.inf, 0)
            np.divide(0.5, sample_weight, out=diagonal, where=sample_weight > 0)
        if self.is_classification:
            return DualProblem.create(1.0, 0.0, upper, diagonal)
        return DualProblem.create(y, -upper, upper, diagonal, epsilon=self.epsilon)

"""The Adam optimizer, for parameters with a zero-mean normal prior."""

import numpy as np

from pipeline.utils.arrays import Array

# Faster decay than Adam's defaults, because an optimization has only dozens of steps.
_BETA_1 = 0.7
_BETA_2 = 0.9
_EPSILON = 1e-12


class AdamParameter:
    """An array of parameters, initially zero, with its optimizer state.

    With `is_pooled`, each second moment is averaged with that of the whole array, so that an
    element with a weak gradient takes a shorter step.
    """

    def __init__(
        self, shape: int | tuple[int, ...], prior_std: float, is_pooled: bool = False
    ) -> None:
        self.values = np.zeros(shape)
        self._prior_std = prior_std
        self._is_pooled = is_pooled
        self._first_moment = np.zeros(shape)
        self._second_moment = np.zeros(shape)
        self._step_count = 0

    def update(self, gradient: Array | float, learning_rate: float) -> None:
        """Take a step of about `learning_rate`, given the negative log-likelihood's `gradient`."""
        if not self.values.size:
            return
        self._step_count += 1
        total_gradient = gradient + self.values / self._prior_std**2
        squares = total_gradient**2
        if self._is_pooled:
            squares = (squares + np.mean(squares)) / 2
        self._first_moment += (1 - _BETA_1) * (total_gradient - self._first_moment)
        self._second_moment += (1 - _BETA_2) * (squares - self._second_moment)
        mean = self._first_moment / (1 - _BETA_1**self._step_count)
        scale = np.sqrt(self._second_moment / (1 - _BETA_2**self._step_count))
        self.values -= learning_rate * mean / (scale + _EPSILON)

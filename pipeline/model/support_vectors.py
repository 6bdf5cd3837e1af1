"""The final fit's support vectors, as `evaluate` passes them to `explain`."""

from dataclasses import dataclass

import numpy as np

from pipeline.utils.arrays import Array

_MAX_SLACK_ON_MARGIN = 0.01  # Ten times the solver's tolerance.
_SLACK_ON_BOUNDARY = 1.0


@dataclass(frozen=True)
class SupportVectors:
    """With several binary problems, `alpha` and `slack` are each support vector's largest."""

    indices: Array  # (support vectors,), among the training rows.
    alpha: Array  # (support vectors,)
    slack: Array  # (support vectors,)
    margin_widths: Array  # (problems,), in the kernel's feature space.

    @property
    def margin_positions(self) -> Array:
        """Where each support vector lies relative to the margin, as text."""
        names = np.array(["on the margin", "inside the margin", "wrong side"])
        return names[np.searchsorted([_MAX_SLACK_ON_MARGIN, _SLACK_ON_BOUNDARY], self.slack)]

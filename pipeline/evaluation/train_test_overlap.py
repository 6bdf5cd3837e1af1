"""Test rows that are not independent of the training rows, and the score without them."""

from dataclasses import dataclass

import numpy as np

from pipeline.artifacts.records.evaluate import OverlapSummary
from pipeline.data.labeled_data import LabeledData
from pipeline.evaluation.holdout import HoldoutResult
from pipeline.metrics.registry import get_display_name

_MAX_HARMLESS_FRACTION = 0.01  # Of the test rows. Fewer cannot move a score by more than a point.


@dataclass(frozen=True)
class TrainTestOverlap:
    shared_row_count: int
    test_row_count: int
    independent: HoldoutResult | None  # Of the other rows. None if every row is shared.
    relation: str  # How the shared rows relate to training, as the predicate of a sentence.

    @classmethod
    def find(cls, result: HoldoutResult, test: LabeledData, seed: int) -> TrainTestOverlap | None:
        """Return None if every test row is independent of the training rows."""
        candidates = {
            "duplicate training rows": test.is_in_training,
            "have a group that is missing or also occurs in training": test.has_leaked_group,
        }
        masks = {text: mask for text, mask in candidates.items() if mask is not None and mask.any()}
        if not masks:
            return None
        is_shared = np.any(list(masks.values()), axis=0)
        indices = np.flatnonzero(~is_shared)
        independent = result.evaluate_subset(indices, seed) if len(indices) else None
        return cls(int(is_shared.sum()), len(result), independent, " or ".join(masks))

    @property
    def is_material(self) -> bool:
        return self.shared_row_count > _MAX_HARMLESS_FRACTION * self.test_row_count

    def to_record(self, metric: str) -> OverlapSummary:
        return OverlapSummary(
            overlapping_row_count=self.shared_row_count,
            independent_row_count=self.test_row_count - self.shared_row_count,
            score=self.independent.scores[metric] if self.independent else None,
            interval=self.independent.intervals[metric] if self.independent else None,
        )

    def describe(self, metric: str) -> str:
        """Return the sentence for the verdict and the check."""
        if self.independent is None:
            return f"All test rows {self.relation}, so the score says nothing about new rows."
        return (
            f"{self.shared_row_count:,} of the test rows {self.relation}; without them the "
            f"{get_display_name(metric)} is {self.independent.format_score(metric)}."
        )

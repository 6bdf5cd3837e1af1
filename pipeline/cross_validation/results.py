"""The results of a cross-validation."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.metrics.classification import compute_nanmean
from pipeline.metrics.predictions import Predictions, concatenate_predictions
from pipeline.splitting.training_set import SYNTHETIC_ROW
from pipeline.utils.arrays import Array

_MIN_FOLDS_FOR_VARIANCE = 3  # The variance of two scores says next to nothing.


@dataclass(frozen=True)
class FoldPredictions:
    """One fold's predictions on its validation rows, with the model's size and timings."""

    indices: Array  # The validation rows.
    decision_values: Array  # (rows, problems)
    predictions: Predictions
    train_score: float
    support_vector_count: int
    fit_seconds: float
    predict_seconds: float


@dataclass(frozen=True)
class FoldResult:
    score: float
    standard_error: float = math.nan  # Assuming independent rows.
    roc_auc: float = math.nan  # Only on request.
    recalls: tuple[float, ...] = ()  # By class.
    support_fraction: float = math.nan
    converged: bool = True
    predicts_single_class: bool = False  # Although the rows have several classes.
    work: float = 0.0  # The operation count of its whole path.
    fold: int = 0
    detail: FoldPredictions | None = None  # Only on request.


@dataclass(frozen=True)
class CVResult:
    """One candidate's results on each fold. Folds whose score is NaN are ignored."""

    folds: list[FoldResult]

    @classmethod
    def from_fold_paths(cls, paths: Iterable[list[FoldResult]]) -> list[CVResult]:
        """Return one result for each value of C, from each fold's path."""
        return [cls(list(folds)) for folds in zip(*paths, strict=True)]

    @cached_property
    def scores(self) -> Array:
        return np.array([fold.score for fold in self.folds])

    @property
    def scores_by_fold(self) -> dict[int, float]:
        """The scores by ascending fold number."""
        return dict(sorted((result.fold, result.score) for result in self.folds))

    @cached_property
    def score(self) -> float:
        return compute_nanmean(self.scores)

    @cached_property
    def standard_error(self) -> float:
        """The standard error of the rows or, where related rows make it larger, of the folds."""
        scored = [fold for fold in self.folds if not math.isnan(fold.score)]
        if not scored:
            return math.nan
        row_error = math.hypot(*(fold.standard_error for fold in scored)) / len(scored)
        if len(scored) < _MIN_FOLDS_FOR_VARIANCE:
            return row_error
        fold_error = np.nanstd(self.scores, ddof=1) / math.sqrt(len(scored))
        return float(np.fmax(row_error, fold_error))

    @cached_property
    def roc_auc(self) -> float:
        return compute_nanmean(fold.roc_auc for fold in self.folds)

    @cached_property
    def recalls(self) -> list[float]:
        return [
            compute_nanmean(class_recalls)
            for class_recalls in zip(*(f.recalls for f in self.folds), strict=True)
        ]

    @property
    def support_fraction(self) -> float:
        return compute_nanmean(fold.support_fraction for fold in self.folds)

    @cached_property
    def converged(self) -> bool:
        return all(fold.converged for fold in self.folds)

    @cached_property
    def predicts_single_class(self) -> bool:
        return any(fold.predicts_single_class for fold in self.folds)

    @property
    def work(self) -> float:
        """The mean operation count of one fold."""
        return compute_nanmean(fold.work for fold in self.folds)

    @cached_property
    def out_of_fold(self) -> OutOfFoldPredictions:
        """The pooled predictions. They need `DetailLevel.LABELS` or higher."""
        details = [fold.detail for fold in self.folds if fold.detail]
        return OutOfFoldPredictions(
            details,
            np.concatenate([detail.indices for detail in details]),
            np.concatenate([detail.decision_values for detail in details]),
            concatenate_predictions([detail.predictions for detail in details]),
        )


@dataclass(frozen=True)
class OutOfFoldPredictions:
    """The validation rows of all folds, each predicted by its fold's model."""

    folds: list[FoldPredictions]
    indices: Array
    decision_values: Array
    predictions: Predictions

    @property
    def train_scores(self) -> list[float]:
        return [fold.train_score for fold in self.folds]

    def drop_validation_only_rows(self) -> OutOfFoldPredictions:
        """Return the predictions of the rows that belong to the training set."""
        rows = np.flatnonzero(self.indices != SYNTHETIC_ROW)
        if len(rows) == len(self.indices):
            return self
        return OutOfFoldPredictions(
            self.folds, self.indices[rows], self.decision_values[rows], self.predictions.take(rows)
        )

"""Nested cross-validation: preprocessing, search and threshold tuning, repeated in each fold."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.artifacts.records.evaluate import NestedCVSummary
from pipeline.cross_validation.hyperparameters import Hyperparameters
from pipeline.evaluation.context import EvaluationContext, tune_training_set
from pipeline.evaluation.final_fit import fit_final_model
from pipeline.evaluation.holdout import HoldoutPredictions, HoldoutResult
from pipeline.metrics.classification import ClassificationPredictions, compute_nanmean
from pipeline.metrics.registry import METRICS
from pipeline.search.training_context import TrainingContext
from pipeline.splitting.training_set import Fold
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError
from pipeline.utils.progress import Progress

# Each row also trains the other folds' models, so the rows' errors are correlated, and intervals
# that assume independence are too narrow (Bates, Hastie and Tibshirani, 2024).
_INTERVAL_SCALE = 1.3


@dataclass(frozen=True)
class NestedCVResult:
    pooled: HoldoutResult
    indices: Array  # Of the pooled rows in the training set, ascending.
    fold_params: list[Hyperparameters]
    fold_scores: list[float]

    def to_record(self, metric: str) -> NestedCVSummary:
        folds = zip(self.fold_params, self.fold_scores, strict=True)
        mean = compute_nanmean(self.fold_scores)
        return NestedCVSummary(
            score=self.pooled.scores[metric],
            interval=self.pooled.intervals[metric],
            row_count=len(self.pooled),
            score_std=np.sqrt(compute_nanmean((score - mean) ** 2 for score in self.fold_scores)),
            folds=[params.to_row() | {"score": score} for params, score in folds],
        )


def run_nested_cv(outer: TrainingContext, progress: Progress) -> NestedCVResult:
    """Predict each outer fold with a model that was tuned and fitted without its rows."""
    training, settings = outer.training, outer.settings
    progress.start_step("nested cross-validation", len(training.folds))
    fold_params, holdouts = [], []
    for fold in training.folds:
        inner = _run_inner_search(outer, fold)
        model = fit_final_model(inner).model
        data = training.data.take(fold.validation_indices)
        holdout = HoldoutPredictions.from_model(
            model, data, outer.schema, inner.executor.thread_count
        )
        fold_params.append(inner.params)
        holdouts.append(replace(holdout, groups=training.interval_groups[fold.validation_indices]))
        progress.advance(1)
    indices = np.concatenate([fold.validation_indices for fold in training.folds])
    pooled = HoldoutPredictions.concatenate(holdouts).take(np.argsort(indices))
    result = evaluate_pooled_folds(pooled, settings.seed, inner.misclassification_costs)
    fold_scores = [holdout.predictions.score(settings.metric) for holdout in holdouts]
    return NestedCVResult(result, np.sort(indices), fold_params, fold_scores)


def evaluate_pooled_folds(
    pooled: HoldoutPredictions, seed: int, misclassification_costs: Array | None = None
) -> HoldoutResult:
    """Compute the metrics of the concatenated predictions of the outer folds' models."""
    if isinstance(pooled.predictions, ClassificationPredictions) and pooled.probabilities.size:
        # The models' decision values have different scales, so rank by probability.
        pooled = replace(
            pooled, predictions=replace(pooled.predictions, y_score=pooled.probabilities)
        )
    result = HoldoutResult.from_predictions(pooled, seed, misclassification_costs)
    intervals = {}
    for name, bounds in result.intervals.items():
        score = result.scores[name]
        scaled_bounds = score + _INTERVAL_SCALE * (np.array(bounds) - score)
        intervals[name] = scaled_bounds.clip(*METRICS[name].bounds).tolist()
    return replace(result, intervals=intervals, is_nested=True)


def _run_inner_search(outer: TrainingContext, fold: Fold) -> EvaluationContext:
    settings = outer.settings
    try:
        training = outer.training.split_inner_folds(fold, settings.split.folds, settings.seed)
    except InputError:
        raise InputError(
            "The rarest class has too few rows, groups or timestamps for the inner folds of "
            "nested cross-validation. Add rows, or exclude the class with data.drop_classes."
        ) from None
    return tune_training_set(settings, outer.schema, training)

"""Compare one-vs-one with one-vs-rest on the same folds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr

from pipeline.artifacts.records.evaluate import MulticlassDifference
from pipeline.cross_validation.hyperparameters import Hyperparameters, PathRequest
from pipeline.cross_validation.results import CVResult, OutOfFoldPredictions
from pipeline.evaluation.context import EvaluationContext
from pipeline.metrics.classification import ClassificationPredictions, compute_nanmean
from pipeline.metrics.confidence_intervals import compute_difference_interval
from pipeline.metrics.registry import METRICS
from pipeline.search.budget import ANALYSIS_WORK, NEAR_FULL_FRACTION
from pipeline.svm.multiclass import MulticlassStrategy

_STRATEGIES = ("ovo", "ovr")
_FAMILY_WISE_ERROR_RATE = 0.05  # Over the classes' tests.
_MIN_ROW_FRACTION = 1 / 3  # C and gamma transfer from a trial on at least this much of the data.


@dataclass(frozen=True)
class MulticlassComparison:
    table: pd.DataFrame  # The content of multiclass.csv.
    difference: MulticlassDifference
    timings: dict[str, dict[str, float]]


def compare_multiclass_strategies(
    context: EvaluationContext, trials: pd.DataFrame
) -> MulticlassComparison:
    """Cross-validate both strategies. `trials` may hold the other one's best C and gamma."""
    requests = [_make_request(strategy, context, trials) for strategy in _STRATEGIES]
    cv_results = context.cross_validate("OvR and OvO", requests)
    rows = [
        _build_row(strategy, request, cv_result, context.classes)
        for strategy, request, cv_result in zip(_STRATEGIES, requests, cv_results, strict=True)
    ]
    ovo, ovr = (cv_result.out_of_fold for cv_result in cv_results)
    timings = {"ovo": _compute_mean_timings(ovo), "ovr": _compute_mean_timings(ovr)}
    return MulticlassComparison(pd.DataFrame(rows), _compute_difference(context, ovo, ovr), timings)


def _make_request(strategy: str, context: EvaluationContext, trials: pd.DataFrame) -> PathRequest:
    if len(context.classes) == 2:
        return context.best.request
    params, fidelity = context.params, context.fidelity
    work = ANALYSIS_WORK / fidelity.fold_count
    row_count = context.budget.get_affordable_rows(context.trial, work)
    if row_count <= NEAR_FULL_FRACTION * fidelity.train_row_count:
        fidelity = context.get_fidelity(row_count)
    if strategy != params.categorical.multiclass:
        params = params.replace_categorical(multiclass=strategy)
        params = _find_tuned_params(params, trials, fidelity.train_row_count, context.metric)
    elif fidelity == context.fidelity:
        return context.best.request
    return PathRequest.from_single_C(params, fidelity)


def _find_tuned_params(
    default: Hyperparameters, trials: pd.DataFrame, row_count: int, metric: str
) -> Hyperparameters:
    """Return the best trial of the same kind as `default`, if one had enough training rows."""
    columns = default.categorical.to_columns()
    expected = {name: columns[name] for name in ("multiclass", "kernel", "scaler", "solver")}
    expected["state"] = "COMPLETE"
    trials = trials[(trials[list(expected)] == pd.Series(expected)).all(axis=1)]
    trials = trials[trials.rows >= max(trials.rows.max(), _MIN_ROW_FRACTION * row_count)]
    if trials.empty:
        return default
    return Hyperparameters.from_row(
        trials.loc[(METRICS[metric].sign * trials.score).idxmax()].to_dict()
    )


def _build_row(
    strategy: str, request: PathRequest, cv_result: CVResult, classes: list[str]
) -> dict[str, Any]:
    out_of_fold = cv_result.out_of_fold
    recalls = zip(classes, _get_predictions(out_of_fold).compute_recalls(), strict=True)
    support_vector_count = compute_nanmean(fold.support_vector_count for fold in out_of_fold.folds)
    return {
        "multiclass": strategy,
        "C": request.params.C,
        "gamma": request.params.gamma,
        "rows": request.fidelity.train_row_count,
        "score": cv_result.score,
        "score_std": np.nanstd(cv_result.scores),
        "machines": len(MulticlassStrategy(strategy, len(classes)).signs),
        "support_vectors": round(support_vector_count),
        **{f"recall_{name}": recall for name, recall in recalls},
    }


def _compute_difference(
    context: EvaluationContext, ovo: OutOfFoldPredictions, ovr: OutOfFoldPredictions
) -> MulticlassDifference:
    if len(context.classes) == 2:
        return MulticlassDifference(is_binary=True)
    groups = context.training.interval_groups[ovo.indices]
    interval = compute_difference_interval(ovo.predictions, ovr.predictions, context.metric, groups)
    strategies = _compare_recalls(_get_predictions(ovo), _get_predictions(ovr), context.classes)
    return MulticlassDifference(is_binary=False, interval=interval, better_strategies=strategies)


def _compare_recalls(
    ovo: ClassificationPredictions, ovr: ClassificationPredictions, classes: list[str]
) -> dict[str, str]:
    """Map each class whose recalls differ, by McNemar's exact test, to the better strategy."""
    is_ovo_correct = ovo.y_pred == ovo.y_true
    is_ovr_correct = ovr.y_pred == ovo.y_true
    wins = np.bincount(ovo.y_true[is_ovo_correct & ~is_ovr_correct], minlength=len(classes))
    losses = np.bincount(ovo.y_true[is_ovr_correct & ~is_ovo_correct], minlength=len(classes))
    p_values = 2 * bdtr(np.minimum(wins, losses), wins + losses, 0.5)
    significant = np.flatnonzero(p_values < _FAMILY_WISE_ERROR_RATE / len(classes))
    return {
        classes[index]: "ovo" if wins[index] > losses[index] else "ovr" for index in significant
    }


def _compute_mean_timings(out_of_fold: OutOfFoldPredictions) -> dict[str, float]:
    return {
        "fit_seconds": compute_nanmean(fold.fit_seconds for fold in out_of_fold.folds),
        "predict_seconds": compute_nanmean(fold.predict_seconds for fold in out_of_fold.folds),
    }


def _get_predictions(out_of_fold: OutOfFoldPredictions) -> ClassificationPredictions:
    assert isinstance(out_of_fold.predictions, ClassificationPredictions)
    return out_of_fold.predictions

"""Baseline models on the best trial's folds, which show what tuning and the kernel add."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from pipeline.artifacts.records.evaluate import (
    LINEAR_SVM,
    TUNED_SVM,
    UNTUNED_SVM,
)
from pipeline.cross_validation.fold_job import Job
from pipeline.cross_validation.hyperparameters import CategoricalParams, Fidelity, PathRequest
from pipeline.cross_validation.results import CVResult
from pipeline.evaluation.boosting import make_boosting_jobs
from pipeline.evaluation.context import EvaluationContext
from pipeline.metrics.classification import compute_nanmean
from pipeline.metrics.paired_comparison import MIN_PAIRED_FOLDS, compute_paired_margin
from pipeline.metrics.registry import METRICS
from pipeline.search.budget import ANALYSIS_WORK, NEAR_FULL_FRACTION
from pipeline.search.search_space import (
    GridPoint,
    SearchSpace,
    get_default_categorical_params,
    get_untuned_params,
)
from pipeline.search.trials import Trial
from pipeline.utils.arrays import Array

_LINEAR_LOG2_C_OFFSETS = range(-7, 6, 3)  # A linear model's score is flat within one step.
_MIN_DIFFERENCE = 0.002  # A smaller one is no reason to change models, even if it is significant.


@dataclass(frozen=True)
class _BaselineScores:
    scores: Array  # (fold_count,)
    train_row_count: int


def evaluate_baselines(context: EvaluationContext) -> pd.DataFrame:
    """Return baselines.csv: the tuned SVM, then each baseline. A positive `lead` is better."""
    sign = METRICS[context.metric].sign
    tuned_scores = context.trial.cv_result.scores
    row_count = context.fidelity.train_row_count
    baselines = {
        TUNED_SVM: _BaselineScores(tuned_scores, row_count),
        context.task.dummy_name: _BaselineScores(_score_dummy(context), row_count),
        **_cross_validate_baselines(context),
    }
    return pd.DataFrame(
        {
            "model": name,
            "score": compute_nanmean(baseline.scores),
            "score_std": np.nanstd(baseline.scores),
            "lead": sign * compute_nanmean(baseline.scores - tuned_scores),
            "lead_noise": _compute_margin(baseline.scores - tuned_scores, context.trial),
            "rows": baseline.train_row_count,
        }
        for name, baseline in baselines.items()
    )


def describe_best_baseline(
    table: pd.DataFrame, is_usable: bool, metric: str = "accuracy"
) -> str | None:
    """Compare the tuned SVM with the best trained baseline in `table`, in a sentence or two."""
    table = table.set_index("model")
    baselines = table.iloc[2:].dropna(subset="lead")  # Without the tuned SVM and the dummy.
    if baselines.empty:
        return None
    best = baselines.loc[baselines.lead.idxmax()]
    row_count = table.rows[TUNED_SVM]
    is_svm_better = -best.lead > best.lead_noise
    opening = (
        f"On the same folds the best baseline, {best.name}, scores "
        f"{METRICS[metric].format(best.score)}"
    )
    unit = table.score.iloc[1] if METRICS[metric].has_target_units else 1
    if row_count < NEAR_FULL_FRACTION * best.rows and not is_svm_better:
        return f"{opening}, but it trained on {best.rows:,.0f} rows and this SVM on {row_count:,}."
    if best.lead > max(best.lead_noise, _MIN_DIFFERENCE * unit):
        return f"{opening}, which is significantly better than this SVM."
    if not is_usable:
        return None
    if is_svm_better:
        return f"{opening}, which is significantly worse than this SVM."
    return f"{opening}; the difference is not significant."


def _compute_margin(differences: Array, trial: Trial) -> float:
    """Return the margin of error of the mean of per-fold `differences` from `trial`."""
    differences = differences[~np.isnan(differences)]
    if len(differences) < MIN_PAIRED_FOLDS:
        return 2 * float(np.sqrt(2) * trial.standard_error)  # As for two independent scores.
    return compute_paired_margin(differences.tolist())


def _score_dummy(context: EvaluationContext) -> Array:
    target, folds = context.fold_data.target, context.out_of_fold.folds
    dummies = [context.task.predict_dummy(target, fold.predictions) for fold in folds]
    return np.array([dummy.score(context.metric) for dummy in dummies])


def _cross_validate_baselines(context: EvaluationContext) -> dict[str, _BaselineScores]:
    """Run all the fits as one batch, so that the SVMs use the cores that boosting leaves idle."""
    boosting_jobs = make_boosting_jobs(context)
    ensemble_name = context.task.baseline_names[-1]
    requests = _make_svm_requests(context)
    svm_jobs = [job for request in requests.values() for job in context.executor.make_jobs(request)]
    jobs: list[Job[Any]] = [*boosting_jobs, *svm_jobs]
    results = iter(list(context.executor.run("baselines", jobs)))
    boosting_scores = np.array(list(islice(results, len(boosting_jobs))))
    sign = METRICS[context.metric].sign
    baselines = {}
    for name, request in requests.items():
        path = CVResult.from_fold_paths(islice(results, request.fidelity.fold_count))
        best = max(path, key=lambda cv_result: np.nan_to_num(sign * cv_result.score, nan=-np.inf))
        baselines[name] = _BaselineScores(best.scores, request.fidelity.train_row_count)
    boosting_row_count = boosting_jobs[0].fidelity.train_row_count
    return baselines | {ensemble_name: _BaselineScores(boosting_scores, boosting_row_count)}


def _make_svm_requests(context: EvaluationContext) -> dict[str, PathRequest]:
    """Request the default SVM, and a path of C for the equivalent of `LinearSVC`."""

    def get_affordable_fidelity(categorical: CategoricalParams) -> Fidelity:
        work = ANALYSIS_WORK / context.fidelity.fold_count
        return context.get_fidelity(context.budget.estimate_affordable_rows(categorical, work))

    config = context.training_context.search_config
    default = get_default_categorical_params(config, context.params.categorical.class_weight)
    untuned = get_untuned_params(default, context.fold_data)
    requests = {UNTUNED_SVM: PathRequest.from_single_C(untuned, get_affordable_fidelity(default))}
    if LINEAR_SVM not in context.task.baseline_names:
        return requests
    linear = replace(default.with_kernel("linear"), multiclass="ovr", solver="linear")
    space = SearchSpace(config.options, context.fold_data)
    path = [space.to_params(linear, GridPoint(0, offset)) for offset in _LINEAR_LOG2_C_OFFSETS]
    C_values = tuple(params.C for params in path)
    return requests | {LINEAR_SVM: PathRequest(path[-1], C_values, get_affordable_fidelity(linear))}

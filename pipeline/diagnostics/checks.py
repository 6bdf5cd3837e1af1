"""Diagnostic checks of a fitted model. A failed check tells the user what to change.

A difference must be large enough to act on, and significant given the CV score's standard error.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import bdtr

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.evaluate import LINEAR_SVM, TUNED_SVM, UNTUNED_SVM, CheckResult
from pipeline.diagnostics import regression_checks
from pipeline.diagnostics.anomaly_checks import check_false_positive_rate
from pipeline.diagnostics.check_inputs import CheckInputs, make_check_result
from pipeline.diagnostics.leakage import find_suspicious_columns, rank_single_columns
from pipeline.evaluation.train_test_overlap import TrainTestOverlap
from pipeline.kernels.kernel import PairwiseKernel
from pipeline.metrics.registry import METRICS
from pipeline.splitting.target_leakage import find_leaky_columns
from pipeline.utils.arrays import get_evenly_spaced_indices
from pipeline.utils.shell_quoting import format_override

_MIN_GENERALIZATION_GAP = 0.1  # Healthy SVMs score several points higher on their training rows.
_MIN_IMPROVEMENT = 0.02  # By a baseline, or by doubling the rows. Less is no reason to act.
_DROP_COLUMNS_ADVICE = "Drop noisy columns with data.drop."


def check_overfitting(inputs: CheckInputs) -> CheckResult:
    """Require a simpler SVM to be better too, since a high training score alone is harmless."""
    baselines = inputs.tables[Artifact.BASELINES].set_index("model").loc[[LINEAR_SVM, UNTUNED_SVM]]
    simpler = baselines.loc[baselines.lead.idxmax()]
    return make_check_result(
        inputs.is_better(inputs.train_score, inputs.trial.score, _MIN_GENERALIZATION_GAP)
        and simpler.lead > max(simpler.lead_noise, _MIN_IMPROVEMENT * inputs.unit),
        failed_title="Overfitting",
        passed_title="No harmful overfitting",
        evidence=f"The training score is {inputs.format_score(inputs.train_score)} and the "
        "cross-validation score "
        f"{inputs.format_score(inputs.trial.score)}; that of the {simpler.name} is "
        f"{inputs.format_score(simpler.score)}.",
        advice=inputs.suggest_overrides(
            "tune=guided",
            "tune.select=simplest",
            "model.kernel=linear",
            fallback=_DROP_COLUMNS_ADVICE,
        ),
    )


def check_underfitting(inputs: CheckInputs) -> CheckResult:
    baselines = inputs.tables[Artifact.BASELINES].set_index("model").drop(TUNED_SVM)
    best = baselines.loc[baselines.lead.idxmax()]
    return make_check_result(
        inputs.is_better(best.score, inputs.train_score, _MIN_IMPROVEMENT),
        failed_title="Underfitting",
        passed_title="No underfitting",
        evidence=f"The training score is {inputs.format_score(inputs.train_score)}; the best "
        f"baseline, {best.name}, scores {inputs.format_score(best.score)} in cross-validation.",
        advice=inputs.suggest_overrides(
            "model.kernel=auto",
            "scale.method=auto",
            "tune=guided",
            "model.solver=auto",
            fallback=f"Try {inputs.effort_override}, or use {best.name}.",
        ),
    )


def check_unused_rows(inputs: CheckInputs) -> CheckResult:
    """Fail only for rows that the user already has, and that the compute budget excluded."""
    curve = inputs.tables[Artifact.LEARNING_CURVE].tail(2)
    half, full = curve.iloc[0], curve.iloc[-1]
    change = full.validation_mean - half.validation_mean
    row_count = len(inputs.training.data)
    used_count = inputs.final.row_count + inputs.final.threshold_holdout_row_count
    return make_check_result(
        used_count < row_count
        and inputs.is_better(full.validation_mean, half.validation_mean, _MIN_IMPROVEMENT),
        failed_title="Unused training rows would help",
        passed_title="No useful training rows are unused",
        evidence=f"The model used {used_count:,} of {row_count:,} rows. From {half.rows:,.0f} to "
        f"{full.rows:,.0f} rows the learning curve changes by {inputs.format_score(change)}.",
        advice=f"Train on more of them with {inputs.effort_override}.",
    )


_MIN_PREDICTED_RATIO = 1 / 4  # Of the other classes' predicted to their actual frequency.


def check_single_class_predictions(inputs: CheckInputs) -> CheckResult:
    confusion = inputs.out_of_fold.compute_confusion_matrix()
    predicted = confusion.sum(axis=0) / confusion.sum()
    actual = confusion.sum(axis=1) / confusion.sum()
    top = predicted.argmax()
    is_dominant = 1 - predicted[top] < _MIN_PREDICTED_RATIO * (1 - actual[top])
    return make_check_result(
        is_dominant and not inputs.has_threshold_objective,
        failed_title="One class dominates the predictions",
        passed_title="No class dominates the predictions unintentionally",
        evidence=f"{predicted[top]:.1%} of the predictions are {inputs.schema.classes[top]!r}, "
        f"which has {actual[top]:.1%} of the rows.",
        advice=inputs.suggest_overrides(
            "tune.metric=balanced_accuracy",
            "model.class_weight=balanced",
            fallback="Add features that separate the classes.",
        ),
    )


_MIN_RECALL_RATIO = 0.5  # To the other classes' mean recall. If all are low, no weight helps.
_FAMILY_WISE_ERROR_RATE = 0.05  # Over the classes.


def check_class_recall(inputs: CheckInputs) -> CheckResult:
    recalls = inputs.out_of_fold.compute_recalls()
    worst = int(np.nanargmin(recalls))
    other_recall = np.nanmean(np.delete(recalls, worst))
    counts = inputs.out_of_fold.compute_confusion_matrix()[worst]
    p_value = bdtr(int(counts[worst]), int(counts.sum()), _MIN_RECALL_RATIO * other_recall)
    return make_check_result(
        p_value < _FAMILY_WISE_ERROR_RATE / len(recalls) and not inputs.has_threshold_objective,
        failed_title="Low recall of one class",
        passed_title="No class has a significantly low recall",
        evidence=f"In cross-validation the lowest recall is {recalls[worst]:.0%}, of "
        f"{inputs.schema.classes[worst]!r}; the other classes average {other_recall:.0%}.",
        advice=inputs.suggest_overrides(
            "tune.metric=balanced_accuracy",
            "tune.select=recall",
            fallback="Set that class's misclassification cost with decision.cost.",
        ),
    )


_MAX_SUPPORT_FRACTION = 0.9
_MIN_KERNEL_VALUE = 0.05  # A neighbor with a lower one has next to no influence.
_MAX_NEIGHBOR_CANDIDATES = 10_000
_MAX_QUERY_ROWS = 100


def check_degenerate_kernel(inputs: CheckInputs) -> CheckResult:
    kernel, X = inputs.trial.params.kernel, inputs.final.batch.X
    support_fraction = inputs.final.support_vector_count / X.shape[0]
    evidence = f"{support_fraction:.0%} of the rows are support vectors."
    nearest_value = 1.0
    if kernel.is_product and support_fraction > _MAX_SUPPORT_FRACTION:
        candidates = X[get_evenly_spaced_indices(X.shape[0], _MAX_NEIGHBOR_CANDIDATES)]
        queries = candidates[get_evenly_spaced_indices(candidates.shape[0], _MAX_QUERY_ROWS)]
        values = np.sort(PairwiseKernel(kernel, candidates)(queries), axis=1)
        nearest_value = np.median(values[:, -2])  # The largest is the row's with itself.
        evidence += f" The median kernel value of nearest neighbors is {nearest_value:.2g}."
    return make_check_result(
        nearest_value < _MIN_KERNEL_VALUE,
        failed_title="Degenerate kernel: all similarities are near zero",
        passed_title="The kernel is not degenerate",
        evidence=evidence,
        advice=inputs.suggest_overrides(
            "scale.method=auto", "tune=guided", fallback=_DROP_COLUMNS_ADVICE
        ),
    )


# Distances in log2 units from the best trial.
_MAX_SAME_POINT_DISTANCE = 0.5
_MIN_OTHER_POINT_DISTANCE = 0.9
_MIN_EDGE_IMPROVEMENT = 0.002


def check_search_range(inputs: CheckInputs) -> CheckResult:
    params = inputs.trial.params
    expected = {"rows": inputs.trial.fidelity.train_row_count, **params.categorical.to_columns()}
    trials = inputs.trials[(inputs.trials[list(expected)] == pd.Series(expected)).all(axis=1)]
    edges = []
    for name in ("C", "gamma") if params.gamma else ("C",):
        offsets = np.log2(trials[name] / params.to_row()[name])
        other_scores = trials.score[offsets.abs() > _MIN_OTHER_POINT_DISTANCE]
        other_score = inputs.sign * (inputs.sign * other_scores).max()
        if inputs.is_better(inputs.trial.score, other_score, _MIN_EDGE_IMPROVEMENT, z=1):
            if offsets.max() < _MAX_SAME_POINT_DISTANCE:
                edges.append(f"the largest {name}")
            if offsets.min() > -_MAX_SAME_POINT_DISTANCE:
                edges.append(f"the smallest {name}")
    evidence = "The score does not improve toward an edge of the search range."
    if edges:
        evidence = f"The score is still improving at {' and '.join(edges)} tried."
    fallback = f"Extend the search with {inputs.effort_override}."
    return make_check_result(
        bool(edges),
        failed_title="The best trial is on an edge of the search range",
        passed_title="The search range is wide enough",
        evidence=evidence,
        advice=inputs.suggest_overrides("tune=guided", fallback=fallback),
    )


_MAX_UNCONVERGED_FRACTION = 1 / 3  # A search that covers its range has some ill-conditioned fits.


def check_convergence(inputs: CheckInputs) -> CheckResult:
    unconverged_count = (~inputs.trials.converged).sum()
    converged = inputs.final.path.converged[0]
    return make_check_result(
        not converged or unconverged_count > _MAX_UNCONVERGED_FRACTION * len(inputs.trials),
        failed_title="Fits did not converge",
        passed_title="Enough fits converged",
        evidence=f"{unconverged_count} of {len(inputs.trials)} trials reached the iteration limit "
        f"and were excluded. The final fit {'converged' if converged else 'did not converge'}.",
        advice=inputs.suggest_overrides(
            "tune=guided",
            "scale.method=auto",
            "tune.select=simplest",
            fallback="Set smaller values of C with tune=grid and tune.C.",
        ),
    )


def check_target_leakage(inputs: CheckInputs) -> CheckResult:
    """Name all the suspicious columns at once, so that one does not mask another."""
    data = inputs.settings.data
    ranked = rank_single_columns(inputs.training, inputs.schema, excluded=data.keep)
    leaky = find_leaky_columns(inputs.training.data, inputs.schema)
    suspicious = find_suspicious_columns(ranked)
    if data.keep:
        with_kept = rank_single_columns(inputs.training, inputs.schema, excluded=[])
        suspicious += [
            column for column in find_suspicious_columns(with_kept) if column.name in data.keep
        ]
    descriptions = {column.name: str(column) for column in suspicious}
    descriptions |= {column.name: str(column) for column in leaky}
    kept = [descriptions.pop(name) for name in data.keep if name in descriptions]
    best = "; ".join(descriptions.values() or map(str, ranked[:1]))
    exception = " outside data.keep" if kept else ""
    result = make_check_result(
        bool(descriptions),
        failed_title="Possible target leakage",
        passed_title=f"No target leakage detected{exception}",
        evidence=(
            f"Most predictive on its own{exception}: {best or 'no numeric or categorical column'}."
        ),
        advice="If that is unknown at prediction time, set "
        f"{format_override('data.drop', [*data.drop, *descriptions])}; if it is known, "
        f"{format_override('data.keep', [*data.keep, *descriptions])}.",
    )
    notice = (
        f"Kept by data.keep, although it nearly determines the target: {'; '.join(kept)}. The "
        "scores hold only if that is known at prediction time."
    )
    return result.model_copy(update={"notice": notice}) if kept else result


_MIN_TEST_SHORTFALL = 0.05
_TEST_SHORTFALL_Z = 2.5  # A false positive rate under 1%.


def check_test_score(inputs: CheckInputs) -> CheckResult:
    metric = inputs.settings.metric
    test_score, cv_score = inputs.result.scores[metric], inputs.trial.score
    test_error = (
        max(inputs.sign * (bound - test_score) for bound in inputs.result.intervals[metric]) / 2
    )
    margin = _TEST_SHORTFALL_Z * np.hypot(test_error, inputs.trial.standard_error)
    is_comparable = not (inputs.has_threshold_objective and METRICS[metric].depends_on_threshold)
    hint = "" if inputs.settings.data.group else " If the rows form groups, set data.group."
    return make_check_result(
        is_comparable
        and inputs.sign * (cv_score - test_score) > max(_MIN_TEST_SHORTFALL * inputs.unit, margin),
        failed_title="The test score is much worse than the cross-validation score",
        passed_title="The test score is consistent with cross-validation"
        if is_comparable
        else "The test score uses a tuned threshold, and is not compared with cross-validation",
        evidence=(
            f"The test score is {inputs.format_score(test_score)} and the cross-validation score "
            f"{inputs.format_score(cv_score)}."
        ),
        advice=f"Rely on the test score. The test rows may have another distribution.{hint}",
    )


# Overlapping classes also produce suspected label errors, so all three minimums must be reached.
_MIN_SUSPECT_COUNT = 5
_MIN_SUSPECTS_PER_ROW = 0.01
_MIN_SUSPECTS_PER_ERROR = 0.4


def check_label_noise(inputs: CheckInputs) -> CheckResult:
    suspect_count = len(inputs.tables[Artifact.SUSPECT_LABELS])
    is_error = inputs.out_of_fold.y_pred != inputs.out_of_fold.y_true
    minimums = _MIN_SUSPECTS_PER_ROW * len(is_error), _MIN_SUSPECTS_PER_ERROR * is_error.sum()
    return make_check_result(
        suspect_count >= max(_MIN_SUSPECT_COUNT, *minimums),
        failed_title="Probable label errors",
        passed_title="Few suspected label errors",
        evidence=f"{suspect_count:,} of {len(is_error):,} rows are misclassified and have mostly "
        "neighbors of other classes.",
        advice=f"Review the rows in {Artifact.SUSPECT_LABELS}.",
    )


def check_overlap(overlap: TrainTestOverlap, metric: str) -> CheckResult:
    return make_check_result(
        overlap.is_material,
        failed_title="The test set overlaps the training set",
        passed_title="Few test rows overlap the training set",
        evidence=overlap.describe(metric),
        advice="Use the score without them. Remove them from one file, and fill in any missing "
        "data.group value.",
    )


# `Task.check_names` selects among these keys, which appear in checks.json and in MLflow's tags.
CHECKS: dict[str, Callable[[CheckInputs], CheckResult]] = {
    "giveaway": check_target_leakage,
    "one_class": check_single_class_predictions,
    "collapsed_kernel": check_degenerate_kernel,
    "test_far_from_cv": check_test_score,
    "not_converged": check_convergence,
    "overfitting": check_overfitting,
    "too_smooth": check_underfitting,
    "poor_recall": check_class_recall,
    "on_edge": check_search_range,
    "wrong_labels": check_label_noise,
    "more_data": check_unused_rows,
    "false_positive_rate": check_false_positive_rate,
    "trend": regression_checks.check_trend,
    "interval_coverage": regression_checks.check_interval_coverage,
    "outliers": regression_checks.check_outliers,
    "skewed_target": regression_checks.check_target_skewness,
}

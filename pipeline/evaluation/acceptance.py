"""The verdict: whether the model beats the dummy baseline, and a summary of its evaluation.

The acceptance rule is in docs/decisions.md.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pipeline.artifacts.records.evaluate import CheckResult
from pipeline.artifacts.verdict import Verdict
from pipeline.evaluation.baselines import describe_best_baseline
from pipeline.evaluation.context import EvaluationContext
from pipeline.evaluation.disparity import describe_disparities
from pipeline.evaluation.final_fit import FinalFit
from pipeline.evaluation.holdout import HoldoutResult
from pipeline.evaluation.threshold_results import ThresholdResult
from pipeline.evaluation.train_test_overlap import TrainTestOverlap
from pipeline.metrics.confidence_intervals import compute_intervals
from pipeline.metrics.dummy import compute_dummy_score
from pipeline.metrics.predictions import Predictions
from pipeline.metrics.registry import METRICS, get_display_name
from pipeline.splitting.training_set import SYNTHETIC_ROW
from pipeline.utils.arrays import Array
from pipeline.utils.errors import format_names

# The best of a search's many scores is biased upward, so its interval is widened. In simulation,
# random labels pass in up to 7% of runs at 1.5, and in 1% at 2.
_SELECTION_INTERVAL_SCALE = 1.8
_MAX_INFORMATIVE_WIDTH = 0.2  # A wider interval cannot tell a mediocre model from a good one.


@dataclass(frozen=True)
class BaselineComparison:
    """A score with its 95% interval, and the dummy baseline's score on the same rows.

    All four are multiplied by the metric's sign, so that greater is better.
    """

    score: float
    lower_bound: float
    upper_bound: float
    baseline_score: float  # NaN if the rows have a single class.

    @classmethod
    def from_result(cls, result: HoldoutResult, metric: str) -> BaselineComparison:
        return cls._from_interval(
            result.predictions, metric, result.scores[metric], result.intervals[metric]
        )

    @classmethod
    def from_predictions(
        cls, predictions: Predictions, groups: Array, metric: str, seed: int
    ) -> BaselineComparison:
        """Compute the interval by a bootstrap over `groups`."""
        interval = compute_intervals(predictions, groups, seed, only=metric)[metric]
        return cls._from_interval(predictions, metric, predictions.score(metric), interval)

    @classmethod
    def _from_interval(
        cls,
        predictions: Predictions,
        metric: str,
        score: float,
        interval: list[float],
    ) -> BaselineComparison:
        sign = METRICS[metric].sign
        lower, upper = sorted(sign * bound for bound in interval)
        dummy = compute_dummy_score(predictions, metric) if np.ptp(predictions.y_true) else math.nan
        return cls(sign * score, lower, upper, sign * dummy)

    def is_significant(self, interval_scale: float = 1) -> bool:
        """Return whether the interval, widened by `interval_scale`, lies above the baseline."""
        return self.score - interval_scale * (self.score - self.lower_bound) > self.baseline_score


def is_better_than_dummy(
    test: BaselineComparison, cv: BaselineComparison, has_selection_bias: bool
) -> bool:
    """Return whether the test score is significant, or the CV score is and the test agrees.

    `has_selection_bias` means that `cv` is not nested, so the model was selected by that score.
    """
    if test.is_significant():
        return True
    test_agrees = test.score > test.baseline_score and test.upper_bound >= cv.lower_bound
    is_inconclusive = math.isnan(test.baseline_score)
    interval_scale = _SELECTION_INTERVAL_SCALE if has_selection_bias else 1
    return (test_agrees or is_inconclusive) and cv.is_significant(interval_scale)


@dataclass(frozen=True)
class AcceptanceInputs:
    """The results that a verdict is based on. A field is None if it does not apply, or failed."""

    context: EvaluationContext
    final: FinalFit  # The deployed model.
    result: HoldoutResult
    nested: HoldoutResult | None  # If it was requested in addition to a test set.
    overlap: TrainTestOverlap | None
    threshold: ThresholdResult | None
    baselines: pd.DataFrame | None
    checks: dict[str, CheckResult | None]  # None if the check raised an exception.
    subgroups: pd.DataFrame | None = None  # The content of by.csv.

    @cached_property
    def metric(self) -> str:
        """The search's metric, unless it depends on a threshold that an objective has moved."""
        is_moved = self.threshold is not None and METRICS[self.context.metric].depends_on_threshold
        return "roc_auc" if is_moved else self.context.metric

    @property
    def comparison_metric(self) -> str:
        """R² is RMSE relative to the dummy's on the same rows, so it tests that more sharply."""
        return "r2" if self.metric == "rmse" else self.metric

    @cached_property
    def comparison(self) -> BaselineComparison:
        """On the holdout rows that are independent of the training rows."""
        result = self.overlap.independent if self.overlap else self.result
        if result is None:
            return BaselineComparison(math.nan, math.nan, math.nan, math.nan)
        return BaselineComparison.from_result(result, self.comparison_metric)

    def get_dummy_score(self) -> float:
        """Return the dummy baseline's score in `metric`, or NaN if `comparison` has none."""
        result = self.overlap.independent if self.overlap else self.result
        if result is None or math.isnan(self.comparison.baseline_score):
            return math.nan
        return compute_dummy_score(result.predictions, self.metric)


def build_verdict(inputs: AcceptanceInputs) -> Verdict:
    """Summarize the evaluation: the score first, then the other findings by severity."""
    rejection = _find_rejection_reason(inputs)
    alarms = [check.title for check in inputs.checks.values() if check and check.failed]
    caveats = _list_caveats(inputs)
    context, overlap, baselines = inputs.context, inputs.overlap, inputs.baselines
    subgroups = inputs.subgroups
    sentences = [
        _describe_score(inputs),
        overlap and not overlap.is_material and overlap.describe(inputs.metric),
        *caveats,
        rejection and f"{rejection}, so it is unusable. Do not use this model.",
        *([] if subgroups is None else describe_disparities(subgroups, context.metric)),
        inputs.threshold and inputs.threshold.describe(),
        context.task.describe_metrics(inputs.result.scores),
        _describe_nested_cv(inputs),
        None
        if baselines is None
        else describe_best_baseline(baselines, not rejection, inputs.context.metric),
        _describe_final_fit(inputs.final, inputs.result.is_nested),
    ]
    if alarms:
        titles = "; ".join(title[0].lower() + title[1:] for title in alarms)
        sentences.append(f"Review the failed checks before you use the model: {titles}.")
    elif not (rejection or caveats):
        sentences.append(f"All {len(inputs.checks)} diagnostic checks passed.")
    return Verdict(
        usable=not rejection,
        sentences=[sentence for sentence in sentences if sentence],
        alarms=len(alarms),
        scored="nested" if inputs.result.is_nested else "test",
        refit=inputs.final.is_refit,
        caveats=caveats,
    )


def _list_caveats(inputs: AcceptanceInputs) -> list[str]:
    """Return a sentence for each finding that undermines the test score."""
    caveats = []
    if inputs.overlap and inputs.overlap.is_material:
        caveats.append(inputs.overlap.describe(inputs.metric))
    is_group_missing = inputs.context.training.data.has_leaked_group
    if inputs.result.is_nested and is_group_missing is not None:
        caveats.append(
            f"{is_group_missing.sum():,} rows have no data.group value, so groups may leak across "
            "folds."
        )
    trained = set(inputs.context.training.data.target.values.tolist())
    untested = trained - set(inputs.result.predictions.y_true.tolist())
    if absent := [name for index, name in enumerate(inputs.context.classes) if index in untested]:
        caveats.append(
            f"No test row has the class {format_names(absent)}, so its recall is unknown."
        )
    if skipped := [name for name, check in inputs.checks.items() if check is None]:
        caveats.append(f"These checks could not run: {', '.join(skipped)}.")
    return caveats


def _find_rejection_reason(inputs: AcceptanceInputs) -> str | None:
    if not _is_accepted(inputs):
        baseline_score = inputs.get_dummy_score()
        suffix = (
            ""
            if math.isnan(baseline_score)
            else f" ({METRICS[inputs.metric].format(baseline_score)})"
        )
        return f"The model is not significantly better than the dummy baseline{suffix}"
    if inputs.threshold and not inputs.threshold.beats_constant_prediction:
        return "The model's misclassification cost is no lower than that of a constant prediction"
    return None


def _is_accepted(inputs: AcceptanceInputs) -> bool:
    test, context = inputs.comparison, inputs.context
    if _has_synthetic_anomalies(context) and not np.ptp(inputs.result.predictions.y_true):
        return True  # With independent columns they resemble normal rows, so they prove no fault.
    is_nested_conclusive = context.training.validation_only is None  # Outer folds lack those rows.
    if test.is_significant() or (inputs.result.is_nested and is_nested_conclusive):
        return test.is_significant()  # Cross-validation has nothing to add.
    if inputs.nested and is_nested_conclusive:
        cv = BaselineComparison.from_result(inputs.nested, inputs.comparison_metric)
    else:
        predictions, groups = context.out_of_fold.predictions, context.out_of_fold_groups
        seed = context.settings.seed
        cv = BaselineComparison.from_predictions(
            predictions, groups, inputs.comparison_metric, seed
        )
    return is_better_than_dummy(test, cv, has_selection_bias=not inputs.nested)


def _has_synthetic_anomalies(context: EvaluationContext) -> bool:
    extra = context.training.validation_only
    return extra is not None and bool(extra.row_numbers[0] == SYNTHETIC_ROW)


def _describe_score(inputs: AcceptanceInputs) -> str:
    result, context = inputs.result, inputs.context
    score = result.scores[inputs.metric]
    lower, upper = result.intervals[inputs.metric]
    to_text = METRICS[inputs.metric].format
    interval = f"95% interval {to_text(lower)} to {to_text(upper)}"
    value = f"{to_text(score)} {result.describe_rows()} ({interval})"
    if math.isnan(score):
        value = f"undefined {result.describe_rows()}"
    sentence = f"The {get_display_name(inputs.metric)} is {value}"
    if result.is_nested or inputs.metric != context.metric:
        return f"{sentence}."
    sentence += f", and {to_text(context.trial.score)} in cross-validation"
    if _has_synthetic_anomalies(context):
        sentence += " against synthetic anomalies"
    cv_row_count, row_count = context.fidelity.train_row_count, inputs.final.row_count
    if cv_row_count < min(context.fold_data.full_fidelity.train_row_count, row_count):
        # This explains a cross-validation score that is well below the test score.
        sentence += f", which trained on only {cv_row_count:,} of the model's {row_count:,} rows"
    return f"{sentence}."


def _describe_nested_cv(inputs: AcceptanceInputs) -> str | None:
    """Report the nested score, or suggest computing one if the test interval is wide."""
    if nested := inputs.nested:
        score = nested.format_score(inputs.metric)
        return f"Nested cross-validation on {len(nested):,} training rows gives {score}."
    has_other_rows = inputs.context.training.validation_only is not None  # Outer folds lack them.
    if inputs.result.is_nested or inputs.context.settings.data.test_path or has_other_rows:
        return None
    comparison = inputs.comparison
    unit = -comparison.baseline_score if METRICS[inputs.comparison_metric].has_target_units else 1
    if comparison.upper_bound - comparison.lower_bound > _MAX_INFORMATIVE_WIDTH * unit:
        return (
            "The test set is too small for a precise estimate: split.test_size=0 evaluates all "
            "rows by nested cross-validation."
        )
    return None


def _describe_final_fit(final: FinalFit, is_nested: bool) -> str | None:
    """State which rows the final model was fitted on, unless it is simply the training set."""
    rows = f"{final.row_count:,} rows"
    if final.row_count + final.threshold_holdout_row_count < len(final.data):
        rows = (
            f"only {final.row_count:,} of the {len(final.data):,} rows, the limit of the compute "
            "budget; a larger tune.effort uses more"
        )
    elif final.threshold_holdout_row_count:
        rows += f", and its threshold was tuned on {final.threshold_holdout_row_count:,} others"
    if final.is_refit:
        return (
            "These metrics are those of a model fitted on the training set alone. The final model "
            f"was refitted with the test set, on {rows}."
        )
    sentence = f"The final model was fitted on {rows}."
    if is_nested:
        return f"These metrics are those of the outer folds' models. {sentence}"
    return sentence if final.row_count < len(final.data) else None

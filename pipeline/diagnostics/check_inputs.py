"""The inputs of the diagnostic checks, and the constructor of their results."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.evaluate import CheckResult
from pipeline.config.schema import Settings
from pipeline.data.schema import Schema
from pipeline.evaluation.final_fit import FinalFit
from pipeline.evaluation.holdout import HoldoutResult
from pipeline.metrics.classification import compute_nanmean
from pipeline.metrics.dummy import compute_dummy_score
from pipeline.metrics.registry import METRICS
from pipeline.search.trials import Trial
from pipeline.splitting.training_set import TrainingSet

_EFFORT_MULTIPLIER = 3  # The affordable row count grows only with the square root of the budget.


def make_check_result(
    failed: bool, *, failed_title: str, passed_title: str, evidence: str, advice: str
) -> CheckResult:
    """Return a result with the title that applies, and with `advice` only if `failed`."""
    title = failed_title if failed else passed_title
    return CheckResult(
        title=title, failed=bool(failed), evidence=evidence, advice=advice if failed else ""
    )


@dataclass(frozen=True)
class CheckInputs:
    """The results that the checks examine. The checks run no further SVM fits."""

    settings: Settings
    schema: Schema
    training: TrainingSet
    trial: Trial  # The best one, with its out-of-fold predictions.
    trials: pd.DataFrame
    final: FinalFit  # The model that `result` evaluates.
    result: HoldoutResult
    tables: dict[Artifact, pd.DataFrame]  # Of the analyses that succeeded.
    has_threshold_objective: bool

    @property
    def out_of_fold(self) -> Any:
        """The task's type of `Predictions`."""
        return self.trial.cv_result.out_of_fold.predictions

    @property
    def train_score(self) -> float:
        return compute_nanmean(self.trial.cv_result.out_of_fold.train_scores)

    @property
    def effort_override(self) -> str:
        return f"tune.effort={_EFFORT_MULTIPLIER * self.settings.tune.effort:g}"

    @property
    def sign(self) -> int:
        return METRICS[self.settings.metric].sign

    @cached_property
    def unit(self) -> float:
        """The scale of score differences: 1, or the dummy's score if that is in target units."""
        metric = self.settings.metric
        return (
            compute_dummy_score(self.out_of_fold, metric) if METRICS[metric].has_target_units else 1
        )

    def format_score(self, score: float) -> str:
        return METRICS[self.settings.metric].format(score)

    def is_better(self, score: float, other: float, minimum: float, z: float = 2) -> bool:
        """Return whether `score` beats `other` by `minimum` units and `z` CV standard errors."""
        margin = max(minimum * self.unit, z * self.trial.standard_error)
        return bool(self.sign * (score - other) > margin)

    def suggest_overrides(self, *overrides: str, fallback: str) -> str:
        """Suggest those of `overrides` that are not in effect, or return `fallback` if all are."""
        settings, categorical = self.settings, self.trial.params.categorical
        in_effect = {
            f"tune={settings.tune.strategy}",
            f"tune.select={settings.tune.select}",
            f"tune.metric={settings.metric}",
            f"scale.method={settings.scale.method}",
            f"model.kernel={settings.model.kernel}",
            f"model.kernel={categorical.kernel}",  # What `auto` resolved to.
            f"model.solver={settings.model.solver}",
            f"model.class_weight={categorical.class_weight}",
        }
        untried = [override for override in overrides if override not in in_effect]
        return f"Try {' or '.join(untried)}." if untried else fallback

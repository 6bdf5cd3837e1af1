"""Trials, the selection of the best one, and its storage for the evaluate stage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, zip_longest
from typing import Any

import numpy as np

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.artifacts.serialization import load_dataclass, save_dataclass
from pipeline.artifacts.stage_writer import StageWriter
from pipeline.cross_validation.hyperparameters import (
    CategoricalParams,
    Fidelity,
    Hyperparameters,
    PathRequest,
)
from pipeline.cross_validation.results import CVResult
from pipeline.search.search_space import GridPoint, SearchConfig, SearchSpace
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError

_TIE_TOLERANCE = 1e-12  # A smaller relative score difference is rounding error.
_SMOOTHING_BANDWIDTH = 1.0  # In log2 units. An adjacent grid point then has a weight of 1/7.
# With more validation rows, a trial's own score is stable and smoothing only hides narrow peaks.
_MAX_SMOOTHED_ROWS = 20_000
_ROC_AUC_WEIGHT = 0.75  # On the benchmark tables, this gave better test scores than 0.5 or 1.


@dataclass(frozen=True)
class Trial:
    """The cross-validation of one set of hyperparameters at one fidelity."""

    number: int
    request: PathRequest  # Includes the regularization path, which determines the exact score.
    cv_result: CVResult
    grid_point: GridPoint
    greater_is_better: bool = True

    @property
    def params(self) -> Hyperparameters:
        return self.request.params

    @property
    def categorical(self) -> CategoricalParams:
        return self.request.params.categorical

    @property
    def fidelity(self) -> Fidelity:
        return self.request.fidelity

    @property
    def score(self) -> float:
        return self.cv_result.score

    @property
    def standard_error(self) -> float:
        return self.cv_result.standard_error

    @property
    def sign(self) -> int:
        return 1 if self.greater_is_better else -1

    @property
    def signed_score(self) -> float:
        """The score, negated if lower is better. The search maximizes it."""
        return self.sign * self.score

    @property
    def selection_score(self) -> float:
        """The signed score, blended with the ROC AUC, if measured, to reduce its variance."""
        if not self.has_roc_auc:
            return self.signed_score
        return (1 - _ROC_AUC_WEIGHT) * self.signed_score + _ROC_AUC_WEIGHT * self.cv_result.roc_auc

    @property
    def has_roc_auc(self) -> bool:
        return not math.isnan(self.cv_result.roc_auc)

    @property
    def is_complete(self) -> bool:
        return self.cv_result.converged and not math.isnan(self.score)

    def is_competitive(self, best: Trial, standard_errors: float) -> bool:
        """Return whether the score is at most `standard_errors` worse than that of `best`."""
        return self.signed_score >= best.signed_score - standard_errors * best.standard_error

    def to_row(self, classes: list[str]) -> dict[str, Any]:
        """Return the trial's row of trials.csv."""
        result = self.cv_result
        recalls = zip(classes, result.recalls, strict=False)  # Only classification has them.
        return {
            "number": self.number,
            "state": "COMPLETE" if self.is_complete else "FAIL",
            **self.params.to_row(),
            "score": self.score,
            "roc_auc": result.roc_auc,
            **{f"fold_{fold}": score for fold, score in result.scores_by_fold.items()},
            "rows": self.fidelity.train_row_count,
            "validation_rows": self.fidelity.validation_row_count,
            "folds": self.fidelity.fold_count,
            "converged": result.converged,
            "one_class": result.predicts_single_class,
            "support_share": result.support_fraction,
            **{f"recall_{name}": recall for name, recall in recalls},
            "log2_C_offset": self.grid_point.log_C,
            "log2_gamma_offset": self.grid_point.log_gamma if self.params.gamma else None,
        }


@dataclass(frozen=True)
class BestTrial:
    """The selected trial with its out-of-fold predictions, and the size of the final fit."""

    trial: Trial
    final_row_count: int

    @property
    def request(self) -> PathRequest:
        return self.trial.request

    def save(self, writer: StageWriter) -> None:
        """Write the trial. Its durations go to the timings, so that the file is reproducible."""
        folds = self.trial.cv_result.out_of_fold.folds
        writer.timings["fold_seconds"] = [[f.fit_seconds, f.predict_seconds] for f in folds]
        save_dataclass(self._replace_durations([]), writer.get_path(Artifact.BEST_TRIAL))

    @classmethod
    def load(cls, run: RunDirectory) -> BestTrial:
        best = load_dataclass(cls, run.get_path(Artifact.BEST_TRIAL))
        return best._replace_durations(run.load_timings("tune").fold_seconds)

    def _replace_durations(self, seconds: Sequence[tuple[float, float]]) -> BestTrial:
        """Return a copy with each fold's (fit, predict) seconds, or NaN if `seconds` is empty."""
        folds = []
        for fold, durations in zip_longest(self.trial.cv_result.folds, seconds):
            fit, predict = durations or (math.nan, math.nan)
            detail = fold.detail and replace(fold.detail, fit_seconds=fit, predict_seconds=predict)
            folds.append(replace(fold, detail=detail))
        return replace(self, trial=replace(self.trial, cv_result=CVResult(folds)))


@dataclass(frozen=True)
class TrialSelector:
    """Compares trials. Ties go to the simpler model."""

    config: SearchConfig
    space: SearchSpace

    def get_highest_scoring(self, trials: Sequence[Trial]) -> Trial:
        """Return the eligible trial with the best cross-validation score."""
        eligible = _filter_eligible(trials)
        scores = np.array([trial.signed_score for trial in eligible])
        return self._get_simplest(_filter_maximal(eligible, np.fmax(scores, -np.inf)))

    def get_best(self, trials: Sequence[Trial]) -> Trial:
        """Return the trial of the best selection score within one standard error of the top score.

        The top score is biased upward by noise. The ROC AUC of a trial and its neighbors has less
        variance. If the ROC AUC was not measured, the top score wins.
        """
        top = self.get_highest_scoring(trials)
        if not top.is_complete or not top.has_roc_auc:
            return top
        candidates = _filter_within(trials, top.standard_error)
        if top.fidelity.validation_row_count * top.fidelity.fold_count >= _MAX_SMOOTHED_ROWS:
            scores = np.array([trial.selection_score for trial in candidates])
        else:
            scores = _compute_smoothed_scores(candidates, _filter_eligible(trials))
        return self._get_simplest(_filter_maximal(candidates, scores))

    def select(self, trials: Sequence[Trial]) -> Trial:
        """Return the trial that `config.select` chooses. Raise `InputError` if none converged."""
        top = self.get_highest_scoring(trials)
        if not top.is_complete:
            raise InputError(
                "No candidate converged within the solver's iteration limit. Try smaller values "
                "in tune.C, scale.method=standard, or model.solver=linear."
            )
        if self.config.select == "simplest":
            return self._get_simplest(_filter_within(trials, top.standard_error))
        if self.config.select == "recall":
            return self._get_best_by_recall(_filter_within(trials, self.config.max_loss))
        return self.get_best(trials)

    def _get_simplest(self, trials: Sequence[Trial]) -> Trial:
        return min(trials, key=lambda trial: self.space.get_complexity(trial.params))

    def _get_best_by_recall(self, trials: Sequence[Trial]) -> Trial:
        recalls = np.array([trial.cv_result.recalls for trial in trials])
        if self.config.recall_of is not None:
            recalls = recalls[:, [self.config.recall_of]]
        return self.get_best(_filter_maximal(trials, np.nan_to_num(recalls, nan=1).min(axis=1)))


def _compute_smoothed_scores(trials: Sequence[Trial], neighbors: Sequence[Trial]) -> Array:
    """Return each trial's Gaussian-weighted mean selection score over its own configuration."""
    offsets = _get_coordinates(trials)[:, None] - _get_coordinates(neighbors)
    weights = np.exp(-(offsets**2).sum(axis=2) / (2 * _SMOOTHING_BANDWIDTH**2))
    codes = {trial.categorical: index for index, trial in enumerate(neighbors)}
    neighbor_codes = [codes[trial.categorical] for trial in neighbors]
    weights *= np.equal.outer([codes[trial.categorical] for trial in trials], neighbor_codes)
    return weights @ [trial.selection_score for trial in neighbors] / weights.sum(axis=1)


def _get_coordinates(trials: Sequence[Trial]) -> Array:
    """Return log2 of gamma and of C * gamma, since models with equal C * gamma are similar."""
    points = [trial.grid_point for trial in trials]
    return np.array([(point.log_gamma, point.log_gamma + point.log_C) for point in points])


def _filter_eligible(trials: Sequence[Trial]) -> list[Trial]:
    """Prefer trials that converged and, among those, trials that predict several classes."""
    ranks = [(trial.is_complete, not trial.cv_result.predicts_single_class) for trial in trials]
    best_rank = max(ranks)
    return [trial for trial, rank in zip(trials, ranks, strict=True) if rank == best_rank]


def _filter_within(trials: Sequence[Trial], tolerance: float) -> list[Trial]:
    """Return the eligible trials whose score is at most `tolerance` worse than the best."""
    eligible = _filter_eligible(trials)
    scores = np.array([trial.signed_score for trial in eligible])
    return _filter_maximal(eligible, scores, tolerance)


def _filter_maximal(trials: Sequence[Trial], values: Array, tolerance: float = 0) -> list[Trial]:
    top = values.max()
    return list(compress(trials, values >= top - tolerance - _TIE_TOLERANCE * abs(top)))

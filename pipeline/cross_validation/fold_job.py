"""The unit of work: one fold of one regularization path."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from pipeline.cross_validation.fold_data import Batch, FoldData
from pipeline.cross_validation.hyperparameters import Hyperparameters, PathRequest
from pipeline.cross_validation.results import FoldPredictions, FoldResult
from pipeline.metrics.classification import score_predictions
from pipeline.metrics.predictions import Predictions, concatenate_predictions
from pipeline.metrics.standard_errors import compute_standard_errors
from pipeline.splitting.stratified import subsample
from pipeline.splitting.training_set import SYNTHETIC_ROW
from pipeline.svm.fit import RegularizationPath, SVMProblem, estimate_fit_bytes, fit_path
from pipeline.svm.kernel_expansion import KernelExpansion
from pipeline.svm.multiclass import MulticlassStrategy
from pipeline.svm.options import SolverOptions
from pipeline.tasks.base import Task
from pipeline.utils.arrays import Array, get_size_in_bytes, iter_slices

# The KKT tolerance of a validation fit grows with its rows, which keeps its effect on a score even.
_TOLERANCE_PER_ROW = 4e-6
_MIN_VALIDATION_TOLERANCE = 1e-3
MAX_VALIDATION_TOLERANCE = 1e-2
# The squared hinge's decision value averages the residuals of many free rows, so they may be
# larger. This factor halves the work, and moves a ROC AUC by up to 0.0003.
_SQUARED_HINGE_TOLERANCE_FACTOR = 10
_MAX_ITER_FACTOR = 2.0  # A fifth of a final fit's: a candidate that needs more is seldom good.
_TRAIN_SCORE_ROWS = 2000  # They estimate a training score to about 0.01.
_MAX_BLOCK_VALUES = 4_000_000  # Decision values at a time: 200 classes have 19,900 for each C.
_SIZE_PROBE_ROWS = 20  # Enough to estimate the bytes of a row.


class FoldModel(NamedTuple):
    """A model that was fitted on one fold, with what it was fitted from."""

    expansion: KernelExpansion
    strategy: MulticlassStrategy
    params: Hyperparameters
    train_batch: Batch


# A name in the metric registry, or a function of a fold's model and the rows to score.
type Scoring = str | Callable[[FoldModel, Batch], float]


@dataclass(frozen=True)
class SharedJobData:
    """What all jobs of a search share. It is sent to each Dask worker once."""

    fold_data: FoldData
    task: Task
    metric: Scoring
    solver_options: SolverOptions = field(default_factory=SolverOptions)
    monotone: dict[int, int] = field(default_factory=dict)  # As in `SVMProblem`.

    def build_problem(self, params: Hyperparameters, batch: Batch) -> SVMProblem:
        """Return the task's problem on these rows."""
        problem = self.task.build_problem(batch.X, batch.target, params.kernel, params.categorical)
        return replace(problem, monotone=self.monotone)

    def fit_validation_path(
        self, params: Hyperparameters, batch: Batch, C_values: Sequence[float], thread_count: int
    ) -> RegularizationPath:
        """Fit at each of the ascending `C_values`, only as exactly as a score needs."""
        tolerance = np.clip(
            _TOLERANCE_PER_ROW * len(batch), _MIN_VALIDATION_TOLERANCE, MAX_VALIDATION_TOLERANCE
        )
        if params.categorical.loss == "squared_hinge" and params.categorical.solver == "exact":
            tolerance *= _SQUARED_HINGE_TOLERANCE_FACTOR
        options = replace(
            self.solver_options,
            tolerance=float(tolerance),
            max_iter_factor=_MAX_ITER_FACTOR,
            thread_count=thread_count,
        )
        problem = self.build_problem(params, batch)
        return fit_path(problem, C_values, params.categorical.solver, options)


class Job[Result](Protocol):
    """Work on one fold. Its result depends neither on `thread_count` nor on where it runs."""

    def __call__(self, shared: SharedJobData, thread_count: int, /) -> Result: ...

    def estimate_memory(self, shared: SharedJobData, /) -> float:
        """Return the job's approximate peak memory, in bytes."""


class DetailLevel(IntEnum):
    """How much a cross-validation returns. Each level includes the lower ones."""

    SCORE = 0
    RANKING = 1  # The ROC AUC.
    LABELS = 2  # Each row's label and class scores, at the request's own C.
    PREDICTIONS = 3  # Its decision values too, which are many under one-vs-one.


@dataclass(frozen=True)
class FoldJob:
    """Fits a request's path on one fold, and scores it on that fold's validation rows."""

    request: PathRequest
    fold: int
    detail_level: DetailLevel

    def __call__(self, shared: SharedJobData, thread_count: int) -> list[FoldResult]:
        """Return a result for each value of C."""
        params, fidelity = self.request.params, self.request.fidelity
        data, scaling = shared.fold_data, params.categorical.scaling
        train = data.get_train_batch(self.fold, scaling, fidelity.train_row_count)
        validation = data.get_validation_batch(self.fold, scaling, fidelity.validation_row_count)

        start_time = time.perf_counter()
        path = shared.fit_validation_path(params, train, self.request.C_values, thread_count)
        fit_end_time = time.perf_counter()
        predictions, decision_values = self._predict(shared.task, path, validation, thread_count)
        predict_end_time = time.perf_counter()

        results = self._score(shared, path, train, validation, predictions)
        if self.detail_level >= DetailLevel.LABELS:
            step = self.request.step
            detail = FoldPredictions(
                validation.indices,
                decision_values,
                predictions[step],
                self._score_training_rows(shared, path, train),
                path.count_support_vectors()[step],
                fit_seconds=fit_end_time - start_time,
                predict_seconds=predict_end_time - fit_end_time,
            )
            results[step] = replace(results[step], detail=detail)
        return results

    def estimate_memory(self, shared: SharedJobData) -> float:
        categorical = self.request.params.categorical
        X = shared.fold_data.get_validation_batch(0, categorical.scaling, _SIZE_PROBE_ROWS).X
        row_bytes = get_size_in_bytes(X) / X.shape[0]
        row_count = self.request.fidelity.train_row_count
        return estimate_fit_bytes(row_count, row_bytes, categorical.solver, shared.solver_options)

    def _predict(
        self, task: Task, path: RegularizationPath, batch: Batch, thread_count: int
    ) -> tuple[list[Predictions], Array]:
        """Return the predictions for each C and, if requested, the decision values at the own C."""
        categorical = self.request.params.categorical
        kept_columns = slice(None if self.detail_level >= DetailLevel.PREDICTIONS else 0)
        blocks = []
        decision_blocks = []
        for rows in iter_slices(
            len(batch), 1 + _MAX_BLOCK_VALUES // len(path.expansion.intercepts)
        ):
            block = batch.take(rows)
            by_step = path.compute_decision_values(block.X, thread_count)
            blocks.append([task.predict(values, block.target, categorical) for values in by_step])
            decision_blocks.append(by_step[self.request.step][:, kept_columns].copy())
        predictions = [concatenate_predictions(parts) for parts in zip(*blocks, strict=True)]
        return predictions, np.concatenate(decision_blocks)

    def _score(
        self,
        shared: SharedJobData,
        path: RegularizationPath,
        train: Batch,
        validation: Batch,
        predictions: list[Predictions],
    ) -> list[FoldResult]:
        metric, sample_weight = shared.metric, validation.target.sample_weight
        steps = range(path.step_count)
        if isinstance(metric, str):
            scores = score_predictions(predictions, metric, sample_weight)
            errors = compute_standard_errors(predictions, metric, sample_weight)
        else:
            scores = [metric(self._get_model(path, step, train), validation) for step in steps]
            errors = [0.0] * len(steps)
        roc_aucs = [math.nan] * len(steps)
        if self.detail_level >= DetailLevel.RANKING and "roc_auc" in predictions[0].metric_names:
            roc_aucs = score_predictions(predictions, "roc_auc", sample_weight)
        diagnostics = shared.task.diagnose(predictions, sample_weight)
        support_counts = path.count_support_vectors()
        return [
            FoldResult(
                scores[step],
                errors[step],
                roc_aucs[step],
                diagnostics[step].recalls,
                support_fraction=support_counts[step] / len(train),
                converged=bool(path.converged[step]),
                predicts_single_class=diagnostics[step].is_constant,
                work=float(path.work),
                fold=self.fold,
            )
            for step in steps
        ]

    def _get_model(self, path: RegularizationPath, step: int, train: Batch) -> FoldModel:
        params = self.request.path_params[step]
        return FoldModel(path.get_expansion(step), path.strategy, params, train)

    def _score_training_rows(
        self, shared: SharedJobData, path: RegularizationPath, train: Batch
    ) -> float:
        step = self.request.step
        original = np.flatnonzero(train.indices != SYNTHETIC_ROW)
        sampled = subsample(train.target.strata[original], _TRAIN_SCORE_ROWS, seed=0)
        sample = train.take(original[sampled])
        if not isinstance(shared.metric, str):
            return shared.metric(self._get_model(path, step, train), sample)
        job = replace(self, detail_level=DetailLevel.SCORE)
        predictions, _ = job._predict(shared.task, path, sample, thread_count=1)
        return predictions[step].score(shared.metric, sample.target.sample_weight)

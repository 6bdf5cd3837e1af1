"""Builds the search configuration and the executor from the settings and the training set."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from pipeline.config.schema import Settings
from pipeline.cross_validation.executor import CVExecutor
from pipeline.cross_validation.fold_data import FoldData
from pipeline.cross_validation.fold_job import SharedJobData
from pipeline.data.schema import Schema
from pipeline.kernels.kernel import Kernel
from pipeline.metrics.registry import METRICS
from pipeline.preprocessing.candidates import get_candidate_kernels, get_candidate_scalers
from pipeline.preprocessing.fold_preprocessors import FoldFeatures
from pipeline.preprocessing.preprocessor import Preprocessor
from pipeline.search.monotone_constraints import resolve_constraints
from pipeline.search.search_space import SearchConfig
from pipeline.splitting.training_set import FULL_TRAINING_SET, TrainingSet
from pipeline.svm.options import SolverOptions
from pipeline.tasks.base import Task
from pipeline.tasks.classification.labels import get_class_index
from pipeline.tasks.registry import make_task
from pipeline.utils.parallel import get_thread_count
from pipeline.utils.progress import SILENT, Progress
lazy from pipeline.cross_validation.dask_executor import open_dask_backend

# Fractions of compute.memory_gb. For reproducibility, neither depends on the number of threads.
_KERNEL_CACHE_FRACTION = 1 / 4
_FEATURE_CACHE_FRACTION = 1 / 8


@dataclass(frozen=True)
class TrainingContext:
    """The training set with a preprocessor for each fold, followed by one for all rows."""

    settings: Settings
    schema: Schema
    training: TrainingSet
    preprocessors: list[Preprocessor]

    @property
    def full_preprocessor(self) -> Preprocessor:
        return self.preprocessors[FULL_TRAINING_SET]

    @cached_property
    def task(self) -> Task:
        return make_task(self.settings, self.schema)

    @property
    def solver_options(self) -> SolverOptions:
        return SolverOptions(cache_bytes=int(_KERNEL_CACHE_FRACTION * self._memory_bytes))

    @cached_property
    def search_config(self) -> SearchConfig:
        tune, classes = self.settings.tune, self.schema.classes
        metric = METRICS[self.settings.metric]
        recall_of = None
        if tune.recall_of is not None:
            recall_of = get_class_index(tune.recall_of, classes, "tune.recall_of")
        return SearchConfig(
            self._get_options(),
            classes,
            strategy=tune.strategy,
            trials=tune.trials,
            C_values=(*tune.C, *(1 / nu for nu in tune.nu)),
            gamma_values=tuple(tune.gamma),
            select=tune.select,
            recall_of=recall_of,
            max_loss=tune.max_loss,
            effort=tune.effort,
            compare_solvers=self.settings.model.solver == "auto"
            and self.settings.allows("model.solver", "linear"),
            greater_is_better=metric.greater_is_better,
            is_score_bounded=all(map(math.isfinite, metric.bounds)),
            seed=self.settings.seed,
        )

    def make_fold_data(self) -> FoldData:
        settings, training = self.settings, self.training
        extra = training.validation_only
        return FoldData(
            FoldFeatures(training.data.features, self.preprocessors),
            training.data.target,
            training.folds,
            sampler=partial(training.sample, seed=settings.seed),
            smote_seed=settings.seed if settings.model.smote else None,
            cache_bytes=_FEATURE_CACHE_FRACTION * self._memory_bytes,
            validation_only=None
            if extra is None
            else (FoldFeatures(extra.features, self.preprocessors), extra.target),
        )

    def make_local_executor(self, progress: Progress = SILENT) -> CVExecutor:
        """Return an executor that runs on this process's threads."""
        monotone = resolve_constraints(self.settings, self.schema)
        shared = SharedJobData(
            self.make_fold_data(), self.task, self.settings.metric, self.solver_options, monotone
        )
        thread_count = get_thread_count(self.settings.compute.jobs)
        fit_bytes = (1 - _FEATURE_CACHE_FRACTION) * self._memory_bytes
        return CVExecutor(shared, thread_count, fit_bytes, progress)

    @contextmanager
    def open_executor(self, progress: Progress) -> Iterator[CVExecutor]:
        """Yield an executor on the backend that `compute.backend` names."""
        local = self.make_local_executor(progress)
        compute = self.settings.compute
        if compute.backend == "threads":
            yield local
            return
        shared = self.make_local_executor().shared  # A separate copy, whose caches stay empty.
        with open_dask_backend(shared, compute.address, local.thread_count) as backend:
            yield replace(local, backend=backend)

    @property
    def _memory_bytes(self) -> float:
        return self.settings.compute.memory_gb * 2**30

    def _get_options(self) -> dict[str, list[Any]]:
        model = self.settings.model
        kernels = get_candidate_kernels(self.settings)
        has_degree = Kernel(kernels[0]).has_degree
        return {
            "scaler": get_candidate_scalers(
                self.settings, self.schema, self.full_preprocessor.statistics
            ),
            **self.task.get_search_axes(self.settings, self.training.data.target),
            "kernel": kernels,
            "degree": model.degree if has_degree else [0],
            "coef0": model.coef0 if has_degree else [0.0],
            "solver": ["exact" if model.solver == "auto" else model.solver],
        }

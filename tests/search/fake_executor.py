"""A fake executor that computes scores from a function instead of fitting models."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from pipeline.cross_validation.executor import CVExecutor
from pipeline.cross_validation.fold_data import FoldData, PrecomputedFeatures
from pipeline.cross_validation.fold_job import SharedJobData
from pipeline.cross_validation.results import CVResult, FoldResult
from pipeline.data.target import Target
from pipeline.search.search_space import SearchConfig, SearchSpace
from pipeline.search.trial_storage import TrialStorage
from pipeline.search.tuning import run_search
from pipeline.splitting.training_set import Fold
from pipeline.tasks.classification.task import ClassificationTask

STANDARD_ERROR = 0.004
WORK_PER_ROW_PAIR = 3
RBF_OPTIONS = {"kernel": ["rbf"], "scaler": ["standard"]}
AUTO_OPTIONS = {
    "kernel": ["rbf", "laplace", "linear"],
    "scaler": ["standard", "weighted", "minmax"],
}


@dataclass(frozen=True)
class FakeExecutor(CVExecutor):
    compute_score: Any = None  # A function of (categorical, point, row_count).
    space: Any = None
    requests: list = field(default_factory=list)

    def cross_validate(self, description, requests, detail_level=None):
        for request in requests:
            self.requests.append(request)
            yield [self._make_result(params, request.fidelity) for params in request.path_params]

    def _make_result(self, params, fidelity):
        score = self.compute_score(
            params.categorical, self.space.to_grid_point(params), fidelity.train_row_count
        )
        work = WORK_PER_ROW_PAIR * fidelity.train_row_count**2
        result = partial(FoldResult, score, STANDARD_ERROR, recalls=(score, score), work=work)
        return CVResult([result(fold=fold) for fold in range(fidelity.fold_count)])


def make_executor(compute_score, row_count=1000, options=RBF_OPTIONS):
    rng = np.random.default_rng(0)
    indices = np.arange(row_count)
    folds = [Fold(indices[indices % 5 != k], indices[indices % 5 == k]) for k in range(5)]
    data = FoldData(
        PrecomputedFeatures(rng.normal(size=(row_count, 4))),
        Target.from_class_indices(rng.integers(2, size=row_count)),
        folds,
    )
    options = {
        "multiclass": ["ovo"],
        "class_weight": ["none"],
        "degree": [0],
        "coef0": [0],
    } | options
    shared = SharedJobData(data, ClassificationTask(2), "accuracy")
    return FakeExecutor(shared, compute_score=compute_score, space=SearchSpace(options, data))


def run_fake_search(executor, storage=None, **config):
    return run_search(
        SearchConfig(executor.space.options, ["a", "b"], **config),
        executor,
        storage or TrialStorage(),
    )


def compute_peak_score(point, log_gamma, log_C, height=0.9):
    return height - 0.002 * ((point.log_gamma - log_gamma) ** 2 + (point.log_C - log_C) ** 2)

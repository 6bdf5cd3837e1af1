"""The learning curve: the best trial on a half, a quarter and so on of each fold's rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.cross_validation.hyperparameters import PathRequest
from pipeline.evaluation.context import EvaluationContext
from pipeline.metrics.classification import compute_nanmean
from pipeline.search.budget import ANALYSIS_WORK

_HALVING_COUNT = 4  # Down to a sixteenth of the rows.
_MIN_ROWS = 10
_MIN_ROWS_PER_CLASS = 3


def compute_learning_curve(context: EvaluationContext) -> pd.DataFrame:
    """Return a row for each training set size, ascending. The last is the best trial's."""
    requests = [*_iter_subsampled_requests(context), context.best.request]
    cv_results = context.cross_validate("learning curve", requests)
    return pd.DataFrame(
        {
            "rows": request.fidelity.train_row_count,
            "folds": request.fidelity.fold_count,
            "train_mean": compute_nanmean(cv_result.out_of_fold.train_scores),
            "train_std": pd.Series(cv_result.out_of_fold.train_scores).std(ddof=0),
            "validation_mean": cv_result.score,
            "validation_std": np.nanstd(cv_result.scores),
            "support_share": cv_result.support_fraction,
        }
        for request, cv_result in zip(requests, cv_results, strict=True)
    )


def _iter_subsampled_requests(context: EvaluationContext) -> Iterator[PathRequest]:
    """Yield ascending sizes. Small ones get more folds than the best trial, within the budget."""
    min_row_count = max(_MIN_ROWS, _MIN_ROWS_PER_CLASS * len(context.classes))
    fold_count_range = context.fidelity.fold_count, len(context.training.folds)
    work = ANALYSIS_WORK / _HALVING_COUNT
    for exponent in range(_HALVING_COUNT, 0, -1):
        row_count = context.fidelity.train_row_count // 2**exponent
        if row_count >= min_row_count:
            path_count = context.budget.count_affordable_paths(context.trial, row_count, work)
            fold_count = int(np.clip(path_count, *fold_count_range))
            fidelity = replace(context.fidelity, train_row_count=row_count, fold_count=fold_count)
            yield PathRequest.from_single_C(context.params, fidelity)

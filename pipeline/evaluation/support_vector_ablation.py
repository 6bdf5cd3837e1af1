"""Support-vector ablation: refit without the support vectors, and on them alone."""

from dataclasses import replace

import numpy as np

from pipeline.artifacts.records.evaluate import AblationFit, AblationResult
from pipeline.data.labeled_data import LabeledData
from pipeline.evaluation.context import EvaluationContext
from pipeline.evaluation.final_fit import FinalFit
from pipeline.search.budget import ANALYSIS_WORK, NEAR_FULL_FRACTION
from pipeline.splitting.stratified import subsample
from pipeline.splitting.training_set import FULL_TRAINING_SET
from pipeline.svm.fit import fit_path
from pipeline.utils.arrays import Array

_MAX_TEST_ROWS = 5000  # These estimate a score to about half a point.
_COSTLY_FIT_COUNT = 2  # The subsample and its support vectors. The other rows are separable.


def run_support_vector_ablation(
    context: EvaluationContext, final: FinalFit, test: LabeledData
) -> AblationResult:
    """Refit with the same preprocessing, gamma and per-class C. Large data is subsampled."""
    context.executor.progress.start_step("support-vector ablation", 0)
    shared = context.executor.shared
    params = context.params
    scaling = params.categorical.scaling
    solver, row_count = _choose_solver_and_row_count(context)
    options = replace(shared.solver_options, thread_count=context.executor.thread_count)
    is_same_solver = solver == params.categorical.solver
    reuses_final_fit = is_same_solver and row_count >= NEAR_FULL_FRACTION * len(final.batch)
    batch = final.batch
    if not reuses_final_fit:
        batch = context.fold_data.get_train_batch(FULL_TRAINING_SET, scaling, row_count)
    problem = shared.build_problem(params, batch)
    strategy = problem.strategy
    path = final.path if reuses_final_fit else fit_path(problem, [params.C], solver, options)
    test_indices = subsample(test.target.strata, _MAX_TEST_ROWS, seed=0)
    X_test = final.preprocessor.transform(test.features, scaling, test_indices)
    original_values = path.compute_decision_values(X_test, options.thread_count)[0]

    def score(decision_values: Array) -> float:
        predictions = strategy.to_predictions(decision_values, test.target.values[test_indices])
        return predictions.score(context.metric)

    def refit_subset(mask: Array) -> AblationFit:
        class_counts = np.bincount(problem.y[mask], minlength=strategy.class_count)
        if missing := [context.classes[index] for index in np.flatnonzero(class_counts == 0)]:
            return AblationFit(row_count=mask.sum(), missing_classes=missing)
        subset = replace(
            problem, X=problem.X[mask], y=problem.y[mask], sample_weight=problem.sample_weight[mask]
        )
        subset_path = fit_path(subset, [params.C], solver, options)
        values = subset_path.compute_decision_values(X_test, options.thread_count)[0]
        return AblationFit(
            row_count=mask.sum(),
            score=score(values),
            label_agreement=np.mean(strategy.predict(values) == strategy.predict(original_values)),
            max_decision_change=np.abs(values - original_values).max(),
        )

    is_support_vector = np.diff(path.get_dual_coef(0).indptr) > 0
    return AblationResult(
        all_rows=AblationFit(row_count=len(batch), score=score(original_values)),
        is_subsampled=not reuses_final_fit,
        without_support_vectors=refit_subset(~is_support_vector),
        only_support_vectors=refit_subset(is_support_vector),
    )


def _choose_solver_and_row_count(context: EvaluationContext) -> tuple[str, int]:
    categorical = context.params.categorical
    work = ANALYSIS_WORK / _COSTLY_FIT_COUNT
    if categorical.solver != "nystroem":
        return categorical.solver, context.budget.get_affordable_rows(context.trial, work)
    exact = replace(categorical, solver="exact")  # Nystroem's landmarks would change with the rows.
    return "exact", int(context.budget.estimate_affordable_rows(exact, work))

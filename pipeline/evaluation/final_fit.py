"""Fit the best trial's hyperparameters on the whole training set, and assemble the model."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.artifacts.layout import FORMAT_VERSION
from pipeline.artifacts.records.evaluate import FitSummary
from pipeline.cross_validation.fold_data import Batch
from pipeline.cross_validation.fold_job import DetailLevel
from pipeline.cross_validation.hyperparameters import PathRequest
from pipeline.cross_validation.results import OutOfFoldPredictions
from pipeline.data.labeled_data import LabeledData
from pipeline.evaluation.context import EvaluationContext
from pipeline.evaluation.holdout import HoldoutResult
from pipeline.model.model import Model
from pipeline.model.reference_profile import (
    HoldoutMetrics,
    build_reference_profile,
    hash_training_rows,
)
from pipeline.model.support_vectors import SupportVectors
from pipeline.preprocessing.feature_selection import select_model_columns
from pipeline.preprocessing.fold_preprocessors import fit_preprocessors
from pipeline.preprocessing.preprocessor import Preprocessor
from pipeline.search.budget import NEAR_FULL_FRACTION
from pipeline.search.training_context import TrainingContext
from pipeline.splitting.training_set import FULL_TRAINING_SET, SYNTHETIC_ROW, TrainingSet
from pipeline.svm.fit import RegularizationPath, fit_path
from pipeline.svm.kernel_expansion import KernelExpansion
from pipeline.svm.options import MAX_CACHED_ROWS
from pipeline.tasks.classification.output import ClassificationOutput
from pipeline.tasks.classification.threshold import ThresholdObjective
from pipeline.utils.arrays import Array, get_evenly_spaced_indices

_HOLDOUT_FRACTION = 0.1  # Of the rows. Excluding so few hardly changes the fit.
# These estimate a rate of 10% to within a point. With fewer, out-of-fold values do better.
_MIN_HOLDOUT_ROWS = 1000
_MAX_HOLDOUT_ROWS = 10_000
_MAX_STORED_SUPPORT_VECTORS = 2000  # For `rows_for`, if they are not the model's basis vectors.
_BACKGROUND_WORK = 2e7  # Background rows x basis vectors x stored features, per explained row.
_BACKGROUND_ROW_RANGE = (10, 50)  # Fewer bias the SHAP base value; more change it little.

# Without a full kernel cache, each halving of the KKT violation recomputes most of the matrix.
_LARGE_SQUARED_HINGE_TOLERANCE = 0.05


@dataclass(frozen=True)
class FinalFit:
    """A deployable model, with the data and the dual solution that it came from."""

    data: LabeledData  # The rows that were available, with the model's columns.
    batch: Batch  # The rows that it was trained on.
    preprocessor: Preprocessor  # As fitted, for rows with all the table's columns.
    path: RegularizationPath
    model: Model
    background_row_numbers: Array
    threshold_holdout_row_count: int
    is_refit: bool = False  # Whether `data` includes the test rows.

    @property
    def row_count(self) -> int:
        """The number of training rows, without synthetic ones."""
        return _count_real_rows(self.batch)

    @property
    def support_vector_count(self) -> int:
        return self.path.count_support_vectors()[0]

    def to_record(self) -> FitSummary:
        return FitSummary(
            row_count=self.row_count,
            is_refit=self.is_refit,
            converged=self.path.converged[0],
            probability_threshold=self.model.output.probability_threshold,
            background_rows=self.background_row_numbers.tolist(),
        )

    def get_support_vectors(self) -> SupportVectors:
        """Return the support vectors that are not synthetic, and each margin's width."""
        expansion = self.model.expansion
        dual_coef = self.path.get_dual_coef(0)
        decision_values = self.path.get_support_decision_values(0).data
        support = np.flatnonzero(np.diff(dual_coef.indptr))
        starts = dual_coef.indptr[support]
        alpha = np.maximum.reduceat(np.abs(dual_coef.data), starts)
        signs = np.sign(dual_coef.data)
        slack = np.maximum.reduceat(1 - signs * decision_values, starts)
        if expansion.is_log_scale:  # A one-class SVM's margin is at 0.
            slack = -decision_values
        if self.batch.target.is_continuous:  # The absolute residual, in the target's units.
            slack = signs * (self.batch.target.values[support] - decision_values)
        if expansion.kernel.is_linear:
            squared_norms = (expansion.basis_vectors**2).sum(axis=1)
        else:
            kernel_sums = decision_values - expansion.intercepts[dual_coef.indices]
            if expansion.additive:
                kernel_sums -= expansion.split_rows(self.batch.X[support])[1][:, 0]
            products = dual_coef.data * kernel_sums
            squared_norms = np.bincount(dual_coef.indices, products, dual_coef.shape[1])
        widths = 2 / np.sqrt(np.maximum(squared_norms, np.finfo(float).tiny))
        indices = self.batch.indices[support]
        is_real = indices != SYNTHETIC_ROW
        return SupportVectors(indices[is_real], alpha[is_real], slack[is_real].clip(0), widths)


def fit_final_model(context: EvaluationContext) -> FinalFit:
    """Fit the best trial on as many training rows as the compute budget allows."""
    return _fit_model(context, context.training_context, context.best.final_row_count)


def refit_with_test_rows(context: EvaluationContext, test: LabeledData) -> FinalFit:
    """Refit the preprocessor and the SVM. Calibration still uses the out-of-fold values."""
    training = TrainingSet(concatenate_test_rows(context.training.data, test), folds=[])
    preprocessors = fit_preprocessors(context.settings, context.training_context.schema, training)
    combined = replace(context.training_context, training=training, preprocessors=preprocessors)
    row_count = context.best.final_row_count
    if row_count >= len(context.training.data):
        row_count = len(training.data)
    return replace(_fit_model(context, combined, row_count), is_refit=True)


def concatenate_test_rows(training: LabeledData, test: LabeledData) -> LabeledData:
    """Return the data of a refit: the training rows, then the test rows that are not duplicates."""
    is_separate_file = np.isin(test.row_numbers, training.row_numbers).any()
    if is_separate_file:  # Continue the training file's row numbers.
        test = replace(test, row_numbers=training.row_numbers.max() + 1 + test.row_numbers)
    if test.is_in_training is not None:
        test = test.take(np.flatnonzero(~test.is_in_training))
    return training.concatenate(test)


def attach_reference_profile(
    final: FinalFit, context: EvaluationContext, result: HoldoutResult
) -> FinalFit:
    """Add to the model the distributions and metrics that `monitor` compares new data with."""
    model = final.model
    predictions, groups = result.predictions, result.holdout.groups
    if result.is_nested:  # Those decision values come from other models, on other scales.
        out_of_fold = context.out_of_fold.drop_validation_only_rows()
        y_true = out_of_fold.predictions.y_true
        predictions = model.output.to_predictions(out_of_fold.decision_values, y_true)
        groups = context.training.interval_groups[out_of_fold.indices]
    reference = build_reference_profile(
        model.preprocessor,
        final.data,
        predictions,
        groups,
        HoldoutMetrics(context.metric, result.scores, result.intervals),
        context.settings.data,
        not (result.is_nested or final.is_refit),
    )
    hashes = hash_training_rows(final.data.features, model.schema)
    reference = replace(reference, training_row_hashes=hashes)
    return replace(final, model=replace(model, reference=reference))


def choose_threshold_holdout(
    data: LabeledData, objective: ThresholdObjective | None, seed: int
) -> Array:
    """Return a mask of whole groups to exclude from the fit, on which to tune `decision.rate`.

    Decision values concentrate near the margin, so the rate above a threshold differs between a
    fold's model and the final one: on one real table, a threshold for 10% gave 14%.
    Time series get no holdout: it would have to be the latest rows, which the model needs most.
    """
    empty_mask = np.zeros(len(data), bool)
    if objective is None or objective.kind != "rate" or data.time is not None:
        return empty_mask
    group_indices = np.unique(data.groups, return_inverse=True)[1]
    fraction = min(_HOLDOUT_FRACTION, _MAX_HOLDOUT_ROWS / len(data))
    ranks = np.random.default_rng(seed).permutation(group_indices.max() + 1)
    mask = ranks[group_indices] < fraction * len(ranks)
    if not _MIN_HOLDOUT_ROWS <= mask.sum() <= 2 * fraction * len(data):  # Group sizes may vary.
        return empty_mask
    return mask if np.ptp(data.target.strata[~mask]) else empty_mask


def _fit_model(context: EvaluationContext, source: TrainingContext, row_count: int) -> FinalFit:
    """Fit on `row_count` rows of `source`, whose rows begin with the context's training rows."""
    categorical = context.params.categorical
    scaling = categorical.scaling
    schema = source.full_preprocessor.select_schema(source.schema)
    data = select_model_columns(source.training.data, source.schema, schema)
    is_holdout = choose_threshold_holdout(data, context.objective, context.settings.seed)
    holdout = data.take(np.flatnonzero(is_holdout))
    out_of_fold = context.out_of_fold if len(holdout) else _predict_at_final_size(context)
    out_of_fold = out_of_fold.drop_validation_only_rows()
    decision_values = out_of_fold.decision_values
    indices = np.flatnonzero(~is_holdout)
    batch = source.make_fold_data().make_train_batch(FULL_TRAINING_SET, scaling, indices, row_count)
    path = _fit_svm(context, batch)
    expansion = path.get_expansion(0)
    support, support_expansion = _select_stored_support_vectors(path, batch, categorical.solver)
    preprocessor = source.full_preprocessor.restrict_to_scaling(scaling)
    background = _select_background(out_of_fold, expansion)
    model = Model(
        format=FORMAT_VERSION,
        schema=schema,
        preprocessor=preprocessor,
        scaling=scaling,
        task=context.task.name,
        expansion=expansion,
        output=context.task.fit_output_layer(
            decision_values, data.take(out_of_fold.indices), categorical
        ),
        background=preprocessor.encode(data.features.take(background), scaling),
        support_expansion=support_expansion,
        support_row_numbers=np.where(
            support == SYNTHETIC_ROW, SYNTHETIC_ROW, data.row_numbers[support]
        ),
    )
    target = data.target.take(out_of_fold.indices)
    if len(holdout):
        decision_values = model.decision_function(holdout.features, context.executor.thread_count)
        target = holdout.target
    if context.objective is not None:
        assert isinstance(model.output, ClassificationOutput)
        decision = context.objective.fit_decision_rule(
            decision_values, target.values, target.sample_weight
        )
        model = replace(model, output=replace(model.output, decision=decision))
    background_rows = data.row_numbers[background]
    return FinalFit(
        data, batch, source.full_preprocessor, path, model, background_rows, len(holdout)
    )


def _predict_at_final_size(context: EvaluationContext) -> OutOfFoldPredictions:
    """Return the out-of-fold predictions on which to calibrate and to tune the threshold.

    On large data the search's models had far fewer rows than the final one, and smaller decision
    values. A threshold or a prediction interval from those would be off, so the folds are refitted.
    """
    fidelity = context.get_fidelity(context.best.final_row_count)
    is_near_full = context.fidelity.train_row_count > NEAR_FULL_FRACTION * fidelity.train_row_count
    if is_near_full or not context.task.needs_full_size_calibration:
        return context.out_of_fold
    request = PathRequest.from_single_C(context.params, fidelity)
    (cv_result,) = context.cross_validate("calibration", [request], DetailLevel.PREDICTIONS)
    return cv_result.out_of_fold


def _count_real_rows(batch: Batch) -> int:
    return int(np.count_nonzero(batch.indices != SYNTHETIC_ROW))


def _fit_svm(context: EvaluationContext, batch: Batch) -> RegularizationPath:
    executor, params = context.executor, context.params
    row_count = _count_real_rows(batch)
    work = context.budget.estimate_work(context.trial, row_count)
    executor.progress.start_step(f"final fit on {row_count:,} rows", work)
    options = replace(
        executor.shared.solver_options,
        thread_count=executor.thread_count,
        on_work=executor.progress.advance,
    )
    is_large_dual = params.categorical.solver == "exact" and row_count > MAX_CACHED_ROWS
    if is_large_dual and params.categorical.loss == "squared_hinge":
        options = replace(options, tolerance=_LARGE_SQUARED_HINGE_TOLERANCE)
    problem = executor.shared.build_problem(params, batch)
    return fit_path(problem, [params.C], params.categorical.solver, options)


def _select_stored_support_vectors(
    path: RegularizationPath, batch: Batch, solver: str
) -> tuple[Array, KernelExpansion | None]:
    """Return their row indices, and their expansion unless they are the model's basis vectors."""
    expansion = path.get_expansion(0)
    dual_coef = path.get_dual_coef(0)
    magnitudes = abs(dual_coef).sum(axis=1)
    support = np.flatnonzero(magnitudes)
    if solver == "exact" and not expansion.kernel.is_linear:
        y = batch.target.values[support]
        basis_order = np.argsort(y * (not batch.target.is_continuous), kind="stable")  # By class.
        return batch.indices[support[basis_order]], None
    top = support[np.argsort(-magnitudes[support], kind="stable")[:_MAX_STORED_SUPPORT_VECTORS]]
    stored = KernelExpansion(expansion.kernel, batch.X[top], dual_coef[top], expansion.intercepts)
    return batch.indices[top], stored


def _select_background(out_of_fold: OutOfFoldPredictions, expansion: KernelExpansion) -> Array:
    """Return SHAP background row indices, stratified by class and then by decision value."""
    affordable_count = _BACKGROUND_WORK / max(1, expansion.basis_vectors.size)
    count = int(np.clip(affordable_count, *_BACKGROUND_ROW_RANGE))
    order = out_of_fold.predictions.argsort_rows()
    return np.sort(out_of_fold.indices[order[get_evenly_spaced_indices(len(order), count)]])

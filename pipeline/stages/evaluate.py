"""Fit the final model, evaluate it on held-out rows, and run the analyses and the checks."""

import math

import pandas as pd

from pipeline.artifacts import serialization
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.evaluate import (
    CheckResult,
    CheckResults,
    DummyMetricValues,
    MetricIntervals,
    MetricValues,
)
from pipeline.artifacts.stage_writer import StageWriter
from pipeline.data.labeled_data import LabeledData
from pipeline.diagnostics.check_inputs import CheckInputs
from pipeline.diagnostics.checks import CHECKS, check_overlap
from pipeline.diagnostics.label_noise import find_suspect_labels
from pipeline.diagnostics.latency import check_latency, measure_latency
from pipeline.evaluation.acceptance import AcceptanceInputs, build_verdict
from pipeline.evaluation.baselines import evaluate_baselines
from pipeline.evaluation.context import EvaluationContext
from pipeline.evaluation.final_fit import (
    FinalFit,
    attach_reference_profile,
    fit_final_model,
    refit_with_test_rows,
)
from pipeline.evaluation.holdout import HoldoutPredictions, HoldoutResult
from pipeline.evaluation.learning_curve import compute_learning_curve
from pipeline.evaluation.multiclass_comparison import compare_multiclass_strategies
from pipeline.evaluation.nested_cv import NestedCVResult, run_nested_cv
from pipeline.evaluation.subgroups import evaluate_periods, evaluate_subgroups
from pipeline.evaluation.support_vector_ablation import run_support_vector_ablation
from pipeline.evaluation.threshold_results import ThresholdResult
from pipeline.evaluation.train_test_overlap import TrainTestOverlap
from pipeline.explanation.learned_metric import count_selected_columns, describe_learned_metric
from pipeline.metrics.registry import METRICS
from pipeline.search.training_context import TrainingContext
from pipeline.search.trials import BestTrial
from pipeline.splitting.training_set import FULL_TRAINING_SET
from pipeline.stages.context import StageContext
from pipeline.tasks.classification.output import ClassificationOutput


def run(context: StageContext, writer: StageWriter) -> str:
    """Write the stage's files, the model first, and return its line for the terminal."""
    settings = context.settings
    training_context = TrainingContext(
        settings, context.load_schema(), context.load_training_set(), context.load_preprocessors()
    )
    test = context.load_test_set()
    trials = context.run.read_table(Artifact.TRIALS)
    with training_context.open_executor(context.progress) as executor:
        evaluation = EvaluationContext(training_context, executor, BestTrial.load(context.run))
        evaluated = fit_final_model(evaluation)
        _save_model(evaluated, writer)
        writer.checkpoint()
        result, subgroups = _evaluate_holdout(evaluation, evaluated, test, writer)
        threshold = None
        if evaluation.objective:
            assert isinstance(evaluated.model.output, ClassificationOutput)
            is_reachable = evaluated.model.output.decision.is_reachable
            threshold = ThresholdResult(
                evaluation.objective, is_reachable, result, evaluation.classes
            )
            writer.save(threshold.to_record())
        if overlap := TrainTestOverlap.find(result, test, settings.seed):
            writer.save(overlap.to_record(settings.metric))
        final = _finalize_model(evaluation, evaluated, result, test, writer)
        _write_preprocessing_summaries(training_context, final, writer)
        tables = _run_cv_analyses(evaluation, trials, writer)
        if len(test) and Artifact.ABLATION in evaluation.task.analyses:
            with writer.run_optional_step("support-vector ablation"):
                writer.save(run_support_vector_ablation(evaluation, evaluated, test))
        nested = None
        if settings.evaluate.nested and not result.is_nested:
            with writer.run_optional_step("nested cross-validation"):
                nested = _run_nested_cv(evaluation, writer).pooled

    context.progress.start_step("checks", 0)
    check_inputs = CheckInputs(
        settings,
        training_context.schema,
        evaluation.training,
        evaluation.trial,
        trials,
        evaluated,
        result,
        tables,
        has_threshold_objective=threshold is not None,
    )
    checks = _run_checks(evaluation.task.check_names, check_inputs, overlap, writer)
    baselines = tables.get(Artifact.BASELINES)
    inputs = AcceptanceInputs(
        evaluation, final, result, nested, overlap, threshold, baselines, checks, subgroups
    )
    writer.save(build_verdict(inputs))
    with writer.run_optional_step("latency"):
        latency = measure_latency(final.model, final.data.features, context.thread_count)
        check = check_latency(
            latency, settings.evaluate.latency_ms, evaluation.params.categorical.solver
        )
        writer.timings["latency"] = latency.model_dump()
        writer.timings["checks"] = {"slow_prediction": check.model_dump()}
    score = result.scores[settings.metric]
    formatted_score = (
        "is undefined" if math.isnan(score) else METRICS[settings.metric].format(score, digits=4)
    )
    return f"{settings.metric} {formatted_score} {result.describe_rows()}"


def _save_model(final: FinalFit, writer: StageWriter) -> None:
    serialization.save_dataclass(final.model, writer.get_path(Artifact.MODEL))
    serialization.save_dataclass(final.get_support_vectors(), writer.get_path(Artifact.SUPPORT))
    writer.save(final.to_record())


def _evaluate_holdout(
    evaluation: EvaluationContext, final: FinalFit, test: LabeledData, writer: StageWriter
) -> tuple[HoldoutResult, pd.DataFrame | None]:
    """Write and return the overall and subgroup metrics, of the test set or else of nested CV."""
    metric, seed = evaluation.metric, evaluation.settings.seed
    if len(test):
        evaluation.executor.progress.start_step("test set", 0)
        schema, thread_count = evaluation.training_context.schema, evaluation.executor.thread_count
        holdout = HoldoutPredictions.from_model(final.model, test, schema, thread_count)
        costs = evaluation.misclassification_costs
        result, data = HoldoutResult.from_predictions(holdout, seed, costs), test
    else:
        nested = _run_nested_cv(evaluation, writer)
        result, data = nested.pooled, evaluation.training.data.take(nested.indices)
    writer.save(MetricValues(result.scores | {"support_vectors": final.support_vector_count}))
    writer.save(MetricIntervals(result.intervals))
    writer.write(Artifact.PREDICTIONS, result.holdout.table)
    holdout = result.holdout
    dummy = evaluation.task.predict_dummy(evaluation.training.data.target, holdout.predictions)
    writer.save(DummyMetricValues({name: dummy.score(name) for name in dummy.metric_names}))
    evaluation.task.write_holdout_tables(
        holdout.predictions, holdout.probabilities, evaluation.classes, writer
    )
    subgroups = None
    if columns := data.subgroup_columns:
        with writer.run_optional_step("metrics for evaluate.by"):
            subgroups = evaluate_subgroups(result, columns, metric, seed)
            writer.write(Artifact.SUBGROUPS, subgroups)
    if data.time is not None:
        with writer.run_optional_step("metrics by period"):
            writer.write(Artifact.PERIODS, evaluate_periods(result, data.time, metric, seed))
    return result, subgroups


def _run_nested_cv(evaluation: EvaluationContext, writer: StageWriter) -> NestedCVResult:
    nested = run_nested_cv(evaluation.training_context, evaluation.executor.progress)
    writer.save(nested.to_record(evaluation.metric))
    return nested


def _finalize_model(
    evaluation: EvaluationContext,
    final: FinalFit,
    result: HoldoutResult,
    test: LabeledData,
    writer: StageWriter,
) -> FinalFit:
    """Apply `model.refit`, attach the reference profile, and overwrite the saved model."""
    if evaluation.settings.model.refit and len(test):
        with writer.run_optional_step("refit with the test set"):
            final = refit_with_test_rows(evaluation, test)
    with writer.run_optional_step("reference profile for monitor"):
        final = attach_reference_profile(final, evaluation, result)
    _save_model(final, writer)
    return final


def _write_preprocessing_summaries(
    training_context: TrainingContext, final: FinalFit, writer: StageWriter
) -> None:
    """Write the results of metric learning and of feature selection, if they were used."""
    model = final.model
    if model.scaling in model.preprocessor.learned_maps:
        with writer.run_optional_step("learned metric"):
            writer.save(describe_learned_metric(model, final.data.features))
    if training_context.settings.scale.select:
        with writer.run_optional_step("selected columns"):
            preprocessors = [
                *training_context.preprocessors[:FULL_TRAINING_SET],
                final.preprocessor,
            ]
            writer.write(Artifact.SELECTED_COLUMNS, count_selected_columns(preprocessors))


def _run_cv_analyses(
    evaluation: EvaluationContext, trials: pd.DataFrame, writer: StageWriter
) -> dict[Artifact, pd.DataFrame]:
    """Run the analyses on the search's folds, and return the tables that the checks read."""
    tables = {}
    with writer.run_optional_step("learning curve"):
        tables[Artifact.LEARNING_CURVE] = compute_learning_curve(evaluation)
    with writer.run_optional_step("baselines"):
        tables[Artifact.BASELINES] = evaluate_baselines(evaluation)
    if Artifact.SUSPECT_LABELS in evaluation.task.analyses:
        with writer.run_optional_step("suspected label errors"):
            tables[Artifact.SUSPECT_LABELS] = find_suspect_labels(
                evaluation.trial,
                evaluation.fold_data,
                evaluation.classes,
                evaluation.training.data.row_numbers,
            )
    for artifact, table in tables.items():
        writer.write(artifact, table)
    if Artifact.MULTICLASS in evaluation.task.analyses:
        with writer.run_optional_step("OvR against OvO"):
            comparison = compare_multiclass_strategies(evaluation, trials)
            writer.write(Artifact.MULTICLASS, comparison.table)
            writer.save(comparison.difference)
            writer.timings["multiclass"] = comparison.timings
    return tables


def _run_checks(
    names: tuple[str, ...],
    inputs: CheckInputs,
    overlap: TrainTestOverlap | None,
    writer: StageWriter,
) -> dict[str, CheckResult | None]:
    """Return the results by name, with None for a check that raised an exception."""
    results: dict[str, CheckResult | None] = {}
    if overlap:
        results["shared_rows"] = check_overlap(overlap, inputs.settings.metric)
    for name in names:
        results[name] = None
        with writer.run_optional_step(f"the check {name}"):
            results[name] = CHECKS[name](inputs)
    writer.save(CheckResults({name: result for name, result in results.items() if result}))
    return results

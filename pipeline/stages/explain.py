"""The explain stage: SHAP values, support vector clusters and the decision boundary."""

import pandas as pd

from pipeline.artifacts import serialization
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.evaluate import FitSummary
from pipeline.artifacts.stage_writer import StageWriter
from pipeline.evaluation.final_fit import concatenate_test_rows
from pipeline.explanation import support_vectors
from pipeline.explanation.cluster_summaries import summarize_clusters
from pipeline.explanation.decision_boundary import compute_decision_boundary
from pipeline.explanation.feature_effects import compute_top_features
from pipeline.explanation.global_explanation import explain_model
from pipeline.explanation.partial_dependence import (
    compute_partial_dependences,
    supports_partial_dependence,
)
from pipeline.model.model import Model
from pipeline.model.support_vectors import SupportVectors
from pipeline.preprocessing.feature_selection import select_model_columns
from pipeline.stages.context import StageContext
from pipeline.tasks.registry import TASKS


def run(context: StageContext, writer: StageWriter) -> str:
    """Write the explanation's files, and return the line for the terminal."""
    settings = context.settings
    model = Model.load(context.run.get_path(Artifact.MODEL))
    fit = context.run.load(FitSummary)
    data = context.load_training_set().data
    if fit.is_refit:
        data = concatenate_test_rows(data, context.load_test_set())
    data = select_model_columns(data, context.load_schema(), model.schema)
    support = serialization.load_dataclass(SupportVectors, context.run.get_path(Artifact.SUPPORT))
    writer.write(Artifact.BACKGROUND, pd.DataFrame({"row": fit.background_rows}))

    ranked_columns = list(model.schema.column_types)
    summary = "no SHAP values"
    with writer.run_optional_step("SHAP values"):
        explanation = explain_model(
            model,
            data,
            support.indices,
            max_support_count=settings.explain.rows,
            effort=settings.tune.effort,
            seed=settings.seed,
            threads=context.thread_count,
            progress=context.progress,
        )
        writer.write(Artifact.SHAP, explanation.build_shap_table())
        writer.write(Artifact.IMPORTANCE, explanation.build_importance_table())
        writer.save(explanation.build_metadata())
        writer.save(compute_top_features(explanation))
        with writer.run_optional_step("cluster rules"):
            writer.save(summarize_clusters(explanation, data))
        ranked_columns = explanation.rank_columns(explanation.selection.is_in_sample)
        summary = explanation.summary
    if supports_partial_dependence(model):
        with writer.run_optional_step("partial dependence"):
            writer.save(
                compute_partial_dependences(
                    model, data.features, ranked_columns, context.thread_count
                )
            )
    with writer.run_optional_step("support vector table"):
        table = support_vectors.build_support_vector_table(model, support, data, ranked_columns)
        writer.write(Artifact.SUPPORT_VECTORS, table)

    if support_vectors.has_linear_weights(model):
        with writer.run_optional_step("linear weights"):
            writer.write(Artifact.WEIGHTS, support_vectors.build_weight_table(model))
    if "boundary" in TASKS[model.task].figure_names:
        with writer.run_optional_step("decision boundary"):
            writer.write(Artifact.MARGINS, support_vectors.build_margin_table(model, support))
            writer.save(compute_decision_boundary(model, data, support.indices))
    return summary

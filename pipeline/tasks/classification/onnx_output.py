"""`ClassificationOutput.to_columns` as nodes of an ONNX graph."""

from typing import Any

import numpy as np

from pipeline.preprocessing.onnx_features import GraphInputs
from pipeline.svm.multiclass import MulticlassStrategy
from pipeline.tasks.classification.calibration import MAX_LOGIT, Calibration
from pipeline.tasks.classification.output import ClassificationOutput, cast_labels
from pipeline.utils.onnx_graph import GraphOutput, Tensor


def build_outputs(
    output: ClassificationOutput, values: Tensor, inputs: GraphInputs
) -> dict[str, GraphOutput]:
    """Return the graph's outputs, given the decision `values` of shape (N, problems)."""
    strategy, classes = output.strategy, inputs.schema.classes
    probabilities = _compute_probabilities(output.calibration, strategy, values)
    costs = output.decision.misclassification_costs
    if output.class_count == 2:
        indices = (
            values.take_columns(0).apply("Greater", float(output.decision.threshold)).cast(int)
        )
    elif costs is not None:
        indices = (probabilities * costs.astype(float)).argmax()
    else:
        indices = (
            _compute_vote_scores(strategy, values) if strategy.uses_voting else values
        ).argmax()
    score_columns = ["score"] if output.class_count == 2 else [f"score_{name}" for name in classes]
    return {
        "label": GraphOutput(indices.look_up(cast_labels(classes)), "prediction"),
        "probabilities": GraphOutput(probabilities, [f"probability_{name}" for name in classes]),
        "scores": GraphOutput(_compute_class_scores(strategy, values), score_columns),
    }


def get_metadata(output: ClassificationOutput) -> dict[str, Any]:
    """Return what the graph's metadata says of the decision rule."""
    return {"threshold": output.decision.threshold} if output.class_count == 2 else {}


def _compute_probabilities(
    calibration: Calibration, strategy: MulticlassStrategy, values: Tensor
) -> Tensor:
    limit = float(MAX_LOGIT)
    logits = (values * calibration.coef + calibration.intercepts).clip(-limit, limit)
    odds_against = (-logits).apply("Exp")
    if strategy.uses_voting or strategy.class_count == 2:
        is_positive, is_negative = 1.0 * (strategy.signs > 0), 1.0 * (strategy.signs < 0)
        odds_against = odds_against @ is_positive + logits.apply("Exp") @ is_negative
    unnormalized = (odds_against + 1.0).apply("Pow", -float(calibration.inverse_temperature))
    return unnormalized / unnormalized.sum(axis=1, keepdims=True)


def _compute_class_scores(strategy: MulticlassStrategy, values: Tensor) -> Tensor:
    if not strategy.uses_voting:
        return values
    problems = np.array([np.flatnonzero(signs) for signs in strategy.signs.T])
    signs = np.take_along_axis(strategy.signs.T, problems, axis=1)
    return (values.take_columns(problems) * signs).apply("ReduceMin", [2], keepdims=False)


def _compute_vote_scores(strategy: MulticlassStrategy, values: Tensor) -> Tensor:
    signs, class_count = strategy.signs, strategy.class_count
    votes = values.apply("GreaterOrEqual", 0.0).cast(float) @ signs + np.arange(float(class_count))
    means = values @ (signs / (class_count - 1))
    return votes + means / ((means.apply("Abs") + 1.0) * 3.0)

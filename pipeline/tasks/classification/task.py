"""Classification as a `Task`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
lazy from sklearn.ensemble import HistGradientBoostingClassifier

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.evaluate import (
    DUMMY_BASELINE,
    GRADIENT_BOOSTING,
    LINEAR_SVM,
    UNTUNED_SVM,
    ConfusionMatrix,
)
from pipeline.artifacts.stage_writer import StageWriter
from pipeline.config.schema import Settings
from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import Schema
from pipeline.data.target import Target
from pipeline.data.target_parser import TargetParser
from pipeline.kernels.kernel import Kernel
from pipeline.metrics.classification import ClassificationPredictions, stack_confusion_matrices
from pipeline.metrics.curves import build_class_table, build_curve_table
from pipeline.metrics.dummy import predict_majority_class
from pipeline.metrics.formulas import ConfusionCounts, compute_recalls
from pipeline.metrics.thresholds import build_threshold_table
from pipeline.splitting.train_test_split import TrainTestSplit
from pipeline.svm.fit import SVMProblem
from pipeline.svm.losses import Loss
from pipeline.svm.multiclass import MulticlassStrategy, compute_balanced_weights
from pipeline.tasks.base import FoldDiagnostics, TaskParams
from pipeline.tasks.classification.calibration import Calibration
from pipeline.tasks.classification.labels import LabelParser, get_class_index
from pipeline.tasks.classification.output import ClassificationOutput
from pipeline.tasks.classification.threshold import ThresholdObjective
from pipeline.utils.arrays import Array, Matrix

# Under model.class_weight=auto. For any other metric, cross-validation chooses.
_WEIGHTINGS_BY_METRIC = {"accuracy": ["none"], "balanced_accuracy": ["balanced"]}


@dataclass(frozen=True)
class ClassificationTask:
    """The methods are documented in `Task`.

    Attributes:
        explicit_class_weights: Of shape (class_count,), for the weighting `given`.
        balances_row_counts: Whether `balanced` ignores sample weights, as it does in `SVC`.
    """

    name: ClassVar[str] = "classification"
    target_parser: ClassVar[TargetParser] = LabelParser()
    check_names: ClassVar[tuple[str, ...]] = (
        "giveaway",
        "one_class",
        "collapsed_kernel",
        "test_far_from_cv",
        "not_converged",
        "overfitting",
        "too_smooth",
        "poor_recall",
        "on_edge",
        "wrong_labels",
        "more_data",
    )
    figure_names: ClassVar[tuple[str, ...]] = (
        "heatmap",
        "tradeoffs",
        "learning_curve",
        "multiclass",
        "confusion",
        "roc",
        "precision_recall",
        "calibration",
        "periods",
        "learned_columns",
        "importance",
        "beeswarm",
        "partial_dependence",
        "clusters",
        "boundary",
    )
    report_title: ClassVar[str] = "Predicting “{target}” from {data}"
    output_name: ClassVar[str] = "decision value for {name!r}"

    analyses: ClassVar[tuple[Artifact, ...]] = (
        Artifact.MULTICLASS,
        Artifact.SUSPECT_LABELS,
        Artifact.ABLATION,
    )
    dummy_name: ClassVar[str] = DUMMY_BASELINE
    baseline_names: ClassVar[tuple[str, ...]] = (UNTUNED_SVM, LINEAR_SVM, GRADIENT_BOOSTING)

    class_count: int
    explicit_class_weights: Array | None = None
    balances_row_counts: bool = False
    threshold_objective: ThresholdObjective | None = None

    @property
    def needs_full_size_calibration(self) -> bool:
        return self.threshold_objective is not None

    @classmethod
    def from_settings(cls, settings: Settings, schema: Schema) -> Self:
        classes = schema.classes
        objective = ThresholdObjective.from_settings(settings.decision, classes)
        if settings.tune.recall_of is not None:
            get_class_index(settings.tune.recall_of, classes, "tune.recall_of")
        if not isinstance(settings.model.class_weight, dict):
            return cls(len(classes), threshold_objective=objective)
        weights = np.ones(len(classes))
        for name, weight in settings.model.class_weight.items():
            weights[get_class_index(name, classes, "model.class_weight")] = weight
        return cls(len(classes), weights, threshold_objective=objective)

    @staticmethod
    def prepare_split(split: TrainTestSplit, settings: Settings) -> TrainTestSplit:
        return split

    def get_search_axes(self, settings: Settings, target: Target) -> dict[str, list[Any]]:
        model = settings.model
        strategies: list[str] = [model.multiclass]
        if model.multiclass == "auto":
            strategies = MulticlassStrategy.list_feasible(self.class_count)
        if isinstance(model.class_weight, dict):
            weightings = ["given"]
        elif model.class_weight == "auto":
            weightings = _WEIGHTINGS_BY_METRIC.get(settings.metric, ["none", "balanced"])
        else:
            weightings = [model.class_weight]
        return {"multiclass": strategies, "class_weight": weightings, "loss": [_get_loss(settings)]}

    def build_problem(
        self, X: Matrix, target: Target, kernel: Kernel, params: TaskParams
    ) -> SVMProblem:
        weights = self.compute_class_weights(params.class_weight, target)[target.values]
        if target.sample_weight is not None:
            weights = weights * target.sample_weight
        loss = None if params.loss == "auto" else Loss(params.loss)
        return SVMProblem(X, target.values, weights, kernel, self._get_strategy(params), loss)

    def compute_class_weights(self, weighting: str, target: Target) -> Array:
        if weighting == "balanced":
            sample_weight = None if self.balances_row_counts else target.sample_weight
            return compute_balanced_weights(target.values, self.class_count, sample_weight)
        if weighting == "given" and self.explicit_class_weights is not None:
            return self.explicit_class_weights
        return np.ones(self.class_count)

    def predict(
        self, decision_values: Array, target: Target, params: TaskParams
    ) -> ClassificationPredictions:
        predictions = self._get_strategy(params).to_predictions(decision_values, target.values)
        return replace(predictions, sample_weight=target.sample_weight)

    def predict_dummy(
        self, train_target: Target, predictions: ClassificationPredictions
    ) -> ClassificationPredictions:
        return predict_majority_class(predictions, train_target.values, train_target.sample_weight)

    def diagnose(
        self, predictions: Sequence[ClassificationPredictions], sample_weight: Array | None
    ) -> list[FoldDiagnostics]:
        matrices = stack_confusion_matrices(predictions, sample_weight)
        counts = ConfusionCounts.from_confusion_matrix(matrices)
        predicts_one_class = np.count_nonzero(counts.predicted, axis=0) == 1
        has_several_classes = np.count_nonzero(counts.actual, axis=0) > 1
        recalls = map(tuple, compute_recalls(counts).T.tolist())
        is_constant = (predicts_one_class & has_several_classes).tolist()
        return list(map(FoldDiagnostics, recalls, is_constant, strict=True))

    def fit_output_layer(
        self, decision_values: Array, data: LabeledData, params: TaskParams
    ) -> ClassificationOutput:
        calibration = Calibration.fit(
            self._get_strategy(params),
            decision_values,
            data.target.values,
            data.target.sample_weight,
        )
        return ClassificationOutput(self.class_count, params.multiclass, calibration)

    def predict_with_boosting(
        self,
        options: dict[str, Any],
        training: tuple[Array, Target],
        validation: tuple[Array, Target],
        params: TaskParams,
    ) -> ClassificationPredictions:
        (X_train, train_target), (X, target) = training, validation
        estimator = HistGradientBoostingClassifier(**options)
        estimator.fit(X_train, train_target.values, train_target.sample_weight)
        probabilities = np.zeros((len(target), self.class_count))
        probabilities[:, estimator.classes_] = estimator.predict_proba(X)
        # sample_weight slows scikit-learn's binning, so class weights are applied afterward.
        probabilities *= self.compute_class_weights(params.class_weight, train_target)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return ClassificationPredictions(target.values, probabilities.argmax(axis=1), probabilities)

    def write_holdout_tables(
        self,
        predictions: ClassificationPredictions,
        probabilities: Array,
        classes: list[str],
        writer: StageWriter,
    ) -> None:
        writer.write(Artifact.CLASSES, build_class_table(predictions, classes))
        counts = predictions.compute_confusion_matrix().tolist()
        writer.save(ConfusionMatrix(classes=classes, counts=counts))
        with writer.run_optional_step("ROC, precision-recall and calibration curves"):
            writer.write(Artifact.CURVES, build_curve_table(predictions, probabilities, classes))
        if len(classes) == 2:
            with writer.run_optional_step("threshold table"):
                writer.write(Artifact.THRESHOLDS, build_threshold_table(predictions, probabilities))

    def describe_metrics(self, scores: dict[str, float]) -> None:
        return None

    def _get_strategy(self, params: TaskParams) -> MulticlassStrategy:
        return MulticlassStrategy(params.multiclass, self.class_count)


def _get_loss(settings: Settings) -> str:
    """Resolve `model.loss`. The squared hinge ranks better: its minimizer is 2p - 1, not a sign."""
    model = settings.model
    if model.loss != "auto":
        return model.loss
    reproduces_svc = settings.tune.strategy == "grid" and model.solver in ("auto", "exact")
    return "hinge" if reproduces_svc else "squared_hinge"

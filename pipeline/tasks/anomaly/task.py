"""The anomaly detection task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
lazy from sklearn.ensemble import IsolationForest

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.evaluate import UNTUNED_SVM, ConfusionMatrix
from pipeline.artifacts.stage_writer import StageWriter
from pipeline.config.schema import Settings
from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import Schema
from pipeline.data.target import Target
from pipeline.data.target_parser import TargetParser
from pipeline.kernels.kernel import Kernel
from pipeline.metrics.classification import ClassificationPredictions
from pipeline.metrics.curves import build_class_table, build_curve_table
from pipeline.metrics.dummy import predict_majority_class
from pipeline.metrics.sample_weights import fill_weights
from pipeline.splitting.train_test_split import TrainTestSplit
from pipeline.svm.fit import SVMProblem
from pipeline.svm.losses import Loss
from pipeline.tasks.anomaly.labels import CLASSES, AnomalyLabelParser
from pipeline.tasks.anomaly.output import AnomalyOutput
from pipeline.tasks.anomaly.validation_rows import separate_anomalies
from pipeline.tasks.base import FoldDiagnostics, TaskParams
from pipeline.utils.arrays import Array, Matrix

_DEFAULT_RATE = 0.01
_ONE_CLASS_LOSS = Loss("one_class", nu=1.0)  # Since C divides nu, C is 1 / nu.


@dataclass(frozen=True)
class AnomalyTask:
    """The methods are documented in `Task`. `rate` is the nominal false positive rate."""

    name: ClassVar[str] = "anomaly"
    target_parser: ClassVar[TargetParser] = AnomalyLabelParser()
    check_names: ClassVar[tuple[str, ...]] = ("false_positive_rate", "not_converged")
    figure_names: ClassVar[tuple[str, ...]] = (
        *("heatmap", "learning_curve", "confusion", "roc", "precision_recall", "periods"),
        *("importance", "beeswarm", "clusters", "anomaly_scores", "partial_dependence"),
    )
    report_title: ClassVar[str] = "Detecting anomalies in {data}"
    output_name: ClassVar[str] = "anomaly score"
    analyses: ClassVar[tuple[Artifact, ...]] = ()
    dummy_name: ClassVar[str] = "constant score"
    baseline_names: ClassVar[tuple[str, ...]] = (UNTUNED_SVM, "isolation forest")
    threshold_objective: ClassVar[None] = None
    needs_full_size_calibration: ClassVar[bool] = True

    rate: float = _DEFAULT_RATE

    @classmethod
    def from_settings(cls, settings: Settings, schema: Schema) -> Self:
        return cls(settings.decision.rate or _DEFAULT_RATE)

    @staticmethod
    def prepare_split(split: TrainTestSplit, settings: Settings) -> TrainTestSplit:
        return separate_anomalies(split, settings)

    def get_search_axes(self, settings: Settings, target: Target) -> dict[str, list[Any]]:
        return {"loss": [_ONE_CLASS_LOSS.name]}

    def build_problem(
        self, X: Matrix, target: Target, kernel: Kernel, params: TaskParams
    ) -> SVMProblem:
        weights = fill_weights(target.sample_weight, len(target))
        return SVMProblem(
            X, target.values, weights, kernel, loss=_ONE_CLASS_LOSS, is_log_scale=True
        )

    def compute_class_weights(self, weighting: str, target: Target) -> Array:
        return np.ones(len(CLASSES))

    def predict(
        self, decision_values: Array, target: Target, params: TaskParams
    ) -> ClassificationPredictions:
        return self._make_predictions(decision_values[:, 0], target)

    def predict_dummy(
        self, train_target: Target, predictions: ClassificationPredictions
    ) -> ClassificationPredictions:
        return predict_majority_class(predictions, train_target.values)

    def diagnose(
        self, predictions: Sequence[ClassificationPredictions], sample_weight: Array | None
    ) -> list[FoldDiagnostics]:
        return [FoldDiagnostics((), is_constant=False)] * len(predictions)

    def fit_output_layer(
        self, decision_values: Array, data: LabeledData, params: TaskParams
    ) -> AnomalyOutput:
        return AnomalyOutput.fit(decision_values[:, 0], data.target.sample_weight, self.rate)

    def predict_with_boosting(
        self,
        options: dict[str, Any],
        training: tuple[Array, Target],
        validation: tuple[Array, Target],
        params: TaskParams,
    ) -> ClassificationPredictions:
        (X_train, train_target), (X, target) = training, validation
        forest = IsolationForest(random_state=options["random_state"])
        forest.fit(X_train, sample_weight=train_target.sample_weight)
        return self._make_predictions(-forest.score_samples(X), target)

    def write_holdout_tables(
        self,
        predictions: ClassificationPredictions,
        probabilities: Array,
        classes: list[str],
        writer: StageWriter,
    ) -> None:
        writer.write(Artifact.CLASSES, build_class_table(predictions, classes))
        writer.save(
            ConfusionMatrix(classes=classes, counts=predictions.compute_confusion_matrix().tolist())
        )
        if np.ptp(predictions.y_true):
            with writer.run_optional_step("ROC and precision-recall curves"):
                writer.write(
                    Artifact.CURVES, build_curve_table(predictions, probabilities, classes)
                )

    def describe_metrics(self, scores: dict[str, float]) -> str:
        rate = scores["false_positive_rate"]
        sentence = (
            f"The threshold for decision.rate={self.rate:g} flags {rate:.1%} of the normal rows"
        )
        if np.isnan(scores["recall"]):
            return (
                f"{sentence}. No known anomaly is among these rows, so the recall, the "
                "precision "
                "and the ROC AUC on real anomalies were not measured."
            )
        return f"{sentence}, and {scores['recall']:.1%} of the anomalies."

    def _make_predictions(self, scores: Array, target: Target) -> ClassificationPredictions:
        """Predict `normal` for every row: the search has no threshold, and only ranks."""
        class_scores = AnomalyOutput.strategy.compute_class_scores(scores[:, None])
        y_pred = np.zeros_like(target.values)
        return ClassificationPredictions(target.values, y_pred, class_scores, target.sample_weight)

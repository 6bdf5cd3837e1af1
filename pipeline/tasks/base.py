"""The interface between a task and the stages, which are the same for every task."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.stage_writer import StageWriter
from pipeline.config.schema import Settings
from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import Schema
from pipeline.data.target import Target
from pipeline.data.target_parser import TargetParser
from pipeline.kernels.kernel import Kernel
from pipeline.metrics.predictions import Predictions
from pipeline.splitting.train_test_split import TrainTestSplit
from pipeline.svm.fit import SVMProblem
from pipeline.tasks.anomaly.output import AnomalyOutput
from pipeline.tasks.classification.output import ClassificationOutput
from pipeline.tasks.classification.threshold import ThresholdObjective
from pipeline.tasks.regression.output import RegressionOutput
from pipeline.utils.arrays import Array, Matrix

# Not a `type` alias, which deserialization cannot see through.
OutputLayer = ClassificationOutput | RegressionOutput | AnomalyOutput


class TaskParams(Protocol):
    """The hyperparameters that are a task's own search axes."""

    @property
    def multiclass(self) -> str: ...

    @property
    def class_weight(self) -> str: ...

    @property
    def epsilon(self) -> float | None: ...

    @property
    def loss(self) -> str: ...


class FoldDiagnostics(NamedTuple):
    """What trial selection needs to know of a fold's predictions, besides their score."""

    recalls: tuple[float, ...]  # By class.
    is_constant: bool  # Rows with different targets all got the same prediction.


class Task(Protocol):
    """A kind of prediction, with what the settings and the training table say about it."""

    name: ClassVar[str]
    target_parser: ClassVar[TargetParser]
    analyses: ClassVar[tuple[Artifact, ...]]  # Which of the task-specific analyses apply.
    dummy_name: ClassVar[str]  # The dummy baseline's row in baselines.csv.
    baseline_names: ClassVar[tuple[str, ...]]  # The other rows. The tree ensemble is last.

    @property
    def threshold_objective(self) -> ThresholdObjective | None:
        """What the `decision` settings ask of the threshold, if anything."""

    @property
    def needs_full_size_calibration(self) -> bool:
        """Whether the output layer needs out-of-fold values from fits as large as the final one."""

    check_names: ClassVar[tuple[str, ...]]  # The keys of checks.json, the most serious first.
    figure_names: ClassVar[tuple[str, ...]]  # The report's figures, by their key in `FIGURES`.
    report_title: ClassVar[str]  # A format string with the fields `target` and `data`.
    # The value that the SHAP values sum to. Its field `name` is the positive class or the target.
    output_name: ClassVar[str]

    @classmethod
    def from_settings(cls, settings: Settings, schema: Schema) -> Self:
        """Create the task. Raises `InputError` for a setting that the target does not allow."""

    @staticmethod
    def prepare_split(split: TrainTestSplit, settings: Settings) -> TrainTestSplit:
        """Return `split` without the training rows that the task must not be fitted on."""

    def get_search_axes(self, settings: Settings, target: Target) -> dict[str, list[Any]]:
        """Return the candidate values of each field of `TaskParams`, the default first."""

    def build_problem(
        self, X: Matrix, target: Target, kernel: Kernel, params: TaskParams
    ) -> SVMProblem:
        """Return the dual problems to solve on these training rows."""

    def compute_class_weights(self, weighting: str, target: Target) -> Array:
        """Return each stratum's multiplier of C."""

    def predict(self, decision_values: Array, target: Target, params: TaskParams) -> Predictions:
        """Turn decision values of shape (rows, problems) into uncalibrated predictions."""

    def predict_dummy(self, train_target: Target, predictions: Any) -> Predictions:
        """Return the dummy baseline's predictions for the rows of `predictions`."""

    def diagnose(
        self, predictions: Sequence[Any], sample_weight: Array | None
    ) -> list[FoldDiagnostics]:
        """Summarize several models' predictions on the same rows."""

    def fit_output_layer(
        self, decision_values: Array, data: LabeledData, params: TaskParams
    ) -> OutputLayer:
        """Fit the output layer on the out-of-fold decision values of `data`: (rows, problems)."""

    def predict_with_boosting(
        self,
        options: dict[str, Any],
        training: tuple[Array, Target],
        validation: tuple[Array, Target],
        params: TaskParams,
    ) -> Predictions:
        """Fit scikit-learn's tree ensemble with the boosting `options`, and predict the validation
        rows.
        """

    def write_holdout_tables(
        self, predictions: Any, probabilities: Array, classes: list[str], writer: StageWriter
    ) -> None:
        """Write the task's own files about the held-out rows."""

    def describe_metrics(self, scores: dict[str, float]) -> str | None:
        """Return a sentence for the verdict about metrics other than the search's, if any."""

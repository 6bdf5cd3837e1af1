"""The records of the evaluate stage."""

from typing import Annotated, Any

from pydantic import Field, RootModel

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.base import OMIT_IF_NONE, FileRecord, Float, Interval, Record

# Values of the column `model` in baselines.csv.
TUNED_SVM = "tuned SVM"
DUMMY_BASELINE = "commonest class"
UNTUNED_SVM = "untuned SVM"
LINEAR_SVM = "linear SVM"
GRADIENT_BOOSTING = "gradient boosting"


class FitSummary(FileRecord):
    """The fit of the final model."""

    artifact = Artifact.FIT

    row_count: Annotated[int, Field(alias="rows")]
    is_refit: Annotated[bool, Field(alias="refit")] = False  # On the test rows too.
    converged: bool
    # The probability at the decision threshold. None if multiclass.
    probability_threshold: Annotated[float | None, Field(alias="probability_cut")]
    background_rows: list[int]  # Source row numbers of the SHAP background.


class MetricValues(FileRecord, RootModel[dict[str, int | Float]]):
    """The test score in each metric, and the count of `support_vectors`."""

    artifact = Artifact.METRICS


class MetricIntervals(FileRecord, RootModel[dict[str, Interval]]):
    """The confidence interval of each test score."""

    artifact = Artifact.INTERVALS


class DummyMetricValues(FileRecord, RootModel[dict[str, Float]]):
    """The dummy baseline's scores on the same rows as `MetricValues`."""

    artifact = Artifact.DUMMY_METRICS


class ConfusionMatrix(FileRecord):
    artifact = Artifact.CONFUSION

    classes: list[str]
    counts: list[list[int]]  # (actual class, predicted class)


class MulticlassDifference(FileRecord):
    """One-vs-one's score minus one-vs-rest's."""

    artifact = Artifact.MULTICLASS_DIFFERENCE

    is_binary: Annotated[bool, Field(alias="coincide")]  # Then both are the same model.
    interval: Annotated[Interval | None, OMIT_IF_NONE] = None
    # For each class whose recall differs significantly, the strategy with the higher one.
    better_strategies: Annotated[dict[str, str] | None, Field(alias="classes"), OMIT_IF_NONE] = None


class NestedCVSummary(FileRecord):
    """The pooled score of nested cross-validation."""

    artifact = Artifact.NESTED

    score: Float
    interval: Interval | None = None
    row_count: Annotated[int | None, Field(alias="rows")] = None
    score_std: Float
    folds: list[dict[str, Any]]  # Each outer fold's hyperparameters and score.


class AblationFit(Record):
    """A refit on a subset of the rows. It has no score if the subset lacks a class."""

    row_count: Annotated[int, Field(alias="rows")]
    score: Annotated[float | None, OMIT_IF_NONE] = None
    # Both relative to the fit on all rows.
    label_agreement: Annotated[float | None, Field(alias="same_labels"), OMIT_IF_NONE] = None
    max_decision_change: Annotated[float | None, Field(alias="largest_shift"), OMIT_IF_NONE] = None
    missing_classes: Annotated[list[str] | None, Field(alias="lost_classes"), OMIT_IF_NONE] = None


class AblationResult(FileRecord):
    """The support-vector ablation."""

    artifact = Artifact.ABLATION

    all_rows: Annotated[AblationFit, Field(alias="all")]
    is_subsampled: Annotated[bool, Field(alias="sampled")]
    without_support_vectors: Annotated[AblationFit, Field(alias="without")]
    only_support_vectors: Annotated[AblationFit, Field(alias="alone")]


class CheckResult(Record):
    title: str  # A statement that is true of this run.
    failed: Annotated[bool, Field(alias="alarm")]
    evidence: str
    advice: str  # Empty unless the check failed.
    # A finding that the user's settings allow, but that a reader of the scores must know.
    notice: Annotated[str | None, OMIT_IF_NONE] = None


class CheckResults(FileRecord, RootModel[dict[str, CheckResult]]):
    """The diagnostic checks, by name. `RunDirectory.load_checks` adds the latency check."""

    artifact = Artifact.CHECKS


class DecisionSummary(FileRecord):
    """The threshold objective. The costs are None unless it is `decision.cost`."""

    artifact = Artifact.DECISION

    objective: Annotated[str, Field(alias="kind")]  # The key in the `decision` settings.
    target: float | None
    reachable: bool
    row_count: Annotated[int, Field(alias="rows")]
    class_costs: Annotated[dict[str, float] | None, Field(alias="costs")] = None
    total_cost: Annotated[float | None, Field(alias="cost")] = None
    interval: Interval | None = None
    # By class, the total cost of predicting it for every row.
    constant_costs: Annotated[dict[str, float] | None, Field(alias="constant")] = None


class OverlapSummary(FileRecord):
    """The score on the test rows that are independent of the training rows, if any are."""

    artifact = Artifact.OVERLAP

    overlapping_row_count: Annotated[int, Field(alias="shared")]
    independent_row_count: Annotated[int, Field(alias="rows")]
    score: float | None
    interval: Interval | None


class LearnedColumn(Record):
    """The learned metric of one column. Only the most important columns have `values`."""

    column: str
    column_type: Annotated[str, Field(alias="kind")]
    distance_fraction: Annotated[Float, Field(alias="share")]  # Of the mean distance between rows.
    values: list[float] | list[str]  # The knots of a number or a date, or categories.
    transformed_values: Annotated[list[float], Field(alias="positions")]  # Or categories' weights.


class LearnedColumns(FileRecord, RootModel[list[LearnedColumn]]):
    """All columns, by descending `distance_fraction`."""

    artifact = Artifact.LEARNED_COLUMNS


class Latency(Record):
    median_ms: float
    p99_ms: float
    rows_per_second: float


class FoldTimings(Record):
    """Means over the folds."""

    fit_seconds: float
    predict_seconds: float


class StageTimings(Record, extra="allow"):
    """A stage's clock readings, from `RunDirectory.load_timings`."""

    seconds: float | None = None
    latency: Latency | None = None
    fold_seconds: tuple[tuple[float, float], ...] = ()  # The best trial's (fit, predict) by fold.
    multiclass: dict[str, FoldTimings] = Field(default_factory=dict)  # By strategy.
    checks: dict[str, CheckResult] = Field(default_factory=dict)

"""The records of a whole run, and of the split and tune stages."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.base import OMIT_IF_NONE, FileRecord, Float


class Manifest(FileRecord):
    """The data, code and library versions that produced a run."""

    artifact = Artifact.MANIFEST

    format_version: Annotated[int, Field(alias="format")]
    data_sha256: str
    test_data_sha256: Annotated[str | None, OMIT_IF_NONE] = None
    versions: dict[str, str]
    code_hashes: Annotated[dict[str, str], Field(alias="code")]  # By stage.
    git_commit: str | None


class SplitSummary(FileRecord):
    """How the table was parsed and split."""

    artifact = Artifact.SUMMARY

    row_count: Annotated[int, Field(alias="rows")]
    target: str
    class_counts: Annotated[dict[str, int], Field(alias="classes")]
    positive_class: Annotated[str | None, Field(alias="positive")]  # None if multiclass.
    column_types: Annotated[dict[str, str], Field(alias="columns")]
    drop_reasons: Annotated[Mapping[str, str], Field(alias="dropped")]  # By column.
    # By feature column. Those without missing values are omitted.
    missing_fractions: Annotated[dict[str, float], Field(alias="missing")] = Field(
        default_factory=dict
    )
    notes: list[str]
    train_row_count: Annotated[int, Field(alias="train_rows")]
    test_row_count: Annotated[int, Field(alias="test_rows")]
    fold_count: Annotated[int, Field(alias="folds")]
    order: Literal["random", "time"] = "random"
    task: str = "classification"  # What `task=auto` resolved to.


class TuningResult(FileRecord, extra="allow"):
    """The best trial. Its other columns of trials.csv, such as `fold_0`, are extra fields."""

    artifact = Artifact.BEST

    number: int
    C: float
    gamma: float | None  # None for a linear kernel.
    scaler: str
    multiclass: str
    class_weight: str
    kernel: str
    degree: int
    coef0: float
    solver: str
    loss: str = "auto"  # As in formats 1 and 2: hinge for the exact solver, else squared hinge.
    epsilon: Annotated[float | None, OMIT_IF_NONE] = None  # Of an epsilon-insensitive loss.
    nu: Annotated[float | None, OMIT_IF_NONE] = None  # Of a one-class SVM, whose C is 1 / nu.
    score: Float
    train_row_count: Annotated[int, Field(alias="rows")]  # Per fold.
    validation_row_count: Annotated[int, Field(alias="validation_rows")]  # Per fold.
    fold_count: Annotated[int, Field(alias="folds")]
    metric: str
    standard_error: Float
    operation_count: Annotated[float, Field(alias="work")]
    C_path: Annotated[tuple[float, ...], Field(alias="path")] = ()
    final_row_count: Annotated[int, Field(alias="final_rows")]  # Of the final fit.

    @property
    def fold_scores(self) -> dict[str, float | None]:
        """The validation score of each fold, by its key `fold_N`."""
        extra = self.model_extra or {}
        return {key: score for key, score in extra.items() if key.startswith("fold_")}

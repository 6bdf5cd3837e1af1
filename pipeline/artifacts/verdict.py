"""The evaluation summary of a run, shared by the terminal, the report and MLflow."""

import math
from typing import Literal

from pydantic import Field, computed_field

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.base import FileRecord
from pipeline.artifacts.records.evaluate import DUMMY_BASELINE, CheckResults, MetricValues
from pipeline.artifacts.records.run import SplitSummary, TuningResult
from pipeline.artifacts.run_directory import RunDirectory


class Verdict(FileRecord):
    """Whether the model is usable, and why."""

    artifact = Artifact.VERDICT

    usable: bool  # Whether the model is significantly better than the dummy baseline.
    sentences: list[str]
    alarms: int  # The number of failed checks.
    scored: Literal["test", "nested"] = "test"
    refit: bool = False  # Whether the final model was refitted after it had been scored.
    caveats: list[str] = Field(default_factory=list)  # The sentences that undermine the test score.

    @classmethod
    def from_run(cls, run: RunDirectory) -> Verdict:
        """Load the verdict of an evaluated run of any format."""
        return run.load_optional(cls) or _derive_format_1_verdict(run)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        return " ".join(self.sentences)

    @property
    def headline(self) -> str:
        """The sentence with the test score."""
        return self.sentences[0]

    @property
    def alias_blocker(self) -> str | None:
        """Why the model must not get a registry alias, which is what gets served."""
        if not self.usable:
            return "the model is unusable"
        return "its test score is not reliable" if self.caveats else None


def _derive_format_1_verdict(run: RunDirectory) -> Verdict:
    """Compare the cross-validation score with the dummy baseline, as format 1's report did."""
    metric = run.load(TuningResult).metric
    score = run.load(MetricValues).root[metric]
    result = "is undefined" if math.isnan(score) else f"is {score:.3f}"
    sentences = [f"The {metric} {result} on {run.load(SplitSummary).test_row_count:,} test rows."]
    usable = True
    if run.has_file(Artifact.BASELINES):
        dummy = run.read_table(Artifact.BASELINES).set_index("model").loc[DUMMY_BASELINE]
        usable = bool(-dummy.lead > dummy.lead_noise)
    if not usable:
        sentences.append("It is no better than the dummy baseline, so it is unusable.")
    failed_count = sum(check.failed for check in run.load(CheckResults).root.values())
    return Verdict(usable=usable, sentences=sentences, alarms=failed_count)

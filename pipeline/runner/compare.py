"""Comparison of runs: differing settings, cross-validation scores and their significance."""

import io
import math
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import pandas as pd
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.provenance import compute_digest
from pipeline.artifacts.records.evaluate import MetricValues
from pipeline.artifacts.records.run import Manifest, SplitSummary, TuningResult
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.artifacts.verdict import Verdict
from pipeline.config.schema import flatten_config
from pipeline.metrics.paired_comparison import MIN_PAIRED_FOLDS, compute_paired_margin
from pipeline.metrics.registry import METRICS
from pipeline.runner.load_run import open_recorded_run
from pipeline.utils.errors import InputError, format_names

_NORMAL_QUANTILE = 1.959963984540054  # Of a two-sided 95% interval.
_IGNORED_KEY_PREFIXES = ("until", "compute.", "tracking.")  # They do not affect any score.
_MIN_FIXED_POINT = 1e-4  # An error in small units would print as 0.0000.
_CONSOLE_WIDTH = 10_000  # So that the table is never wrapped.
_LEGEND = (
    "gap is the difference from the best cv_score, and noise its 95% margin of error.\n"
    "Select by cv_score: selecting by the test score would bias it upward."
)


@dataclass(frozen=True)
class CVScores:
    """The cross-validation scores of a run's best trial."""

    metric: str
    score: float
    standard_error: float
    fold_scores: list[float]
    data_digest: str  # Equal if the data, the target and the classes are.
    folds_digest: str  # Equal if, in addition, each fold has the same validation rows.

    @classmethod
    def from_run(cls, run: RunDirectory) -> CVScores:
        best = run.load(TuningResult)
        summary = run.load(SplitSummary)
        fold_scores = [score for score in best.fold_scores.values() if score is not None]
        data_key = [run.load(Manifest).data_sha256, summary.target, summary.class_counts]
        split_hash = run.read_file_hashes("split").get(Artifact.ROWS)
        folds_key = [data_key, split_hash, best.validation_row_count, len(fold_scores)]
        standard_error = math.inf if math.isnan(best.standard_error) else best.standard_error
        digests = compute_digest(data_key), compute_digest(folds_key)
        return cls(best.metric, best.score, standard_error, fold_scores, *digests)

    def is_paired_with(self, other: CVScores) -> bool:
        """Return whether the scores can be compared fold by fold."""
        return self.folds_digest == other.folds_digest and len(self.fold_scores) >= MIN_PAIRED_FOLDS

    def compute_margin_of_error(self, other: CVScores) -> float:
        """Return the half-width of the 95% interval of the score difference."""
        if not self.is_paired_with(other):
            return _NORMAL_QUANTILE * math.hypot(self.standard_error, other.standard_error)
        differences = map(operator.sub, self.fold_scores, other.fold_scores, strict=True)
        return compute_paired_margin(list(differences))


@dataclass(frozen=True)
class RunComparison:
    """A table with one row per run, best first, and notes on how to read it."""

    table: pd.DataFrame
    notes: list[str]
    best_name: str | None  # None unless all runs have the same data and metric.

    def __str__(self) -> str:
        return "\n".join([format_table(self.table), "", *self.notes])


def compare_recorded_runs(sources: Sequence[str]) -> RunComparison:
    """Compare runs that are given as directories, MLflow run ids or model URIs."""
    with ExitStack() as stack:
        runs = {source: stack.enter_context(open_recorded_run(source)) for source in sources}
        return compare_runs(runs)


def compare_runs(runs: Mapping[str, RunDirectory]) -> RunComparison:
    """Compare each of the named `runs` with the best run that has the same data and metric."""
    if untuned := [name for name, run in runs.items() if not run.has_file(Artifact.BEST)]:
        raise InputError(
            f"There is no score to compare in {format_names(untuned)}: tune did not finish."
        )
    for run in runs.values():
        run.verify([Artifact.BEST, Artifact.SUMMARY, Artifact.METRICS, Artifact.VERDICT])
    scores = {name: CVScores.from_run(run) for name, run in runs.items()}
    ranked_names = sorted(runs, key=lambda name: _get_rank_key(scores[name]))
    cohorts: dict[tuple[str, str], list[str]] = defaultdict(list)  # The runs that are comparable.
    for name in ranked_names:
        cohorts[scores[name].metric, scores[name].data_digest].append(name)
    settings = _find_differing_settings(runs)
    rows = []
    for (metric, _), names in cohorts.items():
        for name in names:
            row = {"run": name, **settings[name], "metric": metric, "cv_score": scores[name].score}
            row |= _compare_with_best(scores[name], scores[names[0]])
            if len(cohorts) > 1 and name == names[0]:
                row["judged"] = "best of its group" if len(names) > 1 else "not comparable"
            test_metrics = runs[name].load_optional(MetricValues)
            rows.append(row | {"test": test_metrics.root.get(metric) if test_metrics else None})
    notes = _describe_comparability(scores, list(cohorts.values())) + _describe_unusable_runs(runs)
    best_name = ranked_names[0] if len(cohorts) == 1 else None
    return RunComparison(pd.DataFrame(rows), notes, best_name)


def _get_rank_key(scores: CVScores) -> tuple[str, float]:
    return scores.metric, -METRICS[scores.metric].sign * scores.score


def _find_differing_settings(runs: Mapping[str, RunDirectory]) -> dict[str, dict[str, str]]:
    """Return each run's values for the keys that differ and take effect in at least one run."""
    settings = {
        name: run.read_settings().resolve_task(run.load(SplitSummary).task)
        for name, run in runs.items()
    }
    all_values = [  # The data is compared by content, not by path.
        flatten_config(settings[name].to_dict()) | {"data.path": run.load(Manifest).data_sha256}
        for name, run in runs.items()
    ]
    effective = {name: settings[name].get_effective_values() for name in runs}
    keys = [
        key
        for key in all_values[0]
        if not key.startswith(_IGNORED_KEY_PREFIXES)
        and any(key in values for values in effective.values())
        and len({str(values[key]) for values in all_values}) > 1
    ]
    return {name: {key: str(effective[name].get(key, "")) for key in keys} for name in runs}


def _compare_with_best(scores: CVScores, best: CVScores) -> dict[str, Any]:
    if scores is best:
        return {"gap": None, "noise": None, "judged": "best"}
    difference = scores.score - best.score
    margin = scores.compute_margin_of_error(best)
    significance = "worse, beyond noise" if abs(difference) > margin else "within noise"
    test_name = "paired" if scores.is_paired_with(best) else "unpaired"
    return {"gap": difference, "noise": margin, "judged": f"{significance} ({test_name})"}


def _describe_comparability(scores: dict[str, CVScores], cohorts: list[list[str]]) -> list[str]:
    notes = [_LEGEND] if len(cohorts) < len(scores) else []
    metrics = dict.fromkeys(entry.metric for entry in scores.values())
    if len(metrics) > 1:
        notes.append(f"The metrics differ ({', '.join(metrics)}), and are not compared.")
    if len({entry.data_digest for entry in scores.values()}) > 1:
        notes.append(
            "The data or the targets differ, and scores on different data are not comparable. "
            "To score the models on the same labeled rows, add input=FILE."
        )
    for best_name, *names in cohorts:
        digest = scores[best_name].folds_digest
        if unpaired := [name for name in names if scores[name].folds_digest != digest]:
            notes.append(f"Different validation folds than {best_name}: {', '.join(unpaired)}.")
    return notes


def _describe_unusable_runs(runs: Mapping[str, RunDirectory]) -> list[str]:
    names = ", ".join(
        name
        for name, run in runs.items()
        if run.has_file(Artifact.CHECKS) and not Verdict.from_run(run).usable
    )
    return [f"Unusable, as not better than the dummy baseline: {names}."] if names else []


def format_table(frame: pd.DataFrame) -> str:
    """Format `frame` as aligned plain text, with blanks for missing values."""
    table = Table(*frame.columns, box=None, pad_edge=False)
    for row in frame.itertuples(index=False):
        table.add_row(*map(_format_cell, row))
    buffer = io.StringIO()
    Console(file=buffer, width=_CONSOLE_WIDTH, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def _format_cell(value: Any) -> Text:
    if pd.isna(value):
        return Text()
    if isinstance(value, float):
        return Text(f"{value:.2e}" if 0 < abs(value) < _MIN_FIXED_POINT else f"{value:.4f}")
    return Text(str(value))

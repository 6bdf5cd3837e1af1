"""Conversion of a run directory to MLflow parameters, metrics, tags and artifacts."""

import math
import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

from pipeline.artifacts import layout
from pipeline.artifacts.layout import STAGES_WITH_REPORT, Artifact
from pipeline.artifacts.records.evaluate import MetricValues
from pipeline.artifacts.records.run import Manifest, SplitSummary, TuningResult
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.artifacts.verdict import Verdict
from pipeline.config.task_settings import get_applicable_tasks

DESCRIPTION_TAG = "mlflow.note.content"
# These files contain the user's data, or are logged as the model.
_EXCLUDED_ARTIFACT = re.compile(r"split/(train|test)\.|scale/|evaluate/(model/|support\.)")
_BEST_PARAMS = ("kernel", "C", "gamma", "scaler", "multiclass", "class_weight", "solver", "loss")
_OPTIONAL_PARAMS = ("epsilon", "nu")
_POLY_PARAMS = ("degree", "coef0")
_TOP_LEVEL_ARTIFACTS = ("report/heatmap.png",)  # MLflow compares only a run's top-level files.
_CODE_BLOCK_INDENT = "    "


@dataclass
class LogBatch:
    """Parameters, metrics and tags, keyed by name."""

    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float | None] = field(default_factory=dict)
    tags: dict[str, str | None] = field(default_factory=dict)


def build_log_batch(run: RunDirectory) -> LogBatch:
    """Collect the parameters, metrics and tags of all finished stages."""
    manifest = run.load(Manifest)
    batch = build_score_batch(run)
    batch.tags["data_sha256"] = manifest.data_sha256
    batch.tags["mlflow.source.git.commit"] = manifest.git_commit
    batch.tags["target"] = run.load(SplitSummary).target
    for stage in filter(run.is_finished, STAGES_WITH_REPORT):
        batch.metrics[f"seconds_{stage}"] = run.load_timings(stage).seconds
    if run.is_finished("evaluate"):
        batch.metrics |= _load_test_metrics(run)
        for name, value in run.load_timings("evaluate").latency or ():
            batch.metrics[f"latency_{name}"] = value
        checks = run.load_checks()
        failed = [name for name, check in checks.items() if check.failed]
        batch.tags |= {f"check.{name}": "alarm" if name in failed else "ok" for name in checks}
        batch.tags["alarms"] = ", ".join(failed) or "none"
    return batch


def build_score_batch(run: RunDirectory) -> LogBatch:
    """Collect what MLflow's run table shows: the best trial, its scores and the verdict."""
    batch = LogBatch()
    if not run.is_finished("tune"):
        return batch
    best = run.load(TuningResult)
    param_names: tuple[str, ...] = (
        _BEST_PARAMS + _POLY_PARAMS if best.kernel == "poly" else _BEST_PARAMS
    )
    param_names += tuple(name for name in _OPTIONAL_PARAMS if getattr(best, name) is not None)
    task = run.load(SplitSummary).task
    batch.params = {
        f"best.{name}": getattr(best, name)
        for name in param_names
        if task in get_applicable_tasks(f"model.{name}", None)
    }
    batch.metrics["cv_score"] = best.score
    batch.tags["metric"] = best.metric
    if run.is_finished("evaluate"):
        batch.metrics["test_score"] = _load_test_metrics(run).get(best.metric)
        verdict = Verdict.from_run(run)
        batch.tags["usable"] = str(verdict.usable).lower()
        batch.tags["verdict"] = verdict.text
    return batch


def list_artifacts(run: RunDirectory) -> list[tuple[str, str | None]]:
    """List each file to log, with its destination directory among the run's artifacts."""
    stages = list(filter(run.is_finished, STAGES_WITH_REPORT))
    outputs = [name for stage in stages for name in run.read_file_hashes(stage)]
    names = [
        Artifact.MANIFEST,
        Artifact.PARAMS,
        *(name for name in outputs if not _EXCLUDED_ARTIFACT.match(name)),
        *(layout.get_timings_path(stage) for stage in stages if run.load_timings(stage).seconds),
    ]
    artifacts = [(name, name.rpartition("/")[0] or None) for name in names]
    return artifacts + [(name, None) for name in _TOP_LEVEL_ARTIFACTS if name in outputs]


def build_description(command: str, run: RunDirectory | None = None) -> str:
    """Build the Markdown description of a run. User input is escaped or put in code blocks."""
    blocks = []
    if run and run.is_finished("evaluate"):
        blocks.append(escape_markdown(Verdict.from_run(run).text))
    blocks.append(textwrap.indent(command, _CODE_BLOCK_INDENT))
    if run:
        blocks += ["Run directory:", textwrap.indent(str(run.root), _CODE_BLOCK_INDENT)]
    return "\n\n".join(blocks)


def escape_markdown(text: str) -> str:
    """Replace Markdown and HTML metacharacters with character references."""
    return re.sub(r"[\\`*\[\]<>~|#&$]|\B_|_\B", lambda match: f"&#{ord(match[0])};", text)


def _load_test_metrics(run: RunDirectory) -> dict[str, float]:
    metrics = run.load(MetricValues).root
    return {name: value for name, value in metrics.items() if not math.isnan(value)}

"""Execution of a complete run."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from pipeline.artifacts import atomic_write, provenance
from pipeline.artifacts.layout import STAGES, STAGES_WITH_REPORT, Artifact
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.artifacts.verdict import Verdict
from pipeline.config.schema import Settings
from pipeline.runner.output_directory import lock_output_directory, open_staging_directory
from pipeline.runner.request import RunRequest
from pipeline.runner.stage import run_stage
from pipeline.tracking.fail_safe_logger import LoggingResult
from pipeline.tracking.subprocess_logger import SubprocessLogger, track_run_in_subprocess
from pipeline.utils.parallel import get_thread_count
from pipeline.utils.progress import SILENT, Progress
from pipeline.utils.shell_quoting import format_override
lazy from pipeline.tracking.fail_safe_logger import FailSafeLogger, track_run


def run_pipeline(
    request: RunRequest, progress: Progress = SILENT, parent_run_id: str | None = None
) -> RunDirectory:
    """Run the requested stages, log them to MLflow, and return the run directory."""
    settings = request.settings
    stages = get_stages_until(settings.until)
    # MLflow takes seconds to import, which a second core can do in parallel.
    use_subprocess = "mlflow" not in sys.modules and get_thread_count(settings.compute.jobs) > 1
    track: Callable[..., AbstractContextManager[FailSafeLogger | SubprocessLogger]]
    track = track_run_in_subprocess if use_subprocess else track_run
    with (
        lock_output_directory(settings.out, stages) as run,
        track(settings, request.get_run_name(), parent_run_id) as logger,
    ):
        logger.log_settings()
        compute_stages(settings, run, _TrialForwarder(progress, logger.add_trials), stages, logger)
        with progress.track_stage("mlflow"):
            logger.log_results(run)
            logging_result = logger.get_result()
    _print_summary(run, logging_result, progress)
    return run


def compute_stages(
    settings: Settings,
    run: RunDirectory,
    progress: Progress,
    stages: Sequence[str],
    logger: FailSafeLogger | SubprocessLogger | None = None,
) -> None:
    """Compute `stages` into `run`. An earlier run there is replaced only after all succeed."""
    data_hashes = provenance.hash_data_files(settings.data)
    with open_staging_directory(run, progress) as staging:
        atomic_write.write_manifest(staging, settings, data_hashes)
        for stage in stages:
            if logger and stage == "report":
                logger.log_scores(staging)  # Plotting leaves a core idle.
            run_stage(stage, settings, staging, progress)
        if logger:
            logger.get_result()  # The logger must finish reading before the directory moves.


def get_stages_until(last_stage: str | None) -> Sequence[str]:
    """Return the stages up to `last_stage`. The final stage implies the report."""
    if last_stage is None or last_stage == STAGES[-1]:
        return STAGES_WITH_REPORT
    return STAGES_WITH_REPORT[: STAGES_WITH_REPORT.index(last_stage) + 1]


class _TrialForwarder(Progress):
    """Delegates to `progress`, and also passes finished trials to `on_trials`."""

    def __init__(
        self, progress: Progress, on_trials: Callable[[list[dict[str, Any]]], None]
    ) -> None:
        self._progress = progress
        self._on_trials = on_trials

    def track_stage(self, name: str) -> AbstractContextManager[None]:
        return self._progress.track_stage(name)

    def start_step(self, description: str, total: float) -> None:
        self._progress.start_step(description, total)

    def advance(self, amount: float) -> None:
        self._progress.advance(amount)

    def report_trials(self, trials: list[dict[str, Any]]) -> None:
        self._progress.report_trials(trials)
        self._on_trials(trials)

    def print_line(self, label: str, text: str) -> None:
        self._progress.print_line(label, text)


def _print_summary(run: RunDirectory, result: LoggingResult, progress: Progress) -> None:
    progress.print_line("", "")
    if run.is_finished("evaluate"):
        verdict = Verdict.from_run(run)
        progress.print_line("Result", "\n".join(verdict.sentences))
        checks = run.load_checks().values()
        failures = [f"{check.title}. {check.advice}" for check in checks if check.failed]
        progress.print_line("Checks", "\n".join(failures or verdict.caveats) or "All passed.")
    if run.has_file(Artifact.REPORT):
        progress.print_line("Report", str(run.get_path(Artifact.REPORT)))
    else:
        progress.print_line("Directory", str(run.root))
    if result.model_uri:
        progress.print_line("Model", result.model_uri)
    if result.error:
        command = f"python -m pipeline publish {format_override('run', str(run.root))}"
        hint = f"The run directory is complete. Log it later with: {command}"
        progress.print_line("MLflow", f"Not logged: {result.error}\n{hint}")
    else:
        progress.print_line("MLflow", f"run {result.run_id}; open it with: python -m pipeline ui")

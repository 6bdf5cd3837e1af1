"""One run for each combination of swept values, nested in MLflow and compared at the end."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.config.multirun import expand_sweep
from pipeline.runner.request import RunRequest
from pipeline.tracking.fail_safe_logger import FailSafeLogger, track_run
from pipeline.tracking.run_names import build_run_name
from pipeline.utils.errors import InputError
from pipeline.utils.progress import SILENT, Progress
lazy from pipeline.runner.compare import compare_runs
lazy from pipeline.runner.run import run_pipeline


def build_requests(overrides: Sequence[str]) -> list[RunRequest]:
    """Validate every run of the sweep. Runs that share `out` get numbered subdirectories."""
    combinations = expand_sweep(overrides)
    common = set(combinations[0]).intersection(*combinations)
    requests = [
        RunRequest.from_overrides(combination, [item for item in combination if item not in common])
        for combination in combinations
    ]
    run_counts = Counter(request.settings.out for request in requests)
    for index, request in enumerate(requests):
        out = request.settings.out
        if out and run_counts[out] > 1:
            settings = request.settings.model_copy(update={"out": str(Path(out, str(index)))})
            requests[index] = replace(request, settings=settings)
    return requests


def run_multirun(overrides: Sequence[str], progress: Progress = SILENT) -> None:
    """Run the sweep. If some runs fail, raise `InputError` after the others have finished."""
    requests = build_requests(overrides)
    settings = requests[0].settings
    run_name = build_run_name(settings, ["-m", *overrides])
    runs, errors = [], []
    with track_run(settings, replace(run_name, name=f"multirun: {run_name.name}")) as logger:
        for number, request in enumerate(requests, 1):
            heading = f"Run {number} of {len(requests)}: {' '.join(request.overrides)}"
            progress.print_line("", f"\n{heading}")
            try:
                runs.append(run_pipeline(request, progress, logger.get_result().run_id))
            except InputError as error:
                errors.append(error)
                progress.print_line("Error:", str(error))
        if not runs:
            raise InputError(f"All runs failed. First error: {errors[0]}")
        if tuned_runs := {str(run.root): run for run in runs if run.is_finished("tune")}:
            _report_comparison(tuned_runs, logger, progress)
    if errors:
        raise InputError(f"{len(errors)} of {len(requests)} runs failed. First error: {errors[0]}")


def _report_comparison(
    runs: dict[str, RunDirectory], logger: FailSafeLogger, progress: Progress
) -> None:
    comparison = compare_runs(runs)
    progress.print_line("", f"\n{comparison}\n")
    best_run = runs[comparison.best_name] if comparison.best_name else None
    logger.log_comparison(comparison.table, str(comparison), best_run)
    # The links of the individual runs have scrolled off the screen by now.
    reports = [runs[name].get_path(Artifact.REPORT) for name in comparison.table["run"]]
    if existing_reports := [str(path) for path in reports if path.is_file()]:
        progress.print_line("Reports", "\n".join(existing_reports))
    result = logger.get_result()
    if not result.error:
        progress.print_line("MLflow", f"run {result.run_id}; open it with: python -m pipeline ui")

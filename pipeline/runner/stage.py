"""Execution of a single stage, shared by the main command and DVC."""

import sys
import time
from contextlib import nullcontext
from importlib import import_module

import psutil

from pipeline.artifacts import atomic_write, layout
from pipeline.artifacts.records.run import SplitSummary
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.config.schema import Settings
from pipeline.utils.parallel import limit_blas_threads
from pipeline.utils.progress import Progress
lazy from pipeline.runner.warm_up import warm_up
lazy from pipeline.stages.context import StageContext  # Loads pandas and SciPy.

SKIPPED_STEP_PREFIX = "Skipped after an error:"
_JIT_STAGES = ("scale", "tune", "evaluate", "explain")
_OPTIONAL_STAGES = ("explain", "report")  # They follow the final fit, so a failure is not fatal.
_BYTES_PER_GB = 2**30


def run_stage(
    stage: str, settings: Settings, run: RunDirectory, progress: Progress, recompute: bool = False
) -> None:
    """Compute `stage` from the earlier stages. With `recompute`, a finished search is rerun."""
    load_start_time = time.perf_counter()
    summary = "no output"
    with progress.track_stage(stage), atomic_write.write_stage(run, stage) as writer:
        if stage != "split":
            settings = settings.resolve_task(run.load(SplitSummary).task)
        context = StageContext(settings, run, progress, recompute)
        module = import_module(f"pipeline.stages.{stage}")
        if stage in _JIT_STAGES:
            warm_up(progress)
        start_time = time.perf_counter()
        is_optional = stage in _OPTIONAL_STAGES
        guard = writer.run_optional_step(f"the {stage} stage") if is_optional else nullcontext()
        with limit_blas_threads(), guard:
            summary = module.run(context, writer)
    seconds = time.perf_counter() - start_time
    timings = {
        "seconds": seconds,
        "loading_seconds": start_time - load_start_time,
        "peak_gb": _get_peak_memory_bytes() / _BYTES_PER_GB,
    }
    atomic_write.write_timings(run, stage, timings | writer.timings)

    first_line, *other_lines = summary.splitlines()
    lines = [f"{first_line} ({seconds:.1f} s)", *other_lines]
    lines += [f"{SKIPPED_STEP_PREFIX} {step} ({error})" for step, error in writer.failures.items()]
    if writer.failures:
        lines.append(f"See {layout.get_tracebacks_path(stage)} in the run directory.")
    progress.print_line(stage, "\n".join(lines))


def _get_peak_memory_bytes() -> int:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit

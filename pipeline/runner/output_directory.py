"""Locking of a run's output directory, and atomic replacement of an earlier run in it."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pipeline.artifacts import atomic_write, replacement
from pipeline.artifacts.layout import STAGES_WITH_REPORT, Artifact
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.utils import paths
from pipeline.utils.errors import InputError
from pipeline.utils.progress import Progress

_OUT_HINT = "Choose another directory with out=DIRECTORY."


@contextmanager
def lock_output_directory(
    out: str | None, stages: Sequence[str] = STAGES_WITH_REPORT
) -> Iterator[RunDirectory]:
    """Lock `out`, or a new directory if it is None, and check that `stages` may write there."""
    run = RunDirectory(Path(out).expanduser() if out else paths.create_run_directory())
    lock = _lock_directory(run.root)
    try:
        replacement.complete_replacement(run.root)
        atomic_write.check_writable(run)
        if run.has_file(Artifact.MODEL) and "evaluate" not in stages:
            raise InputError(
                f"{run.root} contains a model, which a run with until={stages[-1]} would delete. "
                f"{_OUT_HINT}"
            )
        yield run
    finally:
        lock.release()
        with suppress(OSError):
            run.get_path(replacement.LOCK).unlink(missing_ok=True)
            if not out:
                run.root.rmdir()  # It is empty if the data could not be read.


@contextmanager
def open_staging_directory(run: RunDirectory, progress: Progress) -> Iterator[RunDirectory]:
    """Yield the directory to write to: `run`, or a subdirectory that replaces it on success."""
    staging = RunDirectory(run.get_path(replacement.NEXT))
    _clear_staging_directory(staging, progress)  # A killed run may have left one.
    if not any(map(run.read_file_hashes, STAGES_WITH_REPORT)):
        try:
            yield run
        finally:
            if not run.read_file_hashes("split"):  # The data could not be read.
                run.get_path(Artifact.PARAMS).unlink(missing_ok=True)
                run.get_path(Artifact.MANIFEST).unlink(missing_ok=True)
        return
    try:
        yield staging
        names = [name for stage in STAGES_WITH_REPORT for name in staging.read_file_hashes(stage)]
        atomic_write.check_no_overwrite(run, names)
        replacement.replace_run(run.root)
    finally:
        _clear_staging_directory(staging, progress)


def _lock_directory(directory: Path) -> FileLock:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(directory / replacement.LOCK)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing to {directory}. {_OUT_HINT}") from None
    except OSError as error:
        raise InputError(f"Cannot write to {directory} ({error.strerror}). {_OUT_HINT}") from None
    return lock


def _clear_staging_directory(staging: RunDirectory, progress: Progress) -> None:
    """Delete an unfinished run, or move it to a new run directory if it has a model."""
    if staging.has_file(Artifact.MODEL):
        destination = paths.create_run_directory()
        for entry in list(staging.root.iterdir()):
            shutil.move(entry, destination)
        progress.print_line("Kept", f"The model of an unfinished run was saved in {destination}.")
    shutil.rmtree(staging.root, ignore_errors=True)

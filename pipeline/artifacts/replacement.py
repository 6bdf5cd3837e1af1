"""Atomic replacement of an existing run by a new one.

The directory may hold user files too, so it cannot simply be swapped. The new run is written to a
hidden subdirectory. One rename commits the replacement, and every later step is idempotent: if the
process is killed, the next one to open the run completes them.
"""

import shutil
from contextlib import suppress
from pathlib import Path

lazy from filelock import FileLock  # Not a dependency of a served model.

from pipeline.artifacts.layout import STAGES_WITH_REPORT, get_file_hashes_path, get_timings_path
from pipeline.utils import files

LOCK = ".svm-pipeline.lock"
# The successive names of the new run's directory.
NEXT = ".svm-pipeline.next"  # It is being computed, and the old run is untouched.
_CLEARING = ".svm-pipeline.clearing"  # It is complete, and the old run's files are being deleted.
_MOVING = ".svm-pipeline.moving"  # Its files are being moved into the root.


def read_file_hashes(root: Path, stage: str) -> dict[str, str]:
    """Return the hashes of the files that a stage wrote, by name. No others are ever deleted."""
    path = root / get_file_hashes_path(stage)
    if not path.is_file():
        return {}
    hashes = files.read_json(path)
    if not isinstance(hashes, dict) or not all(_is_stage_file(stage, name) for name in hashes):
        raise files.make_corrupt_file_error(path, f"it does not list files of {stage}/")
    return hashes


def replace_run(root: Path) -> None:
    """Replace the run in `root` by the one in `NEXT`. The caller must hold the lock."""
    try:
        (root / NEXT).rename(root / _CLEARING)
        complete_replacement(root)
    finally:
        complete_replacement(root)  # Ctrl-C takes effect once the run is complete.


def finish_pending_replacement(root: Path) -> None:
    """Wait for a replacement in progress, or complete an interrupted one."""
    if (root / _CLEARING).exists() or (root / _MOVING).exists():
        with FileLock(root / LOCK):
            complete_replacement(root)


def complete_replacement(root: Path) -> None:
    """Run the remaining steps of a committed replacement. The caller must hold the lock."""
    if (root / _CLEARING).exists():
        for stage in STAGES_WITH_REPORT:
            _delete_stage(root, stage)
        (root / _CLEARING).rename(root / _MOVING)
    moving = root / _MOVING
    if moving.exists():
        for source in list_files(moving):
            move_file(source, root / source.relative_to(moving))
        shutil.rmtree(moving)


def list_files(directory: Path) -> list[Path]:
    """Return the files under `directory`, recursively and sorted."""
    return sorted(path for path in directory.rglob("*") if path.is_file())


def move_file(source: Path, target: Path) -> None:
    """Move a file atomically, replacing any file at `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _is_stage_file(stage: str, name: str) -> bool:
    return name.startswith(f"{stage}/") and ".." not in name


def _delete_stage(root: Path, stage: str) -> None:
    """Delete a stage's files. Their list goes last, so that this is idempotent."""
    names = [*read_file_hashes(root, stage), get_timings_path(stage), get_file_hashes_path(stage)]
    paths = [root / name for name in names]
    for path in paths:
        path.unlink(missing_ok=True)
    for directory in sorted({path.parent for path in paths}, reverse=True):
        with suppress(OSError):  # It contains other files.
            directory.rmdir()

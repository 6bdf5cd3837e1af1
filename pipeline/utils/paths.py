"""Paths of the project: its root, run directories, studies and input files."""

import itertools
import os
import time
from contextlib import suppress
from pathlib import Path

from pipeline.utils.errors import InputError, suggest_nearest

_OUTPUT_DIRECTORY = Path("outputs")


def get_project_root() -> Path:
    """Return the working directory, or `DVC_ROOT` in a DVC experiment's temporary copy."""
    return Path(os.environ.get("DVC_ROOT") or Path.cwd())


def get_template_directory() -> Path:
    """Return the directory of conf/ and dvc.yaml: the checkout's root, or the wheel's template/."""
    package = Path(__file__).parents[1]
    return package / "template" if (package / "template").is_dir() else package.parent


def get_study_directory() -> Path:
    """Return the directory of the Optuna studies."""
    return get_project_root() / "studies"


def create_run_directory() -> Path:
    """Create a new, uniquely named directory under outputs/ from the current time."""
    timestamp = time.strftime("%Y-%m-%d_%H-%M-%S")
    _OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for count in itertools.count(1):
        directory = _OUTPUT_DIRECTORY / (timestamp if count == 1 else f"{timestamp}_{count}")
        with suppress(FileExistsError):
            directory.mkdir()
            break
    return directory


def find_file(name: str, setting: str) -> Path:
    """Resolve the file `name` of `setting` against the working directory, then the project root."""
    path = Path(name).expanduser()
    for candidate in (path, get_project_root() / path):
        if candidate.is_file():
            return candidate
    if path.is_dir():
        raise InputError(f"{setting} must be a file, and {name!r} is a directory.")
    siblings = [str(other) for other in path.parent.iterdir()] if path.parent.is_dir() else []
    raise InputError(f"{setting}: there is no file {name!r}.{suggest_nearest(name, siblings)}")

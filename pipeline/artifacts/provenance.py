"""The provenance of a result: hashes of data and code, and library versions."""

import hashlib
import json
import platform
import re
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from pipeline import __version__
from pipeline.artifacts.stage_dependencies import hash_stage_code
from pipeline.config.schema import DataSettings
from pipeline.utils import paths

# The libraries whose version can change a result or a figure.
_LIBRARIES = (
    "numpy",
    "scipy",
    "numba",
    "scikit-learn",
    "pandas",
    "pyarrow",
    "optuna",
    "imbalanced-learn",
    "python-calamine",
    "pyreadstat",
    "shap",
    "matplotlib",
    "seaborn",
)
_MANIFEST_KEYS = {"path": "data_sha256", "test_path": "test_data_sha256"}


def compute_digest(value: Any) -> str:
    """Return a short hash of a JSON-serializable value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def hash_file(path: Path) -> str:
    """Return the SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_data_files(data: DataSettings) -> dict[str, Path]:
    """Return the data files by their key in `data`. Raise `InputError` if one is missing."""
    names = {key: getattr(data, key) for key in _MANIFEST_KEYS}
    return {key: paths.find_file(name, f"data.{key}") for key, name in names.items() if name}


def hash_data_files(data: DataSettings) -> dict[str, str]:
    """Return the data files' hashes by manifest key. For a built-in dataset, hash its name."""
    built_in = {"data_sha256": hashlib.sha256(data.name.encode()).hexdigest()}
    return built_in | {
        _MANIFEST_KEYS[key]: hash_file(path) for key, path in get_data_files(data).items()
    }


def get_code_identity() -> str:
    """Return a string that is equal on machines whose fits are interchangeable."""
    return f"version {__version__} (code {hash_stage_code('evaluate')})"


@cache
def get_versions() -> dict[str, str]:
    """Return the versions of this package, Python and the libraries."""
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"svm-pipeline": __version__, "python": platform.python_version(), **libraries}


def get_git_commit() -> str | None:
    """Return the working directory's Git commit, or None outside a repository."""
    try:
        process = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, check=True)
    except OSError, subprocess.CalledProcessError:
        return None
    return process.stdout.decode().strip()


def strip_credentials(text: str) -> str:
    """Remove the user name, password and query string from every URI in `text`."""
    text = re.sub(r"(?<=://)[^\s/]*@", "", text)
    return re.sub(r"(://[^\s?]*|url: [^\s?]*)\?[^\s'\"]*", r"\1", text)

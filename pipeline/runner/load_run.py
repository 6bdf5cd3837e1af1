"""Lookup of an earlier run and of its data files."""

import re
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.artifacts.layout import LOGGED_FILE_HASHES, get_file_hashes_path
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.config.schema import Settings
from pipeline.utils import files
from pipeline.utils.errors import InputError
lazy from pipeline.tracking.store import download_artifacts, get_model_run_id

MODEL_URI_PREFIXES = ("runs:/", "models:/", "mlflow-artifacts:/")
_MLFLOW_RUN_ID = re.compile("[0-9a-f]{32}")


def find_run_id(source: str) -> str | None:
    """Return the MLflow run id that a run id or model URI refers to, or None for a directory."""
    if source.startswith(MODEL_URI_PREFIXES):
        return get_model_run_id(source)
    return source if _MLFLOW_RUN_ID.fullmatch(source) and not Path(source).exists() else None


@contextmanager
def open_recorded_run(source: str) -> Iterator[RunDirectory]:
    """Open a run directory, or a temporary copy of an MLflow run without its data and model."""
    run_id = find_run_id(source)
    if run_id is None:
        yield RunDirectory.open(Path(source).expanduser())
        return
    with TemporaryDirectory() as directory:
        root = download_artifacts(f"runs:/{run_id}/", Path(directory))
        if not (root / LOGGED_FILE_HASHES).is_file():
            raise InputError(f"The MLflow run {run_id} has no svm-pipeline results.")
        for stage, file_hashes in files.read_json(root / LOGGED_FILE_HASHES).items():
            files.write_json(root / get_file_hashes_path(stage), file_hashes)
        yield RunDirectory.open(root)


def resolve_data_paths(run: RunDirectory, skipped_keys: Container[str] = ()) -> Settings:
    """Return the run's settings, with data paths that are valid in the working directory."""
    settings = run.read_settings()
    for key in ("path", "test_path"):
        name = getattr(settings.data, key)
        if name and f"data.{key}" not in skipped_keys:
            settings = settings.replace_section("data", **{key: _find_data_file(name, key, run)})
    return settings


def _find_data_file(name: str, key: str, run: RunDirectory) -> str:
    path = Path(name).expanduser()
    if path.is_file():
        return name
    # A relative path is usually relative to an ancestor of the run directory.
    for ancestor in run.root.resolve().parents:
        if (ancestor / path).is_file():
            return str(ancestor / path)
    if run.has_file(path.name):  # A DataFrame is stored in the run directory, and moves with it.
        return str(run.get_path(path.name))
    raise InputError(
        f"The run's data file {name!r} was not found. Give its new path with data.{key}=FILE."
    )

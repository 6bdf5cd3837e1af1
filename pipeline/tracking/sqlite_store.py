"""The project's default SQLite store. Does not import MLflow, which takes seconds to load."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from pipeline.utils import files, paths
from pipeline.utils.errors import InputError

PROCESS_TAG = "svm.process"  # Set on every run that this package creates.
_ARTIFACT_ROOT = "mlruns"
_ARTIFACT_DIRECTORY = f"{_ARTIFACT_ROOT}/svm"  # Of the experiments that this package creates.
_BUSY_TIMEOUT_SECONDS = 30  # While another process writes to the database.

_TAGGED_RUNS = f"SELECT run_uuid FROM tags WHERE key = '{PROCESS_TAG}'"
# For each table that stores an absolute path: the column, and the condition for our rows.
_PATH_COLUMNS = {
    "runs": ("artifact_uri", f"run_uuid IN ({_TAGGED_RUNS})"),
    "logged_models": ("artifact_location", f"source_run_id IN ({_TAGGED_RUNS})"),
    "model_versions": ("storage_location", f"run_id IN ({_TAGGED_RUNS})"),
    "experiments": (
        "artifact_location",
        f"artifact_location LIKE '%/{_ARTIFACT_DIRECTORY}' AND experiment_id IN "
        f"(SELECT experiment_id FROM runs WHERE run_uuid IN ({_TAGGED_RUNS}))",
    ),
}


def get_database_path() -> Path | None:
    """Return the path of mlflow.db, or None if MLFLOW_TRACKING_URI selects another store."""
    return None if os.environ.get("MLFLOW_TRACKING_URI") else paths.get_project_root() / "mlflow.db"


def get_artifact_location() -> str:
    """Return the artifact URI for a new experiment."""
    return (paths.get_project_root() / _ARTIFACT_DIRECTORY).as_uri()


def update_artifact_paths(database: Path) -> None:
    """Update our rows' artifact paths after the project was moved or copied.

    MLflow stores absolute paths, and its API cannot change them.
    """
    try:
        connection = sqlite3.connect(database, timeout=_BUSY_TIMEOUT_SECONDS)
        with closing(connection), connection:
            for table in _PATH_COLUMNS:
                _update_table(connection, table)
    except sqlite3.OperationalError:
        return  # The database is read-only or locked, which MLflow reports itself.
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{database.name} is corrupt ({error}). Restore it from a backup, or move it away."
        ) from None


def mark_published(cache_key: str) -> None:
    """Record that the store has this result. Any later write to the store invalidates the mark."""
    if database := get_database_path():
        files.write_text(_get_marker_path(database), _format_marker(database, cache_key))


def is_marked_published(cache_key: str) -> bool:
    """Return whether a valid mark exists. If not, the store may still have the result."""
    if database := get_database_path():
        with suppress(OSError):
            marker = _get_marker_path(database).read_bytes()
            return marker == _format_marker(database, cache_key).encode()
    return False


def _get_marker_path(database: Path) -> Path:
    return database.with_name(f"{database.name}.receipt")


def _format_marker(database: Path, cache_key: str) -> str:
    stat = database.stat()
    return f"{cache_key} {database} {stat.st_mtime_ns} {stat.st_size}\n"


def _update_table(connection: sqlite3.Connection, table: str) -> None:
    column, condition = _PATH_COLUMNS[table]
    rows = connection.execute(f"SELECT DISTINCT {column} FROM {table} WHERE {condition}").fetchall()
    for (uri,) in rows:
        if new_path := _find_moved_directory(uri or "", allow_missing=table == "experiments"):
            update = f"UPDATE {table} SET {column} = ? WHERE {column} = ? AND {condition}"
            connection.execute(update, (new_path.as_uri(), uri))


def _find_moved_directory(uri: str, allow_missing: bool) -> Path | None:
    """Return the path in this project of an artifact directory that came from another one."""
    parsed = urlparse(uri)
    if parsed.scheme not in ("file", ""):
        return None
    old_path = Path(url2pathname(parsed.path) if parsed.scheme else uri)
    _, separator, relative_path = old_path.as_posix().rpartition(f"/{_ARTIFACT_ROOT}/")
    new_path = paths.get_project_root() / _ARTIFACT_ROOT / relative_path
    if not separator or new_path == old_path:
        return None
    if old_path.exists():
        return new_path if new_path.exists() and not new_path.samefile(old_path) else None
    return new_path if new_path.exists() or allow_missing else None

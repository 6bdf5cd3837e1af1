"""Access to the MLflow tracking store: connections, experiments, runs and downloads."""

import itertools
import os
import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlparse

import mlflow
import psutil
import sqlalchemy
from filelock import FileLock
from mlflow.exceptions import MlflowException
from mlflow.store.db.db_types import DATABASE_ENGINES
from mlflow.store.db.utils import _get_latest_schema_revision, _get_schema_version
from mlflow.utils.file_utils import path_to_local_sqlite_uri

from pipeline.artifacts.provenance import compute_digest, strip_credentials
from pipeline.tracking import sqlite_store
from pipeline.tracking.sqlite_store import PROCESS_TAG
from pipeline.utils import files, paths
from pipeline.utils.errors import InputError, StoreError
from pipeline.utils.shell_quoting import quote_shell_argument

_SQLITE_PREFIX = "sqlite:///"
_MAX_ERROR_LENGTH = 400  # Database errors go on to quote entire queries.


def get_tracking_uri() -> str:
    """Return MLFLOW_TRACKING_URI, or the URI of the project's default store."""
    if database := sqlite_store.get_database_path():
        return path_to_local_sqlite_uri(database)
    uri = os.environ["MLFLOW_TRACKING_URI"]
    if not uri.startswith(_SQLITE_PREFIX):
        return uri
    # A DVC experiment runs in a temporary copy, so a relative path starts at the project root.
    return f"{_SQLITE_PREFIX}{paths.get_project_root() / uri.removeprefix(_SQLITE_PREFIX)}"


def is_server() -> bool:
    """Return whether the store is accessed over HTTP."""
    return get_tracking_uri().startswith(("http:", "https:"))


def format_error(error: BaseException) -> str:
    """Format `error` as one line without credentials."""
    text = " ".join(str(error).split()) or type(error).__name__
    return strip_credentials(text)[:_MAX_ERROR_LENGTH]


@contextmanager
def wrap_store_errors(prefix: str) -> Iterator[None]:
    """Re-raise any exception as a `StoreError`: each database driver has its own types."""
    try:
        yield
    except Exception as error:
        raise StoreError(f"{prefix}: {format_error(error)}") from error


@contextmanager
def connect() -> Iterator[mlflow.MlflowClient]:
    """Yield a client under a file lock: concurrent first connections crash in the migrations."""
    database = sqlite_store.get_database_path()
    uri = get_tracking_uri()
    with nullcontext() if is_server() else FileLock(paths.get_project_root() / "mlflow.db.lock"):
        if database and not (database.is_file() and database.stat().st_size):
            _create_database(database)
        if urlparse(uri).scheme.partition("+")[0] in DATABASE_ENGINES:  # As in mysql+pymysql.
            _check_schema_revision(uri)
        if database:
            sqlite_store.update_artifact_paths(database)
        yield mlflow.MlflowClient(uri)


@contextmanager
def use_as_default_store() -> Iterator[None]:
    """Temporarily set the global tracking URI, for MLflow functions that take no client."""
    previous_uri = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    if previous_uri == get_tracking_uri():
        yield
        return
    mlflow.set_tracking_uri(get_tracking_uri())
    try:
        yield
    finally:
        mlflow.set_tracking_uri(previous_uri)


def list_experiment_ids(client: mlflow.MlflowClient) -> list[str]:
    """Return the ids of all active experiments, across all result pages."""
    page = client.search_experiments()
    experiments = list(page)
    while page.token:
        page = client.search_experiments(page_token=page.token)
        experiments += page
    return [experiment.experiment_id for experiment in experiments]


def open_experiment(name: str) -> tuple[mlflow.MlflowClient, str]:
    """Return a client and the id of the experiment `name`, which is created if necessary.

    A deleted experiment keeps its name, so it is succeeded by NAME-2, NAME-3 and so on.
    """
    with connect() as client:
        for number in itertools.count(1):
            candidate = name if number == 1 else f"{name}-{number}"
            experiment = client.get_experiment_by_name(candidate)
            if experiment is None:
                break
            if experiment.lifecycle_stage == "active":
                return client, experiment.experiment_id
        is_sqlite = get_tracking_uri().startswith(_SQLITE_PREFIX)
        artifact_location = sqlite_store.get_artifact_location() if is_sqlite else None
        try:
            return client, client.create_experiment(candidate, artifact_location)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
            # Another process created it after the lookup.
            return client, client.get_experiment_by_name(candidate).experiment_id


def create_run(
    client: mlflow.MlflowClient,
    experiment_id: str,
    name: str,
    source_name: str,
    parent_run_id: str | None,
) -> str:
    """Create a run that is tagged with the current process, and return its id."""
    tags = {PROCESS_TAG: _get_process_identity(os.getpid()), "mlflow.source.name": source_name}
    if parent_run_id:
        tags["mlflow.parentRunId"] = parent_run_id
    return client.create_run(experiment_id, tags=tags, run_name=name).info.run_id


def terminate_orphaned_runs(client: mlflow.MlflowClient, experiment_id: str) -> None:
    """Mark as KILLED the RUNNING runs of this host whose process no longer exists."""
    for run in client.search_runs([experiment_id], "attributes.status = 'RUNNING'"):
        identity = run.data.tags.get(PROCESS_TAG, "")
        is_local = identity.startswith(f"{_hash_hostname()} ")
        if is_local and _get_process_identity(int(identity.split()[1])) != identity:
            client.set_terminated(run.info.run_id, "KILLED")


def download_artifacts(uri: str, directory: Path) -> Path:
    """Download a runs:/ or models:/ URI into `directory`, and return the local path."""
    database = sqlite_store.get_database_path()
    if database and not database.is_file():
        raise InputError(
            f"Cannot download {uri}: there is no {database.name} here. "
            "Change to the project directory, or set MLFLOW_TRACKING_URI."
        )
    with wrap_store_errors(f"Cannot download {uri} from MLflow"):
        with connect():
            pass  # Checks the schema, and updates the artifact paths of a moved project.
        with use_as_default_store():
            return Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(directory)))


def get_model_run_id(uri: str) -> str:
    """Return the id of the run that logged the model at `uri`."""
    with TemporaryDirectory() as directory:
        mlmodel_path = download_artifacts(uri, Path(directory)) / "MLmodel"
        run_id = files.read_yaml(mlmodel_path).get("run_id") if mlmodel_path.is_file() else None
    if not run_id:
        raise InputError(f"{uri} is not a model that an MLflow run logged.")
    return run_id


def _create_database(database: Path) -> None:
    """Migrate in a temporary directory: MLflow cannot open a partially migrated database."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        new_database = Path(directory, database.name)
        mlflow.MlflowClient(path_to_local_sqlite_uri(new_database))
        with files.replace_atomically(database) as temporary_path:
            shutil.copyfile(new_database, temporary_path)


def _check_schema_revision(uri: str) -> None:
    """Raise if MLflow would migrate the database, which locks out users of older versions."""
    engine = sqlalchemy.create_engine(uri)
    try:
        has_tables = bool(sqlalchemy.inspect(engine).get_table_names())
        is_current = not has_tables or _get_schema_version(engine) == _get_latest_schema_revision()
    except sqlalchemy.exc.DatabaseError:
        return  # It is corrupt or unreachable, and the next access reports which.
    finally:
        engine.dispose()
    if not is_current:
        raise StoreError(
            f"The store's schema is not that of MLflow {mlflow.__version__}, so it was left "
            "unchanged. Set MLFLOW_TRACKING_URI to another store, or back it up and run: "
            f"mlflow db upgrade {quote_shell_argument(strip_credentials(uri))}"
        )


def _hash_hostname() -> str:
    return compute_digest(socket.gethostname())


def _get_process_identity(pid: int) -> str:
    """Return "HOST PID START_TIME". The start time distinguishes reused process ids."""
    try:
        process = psutil.Process(pid)
        is_alive = process.status() != psutil.STATUS_ZOMBIE
        # Linux derives the start time from the boot time, which changes when the clock is set.
        # Elsewhere the start time is fixed, and the boot time jitters.
        origin = psutil.boot_time() if sys.platform == "linux" else 0
        start_time = round(process.create_time() - origin) if is_alive else None
    except psutil.Error:
        start_time = None
    return f"{_hash_hostname()} {pid} {start_time}"

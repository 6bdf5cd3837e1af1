"""The store is created atomically, and only our own records in it are modified."""

import html
import os
import shutil
import signal
import sqlite3
import sys
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import mlflow
import pytest
from markdown_it import MarkdownIt
from mlflow.protos.databricks_pb2 import ENDPOINT_NOT_FOUND

from pipeline import InputError, load_model
from pipeline.tracking.payload import escape_markdown
from pipeline.tracking.publish import publish_run
from pipeline.tracking.store import connect, list_experiment_ids, open_experiment
from pipeline.tracking.ui import get_run_table_path
from tests.support import ONE_CELL, get_logged_runs, run_cli, run_process, start_process, train


def get_artifact_locations(client):
    experiments = client.search_experiments()
    runs = client.search_runs([experiment.experiment_id for experiment in experiments])
    return [experiment.artifact_location for experiment in experiments], [
        run.info.artifact_uri for run in runs
    ]


def test_kill_during_store_creation_leaves_no_database():
    script = """
import os, alembic.command
from pipeline.tracking.store import open_experiment
alembic.command.upgrade = lambda *_: os.kill(os.getpid(), 9)
open_experiment("first")
"""
    run_process(sys.executable, "-c", script, code=-signal.SIGKILL, TMPDIR=str(Path.cwd()))
    assert not Path("mlflow.db").exists()


def test_concurrent_first_runs_are_all_logged():
    with ExitStack() as stack:
        runs = [stack.enter_context(start_process("pipeline", "until=split")) for _ in range(3)]
        assert [run.wait() for run in runs] == [0] * 3
    assert [run.info.status for run in get_logged_runs()[1]] == ["FINISHED"] * 3
    assert len(list(Path("outputs").iterdir())) == 3


def test_artifact_paths_of_foreign_runs_are_not_updated(store):
    with connect() as client:
        for path in ("/elsewhere/mlruns/7", "/elsewhere/mlruns/svm"):
            client.create_run(client.create_experiment(path, f"file://{path}"))
    Path("mlruns/7").mkdir(parents=True)
    before = get_artifact_locations(client)
    run_cli("until=split")
    run_cli("until=split")
    assert all(
        set(old) <= set(new)
        for old, new in zip(before, get_artifact_locations(client), strict=True)
    )


def test_database_copied_without_artifacts_keeps_its_paths(store, monkeypatch):
    run_cli("until=split")
    before = get_artifact_locations(get_logged_runs()[0])
    Path("other").mkdir()
    shutil.copy(store, "other")
    monkeypatch.chdir("other")
    with connect() as client:
        assert get_artifact_locations(client) == before


def test_deleted_experiment_is_not_restored(store):
    run_cli("until=split")
    client, (first,) = get_logged_runs()
    client.delete_run(first.info.run_id)
    client.delete_experiment(first.info.experiment_id)
    run_cli("until=split")
    assert client.get_run(first.info.run_id).info.lifecycle_stage == "deleted"
    assert len(get_logged_runs(experiment="svm-pipeline-2")[1]) == 1


@pytest.mark.parametrize("valid_byte_count", [0, 50_000])
def test_corrupt_store_is_reported_and_does_not_stop_the_run(store, valid_byte_count):
    Path(store).write_bytes(Path(store).read_bytes()[:valid_byte_count] + b"not a database" * 99)
    assert "Not logged: mlflow.db is corrupt" in run_cli("until=split", "out=run")
    for args in (["publish", "run=run"], ["reproduce", f"run={'0' * 32}"]):
        with pytest.raises(InputError, match="is corrupt"):
            run_cli(*args)


def test_global_mlflow_state_is_restored(store):
    before = dict(os.environ), mlflow.is_tracking_uri_set()
    run_cli("experiment=quick", "until=evaluate", "tracking.register=m")
    assert (dict(os.environ), mlflow.is_tracking_uri_set()) == before
    assert open_experiment("svm-pipeline")[0].get_registered_model("m").latest_versions


def test_store_with_older_schema_is_not_migrated(store):
    with closing(sqlite3.connect(store)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'bf29a5ff90ea'")  # MLflow 3.7
    original_bytes = Path(store).read_bytes()
    assert "mlflow db upgrade" in run_cli("until=split", "out=run")
    with pytest.raises(InputError, match="mlflow db upgrade"):
        run_cli("publish", "run=run")
    with pytest.raises(InputError, match="mlflow db upgrade"):
        load_model("models:/risk@live")
    with pytest.raises(InputError, match="mlflow db upgrade"):
        get_run_table_path()
    assert Path(store).read_bytes() == original_bytes


def test_relative_sqlite_uri_resolves_against_dvc_root(store, monkeypatch):
    project_directory = Path.cwd()
    Path("copy").mkdir()
    monkeypatch.chdir("copy")
    monkeypatch.setenv("DVC_ROOT", str(project_directory))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")
    client, experiment_id = open_experiment("first")
    artifact_location = client.get_experiment(experiment_id).artifact_location
    assert artifact_location == (project_directory / "mlruns/svm").as_uri()
    assert not list(Path().iterdir())


def test_experiment_created_concurrently_is_reused(store, monkeypatch):
    create_experiment = mlflow.MlflowClient.create_experiment
    created_ids = []

    def create_twice(*args):
        created_ids.append(create_experiment(*args))
        return create_experiment(*args)

    monkeypatch.setattr(mlflow.MlflowClient, "create_experiment", create_twice)
    assert [open_experiment("first")[1]] == created_ids


def test_experiment_ids_cover_all_result_pages(store, monkeypatch):
    with connect() as client:
        expected_ids = {"0", *(client.create_experiment(name) for name in "abcd")}
    monkeypatch.setattr(
        client, "search_experiments", partial(client.search_experiments, max_results=2)
    )
    assert set(list_experiment_ids(client)) == expected_ids


def test_publish_to_mlflow_2_raises_and_ends_the_run(store, monkeypatch):
    def raise_not_found(*_, **__):
        raise mlflow.MlflowException("<html>404</html>", error_code=ENDPOINT_NOT_FOUND)

    run = train(None, *ONE_CELL, until="evaluate")
    monkeypatch.setattr(mlflow.MlflowClient, "create_logged_model", raise_not_found)
    with pytest.raises(InputError, match="MLflow 3"):
        publish_run(run)
    assert [logged.info.status for logged in get_logged_runs()[1]] == ["FAILED"]


@pytest.mark.parametrize("text", ["~~z~~ &copy;", "**a** _b_ `c` [d](e) <f> $g$ a|b \\"])
def test_description_renders_column_names_literally(text):
    rendered = MarkdownIt().enable("strikethrough").renderInline(escape_markdown(text))
    assert rendered == html.escape(text)

from pathlib import Path

from pipeline.artifacts.run_directory import RunDirectory
from pipeline.tracking.logger import MlflowRunLogger
from tests.support import (
    ONE_CELL,
    fetch,
    find_free_port,
    get_logged_runs,
    run_cli,
    run_command,
    start_process,
    wait_until,
)


def test_store_failure_does_not_stop_the_run_and_publish_logs_it_later(store, monkeypatch):
    def raise_connection_error(*_):
        raise ConnectionError("gone")

    with monkeypatch.context() as patch:
        patch.setattr(MlflowRunLogger, "log_trials", raise_connection_error)
        output = run_cli("out=my run", *ONE_CELL, "until=evaluate")
    assert "publish run='my run'" in output
    assert RunDirectory(Path("my run")).is_finished("evaluate")
    assert "Logged" in run_cli("publish", "run=my run")
    assert "already" in run_cli("publish", "run=my run")
    client, (failed, finished) = get_logged_runs()
    assert (failed.info.status, finished.info.status) == ("FAILED", "FINISHED")
    client.delete_run(finished.info.run_id)
    assert "Logged" in run_cli("publish", "run=my run")


def test_run_that_replaces_another_is_logged_exactly_once(store):
    run_cli("out=run", *ONE_CELL, "until=evaluate")
    run_command("out=run", *ONE_CELL, "explain.rows=10", "compute.jobs=2")
    client, (_, logged) = get_logged_runs()
    for name in ("test_score", "seconds_report"):
        assert len(client.get_metric_history(logged.info.run_id, name)) == 1
    assert len(logged.outputs.model_outputs) == 1
    assert logged.data.tags["mlflow.note.content"].endswith("\n    run")


def test_publish_after_server_outage_stores_no_password(store, monkeypatch):
    port = find_free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://user:s3cret@127.0.0.1:{port}")
    output = run_cli("out=run", *ONE_CELL, "until=evaluate")
    assert "Not logged" in output
    assert "s3cret" not in output
    server = "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", "1"
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_TRACKING_URI": ""}
    with start_process(*server, "--backend-store-uri", f"sqlite:///{store}", **environment):
        wait_until(lambda: fetch(port, "/health"))
        assert "models:/m/1" in run_cli("publish", "run=run", "register=m")
    assert [run.info.status for run in get_logged_runs()[1]] == ["FINISHED"]
    assert not any(b"s3cret" in path.read_bytes() for path in Path().rglob("*") if path.is_file())

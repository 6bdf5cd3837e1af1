"""The MLflow UI, served on the loopback interface."""

import json
import os
import socket
import subprocess
import sys

from pipeline.artifacts.provenance import strip_credentials
from pipeline.metrics.registry import METRICS
from pipeline.tracking import store
from pipeline.utils.errors import InputError
from pipeline.utils.progress import Progress

_HOST = "127.0.0.1"
_WORKFLOW_QUERY = "workflowType=machine_learning"  # The default view is for language models.
_VIEW_NAME = "svm-pipeline"
# MLflow's run table shows no metric by default, but a link can select a saved view.
_VIEW_STATE = {
    "selectedColumns": [
        "metrics.`cv_score`",
        "metrics.`test_score`",
        "tags.`changed`",
        "tags.`data`",
        "tags.`metric`",
        "tags.`target`",
        "tags.`usable`",
        "tags.`verdict`",
    ],
    "orderByKey": "metrics.`cv_score`",
}


def serve_ui(port: str, progress: Progress) -> int:
    """Print the run table's URL, serve the UI until interrupted, and return the exit code."""
    if store.is_server():
        uri = strip_credentials(store.get_tracking_uri())
        progress.print_line("", f"The tracking server has its own UI: {uri}")
        return 0
    try:
        socket.create_server((_HOST, int(port))).close()
    except OSError, ValueError, OverflowError:
        raise InputError(f"Port {port} is not available. Choose another with port=5001.") from None
    progress.print_line(
        "",
        "The MLflow UI starts in a few seconds. Stop it with Ctrl-C.\n"
        f"http://{_HOST}:{port}/#{get_run_table_path()}\n"
        'To keep the score columns after Back or reload, click "Override saved view" once.',
    )
    return _run_server(port)


def get_run_table_path() -> str:
    """Return the URL fragment of the most recent experiment's run table, with score columns."""
    with store.wrap_store_errors("Cannot open the MLflow store"), store.connect() as client:
        experiment_ids = store.list_experiment_ids(client)
        runs = client.search_runs(experiment_ids, order_by=["start_time DESC"], max_results=1)
        if not runs:
            return f"/experiments?{_WORKFLOW_QUERY}"
        experiment_id = runs[0].info.experiment_id
        tag = f"mlflow.sharedViewState.{_VIEW_NAME}"
        metric = METRICS.get(runs[0].data.tags.get("metric", ""))
        state = _VIEW_STATE | {"orderByAsc": bool(metric and not metric.greater_is_better)}
        client.set_experiment_tag(experiment_id, tag, json.dumps(state))
    return f"/experiments/{experiment_id}/runs?{_WORKFLOW_QUERY}&viewStateShareKey={_VIEW_NAME}"


def _run_server(port: str) -> int:
    # With one worker and no job runners, the server starts in a quarter of the time.
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": store.get_tracking_uri(),
        "MLFLOW_REGISTRY_STORE_URI": store.get_tracking_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_LOGGING_LEVEL": "ERROR",
    }
    options = [
        f"--host={_HOST}",
        f"--port={port}",
        "--workers=1",
        "--uvicorn-opts=--log-level error",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "mlflow", "ui", *options], env=environment
    ) as server:
        try:
            return server.wait()
        except KeyboardInterrupt:
            server.terminate()
            return 0

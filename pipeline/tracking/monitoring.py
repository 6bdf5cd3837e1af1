"""The MLflow run of `monitor`, nested under the run that trained the model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlflow
from mlflow.entities import Run

from pipeline.artifacts.run_directory import RunDirectory
from pipeline.config.schema import TrackingSettings
from pipeline.tracking import payload, run_names, store
from pipeline.tracking.logger import log_batch, make_fingerprint_filter


@dataclass(frozen=True)
class MonitoringSource:
    """The monitored file and model, and the model's training run where it is known."""

    file_name: str
    model_name: str
    run: RunDirectory | None
    run_id: str | None


def log_monitoring(source: MonitoringSource, result: dict[str, Any], artifacts: list[Path]) -> str:
    """Log `result`, the content of monitor.json, and return the run id. Raises `StoreError`."""
    with store.wrap_store_errors("Not logged"):
        with store.connect() as client:
            parent = _find_training_run(client, source)
        if parent:
            experiment_id, parent_run_id = parent.info.experiment_id, parent.info.run_id
        else:
            experiment_name = run_names.get_experiment_name(TrackingSettings())
            client, experiment_id = store.open_experiment(experiment_name)
            parent_run_id = None
        name = f"monitor {source.file_name}"[: run_names.MAX_RUN_NAME_LENGTH]
        command = "python -m pipeline monitor"
        run_id = store.create_run(client, experiment_id, name, command, parent_run_id)
        log_batch(client, run_id, _build_log_batch(source, result, parent_run_id))
        for path in artifacts:
            client.log_artifact(run_id, path)
        client.set_terminated(run_id)
    return run_id


def _find_training_run(client: mlflow.MlflowClient, source: MonitoringSource) -> Run | None:
    """Search all experiments. The model may also have been logged to another store."""
    if source.run_id:
        filter_string = f"attributes.run_id = '{source.run_id}'"
    elif source.run:
        filter_string = make_fingerprint_filter(source.run)
    else:
        return None
    experiment_ids = store.list_experiment_ids(client)
    return next(iter(client.search_runs(experiment_ids, filter_string, max_results=1)), None)


def _build_log_batch(
    source: MonitoringSource, result: dict[str, Any], parent_run_id: str | None
) -> payload.LogBatch:
    """Column names are not valid metric names, so per-column drift is only in the artifacts."""
    alerts = result["alarms"]
    metrics = {
        "rows": result["rows"],
        "alarms": len(alerts),
        "psi_highest": max(result["drift"].values(), default=None),
        "psi_score": result["output_drift"].get("score"),
    }
    tags = {
        "data": source.file_name,
        "verdict": "alarm" if alerts else "no alarm",
        "model_run": parent_run_id,
        payload.DESCRIPTION_TAG: "\n\n".join(map(payload.escape_markdown, alerts)) or "No alerts.",
    }
    params = {"model": source.model_name, "input": source.file_name}
    return payload.LogBatch(params, metrics | result.get("metrics", {}), tags)

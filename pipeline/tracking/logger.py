"""Logging of a run directory to one MLflow run, during the run or afterwards."""

import io
import json
import math
import time
from contextlib import redirect_stderr
from typing import Any

import mlflow
import pandas as pd
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from pipeline.artifacts.layout import LOGGED_FILE_HASHES, STAGES, Artifact
from pipeline.artifacts.provenance import strip_credentials
from pipeline.artifacts.records.run import Manifest, SplitSummary
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.artifacts.verdict import Verdict
from pipeline.config.schema import Settings
from pipeline.config.task_settings import get_applicable_tasks
from pipeline.tracking import payload, run_names, store
from pipeline.tracking.payload import DESCRIPTION_TAG, LogBatch
from pipeline.utils.errors import StoreError
lazy from pipeline.export.pyfunc import log_model  # Loads the solver.

_FINGERPRINT_TAG = "svm.fingerprint"
_MODEL_TAG = "svm.model"
_MAX_VALUE_LENGTH = 6000  # MLflow's limit for a parameter; the limit for a tag is higher.
_MAX_DIGEST_LENGTH = 32  # MLflow rejects a full SHA-256 as a dataset digest.


class MlflowRunLogger:
    """A writer of one MLflow run. Call `start_run`, or set `run_id` to an existing run."""

    def __init__(self, settings: Settings) -> None:
        self.run_id = ""
        self._settings = settings
        self._command = ""
        self._best_signed_score = -math.inf
        self._trial_row_count = 0
        self._score_batch: LogBatch | None = None  # Set by `log_scores`.
        experiment_name = run_names.get_experiment_name(settings.tracking)
        self._client, self._experiment_id = store.open_experiment(experiment_name)
        store.terminate_orphaned_runs(self._client, self._experiment_id)

    def start_run(self, run_name: run_names.RunName, parent_run_id: str | None = None) -> None:
        """Create the MLflow run, optionally nested under `parent_run_id`."""
        self._command = run_name.command
        self.run_id = store.create_run(
            self._client, self._experiment_id, run_name.name, "python -m pipeline", parent_run_id
        )
        tags: dict[str, str | None] = {
            "data": run_names.get_dataset_name(self._settings),
            "changed": run_name.changed,
            DESCRIPTION_TAG: payload.build_description(run_name.command),
        }
        self._log(LogBatch(tags=tags))

    def terminate_run(self, status: str, reason: str = "") -> None:
        """Set the run's `status`: FINISHED, FAILED or KILLED."""
        self._log(LogBatch(tags={"reason": reason}))
        self._client.set_terminated(self.run_id, status)

    def find_run_id(self, run: RunDirectory) -> str | None:
        """Return the id of a finished MLflow run that has the results of `run`, if any."""
        filter_string = f"{make_fingerprint_filter(run)} and attributes.status = 'FINISHED'"
        matches = self._client.search_runs([self._experiment_id], filter_string, max_results=1)
        return matches[0].info.run_id if matches else None

    def log_settings(self) -> None:
        """Log the settings that take effect in this run as parameters.

        A parameter cannot be changed, so those that depend on `task=auto` wait for `log_scores`.
        """
        params = self._settings.get_effective_values()
        if self._settings.task == "auto":
            del params["task"]
            params = {
                key: value
                for key, value in params.items()
                if {"classification", "regression"} <= set(get_applicable_tasks(key, value))
            }
        self._log(LogBatch(params=params))

    def log_trials(self, trials: list[dict[str, Any]]) -> None:
        """Append trials, as `Progress.report_trials` gets them, to the histories of `trial_score`
        and `trial_best`.
        """
        # MLflow's Compare view plots the metric that was logged first, hence this placeholder.
        metrics = [] if self._trial_row_count else [_make_metric("cv_score", math.nan)]
        for trial in trials:
            if trial["state"] != "COMPLETE":
                continue
            if trial["rows"] != self._trial_row_count:  # Fidelities are not comparable.
                self._trial_row_count = trial["rows"]
                self._best_signed_score = -math.inf
            self._best_signed_score = max(self._best_signed_score, trial["sign"] * trial["score"])
            best_score = trial["sign"] * self._best_signed_score
            metrics.append(_make_metric("trial_score", trial["score"], trial["number"]))
            metrics.append(_make_metric("trial_best", best_score, trial["number"]))
        self._client.log_batch(self.run_id, metrics=metrics, synchronous=True)

    def log_scores(self, run: RunDirectory) -> LogBatch:
        """Log the metrics, trials and model, which do not depend on the report. Idempotent."""
        if self._score_batch is None:
            self._score_batch = payload.build_log_batch(run)
            settings = self._settings.resolve_task(run.load(SplitSummary).task)
            self._score_batch.params |= settings.get_effective_values()
            self._log_dataset(run)
            self._log(self._score_batch)  # Before the model, so that its page shows the metrics.
            if run.is_finished("tune"):
                self._client.log_table(self.run_id, run.read_table(Artifact.TRIALS), "trials.json")
            if run.is_finished("evaluate"):
                self._log_model(run)
        return self._score_batch

    def log_results(self, run: RunDirectory) -> None:
        """Log all outputs of the finished stages, except the trial histories."""
        logged = self.log_scores(run).metrics
        metrics = payload.build_log_batch(run).metrics
        new_metrics = {name: value for name, value in metrics.items() if logged.get(name) is None}
        description = payload.build_description(self._command, run)
        self._log(LogBatch(metrics=new_metrics, tags={DESCRIPTION_TAG: description}))
        for name, artifact_path in payload.list_artifacts(run):
            self._client.log_artifact(self.run_id, run.get_path(name), artifact_path)
        hashes = {stage: run.read_file_hashes(stage) for stage in filter(run.is_finished, STAGES)}
        self._client.log_dict(self.run_id, hashes, LOGGED_FILE_HASHES)
        self._log(LogBatch(tags={_FINGERPRINT_TAG: run.compute_fingerprint()}))

    def log_comparison(self, table: pd.DataFrame, text: str, best_run: RunDirectory | None) -> None:
        """Log a multirun's comparison table and the metrics of `best_run` to the parent run."""
        self._client.log_table(self.run_id, table, "comparison.json")
        self._client.log_text(self.run_id, text, "comparison.txt")
        batch = payload.build_score_batch(best_run) if best_run else LogBatch()
        batch.tags["best_run"] = self.find_run_id(best_run) if best_run else None
        batch.tags[DESCRIPTION_TAG] = payload.build_description(f"{self._command}\n\n{text}")
        self._log(batch)

    def register_model(self, run: RunDirectory) -> str | None:
        """Register the model if `tracking.register` is set, and return its URI.

        A run gets at most one version for each name. If the verdict blocks the alias, the reason
        is appended to the URI.
        """
        name = self._settings.tracking.register_as
        alias = self._settings.tracking.alias
        model_id = self._client.get_run(self.run_id).data.tags.get(_MODEL_TAG)
        if not name or not model_id:
            return None
        versions = self._client.search_model_versions(f"run_id = '{self.run_id}'")
        version = next((entry.version for entry in versions if entry.name == name), None)
        if version is None:
            with store.use_as_default_store(), redirect_stderr(io.StringIO()):
                version = mlflow.register_model(f"models:/{model_id}", name).version
        if not alias:
            return f"models:/{name}/{version}"
        if blocker := Verdict.from_run(run).alias_blocker:
            return f"models:/{name}/{version}; {blocker}, so the alias {alias!r} was not set"
        self._client.set_registered_model_alias(name, alias, version)
        return f"models:/{name}@{alias}"

    def _log(self, batch: LogBatch) -> None:
        log_batch(self._client, self.run_id, batch)

    def _log_model(self, run: RunDirectory) -> None:
        try:
            model = self._client.create_logged_model(self._experiment_id, "model", self.run_id)
        except MlflowException as error:
            if error.error_code != "ENDPOINT_NOT_FOUND":
                raise
            raise StoreError(
                "The tracking server does not support logged models. Upgrade it to MLflow 3."
            ) from None
        with store.use_as_default_store():
            log_model(run, self.run_id, model.model_id)
        self._log(LogBatch(tags={_MODEL_TAG: model.model_id}))

    def _log_dataset(self, run: RunDirectory) -> None:
        data = self._settings.data
        dataset = Dataset(
            name=run_names.get_dataset_name(self._settings),
            digest=run.load(Manifest).data_sha256[:_MAX_DIGEST_LENGTH],
            source_type="local",
            source=json.dumps({"uri": data.path or data.name}),
            profile=json.dumps({"num_rows": run.load(SplitSummary).row_count}),
        )
        context_tag = InputTag("mlflow.data.context", "training")
        self._client.log_inputs(self.run_id, [DatasetInput(dataset, [context_tag])])


def make_fingerprint_filter(run: RunDirectory) -> str:
    """Return the MLflow filter string that matches runs with the results of `run`."""
    return f"tags.`{_FINGERPRINT_TAG}` = '{run.compute_fingerprint()}'"


def log_batch(client: mlflow.MlflowClient, run_id: str, batch: LogBatch) -> None:
    """Log `batch` in one request, skipping metrics that are None and tags that are empty."""
    metrics = [
        _make_metric(key, value) for key, value in batch.metrics.items() if value is not None
    ]
    params = [Param(key, _format_value(value)) for key, value in batch.params.items()]
    tags = [RunTag(key, _format_value(value)) for key, value in batch.tags.items() if value]
    client.log_batch(run_id, metrics, params, tags, synchronous=True)


def _make_metric(key: str, value: float, step: int = 0) -> Metric:
    timestamp_ms = int(time.time() * 1000)
    return Metric(key, float(value), timestamp_ms, step)


def _format_value(value: Any) -> str:
    return strip_credentials(str(value))[:_MAX_VALUE_LENGTH]

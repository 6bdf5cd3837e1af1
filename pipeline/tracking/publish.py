"""Logging and registration of a finished run."""

from contextlib import suppress

from pipeline.artifacts.layout import STAGES_WITH_REPORT, Artifact
from pipeline.artifacts.provenance import compute_digest
from pipeline.artifacts.records.run import TuningResult
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.artifacts.verdict import Verdict
from pipeline.config.schema import Settings
from pipeline.tracking import run_names, sqlite_store
from pipeline.utils.errors import InputError
lazy from pipeline.metrics.registry import METRICS
lazy from pipeline.tracking.logger import MlflowRunLogger
lazy from pipeline.tracking.store import wrap_store_errors

_ALREADY_LOGGED = "This run is already logged in MLflow."


def publish_run(run: RunDirectory, model_name: str | None = None, alias: str | None = None) -> str:
    """Log `run` unless the store already has it, and return a status message.

    `model_name` and `alias` override the run's `tracking.register` and `tracking.alias`.
    """
    # Read outside `wrap_store_errors`: a corrupt run directory is not a store error.
    finished_stages = list(filter(run.is_finished, STAGES_WITH_REPORT))
    if "split" not in finished_stages:
        raise InputError(f"{run.root} has no finished stage to publish.")
    if (model_name or alias) and "evaluate" not in finished_stages:
        raise InputError(f"{run.root} has no model to register: evaluate did not finish.")
    settings = _override_registry_names(run, model_name, alias)
    tracking = settings.tracking
    cache_key = compute_digest(
        [run.compute_fingerprint(), run_names.get_experiment_name(tracking), tracking.model_dump()]
    )
    if not tracking.register_as and sqlite_store.is_marked_published(cache_key):
        return _ALREADY_LOGGED

    with wrap_store_errors("Logging to MLflow failed"):
        logger = MlflowRunLogger(settings)
        if existing_run_id := logger.find_run_id(run):
            logger.run_id = existing_run_id
        else:
            logger.start_run(run_names.build_run_name(settings, run_names.to_overrides(settings)))
            _log_finished_run(logger, run)
        model_uri = logger.register_model(run)
    sqlite_store.mark_published(cache_key)
    message = _ALREADY_LOGGED if existing_run_id else "Logged to MLflow."
    return f"{message} Registered as {model_uri}." if model_uri else message


def register_logged_run(
    run_id: str, run: RunDirectory, model_name: str | None, alias: str | None
) -> str:
    """Register the model of the MLflow run `run_id`, of which `run` is a downloaded copy."""
    settings = _override_registry_names(run, model_name, alias)
    if not settings.tracking.register_as:
        return _ALREADY_LOGGED
    with wrap_store_errors("Model registration failed"):
        logger = MlflowRunLogger(settings)
        logger.run_id = run_id
        model_uri = logger.register_model(run)
    if not model_uri:
        raise InputError(f"Run {run_id} has no model to register: evaluate did not finish.")
    return f"Registered as {model_uri}."


def _override_registry_names(
    run: RunDirectory, model_name: str | None, alias: str | None
) -> Settings:
    """Return the run's settings with these names. A new name does not inherit the old alias."""
    settings = run.read_settings()
    if model_name or alias:
        model_name = model_name or settings.tracking.register_as
        if not model_name:
            raise InputError("alias requires a registered model name. Add register=NAME.")
        settings = settings.replace_section("tracking", register_as=model_name, alias=alias)
    run_names.validate_tracking_names(settings.tracking)
    if alias and run.has_file(Artifact.METRICS):
        verdict = Verdict.from_run(run)
        if verdict.alias_blocker:
            raise InputError(
                f"alias={alias} was not set, because {verdict.alias_blocker}. {verdict.text} "
                "To register the model anyway, omit alias."
            )
    return settings


def _log_finished_run(logger: MlflowRunLogger, run: RunDirectory) -> None:
    """Log all of `run`, and terminate the MLflow run even if logging fails."""
    try:
        logger.log_settings()
        if run.is_finished("tune"):
            sign = METRICS[run.load(TuningResult).metric].sign
            logger.log_trials(run.read_table(Artifact.TRIALS).assign(sign=sign).to_dict("records"))
        logger.log_results(run)
    except BaseException as error:
        with suppress(Exception):  # The original error is the one to report.
            logger.terminate_run("FAILED", str(error))
        raise
    logger.terminate_run("FINISHED")

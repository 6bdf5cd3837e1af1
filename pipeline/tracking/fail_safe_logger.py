"""Live logging of a run, which continues without MLflow if the store fails."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

lazy import pandas as pd

from pipeline.artifacts.run_directory import RunDirectory
from pipeline.config.schema import Settings
from pipeline.tracking.run_names import RunName
lazy from pipeline.tracking.logger import MlflowRunLogger
lazy from pipeline.tracking.store import format_error

_FLUSH_INTERVAL_SECONDS = 0.5  # A call to the store takes as long as several small trials.


@dataclass
class LoggingResult:
    """The MLflow run's id, the registered model's URI, and the first logging error."""

    run_id: str | None = None
    model_uri: str | None = None
    error: str | None = None


class FailSafeLogger:
    """A wrapper of `MlflowRunLogger` that never raises, and stops logging at the first error."""

    def __init__(self, settings: Settings) -> None:
        self._result = LoggingResult()
        self._logger: MlflowRunLogger | None = None
        self._pending_trials: list[dict[str, Any]] = []
        self._last_flush_time = time.monotonic()
        try:
            self._logger = MlflowRunLogger(settings)
        except Exception as error:
            self._result.error = format_error(error)

    def get_result(self) -> LoggingResult:
        self._result.run_id = (self._logger and self._logger.run_id) or None
        return self._result

    def start_run(self, run_name: RunName, parent_run_id: str | None) -> None:
        self._try_call(lambda logger: logger.start_run(run_name, parent_run_id))

    def log_settings(self) -> None:
        self._try_call(lambda logger: logger.log_settings())

    def add_trials(self, trials: list[dict[str, Any]]) -> None:
        self._pending_trials += trials
        if time.monotonic() - self._last_flush_time > _FLUSH_INTERVAL_SECONDS:
            self._flush_trials()

    def log_scores(self, run: RunDirectory) -> None:
        self._flush_trials()
        self._try_call(lambda logger: logger.log_scores(run))

    def log_results(self, run: RunDirectory) -> None:
        self._flush_trials()
        self._try_call(lambda logger: logger.log_results(run))
        self._result.model_uri = self._try_call(lambda logger: logger.register_model(run))

    def log_comparison(self, table: pd.DataFrame, text: str, best_run: RunDirectory | None) -> None:
        self._try_call(lambda logger: logger.log_comparison(table, text, best_run))

    def terminate_run(self, status: str, reason: str = "") -> None:
        if not self._result.error:
            self._try_call(lambda logger: logger.terminate_run(status, reason))
        elif self._logger and self._logger.run_id:
            with suppress(Exception):  # The store may have recovered, or rejected only one call.
                self._logger.terminate_run("FAILED", reason or self._result.error)

    def _flush_trials(self) -> None:
        if self._pending_trials:
            self._try_call(lambda logger: logger.log_trials(self._pending_trials))
        self._pending_trials = []
        self._last_flush_time = time.monotonic()

    def _try_call[T](self, call: Callable[[MlflowRunLogger], T]) -> T | None:
        if self._logger is None or self._result.error:
            return None
        try:
            return call(self._logger)
        except Exception as error:
            self._result.error = format_error(error)
            return None


@contextmanager
def track_run(
    settings: Settings, run_name: RunName, parent_run_id: str | None = None
) -> Iterator[FailSafeLogger]:
    """Start an MLflow run, and mark it FINISHED, FAILED or KILLED when the block exits."""
    logger = FailSafeLogger(settings)
    try:
        logger.start_run(run_name, parent_run_id)
        yield logger
    except KeyboardInterrupt:
        logger.terminate_run("KILLED")
        raise
    except Exception as error:
        logger.terminate_run("FAILED", str(error) or type(error).__name__)
        raise
    logger.terminate_run("FINISHED")

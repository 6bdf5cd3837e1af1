"""A `FailSafeLogger` in a worker process, so that MLflow loads and logs while the run computes.

Method calls are pickled to the worker's standard input in order. Only `get_result` blocks.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pipeline.artifacts.run_directory import RunDirectory
from pipeline.config.schema import Settings
from pipeline.tracking.fail_safe_logger import FailSafeLogger, LoggingResult
from pipeline.tracking.run_names import RunName
from pipeline.utils.parallel import get_process_group_options

# After Ctrl-C, the time allowed for marking the run KILLED. Otherwise the next run marks it.
_INTERRUPT_TIMEOUT_SECONDS = 1.0


class SubprocessLogger:
    """A proxy of the worker's `FailSafeLogger`. Its methods never raise."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if sys.flags.dev_mode else subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            **get_process_group_options(),  # The parent handles Ctrl-C.
        )
        assert self._process.stdin
        assert self._process.stdout
        self._requests = self._process.stdin
        self._responses = self._process.stdout
        self._has_trials = False

    def add_trials(self, trials: list[dict[str, Any]]) -> None:
        if not self._has_trials:
            self.get_result()  # Guarantees that every started search has an MLflow run.
            self._has_trials = True
        self.send("add_trials", trials)

    def log_settings(self) -> None:
        self.send("log_settings")

    def log_scores(self, run: RunDirectory) -> None:
        self.send("log_scores", run)

    def log_results(self, run: RunDirectory) -> None:
        self.send("log_results", run)

    def get_result(self) -> LoggingResult:
        """Wait for all pending calls, and return the logging result."""
        self.send("get_result")
        try:
            return pickle.load(self._responses)
        except EOFError:
            return LoggingResult(error="The MLflow logging process exited unexpectedly.")

    def send(self, method_name: str, *args: Any) -> None:
        """Queue a method call on the worker's logger."""
        with suppress(OSError):  # `get_result` reports a dead worker.
            self._requests.write(pickle.dumps((method_name, args)))
            self._requests.flush()

    def close(self, timeout: float | None = None) -> None:
        """Wait up to `timeout` seconds for pending calls, then stop the worker."""
        with suppress(OSError):
            self._requests.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout)
        finally:
            self._process.kill()
            self._process.wait()
            self._responses.close()


@contextmanager
def track_run_in_subprocess(
    settings: Settings, run_name: RunName, parent_run_id: str | None
) -> Iterator[SubprocessLogger]:
    """Track a run as `track_run` does, in a worker process."""
    logger = SubprocessLogger()
    try:
        logger.send("start_run", settings, run_name, parent_run_id)
        yield logger
    except KeyboardInterrupt:
        logger.close(_INTERRUPT_TIMEOUT_SECONDS)
        raise
    except Exception as error:
        logger.send("terminate_run", "FAILED", str(error) or type(error).__name__)
        logger.close()
        raise
    logger.send("terminate_run", "FINISHED")
    logger.close()


def _run_worker() -> None:
    """Execute calls until `terminate_run`. If the input ends earlier, mark the run KILLED."""
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Keeps MLflow's output out of the pipe.
    gc.disable()  # Collections would only slow the imports.
    import pipeline.export.pyfunc  # noqa: F401  Preloaded while the parent is not waiting.

    requests = _iter_requests()
    _, (settings, run_name, parent_run_id) = next(requests)
    logger = FailSafeLogger(settings)
    logger.start_run(run_name, parent_run_id)
    gc.freeze()
    gc.enable()
    for method_name, args in requests:
        result = getattr(logger, method_name)(*args)
        if method_name == "terminate_run":
            return
        if method_name == "get_result":
            responses.write(pickle.dumps(result))
    logger.terminate_run("KILLED")


def _iter_requests() -> Iterator[tuple[str, tuple[Any, ...]]]:
    with suppress(EOFError, pickle.UnpicklingError):  # Ctrl-C may truncate the last request.
        while True:
            yield pickle.load(sys.stdin.buffer)


if __name__ == "__main__":
    _run_worker()
    os._exit(0)  # Skips interpreter shutdown: the parent is waiting, and nothing is buffered.

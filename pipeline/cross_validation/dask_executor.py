"""Cross-validation jobs on the workers of a Dask cluster."""

import logging
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from pipeline.artifacts.provenance import get_code_identity, strip_credentials
from pipeline.cross_validation.executor import Backend
from pipeline.cross_validation.fold_job import Job, SharedJobData
from pipeline.utils.errors import InputError
from pipeline.utils.parallel import limit_blas_threads

_CONNECT_TIMEOUT_SECONDS = 5  # A scheduler that is up answers at once.
_WORKER_TIMEOUT_SECONDS = 15  # Time for a nanny to start a dead worker again.
_POLL_INTERVAL_SECONDS = 5  # Between checks of the cluster while a job runs.
_LOOPBACK = "127.0.0.1"


@contextmanager
def open_dask_backend(
    shared: SharedJobData, address: str | None, worker_count: int
) -> Iterator[Backend]:
    """Yield a backend on the scheduler at `address`, or on `worker_count` local processes."""
    with ExitStack() as stack:
        client = _connect(address, worker_count, stack)
        with _translate_connection_errors(client):
            session = _Session(client, shared)
        stack.callback(session.close)
        yield session.run


class _Session:
    def __init__(self, client: Any, shared: SharedJobData) -> None:
        self._client = client
        self._plugin_name = f"svm-pipeline-{uuid.uuid4()}"
        self._check_workers()
        # Dask's memory manager drops idle copies of scattered data. A worker plugin stays, and is
        # also installed on workers that join or restart later.
        client.register_plugin(_make_plugin(shared), name=self._plugin_name)

    def close(self) -> None:
        with suppress(Exception):  # The scheduler may be gone, and the data with it.
            if self._client.status == "running":
                self._client.unregister_worker_plugin(self._plugin_name)

    def run(self, jobs: Sequence[Job[Any]]) -> Iterator[Any]:
        with _translate_connection_errors(self._client):
            futures = [
                self._client.submit(_run_job, self._plugin_name, job, pure=False) for job in jobs
            ]
        for future in futures:
            with _translate_connection_errors(self._client):
                self._wait_for(future)
                if future.status != "error":
                    yield future.result()
                    continue
                error = future.exception()
            raise error  # The job's own, which says nothing about the scheduler.

    def _wait_for(self, future: Any) -> None:
        while not future.done():
            try:
                future.exception(timeout=_POLL_INTERVAL_SECONDS)
            except TimeoutError:
                self._wait_for_workers()

    def _wait_for_workers(self) -> None:
        if self._client.status != "running":
            raise ConnectionError
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InputError(
                "The Dask scheduler has no workers. Start one with `dask worker`."
            ) from None

    def _check_workers(self) -> None:
        """Raise unless every worker runs the same code as this process."""

        def get_worker_identity() -> (
            str
        ):  # Local, so that it goes as code to a worker without the package.
            try:
                from pipeline.artifacts.provenance import get_code_identity
            except ImportError:
                return "no copy"
            return get_code_identity()

        self._wait_for_workers()
        for worker, identity in self._client.run(get_worker_identity, on_error="ignore").items():
            _require_same_code(f"The Dask worker {worker}", identity, get_code_identity())


@contextmanager
def _translate_connection_errors(client: Any) -> Iterator[None]:
    """Turn Dask's many errors for a lost scheduler into one `InputError`."""
    try:
        yield
    except Exception as error:
        if client.status == "running" and not isinstance(error, OSError):
            raise
        raise InputError(
            "The Dask scheduler stopped answering. Start it again, or omit compute=dask; "
            "the finished trials are kept."
        ) from None


def _connect(address: str | None, worker_count: int, stack: ExitStack) -> Any:
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise InputError('compute=dask needs the extra: pip install ".[dask]".') from None
    if address is None:
        cluster = LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            memory_limit=None,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            worker_dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        return stack.enter_context(Client(stack.enter_context(cluster)))
    try:
        return stack.enter_context(Client(address, timeout=_CONNECT_TIMEOUT_SECONDS))
    except OSError, ValueError:
        raise InputError(
            f"No Dask scheduler answers at {strip_credentials(address)}. "
            "Check compute.address, or omit it to start a local cluster."
        ) from None


def _require_same_code(subject: str, actual: str, expected: str) -> None:
    if actual != expected:
        raise InputError(
            f"{subject} has {actual} of svm-pipeline, and this is {expected}. Install the same "
            "version."
        )


def _make_plugin(shared: SharedJobData) -> Any:
    """Return a worker plugin whose only purpose is to hold the shared data."""
    from distributed import WorkerPlugin

    plugin = WorkerPlugin()
    plugin.shared = (get_code_identity(), shared)
    return plugin


def _run_job(plugin_name: str, job: Job[Any]) -> Any:
    from distributed import get_worker

    identity, shared = get_worker().plugins[plugin_name].shared
    _require_same_code("A Dask worker that joined late", get_code_identity(), identity)
    limit_blas_threads()  # Not restored: jobs on the worker's other threads rely on it too.
    return job(shared, 1)

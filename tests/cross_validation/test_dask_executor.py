"""A real Dask scheduler and two worker processes, on loopback."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client

from pipeline import InputError
from pipeline.cross_validation import dask_executor
from pipeline.search.trial_storage import TrialStorage
from tests.support import (
    ONE_CELL,
    find_free_port,
    kill,
    make_classification_table,
    start_process,
    train,
    wait_until,
)

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@pytest.fixture
def cluster():
    address = f"tcp://127.0.0.1:{find_free_port()}"
    with ExitStack() as stack:
        port = address.split(":")[-1]
        scheduler = stack.enter_context(
            start_process("dask", "scheduler", *LOOPBACK, "--port", port)
        )
        worker = "dask", "worker", address, *LOOPBACK, "--nthreads", "1", "--no-nanny"
        workers = [stack.enter_context(start_process(*worker)) for _ in range(2)]
        client = stack.enter_context(Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(2)
        yield ("compute=dask", f"compute.address={address}"), client, workers, scheduler


def test_trials_survive_a_dead_worker_and_cluster_errors_are_reported(cluster, monkeypatch):
    arguments, client, workers, scheduler = cluster
    table = make_classification_table(700, 8, 3)
    with ThreadPoolExecutor() as pool:
        remote = pool.submit(train, table, *arguments, "compute.resume=true", until="evaluate")
        wait_until(
            lambda: (
                remote.done() or any(p.stat().st_size > 5000 for p in Path("studies").glob("*.log"))
            )
        )
        assert not remote.done()
        kill(workers[0])
    local = train(table, until="evaluate")
    for stage in ("tune", "evaluate"):
        assert remote.result().read_file_hashes(stage) == local.read_file_hashes(stage)
    assert len(client.nthreads()) == 1

    with monkeypatch.context() as patch:
        patch.setattr(dask_executor, "get_code_identity", lambda: "version 9")
        with pytest.raises(InputError, match=r"worker.*this is version 9"):
            train(table, *arguments, *ONE_CELL)

    monkeypatch.setattr(TrialStorage, "record", lambda *_: kill(scheduler))
    with pytest.raises(InputError, match="scheduler stopped answering"):
        train(table, *arguments, "scale.method=standard")


def test_without_an_address_a_local_cluster_starts():
    remote = train(None, *ONE_CELL, "compute=dask", "compute.jobs=1")
    assert remote.read_file_hashes("tune") == train(None, *ONE_CELL).read_file_hashes("tune")


def test_an_unreachable_scheduler_is_named():
    with pytest.raises(InputError, match="No Dask scheduler answers"):
        train(
            None, *ONE_CELL, "compute=dask", f"compute.address=tcp://127.0.0.1:{find_free_port()}"
        )


def test_data_is_serialized_once_and_task_errors_propagate():
    serializations = []

    class SharedData:
        def __reduce__(self):
            serializations.append(1)
            return str, ("shared",)

    def raise_os_error(*_):
        raise OSError("No space left on device")

    with dask_executor.open_dask_backend(SharedData(), None, 1) as run_jobs:
        initial_count = len(serializations)
        with pytest.raises(OSError, match="No space left"):
            list(run_jobs([raise_os_error]))
        assert list(run_jobs([lambda shared, _: shared])) == ["shared"]
    assert len(serializations) == initial_count

"""Thread-based parallelism whose results do not depend on the thread count."""

import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController


def get_thread_count(jobs: int | None = None) -> int:
    """Return `jobs` if positive, or else the number of usable cores, within a container's quota."""
    if jobs is not None and jobs > 0:
        return jobs
    return joblib.cpu_count()


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded before it can be limited.

    return ThreadpoolController()


def limit_blas_threads() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread, since its summation order depends on the thread count."""
    return _get_threadpool_controller().limit(limits=1, user_api="blas")


def parallel_imap[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], thread_count: int
) -> Iterator[Result]:
    """Yield `function(item)` in order, on a thread pool. Ctrl-C does not wait for running calls."""
    if len(items) <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(min(thread_count, len(items)))
    try:
        with limit_blas_threads():
            yield from pool.map(function, items)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], thread_count: int
) -> list[Result]:
    """Return the results of `parallel_imap` as a list. With one thread, no pool is used."""
    return list(
        map(function, items) if thread_count == 1 else parallel_imap(function, items, thread_count)
    )


def get_process_group_options() -> dict[str, Any]:
    """Return the `subprocess.Popen` options that keep the terminal's Ctrl-C from a child."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}

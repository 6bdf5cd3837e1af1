"""Solver options, and the counter of a fit's operations."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from pipeline.utils.arrays import Array

MAX_CACHED_ROWS = 16_384  # Their kernel matrix takes 1 GiB. Larger problems are solved in chunks.
# The SMO step limit at max_iter_factor = 1. A well-conditioned fit needs a small fraction of it.
_BASE_STEPS_PER_ROW = 400
_MIN_BASE_STEPS = 500_000


@dataclass(frozen=True)
class SolverOptions:
    """A fit's stopping criteria, and its memory and thread limits."""

    tolerance: float = 1e-3  # On the KKT violation, as in LIBSVM.
    max_iter_factor: float = 10.0  # Scales the SMO step limit.
    cache_bytes: int = 4 * MAX_CACHED_ROWS**2
    thread_count: int = 1
    on_work: Callable[[float], None] | None = field(default=None, compare=False)
    # A pool of buffers that later fits reuse, because page faults on new memory are slow.
    spare_buffers: deque[Array] = field(default_factory=deque, compare=False)

    def get_max_steps(self, row_count: int) -> float:
        """Return the SMO step limit per C, for a problem of `row_count` rows."""
        return self.max_iter_factor * max(_MIN_BASE_STEPS, _BASE_STEPS_PER_ROW * row_count)

    def get_cache_bytes(self, row_count: int) -> int:
        """Return the size of the kernel cache, for a problem of `row_count` rows."""
        return min(4 * min(row_count, MAX_CACHED_ROWS) ** 2, self.cache_bytes)


@dataclass
class OperationCounter:
    """A fit's operation count, which is independent of the clock and of the cache size."""

    options: SolverOptions
    work: float = 0.0  # In units of roughly a nanosecond.
    steps_left: float = 0.0

    def add(self, work: float) -> None:
        """Count `work`, and report it to the `on_work` callback."""
        self.work += work
        if self.options.on_work:
            self.options.on_work(work)

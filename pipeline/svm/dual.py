"""The exact solvers of a `DualProblem`: with a kernel cache, or in chunks for many rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pipeline.kernels.blocks import (
    NO_TILES,
    GemmKernel,
    TiledKernel,
    compute_kernel_sums,
    estimate_entry_work,
    make_block_kernel,
    to_row_major,
)
from pipeline.kernels.feature_matrix import HybridMatrix
from pipeline.kernels.kernel import Kernel
from pipeline.kernels.simd import LANES, align_to_cache_line, pad_to_lanes
from pipeline.svm.kernel_cache import make_empty_cache, reserve_slots
from pipeline.svm.options import MAX_CACHED_ROWS, OperationCounter, SolverOptions
from pipeline.svm.problem import DualProblem, DualSolutions
from pipeline.svm.regularization_path import (
    INNER_TOLERANCE_FACTOR,
    KernelRowSource,
    PathOptions,
    RegularizationPathState,
    advance_path,
    allocate_path_state,
    compute_midpoint,
    extract_solutions,
    initialize_path_state,
    orient_zero_rows,
    warm_start_next_C,
)
from pipeline.svm.smo import DUAL_COEF, GRADIENT, LOWER, MAX_WORKING_SET, UPPER
from pipeline.utils.arrays import Array
from pipeline.utils.errors import InputError

_MAX_EAGER_ROWS = 1024  # Up to here, one product for the full kernel matrix beats many for rows.
_MIN_THREADED_WORK = 5e6  # From here, threads amortize their startup.
_TYPICAL_MISS_COUNT = 128  # Kernel rows that a working set lacks.
_MAX_KERNEL_VALUE = 1e30  # Sums then stay below float32's maximum of 3e38.
_BUFFER_HEADROOM = 1 / 16  # The next fold, which reuses the buffer, may be slightly larger.

_CHUNK_SIZE = MAX_CACHED_ROWS // 2  # Rows of a sampled subproblem.
_VIOLATION_REDUCTION = 0.35  # A subproblem is solved to this fraction of the global violation.
_MIN_STEPS_PER_CHUNK = 1000  # Charged for each subproblem, so that a stalled fit terminates.
# A row that satisfies the KKT conditions stays active if it does so by less than both of these:
_ACTIVE_VIOLATION_FRACTION = 0.25  # of the global violation,
_MAX_ACTIVE_SLACK = 0.3  # and of the gradient scale.
_MAX_ACTIVE_FRACTION = 0.7  # With more active rows, shrinking gains too little, so it samples.
_MIN_SAMPLING_WEIGHT = 1e-9  # Of a non-violating row, which is drawn if violators are too few.


class Workspace(NamedTuple):
    """The buffers of one fit, which its problems use in turn."""

    cache: Array  # For kernel rows.
    scratch: Array  # For the kernel block of a working set.


@contextmanager
def allocate_workspace(row_count: int, options: SolverOptions) -> Iterator[Workspace]:
    """Lend buffers for problems of up to `row_count` rows, from the pool in `options`."""
    row_count = pad_to_lanes(min(row_count, MAX_CACHED_ROWS))
    block_rows = min(row_count, MAX_WORKING_SET)
    # The kernel rows of one working set must fit.
    size = block_rows**2 + max(options.get_cache_bytes(row_count) // 4, block_rows * row_count)
    buffer = np.empty(0, np.float32)
    with suppress(IndexError):  # Checking first would race with other threads.
        buffer = options.spare_buffers.pop()
    if len(buffer) < size:
        padded_size = int(size * (1 + _BUFFER_HEADROOM)) + LANES
        buffer = align_to_cache_line(np.empty(padded_size, np.float32))
    yield Workspace(buffer[block_rows**2 : size], buffer[: block_rows**2])
    options.spare_buffers.append(buffer)


def compute_finite_diagonal(kernel: Kernel, X: HybridMatrix) -> Array:
    """Return the diagonal of the kernel matrix, or raise if the kernel overflows float32."""
    diagonal = kernel.compute_diagonal(X)
    if not (kernel.is_product or diagonal.max() < _MAX_KERNEL_VALUE):
        raise InputError(
            f"The {kernel.display_name} kernel overflows: its values exceed "
            f"{_MAX_KERNEL_VALUE:g}. Scale the features, or lower gamma."
        )
    return diagonal


@dataclass
class DualSolver(ABC):
    """Solves dual problems on the rows of the centered float32 matrix `X`."""

    kernel: Kernel
    X: HybridMatrix
    workspace: Workspace
    counter: OperationCounter

    def solve(self, problem: DualProblem, C_values: Array, rows: Array) -> DualSolutions:
        """Solve `problem` at ascending `C_values`. `rows` are the training row indices of `X`."""
        options = PathOptions.from_solver_options(C_values, self.counter.options, len(rows))
        state = initialize_path_state(options, problem)
        gradient = state.duals[0, GRADIENT, : len(rows)]
        if problem.initial.any():
            gradient -= self._compute_kernel_product(problem.initial, np.arange(len(rows)))
        self.counter.steps_left = options.max_steps
        return extract_solutions(state, rows, self.solve_path(state, np.ptp(gradient) / 2))

    @abstractmethod
    def solve_path(self, state: RegularizationPathState, gradient_scale: float) -> int:
        """Solve each C in place until the step limit is hit; return how many converged.

        `gradient_scale` is half the range of the initial gradient: 1 for classification.
        """

    def _compute_kernel_product(self, coef: Array, rows: Array) -> Array:
        """Return `K[rows] @ coef`, computing only the columns where `coef` is nonzero."""
        support = np.flatnonzero(coef)
        basis, weights = self.X[support], sparse.csr_array(coef[support, None])
        thread_count = self.counter.options.thread_count
        sums = compute_kernel_sums(self.kernel, basis, weights, self.X[rows], thread_count)
        self.counter.add(len(support) * len(rows) * estimate_entry_work(basis, self.kernel))
        return sums[0]


class CachedSolver(DualSolver):
    """Computes kernel rows on demand, and caches them across values of C and problems."""

    def __init__(
        self, kernel: Kernel, X: HybridMatrix, workspace: Workspace, counter: OperationCounter
    ) -> None:
        super().__init__(kernel, X, workspace, counter)
        self._cache = make_empty_cache(*workspace, compute_finite_diagonal(kernel, X))
        self._columns = make_block_kernel(kernel, X)
        row_work = estimate_entry_work(X, kernel) * len(X)
        # Compiled code computes its own rows, unless BLAS or several threads would be faster.
        is_serial = self._choose_thread_count(_TYPICAL_MISS_COUNT * row_work) == 1
        tiles = NO_TILES
        if isinstance(self._columns, TiledKernel) and is_serial:
            tiles = self._columns.tiles
        self._source = KernelRowSource(to_row_major(X), tiles, row_work)
        self._working_set = np.zeros(0, np.int64)
        if isinstance(self._columns, GemmKernel) and len(X) <= _MAX_EAGER_ROWS:
            missing, _ = reserve_slots(self._cache, np.arange(len(X), dtype=np.uint32))
            self._fill_cache(missing)
            counter.add(len(X) * row_work)

    def solve_path(self, state: RegularizationPathState, gradient_scale: float) -> int:
        counter, cache, source = self.counter, self._cache, self._source
        solved_count = 0
        while solved_count < len(state.duals):
            solved_count, self._working_set, counter.steps_left, missing, work = advance_path(
                state, cache, source, solved_count, self._working_set, counter.steps_left
            )
            counter.add(work)
            if len(missing):
                self._fill_cache(missing)
            if counter.steps_left <= 0:
                break
        return solved_count

    def _fill_cache(self, missing: Array) -> None:
        first_slot = self._cache.slots[missing[0]]
        out = self._cache.values[first_slot : first_slot + len(missing)]
        thread_count = self._choose_thread_count(len(missing) * self._source.row_work)
        self._columns.fill(self._source.rows, missing, out, thread_count)

    def _choose_thread_count(self, work: float) -> int:
        return self.counter.options.thread_count if work > _MIN_THREADED_WORK else 1


class ChunkedSolver(DualSolver):
    """Solves a large problem through subproblems, so that memory does not grow with the rows."""

    def solve_path(self, state: RegularizationPathState, gradient_scale: float) -> int:
        for index, dual in enumerate(state.duals):
            if index:
                warm_start_next_C(state, index)
                self.counter.steps_left = state.options.max_steps
            state.intercepts[index] = self._optimize(dual, state, gradient_scale)
            if self.counter.steps_left <= 0:
                return index
        return len(state.duals)

    def _optimize(
        self, padded_dual: Array, path: RegularizationPathState, gradient_scale: float
    ) -> float:
        """Optimize one dual in place until convergence or the step limit; return the intercept."""
        dual, tolerance = padded_dual[:, : len(self.X)], path.options.tolerance
        rng = np.random.default_rng(0)
        while True:
            midpoint = orient_zero_rows(padded_dual, path.epsilon) if path.epsilon else None
            up = np.where(dual[DUAL_COEF] < dual[UPPER], dual[GRADIENT], -np.inf)
            low = np.where(dual[DUAL_COEF] > dual[LOWER], dual[GRADIENT], np.inf)
            violation = up.max() - low.min()
            if violation <= tolerance or self.counter.steps_left <= 0:
                return compute_midpoint(up.max(), low.min()) if midpoint is None else midpoint
            is_selected = _select_chunk(up, low, gradient_scale, rng)
            rows, other_rows = np.flatnonzero(is_selected), np.flatnonzero(~is_selected)
            reduced_violation = _VIOLATION_REDUCTION * min(violation, 2 * gradient_scale)
            target = max(INNER_TOLERANCE_FACTOR * tolerance, reduced_violation)
            options = PathOptions(np.ones(1), float(target), float(self.counter.steps_left))
            state = allocate_path_state(options, len(rows), path.epsilon, False)
            chunk = state.duals[0, :, : len(rows)]
            chunk[:] = dual[:, rows]
            solver = make_dual_solver(self.kernel, self.X[rows], self.workspace, self.counter)
            solver.solve_path(state, gradient_scale)
            self.counter.steps_left -= _MIN_STEPS_PER_CHUNK
            previous_coef = dual[DUAL_COEF].copy()
            dual[:, rows] = chunk
            change = dual[DUAL_COEF] - previous_coef
            dual[GRADIENT, other_rows] -= self._compute_kernel_product(change, other_rows)


def _select_chunk(up: Array, low: Array, gradient_scale: float, rng: np.random.Generator) -> Array:
    """Return a mask of the active rows or, if most rows are active, of a sample of violators.

    `up` and `low` are the gradients in I_up and I_low, and infinite for the other rows.
    """
    max_up, min_low = up.max(), low.min()
    is_free = np.isfinite(up) & np.isfinite(low)
    intercept = np.median(up[is_free]) if is_free.any() else (max_up + min_low) / 2
    violations = np.maximum(up - intercept, intercept - low)
    slack = min(_ACTIVE_VIOLATION_FRACTION * (max_up - min_low), _MAX_ACTIVE_SLACK * gradient_scale)
    is_selected = violations > -slack
    if is_selected.mean() > _MAX_ACTIVE_FRACTION:
        # The largest violators are mislabeled rows, and a chunk of those alone makes no progress.
        weights = np.clip(violations / gradient_scale, _MIN_SAMPLING_WEIGHT, 1)
        keys = rng.exponential(size=len(weights)) / weights
        is_selected[:] = False
        is_selected[np.argpartition(keys, _CHUNK_SIZE)[:_CHUNK_SIZE]] = True
    is_selected[[up.argmax(), low.argmin()]] = True
    return is_selected


def make_dual_solver(
    kernel: Kernel, X: HybridMatrix, workspace: Workspace, counter: OperationCounter
) -> DualSolver:
    """Return the solver that suits the number of rows in `X`."""
    solver_class = CachedSolver if len(X) <= MAX_CACHED_ROWS else ChunkedSolver
    return solver_class(kernel, X, workspace, counter)

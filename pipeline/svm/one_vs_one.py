"""One-vs-one problems. Small ones are batched in compiled code, to avoid Python's overhead."""

from typing import NamedTuple

import numpy as np

from pipeline.kernels.blocks import estimate_entry_work, to_kernel_params, to_row_major
from pipeline.kernels.feature_matrix import HybridMatrix
from pipeline.kernels.jit import compiled
from pipeline.kernels.kernel import Kernel
from pipeline.kernels.tiles import KernelParams, RowMajorBlock, take_rows, to_tiles
from pipeline.svm.dual import Workspace, compute_finite_diagonal
from pipeline.svm.kernel_cache import make_empty_cache
from pipeline.svm.options import OperationCounter
from pipeline.svm.problem import DualProblem, DualSolutions, make_binary_problem
from pipeline.svm.regularization_path import (
    MAX_WORK_PER_CALL,
    KernelRowSource,
    PathOptions,
    advance_path,
    extract_solutions,
    initialize_path_state,
)
from pipeline.utils.arrays import Array

_MAX_BATCHED_ROWS = 2048  # A larger pair amortizes Python's overhead, and may benefit from threads.


class OneVsOnePairs(NamedTuple):
    """Every pair of classes, in the order of `MulticlassStrategy.signs`."""

    positive_classes: Array
    negative_classes: Array
    sorted_rows: Array  # Row indices, sorted by class.
    class_starts: Array  # (classes + 1,): offsets into `sorted_rows`.

    @classmethod
    def from_labels(cls, y: Array, class_count: int) -> OneVsOnePairs:
        """Build the pairs from the class indices `y`."""
        class_starts = np.append(0, np.bincount(y, minlength=class_count).cumsum())
        positive, negative = np.triu_indices(class_count, 1)
        return cls(positive.copy(), negative.copy(), np.argsort(y, kind="stable"), class_starts)

    @property
    def max_row_count(self) -> int:
        """The number of rows in the largest pair."""
        return int(np.sort(np.diff(self.class_starts))[-2:].sum())


@compiled
def get_pair_rows(pairs: OneVsOnePairs, index: int) -> tuple[Array, Array]:
    """Return the row indices and the signs of the pair at `index`."""
    positive, negative = pairs.positive_classes[index], pairs.negative_classes[index]
    starts = pairs.class_starts
    positive_count = starts[positive + 1] - starts[positive]
    row_count = positive_count + starts[negative + 1] - starts[negative]
    rows = np.empty(row_count, np.int64)
    signs = np.empty(row_count)
    for i in range(row_count):
        is_positive = i < positive_count
        start = starts[positive] if is_positive else starts[negative] - positive_count
        rows[i] = pairs.sorted_rows[start + i]
        signs[i] = 1.0 if is_positive else -1.0
    return rows, signs


class _PairInputs(NamedTuple):
    """The inputs that all pairs share, over all training rows."""

    X: RowMajorBlock
    unsigned: DualProblem
    kernel_diagonal: Array
    params: KernelParams
    entry_work: float


def solve_small_pairs(
    pairs: OneVsOnePairs,
    kernel: Kernel,
    X: HybridMatrix,
    unsigned: DualProblem,
    C_values: Array,
    workspace: Workspace,
    counter: OperationCounter,
) -> list[DualSolutions]:
    """Solve the leading pairs, up to the first slow one. The caller solves the remaining ones.

    `unsigned` is as in `make_binary_problem`. No pair is solved unless all are small, have both
    classes and start from zero.
    """
    is_small = pairs.max_row_count <= _MAX_BATCHED_ROWS and kernel.supports_tiling(X)
    if not (is_small and np.diff(pairs.class_starts).all()) or unsigned.initial.any():
        return []
    diagonal = compute_finite_diagonal(kernel, X)
    entry_work = estimate_entry_work(X, kernel)
    inputs = _PairInputs(to_row_major(X), unsigned, diagonal, to_kernel_params(kernel), entry_work)
    options = PathOptions.from_solver_options(C_values, counter.options, pairs.max_row_count)
    solutions: list[DualSolutions] = []
    is_paused = True
    while is_paused:
        batch, work, is_paused = _solve_batch(len(solutions), pairs, inputs, options, workspace)
        solutions += batch
        counter.add(work)
    return solutions


@compiled
def _solve_batch(
    start: int,
    pairs: OneVsOnePairs,
    inputs: _PairInputs,
    options: PathOptions,
    workspace: Workspace,
) -> tuple[list[DualSolutions], float, bool]:
    """Return the solutions from pair `start` on, their work, and whether it paused for Ctrl-C."""
    solutions = []
    work = 0.0
    for index in range(start, len(pairs.positive_classes)):
        rows, signs = get_pair_rows(pairs, index)
        X = take_rows(inputs.X, rows)
        source = KernelRowSource(X, to_tiles(X, inputs.params), inputs.entry_work * len(rows))
        cache = make_empty_cache(workspace.cache, workspace.scratch, inputs.kernel_diagonal[rows])
        state = initialize_path_state(options, make_binary_problem(inputs.unsigned, rows, signs))
        solved_count, _, _, _, pair_work = advance_path(
            state, cache, source, np.int64(0), rows[:0], options.max_steps
        )
        if solved_count < len(options.C_values):
            break
        solutions.append(extract_solutions(state, rows, solved_count))
        work += pair_work
        if work > MAX_WORK_PER_CALL:
            return solutions, work, True
    return solutions, work, False

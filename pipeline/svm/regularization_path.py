"""The compiled solution of one `DualProblem` along ascending values of C, with warm starts."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from pipeline.kernels.jit import compiled
from pipeline.kernels.loops import compute_kernel_rows
from pipeline.kernels.simd import pad_to_lanes
from pipeline.kernels.tiles import RowMajorBlock, TiledBlock
from pipeline.svm.kernel_cache import KernelCache, reserve_slots
from pipeline.svm.options import SolverOptions
from pipeline.svm.problem import DualProblem, DualSolutions
from pipeline.svm.smo import (
    DUAL_COEF,
    DUAL_FIELD_COUNT,
    GRADIENT,
    INFINITY,
    LINEAR_TERM,
    LOWER,
    RIDGE,
    UPPER,
    optimize_working_set,
    select_working_set,
)
from pipeline.utils.arrays import Array

INNER_TOLERANCE_FACTOR = 0.8  # A subproblem is solved more tightly, so rounding cannot stall it.

_MIN_BOUNDED_PER_FREE = 0.5  # From this ratio of support vectors, the solution scales with C.

# Operation counts, in units of roughly a nanosecond.
_SELECTION_WORK = 5  # Per row, in working set selection.
MAX_WORK_PER_CALL = 2e8  # Compiled code then returns, so that Python can handle Ctrl-C.


class _WorkingSetPolicy(NamedTuple):
    """How exactly a working set is solved, and how many of its rows the next one retains."""

    violation_reduction: float  # It is solved to this fraction of the global violation.
    easy_steps_per_row: float  # With fewer steps, it is not worth gathering again in full.
    easy_retained_count: int  # Only this many of its newest rows are then retained.


_BOX_POLICY = _WorkingSetPolicy(0.2, 0.5, 256)
# Under a squared loss most rows are free, and the ridge conditions them: small sets are cheaper.
_RIDGE_POLICY = _WorkingSetPolicy(0.35, 1.0, 128)


class PathOptions(NamedTuple):
    """The values of C on a path, and the stopping criteria for each."""

    C_values: Array  # Ascending.
    tolerance: float  # On the KKT violation.
    max_steps: float

    @classmethod
    def from_solver_options(
        cls, C_values: Array, options: SolverOptions, row_count: int
    ) -> PathOptions:
        """Derive the options for a problem of `row_count` rows."""
        return cls(C_values, float(options.tolerance), float(options.get_max_steps(row_count)))


class RegularizationPathState(NamedTuple):
    """A problem's solution at each C."""

    options: PathOptions
    duals: Array  # (C values, DUAL_FIELD_COUNT, padded rows), as `smo` describes them.
    intercepts: Array
    epsilon: float  # See `orient_zero_rows`.
    is_scalable: bool  # Whether sum(b) = 0, so that a multiple of b satisfies the constraint too.


class KernelRowSource(NamedTuple):
    """The inputs for computing kernel rows. If `columns` is empty, the caller computes them."""

    rows: RowMajorBlock
    columns: TiledBlock
    row_work: float


@compiled
def allocate_path_state(
    options: PathOptions, row_count: int, epsilon: float, is_scalable: bool
) -> RegularizationPathState:
    """Return a state of zeros, whose first dual the caller must fill in."""
    duals = np.zeros((len(options.C_values), DUAL_FIELD_COUNT, pad_to_lanes(row_count)))
    return RegularizationPathState(options, duals, np.zeros(len(duals)), epsilon, is_scalable)


@compiled
def initialize_path_state(options: PathOptions, problem: DualProblem) -> RegularizationPathState:
    """Start the first C at `problem.initial`. The caller subtracts K @ initial from GRADIENT."""
    epsilon = problem.epsilon
    state = allocate_path_state(options, len(problem.initial), epsilon, not problem.initial.any())
    dual, C = state.duals[0], options.C_values[0]
    for row, initial in enumerate(problem.initial):
        dual[DUAL_COEF, row] = initial
        dual[LOWER, row] = 0.0 if epsilon else C * problem.lower[row]
        dual[UPPER, row] = C * problem.upper[row]
        dual[RIDGE, row] = problem.diagonal[row] / C
        dual[LINEAR_TERM, row] = problem.linear_term[row] - epsilon
        dual[GRADIENT, row] = dual[LINEAR_TERM, row] - dual[RIDGE, row] * initial
    return state


@compiled
def orient_zero_rows(dual: Array, epsilon: float) -> float:
    """Choose the sign that each zero coefficient may take next, under the penalty epsilon * |b|.

    The penalty is linear on each side of zero, so SMO sees an ordinary problem in which a row is
    confined to one side: its bounds end at zero, and its linear term includes -+epsilon. The sides
    are chosen so that the maximal violating pair is that of the unconfined problem. Returns the
    midpoint of that problem's KKT interval.
    """
    max_up, min_low = -INFINITY, INFINITY
    for row in range(dual.shape[1]):
        coef, gradient = dual[DUAL_COEF, row], dual[GRADIENT, row]
        can_increase, can_decrease = coef < dual[UPPER, row], coef > dual[LOWER, row]
        if can_increase or (can_decrease and coef == 0):
            max_up = max(max_up, gradient if can_increase else gradient - 2 * epsilon)
        if can_decrease or (can_increase and coef == 0):
            min_low = min(min_low, gradient if can_decrease else gradient + 2 * epsilon)
    midpoint = compute_midpoint(max_up, min_low)
    for row in range(dual.shape[1]):
        shift = epsilon if dual[UPPER, row] > 0 else -epsilon
        if dual[DUAL_COEF, row] == 0 and (dual[GRADIENT, row] + shift - midpoint) * shift < 0:
            dual[LOWER, row], dual[UPPER, row] = -dual[UPPER, row], -dual[LOWER, row]
            dual[LINEAR_TERM, row] += 2 * shift
            dual[GRADIENT, row] += 2 * shift
    return midpoint


@compiled
def _choose_warm_start_scale(dual: Array, C_ratio: float) -> float:
    """Return the factor, from 1 to `C_ratio`, by which the solution is expected to grow."""
    support_count = free_count = 0
    linear = quadratic = ridge = 0.0
    for row in range(dual.shape[1]):
        coef = dual[DUAL_COEF, row]
        support_count += coef != 0
        free_count += (dual[LOWER, row] < coef) & (coef < dual[UPPER, row])
        linear += coef * dual[LINEAR_TERM, row]
        quadratic += coef * (dual[LINEAR_TERM, row] - dual[GRADIENT, row])
        ridge += coef * coef * dual[RIDGE, row]
    if ridge > 0:  # An exact line search along b, on the next C's objective.
        curvature = max(quadratic - ridge, 0.0) + ridge / C_ratio
        return min(max(linear / curvature, 1.0), C_ratio)
    return C_ratio if support_count - free_count > _MIN_BOUNDED_PER_FREE * free_count else 1.0


@compiled
def warm_start_next_C(state: RegularizationPathState, index: int) -> None:
    """Initialize the dual at `index` from a multiple of the solution at the previous C."""
    previous, dual = state.duals[index - 1], state.duals[index]
    C_ratio = state.options.C_values[index] / state.options.C_values[index - 1]
    scale = _choose_warm_start_scale(previous, C_ratio) if state.is_scalable else 1.0
    for row in range(dual.shape[1]):
        linear_term = dual[LINEAR_TERM, row] = previous[LINEAR_TERM, row]
        dual[DUAL_COEF, row] = scale * previous[DUAL_COEF, row]
        dual[LOWER, row] = C_ratio * previous[LOWER, row]
        dual[UPPER, row] = C_ratio * previous[UPPER, row]
        dual[RIDGE, row] = previous[RIDGE, row] / C_ratio
        dual[GRADIENT, row] = linear_term - scale * (linear_term - previous[GRADIENT, row])
        dual[GRADIENT, row] += (previous[RIDGE, row] - dual[RIDGE, row]) * dual[DUAL_COEF, row]


@register_jitable
def compute_midpoint(max_up: float, min_low: float) -> float:
    """Return the midpoint of the KKT interval, or its finite end if I_up or I_low is empty."""
    if max_up <= -INFINITY:
        return min_low
    return max_up if min_low >= INFINITY else (max_up + min_low) / 2


@compiled
def _compute_intercept(dual: Array, midpoint: float) -> float:
    """Return the free rows' mean gradient, as LIBSVM does, or else the less exact `midpoint`."""
    total = 0.0
    free_count = 0
    for row in range(dual.shape[1]):
        coef = dual[DUAL_COEF, row]
        is_free = (dual[LOWER, row] < coef) & (coef < dual[UPPER, row])
        total += dual[GRADIENT, row] if is_free else 0.0
        free_count += is_free
    return total / free_count if free_count else midpoint


@compiled
def advance_path(
    state: RegularizationPathState,
    cache: KernelCache,
    source: KernelRowSource,
    solved_count: int,
    working_set: Array,
    steps_left: float,
) -> tuple[int, Array, float, Array, float]:
    """Run SMO until the path is solved, a step or work limit is hit, or kernel rows are missing.

    Returns the updated last three arguments, the rows that the caller must write to their cache
    slots, and the work.
    """
    tolerance = state.options.tolerance
    policy = _RIDGE_POLICY if state.duals[0, RIDGE].any() else _BOX_POLICY
    work = 0.0
    uncounted_work = 0.0  # Recomputing evicted rows: `work` must not depend on the cache size.
    while solved_count < len(state.duals):
        dual = state.duals[solved_count]
        midpoint = orient_zero_rows(dual, state.epsilon) if state.epsilon else 0.0
        selected, rows, max_up, min_low = select_working_set(dual, working_set)
        if not state.epsilon:
            midpoint = compute_midpoint(max_up, min_low)
        state.intercepts[solved_count] = midpoint
        if max_up - min_low <= tolerance:
            state.intercepts[solved_count] = _compute_intercept(dual, midpoint)
            solved_count += 1
            if solved_count < len(state.duals):
                warm_start_next_C(state, solved_count)
                steps_left = state.options.max_steps
            continue
        if steps_left <= 0 or work + uncounted_work >= MAX_WORK_PER_CALL:
            break
        missing, new_count = reserve_slots(cache, rows)
        work += new_count * source.row_work
        uncounted_work += (len(missing) - new_count) * source.row_work
        if len(missing):
            if len(source.columns.dense_block) == 0:
                return solved_count, working_set, steps_left, missing, work
            first_slot = cache.slots[missing[0]]
            compute_kernel_rows(source.rows, missing, source.columns, cache.values[first_slot:])
        reduced_violation = policy.violation_reduction * (max_up - min_low)
        target = max(INNER_TOLERANCE_FACTOR * tolerance, reduced_violation)
        step_count, smo_work = optimize_working_set(dual, cache, rows, midpoint, target)
        is_easy = step_count < policy.easy_steps_per_row * len(rows)
        working_set = selected[: policy.easy_retained_count] if is_easy else selected
        steps_left -= step_count + 1
        work += smo_work + _SELECTION_WORK * len(cache.slots)
    return solved_count, working_set, steps_left, working_set[:0], work


@compiled
def extract_solutions(
    state: RegularizationPathState, rows: Array, solved_count: int
) -> DualSolutions:
    """Return the decision function at each C. `rows` are the problem's training row indices.

    A larger C is harder to solve, so those after the first unconverged one repeat its function.
    """
    C_count = len(state.duals)
    counts = np.zeros(C_count, np.int64)
    intercepts = np.empty(C_count)
    converged = np.empty(C_count, np.bool_)
    total = 0
    for index in range(C_count):
        for row in range(len(rows)):
            counts[index] += state.duals[min(index, solved_count), DUAL_COEF, row] != 0
        intercepts[index] = state.intercepts[min(index, solved_count)]
        converged[index] = index < solved_count
        total += counts[index]

    # Branchless compaction: every row is written, so the arrays need one spare element.
    support = np.empty(total + 1, np.int32)
    dual_coef = np.empty(total + 1)
    values = np.empty(total + 1)
    count = np.uint64(0)
    for index in range(C_count):
        dual = state.duals[min(index, solved_count)]
        for row in range(len(rows)):
            support[count] = rows[row]
            coef = dual_coef[count] = dual[DUAL_COEF, row]
            kernel_sum = dual[LINEAR_TERM, row] - dual[GRADIENT, row] - dual[RIDGE, row] * coef
            values[count] = kernel_sum + intercepts[index]
            count += np.uint64(coef != 0)
    return DualSolutions(support[:-1], dual_coef[:-1], values[:-1], counts, intercepts, converged)

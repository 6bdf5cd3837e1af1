"""Sequential minimal optimization (SMO) on working sets. docs/solver.md derives it.

A `dual` array, of shape (DUAL_FIELD_COUNT, padded rows), is the state of a `DualProblem` at one C.
`DUAL_COEF` is b, between `LOWER` and `UPPER`; `RIDGE` is diagonal / C; and `GRADIENT` is
`LINEAR_TERM - K @ b - RIDGE * b`. As in LIBSVM, I_up is the rows whose b can increase, and I_low
those whose b can decrease. The KKT violation is the maximum gradient in I_up (`max_up`) less the
minimum in I_low (`min_low`). Padding is in neither set.
"""

import numpy as np
from numpy import float32, int32, uint32

from pipeline.kernels.jit import compiled
from pipeline.kernels.simd import (
    LANES,
    SimdVector,
    align_to_cache_line,
    bitcast,
    broadcast,
    get_lane_indices,
    load,
    pad_to_lanes,
    reduce_max,
    select_greater,
    store,
    upcast,
)
from pipeline.svm.kernel_cache import KernelCache
from pipeline.utils.arrays import Array

DUAL_FIELD_COUNT = 6
DUAL_COEF, GRADIENT, LOWER, UPPER, RIDGE, LINEAR_TERM = range(DUAL_FIELD_COUNT)

MAX_WORKING_SET = 2048  # Rows. An index takes 11 bits from the float that ranks it.
_MAX_RETAINED = 1536  # Free rows of the previous working set; the remainder is for new rows.
_MIN_NEW_VIOLATORS = 64  # From each of I_up and I_low: fewer would not amortize a full pass.
_RETAINED_PER_NEW = 4  # A large working set admits more, to amortize gathering its block.
INFINITY = 1e300  # A finite substitute: fastmath code must not see infinity.

_INDEX_MASK = MAX_WORKING_SET - 1
_MASKED = float32(1e18)  # Added to a gradient, it excludes the row without a branch.
_MIN_KEY = -(2**31)
_MIN_CURVATURE = float32(1e-7)  # Duplicate rows have zero curvature; this is float32's epsilon.
_MIN_GAIN = float32(1e-25)  # Keeps a violator ahead of the padding where its gain underflows.
_OVER_RELAXATION = 1.25  # Below 2 a step still improves the objective; above 1 it zigzags less.
_SNAP_FRACTION = 1 - 1e-12  # A step of this fraction of the distance to a bound snaps to it.
_MAX_STEPS_PER_ROW = 100  # After these, selecting a new working set is more productive.

# The fields of a working set's float32 `state`. The masks exclude rows outside I_up and I_low.
_GRADIENT, _DIAGONAL, _UP_MASK, _LOW_MASK = range(4)

# Operation counts, in units of roughly a nanosecond.
_STEP_WORK = 50  # Per step.
_STEP_ROW_WORK = 0.6  # Per step and row of the working set.
_GATHER_WORK = 2  # Per entry of the kernel block.
_UPDATE_WORK = 0.35  # Per kernel value in the gradient update.


@compiled
def _find_group_violators(
    dual: Array, bound: int, sign: float, mask: Array, group_count: int
) -> tuple[float, Array]:
    """Find the row with the steepest slope toward `bound` in each strided group of rows.

    This approximates a top-k selection without a heap. Returns the maximum slope, masked rows
    included, and a (2, group_count) array of each group's slope and its row's vector offset.
    """
    violators = np.empty((2, group_count))
    max_slope = broadcast(-INFINITY)
    for group in range(0, group_count, LANES):
        slopes = broadcast(-INFINITY)
        starts = broadcast(0.0)
        for start in range(group, dual.shape[1], group_count):
            distance = sign * (load(dual, (bound, start)) - load(dual, (DUAL_COEF, start)))
            slope = select_greater(distance, 0.0, sign * load(dual, (GRADIENT, start)), -INFINITY)
            max_slope = max(max_slope, slope)
            slope = slope - load(mask, start)
            starts = select_greater(slope, slopes, start, starts)
            slopes = max(slope, slopes)
        store(violators, (0, group), slopes)
        store(violators, (1, group), starts)
    return reduce_max(max_slope), violators


@compiled
def select_working_set(dual: Array, previous: Array) -> tuple[Array, Array, float, float]:
    """Select strong KKT violators, followed by the free rows of the `previous` working set.

    Returns those rows, newest first; the same rows in ascending order; `max_up`; and `min_low`.
    """
    mask = np.zeros(dual.shape[1])
    retained = np.empty(len(previous), np.int64)
    retained_count = 0
    for row in previous:
        is_free = (dual[LOWER, row] < dual[DUAL_COEF, row]) & (
            dual[DUAL_COEF, row] < dual[UPPER, row]
        )
        is_retained = is_free & (retained_count < _MAX_RETAINED)
        retained[retained_count] = row
        retained_count += is_retained
        mask[row] = INFINITY if is_retained else 0.0
    new_count = max(_MIN_NEW_VIOLATORS, retained_count // _RETAINED_PER_NEW)
    new_count = min(new_count, (MAX_WORKING_SET - retained_count) // 2)
    new_count -= new_count % LANES
    max_up, up_violators = _find_group_violators(dual, np.int64(UPPER), 1.0, mask, new_count)
    negated_min_low, low_violators = _find_group_violators(
        dual, np.int64(LOWER), -1.0, mask, new_count
    )
    min_low = -negated_min_low

    selected = np.empty(2 * new_count + retained_count, np.int64)
    count = 0
    for violators, threshold in ((up_violators, min_low), (low_violators, -max_up)):
        for group in range(new_count):
            row = int(violators[1, group]) + group % LANES
            if violators[0, group] > threshold and not mask[row]:
                mask[row] = INFINITY
                selected[count] = row
                count += 1
    for i in range(retained_count):
        selected[count + i] = retained[i]

    sorted_rows = np.empty(len(selected) + 1, np.uint32)
    count = 0
    for row in range(len(mask)):
        sorted_rows[count] = row
        count += mask[row] > 0
    return selected[:count], sorted_rows[:count], max_up, min_low


@compiled
def _pack_argmax_keys(values: SimdVector, indices: SimdVector) -> SimdVector:
    """Return integers that sort like `values` and end in `indices`: their maximum is an argmax."""
    bits = bitcast(values)
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return (ordered & ~_INDEX_MASK) | indices


@compiled
def _get_mask(is_masked: bool) -> float32:
    return _MASKED if is_masked else float32(0)


@compiled
def _take_steps(cache: KernelCache, rows: Array, box: Array, state: Array, tolerance: float) -> int:
    """Run second-order SMO until the KKT violation is within `tolerance`; return the step count.

    `box` has the fields of a `dual` up to `RIDGE`, for the working set's `rows`.
    """
    width = state.shape[1]
    block = cache.scratch[: width * width].reshape(width, width)
    kernel_rows = cache.values
    is_gathered = np.zeros(width, np.uint8)
    keys = broadcast(int32(_MIN_KEY))
    for t in range(0, width, LANES):
        up_gradient = load(state, (_GRADIENT, t)) - load(state, (_UP_MASK, t))
        keys = max(keys, _pack_argmax_keys(up_gradient, get_lane_indices() + t))
    i = j = uint32(0)
    for steps in range(_MAX_STEPS_PER_ROW * width):
        for is_second in range(2):  # Select i, then j, and gather each one's row of the block.
            j = uint32(reduce_max(keys) & _INDEX_MASK)
            if not is_gathered[j]:
                is_gathered[j] = 1
                slot = uint32(cache.slots[rows[j]])
                for t in range(len(rows)):
                    block[j, t] = kernel_rows[slot, rows[t]]
                for t in range(len(rows), width):
                    block[j, t] = 0
                block[j, j] += box[RIDGE, j]
            if is_second:
                break
            i = j
            max_up = state[_GRADIENT, i] - state[_UP_MASK, i]
            diagonal_i = state[_DIAGONAL, i]
            keys = max_violation = broadcast(int32(0))
            indices = get_lane_indices()
            for t in range(0, width, LANES):
                violation = max_up - load(state, (_GRADIENT, t)) - load(state, (_LOW_MASK, t))
                violation = max(violation, 0)
                curvature = diagonal_i + load(state, (_DIAGONAL, t)) - 2 * load(block, (i, t))
                gain = violation * (violation / max(curvature, _MIN_CURVATURE) + _MIN_GAIN)
                keys = max(keys, (bitcast(gain) & ~_INDEX_MASK) | indices)
                max_violation = max(max_violation, bitcast(violation))
                indices = indices + LANES
            if int32(reduce_max(max_violation)).view(float32) <= tolerance:
                return steps
        pair_curvature = state[_DIAGONAL, i] + state[_DIAGONAL, j] - float32(2) * block[i, j]
        pair_violation = state[_GRADIENT, i] - state[_GRADIENT, j]
        newton_step = np.float64(pair_violation / max(pair_curvature, _MIN_CURVATURE))
        distance_i = box[UPPER, i] - box[DUAL_COEF, i]
        distance_j = box[DUAL_COEF, j] - box[LOWER, j]
        step = min(_OVER_RELAXATION * newton_step, min(distance_i, distance_j))
        # Rounding error must not leave a row just inside its bound, where it would count as free.
        box[DUAL_COEF, i] = (
            box[UPPER, i] if step >= distance_i * _SNAP_FRACTION else box[DUAL_COEF, i] + step
        )
        box[DUAL_COEF, j] = (
            box[LOWER, j] if step >= distance_j * _SNAP_FRACTION else box[DUAL_COEF, j] - step
        )
        state[_UP_MASK, i] = _get_mask(box[DUAL_COEF, i] >= box[UPPER, i])
        state[_LOW_MASK, i] = 0
        state[_UP_MASK, j] = 0
        state[_LOW_MASK, j] = _get_mask(box[DUAL_COEF, j] <= box[LOWER, j])
        keys = broadcast(int32(_MIN_KEY))
        indices = get_lane_indices()
        for t in range(0, width, LANES):
            gradient = load(state, (_GRADIENT, t)) - step * (
                load(block, (i, t)) - load(block, (j, t))
            )
            store(state, (_GRADIENT, t), gradient)
            keys = max(keys, _pack_argmax_keys(gradient - load(state, (_UP_MASK, t)), indices))
            indices = indices + LANES
    return _MAX_STEPS_PER_ROW * width


@compiled
def _subtract_rows(gradient: Array, matrix: Array, rows: Array, weights: Array) -> None:
    """Subtract `weights @ matrix[rows]` from `gradient` in float64, four rows per pass."""
    last = len(rows) - 1
    for k in range(0, len(rows), 4):
        a, b, c, d = rows[k], rows[min(k + 1, last)], rows[min(k + 2, last)], rows[min(k + 3, last)]
        wa, wb, wc, wd = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for t in range(0, len(gradient), LANES):
            total = load(gradient, t) - wa * upcast(load(matrix, (a, t)))
            total = total - wb * upcast(load(matrix, (b, t)))
            total = total - wc * upcast(load(matrix, (c, t)))
            store(gradient, t, total - wd * upcast(load(matrix, (d, t))))


@compiled
def optimize_working_set(
    dual: Array, cache: KernelCache, rows: Array, gradient_offset: float, tolerance: float
) -> tuple[int, float]:
    """Optimize `dual` in place over `rows`, whose kernel rows must be cached.

    `gradient_offset` is subtracted from the float32 copy of the gradient, to preserve precision.
    Returns the step count and the work.
    """
    width = pad_to_lanes(len(rows))
    box = np.empty((RIDGE + 1, width))
    state = align_to_cache_line(np.empty(4 * width + LANES, float32)).reshape(4, width)
    for t, row in enumerate(rows):
        box[DUAL_COEF, t] = dual[DUAL_COEF, row]
        box[LOWER, t] = dual[LOWER, row]
        box[UPPER, t] = dual[UPPER, row]
        box[RIDGE, t] = dual[RIDGE, row]
        state[_GRADIENT, t] = dual[GRADIENT, row] - gradient_offset
        state[_DIAGONAL, t] = cache.diagonal[row] + dual[RIDGE, row]
        state[_UP_MASK, t] = _get_mask(dual[DUAL_COEF, row] >= dual[UPPER, row])
        state[_LOW_MASK, t] = _get_mask(dual[DUAL_COEF, row] <= dual[LOWER, row])
    for t in range(len(rows), width):  # Padding is in neither I_up nor I_low.
        state[_GRADIENT, t] = 0
        state[_DIAGONAL, t] = 1
        state[_UP_MASK, t] = state[_LOW_MASK, t] = _MASKED

    steps = _take_steps(cache, rows, box, state, tolerance)

    changed_slots = np.empty(width, np.int64)
    change = np.zeros(width)  # Zeros pad the last group of four.
    changed_count = 0
    for t, row in enumerate(rows):
        changed_slots[changed_count] = cache.slots[row]
        change[changed_count] = box[DUAL_COEF, t] - dual[DUAL_COEF, row]
        dual[GRADIENT, row] -= box[RIDGE, t] * change[changed_count]
        changed_count += box[DUAL_COEF, t] != dual[DUAL_COEF, row]
        dual[DUAL_COEF, row] = box[DUAL_COEF, t]
    _subtract_rows(dual[GRADIENT], cache.values, changed_slots[:changed_count], change)
    work = steps * (_STEP_WORK + _STEP_ROW_WORK * width)
    return steps, work + changed_count * (_GATHER_WORK * width + _UPDATE_WORK * dual.shape[1])

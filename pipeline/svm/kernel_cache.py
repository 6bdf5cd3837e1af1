"""The cache of kernel matrix rows."""

from typing import NamedTuple

import numpy as np

from pipeline.kernels.jit import compiled
from pipeline.kernels.simd import pad_to_lanes
from pipeline.utils.arrays import Array

# The slot values of rows that are not cached.
_NEVER_COMPUTED = -1
_EVICTED = -2


class KernelCache(NamedTuple):
    """`values[slots[i]]` is row i of the kernel matrix, where `slots[i]` is not negative."""

    values: Array  # (slots, padded rows)
    slots: Array
    used_slot_count: Array  # Of shape (1,), so that compiled code can update it.
    diagonal: Array  # Of the kernel matrix.
    scratch: Array  # For the kernel block of a working set.


@compiled
def make_empty_cache(buffer: Array, scratch: Array, diagonal: Array) -> KernelCache:
    """Return an empty cache with as many slots as fit in `buffer`."""
    count = len(diagonal)
    width = pad_to_lanes(count)
    capacity = min(count, len(buffer) // width)
    values = buffer[: capacity * width].reshape(capacity, width)
    slots = np.full(count, _NEVER_COMPUTED)
    return KernelCache(values, slots, np.zeros(1, np.int64), diagonal, scratch)


@compiled
def reserve_slots(cache: KernelCache, rows: Array) -> tuple[Array, int]:
    """Assign consecutive slots to those `rows` that are not cached. A full cache is cleared first.

    Returns those rows, which the caller must compute, and how many were never computed before.
    """
    slots = cache.slots
    miss_count = 0
    for row in rows:
        miss_count += slots[row] < 0
    if cache.used_slot_count[0] + miss_count > len(cache.values):
        cache.used_slot_count[0] = 0
        for row in range(len(slots)):
            if slots[row] >= 0:
                slots[row] = _EVICTED
    missing = np.empty(len(rows), np.int64)
    count = new_count = 0
    for row in rows:
        if slots[row] < 0:
            new_count += slots[row] == _NEVER_COMPUTED
            slots[row] = cache.used_slot_count[0] + count
            missing[count] = row
            count += 1
    cache.used_slot_count[0] += count
    return missing[:count], new_count

"""Vectorizable implementations of exp(-x) that never return subnormal numbers.

Each reduces -x to k log 2 + r, sums the Taylor series of exp(r), and adds k to the exponent bits.
"""

import math

import numpy as np
from numpy import float32, int32

from pipeline.kernels.jit import compiled
from pipeline.kernels.simd import SimdVector, bitcast, reduce_max

_LOG2_E = 1 / math.log(2)
# Cody-Waite split of log 2: a high part, whose integer multiples are exact, and the remainder.
_LOG_2_FLOAT32 = (0.693359375, -2.12194440e-4)
_LOG_2_FLOAT64 = (0.6931471803691238, 1.9082149292705877e-10)
# Larger arguments are clipped, so that the results stay far from subnormal numbers.
_MAX_ARGUMENT_FLOAT32 = 40.0
_MAX_ARGUMENT_FLOAT64 = 600.0
_TAYLOR_COEF = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_ROUNDER_FLOAT64 = 1.5 * 2.0**52  # Adding it rounds to an integer, held in the low mantissa bits.
_ROUNDER_FLOAT32 = 1.5 * 2.0**23
# An array: if LLVM does not unroll the loop, each item of a tuple costs an indirect jump.
_TAYLOR_COEF_BASE_2 = np.array([math.log(2) ** k / math.factorial(k) for k in range(12, -1, -1)])
_TERM_COUNT_FLOAT32 = 8  # The first omitted term is below float32's rounding error.


@compiled
def _compute_negative_exp_float32(x: float32) -> float32:
    x = -min(x, float32(_MAX_ARGUMENT_FLOAT32))
    k = np.floor(x * float32(_LOG2_E) + float32(0.5))
    r = x - k * float32(_LOG_2_FLOAT32[0]) - k * float32(_LOG_2_FLOAT32[1])
    series = float32(1 / 720) + r * float32(1 / 5040)
    series = float32(1 / 24) + r * (float32(1 / 120) + r * series)
    series = float32(1) + r * (float32(1) + r * (float32(0.5) + r * (float32(1 / 6) + r * series)))
    return series * int32((int32(k) + 127) << 23).view(float32)


@compiled
def _compute_negative_exp_float64(x: float) -> float:
    x = -min(x, _MAX_ARGUMENT_FLOAT64)
    shifted = x * _LOG2_E + _ROUNDER_FLOAT64
    k = shifted - _ROUNDER_FLOAT64
    r = x - k * _LOG_2_FLOAT64[0] - k * _LOG_2_FLOAT64[1]
    series = 0.0
    for term in range(len(_TAYLOR_COEF)):
        series = series * r + _TAYLOR_COEF[term]
    return series * np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)


@compiled
def compute_negative_exp(x: float) -> float:
    """Return exp(-x), to the precision of the type of `x`."""
    if isinstance(x, float32):  # type: ignore[misc]
        return _compute_negative_exp_float32(float32(x))
    return _compute_negative_exp_float64(np.float64(x))


@compiled
def compute_negative_exp_simd(x: SimdVector) -> SimdVector:
    """Return exp(-x) in every lane. In base 2, the remainder r is exact without a split log 2."""
    is_float32 = isinstance(reduce_max(x), float32)  # type: ignore[misc]
    mantissa_bits = 23 if is_float32 else 52
    rounder = _ROUNDER_FLOAT32 if is_float32 else _ROUNDER_FLOAT64
    min_exponent = -_LOG2_E * (_MAX_ARGUMENT_FLOAT32 if is_float32 else _MAX_ARGUMENT_FLOAT64)
    first_term = len(_TAYLOR_COEF) - _TERM_COUNT_FLOAT32 if is_float32 else 0
    exponent = max(x * -_LOG2_E, min_exponent)
    shifted = exponent + rounder
    r = exponent - (shifted - rounder)
    series = r * _TAYLOR_COEF_BASE_2[first_term] + _TAYLOR_COEF_BASE_2[first_term + 1]
    for term in range(first_term + 2, len(_TAYLOR_COEF)):
        series = series * r + _TAYLOR_COEF_BASE_2[term]
    return bitcast(bitcast(series) + (bitcast(shifted) << mantissa_bits))

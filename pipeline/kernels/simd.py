"""An explicit SIMD vector type for numba, and array padding and alignment for it.

LLVM auto-vectorizes a plain loop, but keeps its accumulators in memory and cannot vectorize an
argmax. A `SimdVector` of `LANES` numbers stays in registers. It supports the binary operators
below, which broadcast a scalar operand. LLVM splits it into the registers that the CPU has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

from pipeline.kernels.jit import compiled
from pipeline.utils.arrays import Array

LANES = 32  # Arrays that are accessed as vectors are padded to a multiple of this length.
_REGISTER_BITS = 4096  # Total size of the vector registers, with AVX2 and on ARM.
_AVX512_REGISTER_BITS = 16_384
_CACHE_LINE_BYTES = 64  # A load that straddles two cache lines takes twice as long.

SimdVector = Any  # For annotations. The numba type is `SimdVectorType`.


class SimdVectorType(types.Type):
    """The numba type of a vector of `LANES` numbers."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"SimdVector({dtype})")


@register_model(SimdVectorType)
class _SimdVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, value_type: SimdVectorType) -> None:
        scalar = manager.lookup(value_type.dtype).get_value_type()
        super().__init__(manager, value_type, ir.VectorType(scalar, LANES))


def _to_vector(
    context: Any, builder: Any, value: Any, source_type: Any, vector_type: SimdVectorType
) -> Any:
    if isinstance(source_type, SimdVectorType):
        return value
    scalar = context.cast(builder, value, source_type, vector_type.dtype)
    empty = context.get_value_type(vector_type)(ir.Undefined)
    first = builder.insert_element(empty, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, LANES)(None))


def _register_binary_operator(
    function: Callable[..., Any], emit: Callable[[Any, Any, Any, bool], Any]
) -> None:
    """Implement `function` for vectors as `emit(builder, left, right, is_float)`."""

    def infer_type(left: Any, right: Any) -> SimdVectorType | None:
        vector_types = {
            value_type for value_type in (left, right) if isinstance(value_type, SimdVectorType)
        }
        return vector_types.pop() if len(vector_types) == 1 else None

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value_type = signature.return_type
        left = _to_vector(context, builder, values[0], signature.args[0], value_type)
        right = _to_vector(context, builder, values[1], signature.args[1], value_type)
        return emit(builder, left, right, isinstance(value_type.dtype, types.Float))

    type_callable(function)(lambda context: infer_type)
    vector, scalar = SimdVectorType, types.Number
    for pair in [(vector, vector), (vector, scalar), (scalar, vector)]:
        lower_builtin(function, *pair)(emit_code)


def _make_emitter(float_opcode: str, integer_opcode: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any, is_float: bool) -> Any:
        return getattr(builder, float_opcode if is_float else integer_opcode)(left, right)

    return emit


def _emit_max(builder: Any, left: Any, right: Any, is_float: bool) -> Any:
    compare = builder.fcmp_ordered if is_float else builder.icmp_signed
    return builder.select(compare(">", left, right), left, right)


_register_binary_operator(operator.add, _make_emitter("fadd", "add"))
_register_binary_operator(operator.sub, _make_emitter("fsub", "sub"))
_register_binary_operator(operator.mul, _make_emitter("fmul", "mul"))
_register_binary_operator(operator.truediv, _make_emitter("fdiv", ""))
_register_binary_operator(operator.and_, _make_emitter("", "and_"))
_register_binary_operator(operator.or_, _make_emitter("", "or_"))
_register_binary_operator(operator.xor, _make_emitter("", "xor"))
_register_binary_operator(operator.lshift, _make_emitter("", "shl"))
_register_binary_operator(operator.rshift, _make_emitter("", "ashr"))
_register_binary_operator(max, _emit_max)


def _get_vector_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return a vector pointer to `array[index]`, where those are the first two arguments."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    typed_indices = [(values[1], index_type)]
    if array_type.ndim > 1:
        typed_indices = list(zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True))
    index = [context.cast(builder, *pair, types.intp) for pair in typed_indices]
    first = cgutils.get_item_pointer(context, builder, array_type, array, index)
    vector_type = context.get_value_type(SimdVectorType(array_type.dtype))
    return builder.bitcast(first, vector_type.as_pointer())


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """Load the vector that starts at `array[index]`, along the last axis, with no bounds check."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, signature, values), align=1)

    return (SimdVectorType(array.dtype)(array, index), emit_code) if array.layout == "C" else None


@intrinsic
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store a vector at `array[index]`, along the last axis, with no bounds check."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _get_vector_pointer(context, builder, signature, values), align=1)

    return (types.none(array, index, vector), emit_code) if array.layout == "C" else None


@intrinsic
def broadcast(typing_context: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _to_vector(context, builder, values[0], scalar, signature.return_type)

    return SimdVectorType(scalar)(scalar), emit_code


@intrinsic
def count_register_vectors(typing_context: Any, array: Any) -> Any:
    """Return how many vectors of the array's dtype fill half the registers, as a constant."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, _, features = context.codegen().magic_tuple()
        bits = _AVX512_REGISTER_BITS if "+avx512f" in features else _REGISTER_BITS
        return context.get_constant(types.intp, bits // 2 // (LANES * array.dtype.bitwidth))

    return types.intp(array), emit_code


@intrinsic
def get_lane_indices(typing_context: Any) -> Any:
    """Return the int32 vector 0, 1, ..., LANES - 1."""
    indices = ir.VectorType(cgutils.int32_t, LANES)(list(range(LANES)))
    return SimdVectorType(types.int32)(), lambda *_: indices


@intrinsic
def bitcast(typing_context: Any, vector: Any) -> Any:
    """Reinterpret floats as integers of the same width, or the reverse."""
    type_prefix = "int" if isinstance(vector.dtype, types.Float) else "float"
    value_type = SimdVectorType(getattr(types, f"{type_prefix}{vector.dtype.bitwidth}"))

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(value_type))

    return value_type(vector), emit_code


@intrinsic
def upcast(typing_context: Any, vector: Any) -> Any:
    """Convert a float vector to float64."""
    value_type = SimdVectorType(types.float64)

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fpext(values[0], context.get_value_type(value_type))

    return value_type(vector), emit_code


@intrinsic
def select_greater(typing_context: Any, left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    """Return `np.where(left > right, if_true, if_false)` for floats. `left` must be a vector."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        vectors = [_to_vector(context, builder, *pair, left) for pair in pairs]
        return builder.select(builder.fcmp_ordered(">", *vectors[:2]), *vectors[2:])

    return left(left, right, if_true, if_false), emit_code


def _call_llvm_intrinsic(builder: Any, name: str, result: Any, vector: Any) -> Any:
    """Call an overloaded LLVM intrinsic, whose full name ends in its argument's type."""
    name = f"llvm.{name}.v{LANES}{vector.type.element.intrinsic_name}"
    value_type = ir.FunctionType(result, [vector.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, value_type, name), [vector])


@intrinsic
def compute_abs(typing_context: Any, vector: Any) -> Any:
    """Return the elementwise absolute value of a float vector."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call_llvm_intrinsic(builder, "fabs", values[0].type, values[0])

    return vector(vector), emit_code


@intrinsic
def reduce_max(typing_context: Any, vector: Any) -> Any:
    """Return the maximum over the lanes."""
    name = "vector.reduce.fmax" if isinstance(vector.dtype, types.Float) else "vector.reduce.smax"

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call_llvm_intrinsic(builder, name, values[0].type.element, values[0])

    return vector.dtype(vector), emit_code


@register_jitable
def pad_to_lanes(count: int) -> int:
    """Round `count` up to a multiple of `LANES`."""
    return -(-count // LANES) * LANES


@compiled
def align_to_cache_line(buffer: Array) -> Array:
    """Return a cache-line-aligned view of the 1-D `buffer`, shorter by `LANES` elements."""
    offset = -np.int64(buffer.ctypes.data) % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[offset : offset + len(buffer) - LANES]

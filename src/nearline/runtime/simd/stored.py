"""Reading stored numbers as float64. Numba has no float16, so kernels get an array of those as its uint16 bits."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types

from nearline.runtime.arrays import Array
from nearline.runtime.simd.processor import HAS_HALF_CONVERSION
from nearline.runtime.simd.vector_type import INT32, VectorType, operation, single_lane, stack, unstack


def kernel_view(values: Array) -> Array:
    """The array as a kernel takes it, for `as_double` to read."""
    return values.view(np.uint16) if values.dtype.char == "e" else values


@operation
def as_double(typing: Any, stored: Any) -> Any:
    """A number from a `kernel_view`, or each lane of a vector of them, as float64."""
    is_vector = isinstance(stored, VectorType)
    source = stored.dtype if is_vector else stored

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if is_vector:
            return stack(builder, [_as_doubles(builder, source, row) for row in unstack(builder, values[0])])
        return builder.extract_element(
            _as_doubles(builder, source, single_lane(builder, values[0])), INT32(0)
        )

    result = VectorType(types.float64, stored.lanes, stored.rows) if is_vector else types.float64
    return result(stored), generate


def _as_doubles(builder: Any, source: Any, vector: Any) -> Any:
    doubles = ir.VectorType(ir.DoubleType(), vector.type.count)
    if source == types.float64:
        return vector
    if source == types.uint16:
        return builder.fpext(_halves_as_floats(builder, vector), doubles)
    if isinstance(source, types.Integer):
        return (builder.sitofp if source.signed else builder.uitofp)(vector, doubles)
    return builder.fpext(vector, doubles)


def _halves_as_floats(builder: Any, halves: Any) -> Any:
    """The float32 values of the bits of finite float16 numbers."""
    lanes = halves.type.count
    floats = ir.VectorType(ir.FloatType(), lanes)
    if HAS_HALF_CONVERSION:
        return builder.fpext(builder.bitcast(halves, ir.VectorType(ir.HalfType(), lanes)), floats)
    # Move the sign, exponent and fraction to their places in a float32, and make up for the exponent's other bias.
    words = ir.VectorType(INT32, lanes)
    moved = builder.shl(builder.sext(halves, words), ir.Constant(words, [13] * lanes))
    placed = builder.and_(moved, ir.Constant(words, [~0x70000000] * lanes))
    return builder.fmul(builder.bitcast(placed, floats), ir.Constant(floats, [2.0**112] * lanes))

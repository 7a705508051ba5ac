"""Arithmetic on small integers packed in a lane. Each operation has an x86 instruction and a generic twin."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import codegen, config

from nearline.runtime.simd.vector_type import (
    VectorType,
    declare,
    joined,
    joint_type,
    lanewise,
    operation,
    shuffle,
    stack,
    unstack,
)

_FEATURES = (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(
    ","
)
# Of the widest x86 register that these operations can use, or 0.
REGISTER_BITS = 512 if "+avx512bw" in _FEATURES else 256 if "+avx2" in _FEATURES else 0
HAS_BYTE_PRODUCTS = {512: "+avx512vnni", 256: "+avxvnni"}.get(REGISTER_BITS) in _FEATURES

_WORD_PRODUCTS = {512: "avx512.pmaddw.d.512", 256: "avx2.pmadd.wd"}
_BYTE_GAPS = {512: "avx512.psad.bw.512", 256: "avx2.psad.bw"}


def _as_parts(builder: Any, vector: Any, bits: int) -> Any:
    return builder.bitcast(
        vector, ir.VectorType(ir.IntType(bits), vector.type.count * vector.type.element.width // bits)
    )


def _instruction(builder: Any, name: str, bits: int, *operands: Any) -> Any:
    """Apply an x86 intrinsic, whose operands have parts of `bits`, to one register after another."""
    kind = operands[0].type
    results = []
    lanes = REGISTER_BITS // kind.element.width
    for first in range(0, kind.count, lanes):
        given = [
            _as_parts(builder, shuffle(builder, x, x, range(first, first + lanes)), bits) for x in operands
        ]
        function = declare(
            builder, f"llvm.x86.{name}", ir.VectorType(kind.element, lanes), [x.type for x in given]
        )
        results.append(builder.call(function, given))
    return joined(builder, results)


def _generic(builder: Any, total: Any, a: Any, b: Any, bits: int, term: Callable[[Any, Any], Any]) -> Any:
    """Add to each lane the `term` of each pair of its parts."""
    a = _as_parts(builder, a, bits)
    b = _as_parts(builder, b, bits)
    each = total.type.element.width // bits
    for part in range(each):
        total = builder.add(
            total, term(*(shuffle(builder, x, x, range(part, x.type.count, each)) for x in (a, b)))
        )
    return total


@operation
def add_word_products(typing: Any, total: Any, a: Any, b: Any) -> Any:
    """Add to each int32 lane the dot product of the two int16 in the lanes of `a` and `b`."""

    def emit(builder: Any, dtype: Any, total: Any, a: Any, b: Any) -> Any:
        if REGISTER_BITS:
            return builder.add(total, _instruction(builder, _WORD_PRODUCTS[REGISTER_BITS], 16, a, b))
        wide = total.type
        return _generic(
            builder, total, a, b, 16, lambda x, y: builder.mul(builder.sext(x, wide), builder.sext(y, wide))
        )

    return joint_type([total, a, b])(total, a, b), lanewise(emit)


@operation
def add_byte_products(typing: Any, total: Any, a: Any, b: Any) -> Any:
    """Add to each int32 lane the dot product of the four uint8 of `a` with the four int8 of `b`."""

    def emit(builder: Any, dtype: Any, total: Any, a: Any, b: Any) -> Any:
        if HAS_BYTE_PRODUCTS:
            return _instruction(builder, f"avx512.vpdpbusd.{REGISTER_BITS}", 32, total, a, b)
        wide = total.type
        return _generic(
            builder, total, a, b, 8, lambda x, y: builder.mul(builder.zext(x, wide), builder.sext(y, wide))
        )

    return joint_type([total, a, b])(total, a, b), lanewise(emit)


@operation
def add_byte_gaps(typing: Any, total: Any, a: Any, b: Any) -> Any:
    """Add to each int64 lane the absolute differences of the eight uint8 in the lanes of `a` and `b`."""

    def emit(builder: Any, dtype: Any, total: Any, a: Any, b: Any) -> Any:
        def gap(x: Any, y: Any) -> Any:
            larger = builder.icmp_unsigned(">", x, y)
            return builder.zext(builder.select(larger, builder.sub(x, y), builder.sub(y, x)), total.type)

        if REGISTER_BITS:
            return builder.add(total, _instruction(builder, _BYTE_GAPS[REGISTER_BITS], 8, a, b))
        return _generic(builder, total, a, b, 8, gap)

    return joint_type([total, a, b])(total, a, b), lanewise(emit)


@operation
def to_integer(typing: Any, vector: Any, dtype: Any) -> Any:
    """Each lane, a whole number that fits int32, as the low bits of an integer type no wider than that."""
    result = VectorType(dtype.dtype, vector.lanes, vector.rows)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = unstack(builder, values[0])
        target = context.get_value_type(result).element
        if not isinstance(rows[0].type.element, ir.IntType):
            rows = [builder.fptosi(row, ir.VectorType(ir.IntType(32), vector.lanes)) for row in rows]
        return stack(builder, [builder.trunc(row, target) for row in rows])

    return result(vector, dtype), generate

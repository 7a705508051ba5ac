"""Arithmetic on small integers packed in a lane. Each operation has an instruction and a generic twin."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from nearline.runtime.simd.processor import HAS_ARM_DOT_PRODUCT, HAS_VNNI, REGISTER_BITS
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

# What `add_byte_products` wants added to the codes of its first side: x86 takes them unsigned, and ARM signed.
BYTE_SHIFT = 0 if HAS_ARM_DOT_PRODUCT else 128

_PAIR_PRODUCTS = {512: "avx512.pmaddubs.w.512", 256: "avx2.pmadd.ub.sw"}
_WORD_PRODUCTS = {512: "avx512.pmaddw.d.512", 256: "avx2.pmadd.wd"}
_BYTE_GAPS = {512: "avx512.psad.bw.512", 256: "avx2.psad.bw"}


def _as_parts(builder: Any, vector: Any, bits: int) -> Any:
    return builder.bitcast(
        vector, ir.VectorType(ir.IntType(bits), vector.type.count * vector.type.element.width // bits)
    )


def _instruction(builder: Any, name: str, result_bits: int, *operands: Any) -> Any:
    """Apply an intrinsic to one register after another. Its result has parts of `result_bits`."""
    register_bits = REGISTER_BITS or 128
    result = ir.VectorType(ir.IntType(result_bits), register_bits // result_bits)
    results = []
    for register in range(operands[0].type.count * operands[0].type.element.width // register_bits):
        given = []
        for operand in operands:
            lanes = register_bits // operand.type.element.width
            given.append(shuffle(builder, operand, operand, range(register * lanes, (register + 1) * lanes)))
        function = declare(builder, f"llvm.{name}", result, [operand.type for operand in given])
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
            words = (_as_parts(builder, x, 16) for x in (a, b))
            return builder.add(
                total, _instruction(builder, f"x86.{_WORD_PRODUCTS[REGISTER_BITS]}", 32, *words)
            )
        wide = total.type
        return _generic(
            builder, total, a, b, 16, lambda x, y: builder.mul(builder.sext(x, wide), builder.sext(y, wide))
        )

    return joint_type([total, a, b])(total, a, b), lanewise(emit)


@operation
def add_byte_products(typing: Any, total: Any, a: Any, b: Any) -> Any:
    """Add to each int32 lane the dot product of the four bytes of `a` with the four int8 of `b`.

    Those of `a` are unsigned, unless BYTE_SHIFT is 0.
    """

    def emit(builder: Any, dtype: Any, total: Any, a: Any, b: Any) -> Any:
        if HAS_VNNI:
            return _instruction(builder, f"x86.avx512.vpdpbusd.{REGISTER_BITS}", 32, total, a, b)
        if HAS_ARM_DOT_PRODUCT:
            parts = (_as_parts(builder, x, 8) for x in (a, b))
            return _instruction(builder, "aarch64.neon.sdot.v4i32.v16i8", 32, total, *parts)
        return _add_mixed_bytes(builder, total, a, b)

    return joint_type([total, a, b])(total, a, b), lanewise(emit)


@operation
def add_pair_products(typing: Any, total: Any, a: Any, b: Any) -> Any:
    """Add to each int16 half of a lane, modulo 2^16, the dot product of its two uint8 in `a` and two int8 in `b`.

    That dot product must itself fit int16.
    """

    def emit(builder: Any, dtype: Any, total: Any, a: Any, b: Any) -> Any:
        halves = _as_parts(builder, total, 16)
        if not REGISTER_BITS:
            return builder.bitcast(_add_mixed_bytes(builder, halves, a, b), total.type)
        parts = (_as_parts(builder, x, 8) for x in (a, b))
        products = _instruction(builder, f"x86.{_PAIR_PRODUCTS[REGISTER_BITS]}", 16, *parts)
        return builder.bitcast(builder.add(halves, products), total.type)

    return joint_type([total, a, b])(total, a, b), lanewise(emit)


def _add_mixed_bytes(builder: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    def product(x: Any, y: Any) -> Any:
        return builder.mul(builder.zext(x, total.type), builder.sext(y, total.type))

    return _generic(builder, total, unsigned, signed, 8, product)


@operation
def add_differing_bits(typing: Any, total: Any, a: Any, b: Any) -> Any:
    """Add to each int64 lane the number of bits in which the lanes of `a` and `b` differ."""

    def emit(builder: Any, dtype: Any, total: Any, a: Any, b: Any) -> Any:
        count_bits = declare(builder, f"llvm.ctpop.v{total.type.count}i64", total.type, [total.type])
        return builder.add(total, builder.call(count_bits, [builder.xor(a, b)]))

    return joint_type([total, a, b])(total, a, b), lanewise(emit)


@operation
def add_byte_gaps(typing: Any, total: Any, a: Any, b: Any) -> Any:
    """Add to each int64 lane the absolute differences of the eight uint8 in the lanes of `a` and `b`."""

    def emit(builder: Any, dtype: Any, total: Any, a: Any, b: Any) -> Any:
        def gap(x: Any, y: Any) -> Any:
            larger = builder.icmp_unsigned(">", x, y)
            return builder.zext(builder.select(larger, builder.sub(x, y), builder.sub(y, x)), total.type)

        if REGISTER_BITS:
            parts = (_as_parts(builder, x, 8) for x in (a, b))
            return builder.add(total, _instruction(builder, f"x86.{_BYTE_GAPS[REGISTER_BITS]}", 64, *parts))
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

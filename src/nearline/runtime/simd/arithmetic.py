"""Computing with vectors. They also take `+ - * / & |`, `abs` and the comparisons."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

from nearline.runtime.simd.vector_type import (
    INT32,
    VectorType,
    broadcast,
    call_llvm,
    is_width,
    joined,
    joint_type,
    lanewise,
    operation,
    shuffle,
    stack,
    unstack,
    width,
)

# Making and converting vectors


@operation
def fill(typing: Any, value: Any, lanes: Any, rows: Any) -> Any:
    """A tile with `value` everywhere."""
    if not (is_width(lanes) and isinstance(rows, types.IntegerLiteral)):
        return None
    tile = VectorType(types.unliteral(value), width(lanes), rows.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return stack(builder, broadcast(context, builder, values[0], value, tile))

    return tile(value, lanes, rows), generate


@operation
def lane_numbers(typing: Any, lanes: Any) -> Any:
    """0, 1, 2, … as int32."""
    if not is_width(lanes):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return stack(builder, [ir.Constant(ir.VectorType(INT32, width(lanes)), list(range(width(lanes))))])

    return VectorType(types.int32, width(lanes))(lanes), generate


@operation
def to_float(typing: Any, vector: Any, dtype: Any) -> Any:
    """Each lane converted to `np.float32` or `np.float64`."""
    source = vector.dtype
    result = VectorType(dtype.instance_type, vector.lanes, vector.rows)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if source == result.dtype:
            return values[0]
        if isinstance(source, types.Integer):
            convert = builder.sitofp if source.signed else builder.uitofp
        else:
            convert = builder.fpext if source.bitwidth < result.dtype.bitwidth else builder.fptrunc
        target = context.get_value_type(result).element
        return stack(builder, [convert(row, target) for row in unstack(builder, values[0])])

    return result(vector, dtype), generate


@operation
def high_word(typing: Any, value: Any) -> Any:
    """The upper 32 bits of a float64 or of each lane. For values ≥ 0 they never decrease as the value grows."""
    is_vector = isinstance(value, VectorType)

    def emit(builder: Any, dtype: Any, x: Any) -> Any:
        wide, narrow = (ir.VectorType(t, value.lanes) if is_vector else t for t in (ir.IntType(64), INT32))
        shift = ir.Constant(wide, [32] * value.lanes if is_vector else 32)
        return builder.trunc(builder.lshr(builder.bitcast(x, wide), shift), narrow)

    return (VectorType(types.int32, value.lanes) if is_vector else types.int32)(value), lanewise(emit)


# Lane by lane


def _compare(builder: Any, dtype: Any, sign: str, a: Any, b: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(sign, a, b)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(sign, a, b)


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        return getattr(builder, f"f{name}" if isinstance(dtype, types.Float) else name)(a, b)

    return emit


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: _compare(builder, dtype, sign, a, b)


def _extreme(sign: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: builder.select(_compare(builder, dtype, sign, a, b), a, b)


def _define(function: Callable[..., Any], emit: Callable[..., Any], dtype: Any = None) -> None:
    """Give vectors a binary operator, whose result has `dtype` or else that of its operands."""

    def typer(a: Any, b: Any) -> Any:
        joint = joint_type([a, b])
        return (
            VectorType(dtype or joint.dtype, joint.lanes, joint.rows)
            if isinstance(joint, VectorType)
            else None
        )

    type_callable(function)(lambda context: typer)
    for operands in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *operands)(lanewise(emit))


for _name in ("add", "sub", "mul", "and_", "or_"):
    _define(getattr(operator, _name), _arithmetic(_name))
_define(operator.truediv, _arithmetic("div"))  # only of floats
for _name, _sign in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    _define(getattr(operator, _name), _comparison(_sign), types.boolean)
type_callable(abs)(lambda context: lambda x: x if isinstance(x, VectorType) else None)
lower_builtin(abs, VectorType)(lanewise(lambda builder, dtype, x: call_llvm(builder, "fabs", x)))


@operation
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """`a if a > b else b`, without a branch."""
    return joint_type([a, b])(a, b), lanewise(_extreme(">"))


@operation
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """`a if a < b else b`, without a branch."""
    return joint_type([a, b])(a, b), lanewise(_extreme("<"))


@operation
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once or twice as the processor prefers: not for results whose bits are promised."""
    return joint_type([a, b, c])(a, b, c), lanewise(lambda builder, _, *x: call_llvm(builder, "fmuladd", *x))


@operation
def fused_multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once on every processor. Slow on one that has no such instruction."""
    return joint_type([a, b, c])(a, b, c), lanewise(lambda builder, _, *x: call_llvm(builder, "fma", *x))


@operation
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where `mask` holds, else `b`."""
    result = VectorType(joint_type([a, b]).dtype, mask.lanes, mask.rows)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        tiles = [
            broadcast(context, builder, *pair, result) for pair in zip(values, signature.args, strict=True)
        ]
        return stack(builder, [builder.select(*row) for row in zip(*tiles, strict=True)])

    return result(mask, a, b), generate


# Across lanes


@operation
def shift_in(typing: Any, before: Any, vector: Any) -> Any:
    """`vector` moved up by one lane, with the last lane of `before` entering at the bottom."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (first,), (second,) = (unstack(builder, value) for value in values)
        return stack(
            builder, [shuffle(builder, first, second, range(vector.lanes - 1, 2 * vector.lanes - 1))]
        )

    return vector(vector, vector), generate


@operation
def bits(typing: Any, mask: Any) -> Any:
    """An integer whose bit i is lane i of the mask."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (row,) = unstack(builder, values[0])
        return builder.zext(builder.bitcast(row, ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), generate


@operation
def first_bit(typing: Any, number: Any) -> Any:
    """The position of the lowest set bit."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.false_bit)


@operation
def without_first_bit(typing: Any, number: Any) -> Any:
    """The number with its lowest set bit cleared. Written as n & (n − 1), it would overflow at bit 63."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (bits,) = values
        return builder.and_(bits, builder.sub(bits, bits.type(1)))

    return types.int64(types.int64), generate


@operation
def bit_count(typing: Any, number: Any) -> Any:
    """How many bits are set."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


def _folded(vector: VectorType, emit: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (row,) = unstack(builder, values[0])
        while half := row.type.count // 2:
            halves = (shuffle(builder, row, row, range(start, start + half)) for start in (0, half))
            row = emit(builder, vector.dtype, *halves)
        return builder.extract_element(row, INT32(0))

    return vector.dtype(vector), generate


@operation
def lowest(typing: Any, vector: Any) -> Any:
    """The smallest lane. The width is a power of two, here and below."""
    return _folded(vector, _extreme("<"))


@operation
def highest(typing: Any, vector: Any) -> Any:
    """The largest lane."""
    return _folded(vector, _extreme(">"))


@operation
def lane_sum(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, added by halves."""
    return _folded(vector, _arithmetic("add"))


@operation
def lane_sums(typing: Any, tile: Any) -> Any:
    """A vector of eight lanes with the sum of each row of a tile, and then zeros. A row has at least eight lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def add_neighbours(low: Any, high: Any, lanes: int) -> Any:
            evens, odds = (shuffle(builder, low, high, range(first, lanes, 2)) for first in (0, 1))
            return _arithmetic("add")(builder, tile.dtype, evens, odds)

        rows = unstack(builder, values[0])
        rows += [ir.Constant(rows[0].type, None)] * (8 - len(rows))
        while len(rows) > 1:
            rows = [add_neighbours(rows[i], rows[i + 1], 2 * tile.lanes) for i in range(0, len(rows), 2)]
        (sums,) = rows
        while sums.type.count > 8:
            sums = add_neighbours(sums, sums, sums.type.count)
        return stack(builder, [sums])

    return VectorType(tile.dtype, 8)(tile), generate


def _folded_rows(tile: VectorType, emit: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return stack(
            builder, [reduce(lambda a, b: emit(builder, tile.dtype, b, a), unstack(builder, values[0]))]
        )

    return VectorType(tile.dtype, tile.lanes)(tile), generate


@operation
def lowest_of_rows(typing: Any, tile: Any) -> Any:
    """The smallest value in each lane of a tile. NaN is passed over, except in the first row."""
    return _folded_rows(tile, _extreme("<"))


@operation
def sum_of_rows(typing: Any, tile: Any) -> Any:
    """The sum in each lane of a tile."""
    return _folded_rows(tile, _arithmetic("add"))


@operation
def transposed(typing: Any, tile: Any) -> Any:
    """A tile with rows and lanes exchanged. It is one lane wide, or square with a power of two for its side."""
    if tile.lanes not in (1, tile.rows):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = unstack(builder, values[0])
        side = tile.rows
        if tile.lanes == 1:
            return stack(builder, [joined(builder, rows)])
        for bit in (1 << power for power in range(side.bit_length() - 1)):  # exchange one bit of row and lane
            lows = [side + lane - bit if lane & bit else lane for lane in range(side)]
            highs = [lane + bit for lane in lows]
            rows = [
                shuffle(builder, rows[i & ~bit], rows[i | bit], highs if i & bit else lows)
                for i in range(side)
            ]
        return stack(builder, rows)

    return VectorType(tile.dtype, tile.rows, tile.lanes)(tile), generate


@operation
def unstacked(typing: Any, tile: Any) -> Any:
    """The rows of a tile, as a tuple of vectors."""
    result = types.UniTuple(VectorType(tile.dtype, tile.lanes), tile.rows)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_tuple(
            builder, result, [stack(builder, [row]) for row in unstack(builder, values[0])]
        )

    return result(tile), generate

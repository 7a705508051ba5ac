"""Moving vectors to and from arrays. Positions are flat offsets into a C-ordered array of any shape."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, config, types

from nearline.runtime.simd.vector_type import (
    INT32,
    VectorType,
    declare,
    is_width,
    operation,
    shuffle,
    single_lane,
    stack,
    unstack,
    width,
)


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


def _address(context: Any, builder: Any, array_type: Any, value: Any, start: Any, lanes: Any) -> Any:
    """A pointer to `lanes` elements at `start`, checked where NUMBA_BOUNDSCHECK is set."""
    array = context.make_array(array_type)(context, builder, value)
    if config.BOUNDSCHECK:
        end = builder.add(start, start.type(lanes) if isinstance(lanes, int) else lanes)
        outside = builder.or_(
            builder.icmp_signed("<", start, start.type(0)), builder.icmp_signed(">", end, array.nitems)
        )
        with cgutils.if_unlikely(builder, outside):
            context.call_conv.return_user_exc(builder, IndexError, ("vector access is out of bounds",))
    return builder.gep(array.data, [start])


def _read(context: Any, builder: Any, array_type: Any, value: Any, start: Any, lanes: int) -> Any:
    pointer = _address(context, builder, array_type, value, start, lanes)
    vector = ir.VectorType(context.get_data_type(array_type.dtype), lanes)
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=1, typ=vector)


@operation
def load(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    """`lanes` consecutive elements. `lanes` is a constant, or a vector whose width to take."""
    if not (_is_flat(array) and is_width(lanes)):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return stack(builder, [_read(context, builder, array, values[0], values[1], width(lanes))])

    return VectorType(array.dtype, width(lanes))(array, types.intp, lanes), generate


@operation
def load_first(typing: Any, array: Any, start: Any, count: Any, lanes: Any) -> Any:
    """`count` consecutive elements, then zeros. Nothing beyond them is read."""
    if not (_is_flat(array) and is_width(lanes)):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, numbers = (
            ir.VectorType(t, width(lanes)) for t in (context.get_data_type(array.dtype), INT32)
        )
        limit = single_lane(builder, builder.trunc(values[2], INT32))
        limits = shuffle(builder, limit, limit, [0] * width(lanes))
        mask = builder.icmp_signed("<", ir.Constant(numbers, list(range(width(lanes)))), limits)
        pointer = builder.bitcast(_address(context, builder, array, *values[:3]), vector.as_pointer())
        name = f"llvm.masked.load.v{width(lanes)}{vector.element.intrinsic_name}.p0"
        function = declare(builder, name, vector, [pointer.type, INT32, mask.type, vector])
        return stack(builder, [builder.call(function, [pointer, INT32(1), mask, ir.Constant(vector, None)])])

    return VectorType(array.dtype, width(lanes))(array, types.intp, types.intp, lanes), generate


@operation
def load_column(typing: Any, array: Any, start: Any, stride: Any, rows: Any) -> Any:
    """A tile of one lane, from elements `stride` apart. It broadcasts against a vector as a column does."""
    if not (_is_flat(array) and isinstance(rows, types.IntegerLiteral)):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts = _starts(builder, values[1], values[2], rows.literal_value)
        scalars = [builder.load(_address(context, builder, array, values[0], at, 1)) for at in starts]
        return stack(builder, [single_lane(builder, scalar) for scalar in scalars])

    return VectorType(array.dtype, 1, rows.literal_value)(array, types.intp, types.intp, rows), generate


@operation
def store(typing: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write a vector, or a tile row after row."""
    if not (_is_flat(array) and array.mutable and vector.dtype == array.dtype):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _write(context, builder, array, values[0], values[1], values[1].type(vector.lanes), values[2])

    return types.none(array, types.intp, vector), generate


@operation
def prefetch(typing: Any, array: Any, start: Any) -> Any:
    """Start fetching an element into the cache. Harmless outside the array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        pointer = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        function = declare(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer.type, INT32, INT32, INT32])
        builder.call(function, [pointer, INT32(0), INT32(3), INT32(1)])
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


@operation
def load_tile(typing: Any, array: Any, start: Any, stride: Any, rows: Any, lanes: Any) -> Any:
    """A tile whose rows begin `stride` apart."""
    if not (_is_flat(array) and isinstance(rows, types.IntegerLiteral) and is_width(lanes)):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts = _starts(builder, values[1], values[2], rows.literal_value)
        return stack(builder, [_read(context, builder, array, values[0], at, width(lanes)) for at in starts])

    tile = VectorType(array.dtype, width(lanes), rows.literal_value)
    return tile(array, types.intp, types.intp, rows, lanes), generate


@operation
def load_rows(typing: Any, array: Any, starts: Any, offset: Any, rows: Any, lanes: Any) -> Any:
    """A tile whose row i begins at `starts[i] + offset`. `starts` is int64."""
    if not (_is_flat(array) and isinstance(rows, types.IntegerLiteral) and is_width(lanes)):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = (values[2].type(row) for row in range(rows.literal_value))
        firsts = [builder.load(_address(context, builder, starts, values[1], place, 1)) for place in places]
        ats = (builder.add(first, values[2]) for first in firsts)
        return stack(builder, [_read(context, builder, array, values[0], at, width(lanes)) for at in ats])

    return VectorType(array.dtype, width(lanes), rows.literal_value)(
        array, starts, types.intp, rows, lanes
    ), generate


@operation
def store_tile(typing: Any, array: Any, start: Any, stride: Any, tile: Any) -> Any:
    """Write a tile with its rows `stride` apart."""
    if not (_is_flat(array) and array.mutable and tile.dtype == array.dtype):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _write(context, builder, array, *values)

    return types.none(array, types.intp, types.intp, tile), generate


def _starts(builder: Any, first: Any, stride: Any, rows: int) -> list[Any]:
    return [builder.add(first, builder.mul(stride, stride.type(row))) for row in range(rows)]


def _write(
    context: Any, builder: Any, array_type: Any, value: Any, start: Any, stride: Any, tile: Any
) -> Any:
    for at, row in zip(_starts(builder, start, stride, tile.type.count), unstack(builder, tile), strict=True):
        pointer = _address(context, builder, array_type, value, at, row.type.count)
        builder.store(row, builder.bitcast(pointer, row.type.as_pointer()), align=1)
    return context.get_dummy_value()

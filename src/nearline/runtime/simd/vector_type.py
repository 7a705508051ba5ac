"""A Numba type for SIMD registers, and the rule by which its operations broadcast.

A vector has `lanes` numbers side by side. A tile is a few vectors stacked, which stay in registers: an
operation on it is unrolled here, so a kernel writes it once. Widths are logical: LLVM splits or joins them
to suit the processor.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, models, register_model

INT32 = ir.IntType(32)

operation = intrinsic(prefer_literal=True)


class VectorType(types.Type):
    """`rows` vectors of `lanes` values of `dtype`."""

    def __init__(self, dtype: Any, lanes: int, rows: int = 1) -> None:
        self.dtype = dtype
        self.lanes = lanes
        self.rows = rows
        super().__init__(f"Vector({dtype}, {lanes}, {rows})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.ArrayType(ir.VectorType(element, vector.lanes), vector.rows))


def unstack(builder: Any, value: Any) -> list[Any]:
    """The LLVM vectors of a tile."""
    return [builder.extract_value(value, row) for row in range(value.type.count)]


def stack(builder: Any, rows: Sequence[Any]) -> Any:
    """A tile of LLVM vectors."""
    value = ir.Constant(ir.ArrayType(rows[0].type, len(rows)), ir.Undefined)
    for number, row in enumerate(rows):
        value = builder.insert_value(value, row, number)
    return value


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """The given lanes of `first` followed by `second`."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes)))


def joined(builder: Any, vectors: Sequence[Any]) -> Any:
    """A power of two of LLVM vectors, end to end."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [shuffle(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
    return vectors[0]


def single_lane(builder: Any, scalar: Any) -> Any:
    """A scalar as an LLVM vector of one lane."""
    return builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined), scalar, INT32(0))


def joint_type(operands: Sequence[Any]) -> Any:
    """The type that operands broadcast to, or None if they do not fit. Scalars take the vectors' dtype."""
    vectors = [operand for operand in operands if isinstance(operand, VectorType)]
    if not all(isinstance(operand, VectorType | types.Number | types.Boolean) for operand in operands):
        return None
    if not vectors:
        return types.unliteral(operands[0])
    joint = VectorType(vectors[0].dtype, max(v.lanes for v in vectors), max(v.rows for v in vectors))
    fits = (
        v.dtype == joint.dtype and v.lanes in (1, joint.lanes) and v.rows in (1, joint.rows) for v in vectors
    )
    return joint if all(fits) else None


def broadcast(context: Any, builder: Any, value: Any, source: Any, joint: VectorType) -> list[Any]:
    """`value` as the LLVM vectors of a tile of type `joint`."""
    if isinstance(source, VectorType):
        rows = unstack(builder, value)
    else:
        rows = [single_lane(builder, context.cast(builder, value, source, joint.dtype))]
    if rows[0].type.count != joint.lanes:
        rows = [shuffle(builder, row, row, [0] * joint.lanes) for row in rows]
    return rows * (joint.rows // len(rows))


def lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's code generator for `emit(builder, dtype, *operands)`, on scalars, vectors or tiles."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        joint = joint_type(signature.args)
        operands = list(zip(values, signature.args, strict=True))
        if not isinstance(joint, VectorType):
            return emit(builder, joint, *(context.cast(builder, v, source, joint) for v, source in operands))
        tiles = [broadcast(context, builder, v, source, joint) for v, source in operands]
        return stack(builder, [emit(builder, joint.dtype, *row) for row in zip(*tiles, strict=True)])

    return generate


def call_llvm(builder: Any, name: str, *operands: Any) -> Any:
    """Call an LLVM intrinsic whose operands and result share one floating-point type."""
    kind = operands[0].type
    element, prefix = (kind.element, f"v{kind.count}") if isinstance(kind, ir.VectorType) else (kind, "")
    full_name = f"llvm.{name}.{prefix}{element.intrinsic_name}"
    return builder.call(declare(builder, full_name, kind, [kind] * len(operands)), operands)


def declare(builder: Any, name: str, result: Any, parameters: Sequence[Any]) -> Any:
    """The function of this name, declared once in the module being built."""
    known = builder.module.globals.get(name)
    return known or ir.Function(builder.module, ir.FunctionType(result, parameters), name)


def width(lanes: Any) -> int:
    """A number of lanes, given as a constant or as a vector."""
    return lanes.lanes if isinstance(lanes, VectorType) else lanes.literal_value


def is_width(lanes: Any) -> bool:
    return isinstance(lanes, VectorType | types.IntegerLiteral)

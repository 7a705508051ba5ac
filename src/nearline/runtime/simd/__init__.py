"""Explicit vector operations for kernels. All are generic LLVM, so they run on any processor.

Scalars, single lanes and single rows broadcast. Widths are compile-time constants.
"""

from typing import Any, TypeAlias

from nearline.runtime.simd.arithmetic import (
    bit_count,
    bits,
    fill,
    first_bit,
    fused_multiply_add,
    high_word,
    highest,
    lane_numbers,
    lane_sum,
    lowest,
    lowest_of_rows,
    maximum,
    minimum,
    multiply_add,
    shift_in,
    sum_of_rows,
    to_float,
    transposed,
    where,
)
from nearline.runtime.simd.memory import load, load_column, load_first, load_tile, prefetch, store, store_tile

Vector: TypeAlias = Any  # in annotations: a vector, a tile, or a scalar where that broadcasts

__all__ = [
    "Vector",
    "bit_count",
    "bits",
    "fill",
    "first_bit",
    "fused_multiply_add",
    "high_word",
    "highest",
    "lane_numbers",
    "lane_sum",
    "load",
    "load_column",
    "load_first",
    "load_tile",
    "lowest",
    "lowest_of_rows",
    "maximum",
    "minimum",
    "multiply_add",
    "prefetch",
    "shift_in",
    "store",
    "store_tile",
    "sum_of_rows",
    "to_float",
    "transposed",
    "where",
]

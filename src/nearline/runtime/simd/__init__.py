"""Explicit vector operations for kernels. They run on any processor.

`vector_type` defines a vector, and a tile, which is a few vectors stacked. `memory` loads and stores them, `arithmetic`
computes with them, `integers` has the products of small integers, and `stored` reads rows of any type as float64.
`processor` says which instructions there are. Scalars, single lanes and single rows broadcast. Widths are compile-time
constants.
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
    lane_sums,
    lowest,
    lowest_of_rows,
    maximum,
    minimum,
    multiply_add,
    shift_in,
    sum_of_rows,
    to_float,
    transposed,
    unstacked,
    where,
    without_first_bit,
)
from nearline.runtime.simd.integers import (
    BYTE_SHIFT,
    add_byte_gaps,
    add_byte_products,
    add_differing_bits,
    add_pair_products,
    add_word_products,
    to_integer,
)
from nearline.runtime.simd.memory import (
    load,
    load_column,
    load_first,
    load_rows,
    load_tile,
    prefetch,
    store,
    store_tile,
)
from nearline.runtime.simd.processor import HAS_BYTE_PRODUCTS, REGISTER_BITS
from nearline.runtime.simd.stored import as_double, kernel_view

Vector: TypeAlias = Any  # in annotations: a vector, a tile, or a scalar where that broadcasts

__all__ = [
    "BYTE_SHIFT",
    "HAS_BYTE_PRODUCTS",
    "REGISTER_BITS",
    "Vector",
    "add_byte_gaps",
    "add_byte_products",
    "add_differing_bits",
    "add_pair_products",
    "add_word_products",
    "as_double",
    "bit_count",
    "bits",
    "fill",
    "first_bit",
    "fused_multiply_add",
    "high_word",
    "highest",
    "kernel_view",
    "lane_numbers",
    "lane_sum",
    "lane_sums",
    "load",
    "load_column",
    "load_first",
    "load_rows",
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
    "to_integer",
    "transposed",
    "unstacked",
    "where",
    "without_first_bit",
]

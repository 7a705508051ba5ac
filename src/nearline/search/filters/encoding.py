"""Turning rows into codes: a block at a time as a scan needs them, or all at once, to be stored.

Stored codes spare every later batch the encoding, and a single query then reads a quarter of the bytes of float32 rows.
They are the same codes, so they change nothing in a bound.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import LINE_BYTES, Array, aligned, first_numbers, frozen
from nearline.runtime.kernels.compile import inline, kernel, outline
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import load, prefetch, store
from nearline.search.filters.codes import SPARE_ROWS, EncodedVectors, FilterRule
from nearline.search.filters.frames import LANES, FramedPoints, NormAndError, into_frame, padded

# While one row is encoded, the start of a later one is fetched. The processor follows a long row by itself.
_ROWS_AHEAD = 4
_COLUMNS_AHEAD = 256
_COPIED_ROWS_AHEAD = 8
# Rows are stored in spans of about this many values, which stay in the cache, but of no fewer rows than this.
_SPAN_VALUES = 1 << 18
_FEWEST_SPAN_ROWS = 64


class StoredCodes(NamedTuple):
    """What a scan needs of the `EncodedVectors` of all rows, or of none."""

    packed: Array
    steps: Array
    offsets: Array

    @classmethod
    def none(cls, rule: FilterRule) -> "StoredCodes":
        """No codes, in the types that this rule's would have."""
        nothing = frozen(np.empty(0, np.float32))
        return cls(frozen(np.empty((0, 0), rule.code_format.lane_type)), nothing, nothing)

    @staticmethod
    def bytes_per_row(rule: FilterRule, columns: int) -> int:
        return padded(columns) * np.dtype(rule.code_format.code_type).itemsize + 8


def stored_codes(
    rule: FilterRule, shape: tuple[int, int], points_of: Callable[[slice], FramedPoints], threads: int
) -> StoredCodes:
    """The codes of points of this shape, of which `points_of` gives one span at a time."""
    count, columns = shape
    code_type, lane_type, _ = rule.code_format
    packed = aligned((count + SPARE_ROWS, padded(columns)), code_type).view(lane_type)
    steps = np.empty(count, np.float32)
    offsets = np.empty(count, np.float32)

    def encode(span: slice) -> None:
        size = span.stop - span.start
        encoded = EncodedVectors.of_shape(rule, size, columns)
        _encode_rows(
            rule, points_of(span), first_numbers(size), aligned((padded(columns),), np.float32), encoded
        )
        packed[span] = encoded.packed[:size]
        steps[span] = encoded.steps[:size]
        offsets[span] = encoded.offsets[:size]

    pool.run(encode, pool.spans(count, max(_FEWEST_SPAN_ROWS, _SPAN_VALUES // columns)), threads)
    return StoredCodes(frozen(packed), frozen(steps), frozen(offsets))


@kernel
def _encode_rows(
    rule: FilterRule, framed: FramedPoints, numbers: Array, values: Array, encoded: EncodedVectors
) -> None:
    encode_points(rule, framed, numbers, rule.shift, values, encoded)


@outline
def encode_points(
    rule: FilterRule, framed: FramedPoints, numbers: Array, shift: int, values: Array, encoded: EncodedVectors
) -> None:
    """Bring the points with these numbers into the frame, and encode them. `values` is scratch."""
    points = framed.points
    columns = points.shape[1]
    for i in range(len(numbers)):
        for j in range(0, min(columns, _COLUMNS_AHEAD), LINE_BYTES // points.itemsize):
            prefetch(points, numbers[min(i + _ROWS_AHEAD, len(numbers) - 1)] * columns + j)
        size = into_frame(framed.frame, points[numbers[i]], values)
        earlier_error = framed.error_bounds[numbers[i]] if len(framed.error_bounds) else 0.0
        size = NormAndError(size.norm, size.largest, size.error_bound + earlier_error)
        rule.encode(values, size, shift, encoded, i)


@inline
def copy_codes(stored: StoredCodes, numbers: Array, block: EncodedVectors) -> None:
    """Copy the codes of the rows with these numbers. What spills past the end of a row is written over by the next."""
    words = block.packed.shape[1]
    for i in range(len(numbers)):
        row = np.uint32(numbers[i])
        ahead = numbers[min(i + _COPIED_ROWS_AHEAD, len(numbers) - 1)]
        for j in range(0, words, LANES):
            prefetch(stored.packed, ahead * words + j)
            store(block.packed, i * words + j, load(stored.packed, row * words + j, LANES))
        block.steps[i] = stored.steps[row]
        block.offsets[i] = stored.offsets[row]

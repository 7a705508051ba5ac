"""The kernels of kriging, which work on the small matrices of many queries side by side.

The queries come in *blocks* of `LANES`. The last axis of every array here runs over the queries of a block, so that
each step of a textbook algorithm is one vector operation, and no query's answer depends on the others. The *members* of
a query are its neighbours and, last, itself. A symmetric or triangular matrix of members is packed row after row.

`offsets` is (blocks, members, coordinates, LANES), a matrix is (blocks, pairs, LANES), and a vector is (blocks,
members, LANES). Kernels take them flat, as float32.
"""

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import inline, kernel
from nearline.runtime.simd import Vector, fill, lane_sum, load, store

LANES = (
    32  # two or more registers, which hides the latency of a sum; a block's matrix still fits the L2 cache
)
_LEAST_PIVOT = (
    1e-6  # some ten roundings of float32. Only the query's own pivot, which is not used, gets so low
)


def in_lanes(vectors: Array, members: int) -> Array:
    """A vector for each query, (queries, at most `members`), as blocks. The rest of the blocks is 0."""
    queries, length = vectors.shape
    blocks = -(-queries // LANES)
    padded = np.zeros((blocks * LANES, members), np.float32)
    padded[:queries, :length] = vectors
    return np.ascontiguousarray(padded.reshape(blocks, LANES, members).transpose(0, 2, 1))


def in_rows(vectors: Array, queries: int) -> Array:
    """The inverse of `in_lanes`."""
    return vectors.transpose(0, 2, 1).reshape(-1, vectors.shape[1])[:queries]


@inline
def _get(array: Array, place: int) -> Vector:
    return load(array, place * LANES, LANES)


@inline
def _put(array: Array, place: int, vector: Vector) -> None:
    store(array, place * LANES, vector)


@inline
def _row(block: int, members: int, i: int) -> int:
    """The place at which row i of a block's matrix begins."""
    return (block * members * (members + 1) + i * (i + 1)) // 2


@kernel
def gather_offsets(points: Array, queries: Array, neighbors: Array, scales: Array, offsets: Array) -> None:
    """Write each neighbour's scaled offset from its query. This kernel takes `offsets` with its four axes."""
    for query in range(len(queries)):
        block = query // LANES
        lane = query % LANES
        for i in range(neighbors.shape[1]):
            row = neighbors[query, i]
            for c in range(len(scales)):
                offsets[block, i, c, lane] = (points[row, c] - queries[query, c]) * scales[c]


@kernel
def measure_pairs(offsets: Array, blocks: int, members: int, width: int, squares: Array) -> None:
    """Write the matrix of the squared distances between the members."""
    for block in range(blocks):
        first = block * members
        for i in range(members):
            for j in range(i + 1):
                total = fill(np.float32(0), LANES, 1)
                for c in range(width):
                    gap = _get(offsets, (first + i) * width + c) - _get(offsets, (first + j) * width + c)
                    total = total + gap * gap
                _put(squares, _row(block, members, i) + j, total)


@kernel
def sum_over_pairs(offsets: Array, blocks: int, members: int, factors: Array, totals: Array) -> None:
    """Add to each coordinate's total the squared gaps between members along it, each times its entry of `factors`."""
    width = len(totals)
    for block in range(blocks):
        first = block * members
        for c in range(width):
            total = fill(np.float32(0), LANES, 1)
            for i in range(members):
                own = _get(offsets, (first + i) * width + c)
                row = _row(block, members, i)
                for j in range(i):
                    gap = own - _get(offsets, (first + j) * width + c)
                    total = total + gap * gap * _get(factors, row + j)
            totals[c] += lane_sum(total)


@kernel
def factorise(matrix: Array, blocks: int, members: int) -> None:
    """Replace a matrix by its Cholesky factor L, with the reciprocals of L's diagonal in place of that diagonal."""
    for block in range(blocks):
        for i in range(members):
            row = _row(block, members, i)
            for j in range(i + 1):
                earlier = _row(block, members, j)
                rest = _get(matrix, row + j)
                for c in range(j):
                    rest = rest - _get(matrix, row + c) * _get(matrix, earlier + c)
                _put(matrix, row + j, rest * _get(matrix, earlier + j) if j < i else rest)
            for place in range((row + i) * LANES, (row + i + 1) * LANES):
                matrix[place] = np.float32(1) / np.sqrt(max(matrix[place], np.float32(_LEAST_PIVOT)))


@kernel
def solve_lower(factor: Array, blocks: int, members: int, vector: Array) -> None:
    """Replace the neighbours' part of a vector v by L⁻¹v, where L is the neighbours' part of the factor."""
    for block in range(blocks):
        first = block * members
        for i in range(members - 1):
            row = _row(block, members, i)
            rest = _get(vector, first + i)
            for j in range(i):
                rest = rest - _get(factor, row + j) * _get(vector, first + j)
            _put(vector, first + i, rest * _get(factor, row + i))


@kernel
def solve_upper(factor: Array, blocks: int, members: int, vector: Array) -> None:
    """Replace the neighbours' part of a vector v by L⁻ᵀv, where L is the neighbours' part of the factor."""
    for block in range(blocks):
        first = block * members
        for i in range(members - 2, -1, -1):
            row = _row(block, members, i)
            solved = _get(vector, first + i) * _get(factor, row + i)
            _put(vector, first + i, solved)
            for j in range(i):
                _put(vector, first + j, _get(vector, first + j) - _get(factor, row + j) * solved)


@kernel
def symmetric_product(a: Array, b: Array, blocks: int, members: int, matrix: Array) -> None:
    """Write the matrix abᵀ + baᵀ of two vectors."""
    for block in range(blocks):
        first = block * members
        for i in range(members):
            row = _row(block, members, i)
            for j in range(i + 1):
                one = _get(a, first + i) * _get(b, first + j)
                other = _get(a, first + j) * _get(b, first + i)
                _put(matrix, row + j, one + other)

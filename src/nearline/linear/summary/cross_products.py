"""The quick way to a summary: sum the cross-products of the columns, and take their Cholesky factor.

That is several times quicker than reflections, but it squares the condition number. So the rows of each group are first
shifted to near their mean, and the result is accepted only if its measured conditioning leaves eleven good digits.

One kernel expands a block of rows, shifts and weights it, and adds the products of its columns tile by tile. A last
column of ones gives the sums and the total weight in the same pass.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg

from nearline.linear.design.expansions import BLOCK, LANES, Expansion, ExpansionBuffers, transpose_into
from nearline.linear.numerics import dense
from nearline.linear.summary.observations import Observations
from nearline.linear.summary.summary import Summary
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import inline, kernel
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import (
    REGISTER_BITS,
    fill,
    highest,
    load,
    load_tile,
    maximum,
    multiply_add,
    store,
    sum_of_rows,
    transposed,
)

# Cross-products scaled to a unit diagonal are wrong by about 1e-15, and may magnify that this much.
_MOST_MAGNIFICATION = 2e4
_INVERSE_ITERATIONS = 6  # only the order of magnitude of the least eigenvalue matters
# Sums of squares between these have lost nothing to underflow, and can be added without overflow.
_LEAST_SQUARE = 1e-280
_MOST_SQUARE = 1e280
_SAMPLE_ROWS = 63  # whose medians are near enough to the mean
# A tile is the products of three features with four, whose twelve running sums fit in registers.
_TILE_LEFT = 3
_TILE_RIGHT = 4
_TILE_LANES = 8 if REGISTER_BITS == 512 else 4
_PRODUCTS_PER_CALL = 1 << 30  # after which Ctrl-C is heard
# A thread holds the products of up to this many chunks, and this many values (4 MB), before they are merged.
_MOST_HELD_CHUNKS = 64
_MOST_HELD_VALUES = 1 << 19
# Cross-products cost each group some calls from Python and a whole block of rows. That shows only with many groups,
# and reflections are then quicker if the groups fill less than half a block.
_FEW_GROUPS = 32
_SMALL_GROUP = BLOCK // 2

_RowChoice: TypeAlias = slice | Array  # a run of rows, or their numbers


class _ChunkToSum(NamedTuple):
    """The rows of one call of the kernel."""

    rows: Array
    targets: Array
    weights: Array
    origin: Array  # of [features | targets]: what the rows are shifted by


class _Products(NamedTuple):
    """Sums over shifted, weighted rows of [features | targets | 1], in the upper triangle."""

    products: Array
    peaks: Array  # the largest magnitude in each column


def _merge(a: _Products, b: _Products) -> _Products:
    """The products of both sets of rows. They overwrite those of `a`."""
    return _Products(np.add(a.products, b.products, out=a.products), np.maximum(a.peaks, b.peaks))


def suits_cross_products(observations: Observations) -> bool:
    """Whether there are rows enough for full rank, and for the fixed cost of each group to pay."""
    rows = observations.design.count
    groups = observations.group_count
    has_small_groups = groups > _FEW_GROUPS and rows < _SMALL_GROUP * groups
    return rows > observations.design.width + groups and not has_small_groups


def by_cross_products(observations: Observations, *, will_refine: bool) -> Summary | None:
    """The summary of the rows, or None if cross-products would make it inaccurate."""
    width = observations.design.width
    columns = width + observations.targets.shape[1]
    origin = np.zeros((observations.group_count, columns))
    sums = np.zeros((observations.group_count, columns))
    weights = np.zeros(observations.group_count)
    total = None
    for group, chunks in enumerate(_chunks_of_groups(observations)):
        if chunks:
            origin[group] = _typical_row(observations, chunks)
            own = _sum_products(observations, chunks, frozen(origin[group]))
            sums[group] = own.products[:columns, columns]
            weights[group] = own.products[columns, columns]
            total = own if total is None else _merge(total, own)
    assert total is not None
    products = total.products[:columns, :columns]
    varies = total.peaks[:columns] > 0
    squares = products.diagonal()[varies]
    if not (np.isfinite(products).all() and ((squares > _LEAST_SQUARE) & (squares < _MOST_SQUARE)).all()):
        return None

    offset = np.divide(sums, weights[:, None], out=np.zeros_like(sums), where=weights[:, None] > 0)
    used = np.flatnonzero(varies[:width])
    # Scaled by the squares before centring, so that a poor origin shows up as poor conditioning.
    units = np.where(varies, np.sqrt(products.diagonal()), 1)
    scatter = (products - sums.T @ offset) / units / units[:, None]
    try:
        triangle = dense.cholesky(scatter[np.ix_(used, used)])
    except linalg.LinAlgError:
        return None
    projected = dense.solve_triangular(triangle, scatter[used, width:], transposed=True)
    unexplained = np.maximum(scatter.diagonal()[width:] - (projected**2).sum(axis=0), 0)
    if _magnification(triangle) > _MOST_MAGNIFICATION:
        return None
    if not will_refine and (unexplained[varies[width:]] * _MOST_MAGNIFICATION < 1).any():
        return None

    factor = np.zeros((len(used), columns))
    factor[:, used] = triangle
    factor[:, width:] = projected
    row_weights = observations.weights
    rows = observations.design.count if row_weights is None else int(np.count_nonzero(row_weights))
    return Summary(rows, weights, origin, offset, factor * units, np.sqrt(unexplained) * units[width:])


def _magnification(triangle: Array) -> float:
    """About 1 over the least eigenvalue of RᵀR, by inverse iteration from a fixed start."""
    growth = 0.0
    if not len(triangle):
        return growth
    vector = np.cos(np.arange(len(triangle)) ** 2.0)
    is_lower = False
    for _ in range(_INVERSE_ITERATIONS):
        vector = linalg.cho_solve((triangle, is_lower), vector / np.linalg.norm(vector), check_finite=False)
        growth = float(np.linalg.norm(vector))
    return growth if np.isfinite(growth) else np.inf


def _chunks_of_groups(observations: Observations) -> list[list[_RowChoice]]:
    """The rows of each group, in chunks."""
    design = observations.design
    largest = max(BLOCK, _PRODUCTS_PER_CALL // (design.width + observations.targets.shape[1]) ** 2)
    if observations.groups is None:
        return [list(pool.spans(design.count, min(largest, design.chunks(BLOCK)[0].stop + 1)))]
    size = min(largest, design.chunks(BLOCK, expanded=True)[0].stop + 1)
    return [[rows[span] for span in pool.spans(len(rows), size)] for rows in observations.members()]


def _typical_row(observations: Observations, chunks: list[_RowChoice]) -> Array:
    """The medians of a sample of the rows. Being values of the data, they shift a constant column to exactly 0."""
    picked = chunks[:: -(-len(chunks) // _SAMPLE_ROWS)]
    each = -(-_SAMPLE_ROWS // len(picked))
    numbers = [range(chunk.start, chunk.stop) if isinstance(chunk, slice) else chunk for chunk in picked]
    rows = np.concatenate([chunk[:: -(-len(chunk) // each)] for chunk in numbers])
    has_weight = observations.weights_of(rows) > 0
    if has_weight.any():
        rows = rows[has_weight]
    return np.sort(observations.values(rows), axis=0)[len(rows) // 2]


def _sum_products(observations: Observations, chunks: list[_RowChoice], origin: Array) -> _Products:
    """The products of these chunks of rows about `origin`, which threads share out."""
    design = observations.design
    size = len(origin) + 1 + _TILE_RIGHT  # the last tile may overhang the column of ones

    def work(which: _RowChoice) -> _Products:
        result = _Products(np.zeros((size, size)), np.zeros(size))
        buffers = ExpansionBuffers.of(design.expansion, extra=size - design.width)
        tile = np.empty((_TILE_RIGHT, _TILE_LEFT, _TILE_LANES))
        targets = frozen(observations.targets[which])
        chunk = _ChunkToSum(design.rows(which), targets, observations.weights_of(which), origin)
        _add_products(design.expansion, chunk, buffers, tile, result)
        return result

    at_once = max(1, min(_MOST_HELD_CHUNKS, _MOST_HELD_VALUES // size**2))
    return pool.map_reduce(work, chunks, _merge, design.threads, at_once)


@kernel
def _add_products(
    expansion: Expansion, chunk: _ChunkToSum, buffers: ExpansionBuffers, tile: Array, result: _Products
) -> None:
    """Add the products of a chunk to `result`, a block of rows at a time."""
    block = buffers.block
    ones = len(
        chunk.origin
    )  # the place of the column of ones, which once weighted holds the roots of the weights
    for first in range(0, len(chunk.rows), BLOCK):
        count = min(BLOCK, len(chunk.rows) - first)
        expansion.fill(chunk.rows[first : first + count], block, buffers.scratch)
        transpose_into(chunk.targets[first : first + count], block, expansion.width)
        for i in range(BLOCK):
            block[ones, i] = 0.0
        roots = block[ones]
        weights = chunk.weights[first : first + count]
        for i in range(count):
            roots[i] = np.sqrt(weights[i])
        for j in range(ones):
            peak = fill(result.peaks[j], LANES, 1)
            for i in range(0, BLOCK, LANES):
                shifted = (load(block, j * BLOCK + i, LANES) - chunk.origin[j]) * load(roots, i, LANES)
                store(block, j * BLOCK + i, shifted)
                peak = maximum(peak, abs(shifted))
            result.peaks[j] = highest(peak)
        for right in range(0, ones + 1, _TILE_RIGHT):
            for left in range(0, min(right + _TILE_RIGHT, ones + 1), _TILE_LEFT):
                _add_tile(block, left, right, tile, result.products)


@inline
def _add_tile(block: Array, left: int, right: int, tile: Array, products: Array) -> None:
    """Add the twelve dot products of the three features from `left` on with the four from `right` on."""
    a = b = c = d = fill(0.0, _TILE_LANES, _TILE_LEFT)
    for i in range(0, BLOCK, _TILE_LANES):
        lefts = load_tile(block, left * BLOCK + i, BLOCK, _TILE_LEFT, _TILE_LANES)
        at = right * BLOCK + i
        a = multiply_add(lefts, load(block, at, _TILE_LANES), a)
        b = multiply_add(lefts, load(block, at + BLOCK, _TILE_LANES), b)
        c = multiply_add(lefts, load(block, at + 2 * BLOCK, _TILE_LANES), c)
        d = multiply_add(lefts, load(block, at + 3 * BLOCK, _TILE_LANES), d)
    store(tile[0], 0, a)
    store(tile[1], 0, b)
    store(tile[2], 0, c)
    store(tile[3], 0, d)
    for j in range(_TILE_LEFT):
        sums = fill(0.0, _TILE_RIGHT, _TILE_RIGHT)
        for lane in range(j * _TILE_LANES, (j + 1) * _TILE_LANES, _TILE_RIGHT):
            sums = sums + load_tile(tile, lane, _TILE_LEFT * _TILE_LANES, _TILE_RIGHT, _TILE_RIGHT)
        at = (left + j) * len(products) + right
        store(products, at, load(products, at, _TILE_RIGHT) + sum_of_rows(transposed(sums)))

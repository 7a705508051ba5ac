"""What the scans share: the register tile, and the blocks of rows and panels of queries that feed it.

As in a matrix product, a block of rows is converted once and stays in the level-2 cache while every query
of a batch passes over it. The queries lie side by side in *panels*, one cache line to a column. So the index
needs no copy of the data beyond the rows as they were given.
"""

from typing import Any

import numpy as np

from nearline.runtime.arrays import LINE_BYTES, Array, aligned, frozen
from nearline.runtime.compile import inline
from nearline.runtime.simd import Vector, load, load_column

# Six rows against a line of queries fill 12 of AVX2's 16 registers, and leave room for the operands.
TILE_ROWS = 6
_BLOCK_BYTES = 1 << 17
_FEWEST_TILES, _MOST_TILES = 8, 128


def empty_block(columns: int, dtype: Any) -> Array:
    """Room for a whole number of tiles of rows."""
    tiles = _BLOCK_BYTES // (TILE_ROWS * columns * np.dtype(dtype).itemsize)
    return aligned((TILE_ROWS * min(max(tiles, _FEWEST_TILES), _MOST_TILES), columns), dtype)


def in_panels(queries: Array) -> Array:
    """Queries as (panels, columns, lanes), padded with zeros."""
    lanes = LINE_BYTES // queries.itemsize
    whole, rest = divmod(len(queries), lanes)
    panels = aligned((whole + (rest > 0), queries.shape[1], lanes), queries.dtype)
    by_query = panels.transpose(0, 2, 1)
    by_query[:whole] = queries[: whole * lanes].reshape(by_query[:whole].shape)
    by_query[whole:, :rest] = queries[whole * lanes :]
    return frozen(panels)


def padded_limits(queries: int, limit: float, dtype: Any) -> Array:
    """A limit for each lane of the panels. The padding's is NaN, which no score is within."""
    lanes = LINE_BYTES // np.dtype(dtype).itemsize
    limits = np.full(-(-queries // lanes) * lanes, np.nan, dtype)
    limits[:queries] = limit
    return limits


@inline
def score_tile(rule: Any, totals: Vector, block: Array, top: int, panels: Array, panel: int) -> Vector:
    """Apply `rule.step` over all columns, for TILE_ROWS rows from `top` against one panel of queries."""
    columns, lanes = panels.shape[1:]
    for j in range(columns):
        rows = load_column(block, top * columns + j, columns, TILE_ROWS)
        totals = rule.step(totals, rows, load(panels, (panel * columns + j) * lanes, totals))
    return totals

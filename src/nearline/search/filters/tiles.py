"""The layout that the scans share: the register tile, and the blocks of rows and panels of queries that feed it.

A fast matrix product has the same layout. A *tile* holds the running totals of TILE_ROWS rows against one panel of
queries, and stays in registers while the columns go by. A *panel* holds queries side by side, each in a *lane* of its
own, and has as many lanes as fit in PANEL_BYTES. A *block* of rows is converted once for each batch of queries, and
stays in the level-2 cache while every panel of the batch goes over it.
"""

from typing import Any

from nearline.runtime.arrays import Array, aligned, frozen
from nearline.runtime.kernels.compile import inline
from nearline.runtime.simd import REGISTER_BITS, Vector, load, load_column

# Six rows against a panel fill 12 of AVX2's 16 registers or 24 of AVX-512's 32, and leave room for the operands.
TILE_ROWS = 6
PANEL_BYTES = 256 if REGISTER_BITS == 512 else 64
# The queries in a panel, where a lane has 32 bits and where it has 64.
NARROW_LANES = PANEL_BYTES // 4
WIDE_LANES = PANEL_BYTES // 8
# A block aims at this size, which leaves most of a level-2 cache to the panels, within these numbers of tiles.
_BLOCK_BYTES = 1 << 17
_FEWEST_TILES = 8
_MOST_TILES = 128


def block_rows(row_bytes: int) -> int:
    """How many rows a block holds: a whole number of tiles."""
    return TILE_ROWS * min(max(_BLOCK_BYTES // (TILE_ROWS * row_bytes), _FEWEST_TILES), _MOST_TILES)


def in_panels(queries: Array) -> Array:
    """The queries in the shape (panels, columns, lanes), padded with zeros."""
    lanes = PANEL_BYTES // queries.itemsize
    whole, rest = divmod(len(queries), lanes)
    panels = aligned((whole + 1 if rest else whole, queries.shape[1], lanes), queries.dtype)
    by_query = panels.transpose(0, 2, 1)
    by_query[:whole] = queries[: whole * lanes].reshape(by_query[:whole].shape)
    by_query[whole:, :rest] = queries[whole * lanes :]
    return frozen(panels)


@inline
def score_tile(rule: Any, totals: Vector, block: Array, top: int, panels: Array, panel: int) -> Vector:
    """Apply `rule.add_terms` over all columns, for TILE_ROWS rows from `top` against one panel of queries."""
    _, columns, lanes = panels.shape
    for j in range(columns):
        rows = load_column(block, top * block.shape[1] + j, block.shape[1], TILE_ROWS)
        totals = rule.add_terms(totals, rows, load(panels, (panel * columns + j) * lanes, totals))
    return totals

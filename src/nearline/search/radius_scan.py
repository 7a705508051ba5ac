"""The scan for rows within a radius. The filter's limit is known from the start, so there is no shortlist."""

from collections.abc import Callable, Iterator

import numpy as np

from nearline.runtime import threads as pool
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.compile import kernel
from nearline.runtime.simd import first_bit
from nearline.search.bounds import Frame, Framed, put_in_frame, radius_limits
from nearline.search.filtered_scan import LANES, framed_queries, next_hit
from nearline.search.metrics import Metric
from nearline.search.neighbourhoods import Batch
from nearline.search.pairs import measure_pairs
from nearline.search.tiles import TILE_ROWS, empty_block, padded_limits

QUERIES_PER_BATCH = 256
_PAIRS_PER_CALL = 1 << 20
_VALUES_PER_CALL = 1 << 27


def scan_within(
    metric: Metric,
    frame: Frame | None,
    data: Array,
    queries: Array,
    radii: Array,
    places: Array,
    receive: Callable[[Batch], None],
    keep: bool,
) -> Iterator[None]:
    """Hand `receive` the neighbours, or only the counts, of one batch of float64 queries."""
    pairs = min(_PAIRS_PER_CALL, _VALUES_PER_CALL // data.shape[1] // (1 if frame else 64))
    counts, kept = np.zeros(len(queries), np.int64), []
    for owners, rows in _candidates(
        frame, data, queries, radii, pool.spans(len(data), pairs // len(queries))
    ):
        distances = measure_pairs(metric, data, queries, owners, rows)
        inside = distances <= radii[owners]
        counts += np.bincount(owners[inside], minlength=len(queries))
        kept.append([field[inside & keep] for field in (owners, distances, rows)])
        yield
    receive(Batch.of_pairs(places, kept)._replace(counts=counts))


def _candidates(
    frame: Frame | None, data: Array, queries: Array, radii: Array, spans: list[slice]
) -> Iterator[tuple[Array, Array]]:
    if frame is None:
        for span in spans:
            yield (
                np.tile(np.arange(len(queries)), span.stop - span.start),
                np.arange(span.start, span.stop).repeat(len(queries)),
            )
        return
    framed, panels = framed_queries(frame, queries)
    limits = padded_limits(len(queries), np.inf, np.float32)
    with np.errstate(over="ignore"):
        limits[: len(queries)] = radius_limits(frame, framed, radii)
    block, tile = (
        Framed.around(empty_block(data.shape[1], np.float32)),
        np.empty((TILE_ROWS, LANES), np.float32),
    )
    pairs = np.empty((2, len(queries) * max(span.stop - span.start for span in spans)), np.int64)
    for span in spans:
        count = _mark(
            frame,
            data,
            frozen(np.arange(span.start, span.stop, dtype=np.int32)),
            panels,
            limits,
            block,
            tile,
            pairs,
        )
        yield pairs[0, :count], pairs[1, :count]


@kernel
def _mark(
    frame: Frame,
    data: Array,
    row_numbers: Array,
    panels: Array,
    limits: Array,
    block: Framed,
    tile: Array,
    pairs: Array,
) -> int:
    """List the (query, row) pairs that the bound cannot exclude, and return how many."""
    count = 0
    for first in range(0, len(row_numbers), len(block.values)):
        rows = row_numbers[first : first + len(block.values)]
        put_in_frame(frame, data, rows, block)
        for panel in range(len(panels)):
            top = 0
            while top < len(rows):
                top, hits = next_hit(frame, block, top, len(rows), panels, panel, limits, tile)
                while hits:
                    lane, hits = first_bit(hits), hits & (hits - 1)
                    for i in range(top, min(top + TILE_ROWS, len(rows))):
                        if tile[i - top, lane] <= limits[panel * LANES + lane]:
                            pairs[0, count], pairs[1, count], count = panel * LANES + lane, rows[i], count + 1
                top += TILE_ROWS
    return count

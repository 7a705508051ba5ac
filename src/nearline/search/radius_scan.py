"""The scan for rows within a radius. The filter's limit is known from the start, so there is no shortlist."""

from collections.abc import Callable, Iterator

import numpy as np

from nearline.runtime import threads as pool
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.compile import kernel
from nearline.runtime.simd import first_bit
from nearline.search.filters import Filter, Workspace, encode, next_hit
from nearline.search.ladder import Rung
from nearline.search.metrics import Metric
from nearline.search.neighbourhoods import Batch
from nearline.search.pairs import measure_pairs
from nearline.search.tiles import TILE_ROWS

QUERIES_PER_BATCH = 256
_PAIRS_PER_CALL = 1 << 20
_VALUES_PER_CALL = 1 << 27


def scan_within(
    metric: Metric,
    rung: Rung | None,
    data: Array,
    queries: Array,
    radii: Array,
    places: Array,
    receive: Callable[[Batch], None],
    keep: bool,
) -> Iterator[None]:
    """Hand `receive` the neighbours, or only the counts, of one batch of float64 queries."""
    pairs = min(_PAIRS_PER_CALL, _VALUES_PER_CALL // data.shape[1] // (1 if rung else 64))
    counts, kept = np.zeros(len(queries), np.int64), []
    for owners, rows in _candidates(rung, queries, radii, pool.spans(len(data), pairs // len(queries))):
        distances = measure_pairs(metric, data, queries, owners, rows)
        inside = distances <= radii[owners]
        counts += np.bincount(owners[inside], minlength=len(queries))
        kept.append([field[inside & keep] for field in (owners, distances, rows)])
        yield
    receive(Batch.of_pairs(places, kept)._replace(counts=counts))


def _candidates(
    rung: Rung | None, queries: Array, radii: Array, spans: list[slice]
) -> Iterator[tuple[Array, Array]]:
    if rung is None:
        for span in spans:
            yield (
                np.tile(np.arange(len(queries)), span.stop - span.start),
                np.arange(span.start, span.stop).repeat(len(queries)),
            )
        return
    space = Workspace.of(rung.filter, *rung.points_of(queries), radii)
    pairs = np.empty((2, len(queries) * max(span.stop - span.start for span in spans)), np.int64)
    for span in spans:
        count = _mark(rung.filter, space, frozen(np.arange(span.start, span.stop, dtype=np.int32)), pairs)
        yield pairs[0, :count], pairs[1, :count]


@kernel
def _mark(filter: Filter, space: Workspace, numbers: Array, pairs: Array) -> int:
    """List the (query, row) pairs that the limit cannot exclude, and return how many."""
    count, lanes = 0, space.panels.shape[2]
    for first in range(0, len(numbers), len(space.block.codes)):
        rows = numbers[first : first + len(space.block.codes)]
        encode(filter, rows, space.values, space.block)
        for panel in range(len(space.panels)):
            top = 0
            while top < len(rows):
                top, hits = next_hit(filter.rule, space, panel, top, len(rows))
                while hits:
                    lane, hits = first_bit(hits), hits & (hits - 1)
                    for i in range(top, top + TILE_ROWS):
                        if space.tile[i - top, lane] <= space.limits[panel * lanes + lane]:
                            pairs[0, count], pairs[1, count], count = panel * lanes + lane, rows[i], count + 1
                top += TILE_ROWS
    return count

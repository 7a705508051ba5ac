"""The scan for rows within a radius. The filter's limit is known from the start, so there is no shortlist."""

from collections.abc import Callable, Iterator

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import kernel
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import first_bit, without_first_bit
from nearline.search.filters.cascade import Rung
from nearline.search.filters.filters import Filter, Workspace, encode, next_hit
from nearline.search.filters.tiles import TILE_ROWS
from nearline.search.metrics.pairs import measure_pairs
from nearline.search.metrics.reference import Cosine, Metric
from nearline.search.results.neighbourhoods import Batch
from nearline.search.scan.plain_scan import mark_plainly

QUERIES_PER_BATCH = 256
_PAIRS_PER_CALL = 1 << 20
_VALUES_PER_CALL = 1 << 27
_MOST_IN_VAIN = 0.04  # of the pairs; a filter that lets more through costs more than the plain tiles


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
    most = min(_PAIRS_PER_CALL, _VALUES_PER_CALL // data.shape[1] // (1 if rung else 64))
    spans, counts, kept = pool.spans(len(data), most // len(queries)), np.zeros(len(queries), np.int64), []
    pairs = np.empty((2, len(queries) * max(span.stop - span.start for span in spans)), np.int64)
    space = Workspace.of(rung.filter, *rung.points_of(queries), radii) if rung else None
    for span in spans:
        numbers = frozen(np.arange(span.start, span.stop, dtype=np.int32))
        if rung and space:
            owners, rows = pairs[:, : _mark(rung.filter, space, numbers, pairs)]
        elif isinstance(metric, Cosine):
            owners, rows = (
                np.tile(np.arange(len(queries)), len(numbers)),
                numbers.repeat(len(queries)).astype(np.int64),
            )
        else:
            owners, rows = pairs[:, : mark_plainly(metric, data, numbers, queries, radii, pairs)]
        distances = measure_pairs(metric, data, queries, owners, rows)
        inside = distances <= radii[owners]
        if np.sum(~inside) > _MOST_IN_VAIN * len(queries) * len(numbers) and not isinstance(metric, Cosine):
            space = None
        counts += np.bincount(owners[inside], minlength=len(queries))
        kept.append([field[inside & keep] for field in (owners, distances, rows)])
        yield
    receive(Batch.of_pairs(places, kept)._replace(counts=counts))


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
                    lane = first_bit(hits)
                    hits = without_first_bit(hits)
                    for i in range(top, top + TILE_ROWS):
                        if space.tile[i - top, lane] <= space.limits[panel * lanes + lane]:
                            pairs[0, count], pairs[1, count], count = panel * lanes + lane, rows[i], count + 1
                top += TILE_ROWS
    return count

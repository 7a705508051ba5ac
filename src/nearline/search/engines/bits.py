"""Hamming and Jaccard distances between rows of 0 and 1, which are stored as bits and counted a word at a time.

Either distance is d/n, rounded once, where d counts the columns that differ. For Hamming n is the number of columns.
For Jaccard it counts those that are not both 0, which is (d + a + b)/2 if the row has a ones and the query b, and the
distance is 0 if there are none.

Many queries are counted in tiles, as the scan scores them. A row can only enter a list whose worst distance is w if
d ≤ w n (1 + 2^-52). For Jaccard that is d ≤ (a + b) w/(2 − w), to within the same rounding. So either test has the form
d − slope · a ≤ limit, and it is made in float32, with the slope and the limit each raised by 2^-20 of itself. That is
over twice what the roundings of d, a, the slope, their product and the limit can come to. If the slope or the limit
underflows, only d = 0 could enter, and that passes.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import inline, kernel, methods
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import (
    Vector,
    add_differing_bits,
    bit_count,
    bits,
    fill,
    first_bit,
    load,
    load_column,
    lowest_of_rows,
    multiply_add,
    store,
    to_float,
    to_integer,
    without_first_bit,
)
from nearline.search.engines.protocol import Algorithm, Engine, NearestRequest, RadiusRequest, Shape
from nearline.search.engines.storage import DenseOrSparse, PackedBits, are_bits
from nearline.search.engines.table import TableEngine
from nearline.search.filters.tiles import TILE_ROWS, WIDE_LANES, in_panels, score_tile
from nearline.search.metrics.protocol import Collector, Metric, MetricTraits
from nearline.search.results.nearest import TopK, empty_lists, write_lists
from nearline.search.results.radius import NEVER_CERTAIN, USUAL_ROOM, RadiusCollector, Receiver

_BLOCK_ROWS = 64 * TILE_ROWS
_FEWEST_FOR_TILES = WIDE_LANES // 4  # queries
_LARGEST_BATCH = 1024
_WORDS_PER_CALL = 1 << 25  # pairs of words: some tens of milliseconds at most
_WORDS_PER_THREAD = 1 << 19  # the least that is worth a thread
_TO_SPARE = 1 + 2.0**-20


@methods
class _BitBatch(NamedTuple):
    """Some queries and the rows that they search, as int64 words."""

    rows: Array
    queries: Array
    columns: int
    is_jaccard: bool

    def add_terms(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return add_differing_bits(totals, rows, queries)


class _BitTiles(NamedTuple):
    """What the count in tiles needs besides."""

    panels: Array
    slopes: Array  # for each lane of the panels, with the sign turned
    limits: Array  # likewise. The padding's is NaN, which nothing is within
    block: Array
    ones: Array  # of each row of the block, for Jaccard
    tile: Array

    @classmethod
    def of(cls, queries: Array) -> "_BitTiles":
        lanes = len(queries) + WIDE_LANES
        return cls(
            panels=in_panels(queries),
            slopes=np.zeros(lanes, np.float32),
            limits=np.full(lanes, math.nan, np.float32),
            block=np.zeros((_BLOCK_ROWS, queries.shape[1]), np.int64),
            ones=np.zeros(_BLOCK_ROWS, np.float32),
            tile=np.empty((TILE_ROWS, WIDE_LANES), np.float32),
        )


class BitEngine(Engine):
    """The engine that holds rows of 0 and 1 as bits. Queries with other values are measured on the unpacked rows."""

    name = "bits"
    keeps_rows = False

    @staticmethod
    def supports(traits: MetricTraits, *, is_sparse: bool) -> bool:
        return traits.bit_divisor is not None and not is_sparse

    @staticmethod
    def accepts(rows: Callable[[], DenseOrSparse]) -> bool:
        return are_bits(rows())

    @staticmethod
    def copy_pays(shape: Shape, selected: int, queries: int, k: int) -> bool:
        return False  # it reads only those rows anyway

    def __init__(self, rows: DenseOrSparse, metric: Metric, algorithm: Algorithm, threads: int) -> None:
        self._packed = rows if isinstance(rows, PackedBits) else PackedBits.of(rows)

    def rows(self) -> Array:
        return self._packed.unpacked(slice(None))

    def saved_rows(self) -> PackedBits:
        return self._packed

    def some_rows(self, numbers: Array) -> Array:
        return self._packed.unpacked(numbers)

    def prepare(self, metric: Metric, threads: int) -> None:
        super().prepare(metric, threads)
        row = self.some_rows(np.zeros(1, np.intp))
        TableEngine(row, metric, "auto", threads).prepare(metric, threads)
        request = NearestRequest(row.repeat(_FEWEST_FOR_TILES, axis=0), metric, 1, 1, math.inf)
        self.nearest(request, np.empty((_FEWEST_FOR_TILES, 1)), np.empty((_FEWEST_FOR_TILES, 1), np.int64))

    def nearest(self, request: NearestRequest, distances: Array, rows: Array) -> None:
        batch = self._batch(request)
        if batch is None:
            TableEngine(self.rows(), request.metric, "auto", 1).nearest(request, distances, rows)
            return

        def answer(span: slice) -> Iterator[None]:
            own = batch._replace(queries=batch.queries[span])
            admission = request.selection.for_queries(span).admission
            found = empty_lists(len(own.queries), request.k, request.max_distance, admission)
            tiles = _BitTiles.of(own.queries) if len(own.queries) >= _FEWEST_FOR_TILES else None
            for numbers in self._parts(request, _WORDS_PER_CALL // own.queries.size):
                if tiles:
                    _count_in_tiles(own, tiles, numbers, found)
                else:
                    _count_for_each(own, numbers, found)
                yield
            write_lists(found, distances[span], rows[span])

        pool.run(answer, *_tasks(batch, request.threads))

    def within(self, request: RadiusRequest, receive: Receiver) -> None:
        batch = self._batch(request)
        if batch is None:
            TableEngine(self.rows(), request.metric, "auto", 1).within(request, receive)
            return
        [numbers] = self._parts(request, len(batch.rows))

        def collect(span: slice) -> Iterator[None]:
            room = RadiusCollector.with_room(len(numbers) + USUAL_ROOM, request.selection.admission)
            query = span.start
            while query < span.stop:
                counts = np.zeros(span.stop - query, np.int64)
                done = _collect(batch, numbers, query, request.radii, room, counts)
                receive(room.as_batch(np.arange(query, query + done), counts[:done]))
                query += done
                yield

        pool.run(collect, *_tasks(batch, request.threads))

    def _batch(self, request: NearestRequest | RadiusRequest) -> _BitBatch | None:
        """All of a request's queries, or None if they are not bits. For Jaccard, any value but 0 stands for 1."""
        is_jaccard = request.metric.traits.bit_divisor == "not both 0"
        if not (is_jaccard or are_bits(request.queries)):
            return None
        words = PackedBits.of(request.queries).words
        return _BitBatch(
            self._packed.words.view(np.int64), words.view(np.int64), self._packed.columns, is_jaccard
        )

    def _parts(self, request: NearestRequest | RadiusRequest, size: int) -> Iterator[Array]:
        """The numbers of the rows that a request must try, this many at a time."""
        numbers = request.selection.numbers
        for span in pool.spans(len(self._packed.words if numbers is None else numbers), size):
            yield (
                frozen(np.arange(span.start, span.stop, dtype=np.int32)) if numbers is None else numbers[span]
            )


def _tasks(batch: _BitBatch, threads: int) -> tuple[list[slice], int]:
    """Spans of the queries, and how many threads they are worth."""
    count = len(batch.queries)
    threads = min(threads, 1 + count * batch.rows.size // _WORDS_PER_THREAD)
    return pool.spans(count, min(_LARGEST_BATCH, -(-count // threads))), threads


@inline
def _ones(words: Array) -> int:
    total = 0
    for word in words:
        total += bit_count(word)
    return total


@inline
def _offer_row(batch: _BitBatch, query: Array, row: int, found: Collector) -> None:
    words = batch.rows[np.uint32(row)]
    differing = 0
    for j in range(np.uint64(len(query))):
        differing += bit_count(words[j] ^ query[j])
    divisor = batch.columns
    if batch.is_jaccard:
        divisor = max(1, (differing + _ones(words) + _ones(query)) // 2)
    if differing <= found.worst() * divisor * _TO_SPARE:  # which spares most rows a division
        found.offer(differing / divisor, row)


@kernel
def _count_for_each(batch: _BitBatch, numbers: Array, lists: TopK) -> None:
    for query in range(len(batch.queries)):
        found = lists.of(query)
        for row in numbers:
            _offer_row(batch, batch.queries[query], row, found)


@kernel
def _collect(
    batch: _BitBatch, numbers: Array, first: int, radii: Array, room: RadiusCollector, counts: Array
) -> int:
    """Collect from query `first` on, for a bounded time and while all rows would still fit. Return how many."""
    most = min(len(counts), max(1, _WORDS_PER_CALL // (len(numbers) * batch.rows.shape[1])))
    done = 0
    room.filled[0] = 0
    while done < most and room.filled[0] + len(numbers) < len(room.rows):
        before = room.filled[0]
        found = room.around(first + done, radii[first + done], NEVER_CERTAIN)
        for row in numbers:
            _offer_row(batch, batch.queries[first + done], row, found)
        counts[done] = room.filled[0] - before
        done += 1
    return done


@kernel
def _count_in_tiles(batch: _BitBatch, tiles: _BitTiles, numbers: Array, lists: TopK) -> None:
    for query in range(len(batch.queries)):
        _set_test(batch, tiles, query, lists.of(query).worst())
    for first in range(0, len(numbers), _BLOCK_ROWS):
        rows = numbers[first : first + _BLOCK_ROWS]
        _fill_block(batch, rows, tiles)
        for panel in range(len(tiles.panels)):
            for top in range(0, len(rows), TILE_ROWS):
                hits = _test_tile(batch, tiles, top, panel)
                while hits:
                    lane = first_bit(hits)
                    hits = without_first_bit(hits)
                    query = panel * WIDE_LANES + lane
                    found = lists.of(query)
                    for i in range(min(TILE_ROWS, len(rows) - top)):
                        if tiles.tile[i, lane] <= tiles.limits[query]:
                            _offer_row(batch, batch.queries[query], rows[top + i], found)
                    _set_test(batch, tiles, query, found.worst())


@inline
def _fill_block(batch: _BitBatch, rows: Array, tiles: _BitTiles) -> None:
    for i in range(len(rows)):
        words = batch.rows[np.uint32(rows[i])]
        for j in range(np.uint64(len(words))):
            tiles.block[i, j] = words[j]
        if batch.is_jaccard:
            tiles.ones[i] = _ones(words)


@inline
def _test_tile(batch: _BitBatch, tiles: _BitTiles, top: int, panel: int) -> int:
    """A bit for each query of the panel that some row of the tile may be near enough to. If any is, store the tile."""
    differing = score_tile(
        batch, fill(np.int64(0), WIDE_LANES, TILE_ROWS), tiles.block, top, tiles.panels, panel
    )
    tested = multiply_add(
        load_column(tiles.ones, top, 1, TILE_ROWS),
        load(tiles.slopes, panel * WIDE_LANES, WIDE_LANES),
        to_float(to_integer(differing, np.int32), np.float32),
    )
    hits = bits(lowest_of_rows(tested) <= load(tiles.limits, panel * WIDE_LANES, WIDE_LANES))
    if hits:
        store(tiles.tile, 0, tested)
    return hits


@inline
def _set_test(batch: _BitBatch, tiles: _BitTiles, query: int, worst: float) -> None:
    worst = min(max(worst, 0.0), 1.0)
    limit = worst * batch.columns
    if batch.is_jaccard:
        slope = worst / (2 - worst)
        tiles.slopes[query] = -slope * _TO_SPARE
        limit = slope * _ones(batch.queries[query])
    tiles.limits[query] = limit * _TO_SPARE

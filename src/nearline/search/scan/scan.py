"""The blocked scan: cut the work into batches, and give each the quickest way of scanning that suits the data.

A batch of queries is shown the rows part by part, in an order that is spread over all the data. It starts on the first
stage of the filter cascade. If a stage lets through so many rows that measuring them costs more than a sharper stage
would, the next one takes over the rows that are left. After the last comes the plain scan, or the direct one.
"""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise
from typing import cast

import numpy as np

from nearline.runtime.arrays import GOLDEN, Array, first_numbers, frozen
from nearline.runtime.parallel import threads as pool
from nearline.search.filters.cascade import FilterCascade, StageUse, direct_cycles, unfiltered_cycles
from nearline.search.filters.tiles import NARROW_LANES, TILE_ROWS
from nearline.search.metrics.protocol import AdditiveMetric, MetricTraits, ScannedMetric
from nearline.search.results.nearest import NO_ROW, empty_lists, merge_tables, write_lists
from nearline.search.results.radius import USUAL_ROOM, Receiver, reusable_collector
from nearline.search.results.requests import NearestRequest, RadiusRequest
from nearline.search.results.selection import ALL_ROWS
from nearline.search.scan.copies import earlier_copies, has_large_piles
from nearline.search.scan.filtered_scan import FilteredScan, shortlist_room
from nearline.search.scan.mutual_scan import answer_mutually, is_mutual
from nearline.search.scan.plain_scan import PlainScan
from nearline.search.scan.radius_scan import QUERIES_PER_BATCH, RadiusBatch, scan_within
from nearline.search.scan.verify import DirectScan, QueryBatch, answer_directly, collect_directly

_RUN_VALUES = 4096  # rows are taken in runs whose codes fill a page of memory
_FIRST_ROWS = 768  # on which a filter is first judged
_MEASURING_CYCLES = 100  # to measure one pair, and one more for each column
# A request that the direct scan answers in this many cycles is not worth setting anything else up for.
SMALL_CYCLES = 300_000
_CYCLES_PER_THREAD = 2_500_000  # the least that is worth a thread

# Without stored codes each batch encodes every row again, which costs about as much as scoring 100 queries.
LARGEST_BATCH = 2048
_SMALLEST_BATCH = 128
_BATCH_BYTES = 1 << 25  # of working memory
# Each shard of the rows finds its own k nearest, which pays only if it has this many rows for each of them.
_SHARD_ROWS_PER_NEIGHBOUR = 256

_CYCLES_PER_CALL = 1 << 25  # of a kernel: some tens of milliseconds at most
_POWER_SLOWDOWN = 64  # of a scan that raises each difference to the power p

# Thinning drops all but the first k copies of each point. With fewer queries than these, measuring the copies is
# quicker than finding them. The first number holds where a sample shows many copies. The second holds where none has,
# and copies are only one possible reason for a slow scan.
_FEWEST_FOR_THINNING = 16
_FEWEST_FOR_BLIND_THINNING = 128


class Scan:
    """A scan over `data`, a frozen array that it keeps as it is."""

    def __init__(self, data: Array) -> None:
        self._data = data
        self._cascades: dict[MetricTraits, FilterCascade] = {}
        self._is_prepared = (
            False  # then there is no mutual scan, whose kernels no service would want compiled
        )

    def rows(self) -> Array:
        """The data as it was given."""
        return self._data

    def nearest(self, request: NearestRequest, distances: Array, rows: Array) -> None:
        """Fill `distances` and `rows`, both (queries, k)."""
        numbers = request.selection.numbers
        count, columns = self._data.shape
        if _is_small(count if numbers is None else len(numbers), columns, len(rows)):
            answer_directly(request, self._data, self._numbers(request), distances, rows)
            return
        common = request.metric.traits.zero_query_distance
        may_shortcut = common is not None and request.selection.admission.is_open
        if not may_shortcut or (is_nonzero := request.queries.any(axis=1)).all():
            self._share_out(request, distances, rows)
            return
        # Every row is as far from a zero query as any other, so no filter could exclude one, and the first k win.
        distances[:] = common if common <= request.max_distance else math.inf
        rows[:] = np.arange(request.k) if common <= request.max_distance else NO_ROW
        if is_nonzero.any():
            other_distances = distances[is_nonzero]
            other_rows = rows[is_nonzero]
            self._share_out(request.for_queries(is_nonzero), other_distances, other_rows)
            distances[is_nonzero] = other_distances
            rows[is_nonzero] = other_rows

    def within(self, request: RadiusRequest, receive: Receiver) -> None:
        """Hand `receive` the rows within each radius, or only their counts."""
        count = len(request.radii)
        numbers = self._numbers(request)
        columns = self._data.shape[1]
        if _is_small(len(numbers), columns, count) and len(numbers) * count < USUAL_ROOM:
            room = reusable_collector(request.selection.admission)
            queries = frozen(request.queries, np.float64)
            counts = collect_directly(request.metric, self._data, numbers, queries, request.radii, room)
            receive(room.as_batch(first_numbers(count), counts))
            return
        cycles = len(numbers) * unfiltered_cycles(request.metric, columns, count)
        threads = min(request.threads, 1 + int(cycles / _CYCLES_PER_THREAD))
        spans = pool.spans(count, min(QUERIES_PER_BATCH, max(NARROW_LANES, -(-count // threads))))
        size = -(-count // len(spans))
        cascade = self._cascade(request.metric)
        cascade.expect(len(spans), size, len(numbers), request.threads)
        use = _use_within_radius(cascade, size)
        pool.run(partial(self._scan_within, request, use, numbers, receive), spans, threads)

    def around(self, metric: ScannedMetric, query: Array, radius: float) -> tuple[Array, Array] | None:
        """The distances and rows within a radius of one query, or None unless the rows are few."""
        count = len(self._data)
        if not _is_small(count, len(query), queries=1):
            return None
        room = reusable_collector()
        counts = collect_directly(
            metric, self._data, first_numbers(count), query[None], np.array([radius]), room
        )
        return room.copied(counts.item())

    def prepare(self, metric: ScannedMetric, threads: int) -> None:
        """Make all that searches under this metric can come to want, and run each kernel that they can call."""
        cascade = self._cascade(metric)
        cascade.complete(threads)
        self._is_prepared = True
        self._without_surplus(self._order, k=1 + self._has_large_piles)
        numbers = self._order[:TILE_ROWS]
        query = frozen(self._data[:1], np.float64)
        batch = QueryBatch.of(metric, self._data, query, empty_lists(1, 1, math.inf))
        for stage in cascade.stages:
            for singly in {False, stage.use_for(1).singly}:
                filtered = FilteredScan(batch, StageUse(stage, singly, cycles=0))
                filtered.show(numbers)
                filtered.finish()
        DirectScan(batch).show(numbers)
        if metric.traits.is_additive:
            PlainScan(cast(AdditiveMetric, metric), batch.data, query, batch.found).show(numbers)
        answer = np.empty((1, 1)), np.empty((1, 1), np.int64)
        write_lists(batch.found, *answer)
        answer_directly(NearestRequest(query, metric, 1, 1, math.inf), self._data, numbers, *answer)
        collect_directly(metric, self._data, numbers, query, frozen(np.zeros(1)), reusable_collector())
        request = RadiusRequest(query, metric, threads=1, radii=frozen(np.zeros(1)))
        for use in (None, _use_within_radius(cascade, 1), _use_within_radius(cascade, QUERIES_PER_BATCH)):
            pool.run(partial(self._scan_within, request, use, numbers, lambda batch: None), [slice(0, 1)], 1)

    def _numbers(self, request: NearestRequest | RadiusRequest) -> Array:
        """The rows that a request must try, in their own order."""
        numbers = request.selection.numbers
        return first_numbers(len(self._data)) if numbers is None else numbers

    @cached_property
    def _order(self) -> Array:
        return _spread(np.arange(len(self._data), dtype=np.int32), self._data.shape[1])

    @cached_property
    def _earlier_copies(self) -> Array:
        return earlier_copies(self._data)

    @cached_property
    def _has_large_piles(self) -> bool:
        return has_large_piles(self._data)

    def _without_surplus(self, order: Array, k: int) -> Array:
        """The rows of `order` that are among the first k copies of their point. No filter can tell copies apart."""
        return frozen(order[self._earlier_copies[order] < k])

    def _cascade(self, metric: ScannedMetric) -> FilterCascade:
        cascade = self._cascades.get(metric.traits)
        if cascade is None:
            cascade = self._cascades[metric.traits] = FilterCascade(metric, self._data)
        return cascade

    def _scan_within(
        self, request: RadiusRequest, use: StageUse | None, numbers: Array, receive: Receiver, span: slice
    ) -> Iterator[None]:
        own = request.for_queries(span)
        places = np.arange(span.start, span.stop)
        batch = RadiusBatch(
            frozen(own.queries, np.float64), own.radii, places, own.selection, own.counts_only
        )
        return scan_within(request.metric, use, self._data, numbers, batch, receive)

    def _share_out(self, request: NearestRequest, distances: Array, rows: Array) -> None:
        """Give each thread batches of the queries, or if those are too few, a shard of the rows."""
        count, k = rows.shape
        columns = self._data.shape[1]
        numbers = request.selection.numbers
        order = self._order if numbers is None else numbers
        if count >= _FEWEST_FOR_THINNING and request.selection is ALL_ROWS and self._has_large_piles:
            order = self._without_surplus(order, k)
        batches = -(-count // LARGEST_BATCH)
        size = -(-count // batches)
        cascade = self._cascade(request.metric)
        cascade.expect(batches, size, len(order), request.threads)
        uses = cascade.uses_for(size)
        if numbers is not None and not (
            uses and uses[0].singly
        ):  # for so few queries the order matters little
            order = _spread(numbers, columns)
        cycles = uses[0].cycles if uses else unfiltered_cycles(request.metric, columns, size)
        threads = min(request.threads, 1 + int(batches * len(order) * cycles / _CYCLES_PER_THREAD))
        may_be_mutual = uses and len(order) == count and not self._is_prepared
        if may_be_mutual and is_mutual(request, self._data, uses[0].stage):
            affordable = _affordable_shares(request.metric, uses, size, columns)[0]
            if answer_mutually(
                request._replace(threads=threads), self._data, uses[0].stage, affordable, distances, rows
            ):
                return

        has_few_queries = threads > 1 and count <= _SMALLEST_BATCH * threads
        if has_few_queries and k * _SHARD_ROWS_PER_NEIGHBOUR * threads < len(order):
            shards = pool.spans(len(order), -(-len(order) // threads))
            answers = [(np.empty_like(distances), np.empty_like(rows)) for _ in shards]
            pool.run(
                lambda i: self._answer(request, uses, order[shards[i]], *answers[i]),
                range(len(shards)),
                threads,
            )
            distances[:], rows[:] = merge_tables(answers, k)
            return

        def answer_batch(span: slice) -> Iterator[None]:
            own = request.for_queries(span)
            return self._answer(own, cascade.uses_for(len(own.queries)), order, distances[span], rows[span])

        pool.run(answer_batch, _batches(count, k, columns, threads), threads)

    def _answer(
        self, request: NearestRequest, uses: list[StageUse], unseen: Array, distances: Array, rows: Array
    ) -> Iterator[None]:
        """Answer one batch of queries from the rows numbered `unseen`, yielding between bounded steps."""
        metric = request.metric
        count, columns = request.queries.shape
        found = empty_lists(count, request.k, request.max_distance, request.selection.admission)
        batch = QueryBatch.of(metric, self._data, frozen(request.queries, np.float64), found)
        for use, affordable in zip(uses, _affordable_shares(metric, uses, count, columns), strict=True):
            if not len(unseen):
                break
            filtered = FilteredScan(batch, use)
            for part in _parts(unseen, use.cycles, len(unseen) if use.singly else _FIRST_ROWS):
                filtered.show(part)
                unseen = unseen[len(part) :]
                yield
                if filtered.measured_share() > affordable:
                    break
            filtered.finish()
        if len(unseen):
            may_be_crowded = bool(uses) or metric.traits.takes_powers
            if count >= _FEWEST_FOR_BLIND_THINNING and may_be_crowded and request.selection is ALL_ROWS:
                unseen = self._without_surplus(unseen, request.k)
            yield from _scan_unfiltered(metric, batch, unseen)
        write_lists(found, distances, rows)


def _is_small(rows: int, columns: int, queries: int) -> bool:
    return rows * direct_cycles(columns, queries) <= SMALL_CYCLES


def _affordable_shares(
    metric: ScannedMetric, uses: list[StageUse], queries: int, columns: int
) -> list[float]:
    """For each stage, the share of pairs that may be measured before the next should take over.

    Measuring may cost what the stage saves over its successor, or what it costs itself if that is more.
    """
    cycles = [*(use.cycles for use in uses), unfiltered_cycles(metric, columns, queries)]
    return [
        max(later - own, own) / queries / (_MEASURING_CYCLES + columns) for own, later in pairwise(cycles)
    ]


def _spread(numbers: Array, columns: int) -> Array:
    """The order in which to show these rows: in short runs, each about 0.618 of the way round from the last.

    If sorted data were shown as it lies, each row could beat the one before, and no filter would exclude it.
    """
    run = max(1, _RUN_VALUES // columns)
    runs = len(numbers) // run
    stride = round(runs * GOLDEN)
    while math.gcd(stride, runs) > 1:  # so that every run is met
        stride += 1
    whole = numbers[: runs * run].reshape(runs, run).take(np.arange(runs) * stride % max(runs, 1), axis=0)
    return frozen(np.concatenate([whole.ravel(), numbers[runs * run :]]))


def _use_within_radius(cascade: FilterCascade, queries: int) -> StageUse | None:
    """The filter for a radius search: the sharpest, unless a few queries can read stored codes."""
    if not cascade.stages:
        return None
    quickest = cascade.stages[0].use_for(queries)
    if quickest.singly:
        return quickest
    return cascade.stages[-1].use_for(queries)


def _batches(queries: int, k: int, columns: int, threads: int) -> list[slice]:
    """Spans of whole panels of queries, as large as memory allows, and equally many for each thread."""
    bytes_per_query = (
        16 * columns + 24 * k + 8 * shortlist_room(k, columns)
    )  # values and codes, best rows, shortlist
    most_panels = max(1, min(LARGEST_BATCH, _BATCH_BYTES // bytes_per_query) // NARROW_LANES)
    panels = -(-queries // NARROW_LANES)
    rounds = -(-panels // (threads * most_panels))
    spans = pool.spans(panels, -(-panels // (threads * rounds)))
    return [slice(span.start * NARROW_LANES, span.stop * NARROW_LANES) for span in spans]


def _scan_unfiltered(metric: ScannedMetric, batch: QueryBatch, unseen: Array) -> Iterator[None]:
    """Show the batch these rows by the plain scan or the direct one, whichever is quicker."""
    count, columns = batch.queries.shape
    cycles = unfiltered_cycles(metric, columns, count)
    scan: DirectScan | PlainScan
    if cycles == direct_cycles(columns, count):
        scan = DirectScan(batch)
    else:
        scan = PlainScan(cast(AdditiveMetric, metric), batch.data, batch.queries, batch.found)
    for part in _parts(unseen, cycles * (_POWER_SLOWDOWN if metric.traits.takes_powers else 1), len(unseen)):
        scan.show(part)
        yield


def _parts(order: Array, row_cycles: float, first_size: int) -> Iterator[Array]:
    """Parts of `order` that grow fourfold up to a bounded size, so that a filter that fails does so early."""
    largest = max(1, int(_CYCLES_PER_CALL / row_cycles) // TILE_ROWS) * TILE_ROWS
    start = 0
    size = min(first_size, largest)
    while start < len(order):
        yield order[start : start + size]
        start += size
        size = min(4 * size, largest)

"""The blocked scan: cut the work into batches, and give each the quickest way of scanning that suits the data.

A batch of queries is shown the rows part by part, in an order that is spread over all the data. It starts on the first
stage of the filter cascade. If a stage lets through so many rows that measuring them costs more than a sharper stage
would, the next one takes over the rows that are left. After the last comes the plain scan, or the direct one.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import cast

import numpy as np

from nearline.runtime.arrays import GOLDEN, Array, frozen
from nearline.runtime.parallel import threads as pool
from nearline.search.filters.cascade import PLAIN_COLUMN_CYCLES, FilterCascade, Stage, row_cycles
from nearline.search.filters.tiles import NARROW_LANES, TILE_ROWS
from nearline.search.metrics.protocol import AdditiveMetric, MetricTraits, ScannedMetric
from nearline.search.results.nearest import NO_ROW, empty_lists, merge_tables, write_lists
from nearline.search.results.radius import Receiver
from nearline.search.scan.copies import earlier_copies, has_large_piles
from nearline.search.scan.filtered_scan import FilteredScan, shortlist_room
from nearline.search.scan.plain_scan import PlainScan
from nearline.search.scan.radius_scan import QUERIES_PER_BATCH, scan_within
from nearline.search.scan.verify import DirectScan, QueryBatch

_RUN_BYTES = 4096  # rows are taken a page at a time
_FIRST_ROWS = 768  # on which a filter is first judged
_MEASURING_CYCLES = 100  # to measure one pair, and one more for each column

# Each batch encodes every row again, which costs about as much as scoring 100 queries.
LARGEST_BATCH = 2048
_SMALLEST_BATCH = 128
_BATCH_BYTES = 1 << 25  # of working memory
# Each shard of the rows finds its own k nearest, which pays only if it has this many rows for each of them.
_SHARD_ROWS_PER_NEIGHBOUR = 256

# Work is counted in filtered pairs of coordinates. A kernel call does at most some tens of milliseconds of it.
_WORK_PER_CALL = 1 << 31
_WORK_PER_THREAD = 1 << 23  # the least that is worth a thread
_UNFILTERED_WORK = 16  # for a pair of coordinates in float64
_POWER_WORK = 512  # for raising a difference to the power p
# What a row costs besides its pairs, as so many more queries, and what a pair costs, as so many more columns.
_ROW_AS_QUERIES = 32
_FILTERED_PAIR_AS_COLUMNS = 32
_UNFILTERED_ROW_AS_QUERIES = 2
_UNFILTERED_PAIR_AS_COLUMNS = 8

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

    def rows(self) -> Array:
        """The data as it was given."""
        return self._data

    def nearest(
        self,
        metric: ScannedMetric,
        queries: Array,
        max_distance: float,
        distances: Array,
        rows: Array,
        threads: int,
    ) -> None:
        """Fill `distances` and `rows`, both (queries, k)."""
        common = metric.traits.zero_query_distance
        if common is None or (is_nonzero := queries.any(axis=1)).all():
            self._share_out(metric, queries, max_distance, distances, rows, threads)
            return
        # Every row is as far from a zero query as any other, so no filter could exclude one, and the first k win.
        distances[:] = common if common <= max_distance else math.inf
        rows[:] = np.arange(rows.shape[1]) if common <= max_distance else NO_ROW
        if is_nonzero.any():
            other_distances = distances[is_nonzero]
            other_rows = rows[is_nonzero]
            self._share_out(metric, queries[is_nonzero], max_distance, other_distances, other_rows, threads)
            distances[is_nonzero] = other_distances
            rows[is_nonzero] = other_rows

    def within(
        self,
        metric: ScannedMetric,
        queries: Array,
        radii: Array,
        threads: int,
        receive: Receiver,
        *,
        counts_only: bool,
    ) -> None:
        """Hand `receive` the rows within each radius, or only their counts."""
        stages = self._stages(metric, queries=0, threads=threads)
        sharpest = stages[-1] if stages else None

        def work(span: slice) -> Iterator[None]:
            batch = frozen(queries[span], np.float64)
            places = np.arange(span.start, span.stop)
            return scan_within(
                metric, sharpest, self._data, batch, radii[span], places, receive, counts_only=counts_only
            )

        batch_size = min(QUERIES_PER_BATCH, max(NARROW_LANES, -(-len(queries) // threads)))
        pool.run(work, pool.spans(len(queries), batch_size), threads)

    @cached_property
    def _order(self) -> Array:
        """The order in which rows are shown: in runs of one memory page, spread evenly over the data.

        If sorted data were shown as it lies, each row could beat the one before, and no filter would exclude it.
        """
        run = max(1, _RUN_BYTES // self._data[0].nbytes)
        firsts = np.argsort(np.arange(-(-len(self._data) // run)) * GOLDEN % 1) * run
        rows = (firsts.astype(np.uint32)[:, None] + np.arange(run, dtype=np.uint32)).ravel()
        return frozen(rows[rows < len(self._data)].view(np.int32))

    @cached_property
    def _earlier_copies(self) -> Array:
        return earlier_copies(self._data)

    @cached_property
    def _has_large_piles(self) -> bool:
        return has_large_piles(self._data)

    def _without_surplus(self, order: Array, k: int) -> Array:
        """The rows of `order` that are among the first k copies of their point. No filter can tell copies apart."""
        return frozen(order[self._earlier_copies[order] < k])

    def _stages(self, metric: ScannedMetric, queries: int, threads: int) -> list[Stage]:
        """The filters to try for this many more queries."""
        cascade = self._cascades.get(metric.traits)
        if cascade is None:
            cascade = self._cascades[metric.traits] = FilterCascade(metric, self._data)
        cascade.expect(queries, threads)
        return cascade.stages

    def _share_out(
        self,
        metric: ScannedMetric,
        queries: Array,
        max_distance: float,
        distances: Array,
        rows: Array,
        threads: int,
    ) -> None:
        """Give each thread batches of the queries, or if those are too few, a shard of the rows."""
        count, k = rows.shape
        columns = self._data.shape[1]
        threads = min(threads, 1 + (count + _ROW_AS_QUERIES) * self._data.size // _WORK_PER_THREAD)
        order = self._order
        if count >= _FEWEST_FOR_THINNING and self._has_large_piles:
            order = self._without_surplus(order, k)
        ways = row_cycles(metric, columns, min(count, LARGEST_BATCH))
        stages = self._stages(metric, count, threads) if ways.get("filtered") == min(ways.values()) else []

        has_few_queries = threads > 1 and count <= _SMALLEST_BATCH * threads
        if has_few_queries and k * _SHARD_ROWS_PER_NEIGHBOUR * threads < len(order):
            shards = pool.spans(len(order), -(-len(order) // threads))
            answers = [(np.empty_like(distances), np.empty_like(rows)) for _ in shards]

            def answer_shard(i: int) -> Iterator[None]:
                return self._answer(metric, stages, queries, max_distance, order[shards[i]], *answers[i])

            pool.run(answer_shard, range(len(shards)), threads)
            distances[:], rows[:] = merge_tables(answers, k)
            return

        def answer_batch(span: slice) -> Iterator[None]:
            return self._answer(
                metric, stages, queries[span], max_distance, order, distances[span], rows[span]
            )

        pool.run(answer_batch, _batches(count, k, columns, threads), threads)

    def _answer(
        self,
        metric: ScannedMetric,
        stages: list[Stage],
        queries: Array,
        max_distance: float,
        unseen: Array,
        distances: Array,
        rows: Array,
    ) -> Iterator[None]:
        """Answer one batch of queries from the rows numbered `unseen`, yielding between bounded steps."""
        count, k = rows.shape
        found = empty_lists(count, k, max_distance)
        batch = QueryBatch.of(metric, self._data, frozen(queries, np.float64), found)
        for i, stage in enumerate(stages):
            if not len(unseen):
                break
            filtered = FilteredScan(batch, stage)
            affordable = _affordable_share(metric, stage, stages[i + 1 :], queries.shape[1])
            scored_columns = stage.filter.points.shape[1]
            for part in _parts(
                unseen, max(count, NARROW_LANES) * (scored_columns + _FILTERED_PAIR_AS_COLUMNS)
            ):
                filtered.show(part)
                unseen = unseen[len(part) :]
                yield
                if filtered.measured_share() > affordable:
                    break
            filtered.finish()
        if len(unseen):
            if count >= _FEWEST_FOR_BLIND_THINNING and (stages or metric.traits.takes_powers):
                unseen = self._without_surplus(unseen, k)
            yield from _scan_unfiltered(metric, batch, unseen)
        write_lists(found, distances, rows)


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


def _affordable_share(metric: ScannedMetric, stage: Stage, sharper: list[Stage], columns: int) -> float:
    """The share of pairs that a stage may let through before it should give way.

    Measuring them may cost what the stage saves over its successor, or what it costs itself if that is more.
    """
    measuring = _MEASURING_CYCLES + columns
    if sharper:
        successor = sharper[0].cycles()
    elif metric.traits.is_additive:
        successor = columns * PLAIN_COLUMN_CYCLES
    else:
        successor = measuring / 2  # the direct scan reads the rows in order
    return max(successor - stage.cycles(), stage.cycles()) / measuring


def _scan_unfiltered(metric: ScannedMetric, batch: QueryBatch, unseen: Array) -> Iterator[None]:
    """Show the batch these rows by the plain scan or the direct one, whichever is quicker."""
    count, columns = batch.queries.shape
    ways = row_cycles(metric, columns, count)
    scan: DirectScan | PlainScan
    if ways["direct"] < ways.get("plain", math.inf):
        scan = DirectScan(batch)
    else:
        scan = PlainScan(cast(AdditiveMetric, metric), batch.data, batch.queries, batch.found)
    values = (count + _UNFILTERED_ROW_AS_QUERIES) * (columns + _UNFILTERED_PAIR_AS_COLUMNS)
    for part in _parts(unseen, values * (_POWER_WORK if metric.traits.takes_powers else _UNFILTERED_WORK)):
        scan.show(part)
        yield


def _parts(order: Array, work_per_row: int) -> Iterator[Array]:
    """Parts of `order` that grow fourfold up to a bounded size, so that a filter that fails does so early."""
    largest = max(1, _WORK_PER_CALL // work_per_row // TILE_ROWS) * TILE_ROWS
    start = 0
    size = min(_FIRST_ROWS, largest)
    while start < len(order):
        yield order[start : start + size]
        start += size
        size = min(4 * size, largest)

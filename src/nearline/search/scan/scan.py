"""The blocked scan: cut the work into batches, and give each the quickest kernel that is working."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import cast

import numpy as np

from nearline.runtime.arrays import GOLDEN, Array, frozen
from nearline.runtime.parallel import threads as pool
from nearline.search.filters.cascade import PLAIN_CYCLES, Ladder, Rung, row_cycles
from nearline.search.filters.tiles import PANEL_BYTES, TILE_ROWS
from nearline.search.metrics.reference import Cosine, Lp, Metric, Minkowski
from nearline.search.results.nearest import NO_ROW, empty_lists, merge, write_lists
from nearline.search.results.neighbourhoods import Batch
from nearline.search.scan.copies import earlier_copies, has_large_piles
from nearline.search.scan.filtered_scan import FilteredScan, shortlist_room
from nearline.search.scan.plain_scan import PlainScan
from nearline.search.scan.radius_scan import QUERIES_PER_BATCH, scan_within
from nearline.search.scan.verify import DirectScan, Problem

_RUN_BYTES = 4096
_PANEL = PANEL_BYTES // 4
# Each batch encodes every row again, which costs about as much as scoring 100 queries.
LARGEST_BATCH, _SMALLEST_BATCH = 2048, 128
_BATCH_BYTES = 1 << 25
# Pairs of coordinates in one kernel call (some tens of milliseconds), and the fewest worth a thread.
_WORK_PER_CALL = 1 << 31
_WORK_PER_THREAD = 1 << 23
_POWER_COST = 512  # of raising a difference to the power p, in the same unit
_FIRST_ROWS = 768
_FEWEST_FOR_THINNING = 16  # queries; fewer measure all copies sooner than those are found


class Scan:
    """A scan over `data`, a frozen array that it keeps as it is."""

    def __init__(self, data: Array) -> None:
        self._data = data
        self._ladders: dict[type, Ladder] = {}

    def rows(self) -> Array:
        """The data as it was given."""
        return self._data

    @cached_property
    def _order(self) -> Array:
        """Row numbers in runs of a page each, spread evenly: in sorted data, each row would beat the last."""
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
        """No filter can tell copies apart, but only the first k of each can count."""
        return frozen(order[self._earlier_copies[order] < k])

    def nearest(
        self, metric: Metric, queries: Array, within: float, distances: Array, rows: Array, threads: int
    ) -> None:
        """Fill `distances` and `rows`, both (queries, k)."""
        count, k = rows.shape
        if isinstance(metric, Cosine) and not (directed := queries.any(axis=1)).all():
            # A zero query is at distance 1 from every row, so no filter could exclude any.
            distances[:], rows[:] = (1, np.arange(k)) if within >= 1 else (np.inf, NO_ROW)
            if directed.any():
                rest = distances[directed], rows[directed]
                self.nearest(metric, queries[directed], within, *rest, threads)
                distances[directed], rows[directed] = rest
            return
        threads = min(threads, 1 + (count + 32) * self._data.size // _WORK_PER_THREAD)
        order = self._order
        if count >= _FEWEST_FOR_THINNING and self._has_large_piles:
            order = self._without_surplus(order, k)
        shards = pool.spans(len(order), -(-len(order) // threads))
        ways = row_cycles(metric, self._data.shape[1], min(count, LARGEST_BATCH))
        rungs = self._rungs(metric, count, threads) if ways.get("filtered") == min(ways.values()) else []
        if count <= _SMALLEST_BATCH * threads and len(shards) > 1 and k * 256 * threads < len(order):
            # Too few queries to share out, so share out the rows.
            answers = {shard.start: (np.empty_like(distances), np.empty_like(rows)) for shard in shards}
            pool.run(
                lambda shard: self._answer(
                    metric, rungs, queries, within, order[shard], *answers[shard.start]
                ),
                shards,
                threads,
            )
            distances[:], rows[:] = merge(list(answers.values()), k)
            return
        largest = min(
            LARGEST_BATCH,
            _BATCH_BYTES // (16 * self._data.shape[1] + 24 * k + 8 * shortlist_room(k, self._data.shape[1])),
        )
        panels = -(-count // _PANEL)
        rounds = -(-panels // (threads * max(1, largest // _PANEL)))
        batches = [
            slice(s.start * _PANEL, s.stop * _PANEL)
            for s in pool.spans(panels, -(-panels // (threads * rounds)))
        ]
        pool.run(
            lambda b: self._answer(metric, rungs, queries[b], within, order, distances[b], rows[b]),
            batches,
            threads,
        )

    def visit(
        self,
        metric: Metric,
        queries: Array,
        radii: Array,
        threads: int,
        receive: Callable[[Batch], None],
        keep: bool,
    ) -> None:
        """Hand `receive` the rows within each radius, unsorted, or only their counts."""
        rungs = self._rungs(metric, 0, threads)

        def work(span: slice) -> Iterator[None]:
            batch, places = frozen(queries[span], np.float64), np.arange(span.start, span.stop)
            return scan_within(
                metric, rungs[-1] if rungs else None, self._data, batch, radii[span], places, receive, keep
            )

        pool.run(
            work,
            pool.spans(len(queries), min(QUERIES_PER_BATCH, max(_PANEL, -(-len(queries) // threads)))),
            threads,
        )

    def _rungs(self, metric: Metric, queries: int, threads: int) -> list[Rung]:
        ladder = self._ladders.get(type(metric))
        if ladder is None:
            ladder = self._ladders[type(metric)] = Ladder(metric, self._data)
        ladder.expect(queries, threads)
        return ladder.rungs

    def _answer(
        self,
        metric: Metric,
        rungs: list[Rung],
        queries: Array,
        within: float,
        left: Array,
        distances: Array,
        rows: Array,
    ) -> Iterator[None]:
        """Climb the filters, each taking over the rows that are left when the last has stopped paying its way."""
        queries, (count, k) = frozen(queries, np.float64), rows.shape
        problem, columns = (
            Problem.of(metric, self._data, queries, empty_lists(count, k, within)),
            queries.shape[1],
        )
        measuring = 100 + columns  # cycles for one pair
        last_resort = measuring / 2 if isinstance(metric, Cosine) else columns * PLAIN_CYCLES
        for rung, following in zip(
            rungs, [*(rung.cycles() for rung in rungs[1:]), last_resort], strict=False
        ):
            if not len(left):
                break
            filtered = FilteredScan(problem, rung.filter, *rung.points_of(queries))
            for part in _parts(left, max(count, _PANEL) * (rung.filter.points.shape[1] + 32)):
                filtered.show(part)
                left = left[len(part) :]
                yield
                if filtered.measured_share() * measuring > max(following - rung.cycles(), rung.cycles()):
                    break
            filtered.finish()
        if len(left) and count >= 8 * _FEWEST_FOR_THINNING and (rungs or isinstance(metric, Minkowski)):
            left = self._without_surplus(left, k)
        if len(left):
            ways = row_cycles(metric, columns, count)
            is_direct = ways["direct"] < ways.get("plain", math.inf)
            plain = (
                DirectScan(problem)
                if is_direct
                else PlainScan(cast(Lp, metric), self._data, queries, problem.found)
            )
            for part in _parts(
                left, (count + 2) * (columns + 8) * (_POWER_COST if isinstance(metric, Minkowski) else 16)
            ):
                plain.show(part)
                yield
        write_lists(problem.found, distances, rows)


def _parts(order: Array, work_per_row: int) -> Iterator[Array]:
    """Parts that grow fourfold up to a bounded size, so that a filter that fails does so early."""
    largest = max(1, _WORK_PER_CALL // work_per_row // TILE_ROWS) * TILE_ROWS
    start, size = 0, min(_FIRST_ROWS, largest)
    while start < len(order):
        yield order[start : start + size]
        start, size = start + size, min(4 * size, largest)

"""The blocked scan: cut the work into batches, and give each the quickest kernel that is working."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from nearline.runtime import threads as pool
from nearline.runtime.arrays import Array, frozen
from nearline.search.bounds import Frame, frame_for
from nearline.search.copies import earlier_copies
from nearline.search.filtered_scan import FilteredScan
from nearline.search.metrics import Cosine, Metric, Minkowski
from nearline.search.nearest import NO_ROW, empty_lists, merge, write_lists
from nearline.search.neighbourhoods import Batch
from nearline.search.plain_scan import PlainScan
from nearline.search.radius_scan import QUERIES_PER_BATCH, scan_within

_GOLDEN = (math.sqrt(5) - 1) / 2
_RUN_BYTES = 4096
_PANEL = 16
# Each batch converts every row again, which costs about as much as scoring 20 queries.
_LARGEST_BATCH = 2048
_BATCH_BYTES = 1 << 24
# Pairs of coordinates in one kernel call (some tens of milliseconds), and the fewest worth a thread.
_WORK_PER_CALL = 1 << 30
_WORK_PER_THREAD = 1 << 22
_POWER_COST = 512  # of raising a difference to the power p, in the same unit
_FIRST_ROWS = 768


class Scan:
    """A scan over `data`, a frozen array that it keeps as it is."""

    def __init__(self, data: Array) -> None:
        self._data = data
        self._frames: dict[type, Frame | None] = {}

    def rows(self) -> Array:
        """The data as it was given."""
        return self._data

    @cached_property
    def _order(self) -> Array:
        """Row numbers in runs of a page each, spread evenly: in sorted data, each row would beat the last."""
        run = max(1, _RUN_BYTES // self._data[0].nbytes)
        firsts = np.argsort(np.arange(-(-len(self._data) // run)) * _GOLDEN % 1) * run
        rows = (firsts.astype(np.uint32)[:, None] + np.arange(run, dtype=np.uint32)).ravel()
        return frozen(rows[rows < len(self._data)].view(np.int32))

    @cached_property
    def _earlier_copies(self) -> Array:
        return earlier_copies(self._data)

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
        threads = min(threads, 1 + max(count, _PANEL) * self._data.size // _WORK_PER_THREAD)
        shards = pool.spans(len(self._data), -(-len(self._data) // threads))
        if count <= _PANEL * threads and len(shards) > 1 and k * 64 * threads < len(self._data):
            # Too few queries to share out, so share out the rows.
            answers = {shard.start: (np.empty_like(distances), np.empty_like(rows)) for shard in shards}
            pool.run(
                lambda shard: self._answer(metric, queries, within, shard, *answers[shard.start]),
                shards,
                threads,
            )
            distances[:], rows[:] = merge(list(answers.values()), k)
            return
        largest = min(_LARGEST_BATCH, _BATCH_BYTES // (16 * self._data.shape[1] + 48 * k))
        panels = -(-count // _PANEL)
        rounds = -(-panels // (threads * max(1, largest // _PANEL)))
        batches = [
            slice(s.start * _PANEL, s.stop * _PANEL)
            for s in pool.spans(panels, -(-panels // (threads * rounds)))
        ]
        pool.run(
            lambda b: self._answer(metric, queries[b], within, slice(None), distances[b], rows[b]),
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
        frame = self._frame(metric)

        def work(span: slice) -> Iterator[None]:
            batch, places = frozen(queries[span], np.float64), np.arange(span.start, span.stop)
            return scan_within(metric, frame, self._data, batch, radii[span], places, receive, keep)

        pool.run(
            work,
            pool.spans(len(queries), min(QUERIES_PER_BATCH, max(_PANEL, -(-len(queries) // threads)))),
            threads,
        )

    def _frame(self, metric: Metric) -> Frame | None:
        if type(metric) not in self._frames:
            self._frames[type(metric)] = frame_for(metric, self._data)
        return self._frames[type(metric)]

    def _answer(
        self, metric: Metric, queries: Array, within: float, shard: slice, distances: Array, rows: Array
    ) -> Iterator[None]:
        """Filter. If that does not prune, drop surplus copies and filter again. If not even then, scan plainly."""
        queries, order, k = frozen(queries, np.float64), self._order[shard], rows.shape[1]
        frame, thinned = self._frame(metric), False
        while frame is not None:
            found = empty_lists(len(queries), k, within)
            filtered = FilteredScan(metric, frame, self._data, queries, found)
            for part in self._parts(metric, order, len(queries)):
                filtered.show(part)
                yield
                if not filtered.is_pruning() and not (thinned and isinstance(metric, Cosine)):
                    break
            else:
                filtered.finish()
                write_lists(found, distances, rows)
                return
            if thinned:
                break
            order, thinned = self._without_surplus(order, k), True
        assert not isinstance(metric, Cosine)
        order = order if thinned else self._without_surplus(order, k)
        found = empty_lists(len(queries), k, within)
        plain = PlainScan(metric, self._data, queries, found)
        for part in self._parts(metric, order, len(queries)):
            plain.show(part)
            yield
        write_lists(found, distances, rows)

    def _without_surplus(self, order: Array, k: int) -> Array:
        return frozen(order[self._earlier_copies[order] < k])

    def _parts(self, metric: Metric, order: Array, queries: int) -> Iterator[Array]:
        """Parts that grow fourfold up to a bounded size, so that a filter that fails does so early."""
        work = (
            max(queries, _PANEL)
            * (self._data.shape[1] + 8)
            * (_POWER_COST if isinstance(metric, Minkowski) else 1)
        )
        largest = max(6, _WORK_PER_CALL // work // 6 * 6)
        start, size = 0, min(_FIRST_ROWS, largest)
        while start < len(order):
            yield order[start : start + size]
            start, size = start + size, min(4 * size, largest)

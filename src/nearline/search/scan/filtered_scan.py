"""The filtered scan: score every pair by a quick rule, and measure only the rows that its limit cannot exclude."""

import threading
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import KeyedCalls, kernel
from nearline.search.filters.cascade import StageUse
from nearline.search.filters.filters import Filter, Scorer, ScoringRoom, scorer_of
from nearline.search.filters.tiles import TILE_ROWS
from nearline.search.metrics.protocol import GROUP
from nearline.search.results.nearest import worst_distances
from nearline.search.scan.shortlists import Shortlists, add_tile, excess_share, settle
from nearline.search.scan.verify import QueryBatch

_MOST_KEPT_BYTES = 1 << 20

# The more it costs to measure a row, the longer it pays to wait before settling. A list waits for 3k new rows, and for
# k more with every 48 columns, up to 8k. It has a spare place for each column, up to 768.
_LEAST_WAIT = 3
_MOST_WAIT = 8
_COLUMNS_PER_WAIT = 48
_MOST_EXTRA_ROOM = 768


def shortlist_room(k: int, columns: int) -> int:
    """The most rows that a shortlist holds."""
    return _fresh_rows(k, columns) + k + 2 * GROUP + min(columns, _MOST_EXTRA_ROOM)


def _fresh_rows(k: int, columns: int) -> int:
    """How many rows join a list before it is settled again."""
    return min(_LEAST_WAIT + columns // _COLUMNS_PER_WAIT, _MOST_WAIT) * k + 2 * GROUP


class _Workspace(NamedTuple):
    shape: Hashable  # all that its arrays depend on
    room: ScoringRoom
    lists: Shortlists


class _SpareWorkspace(threading.local):
    """The workspace of a thread's last scan, if that was small. Making one would be much of such a scan's time."""

    kept: _Workspace | None = None

    def take(self, use: StageUse, count: int, k: int, columns: int) -> _Workspace:
        """A workspace with empty shortlists, for this many queries of this many columns."""
        rule = use.stage.filter.rule
        shape = rule.code_format, use.stage.columns, use.singly, count, k, columns
        kept = self.kept
        self.kept = None
        if kept is not None and kept.shape == shape:
            kept.lists.due[:] = kept.lists.fresh
            return kept
        room = ScoringRoom.of_shape(rule, count, use.stage.columns, singly=use.singly)
        return _Workspace(
            shape, room, Shortlists.of_shape(count, shortlist_room(k, columns), _fresh_rows(k, columns))
        )

    def put_back(self, workspace: _Workspace) -> None:
        _, room, lists = workspace
        if 2 * lists.scores.nbytes + room.queries.codes.nbytes + room.block.codes.nbytes <= _MOST_KEPT_BYTES:
            self.kept = workspace


_spare_workspace = _SpareWorkspace()


class FilteredScan:
    """The filtered scan of one batch of queries, which is to be shown the rows part by part, and then finished."""

    def __init__(self, batch: QueryBatch, use: StageUse) -> None:
        count, columns = batch.queries.shape
        self._batch = batch
        self._filter = use.stage.filter
        self._key = self._filter.key, use.singly
        self._workspace = _spare_workspace.take(use, count, batch.found.k, columns)
        _, self._room, self._lists = self._workspace
        points = use.stage.place(batch.queries)
        self._scorer = scorer_of(
            self._filter, points, worst_distances(batch.found), self._room, singly=use.singly
        )
        self._shown = 0
        self._verified = 0

    def show(self, rows: Array) -> None:
        """Take these row numbers into account."""
        self._verified += _keyed_sweep(
            self._key, self._batch, self._filter, self._scorer, self._room, self._lists, rows
        )
        self._shown += len(rows)

    def measured_share(self) -> float:
        """The share of pairs measured so far, beyond those that even a perfect filter would let through."""
        return excess_share(self._verified / len(self._batch.queries), self._shown, self._batch.found.k)

    def finish(self) -> None:
        """Settle what is left on the shortlists."""
        _keyed_settle_all(self._filter.key, self._batch, self._filter, self._room, self._lists)
        _spare_workspace.put_back(self._workspace)


@kernel
def _sweep(
    batch: QueryBatch, filter: Filter, scorer: Scorer, room: ScoringRoom, lists: Shortlists, numbers: Array
) -> int:
    """Score these rows against every query, and shortlist those that pass. Return how many pairs were measured."""
    verified = 0
    lanes = room.tile.shape[1]
    for first in range(0, len(numbers), len(room.block.errors)):
        rows = numbers[first : first + len(room.block.errors)]
        scorer.fill_block(filter, numbers[first:], room.block, room.values)
        for panel in range(scorer.panel_count()):
            top = 0
            while top < len(rows):
                top, hits = scorer.next_hit(filter.rule, room, panel, top, len(rows))
                if hits:
                    verified += add_tile(batch, filter, room, lists, panel * lanes, hits, rows[top:])
                top += TILE_ROWS
    return verified


@kernel
def _settle_all(batch: QueryBatch, filter: Filter, room: ScoringRoom, lists: Shortlists) -> None:
    for query in range(len(batch.queries)):
        settle(batch, filter, room, lists, query, np.int64(0))


_keyed_sweep = KeyedCalls(_sweep)
_keyed_settle_all = KeyedCalls(_settle_all)

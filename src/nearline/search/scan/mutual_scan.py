"""The filtered scan of the rows among themselves, which scores each pair once and lets the score serve both its rows.

The rows are cut into *teams*, each encoded as a batch of queries, and every two teams *meet* once. A meeting takes one
team's codes as they are for its block of rows. The totals of a pair of codes do not depend on which is the query. So
`scores_of`, with the factors of rows and queries exchanged, gives just the score that the other team would have worked
out for itself, and the rule's promise holds for it unchanged. This needs rows and queries to be placed alike, which
they are under any norm.

The meetings go in rounds, as in a tournament, so that no team is in two threads at once.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import inline, kernel, methods
from nearline.runtime.parallel import machine
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import (
    as_double,
    bits,
    first_bit,
    kernel_view,
    load,
    load_column,
    lowest_of_rows,
    store,
    without_first_bit,
)
from nearline.search.filters.cascade import Stage
from nearline.search.filters.codes import EncodedVectors, FilterRule
from nearline.search.filters.filters import Filter, PanelScorer, ScoringRoom, end_block, scorer_of
from nearline.search.filters.frames import LANES
from nearline.search.filters.tiles import NARROW_LANES, TILE_ROWS
from nearline.search.metrics.protocol import GROUP, GroupSums
from nearline.search.results.nearest import TopK, empty_lists, worst_distances, write_lists
from nearline.search.results.requests import NearestRequest
from nearline.search.scan.shortlists import Shortlists, add_row, add_tile, excess_share, settle, settle_if_due
from nearline.search.scan.verify import verify

# With fewer columns or rows than these, scoring is too small a part of the work for half of it to matter.
_FEWEST_COLUMNS = 64
_FEWEST_ROWS_PER_NEIGHBOUR = 256
_TEAM_BYTES = 1 << 19  # of codes, which stay in the level-2 cache
_LARGEST_TEAM = 2048
_WAIT = 5  # a list is settled after so many times k new rows. All lists are held at once, so they are short
_MOST_MEMORY_SHARE = 1 / 8


@methods
class _TeamRows(NamedTuple):
    """A `QueryBatch` whose queries are rows of the data. Each is made float64 only while it is measured."""

    group_sums: GroupSums
    data: Array
    numbers: Array
    found: TopK
    starts: Array
    stored_sums: Array
    converted: Array  # scratch

    def verify_for(self, query: int, rows: Array, found: TopK) -> None:
        row = self.data[self.numbers[query]]
        for j in range(len(row)):
            self.converted[j] = as_double(row[j])
        verify(self, self.converted, rows, found)


class _Team(NamedTuple):
    batch: _TeamRows
    scorer: PanelScorer
    room: ScoringRoom
    lists: Shortlists
    mirrored: Array  # scratch: a tile's scores, as the other team sees them


def is_mutual(request: NearestRequest, data: Array, stage: Stage) -> bool:
    """Whether the queries are the rows themselves, and a mutual scan would pay and has the memory."""
    count = len(data)
    queries = request.queries
    if (
        queries.shape != data.shape
        or request.metric.traits.is_inner_product
        or not request.selection.admission.is_open
    ):
        return False
    if stage.columns < _FEWEST_COLUMNS or count < _FEWEST_ROWS_PER_NEIGHBOUR * max(request.k, GROUP):
        return False
    needed = count * (3 * _code_bytes(stage) + 8 * _list_room(request.k) + 24 * request.k)
    if needed > _MOST_MEMORY_SHARE * machine.memory_bytes():
        return False
    return all(np.array_equal(queries[span], data[span]) for span in pool.spans(count, NARROW_LANES * LANES))


def answer_mutually(
    request: NearestRequest, data: Array, stage: Stage, affordable: float, distances: Array, rows: Array
) -> bool:
    """Fill `distances` and `rows`. Give up and return False if over the `affordable` share of pairs is measured."""
    count = len(data)
    threads = request.threads
    largest = min(_LARGEST_TEAM, max(NARROW_LANES, _TEAM_BYTES // _code_bytes(stage)))
    panels = -(-count // NARROW_LANES)
    size = min(2 * threads * -(-count // (2 * threads * largest)), panels // 2 * 2)
    edges = [min(count, team * panels // size * NARROW_LANES) for team in range(size + 1)]
    teams: dict[int, _Team] = {}
    measured = np.zeros(size, np.int64)

    def form(team: int) -> None:
        teams[team] = _team_of(request, data, stage, slice(edges[team], edges[team + 1]))

    def meet(pair: tuple[int, int]) -> None:
        ours, theirs = pair
        measured[ours] += _meet(stage.filter, teams[ours], teams[theirs], ours != theirs)

    def finish(team: int) -> None:
        span = slice(edges[team], edges[team + 1])
        _settle_team(stage.filter, teams[team])
        write_lists(teams.pop(team).batch.found, distances[span], rows[span])

    pool.run(form, range(size), threads)
    for played, meetings in enumerate(_rounds(size), 1):
        pool.run(meet, meetings, threads)
        if excess_share(int(measured.sum()) / count, played * count // size, request.k) > affordable:
            return False
    pool.run(finish, range(size), threads)
    return True


def _rounds(teams: int) -> Iterator[list[tuple[int, int]]]:
    """Each of an even number of teams meets itself, and then every other, by the circle method."""
    yield [(team, team) for team in range(teams)]
    circle = teams - 1
    for turn in range(circle):
        yield [(turn, circle), *(((turn + i) % circle, (turn - i) % circle) for i in range(1, teams // 2))]


def _code_bytes(stage: Stage) -> int:
    return stage.columns * np.dtype(stage.filter.rule.code_format.code_type).itemsize


def _list_room(k: int) -> int:
    return (_WAIT + 2) * k + 4 * GROUP


def _team_of(request: NearestRequest, data: Array, stage: Stage, span: slice) -> _Team:
    count = span.stop - span.start
    found = empty_lists(count, request.k, request.max_distance)
    batch = _TeamRows(
        group_sums=request.metric.group_sums,
        data=kernel_view(data),
        numbers=frozen(np.arange(span.start, span.stop, dtype=np.int32)),
        found=found,
        starts=np.empty(2 * GROUP, np.int64),
        stored_sums=np.empty(3 * GROUP),
        converted=np.empty(data.shape[1]),
    )
    room = ScoringRoom.of_shape(stage.filter.rule, count, stage.columns, singly=False)
    points = stage.place(frozen(data[span], np.float64))
    scorer = scorer_of(stage.filter, points, worst_distances(found), room, singly=False)
    assert isinstance(scorer, PanelScorer)
    lists = Shortlists.of_shape(count, _list_room(request.k), _WAIT * request.k + 2 * GROUP)
    return _Team(batch, scorer, room, lists, np.empty_like(room.tile))


@kernel
def _meet(filter: Filter, ours: _Team, theirs: _Team, serves_both: bool) -> int:
    """Score their rows against our queries, and shortlist those that pass. Return how many pairs were measured."""
    measured = 0
    room = ours.room
    lanes = room.tile.shape[1]
    for first in range(0, len(theirs.batch.numbers), len(room.block.errors)):
        rows = theirs.batch.numbers[first : first + len(room.block.errors)]
        _copy_as_rows(filter.rule, theirs.room.queries, first, len(rows), room.block)
        for panel in range(len(ours.scorer.panels)):
            queries = ours.batch.numbers[panel * lanes : (panel + 1) * lanes]
            in_use = ~(-2 << (len(queries) - 1)) if serves_both else 0  # a bit for each, of up to 64
            for top in range(0, len(rows), TILE_ROWS):
                hits, mirrored_hits = _score_both_ways(
                    filter.rule, ours, theirs.room.limits[first:], panel, top
                )
                if hits:
                    measured += add_tile(
                        ours.batch, filter, room, ours.lists, panel * lanes, hits, rows[top:]
                    )
                mirrored_hits &= in_use
                while mirrored_hits:
                    lane = first_bit(mirrored_hits)
                    mirrored_hits = without_first_bit(mirrored_hits)
                    passing = 0
                    for i in range(TILE_ROWS):
                        passing |= (ours.mirrored[i, lane] <= theirs.room.limits[first + top + i]) << i
                    while passing:
                        i = first_bit(passing)
                        passing = without_first_bit(passing)
                        add_row(theirs.lists, first + top + i, queries[lane], ours.mirrored[i, lane])
                        measured += settle_if_due(
                            theirs.batch, filter, theirs.room, theirs.lists, first + top + i
                        )
    return measured


@inline
def _score_both_ways(
    rule: FilterRule, ours: _Team, their_limits: Array, panel: int, top: int
) -> tuple[int, int]:
    """Score one tile. Return a bit for each query that one of the rows passes for, and for each that passes for one."""
    block = ours.room.block
    queries = ours.room.queries
    query = panel * ours.scorer.panels.shape[2]
    totals = rule.tile_totals(block, top, queries, ours.scorer.panels, panel)
    of_rows = load_column(block.steps, top, 1, TILE_ROWS), load_column(block.offsets, top, 1, TILE_ROWS)
    of_queries = load(queries.steps, query, totals), load(queries.offsets, query, totals)
    scores = rule.scores_of(totals, of_rows, of_queries)
    hits = bits(lowest_of_rows(scores) <= load(ours.room.limits, query, scores))
    if hits:
        store(ours.room.tile, 0, scores)
    mirrored = rule.scores_of(totals, of_queries, of_rows)
    # A difference is at most 0 just where the score is within the limit, since no score is +inf, and a limit is −inf
    # only where no row is wanted. Past the last of their rows the limits are NaN.
    mirrored_hits = bits(lowest_of_rows(mirrored - load_column(their_limits, top, 1, TILE_ROWS)) <= 0.0)
    if mirrored_hits:
        store(ours.mirrored, 0, mirrored)
    return hits, mirrored_hits


@inline
def _copy_as_rows(
    rule: FilterRule, queries: EncodedVectors, first: int, count: int, block: EncodedVectors
) -> None:
    width = block.codes.shape[1]
    for j in range(0, count * width, LANES):
        store(block.codes, j, load(queries.codes, first * width + j, LANES) + rule.shift)
    for i in range(count):
        block.steps[i] = queries.steps[first + i]
        block.offsets[i] = queries.offsets[first + i]
    end_block(block, count)


@kernel
def _settle_team(filter: Filter, team: _Team) -> None:
    for query in range(len(team.batch.numbers)):
        settle(team.batch, filter, team.room, team.lists, query, np.int64(0))

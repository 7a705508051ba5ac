"""One version of an index with ids: its segments, the updates that make the next version, and its searches.

New rows go into the last segment while it has room. That is small, and is scanned. When it is full it is merged with
those before it that are not several times as large, so a row is rebuilt O(log n) times. A segment that has lost a
quarter of its rows is rebuilt without them.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nearline.runtime.alerts import silenced, warn
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.errors import DataError, LimitError
from nearline.search.engines.planner import Planner
from nearline.search.engines.protocol import Algorithm
from nearline.search.engines.storage import PackedBits, are_bits, in_stored_form
from nearline.search.indexes.growing import PART_RATIO
from nearline.search.indexes.searcher import check_size_ahead, gathered, rehearse_gathering
from nearline.search.indexes.validation import (
    check_columns,
    checked_radii,
    checked_rows,
    warn_of_infinity,
)
from nearline.search.keyed.merging import SegmentAnswer, merged_nearest, merged_within, no_ids
from nearline.search.keyed.segment import NO_NARROWING, KeyedRows, Narrowing, Segment
from nearline.search.metrics.protocol import Metric
from nearline.search.results.nearest import NO_ROW
from nearline.search.results.neighbourhoods import Neighbourhoods
from nearline.search.results.requests import NearestRequest, RadiusRequest
from nearline.search.results.selection import ANY_GROUP, NEVER, NONE_BARRED

# The last segment has room for about as many values as are scanned in the time of one call, or for this many rows.
_ROOM_VALUES = 2048
_LEAST_ROOM = 64
# A segment of up to this many times that room is rebuilt in less time than one more segment would cost the searches.
_ALWAYS_MERGED = 32
_MOST_REMOVED_SHARE = 0.25
_REHEARSAL_ROWS = 4096  # enough for a scan to store codes and to project

# For each segment, the numbers of some of its rows.
Located = Sequence[Array]


class RowFilter(NamedTuple):
    """Which rows a search may return. Groups are int32 codes: one for all queries, or one for each."""

    listed: Located | None = None
    groups: Array | None = None
    barred: Array | None = None

    def narrowings(self, queries: int) -> Iterator[tuple[Array | None, Narrowing]]:
        """The numbers of some queries, or None for all, with what they ask of the groups."""
        barred = NONE_BARRED if self.barred is None else frozen(self.barred)
        if self.groups is None and self.barred is None:
            yield None, NO_NARROWING
            return
        if self.groups is None or len(self.groups) == 1:
            yield None, Narrowing(ANY_GROUP if self.groups is None else self.groups.item(), barred)
            return
        order = np.argsort(self.groups, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(self.groups[order])) + 1) if queries else ():
            own = barred if len(barred) == 1 else frozen(barred[places])
            yield places, Narrowing(self.groups.item(places[0]), own)


class IndexLayout(NamedTuple):
    """What all versions of an index have in common."""

    metric: Metric
    algorithm: Algorithm
    columns: int
    id_type: np.dtype


class KeyedIndex:
    """Exact search over rows with ids. Any number of threads may search it, while one makes the next version."""

    __slots__ = ("_rehearsed", "_segments", "_stamped", "_version", "layout", "size")

    def __init__(
        self,
        layout: IndexLayout,
        segments: Sequence[Segment] = (),
        version: int = 0,
        rehearsed: frozenset[np.dtype] | None = None,
    ) -> None:
        self.layout = layout
        self.size = sum([segment.size for segment in segments])
        self._segments = segments
        self._version = version
        self._rehearsed = rehearsed  # the types of rows whose kernels are compiled. None until it is prepared
        self._stamped: Sequence[tuple[Segment, Array]] = ()  # by the last update that began from this version

    # Reading

    def locate(self, ids: Array) -> tuple[Located, Array]:
        """The rows that have these ids, and a mask of the ids that were found."""
        if not self._segments:
            return [], np.zeros(len(ids), np.bool_)
        first, *others = self._segments
        numbers, is_found = first.find(ids, self._version)
        located = [numbers]
        for segment in others:
            numbers, is_here = segment.find(ids, self._version)
            located.append(numbers)
            is_found |= is_here
        return located, is_found

    def vector(self, located: Located) -> Array:
        """A copy of the one row that has been located."""
        [row] = [
            s.planner.some_rows(own)[0] for s, own in zip(self._segments, located, strict=True) if len(own)
        ]
        return row.copy()

    def keys(self) -> tuple[Array, Array]:
        """The ids of all rows in increasing order, and their groups."""
        parts = [KeyedRows(np.empty(0), no_ids((0,), self.layout.id_type), np.empty(0, np.int32))]
        for segment in self._segments:
            is_live = segment.removed_at[: len(segment.ids)] > self._version
            parts.append(KeyedRows(np.empty(segment.size), segment.ids[is_live], segment.groups[is_live]))
        return KeyedRows.joined(parts)[1:]

    def saved_rows(self) -> KeyedRows | None:
        """All rows in the order of their ids, as `PackedBits` if they are stored so. None if there are none."""
        if not self._segments:
            return None
        first, *others = self._segments
        if not others and not first.removed:
            return KeyedRows(first.planner.saved_rows(), first.ids, first.groups)
        rows = KeyedRows.joined([segment.live_rows(self._version) for segment in self._segments])
        return (
            rows._replace(vectors=PackedBits.of(rows.vectors))
            if self.layout.metric.traits.bit_divisor
            else rows
        )

    # Updating

    @classmethod
    def restored(cls, layout: IndexLayout, rows: KeyedRows, threads: int) -> "KeyedIndex":
        """The index of what `saved_rows` gave, which nobody will change."""
        empty = cls(layout)
        vectors = empty._checked(rows.vectors, "rows", copy=False, threads=threads)
        return cls(layout, [empty._sealed(rows._replace(vectors=vectors), threads)])

    def updated(self, removed: Located | None, added: KeyedRows | None, threads: int) -> "KeyedIndex":
        """The next version, without some rows and with others, whose ids are distinct and will not be in use.

        Only one thread at a time may call this, and only on the newest version that is in use.
        """
        if added is not None:
            added = self._in_stored_type(added, threads)
        for segment, numbers in self._stamped:  # that update was never put to use
            segment.stamps[numbers] = NEVER
        self._stamped = ()
        segments = list(self._segments) if removed is None else self._without(removed, threads)
        if added is not None:
            self._add(segments, added, threads)
        index = KeyedIndex(self.layout, segments, self._version + 1, self._rehearsed)
        if index.size >= NO_ROW:
            raise LimitError(f"an index holds at most {NO_ROW - 1:,} vectors")
        return index

    def regrouped(self, codes: Array) -> "KeyedIndex":
        """The same version, in which the group with code c has `codes[c]`."""
        segments = [segment.regrouped(codes) for segment in self._segments]
        index = KeyedIndex(self.layout, segments, self._version, self._rehearsed)
        index._stamped = self._stamped
        return index

    def prepare(self, threads: int) -> None:
        """Build and compile all that any search can need. Every later version is then prepared as it is made."""
        self._rehearsed = self._rehearsed or frozenset()
        for segment in self._segments:
            self._prepare_segment(segment, threads)

    def _checked(self, values: Array, name: str, *, copy: bool, threads: int) -> Array:
        traits = self.layout.metric.traits
        check_columns(values, self.layout.columns, name)
        stored = checked_rows(values, traits, name, copy=copy, threads=threads)
        if traits.bit_divisor and not are_bits(stored):
            raise DataError(
                f"{name} must hold booleans, or only 0 and 1, under this metric. "
                "Unpack bytes of eight bits with numpy.unpackbits(…, axis=-1)"
            )
        return stored

    def _in_stored_type(self, rows: KeyedRows, threads: int) -> KeyedRows:
        """Checked rows in the order of their ids. They take the type of those before them, if that rounds none."""
        will_be_copied = len(rows.ids) <= self._room()
        vectors = self._checked(rows.vectors, "vectors", copy=not will_be_copied, threads=threads)
        if self._segments and (usual := self._segments[-1].dtype) != vectors.dtype:
            with np.errstate(all="ignore"):
                converted = frozen(vectors, usual)
            vectors = converted if np.array_equal(converted, vectors) else vectors
        return KeyedRows.joined([KeyedRows(vectors, rows.ids, rows.groups)])

    def _room(self) -> int:
        return max(_LEAST_ROOM, _ROOM_VALUES // self.layout.columns)

    def _without(self, removed: Located, threads: int) -> list[Segment]:
        self._stamped = list(zip(self._segments, removed, strict=True))
        segments = []
        for segment, numbers in self._stamped:
            segment.stamps[numbers] = self._version + 1
            segment = segment._replace(removed=segment.removed + len(numbers))
            if segment.removed <= _MOST_REMOVED_SHARE * len(segment.ids):
                segments.append(segment)
            elif segment.size:
                segments.append(self._rebuilt([segment], None, threads, is_open=segment.room is not None))
        return segments

    def _add(self, segments: list[Segment], rows: KeyedRows, threads: int) -> None:
        if segments and segments[-1].has_room_for(rows):
            segments[-1] = segments[-1].grown(rows)
            return
        merging = [segments.pop()] if segments and segments[-1].room is not None else []
        size = len(rows.ids) + sum(segment.size for segment in merging)
        is_open = size <= self._room()
        while (
            segments
            and not is_open
            and segments[-1].size < max(_ALWAYS_MERGED * self._room(), PART_RATIO * size)
        ):
            size += segments[-1].size
            merging.insert(0, segments.pop())
        segments.append(self._rebuilt(merging, rows, threads, is_open=is_open))

    def _rebuilt(
        self, segments: list[Segment], more: KeyedRows | None, threads: int, *, is_open: bool
    ) -> Segment:
        """One segment with the rows that the next version has of these, and `more`. An open one has room to grow."""
        parts = [segment.live_rows(self._version + 1) for segment in segments]
        rows = KeyedRows.joined(parts if more is None else [*parts, more])
        rows = rows._replace(vectors=in_stored_form(rows.vectors, self.layout.metric.traits))
        segment = self._opened(rows) if is_open else self._sealed(rows, threads)
        if self._rehearsed is not None:
            self._prepare_segment(segment, threads)
        return segment

    def _sealed(self, rows: KeyedRows, threads: int) -> Segment:
        planner = Planner(rows.vectors, self.layout.metric, self.layout.algorithm, threads)
        return Segment.of(planner, rows.ids, rows.groups, rows.vectors.dtype)

    def _opened(self, rows: KeyedRows) -> Segment:
        room = KeyedRows(*(np.empty((self._room(), *field.shape[1:]), field.dtype) for field in rows))
        count = len(rows.ids)
        for target, field in zip(room, rows, strict=True):
            target[:count] = field
        planner = Planner(frozen(room.vectors[:count]), self.layout.metric, "scan", threads=1)
        return Segment.of(planner, room.ids[:count], room.groups[:count], rows.vectors.dtype, room)

    def _prepare_segment(self, segment: Segment, threads: int) -> None:
        self.rehearse(segment.dtype)
        if segment.room is None:
            segment.planner.prepare(self.layout.metric, threads)
            segment.group_rows.of(ANY_GROUP)

    def rehearse(self, dtype: np.dtype) -> None:
        """Compile, on made-up rows of this type, what the segments to come and copies of selected rows can need."""
        if dtype in (self._rehearsed or ()):
            return
        metric, algorithm, columns, _ = self.layout
        random = np.random.default_rng(0)
        scattered = random.integers(0, 2, (_REHEARSAL_ROWS, columns), np.uint8)
        flat = scattered[random.integers(0, 4, _REHEARSAL_ROWS)]  # so that it has a projection
        nothing = np.zeros(0, np.int64)
        trials: list[tuple[Array, Algorithm]] = [(scattered, "scan"), (flat, "scan")]
        if algorithm != "scan":
            trials.append((flat, "tree"))
        with silenced():
            for rows, method in trials:
                stored = in_stored_form(rows.astype(dtype), metric.traits)
                planner = Planner(stored, metric, method, threads=1)
                planner.prepare(metric, threads=1)
            segment = Segment.of(planner, np.arange(len(rows)), np.zeros(len(rows), np.int32), dtype)
            selection = segment.selection(0, np.zeros(1, np.int64), NO_NARROWING)
            assert selection is not None
            selection.admitted(nothing, nothing)
        rehearse_gathering()
        self._rehearsed = (self._rehearsed or frozenset()) | {dtype}

    # Searching

    def nearest(
        self, queries: Array, k: int, max_distance: float, only: RowFilter | None, threads: int
    ) -> tuple[Array, Array]:
        """The distances and ids of each query's k nearest rows, both (queries, k), ordered by (distance, id)."""
        queries = self._checked(queries, "queries", copy=False, threads=1)
        Neighbourhoods.check_size(len(queries) * k)
        if only is None:
            return self._nearest(queries, k, max_distance, None, NO_NARROWING, threads)
        parts = list(only.narrowings(len(queries)))
        if len(parts) == 1:
            return self._nearest(queries, k, max_distance, only.listed, parts[0][1], threads)
        distances = np.empty((len(queries), k))
        ids = no_ids(distances.shape, self.layout.id_type)
        for places, narrowing in parts:
            own = frozen(queries[places])
            distances[places], ids[places] = self._nearest(
                own, k, max_distance, only.listed, narrowing, threads
            )
        return distances, ids

    def _nearest(
        self,
        queries: Array,
        k: int,
        max_distance: float,
        listed: Located | None,
        narrowing: Narrowing,
        threads: int,
    ) -> tuple[Array, Array]:
        metric = self.layout.metric
        is_single = len(queries) == 1
        answers = []
        for i, segment in enumerate(self._segments):
            selection = segment.selection(self._version, None if listed is None else listed[i], narrowing)
            if selection is None:
                continue
            count = len(segment.ids)
            most = min(k, count if selection.numbers is None else len(selection.numbers))
            request = NearestRequest(queries, metric, threads, most, max_distance, selection)
            distances, rows = segment.planner.nearest(request)
            if is_single and rows.item(0) == count:
                continue
            is_full = (rows.item(-1) if is_single else rows[:, -1].max(initial=0)) < count
            answers.append(
                SegmentAnswer(
                    distances, segment.ids.take(rows, mode="clip"), None if is_full else rows == count
                )
            )
            if is_single and is_full and most == k:  # the smaller segments then seldom have a row to add
                max_distance = distances.item(-1)
        distances, ids, is_empty = merged_nearest(answers, (len(queries), k), self.layout.id_type)
        found = distances if is_empty is None else np.where(is_empty, 0, distances).max(axis=1, keepdims=True)
        if metric.traits.find_undefined and found.max(initial=0) == math.inf:
            warn("some distances are undefined, as a vector is constant; they count as infinite")
        elif metric.traits.is_measured:
            warn_of_infinity(found)
        return distances, ids

    def within(
        self, queries: Array, radii: ArrayLike, only: RowFilter | None, threads: int
    ) -> Neighbourhoods:
        """The rows at a distance of up to one radius, or each query's own, as ids in the order of (distance, id)."""
        metric = self.layout.metric
        queries = self._checked(queries, "queries", copy=False, threads=1)
        count = len(queries)
        whole = RadiusRequest(queries, metric, threads, checked_radii(radii, count, metric.traits))
        only = only or RowFilter()
        parts = []
        for places, narrowing in only.narrowings(count):
            request = whole if places is None else whole.for_queries(places)
            for i, segment in enumerate(self._segments):
                selection = segment.selection(
                    self._version, None if only.listed is None else only.listed[i], narrowing
                )
                if selection is not None:
                    own = request._replace(selection=selection)
                    check_size_ahead(segment.planner, own)
                    found = gathered(segment.planner, own, by_row=False)
                    parts.append(
                        (
                            np.arange(count) if places is None else places,
                            found._replace(rows=segment.ids[found.rows]),
                        )
                    )
        return merged_within(parts, count, self.layout.id_type)

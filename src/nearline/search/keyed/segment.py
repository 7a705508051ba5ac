"""Some rows in the order of their ids, so that a tie between row numbers goes to the smallest id.

A segment never changes, as far as any search can tell. A removal stamps a row with the first version of the index that
lacks it, which no earlier version heeds. The newest segment has room for more rows, which are written past its end.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.search.engines.planner import Planner
from nearline.search.engines.storage import DenseOrSparse
from nearline.search.results.selection import (
    ALL_LISTED,
    ALL_ROWS,
    ANY_GROUP,
    NEVER,
    NONE_BARRED,
    Admission,
    RowSelection,
)

_SORTED_SHARE = 256  # a list of up to one row in so many is sorted, and a longer one is read off its mask
_MOSTLY_BARRED = 0.9  # where a search bars this share of the rows, the others are listed for it


class KeyedRows(NamedTuple):
    """Vectors with their ids, which are int64 or strings, and the int32 codes of their groups."""

    vectors: DenseOrSparse  # an array, or in a file `PackedBits`
    ids: Array
    groups: Array

    @classmethod
    def joined(cls, parts: Sequence["KeyedRows"]) -> "KeyedRows":
        """The rows of all parts, in the order of their ids. One part that is in that order is not copied."""
        rows = parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))
        if rows.are_in_order():
            return rows
        order = np.argsort(rows.ids, kind="stable")
        return cls(*(field[order] for field in rows))

    def are_in_order(self) -> bool:
        return len(self.ids) == 1 or bool((self.ids[:-1] < self.ids[1:]).all())


class Narrowing(NamedTuple):
    """What a search asks of the groups of its rows."""

    group: int = ANY_GROUP
    barred: Array = NONE_BARRED


NO_NARROWING = Narrowing()


class _GroupRows:
    """The rows of each group, which are sorted out when they are first wanted."""

    def __init__(self, groups: Array) -> None:
        self._groups = groups
        self._sorted: tuple[Array, Array] | None = None

    def of(self, group: int) -> Array:
        if self._sorted is None:
            order = np.argsort(self._groups, kind="stable")
            self._sorted = frozen(order, np.int32), self._groups[order]
        order, groups = self._sorted
        start, stop = groups.searchsorted(np.array([group, group + 1], np.int32)).tolist()
        return order[start:stop]


class Segment(NamedTuple):
    """A planner of some rows, with their ids and groups. Its arrays are read-only, except for `stamps` and `room`."""

    planner: Planner
    dtype: np.dtype  # of the vectors
    ids: Array
    groups: Array
    group_rows: _GroupRows
    removed_at: Array  # may go on past the last row
    stamps: Array  # the same memory
    removed: int
    room: KeyedRows | None  # the arrays that these rows are the beginning of, if more may be written there

    @classmethod
    def of(
        cls, planner: Planner, ids: Array, groups: Array, dtype: np.dtype, room: KeyedRows | None = None
    ) -> "Segment":
        stamps = np.full(len(ids if room is None else room.ids), NEVER)
        groups = frozen(groups)
        return cls(planner, dtype, frozen(ids), groups, _GroupRows(groups), frozen(stamps), stamps, 0, room)

    @property
    def size(self) -> int:
        """How many of its rows have not been removed."""
        return len(self.ids) - self.removed

    def has_room_for(self, rows: KeyedRows) -> bool:
        """Whether rows that are in order can be written after ours as they are."""
        room = self.room
        return (
            room is not None
            and len(self.ids) + len(rows.ids) <= len(room.ids)
            and rows.vectors.dtype == room.vectors.dtype
            and rows.ids[0] > self.ids[-1]
        )

    def grown(self, rows: KeyedRows) -> "Segment":
        """The segment with these rows after ours, for which it `has_room_for`."""
        assert self.room is not None
        vectors, ids, groups = self.room
        start = len(self.ids)
        stop = start + len(rows.ids)
        vectors[start:stop] = rows.vectors
        ids[start:stop] = rows.ids
        groups[start:stop] = rows.groups
        planner = self.planner.with_rows(_beginning(vectors, stop))
        groups = _beginning(groups, stop)
        return Segment(
            planner,
            self.dtype,
            ids[:stop],
            groups,
            _GroupRows(groups),
            self.removed_at,
            self.stamps,
            self.removed,
            self.room,
        )

    def regrouped(self, codes: Array) -> "Segment":
        """The segment in which the group with code c has `codes[c]`."""
        groups = frozen(codes[self.groups])
        room = self.room and self.room._replace(groups=np.resize(groups, len(self.room.groups)))
        return self._replace(groups=groups, group_rows=_GroupRows(groups), room=room)

    def live_rows(self, version: int) -> KeyedRows:
        """The rows that this version of the index has."""
        if not self.removed:
            return KeyedRows(self.planner.rows(), self.ids, self.groups)
        numbers = np.flatnonzero(self.removed_at[: len(self.ids)] > version)
        return KeyedRows(self.planner.some_rows(numbers), self.ids[numbers], self.groups[numbers])

    def find(self, ids: Array, version: int) -> tuple[Array, Array]:
        """The numbers of the rows that have some of these ids, and a mask of the ids that were found."""
        own = self.ids
        count = len(own)
        if own.dtype == np.int64 and own.item(-1) - own.item(0) == count - 1:
            numbers = ids - own[0]  # a difference that wraps round is out of range too
            is_found = numbers.view(np.uint64) < count
        else:
            numbers = own.searchsorted(ids)
            is_found = own.take(numbers, mode="clip") == ids
        if self.removed:
            is_found &= self.removed_at.take(numbers, mode="clip") > version
        return numbers[is_found], is_found

    def selection(self, version: int, listed: Array | None, narrowing: Narrowing) -> RowSelection | None:
        """The rows that a search may be given, where `listed` has their numbers. None if there are plainly none."""
        if listed is None and narrowing is NO_NARROWING and not self.removed:
            return ALL_ROWS
        count = len(self.ids)
        mask = ALL_LISTED
        numbers = None
        if listed is not None:
            mask = np.zeros(count, np.bool_)
            mask[listed] = True
            mask.setflags(write=False)
            numbers = listed if (listed[:-1] < listed[1:]).all() else _distinct(listed, mask)
            if narrowing.group != ANY_GROUP:
                numbers = numbers[self.groups[numbers] == narrowing.group]
        elif narrowing.group != ANY_GROUP:
            numbers = self.group_rows.of(narrowing.group)
        elif narrowing.barred is not NONE_BARRED and len(narrowing.barred) == 1:
            barred = narrowing.barred.item()
            if len(self.group_rows.of(barred)) >= _MOSTLY_BARRED * count:
                numbers = np.flatnonzero(self.groups != barred)
        if numbers is not None and not len(numbers):
            return None
        admission = Admission(False, self.removed_at, version, mask, self.groups, *narrowing)
        return RowSelection(admission, None if numbers is None else frozen(numbers, np.int32))


def _beginning(array: Array, stop: int) -> Array:
    """A read-only view of the first rows of a C-ordered array."""
    view = array[:stop]
    view.setflags(write=False)
    return view


def _distinct(numbers: Array, mask: Array) -> Array:
    """The numbers in order and once each, given also as a mask."""
    if len(numbers) * _SORTED_SHARE > len(mask):
        return mask.nonzero()[0]
    ordered = np.sort(numbers)
    is_new = np.ones(len(ordered), np.bool_)
    is_new[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_new]

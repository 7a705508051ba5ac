"""All that a `VectorIndex` holds at one moment, and the next moment's after an update."""

from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, LimitError, ModelFileError
from nearline.runtime.saved import Fields, saved_array
from nearline.search import NO_GROUP, NO_INTEGER_ID, UNKNOWN_GROUP, KeyedIndex, KeyedRows, RowFilter
from nearline.vectors.keys import (
    INTEGERS,
    STRINGS,
    Keys,
    UnknownIdError,
    is_one,
    read_keys,
    read_keys_in_order,
    shown,
)

_LARGEST_ID = np.iinfo(INTEGERS).max
# Codes of groups that no vector has any longer are dropped once the codes outnumber twice the vectors by this many.
_SPARE_CODES = 1024
_ONE_WITHOUT_GROUP = np.full(1, NO_GROUP, np.int32)


class GroupCodes(NamedTuple):
    """The int32 code of each group. `codes` may gain entries for a later version, and never changes one."""

    codes: dict[int | str, int]
    dtype: np.dtype | None = None  # of the groups, once there are any

    def of_vectors(self, groups: Keys | None, count: int) -> "tuple[Array, GroupCodes]":
        """The code of each new vector's group, and the codes with any new ones."""
        if groups is None:
            return _ONE_WITHOUT_GROUP if count == 1 else np.full(count, NO_GROUP, np.int32), self
        keys = _one_or_each(groups, "groups", self.dtype, count, "vectors")
        codes = self.codes if self.dtype else {}
        numbers = np.array([codes.setdefault(key, len(codes)) for key in keys.tolist()], np.int32)
        return np.resize(numbers, count), GroupCodes(codes, keys.dtype)

    def of_queries(self, groups: Keys | None, name: str, count: int) -> Array | None:
        """The code that a filter names for all queries, or for each."""
        if groups is None:
            return None
        keys = _one_or_each(groups, name, self.dtype, count, "queries")
        return np.array([self.codes.get(key, UNKNOWN_GROUP) for key in keys.tolist()], np.int32)

    def in_use(self, groups: Array) -> "tuple[Array, GroupCodes]":
        """New codes for just these groups, as a table with a place for each old code and a last one for NO_GROUP."""
        names = list(self.codes)
        used = np.unique(groups[groups != NO_GROUP])
        table = np.full(len(names) + 1, NO_GROUP, np.int32)
        table[used] = np.arange(len(used))
        return table, self._replace(codes={names[old]: new for new, old in enumerate(used.tolist())})


def _one_or_each(keys: Keys, name: str, dtype: np.dtype | None, count: int, things: str) -> Array:
    array = read_keys_in_order(keys, name, dtype)
    if len(array) != count and not is_one(keys):
        raise DataError(
            f"{name} must be one value, or one for each of the {count} {things}; got {len(array)}"
        )
    return array


class Contents(NamedTuple):
    """The vectors with their ids and groups."""

    rows: KeyedIndex
    groups: GroupCodes
    next_id: int  # one more than the largest integer id that there has been, and at least 0

    def with_vectors(
        self, vectors: Array, ids: Array | None, groups: Keys | None, threads: int
    ) -> "tuple[Contents, Array]":
        """The contents with these vectors, in place of any that have their ids, and those ids."""
        count = len(vectors)
        replaced = None
        if ids is None:
            ids = self._new_ids(count)
            next_id = self.next_id + count
        else:
            _check_new_ids(ids, count)
            replaced, _ = self.rows.locate(ids)
            next_id = max(self.next_id, int(ids.max()) + 1) if ids.dtype == INTEGERS else 0
        codes, all_codes = self.groups.of_vectors(groups, count)
        index = self.rows.updated(replaced, KeyedRows(vectors, ids.copy(), codes), threads)
        return Contents(index, all_codes, next_id)._with_few_codes(), ids

    def without(self, ids: Keys, threads: int, *, skip_unknown: bool) -> "Contents":
        """The contents without the vectors that have these ids."""
        located = [np.unique(numbers) for numbers in self.located(ids, "ids", skip_unknown=skip_unknown)]
        return self._replace(rows=self.rows.updated(located, None, threads))._with_few_codes()

    def located(self, ids: Keys, name: str, *, skip_unknown: bool) -> list[Array]:
        """Where the vectors with these ids are."""
        keys = read_keys(ids, name, self.rows.layout.id_type)
        located, is_found = self.rows.locate(keys)
        if not (skip_unknown or is_found.all()):
            raise unknown_ids(keys[~is_found], name)
        return list(located)

    def filter_of(
        self,
        queries: int,
        among: Keys | None,
        group: Keys | None,
        not_group: Keys | None,
        *,
        skip_unknown: bool,
    ) -> RowFilter | None:
        """The filter that a search's arguments ask for."""
        if among is None and group is None and not_group is None:
            return None
        return RowFilter(
            listed=None if among is None else self.located(among, "among", skip_unknown=skip_unknown),
            groups=self.groups.of_queries(group, "group", queries),
            barred=self.groups.of_queries(not_group, "not_group", queries),
        )

    def _new_ids(self, count: int) -> Array:
        if self.rows.layout.id_type != INTEGERS:
            raise DataError("the ids of this index are strings, so new vectors need ids")
        if self.next_id + count > _LARGEST_ID:
            raise LimitError("there are no integers left after the largest id; give ids for the new vectors")
        return np.arange(self.next_id, self.next_id + count, dtype=INTEGERS)

    def _with_few_codes(self) -> "Contents":
        if len(self.groups.codes) <= 2 * self.rows.size + _SPARE_CODES:
            return self
        table, groups = self.groups.in_use(self.rows.keys()[1])
        return Contents(self.rows.regrouped(table), groups, self.next_id)

    def saved_groups(self, codes: Array) -> Fields:
        """The fields of a model file for the groups that have these codes."""
        table, groups = self.groups.in_use(codes)
        names = None if groups.dtype is None else np.array(list(groups.codes), groups.dtype)
        return {"groups": table[codes], "group_names": names}


def restored_groups(state: Fields, count: int) -> tuple[Array, GroupCodes]:
    """The checked inverse of `saved_groups`."""
    codes = saved_array(state, "groups", (count,), "i")
    groups = GroupCodes({})
    if state["group_names"] is not None:
        names = restored_keys(state, "group_names")
        groups = GroupCodes({name: code for code, name in enumerate(names.tolist())}, names.dtype)
        if len(groups.codes) != len(names):
            raise ModelFileError("a group is named twice")
    if ((codes < NO_GROUP) | (codes >= len(groups.codes))).any():
        raise ModelFileError("a vector's group has no name")
    return codes.astype(np.int32), groups


def restored_keys(state: Fields, name: str) -> Array:
    """The checked ids or names of groups in a model file."""
    keys = saved_array(state, name, (None,), "iO")
    return read_keys(keys, name, STRINGS if keys.dtype.kind == "O" else INTEGERS)


def unknown_ids(ids: Array, name: str) -> UnknownIdError:
    """The error for an argument that holds these ids, which the index lacks."""
    more = f" and {len(ids) - 1:,} more" if len(ids) > 1 else ""
    return UnknownIdError(
        f"{name} holds {shown(ids.item(0))}{more} that the index does not have; "
        "to pass over such ids, give skip_unknown=True"
    )


def _check_new_ids(ids: Array, count: int) -> None:
    if len(ids) != count:
        raise DataError(f"there are {count} vectors and {len(ids)} ids; give one id for each vector")
    if ids.dtype == INTEGERS and (ids == NO_INTEGER_ID).any():
        raise DataError(f"{NO_INTEGER_ID} cannot be an id, because it marks an empty place in an answer")
    if count > 1:
        ordered = np.sort(ids)
        repeats = ordered[1:][ordered[1:] == ordered[:-1]]
        if len(repeats):
            raise DataError(f"the id {shown(repeats.item(0))} is given to more than one of the new vectors")

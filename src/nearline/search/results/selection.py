"""Which rows a search may return, where that is not all of them.

An `Admission` is the rule, which the collectors apply to every row that they are offered. So a row that it refuses
never tightens a bound, and the tree and the scan give the answer that they would give without that row. A
`RowSelection` adds a list of the rows that are worth trying, which lets a scan skip the others unread.
"""

from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import kernel, methods, outline

NEVER = np.iinfo(np.int64).max  # as `removed_at`, for a row that is still there
NO_GROUP = -1  # the group of a row that has none
ANY_GROUP = -2  # as `group`, where a row may be of any. As a barred group, it bars no row
UNKNOWN_GROUP = -3  # one that a search names, and no row has
NONE_BARRED = frozen(np.full(1, ANY_GROUP, np.int32))
ALL_LISTED = frozen(np.empty(0, np.bool_))


@methods
class Admission(NamedTuple):
    """The rule by which rows are admitted to an answer. Its arrays are read-only."""

    is_open: bool  # whether every row is admitted. The other fields are then not read
    removed_at: Array  # for each row, the first version of the index that lacks it
    version: int  # of the index that is searched
    listed: Array  # a mask of the rows, or ALL_LISTED
    groups: Array  # the int32 code of each row's group
    group: int  # the one that a row must have, or ANY_GROUP
    barred: Array  # the group that a row must not have: one for all queries, or one for each

    def admits(self, query: int, row: int) -> bool:
        """Whether the row may be a neighbour of the query that has this number."""
        return self.is_open or _passes(self, query, row)


@outline
def _passes(rule: Admission, query: int, row: int) -> bool:
    if len(rule.listed) and not rule.listed[row]:
        return False
    group = rule.groups[row]
    is_of_group = rule.group in (ANY_GROUP, np.int64(group))
    is_barred = group == rule.barred[query if len(rule.barred) > 1 else 0]
    return is_of_group and not is_barred and rule.removed_at[row] > rule.version


EVERY_ROW = Admission(
    is_open=True,
    removed_at=frozen(np.empty(0, np.int64)),
    version=0,
    listed=ALL_LISTED,
    groups=frozen(np.empty(0, np.int32)),
    group=ANY_GROUP,
    barred=NONE_BARRED,
)


class RowSelection(NamedTuple):
    """The rows that the queries of a request may be given."""

    admission: Admission = EVERY_ROW
    numbers: Array | None = None  # increasing, int32 and not empty. The admission refuses all rows but these

    def for_queries(self, places: slice | Array) -> "RowSelection":
        """The selection for some of the queries, which are numbered from 0 again."""
        barred = self.admission.barred
        if len(barred) == 1:
            return self
        return self._replace(admission=self.admission._replace(barred=frozen(barred[places])))

    def of_copied_rows(self) -> "RowSelection":
        """The same selection, for a copy of just the rows in `numbers`."""
        rule = self.admission
        return RowSelection(
            rule._replace(
                removed_at=frozen(rule.removed_at[self.numbers]),
                listed=frozen(rule.listed[self.numbers]) if len(rule.listed) else ALL_LISTED,
                groups=frozen(rule.groups[self.numbers]),
            )
        )

    def admitted(self, queries: Array, rows: Array) -> Array:
        """Whether each row may be a neighbour of the query in the same place."""
        verdicts = np.ones(len(rows), np.bool_)
        if not self.admission.is_open:
            _judge(self.admission, frozen(queries, np.int64), frozen(rows, np.int64), verdicts)
        return verdicts


ALL_ROWS = RowSelection()


@kernel
def _judge(admission: Admission, queries: Array, rows: Array, verdicts: Array) -> None:
    for i in range(len(rows)):
        verdicts[i] = admission.admits(queries[i], rows[i])

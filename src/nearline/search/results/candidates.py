"""The neighbours that one part of the rows puts forward, and the best of two parts'."""

from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import kernel
from nearline.search.results.neighbourhoods import Neighbourhoods, check_size


class Candidates(NamedTuple):
    """Each query's entries are ordered by (distance, row). Voters bring their targets and weights along."""

    found: Neighbourhoods
    cargo: tuple[Array, ...] = ()  # arrays with one row for each entry

    def merge(self, later: "Candidates", k: int | None = None, include_ties: bool = False) -> "Candidates":
        """The k nearest of both, or all. The rows of `later` are numbered after ours."""
        ours, theirs = self.found, later.found
        total = len(ours.rows) + len(theirs.rows)
        starts, picks = np.zeros(len(ours.starts), np.int64), np.empty(total, np.int64)
        a, b, c, d = map(frozen, (ours.starts, ours.distances, theirs.starts, theirs.distances))
        _merge(a, b, c, d, total if k is None else k, include_ties, starts, picks)
        check_size(starts[-1])
        distances, rows, *cargo = (
            np.concatenate(pair).take(picks[: starts[-1]], axis=0)
            for pair in zip((*ours[1:], *self.cargo), (*theirs[1:], *later.cargo), strict=True)
        )
        return Candidates(Neighbourhoods(starts, distances, rows), tuple(cargo))


@kernel
def _merge(
    left_starts: Array,
    left: Array,
    right_starts: Array,
    right: Array,
    k: int,
    include_ties: bool,
    starts: Array,
    picks: Array,
) -> None:
    """`picks` become places in the left and right distances laid end to end. The left wins a tie."""
    filled = 0
    for query in range(len(starts) - 1):
        i, i_end, j, j_end = (
            left_starts[query],
            left_starts[query + 1],
            right_starts[query],
            right_starts[query + 1],
        )
        last = -1.0
        while i < i_end or j < j_end:
            is_left = j == j_end or (i < i_end and left[i] <= right[j])
            distance = left[i] if is_left else right[j]
            if filled - starts[query] >= k and not (include_ties and distance == last):
                break
            picks[filled], last = i if is_left else len(left) + j, distance
            i, j, filled = i + is_left, j + 1 - is_left, filled + 1
        starts[query + 1] = filled

"""The neighbours that one part of the rows puts forward, and the best of two parts'."""

from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import kernel
from nearline.search.results.neighbourhoods import Neighbourhoods


class Candidates(NamedTuple):
    """The neighbours of some queries in one part of the rows, ordered by (distance, row), and what goes with them."""

    found: Neighbourhoods
    cargo: tuple[
        Array, ...
    ] = ()  # arrays with one row for each entry, such as the targets and weights of voters

    def merge(self, later: "Candidates", k: int | None = None, include_ties: bool = False) -> "Candidates":
        """The k nearest of both parts, or all if k is None. The rows of `later` are numbered after ours."""
        ours = self.found
        theirs = later.found
        total = len(ours.rows) + len(theirs.rows)
        starts = np.zeros(len(ours.starts), np.int64)
        picks = np.empty(total, np.int64)
        _merge(
            frozen(ours.starts),
            frozen(ours.distances),
            frozen(theirs.starts),
            frozen(theirs.distances),
            total if k is None else k,
            include_ties,
            starts,
            picks,
        )
        Neighbourhoods.check_size(starts[-1])

        def picked(left: Array, right: Array) -> Array:
            return np.concatenate([left, right]).take(picks[: starts[-1]], axis=0)

        found = Neighbourhoods(
            starts, picked(ours.distances, theirs.distances), picked(ours.rows, theirs.rows)
        )
        return Candidates(found, tuple(picked(*pair) for pair in zip(self.cargo, later.cargo, strict=True)))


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
    """Fill `picks` with places in the left and right distances laid end to end. The left wins a tie."""
    filled = 0
    for query in range(len(starts) - 1):
        i = left_starts[query]
        j = right_starts[query]
        i_stop = left_starts[query + 1]
        j_stop = right_starts[query + 1]
        last = -1.0
        while i < i_stop or j < j_stop:
            is_left = j == j_stop or (i < i_stop and left[i] <= right[j])
            distance = left[i] if is_left else right[j]
            if filled - starts[query] >= k and not (include_ties and distance == last):
                break
            picks[filled] = i if is_left else len(left) + j
            last = distance
            i += is_left  # sums, to spare a branch
            j += 1 - is_left
            filled += 1
        starts[query + 1] = filled

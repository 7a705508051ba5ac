"""The pairs of rows within a radius of each other, from a search in which the queries are the rows themselves."""

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import kernel
from nearline.runtime.parallel import threads as pool
from nearline.search.results.neighbourhoods import Neighbourhoods
from nearline.search.results.radius import NeighbourBatch, sort_each, threads_to_place


class PairGatherer:
    """Receives batches from several threads. Each pair comes twice, and is kept with the earlier of its rows."""

    def __init__(self, rows: int) -> None:
        self._counts = np.zeros(rows, np.int64)
        self._batches: list[tuple[Array, Array]] = []
        self._total = 0  # a lost update only delays the refusal

    def add(self, batch: NeighbourBatch) -> None:
        """Keep what is wanted of a batch, whose arrays are overwritten."""
        places = frozen(batch.places, np.int64)
        kept = _keep_later_rows(places, batch.counts, batch.rows)
        self._total += kept
        Neighbourhoods.check_size(self._total)
        sort_each(batch.counts, batch.distances, batch.rows, by_row=True)
        self._counts[places] = batch.counts
        self._batches.append((places, batch.rows[:kept].astype(np.int32)))

    def result(self, threads: int) -> Array:
        """The pairs (i, j) with i < j, in order."""
        starts = np.concatenate([[0], self._counts.cumsum()])
        pairs = np.empty((starts[-1], 2), np.int64)
        pool.run(
            lambda batch: _place_pairs(*batch, starts, pairs),
            self._batches,
            threads_to_place(len(pairs), threads),
        )
        return pairs


@kernel
def _keep_later_rows(places: Array, counts: Array, rows: Array) -> int:
    """To spare a branch every row is written, and counted only if it is wanted."""
    read = kept = np.uint64(0)
    for i in range(len(places)):
        before = kept
        for _ in range(counts[i]):
            row = rows[read]
            rows[kept] = row
            kept += np.uint64(row > places[i])
            read += np.uint64(1)
        counts[i] = kept - before
    return int(np.int64(kept))


@kernel
def _place_pairs(places: Array, rows: Array, starts: Array, pairs: Array) -> None:
    at = 0
    for query in places:
        for target in range(starts[query], starts[query + 1]):
            pairs[target, 0] = query
            pairs[target, 1] = rows[at]
            at += 1

"""Finding who votes on each query, a bounded part of the queries at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import spans
from nearline.search.indexes.door import Index
from nearline.search.indexes.searcher import PART_SIZE
from nearline.search.results.neighbourhoods import Neighbourhoods, too_few

# From the numbers of queries and of rows, which broadcast together, to whether the row may vote on the query.
Eligible: TypeAlias = Callable[[Array, Array], Array]


@dataclass(slots=True)
class EligibleRows:
    index: Index
    threads: int
    is_eligible: Eligible | None = None
    numbers: Array | None = None  # of the searcher's rows, where it has only some; `eligible` is then given

    def nearest(
        self, queries: Any, k: int, *, include_ties: bool = False, spare: int = 0
    ) -> Iterator[tuple[Array, Neighbourhoods]]:
        return nearest_voters(self, queries, k, include_ties, spare)

    def within(self, queries: Any, radius: Any) -> Iterator[tuple[Array, Neighbourhoods]]:
        return voters_within(self, queries, radius)


def nearest_voters(
    among: EligibleRows, queries: Any, k: int, include_ties: bool, spare: int = 0
) -> Iterator[tuple[Array, Neighbourhoods]]:
    """The numbers of some queries and their k nearest eligible rows, until all are done.

    The first search takes `spare` more rows. It is widened for queries that have too few, or may have more ties.
    """
    count, rows_in_all = queries.shape[0], among.index.shape[0]
    waiting, width = np.arange(count), min(k + spare + 4 * include_ties, rows_in_all)
    while len(waiting):
        unsettled: list[Array] = []
        for span in spans(len(waiting), PART_SIZE // width):
            places = waiting[span]
            batch = queries if len(places) == count else queries[places]
            distances, rows = among.index.nearest(batch, width, threads=among.threads)
            if among.is_eligible is None and not include_ties and rows[:, -1].max() < rows_in_all:
                yield places, Neighbourhoods.of_table(distances, rows)
                continue
            votes = rows < rows_in_all
            is_all = ~votes[:, -1] | (width == rows_in_all)
            if among.is_eligible is not None:
                rows = np.minimum(rows, rows_in_all - 1) if among.numbers is None else among.numbers[rows]
                votes &= among.is_eligible(places[:, None], rows)
            ranks = votes.cumsum(axis=1)
            last = distances[np.arange(len(places)), np.argmax(ranks == k, axis=1)]
            settled = ranks[:, -1] >= k
            if (short := is_all & ~settled).any():
                raise too_few(k, int(ranks[short, -1].min()))
            if include_ties:
                settled &= is_all | (distances[:, -1] > last)
            votes &= (distances <= last[:, None] if include_ties else ranks <= k) & settled[:, None]
            unsettled.append(places[~settled])
            if settled.any():
                starts = np.concatenate([[0], votes.sum(axis=1)[settled].cumsum()])
                yield places[settled], Neighbourhoods(starts, distances[votes], rows[votes])
        if not unsettled:
            return
        waiting, width = np.concatenate(unsettled), min(4 * width, rows_in_all)


def voters_within(among: EligibleRows, queries: Any, radius: Any) -> Iterator[tuple[Array, Neighbourhoods]]:
    """The same, with the eligible rows at a distance of up to `radius`."""
    for span, found in among.index.within_parts(queries, radius, threads=among.threads):
        places = np.arange(span.start, span.stop)
        found = found if among.numbers is None else found._replace(rows=among.numbers[found.rows])
        yield (
            places,
            found.keeping(among.is_eligible(places[found.owners()], found.rows))
            if among.is_eligible
            else found,
        )

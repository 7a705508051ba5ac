"""Finding who votes on each query, a bounded part of the queries at a time.

An index knows nothing of who may vote. So the k nearest voters are found by asking it for a few more rows, and striking
out those that are not eligible. A query that is left with too few, or whose last voter may have further ties, is asked
again for four times as many.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import spans
from nearline.search.engines.storage import DenseOrSparse
from nearline.search.indexes.index import Index
from nearline.search.indexes.searcher import PART_SIZE
from nearline.search.results.neighbourhoods import Neighbourhoods, too_few

# From the numbers of queries and of rows, which broadcast together, to whether the row may vote on the query.
Eligibility: TypeAlias = Callable[[Array, Array], Array]

_WIDENING = 4
_SPARE_FOR_TIES = 4  # rows beyond the k-th, which mostly show that its ties have ended


@dataclass(slots=True)
class EligibleRows:
    """The rows of an index that may vote. Its searches yield the numbers of some queries with their voters."""

    index: Index
    threads: int
    is_eligible: Eligibility | None = None  # None if every row may vote on every query
    numbers: Array | None = None  # of the index's rows, where it has only some; `is_eligible` is then given

    def nearest(
        self, queries: DenseOrSparse, k: int, *, include_ties: bool = False, spare: int = 0
    ) -> Iterator[tuple[Array, Neighbourhoods]]:
        """The k nearest eligible rows of every query, and if asked all that are as near as the last.

        `spare` is how many of a query's nearest rows are expected not to be eligible.
        """
        count = queries.shape[0]
        rows_in_all = self.index.shape[0]
        takes_all = self.is_eligible is None and not include_ties
        may_lack_rows = self.index.metric.traits.is_precomputed  # as a sparse graph does
        waiting = np.arange(count)
        width = min(k + spare + (_SPARE_FOR_TIES if include_ties else 0), rows_in_all)
        while len(waiting):
            unsettled = []
            for span in spans(len(waiting), PART_SIZE // width):
                places = waiting[span]
                batch = queries if len(places) == count else queries[places]
                distances, rows = self.index.nearest(batch, width, threads=self.threads)
                if takes_all and not (may_lack_rows and rows[:, -1].max() == rows_in_all):
                    yield places, Neighbourhoods.of_table(distances, rows)
                    continue
                is_settled, voters = self._voters_among(places, distances, rows, k, include_ties=include_ties)
                unsettled.append(places[~is_settled])
                if is_settled.any():
                    yield places[is_settled], voters
            if not unsettled:
                return
            waiting = np.concatenate(unsettled)
            width = min(_WIDENING * width, rows_in_all)

    def within(self, queries: DenseOrSparse, radius: Any) -> Iterator[tuple[Array, Neighbourhoods]]:
        """The eligible rows at a distance of up to `radius` from every query."""
        for span, found in self.index.within_parts(queries, radius, threads=self.threads):
            places = np.arange(span.start, span.stop)
            if self.numbers is not None:
                found = found._replace(rows=self.numbers[found.rows])
            if self.is_eligible is not None:
                found = found.keeping(self.is_eligible(places[found.owners()], found.rows))
            yield places, found

    def _voters_among(
        self, places: Array, distances: Array, rows: Array, k: int, *, include_ties: bool
    ) -> tuple[Array, Neighbourhoods]:
        """Which of the queries at `places` have all their voters in this table, and the voters of those."""
        rows_in_all = self.index.shape[0]
        votes = rows < rows_in_all
        has_no_more = ~votes[:, -1] | (rows.shape[1] == rows_in_all)
        if self.is_eligible is not None:
            rows = np.minimum(rows, rows_in_all - 1) if self.numbers is None else self.numbers[rows]
            votes &= self.is_eligible(places[:, None], rows)
        ranks = votes.cumsum(axis=1)
        is_settled = ranks[:, -1] >= k
        is_short = has_no_more & ~is_settled
        if is_short.any():
            raise too_few(k, int(ranks[is_short, -1].min()))
        if include_ties:
            kth_distances = distances[np.arange(len(places)), np.argmax(ranks == k, axis=1)]
            is_settled &= has_no_more | (distances[:, -1] > kth_distances)
            votes &= distances <= kth_distances[:, None]
        else:
            votes &= ranks <= k
        votes &= is_settled[:, None]
        starts = np.concatenate([[0], votes.sum(axis=1)[is_settled].cumsum()])
        return is_settled, Neighbourhoods(starts, distances[votes], rows[votes])

"""Taking more rows at amortised cost: the rows lie in a few parts of falling size, which are merged as they fill up."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from nearline.runtime.arrays import Array
from nearline.search.engines.protocol import NearestRequest, RadiusRequest
from nearline.search.engines.storage import DenseOrSparse, stacked
from nearline.search.indexes.searcher import Searcher, counted, gathered
from nearline.search.metrics.protocol import Metric
from nearline.search.results.nearest import merge_tables
from nearline.search.results.radius import FoundPairs, NeighbourBatch, Receiver

# Each part has at least this many times the rows of the next, so a row is rebuilt O(log n) times.
PART_RATIO = 4
_SMALLEST_PART = 256  # below this, building costs less than one more part costs a query


class SplitSearcher:
    """The `Searcher` of the rows of several others, numbered one part after another."""

    def __init__(self, parts: Sequence[Searcher]) -> None:
        self.parts = parts
        *self._firsts, count = accumulate((part.shape[0] for part in parts), initial=0)
        self.shape = (count, parts[0].shape[1])

    def rows(self) -> DenseOrSparse:
        return stacked([part.rows() for part in self.parts])

    def saved_rows(self) -> DenseOrSparse:
        return self.rows()

    def prepare(self, metric: Metric, threads: int) -> None:
        for part in self.parts:
            part.prepare(metric, threads)

    def nearest(self, request: NearestRequest) -> tuple[Array, Array]:
        answers = []
        for first, part in zip(self._firsts, self.parts, strict=True):
            distances, rows = part.nearest(request._replace(k=min(request.k, part.shape[0])))
            answers.append((distances, np.where(rows < part.shape[0], first + rows, self.shape[0])))
        return merge_tables(answers, request.k)

    def within(self, request: RadiusRequest, receive: Receiver) -> None:
        places = np.arange(len(request.radii))
        if request.counts_only:
            receive(
                NeighbourBatch.of_counts(
                    places, np.sum([counted(part, request) for part in self.parts], axis=0)
                )
            )
            return
        pairs = []
        for first, part in zip(self._firsts, self.parts, strict=True):
            found = gathered(part, request, by_row=True)
            pairs.append(FoundPairs(found.owners(), found.distances, first + found.rows))
        receive(NeighbourBatch.of_pairs(places, pairs))


def extended(searcher: Searcher, more: Searcher, build: Callable[[DenseOrSparse], Searcher]) -> Searcher:
    """A searcher with the rows of `more` after those of `searcher`, which is left as it was."""
    kept = list(searcher.parts) if isinstance(searcher, SplitSearcher) else [searcher]
    merging = [more]
    while kept and kept[-1].shape[0] < max(
        _SMALLEST_PART, PART_RATIO * sum(part.shape[0] for part in merging)
    ):
        merging.insert(0, kept.pop())
    last = build(stacked([part.rows() for part in merging])) if len(merging) > 1 else more
    return SplitSearcher([*kept, last]) if kept else last

"""What answers an index's valid requests, and the ways to make a whole answer of its batches within a radius."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from nearline.runtime.arrays import Array
from nearline.search.engines.protocol import NearestRequest, RadiusRequest, Shape
from nearline.search.engines.storage import DenseOrSparse
from nearline.search.metrics.protocol import Metric
from nearline.search.results import neighbourhoods
from nearline.search.results.neighbourhoods import Neighbourhoods
from nearline.search.results.radius import Gatherer, NeighbourBatch, Receiver
from nearline.search.results.row_pairs import PairGatherer

# Neighbours held at a time by work that needs only a summary of them, so that memory stays near 100 MB.
PART_SIZE = 1 << 21
_PART_GROWTH = 16  # the most, from one part to the next: a few sparse queries say little of the rest
# The size of a radius answer is first judged on one query in 64, and on at most 64.
_JUDGED = 64
_SURPRISE = 40  # an answer within the limit is refused with a chance below e⁻⁴⁰ at each look


class Searcher(Protocol):
    """Exact search over some rows, for valid requests. A `Planner` is one, and the others are made of planners."""

    shape: Shape

    def rows(self) -> DenseOrSparse:
        """The rows, in the type in which they are stored."""

    def saved_rows(self) -> DenseOrSparse:
        """The same rows, as bits where they are stored so."""

    def prepare(self, metric: Metric, threads: int) -> None:
        """Build and compile all that any request under this metric can need."""

    def nearest(self, request: NearestRequest) -> tuple[Array, Array]:
        """The distances and rows, both (queries, k). A place without a row has (inf, the number of rows)."""

    def within(self, request: RadiusRequest, receive: Receiver) -> None:
        """Hand `receive` the neighbours of every query."""


def gathered(searcher: Searcher, request: RadiusRequest, *, by_row: bool) -> Neighbourhoods:
    """The whole answer to a request, sorted by (distance, row) or by row."""
    gatherer = Gatherer(len(request.radii), by_row=by_row)
    searcher.within(request, gatherer.add)
    return gatherer.result(request.threads)


def rehearse_gathering() -> None:
    """Compile the kernels that make an answer of batches."""
    for gatherer in (Gatherer(2, by_row=False), PairGatherer(2)):
        gatherer.add(NeighbourBatch.of_counts(np.array([1, 0]), np.zeros(2, np.int64)))
        gatherer.result(threads=1)


def counted(searcher: Searcher, request: RadiusRequest) -> Array:
    """How many neighbours each query has."""
    counts = np.zeros(len(request.radii), np.int64)

    def record(batch: NeighbourBatch) -> None:
        counts[batch.places] = batch.counts

    searcher.within(request._replace(counts_only=True), record)
    return counts


def gathered_in_parts(
    searcher: Searcher, request: RadiusRequest, *, by_row: bool
) -> Iterator[tuple[slice, Neighbourhoods]]:
    """One span of the queries after another, with its answer. Each is sized by the density of the last."""
    count = len(request.radii)
    start = 0
    size = max(1, PART_SIZE // searcher.shape[0])
    while start < count:
        span = slice(start, min(start + size, count))
        found = gathered(searcher, request.for_queries(span), by_row=by_row)
        yield span, found
        start = span.stop
        size = max(1, min(_PART_GROWTH * size, size * PART_SIZE // (1 + len(found.rows)), PART_SIZE))


def check_size_ahead(searcher: Searcher, request: RadiusRequest) -> None:
    """Refuse an answer that is surely too large to hold, before any of it is gathered.

    Neighbours are counted for the queries in random order, for twice as many at each look. None has more neighbours
    than there are rows, so Chernoff's bound limits the chance that an answer within the limit would start with so many.
    """
    count = len(request.radii)
    rows = searcher.shape[0]
    most = neighbourhoods.MOST_NEIGHBOURS
    if count * rows <= most:
        return
    order = np.random.default_rng(0).permutation(count)
    done = total = 0
    while total <= most:
        stop = 2 * done if done else min(_JUDGED, -(-count // _JUDGED))
        sample = order[done:stop]
        total += int(counted(searcher, request.for_queries(sample)).sum())
        done += len(sample)
        share = most * done / count  # what these queries would have, if the whole were just at the limit
        if total <= share:
            return
        if total * math.log(total / share) - total + share > _SURPRISE * rows:
            break
    Neighbourhoods.check_size(total * count / done)

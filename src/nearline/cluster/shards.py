"""The source of neighbours whose rows stay on the workers, in one shard for each partition.

A query takes three steps, for each partition of the queries:

1. Every shard proposes its own best candidates: the k nearest of its rows, or those within the radius.
2. The candidates are merged in a fixed tree, by distance and then row number, which leaves exactly the neighbours
   that one index over all rows would find.
3. The caller's `finish` makes the result from them.

Dask must know a lazy array's type and shape before anything is computed. Those are read from the result for no queries.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from nearline.cluster.collections import RowPartitions, example_row, lazy, side_by_side
from nearline.cluster.kept import Kept
from nearline.cluster.partitions import computed, literal, merged_tasks, naming_partition, task, with_rows
from nearline.runtime import arguments
from nearline.runtime.arrays import Array, check_finite
from nearline.runtime.errors import ArgumentError, ModelFileError, NearlineError
from nearline.runtime.parallel.parts import is_dask
from nearline.search import Candidates, Index, Neighbourhoods

_LOST = (
    "some of the model's rows were lost with a worker or cancelled, and Dask cannot make them again, as it cannot "
    "scattered data; load the rows again, and fit the model again"
)
_CLOSED = "the model's rows were on a cluster whose client has closed; fit it again"


class Shard(Protocol):
    """What an estimator keeps on a worker for one partition."""

    index: Index

    def facts(self) -> Any:
        """Something small that the estimator wants to know of the partition."""

    def voters(self, queries: Any, vote: Any) -> Candidates:
        """The shard's candidates for a vote."""


class NeighborRequest(Protocol):
    """Which of the candidates are to be kept, and what is to be made of them. It is sent to the workers."""

    @property
    def k(self) -> int | None:
        """How many to keep for each query, or None for all."""

    @property
    def include_ties(self) -> bool:
        """Whether to keep all at the k-th distance."""

    def result_of(self, candidates: Candidates) -> Any:
        """The result for some queries."""

    def empty_result(self) -> Any:
        """The result for no queries."""


class _NearestOfShards(NamedTuple):
    k: int
    finish: Callable[[Array, Array], Any]
    include_ties: bool = False

    def result_of(self, candidates: Candidates) -> Any:
        return self.finish(*candidates.found.table(self.k))

    def empty_result(self) -> Any:
        return self.result_of(Candidates(Neighbourhoods.empty(0)))


class _WithinOfShards(NamedTuple):
    radius: float
    by_row: bool
    finish: Callable[[Neighbourhoods], Any]
    k: None = None
    include_ties: bool = False

    def result_of(self, candidates: Candidates) -> Any:
        return self.finish(candidates.found.by_row() if self.by_row else candidates.found)

    def empty_result(self) -> Any:
        return self.result_of(Candidates(Neighbourhoods.empty(0)))


class ShardedSource:
    """The estimators' `NeighborSource` over shards. Its results are lazy, unless the queries are in memory.

    `shards` are delayed values, each a `Shard`, or None for a partition without rows. They are computed now, and kept.
    `convert_queries` checks the columns of a partition of queries, and gives it as an array or as CSR. Each task has
    one thread, so `n_jobs` changes nothing.
    """

    is_local = False

    def __init__(
        self,
        shards: Sequence[Any],
        convert_queries: Callable[[Any], Any],
        *,
        allows_nan: bool,
        least_radius: float,
    ) -> None:
        self._kept = Kept(shards, _LOST, _CLOSED)
        self._convert_queries = convert_queries
        self._allows_nan = allows_nan
        self._least_radius = least_radius
        described = with_rows(computed([task(_described, shard) for shard in self._kept.values]))
        self._counts = [0 if each is None else each.rows for each in described]
        self.count = sum(self._counts)
        self.facts = [each.facts for each in described if each is not None]

    def __getstate__(self) -> dict[str, Any]:
        if self._kept.is_on_workers:
            raise TypeError(
                "cannot pickle or copy a model whose rows are on Dask's workers; fit it on X.compute()"
            )
        return self.__dict__

    def nearest(self, queries: Any, k: int, finish: Callable[[Array, Array], Any], n_jobs: int | None) -> Any:
        return self._answer(queries, _propose_nearest, _NearestOfShards(k, finish))

    def within(
        self,
        queries: Any,
        radius: Any,
        finish: Callable[[Neighbourhoods], Any],
        n_jobs: int | None,
        *,
        by_row: bool,
    ) -> Any:
        if is_dask(radius) or np.ndim(radius):
            raise ArgumentError("with Dask, radius must be one number for all rows")
        request = _WithinOfShards(
            arguments.number("radius", radius, self._least_radius, ends="[]"), by_row, finish
        )
        return self._answer(queries, _propose_within, request)

    def vote(self, queries: Any, vote: NeighborRequest, n_jobs: int | None) -> Any:
        if queries is None:
            raise ArgumentError("after a fit on Dask input, X cannot be None for a prediction; pass the rows")
        return self._answer(queries, _propose_voters, vote)

    def rows(self) -> NoReturn:
        raise NearlineError(
            "this model was fitted on Dask input, and its rows stay on the workers; pass them as X"
        )

    def saved_rows(self) -> NoReturn:
        raise ModelFileError(
            "cannot save a model that was fitted on Dask input: its rows are on the workers, and a model file "
            "must hold them all. Fit it on X.compute() to save it, or fit again from the data"
        )

    def extended(self, more_rows: Any, n_jobs: int | None) -> NoReturn:
        raise NearlineError("partial_fit cannot add to a fit on Dask input; fit on all the rows")

    def _answer(self, queries: Any, propose: Callable[..., Candidates], request: NeighborRequest) -> Any:
        self._kept.check()
        sent = literal(request)
        merged = partial(self._merged, propose, request, sent)
        if queries is None:
            parts = [task(_rows_of, shard) for shard in self._kept.values]
            results = [task(_finished, sent, merged(part, own=number)) for number, part in enumerate(parts)]
            return lazy(results, self._counts, request.empty_result())
        if is_dask(queries):
            self._convert_queries(example_row(queries))  # so that wrong columns are refused now
            empty = request.empty_result()
            parts = side_by_side(queries).tasks(partial(_checked, self._convert_queries, self._allows_nan))
            results = [task(_finished, sent, merged(part), number) for number, part in enumerate(parts)]
            return lazy(results, RowPartitions.of(queries).lengths, empty)
        if not self._allows_nan:
            check_finite(queries, "X")
        return computed([task(_finished, sent, merged(literal(queries)))])[0]

    def _merged(
        self,
        propose: Callable[..., Candidates],
        request: NeighborRequest,
        sent: Any,
        queries: Any,
        own: int | None = None,
    ) -> Any:
        """The delayed neighbours of one partition of queries. They may be the rows of the shard numbered `own`."""
        first_rows = list(accumulate(self._counts, initial=0))
        proposals = [
            task(partial(_proposal, propose, first_rows[number], are_own=number == own), shard, sent, queries)
            for number, shard in enumerate(self._kept.values)
            if self._counts[number]
        ]
        merge = partial(Candidates.merge, k=request.k, include_ties=request.include_ties)
        return merged_tasks(proposals, merge)


# The rest runs on the workers. None stands for a partition without rows.


class _ShardDescription(NamedTuple):
    rows: int
    facts: Any


def _described(shard: Shard | None) -> _ShardDescription | None:
    return None if shard is None else _ShardDescription(shard.index.shape[0], shard.facts())


def _rows_of(shard: Shard | None) -> Any:
    return None if shard is None else shard.index.rows()


def _checked(convert: Callable[[Any], Any], allows_nan: bool, part: tuple[Any]) -> Any:
    queries = convert(*part)
    if not allows_nan:
        check_finite(queries, "X")
    return queries


def _proposal(
    propose: Callable[..., Candidates],
    first_row: int,
    shard: Shard,
    request: NeighborRequest,
    queries: Any,
    *,
    are_own: bool,
) -> Candidates | None:
    """A shard's candidates, with the numbers that they have among all rows."""
    if queries is None:
        return None
    candidates = propose(shard, request, queries, are_own=are_own)
    found = candidates.found
    return candidates._replace(found=found._replace(rows=found.rows + first_row))


def _propose_nearest(shard: Shard, request: _NearestOfShards, queries: Any, *, are_own: bool) -> Candidates:
    index = shard.index
    k = min(request.k, index.shape[0] - 1 if are_own else index.shape[0])
    if k == 0:
        return Candidates(Neighbourhoods.empty(queries.shape[0]))
    distances, rows = index.nearest_others(k) if are_own else index.nearest(queries, k)
    return Candidates(Neighbourhoods.of_table(distances, rows))


def _propose_within(shard: Shard, request: _WithinOfShards, queries: Any, *, are_own: bool) -> Candidates:
    if are_own:
        return Candidates(shard.index.within_others(request.radius))
    return Candidates(shard.index.within(queries, request.radius))


def _propose_voters(shard: Shard, vote: NeighborRequest, queries: Any, *, are_own: bool) -> Candidates:
    return shard.voters(queries, vote)


def _finished(request: NeighborRequest, candidates: Candidates | None, partition: int | None = None) -> Any:
    if candidates is None:
        return None
    if partition is None:
        return request.result_of(candidates)
    with naming_partition(partition):
        return request.result_of(candidates)

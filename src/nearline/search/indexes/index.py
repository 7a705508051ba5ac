"""The one way in to a search. An index validates what it is given, and hands a request to its searcher."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.errors import ArgumentError
from nearline.search.engines.planner import Planner, first_engine
from nearline.search.engines.protocol import Algorithm, NearestRequest, RadiusRequest, Shape
from nearline.search.engines.storage import DenseOrSparse, as_sparse, for_kernels, in_stored_form, is_sparse
from nearline.search.engines.table import warn_of_undefined
from nearline.search.indexes import growing
from nearline.search.indexes.densifying import DensifyingSearcher
from nearline.search.indexes.searcher import (
    Searcher,
    check_size_ahead,
    counted,
    gathered,
    gathered_in_parts,
    rehearse_gathering,
)
from nearline.search.indexes.validation import (
    check_columns,
    check_size_of_rows,
    check_values,
    checked_radii,
    checked_rows,
    is_small_and_sound,
    warn_of_infinity,
)
from nearline.search.metrics.protocol import Metric, MetricTraits
from nearline.search.results.neighbourhoods import Neighbourhoods
from nearline.search.results.row_pairs import PairGatherer
from nearline.search.tree.building import locality_order

_LARGEST_RADIUS = 1e308  # which any integer below it has as a float


class Index:
    """Exact search over its own copy of some rows. It never changes, so threads can share it, and it can be pickled.

    Rows and queries are 2-D arrays of real numbers, or canonical float64 CSR arrays, in any combination. `algorithm`
    and `threads` matter only to speed. `rows_name` and `queries_name` are what errors call the two inputs.
    With `owns_rows`, nobody will change the rows, so they are not copied if they are in a stored form. Under a metric
    that counts bits they may be `PackedBits`.

    A search may be given a `metric` in place of the index's own, which may differ from that only in its power p.
    """

    def __init__(
        self,
        rows: DenseOrSparse,
        metric: Metric,
        algorithm: Algorithm = "auto",
        *,
        threads: int = 1,
        rows_name: str = "X",
        queries_name: str = "X",
        owns_rows: bool = False,
    ) -> None:
        self.metric = metric
        self.algorithm = algorithm
        self.is_sparse = is_sparse(rows)
        self._rows_name = rows_name
        self._queries_name = queries_name
        self._searcher: Searcher = self._planner_of(rows, threads, owns_rows=owns_rows)
        self._has_undefined_rows = self._first_undefined(rows) is not None
        self.shape: Shape = rows.shape

    def rows(self) -> DenseOrSparse:
        """The rows, in the type in which they are stored. They must not be changed, and may cost a copy."""
        return self._searcher.rows()

    def saved_rows(self) -> DenseOrSparse:
        """The rows as a file should hold them: as `PackedBits` where they are stored so."""
        return self._searcher.saved_rows()

    def prepare(self, *, threads: int = 1, metric: Metric | None = None) -> None:
        """Build and compile all that any search under this metric, or our own, can need."""
        self._searcher.prepare(metric or self.metric, threads)
        rehearse_gathering()

    def extended(self, more_rows: DenseOrSparse, *, threads: int = 1) -> "Index":
        """A new index with these rows after ours, at amortised cost. They are converted to the form that ours have."""
        check_columns(more_rows, self.shape[1], self._rows_name)
        if self.is_sparse:
            more_rows = as_sparse(more_rows)
        elif is_sparse(more_rows):
            more_rows = more_rows.toarray()

        def merged(rows: DenseOrSparse) -> Planner:
            return Planner(in_stored_form(rows, self.metric.traits), self.metric, self.algorithm, threads)

        grown = copy.copy(self)
        grown._searcher = growing.extended(self._searcher, self._planner_of(more_rows, threads), merged)
        grown._has_undefined_rows |= self._first_undefined(more_rows) is not None
        grown.shape = grown._searcher.shape
        return grown

    def nearest(
        self,
        queries: DenseOrSparse,
        k: int,
        *,
        threads: int = 1,
        max_distance: float = math.inf,
        metric: Metric | None = None,
    ) -> tuple[Array, Array]:
        """The distances and numbers of each query's k nearest rows, both (queries, k), ordered by (distance, row).

        Only rows at a distance of up to `max_distance` count. Where there are too few, the rest of the answer is
        (inf, the number of rows).
        """
        if metric is None:
            metric = self.metric
        traits = metric.traits
        count, columns = self.shape
        check_columns(queries, columns, self._queries_name)
        if not 1 <= k <= count:
            raise ArgumentError(f"k must be between 1 and the {count} rows; got {k}")
        Neighbourhoods.check_size(queries.shape[0] * k)
        searcher, queries = self._admit(queries, traits)
        max_distance = float(max_distance) + 0.0  # never −0.0
        distances, rows = searcher.nearest(NearestRequest(queries, metric, threads, int(k), max_distance))
        has_warned = traits.find_undefined is not None and self._warn_of_undefined(queries)
        if max_distance == math.inf and traits.is_measured and not has_warned:
            warn_of_infinity(distances)
        return distances, rows

    def nearest_others(self, k: int, *, threads: int = 1) -> tuple[Array, Array]:
        """The k nearest rows of each of our own rows, which leaves out itself but not its copies."""
        return Neighbourhoods.of_table(*self.nearest(self.rows(), k + 1, threads=threads)).table_of_others(k)

    def within(
        self,
        queries: DenseOrSparse,
        radii: ArrayLike,
        *,
        threads: int = 1,
        by_row: bool = False,
        metric: Metric | None = None,
    ) -> Neighbourhoods:
        """The rows at a distance of up to one radius, or each query's own, ordered by (distance, row) or by row.

        An answer that is too large to hold is refused, as a rule before it is gathered.
        """
        is_single = (
            type(queries) is np.ndarray
            and queries.shape == (1, self.shape[1])
            and isinstance(radii, float | int)
        )
        if is_single and (found := self.around(queries[0], radii, metric or self.metric)):
            distances, rows = found
            order = rows.argsort() if by_row else np.lexsort((rows, distances))
            return Neighbourhoods(np.array([0, len(rows)]), distances[order], rows[order])
        searcher, request = self._radius_request(queries, radii, threads, metric)
        check_size_ahead(searcher, request)
        return gathered(searcher, request, by_row=by_row)

    def around(self, query: Array, radius: Any, metric: Metric) -> tuple[Array, Array] | None:
        """A short cut for `within`: the distances and rows of one vector and one radius, in any order.

        It gives None wherever `within` is needed, if only to refuse the input or to warn of it.
        """
        is_ordinary = (
            query.shape == self.shape[1:] and query.dtype.char in "efd" and 0 <= radius < _LARGEST_RADIUS
        )
        traits = metric.traits
        needs_checks = traits.check_domain or traits.find_undefined or not is_ordinary
        if needs_checks or type(self._searcher) is not Planner or not math.isfinite(sum(query.tolist())):
            return None
        return self._searcher.around(metric, query.astype(np.float64), float(radius) + 0.0)

    def pairs_within(self, radius: ArrayLike, *, threads: int = 1, metric: Metric | None = None) -> Array:
        """The numbers (i, j) of every two of our own rows that are within a radius, with i < j, in order."""
        searcher, request = self._radius_request(self.rows(), radius, threads, metric)
        check_size_ahead(searcher, request)
        gatherer = PairGatherer(self.shape[0])
        searcher.within(request, gatherer.add)
        return gatherer.result(threads)

    def within_others(self, radii: ArrayLike, *, threads: int = 1, by_row: bool = False) -> Neighbourhoods:
        """The rows within a radius of each of our own rows, which leaves out itself but not its copies."""
        found = self.within(self.rows(), radii, threads=threads, by_row=by_row)
        return found.keeping(found.rows != found.owners())

    def within_parts(
        self,
        queries: DenseOrSparse,
        radii: ArrayLike,
        *,
        threads: int = 1,
        by_row: bool = False,
        metric: Metric | None = None,
    ) -> Iterator[tuple[slice, Neighbourhoods]]:
        """The answer of `within` for one span of the queries after another, so that its size has no limit."""
        searcher, request = self._radius_request(queries, radii, threads, metric)
        return gathered_in_parts(searcher, request, by_row=by_row)

    def count_within(
        self, queries: DenseOrSparse, radii: ArrayLike, *, threads: int = 1, metric: Metric | None = None
    ) -> Array:
        """How many rows `within` would give for each query."""
        searcher, request = self._radius_request(queries, radii, threads, metric)
        return counted(searcher, request)

    def locality_order(self) -> Array:
        """The numbers of dense rows, in an order that keeps near ones together."""
        return locality_order(for_kernels(self.rows())).astype(np.intp)

    def _planner_of(self, rows: DenseOrSparse, threads: int, *, owns_rows: bool = False) -> Planner:
        """Validate rows that a caller has given, and make their planner."""
        check_size_of_rows(rows, self._rows_name)
        engine = first_engine(rows, self.metric, self.algorithm)
        stored = checked_rows(
            rows,
            self.metric.traits,
            self._rows_name,
            copy=engine.keeps_rows and not owns_rows,
            threads=threads,
        )
        return Planner(stored, self.metric, self.algorithm, threads, engine)

    def _admit(self, queries: DenseOrSparse, traits: MetricTraits) -> tuple[Searcher, DenseOrSparse]:
        """Validate the values of the queries. Return the searcher for them, and the form in which it takes them."""
        if is_small_and_sound(queries, traits):
            return self._searcher, frozen(queries)
        check_values(queries, traits, self._queries_name)
        if self.is_sparse or not (traits.is_measured or traits.bit_divisor):
            return self._searcher, queries
        if is_sparse(queries):
            return DensifyingSearcher(self._searcher), queries
        return self._searcher, in_stored_form(queries, traits)

    def _first_undefined(self, values: DenseOrSparse) -> int | None:
        """The first of these rows or queries to which the metric gives no distance."""
        find = self.metric.traits.find_undefined
        return None if find is None else next(iter(find(values).tolist()), None)

    def _warn_of_undefined(self, queries: DenseOrSparse) -> bool:
        """Warn if some distance from these queries has no value, and say whether one has."""
        first = 0 if self._has_undefined_rows and queries.shape[0] else self._first_undefined(queries)
        if first is not None:
            warn_of_undefined(first)
        return first is not None

    def _radius_request(
        self, queries: DenseOrSparse, radii: ArrayLike, threads: int, metric: Metric | None
    ) -> tuple[Searcher, RadiusRequest]:
        if metric is None:
            metric = self.metric
        check_columns(queries, self.shape[1], self._queries_name)
        searcher, queries = self._admit(queries, metric.traits)
        self._warn_of_undefined(queries)
        return searcher, RadiusRequest(
            queries, metric, threads, checked_radii(radii, queries.shape[0], metric.traits)
        )

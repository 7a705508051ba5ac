"""What an engine is, what it is asked, and the registry of all engines.

Whatever reaches an engine has been validated. Its rows are in the form of `storage.in_stored_form`. There is at least
one query, and k is at most the number of rows. Dense rows under a metric that `is_measured` get queries in that form
too. Otherwise the queries are as the caller gave them, dense or sparse.

Every engine gives the same answer to the bit, so the choice among them matters only to speed.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.search.engines.storage import DenseOrSparse, selected
from nearline.search.filters.frames import spread_rows
from nearline.search.metrics.protocol import Metric, MetricTraits
from nearline.search.results.radius import Receiver

# "auto" puts off a costly engine until the queries would pay for it, and "eager" builds it at once if it is sure to be
# worth having. The name of an engine asks for that one, wherever it supports the metric.
Algorithm: TypeAlias = Literal["auto", "eager", "tree", "scan"]
Shape: TypeAlias = tuple[int, int]  # of the rows

PROBES = 16  # queries, on which an engine's steps are counted


class NearestRequest(NamedTuple):
    """A search for the k nearest rows of each query, at a distance of up to `max_distance`.

    Anything else that narrows a search, such as a choice of rows, belongs here and in `RadiusRequest`.
    """

    queries: DenseOrSparse
    metric: Any  # it has the methods that its traits promise, for which the engine has asked
    threads: int
    k: int
    max_distance: float


class RadiusRequest(NamedTuple):
    """A search for all rows at a distance of up to each query's radius."""

    queries: DenseOrSparse
    metric: Any
    threads: int
    radii: Array
    counts_only: bool = False  # then the engine may leave out the rows and distances

    def for_queries(self, selection: slice | Array) -> "RadiusRequest":
        """The same request for some of the queries."""
        return self._replace(queries=selected(self.queries, selection), radii=frozen(self.radii[selection]))


class Engine(Protocol):
    """A way of searching. Its class says what it supports and costs, and an instance holds one set of rows.

    Costs are in nanoseconds on one core, though only their ratios matter. Where no formula predicts the work of a
    search, as for a tree, the engine counts *steps* of its own choosing, and the planner keeps track of them.
    An instance may be searched from many threads at once.
    """

    name: ClassVar[str]
    keeps_rows: ClassVar[bool] = (
        True  # False if it lays out a copy of its own, and lets go of the rows it is given
    )
    counts_steps: ClassVar[bool] = False

    @staticmethod
    def supports(traits: MetricTraits, *, is_sparse: bool) -> bool:
        """Whether it can search such rows under such a metric."""

    @staticmethod
    def build_cost(shape: Shape) -> float:
        """What it costs to make an instance. By default, nothing to speak of."""
        return 0.0

    @staticmethod
    def search_cost(shape: Shape, request: NearestRequest, steps: float) -> float:
        """What a request costs, at `steps` for each query. By default, a nanosecond for each column of each pair."""
        rows, columns = shape
        return request.queries.shape[0] * rows * columns

    @classmethod
    def guess_steps(cls, shape: Shape, rows: Callable[[], DenseOrSparse], request: NearestRequest) -> float:
        """The likely steps for each query, before there is an instance to count them on. Only if it `counts_steps`."""
        return 0.0

    @staticmethod
    def wins_on_any_data(shape: Shape) -> bool:
        """Whether it is worth having for any rows of this shape, so that it may be built ahead of the queries."""
        return False

    @staticmethod
    def wins_on_any_request(shape: Shape) -> bool:
        """Whether, once built, it always beats the engine that is cheapest to build, so that no cost need be found."""
        return False

    def __init__(self, rows: DenseOrSparse, metric: Metric, algorithm: Algorithm, threads: int) -> None:
        """Prepare the rows, which nobody will change, for requests under `metric` or another that it supports."""

    def rows(self) -> DenseOrSparse:
        """The rows as they were given."""

    def nearest(self, request: NearestRequest, distances: Array, rows: Array) -> int | None:
        """Fill `distances` and `rows`, both (queries, k), in the order of (distance, row).

        A place for which there is no row gets an infinite distance and the number of rows, or under a finite
        `max_distance` any larger number. If the engine `counts_steps`, it returns those of all queries together.
        """

    def within(self, request: RadiusRequest, receive: Receiver) -> int | None:
        """Hand `receive` the neighbours of every query. If the engine `counts_steps`, it returns them."""


ENGINES: list[type[Engine]] = []


def register_engine(engine: type[Engine]) -> None:
    """Let the planners of all later indexes choose this engine. Among equal costs, the earlier engine wins."""
    ENGINES.append(engine)


def engines_for(traits: MetricTraits, *, is_sparse: bool) -> tuple[type[Engine], ...]:
    """The registered engines that can search such rows under such a metric."""
    return _supporting(tuple(ENGINES), traits, is_sparse=is_sparse)


@lru_cache(maxsize=64)  # asking every engine would be a tenth of the time that a small tree takes to build
def _supporting(
    engines: tuple[type[Engine], ...], traits: MetricTraits, *, is_sparse: bool
) -> tuple[type[Engine], ...]:
    return tuple(engine for engine in engines if engine.supports(traits, is_sparse=is_sparse))


def probe(engine: Engine, request: NearestRequest) -> float:
    """The steps that an engine takes for one query of the request, averaged over a few."""
    queries = selected(request.queries, spread_rows(request.queries.shape[0], PROBES))
    shape = (queries.shape[0], request.k)
    few = request._replace(queries=queries, threads=1)
    return (engine.nearest(few, np.empty(shape), np.empty(shape, np.int64)) or 0) / queries.shape[0]

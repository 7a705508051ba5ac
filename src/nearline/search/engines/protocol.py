"""What an engine is, and the registry of all engines.

Whatever reaches an engine has been validated. Its rows are in the form of `storage.in_stored_form`. There is at least
one query, and k is at most the number of rows, or of those that its selection lists. Dense rows under a metric that
`is_measured` get queries in that form too. Otherwise the queries are as the caller gave them, dense or sparse.

Every engine gives the same answer to the bit, so the choice among them matters only to speed.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import ClassVar, Literal, Protocol, TypeAlias

import numpy as np

from nearline.runtime.alerts import silenced
from nearline.runtime.arrays import Array, frozen
from nearline.search.engines.storage import DenseOrSparse
from nearline.search.filters.frames import spread_rows
from nearline.search.metrics.protocol import Metric, MetricTraits
from nearline.search.results.radius import Receiver
from nearline.search.results.requests import NearestRequest, RadiusRequest

# "auto" puts off a costly engine until the queries would pay for it, and "eager" builds it at once if it is sure to be
# worth having. The name of an engine asks for that one, wherever it supports the metric.
Algorithm: TypeAlias = Literal["auto", "eager", "tree", "scan"]
Shape: TypeAlias = tuple[int, int]  # of the rows

PROBES = 16  # queries, on which an engine's steps are counted
_COPIED_SHARE = 4  # by default, the selected rows are copied if they are at most one in so many


class Engine(Protocol):
    """A way of searching. Its class says what it supports and costs, and an instance holds one set of rows.

    Costs are in nanoseconds on one core, though only their ratios matter. Where no formula predicts the work of a
    search, as for a tree, the engine counts *steps* of its own choosing, and the planner keeps track of them.
    An instance may be searched from many threads at once.
    """

    name: ClassVar[str]
    # False if it lays out a copy of its own, and lets go of the rows it is given.
    keeps_rows: ClassVar[bool] = True
    counts_steps: ClassVar[bool] = False

    @staticmethod
    def supports(traits: MetricTraits, *, is_sparse: bool) -> bool:
        """Whether it can search such rows under such a metric."""

    @staticmethod
    def accepts(rows: Callable[[], DenseOrSparse]) -> bool:
        """Whether it can hold these very rows, which may cost a copy to see."""
        return True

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

    @staticmethod
    def copy_pays(shape: Shape, selected: int, queries: int, k: int) -> bool:
        """Whether a request for so few selected rows is answered sooner from a copy of just those."""
        return selected * _COPIED_SHARE <= shape[0]

    def __init__(self, rows: DenseOrSparse, metric: Metric, algorithm: Algorithm, threads: int) -> None:
        """Prepare the rows, which nobody will change, for requests under `metric` or another that it supports."""

    def rows(self) -> DenseOrSparse:
        """The rows as they were given."""

    def saved_rows(self) -> DenseOrSparse:
        """The rows in their most compact form, from which an engine of this class can be built again."""
        return self.rows()

    def some_rows(self, numbers: Array) -> DenseOrSparse:
        """A copy of the rows with these numbers."""
        return self.rows()[numbers]

    def prepare(self, metric: Metric, threads: int) -> None:
        """Build and compile all that any request under this metric can need. By default, ask one of each kind."""
        query = self.some_rows(np.zeros(1, np.intp))
        query = frozen(query) if isinstance(query, np.ndarray) else query
        with silenced():
            self.nearest(
                NearestRequest(query, metric, 1, 1, math.inf), np.empty((1, 1)), np.empty((1, 1), np.int64)
            )
            self.within(RadiusRequest(query, metric, 1, frozen(np.zeros(1))), lambda batch: None)

    def nearest(self, request: NearestRequest, distances: Array, rows: Array) -> int | None:
        """Fill `distances` and `rows`, both (queries, k), in the order of (distance, row).

        A place for which there is no row gets an infinite distance and the number of rows. Under a finite
        `max_distance` or a selection, it may get any larger number. If the engine `counts_steps`, it returns those of
        all queries together.
        """

    def within(self, request: RadiusRequest, receive: Receiver) -> int | None:
        """Hand `receive` the neighbours of every query. If the engine `counts_steps`, it returns them."""

    def around(self, metric: Metric, query: Array, radius: float) -> tuple[Array, Array] | None:
        """The distances and rows within a radius of one float64 vector, in any order, or None to leave it to `within`.

        This is for an engine that is so quick that a request and its batches would take most of the time.
        """
        return None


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
    few = request.for_queries(spread_rows(request.queries.shape[0], PROBES))._replace(threads=1)
    shape = (few.queries.shape[0], request.k)
    return (engine.nearest(few, np.empty(shape), np.empty(shape, np.int64)) or 0) / shape[0]

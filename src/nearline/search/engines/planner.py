"""The one place that chooses an engine. It knows the engines only by their costs.

Of the engines that support a metric, the one that is cheapest to build is the *fallback*, and the others are its
*rivals*. On dense rows under an Lp metric, those are the scan and the tree.

- At first only the fallback is built, unless a rival is sure to be worth having and is quick to build or is wanted
  eagerly.
- A rival is built once it would have saved its own cost on the requests so far. So a few queries never wait for a tree.
- The other engines are then dropped, because one copy of the data is enough. One that is needed again is built again.
- Among engines that are built, each request goes to the cheapest. Where that depends on steps, these are remembered
  from the last request of the same kind, and are counted afresh on a few queries of any large one.
- The choice for a single query stands for the next few like it, since choosing would take longer than some searches.
- `prepare` builds at once whichever engines would win, and nothing is built after it.
- Where a request selects so few rows that its engine would mostly meet others, a copy of those rows is scanned.

Threads share a planner without a lock. A race can lose a count or build an engine twice, and neither changes an answer.
"""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.search.engines.protocol import (
    PROBES,
    Algorithm,
    Engine,
    NearestRequest,
    RadiusRequest,
    Shape,
    engines_for,
    probe,
)
from nearline.search.engines.storage import DenseOrSparse, in_stored_form, is_sparse
from nearline.search.filters.frames import spread_rows
from nearline.search.metrics.protocol import Metric, MetricTraits
from nearline.search.results.radius import NeighbourBatch, Receiver
from nearline.search.results.selection import ALL_ROWS

# In nanoseconds: a rival that is this quick to build, and sure to win, is not put off until it is needed.
_QUICK_BUILD = 5e6
# From this many queries on, probing adds too little to a request to matter.
_ALWAYS_PROBED = 16 * PROBES
# A radius search is costed as a search for this many neighbours that is cut off at one of its radii.
_RADIUS_K = 64
# `prepare` keeps the engines that are cheapest for these numbers of queries, each for this many neighbours.
_PREPARED_BATCHES = (1, 2048)
_PREPARED_K = 10
_HABIT_LENGTH = 16  # single queries for which one choice stands


class _Options(NamedTuple):
    fallback: type[Engine]
    rivals: list[type[Engine]]


class _Habit(NamedTuple):
    """The engine that was last chosen for a single query with such a metric and this k."""

    traits: MetricTraits
    k: int
    engine: type[Engine]


def _options(
    shape: Shape,
    rows: Callable[[], DenseOrSparse],
    traits: MetricTraits,
    algorithm: Algorithm,
    *,
    is_sparse: bool,
) -> _Options:
    """The engines that may serve. One that `algorithm` names has no rivals."""
    engines = [engine for engine in engines_for(traits, is_sparse=is_sparse) if engine.accepts(rows)]
    for engine in engines:
        if engine.name == algorithm:
            return _Options(engine, [])
    fallback, *rivals = sorted(engines, key=lambda engine: engine.build_cost(shape))
    return _Options(fallback, rivals)


def first_engine(rows: DenseOrSparse, metric: Metric, algorithm: Algorithm) -> type[Engine]:
    """The engine that a planner builds before it has seen a query."""
    options = _options(rows.shape, lambda: rows, metric.traits, algorithm, is_sparse=is_sparse(rows))
    for rival in options.rivals:
        is_due = algorithm == "eager" or rival.build_cost(rows.shape) < _QUICK_BUILD
        if is_due and rival.wins_on_any_data(rows.shape):
            return rival
    return options.fallback


def _kind(engine: type[Engine], request: NearestRequest) -> Hashable:
    """What requests have in common if they take an engine about as many steps. Their metrics can differ only in p."""
    numbers = request.selection.numbers
    selected = 0 if numbers is None else len(numbers).bit_length()
    power = getattr(request.metric, "p", None)
    return engine, power, request.k.bit_length(), request.max_distance < math.inf, selected


class Planner:
    """The engines of one set of valid rows, and the choice among them.

    If the `first_engine` keeps the rows, they must be a copy that nobody else has. A caller that has asked for that
    engine passes it as `first`.
    """

    def __init__(
        self,
        rows: DenseOrSparse,
        metric: Metric,
        algorithm: Algorithm,
        threads: int,
        first: type[Engine] | None = None,
    ) -> None:
        self.shape: Shape = rows.shape
        self._metric = metric
        self._algorithm = algorithm
        self._is_sparse = is_sparse(rows)
        self._known_options: dict[MetricTraits, _Options] = {}
        self._steps: dict[Hashable, float] = {}  # for a query of each kind, when last counted or guessed
        self._spent = 0.0  # on requests, since a rival was last built
        self._unrivalled: dict[MetricTraits, Engine] = {}  # where there is no choice left to make
        self._prepared: dict[type[Engine], Engine] = {}  # these are never dropped
        self._habit: _Habit | None = None
        self._habit_uses = 0
        first = first or first_engine(rows, metric, algorithm)
        # This is only ever replaced whole, so that no thread sees it empty.
        self.built: dict[type[Engine], Engine] = {first: first(rows, metric, algorithm, threads)}
        if first.name == algorithm:
            self._unrivalled[metric.traits] = self.built[first]

    def with_rows(self, rows: DenseOrSparse) -> "Planner":
        """A planner like this one, of other rows of the same kind, which nobody will change."""
        return Planner(rows, self._metric, self._algorithm, 1, next(iter(self.built)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.saved_rows(), self._metric, self._algorithm)

    def rows(self) -> DenseOrSparse:
        """The rows, if possible from an engine that has them at hand."""
        return self._keeper().rows()

    def some_rows(self, numbers: Array) -> DenseOrSparse:
        """A copy of the rows with these numbers."""
        return self._keeper().some_rows(numbers)

    def saved_rows(self) -> DenseOrSparse:
        """The rows in their most compact form, which a planner takes too."""
        return self._keeper().saved_rows()

    def _keeper(self) -> Engine:
        engines = list(self.built.values())
        return next((engine for engine in engines if engine.keeps_rows), engines[0])

    def prepare(self, metric: Metric, threads: int) -> None:
        """Build and compile all that any request under this metric can need. The rows stand in for its queries."""
        options = self._options_for(metric.traits)
        winners = {options.fallback}
        if options.rivals:
            sample = frozen(self.some_rows(spread_rows(self.shape[0], PROBES)))
            request = NearestRequest(sample, metric, threads, min(_PREPARED_K, self.shape[0]), math.inf)
            winners = {self._cheapest_of_all(options, request, queries) for queries in _PREPARED_BATCHES}
        if len(winners) > 1:
            winners.add(options.fallback)
        engines = {winner: self._ready(winner, threads) for winner in winners}
        for engine in engines.values():
            engine.prepare(metric, threads)
        self._prepared |= engines
        self.built = dict(self._prepared)
        self._known_options[metric.traits] = _Options(
            options.fallback if options.fallback in winners else winners.pop(),
            [rival for rival in options.rivals if rival in winners],
        )
        self._unrivalled = {}

    def _cheapest_of_all(self, options: _Options, sample: NearestRequest, queries: int) -> type[Engine]:
        """The engine, built or not, that would best answer this many queries like those of the sample."""
        request = sample._replace(queries=np.broadcast_to(sample.queries[0], (queries, self.shape[1])))

        def cost(engine: type[Engine]) -> float:
            if engine.wins_on_any_request(self.shape):
                return 0.0
            if engine in self.built and engine.counts_steps:
                return engine.search_cost(self.shape, request, probe(self.built[engine], sample))
            return engine.search_cost(self.shape, request, engine.guess_steps(self.shape, self.rows, sample))

        return min([options.fallback, *options.rivals], key=cost)

    def nearest(self, request: NearestRequest) -> tuple[Array, Array]:
        """The distances and rows, both (queries, k). A place without a row has (inf, the number of rows)."""
        count = request.queries.shape[0]
        distances = np.empty((count, request.k))
        rows = np.empty((count, request.k), np.int64)
        if count == 0:
            return distances, rows
        settled = self._settled(request.metric.traits, request.k, count)
        engine = settled or self.choose(request)
        numbers = request.selection.numbers
        if numbers is not None and engine.copy_pays(self.shape, len(numbers), count, request.k):
            copy = self._copy_of(numbers)
            distances, rows = copy.nearest(request._replace(selection=request.selection.of_copied_rows()))
            return distances, np.append(numbers.astype(np.int64), self.shape[0])[rows]
        steps = engine.nearest(request, distances, rows)
        if steps is not None and not settled:
            self._steps[_kind(type(engine), request)] = steps / count
        if request.max_distance < math.inf or request.selection is not ALL_ROWS:
            np.minimum(rows, self.shape[0], out=rows)
        return distances, rows

    def within(self, request: RadiusRequest, receive: Receiver) -> None:
        """Hand `receive` the neighbours of every query."""
        count = len(request.radii)
        if count == 0:
            return
        k = min(_RADIUS_K, self.shape[0])
        radius = float(request.radii[count // 2])
        alike = NearestRequest(request.queries, request.metric, request.threads, k, radius, request.selection)
        settled = self._settled(request.metric.traits, k, count)
        engine = settled or self.choose(alike)
        numbers = request.selection.numbers
        if numbers is not None and engine.copy_pays(self.shape, len(numbers), count, 1):
            self._copy_of(numbers).within(
                request._replace(selection=request.selection.of_copied_rows()),
                lambda batch: receive(_renumbered(batch, numbers)),
            )
            return
        steps = engine.within(request, receive)
        if steps is not None and not settled:
            self._steps[_kind(type(engine), alike)] = steps / count

    def around(self, metric: Metric, query: Array, radius: float) -> tuple[Array, Array] | None:
        """What `Engine.around` gives, or None if an engine has yet to be chosen."""
        engine = self._unrivalled.get(metric.traits) or self._settled(
            metric.traits, min(_RADIUS_K, self.shape[0]), 1
        )
        return None if engine is None else engine.around(metric, query, radius)

    def _settled(self, traits: MetricTraits, k: int, queries: int) -> Engine | None:
        """The engine for a request, if there is no need to choose."""
        engine = self._unrivalled.get(traits)
        if engine is None and queries == 1 and self._habit_uses < _HABIT_LENGTH:
            habit = self._habit
            if habit is not None and habit.traits is traits and habit.k == k:
                self._habit_uses += 1
                return self.built.get(habit.engine)
        return engine

    def _copy_of(self, numbers: Array) -> "Planner":
        return Planner(frozen(self.some_rows(numbers)), self._metric, "scan", threads=1)

    def _options_for(self, traits: MetricTraits) -> _Options:
        options = self._known_options.get(traits)
        if options is None:
            options = _options(
                self.shape, self.saved_rows, traits, self._algorithm, is_sparse=self._is_sparse
            )
            self._known_options[traits] = options
        return options

    def choose(self, request: NearestRequest) -> Engine:
        """The engine that is to answer this request, built if need be."""
        traits = request.metric.traits
        options = self._options_for(traits)
        fallback, rivals = options
        if not rivals:
            best = fallback
        elif len(rivals) == 1 and rivals[0] in self.built and rivals[0].wins_on_any_request(self.shape):
            [best] = rivals
        else:
            best = self._cheapest(options, request)
            self._habit = _Habit(traits, request.k, best) if request.queries.shape[0] == 1 else None
            self._habit_uses = 0
            return self._ready(best, request.threads)
        engine = self._unrivalled[traits] = self._ready(best, request.threads)
        return engine

    def _ready(self, wanted: type[Engine], threads: int) -> Engine:
        """The instance of an engine, which is built beside the others if there is none."""
        engine = self.built.get(wanted)
        if engine is None:
            engine = self._new_engine(wanted, threads)
            self.built = {**self.built, wanted: engine}
        return engine

    def _cheapest(self, options: _Options, request: NearestRequest) -> type[Engine]:
        """The engine with the least cost for this request. A rival whose time has come is built on the way."""
        best = options.fallback
        least = self._guessed_cost(best, request)
        unbuilt = []
        for rival in options.rivals:
            engine = self.built.get(rival)
            if engine is None:
                unbuilt.append(rival)
            elif (cost := self._probed_cost(engine, request)) < least:
                best = rival
                least = cost
        if unbuilt:
            self._spent += least * (1 + self._habit_uses if request.queries.shape[0] == 1 else 1)
        for rival in unbuilt:
            if self._has_earned_its_build(rival, request, least):
                engine = self._new_engine(rival, request.threads)
                self.built = {**self._prepared, rival: engine}
                self._unrivalled = {}
                self._spent = 0.0
                return rival if self._probed_cost(engine, request) < least else best
        return best

    def _has_earned_its_build(
        self, rival: type[Engine], request: NearestRequest, present_cost: float
    ) -> bool:
        """Whether the rival would have saved its own cost by now, had all requests so far been like this one."""
        build_cost = rival.build_cost(self.shape)
        if self._spent < build_cost:  # then even a guess, which may take a while, is not needed
            return False
        cost = self._guessed_cost(rival, request)
        return cost < present_cost and self._spent * (1 - cost / present_cost) >= build_cost

    def _guessed_cost(self, engine: type[Engine], request: NearestRequest) -> float:
        """The cost of a request to an engine that need not be built."""
        if not engine.counts_steps:
            return engine.search_cost(self.shape, request, 0.0)
        kind = _kind(engine, request)
        if kind not in self._steps:
            self._steps[kind] = engine.guess_steps(self.shape, self.rows, request)
        return engine.search_cost(self.shape, request, self._steps[kind])

    def _probed_cost(self, engine: Engine, request: NearestRequest) -> float:
        """The cost of a request to an engine that is built."""
        if not engine.counts_steps:
            return engine.search_cost(self.shape, request, 0.0)
        kind = _kind(type(engine), request)
        count = request.queries.shape[0]
        if kind not in self._steps and count < PROBES:
            return 0.0  # a probe would be as much work as the request, so that is the probe
        if kind not in self._steps or count >= _ALWAYS_PROBED:
            self._steps[kind] = probe(engine, request)
        return engine.search_cost(self.shape, request, self._steps[kind])

    def _new_engine(self, engine: type[Engine], threads: int) -> Engine:
        return engine(self.rows(), self._metric, self._algorithm, threads)


def _renumbered(batch: NeighbourBatch, numbers: Array) -> NeighbourBatch:
    return batch._replace(rows=numbers[batch.rows].astype(np.int64))


def _unpickled(rows: DenseOrSparse, metric: Metric, algorithm: Algorithm) -> Planner:
    """The planner of a pickle. Kernels get rows of their own, since these may lie in a mapped file."""
    if metric.traits.is_measured and first_engine(rows, metric, algorithm).keeps_rows:
        rows = rows.copy()
    return Planner(in_stored_form(rows, metric.traits), metric, algorithm, threads=1)

"""The list of each point's neighbours. Data that does not fit in memory is searched block by block."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from nearline.estimators.neighbors.unsupervised import NearestNeighbors
from nearline.linear.design.design import Design
from nearline.linear.summary.summarise import Sample, summarise
from nearline.linear.summary.summary import Summary
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.threads import spans
from nearline.search import Candidates, Neighbourhoods
from nearline.tables.columns.tallies import Numbers
from nearline.tables.reading.budget import Budget
from nearline.tables.tasks.points import Points, chunks

# At the peak of a search, in bytes: for each value of the data or the queries, and for each neighbour found.
_PER_VALUE, _PER_NEIGHBOUR = 32, 128
_WRITTEN_AT_ONCE = 1 << 16


class Measure(NamedTuple):
    """What the user has said of distances."""

    metric: str
    p: float
    scale: bool
    degrees: bool


class _Space(NamedTuple):
    """Brings values to the units in which they are measured."""

    degrees: bool
    center: Array | None = None
    spread: Array | None = None

    def __call__(self, values: Array) -> Array:
        if self.degrees:
            return np.radians(values, dtype=float)
        return values if self.center is None else (values - self.center) / self.spread


def neighbour_list(
    data: Points, queries: Points | None, k: int, measure: Measure, budget: Budget, cluster: Any = None
) -> Iterator[dict[str, Array]]:
    """Columns with one entry for each query and rank, part by part. Without queries, of the data's own rows."""
    own, queries, (count, width) = queries is None, queries or data, data.values.shape
    if queries.values.shape[1] != width:
        raise NearlineError(f"the queries have {queries.values.shape[1]} columns, and the data {width}")
    if k > count - own:
        raise NearlineError(f"-k is {k}, but there are only {count - own} rows to choose from")
    space, model = _prepared(data, measure)
    size = max(budget.size // 2 // (_PER_VALUE * width), 64)
    at_once = max(budget.size // 2 // (_PER_VALUE * width + _PER_NEIGHBOUR * (k + own)), 64)
    with ExitStack() as stack:
        blocks: Parts[Any] = Parts(*data.blocks(size))
        if cluster is not None:
            from nearline.cluster.connection import connected
            from nearline.cluster.partitions import spread, worker_threads

            client = stack.enter_context(connected(cluster))
            blocks = spread(data.blocks(min(size, -(-count // worker_threads(client)))), client)
        elif count <= size:  # one index serves all queries
            model.fit(space(data.values[:]))
            at_once = min(at_once, max(1, 16 * _WRITTEN_AT_ONCE // k))
        for first, asked in queries.blocks(at_once):
            work = partial(_nearest, model, space, asked, k + own)
            found = blocks.map_reduce(work, partial(Candidates.merge, k=k + own)).found
            distances, rows = found.table_of_others(k, first) if own else found.table(k)
            for span in spans(len(rows), _WRITTEN_AT_ONCE // k):
                yield {
                    "row": queries.numbers(first + np.arange(span.start, span.stop)).repeat(k),
                    "rank": np.tile(np.arange(1, k + 1), span.stop - span.start),
                    "neighbor": data.numbers(rows[span].ravel()),
                    "distance": distances[span].ravel(),
                }


def _nearest(model: Any, space: _Space, queries: Any, k: int, block: tuple[int, Any]) -> Candidates:
    first, values = block
    if not model.__sklearn_is_fitted__():
        model = clone(model).fit(space(values[:]))
    distances, rows = model.kneighbors(space(queries[:]), min(k, model.n_samples_fit_))
    return Candidates(Neighbourhoods.of_table(distances, first + rows))


def _prepared(data: Points, measure: Measure) -> tuple[_Space, NearestNeighbors]:
    """What is learnt from the data is learnt in chunks of a fixed size, so that the budget changes no bit."""
    metric, space, count = measure.metric, _Space(measure.degrees), data.values.shape[0]

    def tally() -> Numbers:
        return reduce(
            Numbers.merge, (Numbers.of(space(chunk).astype(float)) for _, chunk in chunks(data.values))
        )

    if measure.degrees and metric != "haversine":
        raise NearlineError("--degrees goes with --metric haversine")
    if metric == "haversine":
        quarter_turn = 90 if measure.degrees else np.pi / 2
        if max(-(found := tally()).least[0], found.most[0]) > np.pi / 2 + 1e-6:
            raise NearlineError(
                f"--metric haversine takes latitude and then longitude, but the first column goes beyond "
                f"±{quarter_turn:.3g}; "
                + "give --degrees if they are not radians, or " * (not measure.degrees)
                + "put them in order with --features"
            )
    if measure.scale and not measure.degrees:
        found = tally()
        space = _Space(False, found.mean, np.where(found.least < found.most, found.deviation, 1))
    parameters = None
    if metric == "seuclidean":
        parameters = {"V": tally().deviation ** 2 * count / max(count - 1, 1)}
    elif metric == "mahalanobis":
        samples = (
            Sample(Design(space(chunk)), np.empty((len(chunk), 0))) for _, chunk in chunks(data.values)
        )
        factor = reduce(Summary.merge, map(summarise, samples)).factor
        parameters = {"V": factor.T @ factor / max(count - 1, 1)}
    return space, NearestNeighbors(metric=metric, p=measure.p, metric_params=parameters)

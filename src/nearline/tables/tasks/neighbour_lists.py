"""The list of each point's neighbours, within a memory budget.

Half of the budget goes to a block of the data, and half to a block of queries with their neighbours. Each block of
queries is searched in every block of the data, here or on a cluster, and the nearest candidates are merged. Data that
fits in one block is indexed only once. Where the data is its own query, one more neighbour is sought, and each point
is then taken off its own list.

What is learnt from the data (the columns' scales, or a metric's variances) is learnt in chunks of a fixed size, so
the budget changes no bit of the answer.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from nearline.estimators.neighbors.unsupervised import NearestNeighbors
from nearline.linear.design.design import Design
from nearline.linear.summary.observations import Observations
from nearline.linear.summary.summarise import summarise
from nearline.linear.summary.summary import Summary
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError, DataError, option, option_name
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.threads import spans
from nearline.runtime.text import quoted
from nearline.search import Candidates, Neighbourhoods
from nearline.tables.columns.tallies import Numbers
from nearline.tables.reading.budget import Budget
from nearline.tables.tasks.points import Coordinates, PointBlock, PointSet

# At the peak of a search: for each value of the data or the queries, and for each neighbour found.
_BYTES_PER_VALUE = 32
_BYTES_PER_NEIGHBOUR = 128
_FEWEST_ROWS_IN_BLOCK = 64  # however small the budget, or the cost of each call would take over
_NEIGHBOURS_WRITTEN_AT_ONCE = 1 << 16
# With one index, a larger search at a time saves nothing, and only delays the first output.
_NEIGHBOURS_SOUGHT_AT_ONCE = 1 << 20
_POLE_TOLERANCE = 1e-6  # in radians, so that π/2 passes when it is rounded to float32


class DistanceOptions(NamedTuple):
    """What the user has said of distances."""

    metric: str
    p: float  # the power of the Minkowski metric
    scale: bool  # whether each column is brought to mean 0 and deviation 1
    degrees: bool  # whether latitude and longitude are in degrees


class NeighbourPart(NamedTuple):
    """The neighbours of some queries. Points are known by their positions."""

    queries: Array
    neighbors: Array  # (queries, k)
    distances: Array

    def columns(self, data: PointSet, queries: PointSet) -> dict[str, list[object]]:
        """The columns of the output, with an entry for each neighbour."""
        count, k = self.neighbors.shape
        owners = self.queries.repeat(k)
        neighbors = self.neighbors.ravel()
        columns = {
            "row": queries.row_numbers(owners).tolist(),
            "rank": list(range(1, k + 1)) * count,
            "neighbor": data.row_numbers(neighbors).tolist(),
            "distance": self.distances.ravel().tolist(),
        }
        for prefix, points, positions in [("", queries, owners), ("neighbor_", data, neighbors)]:
            for name, cells in points.kept.items():
                if prefix + name in columns:
                    raise ArgumentError(
                        f"cannot keep the column {quoted(name)}: the output has its own {prefix + name}"
                    )
                columns[prefix + name] = cells.take(positions).to_pylist()
        return columns

    def as_ivecs(self, data: PointSet) -> bytes:
        """A record for each query: k, and then its neighbours' places among all rows of the data's file, from 0."""
        places = self.neighbors if data.rows is None else data.rows[self.neighbors] - 1
        return np.insert(places, 0, places.shape[1], axis=1).astype("<i4").tobytes()


class _Rescaling(NamedTuple):
    """Brings values to the units in which their distances are measured."""

    is_in_degrees: bool = False
    center: Array | None = None
    spread: Array | None = None

    def __call__(self, coordinates: Coordinates) -> Array:
        values = coordinates[:]
        if self.is_in_degrees:
            return np.radians(values, dtype=float)
        return values if self.center is None else (values - self.center) / self.spread


def neighbour_list(
    data: PointSet,
    queries: PointSet | None,
    k: int,
    options: DistanceOptions,
    budget: Budget,
    cluster: str | None = None,
) -> Iterator[NeighbourPart]:
    """The `k` nearest points of each query, a few queries at a time.

    Without `queries`, each row of the data is a query, and is not its own neighbour.
    """
    is_own_query = queries is None
    queries = data if queries is None else queries
    count, width = data.values.shape
    if queries.values.shape[1] != width:
        raise DataError(f"the queries have {queries.values.shape[1]} columns, and the data {width}")
    choices = count - 1 if is_own_query else count
    if k > choices:
        raise ArgumentError(f"-k is {k}, but there are only {choices} rows to choose from")
    sought = k + 1 if is_own_query else k

    rescaling = _rescaling_for(data, options)
    parameters = _metric_parameters(data, rescaling, options.metric)
    model = NearestNeighbors(metric=options.metric, p=options.p, metric_params=parameters)
    data_at_once = _rows_in_half(budget, _BYTES_PER_VALUE * width)
    queries_at_once = _rows_in_half(budget, _BYTES_PER_VALUE * width + _BYTES_PER_NEIGHBOUR * sought)
    if cluster is None and count <= data_at_once:
        model.fit(rescaling(data.values))
        queries_at_once = min(queries_at_once, max(1, _NEIGHBOURS_SOUGHT_AT_ONCE // k))

    with _data_blocks(data, data_at_once, cluster) as blocks:
        for asked in queries.blocks(queries_at_once):
            search = partial(_nearest_in_block, model, rescaling, asked.values, sought)
            found = blocks.map_reduce(search, partial(Candidates.merge, k=sought)).found
            distances, positions = found.table_of_others(k, asked.first) if is_own_query else found.table(k)
            for span in spans(len(positions), _NEIGHBOURS_WRITTEN_AT_ONCE // k):
                yield NeighbourPart(
                    asked.first + np.arange(span.start, span.stop), positions[span], distances[span]
                )


def _rows_in_half(budget: Budget, bytes_per_row: int) -> int:
    return max(budget.size // 2 // bytes_per_row, _FEWEST_ROWS_IN_BLOCK)


@contextmanager
def _data_blocks(data: PointSet, most_rows: int, cluster: str | None) -> Iterator[Parts[PointBlock]]:
    """The data in blocks, to be visited here or on a cluster, where every worker's thread gets at least one."""
    if cluster is None:
        yield Parts(*data.blocks(most_rows))
        return
    from nearline.cluster.connection import connected
    from nearline.cluster.partitions import spread, worker_threads

    with connected(cluster) as client:
        rows_per_thread = math.ceil(data.values.shape[0] / worker_threads(client))
        yield spread(data.blocks(min(most_rows, rows_per_thread)), client)


def _nearest_in_block(
    model: NearestNeighbors, rescaling: _Rescaling, queries: Coordinates, k: int, block: PointBlock
) -> Candidates:
    """Each query's nearest `k` in one block of the data. A model that is fitted already holds the only block."""
    if not model.__sklearn_is_fitted__():
        model = clone(model).fit(rescaling(block.values))
    distances, positions = model.kneighbors(rescaling(queries), min(k, model.n_samples_fit_))
    return Candidates(Neighbourhoods.of_table(distances, block.first + positions))


def _rescaling_for(data: PointSet, options: DistanceOptions) -> _Rescaling:
    if options.degrees and options.metric != "haversine":
        raise ArgumentError(f"{option_name('degrees')} goes with {option('metric', 'haversine')}")
    rescaling = _Rescaling(is_in_degrees=options.degrees)
    if options.metric == "haversine":
        _check_latitudes(data, rescaling)
    if not options.scale or options.degrees:
        return rescaling
    columns = _column_statistics(data, rescaling)
    return _Rescaling(
        center=columns.mean, spread=np.where(columns.least < columns.most, columns.deviation, 1)
    )


def _check_latitudes(data: PointSet, rescaling: _Rescaling) -> None:
    columns = _column_statistics(data, rescaling)
    if max(-columns.least[0], columns.most[0]) > np.pi / 2 + _POLE_TOLERANCE:
        pole = 90 if rescaling.is_in_degrees else np.pi / 2
        remedy = f"put them in order with {option('features')}"
        if not rescaling.is_in_degrees:
            remedy = f"give {option('degrees', value=True)} if they are not radians, or {remedy}"
        raise DataError(
            f"{option('metric', 'haversine')} takes latitude and then longitude, but the first column goes beyond "
            f"±{pole:.3g}; {remedy}"
        )


def _column_statistics(data: PointSet, rescaling: _Rescaling) -> Numbers:
    return reduce(
        Numbers.merge, (Numbers.of(rescaling(chunk.values).astype(float)) for chunk in data.chunks())
    )


def _metric_parameters(data: PointSet, rescaling: _Rescaling, metric: str) -> dict[str, Array] | None:
    """The sample variances or covariance of the data, for a metric that needs them."""
    count = data.values.shape[0]
    degrees_of_freedom = max(count - 1, 1)
    if metric == "seuclidean":
        return {"V": _column_statistics(data, rescaling).deviation ** 2 * count / degrees_of_freedom}
    if metric == "mahalanobis":
        summaries = (_summary_of(rescaling(chunk.values)) for chunk in data.chunks())
        factor = reduce(Summary.merge, summaries).factor
        return {"V": factor.T @ factor / degrees_of_freedom}
    return None


def _summary_of(values: Array) -> Summary:
    no_targets = np.empty((len(values), 0))
    return summarise(Observations(Design(values), no_targets))

"""What the embedded metrics share. An *embedding* is a map of the rows under which a plain Lp search bounds a metric.

The Lp search proposes rows, and the metric's own reference distance decides. So the map need not be exact: it must only
come with a radius that is large enough, rounding included.

The allowances for rounding are relative, by _SLACK, and absolute, in proportion to the query's own size. The latter
also covers the row's, since a row within the radius is no larger than the query plus that radius.
"""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, check_finite, frozen, real_array
from nearline.runtime.errors import ArgumentError
from nearline.search.metrics.lp import Lp
from nearline.search.metrics.protocol import TINY, MeasuredMetric, MetricTraits

EMBEDDED = MetricTraits(is_measured=True, has_embedding=True)

# Thousands of times the rounding of a sum over a thousand columns, and still too small to cost any search time.
_SLACK = 2.0**-30


class EmbeddedMetric(MeasuredMetric, Protocol):
    """A metric that is searched through an embedding. `origin` is any point near the middle of the rows."""

    def embed(self, rows: Array, origin: Array) -> Array:
        """The rows under the map, which is worked out in float64."""

    def inner_metric(self, columns: int) -> Lp:
        """The metric to use on embedded rows that have this many columns."""

    def inner_radii(self, radii: Array, queries: Array, origin: Array) -> Array:
        """For each query, an inner distance that no row within its radius exceeds.

        This allows for the rounding of the embedding and of both distances.
        """

    def separating_columns(self) -> Array | None:
        """A mask of the columns in which any difference makes the true distance positive, for `warn_of_underflow`.

        None if there is nothing to warn of.
        """


def widened(radii: Array, sizes: Array | float, columns: int, p: float = 2) -> Array:
    """The radii with both allowances for rounding, for queries of these sizes."""
    slack = _SLACK * (1 + columns / 1000) / min(p, 1)
    return (radii + TINY) * (1 + slack) + sizes * 2.0**-48


def checked_parameter(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Array:
    """A metric's parameter as a read-only float64 copy. If it is a vector, it may not be negative."""
    array = np.array(real_array(value, name), np.float64)
    if array.shape != shape:
        raise ArgumentError(f"{name} must have the shape {shape}, to match the columns; got {array.shape}")
    check_finite(array, name)
    if len(shape) == 1 and array.min() < 0:
        raise ArgumentError(f"{name} cannot contain negative values")
    return frozen(array)


def warn_of_underflow(metric: EmbeddedMetric, data: Any, queries: Any, distances: Array, rows: Array) -> None:
    """Warn if a query's last neighbour at distance 0 is there by rounding alone.

    `data` and `queries` are both dense or both sparse.
    """
    separating = metric.separating_columns()
    if separating is None:
        return
    places = np.flatnonzero(distances[:, 0] == 0)
    if not len(places):
        return
    lasts = rows[places, (distances[places] == 0).sum(axis=1) - 1]
    if ((data[lasts] != queries[places]) @ separating).any():
        warn(
            "some distances are too small for float64 and count as 0; scale the data or the metric's weights up"
        )

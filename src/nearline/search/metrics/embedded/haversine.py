"""The distance along a sphere. A chord is shorter than its arc, so it is embedded as the sphere itself."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.runtime.kernels.compile import methods
from nearline.search.metrics.embedded.embedding import EMBEDDED, widened
from nearline.search.metrics.lp import Euclidean, Lp
from nearline.search.metrics.protocol import MetricTraits, Point

# The most that a latitude and a longitude can be, with room for the rounding of float32.
_LARGEST_ANGLES = np.array([math.pi / 2, 2 * math.pi]) + 1e-6


def _check_radians(values: Any) -> None:
    """Refuse (latitude, longitude) that can only be degrees."""
    rows = values.astype(np.float64) if isinstance(values, np.ndarray) else values.toarray()
    beyond = (np.abs(rows) > _LARGEST_ANGLES).any(axis=1)
    if beyond.any():
        raise DataError(
            f"haversine needs (latitude, longitude) in radians, but a row holds {rows[np.argmax(beyond)].tolist()}; "
            "put latitude first, and convert degrees with numpy.radians"
        )


_HAVERSINE = replace(EMBEDDED, check_domain=_check_radians)


@methods
class Haversine(NamedTuple):
    """The distance 2 arcsin √(sin²(Δlat / 2) + cos lat₁ cos lat₂ sin²(Δlon / 2)), embedded on the unit sphere."""

    p: float = 2.0

    @property
    def traits(self) -> MetricTraits:
        return _HAVERSINE

    def measure(self, point: Point, query: Array) -> float:
        up = math.sin((point.at(0) - query[0]) / 2)
        across = math.sin((point.at(1) - query[1]) / 2)
        square = up * up + math.cos(point.at(0)) * math.cos(query[0]) * (across * across)
        return 2 * math.asin(math.sqrt(min(max(square, 0.0), 1.0)))

    def embed(self, rows: Array, origin: Array) -> Array:
        latitude, longitude = rows.astype(np.float64).T
        ring = np.cos(latitude)
        return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])

    def inner_metric(self, columns: int) -> Lp:
        return Euclidean()

    def inner_radii(self, radii: Array, queries: Array, origin: Array) -> Array:
        # Just past a pole, as float32 can be, the two terms of the formula cancel. A size of 2^12 adds 2^-36, which
        # covers that too.
        chords = 2 * np.sin(np.minimum(radii, math.pi) / 2)
        return widened(chords, sizes=2.0**12, columns=3)

    def separating_columns(self) -> Array | None:
        return None


def haversine(columns: int) -> Haversine:
    """The great-circle metric, for rows of latitude and longitude."""
    if columns != 2:
        raise DataError(
            f"Haversine distance only valid in 2 dimensions, latitude and longitude; got {columns}"
        )
    return Haversine()

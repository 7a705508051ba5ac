"""Reading the arguments of `KDTree` as SciPy would."""

import math
from functools import lru_cache
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nearline.runtime import arguments
from nearline.runtime.arrays import LARGEST_EXACT_INTEGER, Array, check_finite, frozen, real_array
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Floats
from nearline.search import Metric, make_metric

PairWeights: TypeAlias = ArrayLike | tuple[ArrayLike | None, ArrayLike | None] | None


class PointTree(Protocol):
    """A k-d tree of ours or of SciPy's."""

    @property
    def data(self) -> Floats: ...

    @property
    def m(self) -> int: ...

    def query_ball_point(self, x: Any, r: Any) -> Any: ...


def metric_of(p: float, eps: float, columns: int, boxsize: Array | None) -> Metric:
    """The Lp metric, in a periodic box if there is one. `eps` is only checked."""
    if eps != 0:
        arguments.number("eps", eps, ends="[]")
    if not (type(p) is float and p >= 1):  # the usual p is spared a check that would show in one query
        p = arguments.number("p", p, 1, ends="[]")
    if boxsize is None:
        return _open_metric(p, columns)
    return make_metric("periodic", columns, {"p": p, "boxsize": boxsize})


@lru_cache(maxsize=64)  # making it would be a tenth of the time of one query
def _open_metric(p: float, columns: int) -> Metric:
    return make_metric("minkowski", columns, {"p": p})


def box_around(points: Array, boxsize: ArrayLike) -> Array:
    """The period of each column, or 0 where it has none. The points must lie inside."""
    columns = points.shape[1]
    make_metric("periodic", columns, {"p": 2, "boxsize": boxsize})  # refuses what is no box
    sizes = frozen(np.full(columns, real_array(boxsize, "boxsize"), np.float64))
    outside = ((points < 0) | (points >= sizes)) & (sizes > 0)
    if outside.any():
        row, column = np.argwhere(outside)[0]
        raise DataError(
            f"data must lie in [0, boxsize), but row {row}, column {column} is {points[row, column]}"
        )
    return sizes


def query_points(x: ArrayLike, columns: int) -> Array:
    """`x` as an array of shape (..., columns)."""
    points = real_array(x, "x")
    if points.ndim == 0:
        points = points[None]
    if points.shape[-1] != columns:
        raise DataError(f"x must consist of vectors of length {columns} but has shape {points.shape}")
    return points


def wanted_ranks(k: int | ArrayLike) -> tuple[int, Array | None]:
    """The highest rank that `k` asks for, and the ranks if it is a list of them."""
    if type(k) is int and k > 0:
        return k, None
    ranks = np.asarray(k)
    if ranks.dtype.kind == "f" and (np.abs(ranks) < LARGEST_EXACT_INTEGER).all() and (ranks % 1 == 0).all():
        ranks = ranks.astype(np.int64)
    if ranks.dtype.kind not in "iu" or ranks.ndim > 1 or ranks.size == 0 or ranks.min() < 1:
        raise ArgumentError(f"k must be an integer of at least 1, or a list of them; got {k!r}")
    return int(ranks.max()), ranks if ranks.ndim == 1 else None


def largest_below(distance_upper_bound: float) -> float:
    """The largest distance that is strictly below a finite bound."""
    bound = arguments.number(
        "distance_upper_bound", np.asarray(distance_upper_bound)[()], -math.inf, ends="[]"
    )
    return math.nextafter(bound, -math.inf)


def radius_of_each(r: ArrayLike, shape: tuple[int, ...]) -> Array:
    """A flat array with the radius of each point, for points that lie in this shape."""
    radii = real_array(r, "r")
    try:
        return np.broadcast_to(radii, shape).ravel()
    except ValueError:  # NumPy's, for shapes that do not broadcast
        raise ArgumentError(
            f"r must be one radius, or one for each point, {shape}; got {radii.shape}"
        ) from None


def counting_radii(r: ArrayLike, *, cumulative: bool) -> Array:
    """The radii of `count_neighbors`: one number, or a vector."""
    radii = real_array(r, "r").astype(np.float64)
    if radii.ndim > 1 or np.isnan(radii).any():
        raise ArgumentError("r must be a number, or a one-dimensional array of numbers")
    if not cumulative and (radii.ravel()[1:] < radii.ravel()[:-1]).any():
        raise ArgumentError("r must be non-decreasing for non-cumulative counting.")
    return radii


def point_weights(weights: ArrayLike | None, points: int) -> Array | None:
    """A finite weight for each point of a tree, or None."""
    if weights is None:
        return None
    checked = real_array(weights, "weights")
    check_finite(checked, "weights")
    if checked.shape != (points,):
        raise DataError(f"weights must have one value for each of the {points} points; got {checked.shape}")
    return checked

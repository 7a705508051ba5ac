"""The weights of each query's neighbours by simple kriging, and their derivatives.

Values at a distance r have the covariance (1 + sr)·exp(−r), where s is the *smoothness*. At s = 0 that is the Matérn
covariance of order 1/2, at s = 1 that of order 3/2, and between them a mixture. Each neighbour's value also has noise,
whose variance is its *nugget*. With K the covariances among the neighbours, N their nuggets and k their covariances
with the query, the weights are w = (K + N)⁻¹k. That is regression on a basis with a centre at each neighbour.

Unlike an average, it counts neighbours that crowd together as one, follows a slope, and gives little weight in all
where no neighbour is near.
"""

from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.smoothing import lanes

LEAST_NUGGET = 1e-3  # with it, float32 leaves the weights about three digits even where neighbours coincide
_LEAST_DISTANCE = 1e-6  # to divide by. The gaps that the quotient then multiplies are 0, or nearly


class KrigingGradient(NamedTuple):
    """The derivatives of a loss by what decides the kriging weights."""

    by_log_weights: Array  # by the logarithm of each coordinate's squared scale
    by_nuggets: Array  # (queries, k)
    by_smoothness: float


class Kriging:
    """The kriging of some queries, each from its own neighbours among some points.

    Parameters
    ----------
    points, queries : array of shape (any, coordinates)
    neighbors : array of shape (queries, k)
        Row numbers of `points`. They are not checked.
    scales : array of shape (coordinates,)
        The factor on each coordinate in a distance.
    nuggets : array of shape (queries, k)
        Each is at least `LEAST_NUGGET`.
    smoothness : float
        From 0 to 1.

    Attributes
    ----------
    weights : array of shape (queries, k)
    """

    def __init__(
        self,
        points: Array,
        queries: Array,
        neighbors: Array,
        *,
        scales: Array,
        nuggets: Array,
        smoothness: float,
    ) -> None:
        count, k = neighbors.shape
        members = k + 1
        blocks = -(-count // lanes.LANES)
        self._size = (blocks, members)
        self._smoothness = np.float32(smoothness)

        self._offsets = np.zeros((blocks, members, len(scales), lanes.LANES), np.float32)
        lanes.gather_offsets(
            frozen(points, np.float32),
            frozen(queries, np.float32),
            frozen(neighbors, np.intp),
            frozen(scales, np.float32),
            self._offsets,
        )
        squares = np.empty((blocks, members * (members + 1) // 2, lanes.LANES), np.float32)
        lanes.measure_pairs(self._offsets.ravel(), *self._size, len(scales), squares.ravel())
        self._distances = np.sqrt(squares, out=squares)
        self._decays = np.negative(self._distances)
        np.exp(self._decays, out=self._decays, dtype=np.float64)  # in float32 it differs among processors

        self._factor = self._smoothness * self._distances
        self._factor += 1
        self._factor *= self._decays
        diagonal = np.cumsum(np.arange(1, members + 1)) - 1
        self._factor[:, diagonal] += lanes.in_lanes(nuggets, members)
        lanes.factorise(self._factor.ravel(), *self._size)
        self._solved = self._factor[:, -members:].copy()  # the query's row of the factor begins with L⁻¹k
        lanes.solve_upper(self._factor.ravel(), *self._size, self._solved.ravel())
        self._solved[:, k] = -1
        self.weights = lanes.in_rows(self._solved[:, :k], count)

    def gradient(self, by_weights: Array) -> KrigingGradient:
        """The derivatives of a loss whose derivatives by the weights are u, (queries, k).

        With a = (K + N)⁻¹u, the loss changes by aᵀ dk − aᵀ d(K + N) w. If a ends in 0 and w in −1 for the query, the
        derivative by the covariance of any two members i and j is −(aᵢwⱼ + aⱼwᵢ).
        """
        count, k = by_weights.shape
        minus_a = lanes.in_lanes(-by_weights, k + 1)
        lanes.solve_lower(self._factor.ravel(), *self._size, minus_a.ravel())
        lanes.solve_upper(self._factor.ravel(), *self._size, minus_a.ravel())
        by_pairs = np.empty_like(self._factor)
        lanes.symmetric_product(minus_a.ravel(), self._solved.ravel(), *self._size, by_pairs.ravel())
        by_pairs *= self._decays
        by_smoothness = np.einsum("bpl,bpl->b", by_pairs, self._distances).sum()

        # The covariance's derivative by r² is −(s + (1 − s)/r)·exp(−r)/2.
        steepness = self._distances + np.float32(_LEAST_DISTANCE)
        np.divide(1 - self._smoothness, steepness, out=steepness)
        steepness += self._smoothness
        by_pairs *= steepness
        totals = np.zeros(self._offsets.shape[2])
        lanes.sum_over_pairs(self._offsets.ravel(), *self._size, by_pairs.ravel(), totals)
        by_nuggets = lanes.in_rows(minus_a[:, :k], count) * self.weights
        return KrigingGradient(-totals / 2, by_nuggets, float(by_smoothness))

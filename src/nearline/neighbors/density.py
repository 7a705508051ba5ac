"""Kernel density estimates, as exact sums over the rows that can add to them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import quad

from nearline.runtime.arrays import Array
from nearline.search import Index

# A row whose term is below e^-80 of the largest is left out. Even 2^31 of them change no digit of the sum.
_NEGLIGIBLE = 80.0


class DensityKernel(NamedTuple):
    """A kernel as a function of u, the distance over the bandwidth."""

    log_value: Callable[[Array], Array]
    log_moment: Callable[
        [int], float
    ]  # of d ∫ K(u) u^(d−1) du, which is its integral over the unit ball's volume
    # From u and a fall, where the logarithm has fallen by that much. None for a kernel that ends at 1.
    reach: Callable[[Array, Array], Array] | None = None


def _log_cosine_moment(d: int) -> float:
    """With t = u^d the integrand stays between 0 and 1, in any number of columns."""
    moment, _ = quad(lambda t: math.cos(math.pi / 2 * t ** (1 / d)), 0, 1, epsabs=0, epsrel=1e-12, limit=200)
    return math.log(moment)


KERNELS = {
    "gaussian": DensityKernel(
        lambda u: -u * u / 2,
        lambda d: d / 2 * math.log(2) + math.lgamma(d / 2 + 1),
        lambda u, fall: np.hypot(u, np.sqrt(2 * fall)),
    ),
    "tophat": DensityKernel(np.zeros_like, lambda d: 0.0),
    "epanechnikov": DensityKernel(lambda u: np.log1p(-u * u), lambda d: math.log(2 / (d + 2))),
    "exponential": DensityKernel(np.negative, lambda d: math.lgamma(d + 1), np.add),
    "linear": DensityKernel(lambda u: np.log1p(-u), lambda d: -math.log(d + 1)),
    "cosine": DensityKernel(lambda u: np.log(np.cos(math.pi / 2 * u)), _log_cosine_moment),
}


def log_density(
    index: Index, weights: Array | None, queries: Array, bandwidth: float, kernel: DensityKernel, threads: int
) -> Array:
    """The logarithm of the weighted sum of a kernel on each row, where each kernel's integral is 1."""
    count, columns = index.shape
    with np.errstate(divide="ignore"):
        log_weights = np.zeros(count) if weights is None else np.log(weights)
    radii = np.full(len(queries), math.nextafter(bandwidth, 0))
    if kernel.reach is not None:
        nearest, rows = index.nearest(queries, 1, threads=threads)
        fall = _NEGLIGIBLE + log_weights.max() - log_weights[rows[:, 0]]
        radii = np.fmax(kernel.reach(nearest[:, 0] / bandwidth, fall) * bandwidth, nearest[:, 0])
    sums = np.full(len(queries), -math.inf)
    for span, found in index.within_parts(queries, radii, threads=threads, by_row=True):
        has_terms = np.diff(found.starts) > 0
        with np.errstate(divide="ignore", over="ignore"):
            terms = kernel.log_value(found.distances / bandwidth) + log_weights[found.rows]
        sums[span][has_terms] = np.logaddexp.reduceat(terms, found.starts[:-1][has_terms])
    log_ball = columns / 2 * math.log(math.pi) - math.lgamma(columns / 2 + 1)
    return sums - log_ball - kernel.log_moment(columns) - columns * math.log(bandwidth)

"""The residuals of a fit and the gradient that they give, in twice the precision of float64.

For each block of rows, a kernel expands the features with their rounding errors, subtracts the fit from the target, and
adds each feature's product with the weighted residuals. All numbers are extended, high + low, and each lane of a vector
keeps a sum of its own until the end.
"""

from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from nearline.linear.design.expansions import BLOCK, LANES, Expansion, ExpansionBuffers
from nearline.linear.numerics.extended import add_product, exact, times, two_sum
from nearline.linear.summary.observations import Observations
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import inline, kernel
from nearline.runtime.parallel import threads as pool
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.simd import fill, lane_sum, load, load_column, store

_FEATURES_AT_ONCE = 8  # few enough streams for the cache to follow
_EXTRA_FEATURES = 4  # in the block: the residuals, their low parts, the weights, and ones
# A thread holds the sums of up to this many chunks, and of this many features in all, before they are merged.
_MOST_HELD_CHUNKS = 64
_MOST_HELD_FEATURES = 1 << 15


class ResidualSums(NamedTuple):
    """Sums over rows of weight ω and residual r."""

    by_feature: Array  # Σ ω r φ, as fractions
    total: Fraction  # Σ ω r
    squares: float  # Σ ω r²


class _LaneSums(NamedTuple):
    """Σ ω r φ for each feature and then for the constant 1, lane by lane, and Σ ω r²."""

    high: Array
    low: Array
    squares: Array


class _NegatedFit(NamedTuple):
    """Minus the [weights, intercept] of a fit, as high + low, and the power of two to scale its residuals by."""

    high: Array
    low: Array
    scale: float


def residual_sums(
    parts: Parts[Observations], target: int, high: Array, low: Array, unit: float
) -> ResidualSums | None:
    """The sums for the residuals r = (y − [φ, 1]·(high + low)) / unit, or None if something overflowed.

    `unit` is a power of two.
    """
    with np.errstate(all="ignore"):
        sums = parts.map_reduce(partial(_sum_part, target, _NegatedFit(-high, -low, 1 / unit)), _merge)
        while (half := sums.high.shape[1] // 2) > 0:
            lower = _LaneSums(sums.high[:, :half], sums.low[:, :half], sums.squares / 2)
            upper = _LaneSums(sums.high[:, half:], sums.low[:, half:], sums.squares / 2)
            sums = _merge(lower, upper)
    if not all(np.isfinite(field).all() for field in sums):
        return None
    products = exact(sums.high[:, 0]) + exact(sums.low[:, 0])
    return ResidualSums(products[:-1], products[-1], float(sums.squares[0]))


@np.errstate(all="ignore")
def _sum_part(target: int, fit: _NegatedFit, observations: Observations) -> _LaneSums:
    design = observations.design
    fit = _NegatedFit(frozen(fit.high), frozen(fit.low), fit.scale)  # another process may have sent it
    shape = (design.width + 1, LANES)

    def work(span: slice) -> _LaneSums:
        sums = _LaneSums(np.zeros(shape), np.zeros(shape), np.zeros(1))
        y = frozen(observations.targets[span, target])
        buffers = ExpansionBuffers.of(design.expansion, extra=_EXTRA_FEATURES)
        _add_gradient(
            design.expansion, design.rows(span), y, observations.weights_of(span), fit, buffers, sums
        )
        return sums

    at_once = max(1, min(_MOST_HELD_CHUNKS, _MOST_HELD_FEATURES // design.width))
    return pool.map_reduce(work, design.chunks(), _merge, design.threads, at_once)


def _merge(a: _LaneSums, b: _LaneSums) -> _LaneSums:
    high, error = two_sum.py_func(a.high, b.high)  # type: ignore[attr-defined]
    return _LaneSums(high, a.low + b.low + error, a.squares + b.squares)


@kernel
def _add_gradient(
    expansion: Expansion,
    rows: Array,
    y: Array,
    weights: Array,
    fit: _NegatedFit,
    buffers: ExpansionBuffers,
    sums: _LaneSums,
) -> None:
    """Add the sums of some rows to `sums`, a block at a time."""
    width = expansion.width
    residuals = buffers.block[width]
    lows = buffers.block[width + 1]
    omegas = buffers.block[width + 2]
    ones = buffers.block[width + 3]
    for first in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - first)
        expansion.fill_exactly(rows[first : first + count], buffers.block, buffers.low, buffers.scratch)
        for i in range(BLOCK):
            residuals[i] = 0.0
            lows[i] = 0.0
            omegas[i] = 0.0
            ones[i] = 1.0
        for i in range(count):
            residuals[i], error = two_sum(y[first + i], fit.high[width])
            lows[i] = error + fit.low[width]
            omegas[i] = weights[first + i]
        _subtract_fit(expansion, buffers, fit, residuals, lows)
        squares = fill(0.0, LANES, 1)
        for i in range(0, BLOCK, LANES):
            r, r_low = two_sum(load(residuals, i, LANES) * fit.scale, load(lows, i, LANES) * fit.scale)
            weighted, weighted_low = times(r, r_low, load(omegas, i, LANES), 0.0)
            store(residuals, i, weighted)
            store(lows, i, weighted_low)
            squares = squares + weighted * r
        sums.squares[0] += lane_sum(squares)
        for j in range(width + 1):
            total = load(sums.high, j * LANES, LANES)
            low = load(sums.low, j * LANES, LANES)
            feature = buffers.block[j] if j < width else ones
            for i in range(0, BLOCK, LANES):
                r = load(residuals, i, LANES)
                total, low = add_product(total, low, load(feature, i, LANES), r, load(lows, i, LANES))
                if j < width:
                    low = expansion.with_low(low, buffers.low, j * BLOCK + i, r)
            total, low = two_sum(total, low)
            store(sums.high, j * LANES, total)
            store(sums.low, j * LANES, low)


@inline
def _subtract_fit(
    expansion: Expansion, buffers: ExpansionBuffers, fit: _NegatedFit, residuals: Array, lows: Array
) -> None:
    """Take weights·φ off the block's residuals + lows."""
    for start in range(0, expansion.width, _FEATURES_AT_ONCE):
        for i in range(0, BLOCK, LANES):
            total = load(residuals, i, LANES)
            low = load(lows, i, LANES)
            for j in range(start, min(start + _FEATURES_AT_ONCE, expansion.width)):
                high = load_column(fit.high, j, 0, 1)
                feature = load(buffers.block, j * BLOCK + i, LANES)
                total, low = add_product(total, low, feature, high, load_column(fit.low, j, 0, 1))
                low = expansion.with_low(low, buffers.low, j * BLOCK + i, high)
            store(residuals, i, total)
            store(lows, i, low)

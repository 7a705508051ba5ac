"""The residuals of a fit and the gradient they give, in twice the precision of float64.

Solving for that gradient with the summary's factor corrects the coefficients. The gradient is of the rows as
given, so the corrections converge on the exact least-squares solution of the user's floats.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from nearline.linear.design.expansions import BLOCK, LANES, Expansion, Workspace
from nearline.linear.numerics.extended import add_product, exact, times, two_sum
from nearline.linear.summary.summarise import Sample
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import inline, kernel
from nearline.runtime.parallel import threads as pool
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.simd import fill, lane_sum, load, load_column, store

_FEATURES_AT_ONCE = 8  # few enough streams for the cache to follow


class _Sums(NamedTuple):
    """Σ ω r φ for each feature and then for the constant 1, lane by lane, and Σ ω r²."""

    high: Array
    low: Array
    squares: Array


def gradient(
    samples: Parts[Sample], target: int, high: Array, low: Array, unit: float
) -> tuple[Array, float] | None:
    """For residuals r = (y − [φ, 1]·(high + low)) / unit: Σ ω r [φ, 1] as fractions, and Σ ω r².

    `unit` is a power of two. The answer is None if something overflowed.
    """
    with np.errstate(all="ignore"):
        sums = samples.map_reduce(partial(_sums, target, -high, -low, unit), _merge)
        while (half := sums.high.shape[1] // 2) > 0:
            lower, upper = (
                _Sums(sums.high[:, s], sums.low[:, s], sums.squares / 2)
                for s in (slice(half), slice(half, None))
            )
            sums = _merge(lower, upper)
    if not all(np.isfinite(field).all() for field in sums):
        return None
    return exact(sums.high[:, 0]) + exact(sums.low[:, 0]), float(sums.squares[0])


@np.errstate(all="ignore")
def _sums(target: int, minus_high: Array, minus_low: Array, unit: float, sample: Sample) -> _Sums:
    design, negated = sample.design, (frozen(minus_high), frozen(minus_low))

    def work(span: slice) -> _Sums:
        sums = _Sums(np.zeros((design.width + 1, LANES)), np.zeros((design.width + 1, LANES)), np.zeros(1))
        y, space = frozen(sample.targets[span, target]), Workspace.of(design.expansion, 4)
        _add_gradient(
            design.expansion, design.rows(span), y, sample.weights_of(span), *negated, 1 / unit, space, sums
        )
        return sums

    return pool.map_reduce(
        work, design.chunks(), _merge, design.threads, max(1, min(64, (1 << 15) // design.width))
    )


def _merge(a: _Sums, b: _Sums) -> _Sums:
    high, error = two_sum.py_func(a.high, b.high)  # type: ignore[attr-defined]
    return _Sums(high, a.low + b.low + error, a.squares + b.squares)


@kernel
def _add_gradient(
    expansion: Expansion,
    rows: Array,
    y: Array,
    weights: Array,
    minus_high: Array,
    minus_low: Array,
    scale: float,
    space: Workspace,
    sums: _Sums,
) -> None:
    width = expansion.width
    residuals, lows, omegas, ones = (
        space.block[width],
        space.block[width + 1],
        space.block[width + 2],
        space.block[width + 3],
    )
    for first in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - first)
        expansion.fill_exactly(rows[first : first + count], space.block, space.low, space.scratch)
        for i in range(BLOCK):
            residuals[i], lows[i], omegas[i], ones[i] = 0.0, 0.0, 0.0, 1.0
        for i in range(count):
            residuals[i], error = two_sum(y[first + i], minus_high[width])
            lows[i], omegas[i] = error + minus_low[width], weights[first + i]
        _subtract_fit(expansion, space, minus_high, minus_low, residuals, lows)
        squares = fill(0.0, LANES, 1)
        for i in range(0, BLOCK, LANES):
            r, r_low = two_sum(load(residuals, i, LANES) * scale, load(lows, i, LANES) * scale)
            weighted, weighted_low = times(r, r_low, load(omegas, i, LANES), 0.0)
            store(residuals, i, weighted)
            store(lows, i, weighted_low)
            squares = squares + weighted * r
        sums.squares[0] += lane_sum(squares)
        for j in range(width + 1):
            total, low = load(sums.high, j * LANES, LANES), load(sums.low, j * LANES, LANES)
            feature = space.block[j] if j < width else ones
            for i in range(0, BLOCK, LANES):
                r = load(residuals, i, LANES)
                total, low = add_product(total, low, load(feature, i, LANES), r, load(lows, i, LANES))
                if j < width:
                    low = expansion.with_low(low, space.low, j * BLOCK + i, r)
            total, low = two_sum(total, low)
            store(sums.high, j * LANES, total)
            store(sums.low, j * LANES, low)


@inline
def _subtract_fit(
    expansion: Expansion, space: Workspace, minus_high: Array, minus_low: Array, residuals: Array, lows: Array
) -> None:
    for start in range(0, expansion.width, _FEATURES_AT_ONCE):
        for i in range(0, BLOCK, LANES):
            total, low = load(residuals, i, LANES), load(lows, i, LANES)
            for j in range(start, min(start + _FEATURES_AT_ONCE, expansion.width)):
                high = load_column(minus_high, j, 0, 1)
                total, low = add_product(
                    total, low, load(space.block, j * BLOCK + i, LANES), high, load_column(minus_low, j, 0, 1)
                )
                low = expansion.with_low(low, space.low, j * BLOCK + i, high)
            store(residuals, i, total)
            store(lows, i, low)

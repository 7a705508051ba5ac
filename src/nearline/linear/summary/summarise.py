"""From rows to their summary: by cross-products where that is accurate, else by orthogonal factorisation.

Cross-products are several times quicker, but square the condition number. So the rows are first shifted to
near their mean, and the result is accepted only if its measured conditioning leaves eleven good digits.
"""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from nearline.linear.design.design import Design
from nearline.linear.design.expansions import BLOCK, LANES, Expansion, Workspace, transpose_into
from nearline.linear.numerics import dense
from nearline.linear.summary.summary import Summary
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.errors import NearlineError
from nearline.runtime.kernels.compile import inline, kernel
from nearline.runtime.parallel import threads as pool
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.simd import (
    REGISTER_BITS,
    fill,
    highest,
    load,
    load_tile,
    maximum,
    multiply_add,
    store,
    sum_of_rows,
    transposed,
)

# The largest factor, in values (2 GB): 16,384 columns, or more with fewer rows than that.
MOST_VALUES = 1 << 28
# Cross-products scaled to a unit diagonal are wrong by about 1e-15, and may magnify that this much.
_MOST_MAGNIFICATION = 2e4
_SAFE_SQUARES = (1e-280, 1e280)
_SAMPLE_ROWS = 63
_TILE_LEFT, _TILE_RIGHT, _TILE_LANES = 3, 4, 8 if REGISTER_BITS == 512 else 4
_PRODUCTS_PER_CALL = 1 << 30
# Cross-products cost each group some calls from Python and a whole block of rows. That shows only with many groups,
# and reflections are then quicker if the groups fill less than half a block.
_FEW_GROUPS = 32
_SMALL_GROUP = BLOCK // 2


class Sample(NamedTuple):
    """Rows with their targets (rows, targets), and optionally weights and group numbers."""

    design: Design
    targets: Array
    weights: Array | None = None
    groups: Array | None = None
    group_count: int = 1

    def weights_of(self, which: slice | Array) -> Array:
        return frozen(np.ones(len(self.targets[which])) if self.weights is None else self.weights[which])

    def values(self, which: slice | Array) -> Array:
        return np.hstack([self.design.features(which), self.targets[which]])

    def members(self) -> list[Array]:
        """The numbers of the rows in each group, rising."""
        assert self.groups is not None
        small = self.groups.astype(np.min_scalar_type(self.group_count))  # narrow keys sort by radix
        ends = np.bincount(small, minlength=self.group_count).cumsum()
        return np.split(np.argsort(small, kind="stable"), ends[:-1])

    def take(self, rows: Array) -> "Sample":
        """Some rows, as one group."""
        design = Design(self.design.X[rows], self.design.expansion, self.design.threads)
        return Sample(design, self.targets[rows], None if self.weights is None else self.weights[rows])


def summarise(sample: Sample, will_refine: bool = False) -> Summary:
    """Summarise the rows. Unless the caller `will_refine`, the remainder must be accurate too."""
    design = sample.design
    if min(design.count, design.width) * design.width > MOST_VALUES:
        raise NearlineError(
            f"{design.count:,} rows of {design.width:,} columns are too many for a direct fit, whose limit is "
            f"min(rows, columns) × columns ≤ {MOST_VALUES:,}; use fewer columns or gradient descent"
        )
    with np.errstate(all="ignore"):
        if _suits_cross_products(sample) and (summary := _by_cross_products(sample, will_refine)):
            return summary
        design.check_finite()
        summary = _by_reflections(sample)
    if not (np.isfinite(summary.factor).all() and np.isfinite(summary.remainder).all()):
        raise NearlineError(
            "the data is too large for float64 once expanded, weighted and centred; scale it down"
        )
    return summary


def summarise_all(samples: Parts[Sample], will_refine: bool = False) -> Summary:
    """In one pass. Only rows in memory are refined as a matter of course."""
    return samples.map_reduce(partial(summarise, will_refine=will_refine and samples.is_local), Summary.merge)


def _suits_cross_products(sample: Sample) -> bool:
    """Whether there are rows enough for full rank, and for the fixed cost of each group to pay."""
    rows = sample.design.count
    has_small_groups = sample.group_count > _FEW_GROUPS and rows < _SMALL_GROUP * sample.group_count
    return rows > sample.design.width + sample.group_count and not has_small_groups


def _by_reflections(sample: Sample) -> Summary:
    def work(span: slice) -> Summary:
        values = sample.values(span)
        groups = np.zeros(len(values), np.intp) if sample.groups is None else sample.groups[span]
        return Summary.of_rows(
            values, sample.targets.shape[1], sample.weights_of(span), groups, sample.group_count
        )

    # A merge costs as much as a row for each column and each group, so a chunk must have more rows than that.
    chunks = sample.design.chunks(8 * sample.design.width + 2 * sample.group_count, expanded=True)
    return pool.map_reduce(work, chunks, Summary.merge, 1, 1)


class _Products(NamedTuple):
    """Sums over shifted, weighted rows of [features | targets | 1], in the upper triangle."""

    products: Array
    peaks: Array  # the largest magnitude in each column

    def __add__(self, other: "_Products") -> "_Products":  # type: ignore[override]
        return _Products(
            np.add(self.products, other.products, out=self.products), np.maximum(self.peaks, other.peaks)
        )


def _by_cross_products(sample: Sample, will_refine: bool) -> Summary | None:
    design, width = sample.design, sample.design.width
    columns = width + sample.targets.shape[1]
    origin, sums = np.zeros((2, sample.group_count, columns))
    weights, total = np.zeros(sample.group_count), None
    for group, parts in enumerate(_parts_of_groups(sample)):
        if parts:
            origin[group] = _typical_row(sample, parts)
            own = _sum_products(sample, parts, frozen(origin[group]))
            sums[group], weights[group] = own.products[:columns, columns], own.products[columns, columns]
            total = own if total is None else total + own
    assert total is not None
    products, live = total.products[:columns, :columns], total.peaks[:columns] > 0
    squares = products.diagonal()[live]
    if not (
        np.isfinite(products).all() and ((squares > _SAFE_SQUARES[0]) & (squares < _SAFE_SQUARES[1])).all()
    ):
        return None
    offset = np.divide(sums, weights[:, None], out=np.zeros_like(sums), where=weights[:, None] > 0)
    used, units = np.flatnonzero(live[:width]), np.where(live, np.sqrt(products.diagonal()), 1)
    # Scaled by the squares before centring, so that a poor origin shows up as poor conditioning.
    scatter = (products - sums.T @ offset) / units / units[:, None]
    try:
        triangle = dense.cholesky(scatter[np.ix_(used, used)])
    except linalg.LinAlgError:
        return None
    projected = dense.solve_triangular(triangle, scatter[used, width:], trans="T")
    unexplained = np.maximum(scatter.diagonal()[width:] - (projected**2).sum(axis=0), 0)
    if _magnification(triangle) > _MOST_MAGNIFICATION:
        return None
    if not will_refine and (unexplained[live[width:]] * _MOST_MAGNIFICATION < 1).any():
        return None
    factor = np.zeros((len(used), columns))
    factor[:, used], factor[:, width:] = triangle, projected
    rows = design.count if sample.weights is None else int(np.count_nonzero(sample.weights))
    return Summary(rows, weights, origin, offset, factor * units, np.sqrt(unexplained) * units[width:])


def _magnification(triangle: Array) -> float:
    """About 1 over the least eigenvalue of RᵀR, by inverse iteration from a fixed start."""
    vector, growth = np.cos(np.arange(len(triangle)) ** 2.0), 0.0
    for _ in range(6 if len(triangle) else 0):
        vector = linalg.cho_solve((triangle, False), vector / np.linalg.norm(vector), check_finite=False)
        growth = float(np.linalg.norm(vector))
    return growth if np.isfinite(growth) else np.inf


def _parts_of_groups(sample: Sample) -> list[list[slice | Array]]:
    """The rows of each group, in chunks."""
    design = sample.design
    largest = max(BLOCK, _PRODUCTS_PER_CALL // (design.width + sample.targets.shape[1]) ** 2)
    if sample.groups is None:
        return [list(pool.spans(design.count, min(largest, design.chunks(BLOCK)[0].stop + 1)))]
    size = min(largest, design.chunks(BLOCK, expanded=True)[0].stop + 1)
    return [[rows[span] for span in pool.spans(len(rows), size)] for rows in sample.members()]


def _typical_row(sample: Sample, parts: list[slice | Array]) -> Array:
    """Medians of a sample. Being values of the data, they shift a constant column to exactly 0."""
    picked = parts[:: -(-len(parts) // _SAMPLE_ROWS)]
    each = -(-_SAMPLE_ROWS // len(picked))
    numbers = [range(part.start, part.stop) if isinstance(part, slice) else part for part in picked]
    rows = np.concatenate([part[:: -(-len(part) // each)] for part in numbers])
    if (weighty := sample.weights_of(rows) > 0).any():
        rows = rows[weighty]
    return np.sort(sample.values(rows), axis=0)[len(rows) // 2]


def _sum_products(sample: Sample, parts: list[slice | Array], origin: Array) -> _Products:
    design, size = sample.design, len(origin) + 1 + _TILE_RIGHT

    def work(part: slice | Array) -> _Products:
        result = _Products(np.zeros((size, size)), np.zeros(size))
        space, tile = (
            Workspace.of(design.expansion, size - design.width),
            np.empty((_TILE_RIGHT, _TILE_LEFT, _TILE_LANES)),
        )
        rows, targets = design.rows(part), frozen(sample.targets[part])
        _add_products(design.expansion, rows, targets, sample.weights_of(part), origin, space, tile, result)
        return result

    return pool.map_reduce(work, parts, operator.add, design.threads, max(1, min(64, (1 << 19) // size**2)))


@kernel
def _add_products(
    expansion: Expansion,
    rows: Array,
    targets: Array,
    weights: Array,
    origin: Array,
    space: Workspace,
    tile: Array,
    result: _Products,
) -> None:
    block, ones = space.block, len(origin)
    for first in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - first)
        expansion.fill(rows[first : first + count], block, space.scratch)
        transpose_into(targets[first : first + count], block, expansion.width)
        for i in range(BLOCK):
            block[ones, i] = 0.0
        roots, part = block[ones], weights[first : first + count]
        for i in range(count):
            roots[i] = np.sqrt(part[i])
        for j in range(ones):
            peak = fill(result.peaks[j], LANES, 1)
            for i in range(0, BLOCK, LANES):
                shifted = (load(block, j * BLOCK + i, LANES) - origin[j]) * load(roots, i, LANES)
                store(block, j * BLOCK + i, shifted)
                peak = maximum(peak, abs(shifted))
            result.peaks[j] = highest(peak)
        for right in range(0, ones + 1, _TILE_RIGHT):
            for left in range(0, min(right + _TILE_RIGHT, ones + 1), _TILE_LEFT):
                _add_tile(block, left, right, tile, result.products)


@inline
def _add_tile(block: Array, left: int, right: int, tile: Array, products: Array) -> None:
    """The twelve dot products of three features with four."""
    a = b = c = d = fill(0.0, _TILE_LANES, _TILE_LEFT)
    for i in range(0, BLOCK, _TILE_LANES):
        lefts, at = load_tile(block, left * BLOCK + i, BLOCK, _TILE_LEFT, _TILE_LANES), right * BLOCK + i
        a = multiply_add(lefts, load(block, at, _TILE_LANES), a)
        b = multiply_add(lefts, load(block, at + BLOCK, _TILE_LANES), b)
        c = multiply_add(lefts, load(block, at + 2 * BLOCK, _TILE_LANES), c)
        d = multiply_add(lefts, load(block, at + 3 * BLOCK, _TILE_LANES), d)
    store(tile[0], 0, a)
    store(tile[1], 0, b)
    store(tile[2], 0, c)
    store(tile[3], 0, d)
    for j in range(_TILE_LEFT):
        sums = fill(0.0, _TILE_RIGHT, _TILE_RIGHT)
        for lane in range(j * _TILE_LANES, (j + 1) * _TILE_LANES, _TILE_RIGHT):
            sums = sums + load_tile(tile, lane, _TILE_LEFT * _TILE_LANES, _TILE_RIGHT, _TILE_RIGHT)
        at = (left + j) * len(products) + right
        store(products, at, load(products, at, _TILE_RIGHT) + sum_of_rows(transposed(sums)))

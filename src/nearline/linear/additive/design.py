"""Rows as a sparse matrix with a column for each slot, and that matrix's weighted cross-products.

Every row has the same number of *entries*: one or two for each axis, and their products for a pair. The slot of a
term's first entry is the row's *cell*, and settles the slots of its other entries. A value without a slot has entries
of 0.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from nearline.linear.additive.axes import CATEGORIES, CURVE, Axis
from nearline.runtime.arrays import Array, aligned, frozen, rounded_up
from nearline.runtime.kernels.compile import inline, kernel
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import bit_count, bits, fill, load, multiply_add, prefetch, store

Term: TypeAlias = tuple[Axis, ...]  # none for the intercept, one for a column, or two for a pair

_CORNERS = 4  # the most entries of a term
_LANES = 8  # outputs that are worked on together
_COUNTED_POINTS = (
    64  # so few are all compared, into the bits of one word, which spares a search its wrong guesses
)
_ENTRIES_PER_CALL = 1 << 18  # few enough to share a small table among threads
_FARTHEST = 1e100  # on a line, in ranges. It keeps every sum finite


class _Tables(NamedTuple):
    """The terms, as the kernel reads them. Axis 0 is a constant, which stands for an axis that a term lacks."""

    columns: Array  # of each axis
    kinds: Array
    missing_slots: Array  # −1 for none
    point_starts: Array  # and the end of the last
    points: Array  # with a vector's room after the last
    entries: Array
    slots: Array
    factors: Array  # (terms, 2): the axes of each term
    slot_starts: Array  # of each term


class Terms:
    """A list of terms, with the places of their slots and entries."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.terms = list(terms)
        self.slot_starts = _starts([prod(axis.slots for axis in term) for term in terms])
        self.entry_starts = _starts([prod(axis.entries for axis in term) for term in terms])
        self.slots = int(self.slot_starts[-1])
        self.entries = int(self.entry_starts[-1])

    def slots_of(self, term: int) -> slice:
        """The slots of the term with this number. Those of a pair are in C order."""
        return slice(self.slot_starts[term], self.slot_starts[term + 1])

    def entries_of(self, term: int) -> slice:
        """The entries that the term with this number has in each row."""
        return slice(self.entry_starts[term], self.entry_starts[term + 1])

    @cached_property
    def _tables(self) -> _Tables:
        distinct = {_identity(axis): axis for term in self.terms for axis in term}
        numbers = {key: number for number, key in enumerate(distinct, 1)}
        axes = [Axis(0, CATEGORIES, np.empty(0), has_missing=False), *distinct.values()]
        factors = [[*(numbers[_identity(axis)] for axis in term), 0, 0][:2] for term in self.terms]
        return _Tables(
            columns=frozen([axis.column for axis in axes], np.int64),
            kinds=frozen([axis.kind for axis in axes], np.int64),
            missing_slots=frozen([axis.slots - 1 if axis.has_missing else -1 for axis in axes], np.int64),
            point_starts=frozen(_starts([len(axis.points) for axis in axes])),
            points=frozen(np.concatenate([*(axis.points for axis in axes), np.zeros(_LANES)]), np.float64),
            entries=frozen([axis.entries for axis in axes], np.int64),
            slots=frozen([axis.slots for axis in axes], np.int64),
            factors=frozen(np.reshape(factors, (-1, 2)), np.int64),
            slot_starts=frozen(self.slot_starts),
        )

    def __getstate__(self) -> dict[str, object]:
        """A pickle would lose the tables' read-only flags, and the kernel would be compiled again."""
        return {name: value for name, value in vars(self).items() if name != "_tables"}

    def design(self, X: Array, threads: int = 1) -> "SlotDesign":
        """The design of rows that have every column of the terms, and no infinity."""
        X = frozen(X, np.float64)
        tables = self._tables
        design = SlotDesign(
            self, np.empty((len(X), self.entries), np.int32), np.empty((len(X), self.entries))
        )

        def expand(span: slice) -> None:
            own_slots = np.zeros((len(tables.kinds), 2), np.int64)
            own_values = np.ones((len(tables.kinds), 2))
            _expand(X[span], tables, own_slots, own_values, design.slots[span], design.values[span])

        pool.run(expand, pool.spans(len(X), _ENTRIES_PER_CALL // max(1, self.entries)), threads)
        return design


def _identity(axis: Axis) -> tuple[object, ...]:
    """What equal axes share, so that a value is looked up only once."""
    return axis.column, axis.kind, axis.has_missing, axis.points.tobytes()


def _starts(sizes: list[int]) -> Array:
    return np.cumsum([0, *sizes], dtype=np.int64)


class SlotDesign(NamedTuple):
    """The entries of some rows."""

    terms: Terms
    slots: Array  # (rows, entries)
    values: Array

    def take(self, rows: slice) -> "SlotDesign":
        """The design of a run of the rows."""
        return SlotDesign(self.terms, self.slots[rows], self.values[rows])

    def times(self, coefficients: Array) -> Array:
        """The product with a matrix of shape (slots, outputs)."""
        padded = _padded(coefficients)
        products = aligned((len(self.slots), padded.shape[1]), np.float64)
        _multiply(
            frozen(self.slots), frozen(self.values), frozen(padded).ravel(), products.ravel(), padded.shape[1]
        )
        return products[:, : coefficients.shape[1]]

    def transposed_times(self, by_row: Array) -> Array:
        """The transpose's product with a matrix of shape (rows, outputs)."""
        padded = _padded(by_row)
        sums = aligned((self.terms.slots, padded.shape[1]), np.float64)
        _multiply_transposed(
            frozen(self.slots), frozen(self.values), frozen(padded).ravel(), sums.ravel(), padded.shape[1]
        )
        return sums[:, : by_row.shape[1]]

    def dense(self) -> Array:
        """The design as a matrix of shape (rows, slots)."""
        rows, entries = self.slots.shape
        starts = np.arange(rows + 1) * entries
        return sparse.csr_array(
            (self.values.ravel(), self.slots.ravel(), starts), (rows, self.terms.slots)
        ).toarray()

    def of_term(self, term: int, coefficients: Array) -> Array:
        """One term's value in each row, (rows, outputs), from the coefficients of all slots."""
        entries = self.terms.entries_of(term)
        return self._replace(slots=self.slots[:, entries], values=self.values[:, entries]).times(coefficients)

    def add_products(self, term: int, weights: Array, products: Array) -> None:
        """Add the weighted cross-products of one term's slots with its own and all later slots to `products`."""
        own = self.terms.slots_of(term)
        entries = self.terms.entries_of(term)
        assert products.shape == (own.stop - own.start, self.terms.slots - own.start)
        _add_products(
            frozen(self.slots),
            frozen(self.values),
            frozen(weights, np.float64),
            entries.start,
            entries.stop - entries.start,
            own.start,
            np.full(len(products), -1, np.int64),
            np.empty(len(weights), np.int64),
            np.zeros(_CORNERS),
            aligned((_CORNERS * products.shape[1],), np.float64),
            products,
        )


def _padded(matrix: Array) -> Array:
    """The matrix with further columns of 0, up to a whole number of vectors, unless it has only one."""
    outputs = matrix.shape[1]
    if outputs == 1:
        return frozen(matrix, np.float64)
    padded = aligned((len(matrix), rounded_up(outputs, _LANES)), np.float64)
    padded[:, :outputs] = matrix
    return padded


def design_on_grid(term: Term, grids: Sequence[Array]) -> SlotDesign:
    """The design of a term alone, at every combination of these values of its columns, in C order."""
    alone = Terms([tuple(axis._replace(column=place) for place, axis in enumerate(term))])
    return alone.design(np.column_stack([grid.ravel() for grid in np.meshgrid(*grids, indexing="ij")]))


def designs_in_runs(terms: Terms, X: Array, rows: int, threads: int) -> Iterator[tuple[slice, SlotDesign]]:
    """The design of each run of at most so many rows."""
    for span in pool.spans(len(X), rows):
        yield span, terms.design(X[span], threads)


@inline
def _last_not_above(points: Array, start: int, count: int, value: float) -> int:
    """The place of the last of `count` rising points that is at most `value`, or else of the first."""
    while count > _COUNTED_POINTS:
        half = count // 2
        start = start + half if points[start + half] <= value else start
        count -= half
    not_above = 0
    for first in range(0, count, _LANES):
        not_above |= bits(load(points, start + first, _LANES) <= value) << first
    return start + max(bit_count(not_above << (_COUNTED_POINTS - count)) - 1, 0)


@inline
def _fraction(value: float, origin: float, low: float, high: float) -> float:
    """(value − origin) / (high − low), even where a difference would overflow."""
    scale = 0.5 if max(abs(low), abs(high)) > 1 else 1.0
    return (value * scale - origin * scale) / (high * scale - low * scale)


@inline
def _locate(tables: _Tables, axis: int, value: float, slots: Array, values: Array) -> None:
    """Write a value's entries on an axis into that axis's row of `slots` and `values`."""
    points = tables.points
    start = tables.point_starts[axis]
    count = tables.point_starts[axis + 1] - start
    slot = 0
    step = 1 if tables.kinds[axis] == CURVE else 0
    first = 0.0
    second = 0.0
    if np.isnan(value):
        if tables.missing_slots[axis] >= 0:
            slot = tables.missing_slots[axis]
            step = 0
            first = 1.0
    elif tables.kinds[axis] == CURVE:
        left = _last_not_above(points, start, count - 1, value)
        slot = left - start
        second = min(max(_fraction(value, points[left], points[left], points[left + 1]), 0.0), 1.0)
        first = 1 - second
    elif tables.kinds[axis] != CATEGORIES:
        first = _fraction(value, points[start + 1], points[start], points[start + 2])
        first = min(max(first, -_FARTHEST), _FARTHEST)
    elif count:
        place = _last_not_above(points, start, count, value)
        slot = place - start
        first = 1.0 if points[place] == value else 0.0
    slots[axis, 0] = slot
    slots[axis, 1] = slot + step
    values[axis, 0] = first
    values[axis, 1] = second


@kernel
def _expand(
    X: Array, tables: _Tables, own_slots: Array, own_values: Array, slots: Array, values: Array
) -> None:
    """Write the entries of each row. `own_slots` and `own_values` hold those of its axes, and begin as 0 and 1."""
    for row in range(len(X)):
        for axis in range(1, len(tables.kinds)):
            _locate(tables, axis, X[row, tables.columns[axis]], own_slots, own_values)
        entry = 0
        for term in range(len(tables.factors)):
            one = tables.factors[term, 0]
            other = tables.factors[term, 1]
            for i in range(tables.entries[one]):
                line = tables.slot_starts[term] + own_slots[one, i] * tables.slots[other]
                for j in range(tables.entries[other]):
                    slots[row, entry] = line + own_slots[other, j]
                    values[row, entry] = own_values[one, i] * own_values[other, j]
                    entry += 1


@kernel
def _multiply(slots: Array, values: Array, coefficients: Array, products: Array, width: int) -> None:
    """Write each row's `width` products. Entries of 0 are common, since a value on a knot touches no other."""
    for row in range(len(slots)):
        if width == 1:
            product = 0.0
            for entry in range(slots.shape[1]):
                product += values[row, entry] * coefficients[slots[row, entry]]
            products[row] = product
            continue
        for place in range(row * width, (row + 1) * width, _LANES):
            store(products, place, fill(0.0, _LANES, 1))
        for entry in range(slots.shape[1]):
            _add_multiple(
                values[row, entry], coefficients, slots[row, entry] * width, products, row * width, width
            )


@kernel
def _multiply_transposed(slots: Array, values: Array, by_row: Array, sums: Array, width: int) -> None:
    """Add each row's `width` numbers, times each of its entries, to the sums of that entry's slot."""
    for row in range(len(slots)):
        if width == 1:
            for entry in range(slots.shape[1]):
                sums[slots[row, entry]] += values[row, entry] * by_row[row]
            continue
        for entry in range(slots.shape[1]):
            _add_multiple(values[row, entry], by_row, row * width, sums, slots[row, entry] * width, width)


@inline
def _add_multiple(factor: float, source: Array, start: int, target: Array, place: int, width: int) -> None:
    if factor != 0:
        for lane in range(0, width, _LANES):
            added = multiply_add(
                load(source, start + lane, _LANES), factor, load(target, place + lane, _LANES)
            )
            store(target, place + lane, added)


@inline
def _prefetch_row(slots: Array, values: Array, row: int, first_entry: int) -> None:
    """The rows of a cell are far apart, so the processor cannot guess the next."""
    entries = slots.shape[1]
    for entry in range(first_entry, entries, _LANES):
        prefetch(values[0], row * entries + entry)
        prefetch(slots[0], row * entries + entry)


@kernel
def _add_products(
    slots: Array,
    values: Array,
    weights: Array,
    first_entry: int,
    corners: int,
    first_slot: int,
    heads: Array,
    following: Array,
    own: Array,
    strip: Array,
    products: Array,
) -> None:
    """Add up one term's lines of the cross-products, a cell at a time.

    The rows of a cell share the term's slots, so their products go to a `strip` that has those slots side by side. That
    makes one vector operation of each entry, on memory that stays in the cache. `heads`, which begins as −1, and
    `following` link the rows of each cell. `own` and `strip` begin as 0.
    """
    for row in range(len(slots) - 1, -1, -1):
        if weights[row] > 0:
            cell = slots[row, first_entry] - first_slot
            following[row] = heads[cell]
            heads[cell] = row
    for head in heads:
        if head < 0:
            continue
        row = head
        while row >= 0:
            for corner in range(corners):
                own[corner] = weights[row] * values[row, first_entry + corner]
            weighted = load(own, 0, _CORNERS)
            _prefetch_row(slots, values, following[row], first_entry)
            for entry in range(np.uint64(first_entry), np.uint64(slots.shape[1])):
                place = _CORNERS * (slots[np.uint64(row), entry] - first_slot)
                store(
                    strip,
                    place,
                    multiply_add(weighted, values[np.uint64(row), entry], load(strip, place, _CORNERS)),
                )
            row = following[row]
        for corner in range(corners):
            line = slots[head, first_entry + corner] - first_slot
            for slot in range(products.shape[1]):
                products[line, slot] += strip[_CORNERS * slot + corner]
        for place in range(len(strip)):
            strip[place] = 0.0

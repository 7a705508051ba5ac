"""The loss of some rows under given coefficients, with its gradient and curvature, in a form that can be merged."""

from collections.abc import Iterable
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearline.linear.additive.design import SlotDesign, designs_in_runs
from nearline.linear.additive.families import Family
from nearline.linear.additive.prior import Prior
from nearline.runtime.arrays import Array
from nearline.runtime.parallel import threads as pool
from nearline.runtime.progress import tick

_VALUES_AT_ONCE = 1 << 20  # entries and scores. They take about 12 MB, and stay in the last cache
_PIECES = 4  # of a run, for the threads. Their number is fixed, so that no bit depends on the threads
_LEAST_PIECE = 1 << 17  # products, below which a thread costs more than it saves
# BLAS makes about this many products of dense columns in the time of one step of the sparse kernel.
_DENSE_PRODUCTS_PER_STEP = 20
# A row with under this share of the mean curvature adds nothing worth its time. With many classes, most rows do.
_NEGLIGIBLE_CURVATURE = 1e-3


class Rows(NamedTuple):
    """Rows with their targets, as the family takes them, and their weights."""

    X: Array
    y: Array
    weights: Array

    def take(self, positions: Array | slice) -> "Rows":
        """The rows at these positions."""
        return Rows(self.X[positions], self.y[positions], self.weights[positions])


class LossSummary(NamedTuple):
    """Weighted sums over rows."""

    weight: float
    loss: float
    misfit: float  # NaN for a family without a dispersion
    gradient: Array  # (modes, outputs)
    curvatures: Array  # (bundles, modes, modes), in the upper triangles; empty unless it was asked for
    totals: Array  # of each slot; likewise

    def merge(self, other: "LossSummary") -> "LossSummary":
        """The summary of both sets of rows."""
        return LossSummary(
            weight=self.weight + other.weight,
            loss=self.loss + other.loss,
            misfit=self.misfit + other.misfit,
            gradient=self.gradient + other.gradient,
            curvatures=self.curvatures + other.curvatures,
            totals=self.totals + other.totals,
        )


class Question(NamedTuple):
    """What a step of a fit asks of all rows. It may be sent to other processes."""

    prior: Prior
    family: Family
    coefficients: Array  # (modes, outputs)
    worth: float  # multiplies every weight
    wants_curvature: bool

    def of_rows(self, rows: Rows, threads: int) -> LossSummary:
        """The answer for at least one row, which are expanded a run at a time."""
        at_once = rows_at_once(self.prior.terms.entries, self.coefficients.shape[1])
        return self.of_designs(designs_in_runs(self.prior.terms, rows.X, at_once, threads), rows, threads)

    def of_designs(
        self, designs: Iterable[tuple[slice, SlotDesign]], rows: Rows, threads: int
    ) -> LossSummary:
        """The answer for rows that have been expanded."""
        in_slots = self.prior.in_slots(self.coefficients)
        bundles = self.family.bundle_of_output.max() + 1 if self.wants_curvature else 0
        products = [_CrossProducts(self.prior) for _ in range(bundles)]
        runs = (
            self._of_run(design, rows.take(span), in_slots, products, threads) for span, design in designs
        )
        summary = reduce(LossSummary.merge, runs)
        curvatures = np.zeros((bundles, self.prior.modes, self.prior.modes))
        for own in curvatures:
            products.pop(0).write_in_modes(own)
        return summary._replace(gradient=self.prior.in_modes(summary.gradient), curvatures=curvatures)

    def _of_run(
        self, design: SlotDesign, rows: Rows, in_slots: Array, products: list["_CrossProducts"], threads: int
    ) -> LossSummary:
        """The summary of a run, with its gradient in slots. Its curvatures are added to `products` instead."""
        tick()
        rows = rows._replace(weights=self.worth * rows.weights)
        scores = np.empty((len(rows.y), in_slots.shape[1]))

        def of_piece(span: slice) -> LossSummary:
            piece = design.take(span)
            weights = rows.weights[span]
            scores[span] = piece.times(in_slots) + self.family.start
            losses, gradients, misfits = self.family.losses(scores[span], rows.y[span])
            return LossSummary(
                weight=weights.sum(),
                loss=np.sum(weights * losses),
                misfit=np.nan if misfits is None else np.sum(weights * misfits),
                gradient=piece.transposed_times(weights[:, None] * gradients),
                curvatures=np.empty(0),
                totals=piece.transposed_times(weights[:, None])[:, 0]
                if self.wants_curvature
                else np.empty(0),
            )

        size = max(-(-len(scores) // _PIECES), _LEAST_PIECE // (design.terms.entries * scores.shape[1]))
        pieces = pool.spans(len(scores), size)
        summary = pool.map_reduce(of_piece, pieces, LossSummary.merge, threads, at_once=_PIECES)
        if products:
            by_bundle = self.family.curvatures(scores)
            by_bundle[by_bundle < _NEGLIGIBLE_CURVATURE * by_bundle.mean(axis=1, keepdims=True)] = 0
            for own, by_row in zip(products, by_bundle, strict=True):
                own.add(design, rows.weights * by_row, threads)
        return summary


def rows_at_once(entries: int, outputs: int) -> int:
    """How many rows to expand and score at a time."""
    return max(1, _VALUES_AT_ONCE // max(1, entries + 2 * outputs))


class _CrossProducts:
    """The weighted cross-products of the slots, added up a run of rows at a time.

    They are kept as a strip for each term. Where there are few slots for each entry, as when all effects are lines,
    BLAS is quicker on dense rows, and they are one square.
    """

    def __init__(self, prior: Prior) -> None:
        terms = prior.terms
        self._prior = prior
        self._is_dense = terms.slots**2 < _DENSE_PRODUCTS_PER_STEP * len(terms.terms) * terms.entries
        starts = np.array([0, terms.slots]) if self._is_dense else terms.slot_starts
        self._strips = [np.zeros((stop - start, terms.slots - start)) for start, stop in pairwise(starts)]

    def add(self, design: SlotDesign, weights: Array, threads: int) -> None:
        """Add the products of some rows."""
        if self._is_dense:
            for span in pool.spans(len(weights), 2 * _VALUES_AT_ONCE // design.terms.slots):
                dense = design.take(span).dense() * np.sqrt(weights[span])[:, None]
                self._strips[0] += dense.T @ dense
            return

        def add_term(term: int) -> None:
            design.add_products(term, weights, self._strips[term])

        pool.run(add_term, range(len(self._strips)), threads if design.values.size > _LEAST_PIECE else 1)

    def write_in_modes(self, products: Array) -> None:
        """Write the cross-products of the modes into the upper triangle of `products`."""
        prior = self._prior
        if self._is_dense:
            products[:] = prior.in_modes(prior.in_modes(self._strips[0]).T)
            return
        terms = prior.terms
        halfway = np.zeros((prior.modes, terms.slots))
        for term, (part, strip) in enumerate(zip(prior.parts, self._strips, strict=True)):
            halfway[prior.modes_of(term), terms.slot_starts[term] :] = part.shapes.T @ strip
        for term, part in enumerate(prior.parts):
            modes = prior.modes_of(term)
            products[: modes.stop, modes] = halfway[: modes.stop, terms.slots_of(term)] @ part.shapes

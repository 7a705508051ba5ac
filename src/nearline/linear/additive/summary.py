"""The loss of some rows under given coefficients, with its gradient and curvature, in a form that can be merged."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from nearline.linear.additive.design import SlotDesign, designs_in_runs
from nearline.linear.additive.families import Family
from nearline.linear.additive.prior import Prior
from nearline.runtime.arrays import Array
from nearline.runtime.parallel import threads as pool

_VALUES_AT_ONCE = 1 << 22  # entries and scores, which take about 50 MB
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
        answers = (self._of_run(design, rows.take(span), in_slots, threads) for span, design in designs)
        return reduce(LossSummary.merge, answers)

    def _of_run(self, design: SlotDesign, rows: Rows, in_slots: Array, threads: int) -> LossSummary:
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
        summary = summary._replace(gradient=self.prior.in_modes(summary.gradient))
        if not self.wants_curvature:
            return summary
        by_bundle = self.family.curvatures(scores)
        by_bundle[by_bundle < _NEGLIGIBLE_CURVATURE * by_bundle.mean(axis=1, keepdims=True)] = 0
        curvatures = np.zeros((len(by_bundle), self.prior.modes, self.prior.modes))
        for own, by_row in zip(curvatures, by_bundle, strict=True):
            _write_products(own, self.prior, design, rows.weights * by_row, threads)
        return summary._replace(curvatures=curvatures)


def rows_at_once(entries: int, outputs: int) -> int:
    """How many rows to expand and score at a time."""
    return max(1, _VALUES_AT_ONCE // (entries + 2 * outputs))


def _write_products(products: Array, prior: Prior, design: SlotDesign, weights: Array, threads: int) -> None:
    """Write the weighted cross-products of the modes into the upper triangle of `products`."""
    terms = prior.terms
    count = len(terms.terms)
    if terms.slots**2 < _DENSE_PRODUCTS_PER_STEP * count * terms.entries:
        of_slots = np.zeros((terms.slots, terms.slots))
        for span in pool.spans(len(weights), _VALUES_AT_ONCE // terms.slots):
            dense = design.take(span).dense()
            dense *= np.sqrt(weights[span])[:, None]
            of_slots += dense.T @ dense
        products[:] = prior.in_modes(prior.in_modes(of_slots).T)
        return
    halfway = np.zeros((prior.modes, terms.slots))  # modes by slots

    def of_term(term: int) -> None:
        later = slice(terms.slot_starts[term], None)
        halfway[prior.modes_of(term), later] = prior.parts[term].shapes.T @ design.products_of(term, weights)

    pool.run(of_term, range(count), threads if design.values.size > _LEAST_PIECE else 1)
    for term, part in enumerate(prior.parts):
        modes = prior.modes_of(term)
        products[: modes.stop, modes] = halfway[: modes.stop, terms.slots_of(term)] @ part.shapes

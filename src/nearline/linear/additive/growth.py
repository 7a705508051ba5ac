"""Building a model on a sample in memory: first each column's own effect, and then pairs, in two batches.

The limits here bound the time of a fit, which grows as the cube of the number of modes. They are generous enough that
the evidence, and not they, decides how rough an effect is.
"""

from typing import NamedTuple

import numpy as np

from nearline.linear.additive.axes import CATEGORIES, CURVE, Marginal
from nearline.linear.additive.design import design_on_grid, designs_in_runs
from nearline.linear.additive.evidence import LARGEST_SIZE, Estimate, Tuned, answered, tune
from nearline.linear.additive.families import Family
from nearline.linear.additive.prior import (
    INTERCEPT,
    AxisModes,
    Prior,
    TermPrior,
    axis_modes,
    main_prior,
    pair_prior,
)
from nearline.linear.additive.pruning import FALSE_SCREENED, beyond_chance
from nearline.linear.additive.screening import Leftovers, PairCandidate, column_gains, promising_pairs
from nearline.linear.additive.summary import Rows, rows_at_once
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import spans
from nearline.runtime.progress import tick

# A curve has half the root of the number of rows as knots, within these limits. It has a knot at every value if that
# takes no more than twice as many.
_FEWEST_KNOTS = 8
_MOST_KNOTS = 64
_FEWEST_KNOTS_IF_WIDE = 5
# The modes are shared out among curves, categories and pairs. What the first two do not use is not passed on.
USUAL_MODES = 1200  # for the pairs
_CURVES_SHARE = 0.75  # of that
_CATEGORIES_SHARE = 1.25
_FEWEST_CATEGORIES = 8
_MOST_COEFFICIENTS = 24_000  # of the pairs, for all outputs together

# With more columns than the first, only those that gain enough get a term, in up to so many batches of that size.
_COLUMNS_AT_ONCE = 100
_COLUMN_BATCHES = 3
_TRIED_PER_WORTHY = 3  # where many columns show an effect alone, more will once those are in
_SCREENING_KNOTS = 8

_FIRST_SIZE = 0.3  # the variance of all terms together, before the evidence has spoken
_SHARPENINGS = 2
_SATURATION = 0.6  # a curve that uses this share of the degrees of freedom of its knots gets twice as many
_LEAST_SHARPENED_FREEDOM = 3  # a curve with fewer degrees of freedom is nearly straight
# Updates of the sizes: from nothing, while terms are still to change, and at the end.
_FIRST_ROUNDS = 2
_EARLY_ROUNDS = 1
_FINAL_ROUNDS = 3
_FINAL_ROUNDS_OF_CLASSES = 6  # of more than two, whose sizes settle more slowly

_FIRST_BATCH = 0.5  # of the pairs. The second sees what the first has left, so that it does not repeat it
MOST_PAIRS = 40
_MOST_PAIRED_COLUMNS = 40
_PAIR_KNOTS = 32  # the most knots, or categories, on one side of a pair
_MOST_MODES_PER_PAIR = 200
_LEAST_STRENGTH = 0.03  # of a mode that a pair is given
_SPARE_KNOTS = 2  # beyond the number of modes that are wanted along an axis
_SLOTS_PER_MODE = 3  # the most, in a pair
_FEW_SLOTS = 36  # which a pair may always have
_MOST_SCREENED_OUTPUTS = 32


class Blueprint(NamedTuple):
    """What kind of model is wanted."""

    is_categorical: Array  # for each column
    known: dict[
        int, Array
    ]  # by column: categories, and NaN, that must have a slot although the sample may lack them
    is_straight: bool
    most_pairs: int
    modes: int  # `USUAL_MODES`, or fewer to save memory
    threads: int


class Growth:
    """A model that grows on a sample, which stands for rows of `total_weight`.

    Attributes
    ----------
    tuned : Tuned
        The model so far.
    columns : list of int
        The columns that have a term. Their terms follow the intercept in this order.
    unserved : int
        How many further columns would have gained from a term.
    """

    def __init__(
        self, rows: Rows, total_weight: float, blueprint: Blueprint, family: Family, worth: float
    ) -> None:
        self._rows = rows
        self._blueprint = blueprint
        self._family = family
        self._worth = worth
        self._count = round(total_weight * worth, 6)  # of independent rows
        self._marginals = []
        for column, is_categorical in enumerate(blueprint.is_categorical):
            tick()
            cells = rows.X[:, column]
            weights = rows.weights
            if column in blueprint.known:  # each value that the sample lacks gets the share of one row
                absent = np.setdiff1d(blueprint.known[column], cells)
                absent = absent[~np.isnan(absent)] if np.isnan(cells).any() else absent
                cells = np.append(cells, absent)
                weights = np.append(weights, np.full(len(absent), weights.sum() / total_weight))
            self._marginals.append(Marginal.of(cells, weights, column, is_categorical=is_categorical))
        self._doublings = np.zeros(len(self._marginals), int)  # of each column's knots
        self.unserved = 0
        if blueprint.is_straight or len(self._marginals) <= _COLUMNS_AT_ONCE:
            self.columns = list(range(len(self._marginals)))
            self._fit_columns()
        else:
            self._screen_columns()

    def finish(self) -> None:
        """Place the knots where the curves need them, add the pairs, and settle the sizes."""
        rounds = _FINAL_ROUNDS if len(self._family.start) == 1 else _FINAL_ROUNDS_OF_CLASSES
        if self._blueprint.is_straight:
            self._tune(self.tuned.estimate, rounds, prunes=True)
            return
        for _ in range(_SHARPENINGS):
            self._sharpen()
        estimate = self._with_pairs(share=_FIRST_BATCH)
        if estimate is not self.tuned.estimate:
            self._tune(estimate, _EARLY_ROUNDS)
            estimate = self._with_pairs(share=1)
        self._tune(estimate, rounds, prunes=True)

    def crowded(self) -> list[int]:
        """The columns in which some of the sample's categories have no slot."""
        axes = (part.term[0] for part in self.tuned.estimate.prior.parts if len(part.term) == 1)
        categorical = (axis for axis in axes if axis.kind == CATEGORIES)
        return [
            axis.column for axis in categorical if len(axis.points) < len(self._marginals[axis.column].values)
        ]

    def scores(self, X: Array) -> Array:
        """The family's scores for some rows."""
        estimate = self.tuned.estimate
        in_slots = estimate.prior.in_slots(estimate.coefficients)
        terms = estimate.prior.terms
        runs = designs_in_runs(terms, X, rows_at_once(terms.entries, 0), self._blueprint.threads)
        return np.concatenate([design.times(in_slots) for _, design in runs]) + self._family.start

    def _tune(self, estimate: Estimate, rounds: int, *, prunes: bool = False) -> None:
        self.tuned = tuned_on(self._rows, estimate, rounds, self._blueprint.threads, prunes=prunes)

    def _leftovers(self) -> Leftovers:
        """What the model has not explained. Of very many classes, only the commonest are looked at."""
        rows = self._rows
        family = self._family
        outputs = np.argsort(-family.start, kind="stable")[:_MOST_SCREENED_OUTPUTS]
        gradients = np.empty((len(rows.y), len(outputs)))
        curvatures = np.empty(len(rows.y))
        for span in spans(len(rows.y), rows_at_once(0, len(family.start))):
            scores = self.scores(rows.X[span])
            gradients[span] = family.losses(scores, rows.y[span]).gradients[:, outputs]
            curvatures[span] = family.curvatures(scores)[family.bundle_of_output[outputs]].mean(axis=0)
        counts = rows.weights * self._worth
        gradients /= self.tuned.estimate.dispersion
        return Leftovers(
            X=rows.X,
            gradients=counts[:, None] * gradients,
            curvatures=counts * curvatures * (family.freedom / self.tuned.estimate.dispersion),
            noises=counts * np.mean(gradients**2, axis=1),
            n_rows=counts.sum(),
        )

    # Columns

    def _fit_columns(self) -> None:
        """Fit the columns' own effects, from nothing."""
        marginals = [self._marginals[column] for column in self.columns]
        parts = [INTERCEPT]
        for marginal, size in zip(marginals, self._axis_sizes(marginals), strict=True):
            axis = marginal.straight_axis(size) if self._blueprint.is_straight else marginal.axis(size)
            parts.append(main_prior(marginal, axis))
        prior = Prior(parts)
        sizes = np.full(len(prior.term_of_component), _FIRST_SIZE / len(parts))
        sizes[0] = LARGEST_SIZE
        coefficients = np.zeros((prior.modes, len(self._family.start)))
        self._tune(Estimate(prior, self._family, sizes, coefficients, 1.0, self._worth), _FIRST_ROUNDS)

    def _axis_sizes(self, marginals: list[Marginal]) -> list[int]:
        """The most knots or categories of each column."""
        modes = self._blueprint.modes
        curves = [len(marginal.values) for marginal in marginals if not marginal.is_categorical]
        texts = [len(marginal.values) for marginal in marginals if marginal.is_categorical]
        affordable_knots = max(_FEWEST_KNOTS_IF_WIDE, _fair_limit(curves, _CURVES_SHARE * modes))
        categories = max(_FEWEST_CATEGORIES, _fair_limit(texts, _CATEGORIES_SHARE * modes))
        knots = int(np.clip(np.sqrt(self._count) / 2, _FEWEST_KNOTS, _MOST_KNOTS))

        def size_of(marginal: Marginal) -> int:
            if marginal.is_categorical:
                return categories
            own = knots << self._doublings[marginal.column]
            return min(affordable_knots, 2 * own if len(marginal.values) <= 2 * own else own)

        return list(map(size_of, marginals))

    def _screen_columns(self) -> None:
        """Give terms to the columns that gain more than chance would, in batches."""
        self.columns = []
        self._fit_columns()
        axes = []
        for marginal in self._marginals:
            tick()
            axes.append(axis_modes(marginal, marginal.axis(_SCREENING_KNOTS)))
        for batch in range(_COLUMN_BATCHES + 1):
            gains = column_gains(axes, self._leftovers(), self._blueprint.threads).gains
            others = np.setdiff1d(np.arange(len(axes)), self.columns)
            ranked = others[np.argsort(-gains[others], kind="stable")]
            worthy = ranked[beyond_chance(gains[ranked], FALSE_SCREENED, len(self.columns))]
            if batch == _COLUMN_BATCHES and len(self.columns) > _COLUMNS_AT_ONCE:
                self.unserved = len(worthy)
            if not len(worthy) or batch == _COLUMN_BATCHES:
                return
            self.columns = sorted(
                [*self.columns, *ranked[: min(_COLUMNS_AT_ONCE, _TRIED_PER_WORTHY * len(worthy))].tolist()]
            )
            self._fit_columns()

    def _freedom_by_term(self) -> Array:
        prior = self.tuned.estimate.prior
        return np.bincount(prior.term_of_component, self.tuned.freedom, len(prior.parts))

    def _sharpen(self) -> None:
        """Fit again with more knots, and a looser prior, where the curves are steep. A step then comes out as one."""
        estimate = self.tuned.estimate
        in_slots = estimate.prior.in_slots(estimate.coefficients)
        freedom = self._freedom_by_term() / np.sqrt(len(self._family.start))
        parts = list(estimate.prior.parts)
        coefficients = [estimate.coefficients[estimate.prior.modes_of(term)] for term in range(len(parts))]
        slots = np.diff(estimate.prior.terms.slot_starts)
        is_saturated = (
            self._freedom_by_term() > _SATURATION * slots * len(self._family.start) * self._family.freedom
        )
        self._doublings[self.columns] += is_saturated[1:]
        sizes = self._axis_sizes([self._marginals[column] for column in self.columns])
        for term, (column, size) in enumerate(zip(self.columns, sizes, strict=True), 1):
            (axis,) = parts[term].term
            of_slots = in_slots[estimate.prior.terms.slots_of(term)]
            curves = of_slots[: len(axis.points)]
            is_bent = axis.kind == CURVE and freedom[term] > _LEAST_SHARPENED_FREEDOM + axis.has_missing
            if is_bent and np.ptp(curves, axis=0).any():
                marginal = self._marginals[column] = self._marginals[column].following(axis.points, curves)
                part = main_prior(marginal, marginal.axis(size))
                own_sizes = estimate.sizes[estimate.prior.term_of_component == term]
                if len(part.spectra) == len(own_sizes):
                    wanted = design_on_grid((axis,), [part.term[0].grid()]).times(of_slots)
                    coefficients[term] = part.likeliest(own_sizes, wanted)
                    parts[term] = part
        if any(new is not old for new, old in zip(parts, estimate.prior.parts, strict=True)):
            self._tune(
                estimate._replace(prior=Prior(parts), coefficients=np.vstack(coefficients)), _EARLY_ROUNDS
            )

    # Pairs

    def _with_pairs(self, share: float) -> Estimate:
        """The estimate with the best further pairs, up to this share of their limits; or itself, if there are none."""
        estimate = self.tuned.estimate
        old = estimate.prior
        pairs = [part for part in old.parts if len(part.term) == 2]
        most_modes = min(self._blueprint.modes, _MOST_COEFFICIENTS / len(self._family.start))
        room = int(share * most_modes) - sum(part.shapes.shape[1] for part in pairs)
        count = int(np.ceil(share * self._blueprint.most_pairs)) - len(pairs)
        if room <= 0 or count <= 0:
            return estimate
        taken = {tuple(axis.column for axis in part.term) for part in pairs}
        candidates = self._candidates(taken)[:count]
        if not candidates:
            return estimate
        # All rows will show more than the sample does. Not all of that is planned for, since it may be chance.
        shown = np.sqrt(self._count / (self._worth * self._rows.weights.sum()))
        strengths = [each.strengths() * (shown) for each in candidates]
        ranked = np.sort(np.concatenate(strengths, axis=None))[::-1]
        least = max(min(_LEAST_STRENGTH, ranked[0]), ranked[:room][-1])
        parts = list(old.parts)
        sizes = [estimate.sizes]
        for candidate, own in zip(candidates, strengths, strict=True):
            if own.max() >= least:
                parts.append(self._pair(candidate, own, least))
                components = len(parts[-1].spectra)
                sizes.append(np.full(components, min(candidate.size / components, LARGEST_SIZE)))
        prior = Prior(parts)
        coefficients = np.pad(estimate.coefficients, ((0, prior.modes - old.modes), (0, 0)))
        return estimate._replace(prior=prior, sizes=np.concatenate(sizes), coefficients=coefficients)

    def _candidates(self, taken: set[tuple[int, ...]]) -> list[PairCandidate]:
        """The promising pairs among the columns with the most degrees of freedom."""
        freedom = self._freedom_by_term()[1 : 1 + len(self.columns)].round(6)
        places = np.sort(np.argsort(-freedom, kind="stable")[:_MOST_PAIRED_COLUMNS])
        axes = [self._modes(self.columns[place], _PAIR_KNOTS) for place in places]
        axes = [each for each in axes if len(each.variances)]
        return (
            promising_pairs(axes, taken, self._leftovers(), self._blueprint.threads) if len(axes) > 1 else []
        )

    def _modes(self, column: int, size: int) -> AxisModes:
        marginal = self._marginals[column]
        return axis_modes(marginal, marginal.axis(size))

    def _pair(self, candidate: PairCandidate, strengths: Array, least: float) -> TermPrior:
        """The pair with its modes of at least this strength, on no more knots than those need."""
        is_wanted = strengths >= max(least, np.sort(strengths, axis=None)[::-1][:_MOST_MODES_PER_PAIR][-1])
        modes = int(is_wanted.sum())
        sides = (candidate.one, candidate.other)
        is_curve = np.array([side.axis.kind != CATEGORIES for side in sides])
        wanted = np.array([is_wanted.any(axis=1).sum(), is_wanted.any(axis=0).sum()]) + _SPARE_KNOTS
        slots = np.array([side.axis.slots for side in sides])
        sizes = np.where(is_curve, np.minimum(wanted, slots), slots)
        while (
            sizes.prod() > max(_SLOTS_PER_MODE * modes, _FEW_SLOTS)
            and np.max(sizes * is_curve) > _FEWEST_KNOTS_IF_WIDE
        ):
            sizes[np.argmax(sizes * is_curve)] -= 1
        one, other = (
            self._modes(side.axis.column, min(size, _PAIR_KNOTS))
            for side, size in zip(sides, sizes, strict=True)
        )
        return pair_prior(one, other, modes)


def tuned_on(rows: Rows, estimate: Estimate, rounds: int, threads: int, *, prunes: bool = False) -> Tuned:
    """Tune an estimate on rows whose design can be held in memory."""
    terms = estimate.prior.terms
    at_once = rows_at_once(terms.entries, estimate.coefficients.shape[1])
    designs = list(designs_in_runs(terms, rows.X, at_once, threads))
    (tuned,) = answered(
        [tune(estimate, rounds, prunes=prunes)],
        lambda asked: {0: asked[0].of_designs(designs, rows, threads)},
    )
    return tuned


def _fair_limit(wishes: list[int], total: float) -> int:
    """The largest limit on each wish under which they add up to no more than `total`."""
    for place, wish in enumerate(sorted(wishes)):
        left = len(wishes) - place
        if wish * left > total:
            return int(total / left)
        total -= wish
    return max(wishes, default=0)

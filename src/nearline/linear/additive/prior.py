"""What is believed of a term before the data are seen.

A curve is a line, plus a random walk from knot to knot. The principal components of that walk, under the column's own
distribution, are its *modes*: they look like cosines, and their variances fall as 1 / frequency². Smoother and rougher
walks have the same modes, with other powers of those variances. Categories are independent of each other. A pair's
modes are the products of its axes' modes. A mode averages to 0 over the sample, and has a mean square of about 1.

A *component* is one such walk, or the line, or the categories. Its *spectrum* is its share of each mode's variance.
How large each component is remains for the evidence to say.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from nearline.linear.additive.axes import CATEGORIES, CURVE, LINE, Axis, Marginal, fractions_between
from nearline.linear.additive.design import Term, Terms
from nearline.runtime.arrays import Array

# The powers of the walk's variances that make a term's components: 1 is the walk itself, and more is smoother.
_CURVE_POWERS = (0.5, 1.2, 3)
_PAIR_POWERS = (0.5, 1.5)
_NEGLIGIBLE = 1e-10  # a principal component's variance, as a share of the first's
_SLACK = 1e-3  # the variance of a miss in matching a slot, as a share of a usual slot's
_MISSING_VARIANCE = 0.25  # in a pair, beside a walk of length 1
_DECIMALS = 9  # of variances that are compared, so that rounding breaks no tie


class AxisModes(NamedTuple):
    """The principal components of a prior on an axis, the largest first."""

    axis: Axis
    shapes: Array  # (slots, modes)
    variances: Array  # they add up to 1, if there are any


class TermPrior(NamedTuple):
    """The modes and components of one term."""

    term: Term
    shapes: Array  # (slots, modes)
    spectra: Array  # (components, modes)

    def likeliest(self, sizes: Array, of_slots: Array) -> Array:
        """The coefficients of the modes that nearly give these of the slots, and are likeliest under these sizes."""
        weighted = self.shapes * (sizes @ self.spectra)
        covariance = weighted @ self.shapes.T
        covariance.flat[:: len(covariance) + 1] += _SLACK * np.median(np.diag(covariance))
        return weighted.T @ np.linalg.solve(covariance, of_slots)


INTERCEPT = TermPrior((), np.ones((1, 1)), np.ones((1, 1)))


def axis_modes(marginal: Marginal, axis: Axis, missing_variance: float = _MISSING_VARIANCE) -> AxisModes:
    """The modes of a random walk along a curve, or of independent categories."""
    masses = marginal.masses(axis)
    covariance = np.eye(axis.slots)
    if axis.kind == CURVE:
        knots = len(axis.points)
        known = masses[:knots] / masses[:knots].sum()
        times = _times(axis.points, known, marginal.travel[np.searchsorted(marginal.values, axis.points)])
        covariance[:knots, :knots] = _centred(np.minimum.outer(times, times), known)
        covariance[knots:, knots:] = missing_variance
    covariance = _centred(covariance, masses)
    roots = np.sqrt(masses)
    variances, vectors = np.linalg.eigh(roots[:, None] * covariance * roots)
    kept = np.flatnonzero(variances > _NEGLIGIBLE * max(variances[-1], _NEGLIGIBLE))[::-1]
    shapes = covariance @ (roots[:, None] * vectors[:, kept] / variances[kept])
    return AxisModes(axis, shapes, variances[kept] / (variances[kept].sum() or 1))


def _times(knots: Array, masses: Array, travel: Array) -> Array:
    """Where each knot lies on a walk from 0 to 1: by its number, the rows below it, its value, and its travel."""
    by_number = np.linspace(0, 1, len(knots))
    by_rows = np.cumsum(masses) - masses / 2
    by_value = fractions_between(knots, knots[0], knots[-1])
    times = (by_number + by_rows + by_value) / 3 + travel
    return times / times[-1]


def _centred(covariance: Array, masses: Array) -> Array:
    """The covariance of effects from which their mean has been taken."""
    masses = masses / (masses.sum() or 1)
    means = covariance @ masses
    return covariance - means - means[:, None] + masses @ means


def main_prior(marginal: Marginal, axis: Axis) -> TermPrior:
    """The prior of one column's effect. The line, the walks and the missing values each have their own component."""
    if axis.kind == CATEGORIES:
        return _categories_prior(marginal, axis)
    shapes = [_line(marginal, axis)]
    spectra = [np.ones((1, 1))]
    if axis.kind == CURVE and len(axis.points) > 2:
        walk = axis_modes(marginal, axis, missing_variance=0)
        shapes.append(walk.shapes)
        spectra.append(_spectra(walk.variances, _CURVE_POWERS))
    if axis.has_missing:
        shape = np.zeros((axis.slots, 1))
        shape[-1] = 1
        if axis.kind == CURVE:
            shape -= marginal.missing
        shapes.append(shape / np.sqrt(marginal.missing * max(1 - marginal.missing, _NEGLIGIBLE)))
        spectra.append(np.ones((1, 1)))
    return TermPrior((axis,), np.hstack(shapes), linalg.block_diag(*spectra))


def _categories_prior(marginal: Marginal, axis: Axis) -> TermPrior:
    """A mode for each category, which spares the factorisation of a matrix with a line for each."""
    masses = marginal.masses(axis)
    if axis.slots == 1:
        return TermPrior((axis,), np.zeros((1, 0)), np.zeros((0, 0)))
    shares = masses / masses.sum()
    return TermPrior((axis,), (np.eye(axis.slots) - shares) / np.sqrt(masses), masses[None])


def _line(marginal: Marginal, axis: Axis) -> Array:
    """The shape of a straight effect, (slots, 1). It is 0 where the value is missing."""
    least = axis.points[0]
    most = axis.points[-1]
    places = fractions_between(marginal.values, least, most)
    mean = places @ marginal.shares / marginal.shares.sum()
    deviation = np.sqrt((places - mean) ** 2 @ marginal.shares) or 1
    shape = np.zeros((axis.slots, 1))
    if axis.kind == LINE:
        shape[0] = 1 / deviation
    else:
        shape[: len(axis.points), 0] = (fractions_between(axis.points, least, most) - mean) / deviation
    return shape


def pair_prior(one: AxisModes, other: AxisModes, size: int) -> TermPrior:
    """The prior of a pair's effect, with about `size` of the largest products of the two axes' modes."""
    variances = np.outer(one.variances, other.variances)
    rounded = variances.round(_DECIMALS)
    least = np.sort(rounded, axis=None)[::-1][:size][-1]
    first, second = np.nonzero(rounded >= least)
    shapes = one.shapes[:, None, first] * other.shapes[None, :, second]
    spectra = _spectra(variances[first, second], _PAIR_POWERS)
    return TermPrior((one.axis, other.axis), shapes.reshape(-1, len(first)), spectra)


def _spectra(variances: Array, powers: Sequence[float]) -> Array:
    spectra = variances ** np.array(powers)[:, None]
    return spectra / spectra.sum(axis=1, keepdims=True)


class Prior:
    """The modes and components of all terms, of which the first is the intercept.

    If there are `LINE` axes, they share one last component beside their own. Many weak effects are then learnt as in
    ridge regression, although none would show alone. It counts as a component of the intercept.
    """

    def __init__(self, parts: Sequence[TermPrior]) -> None:
        self.parts = list(parts)
        self.terms = Terms([part.term for part in parts])
        self._mode_starts = np.cumsum([0, *(part.shapes.shape[1] for part in parts)])
        self.modes = int(self._mode_starts[-1])
        self.spectra = sparse.csr_array(sparse.block_diag([part.spectra for part in parts]))
        self.term_of_component = np.repeat(np.arange(len(parts)), [len(part.spectra) for part in parts])
        is_line = [any(axis.kind == LINE for axis in part.term) for part in parts]
        if any(is_line):
            shared = np.zeros((1, self.modes))
            shared[0, self._mode_starts[:-1][is_line]] = 1
            self.spectra = sparse.vstack([self.spectra, sparse.csr_array(shared)], format="csr")
            self.term_of_component = np.append(self.term_of_component, 0)
        self._shapes = sparse.csr_array(sparse.block_diag([part.shapes for part in parts]))

    def modes_of(self, term: int) -> slice:
        """The modes of the term with this number."""
        return slice(self._mode_starts[term], self._mode_starts[term + 1])

    def in_slots(self, of_modes: Array) -> Array:
        """The coefficients of the slots that these coefficients of the modes come to."""
        return self._shapes @ of_modes

    def in_modes(self, of_slots: Array) -> Array:
        """The sums over rows for each mode, such as a gradient, from those for each slot."""
        return self._shapes.T @ of_slots

"""Which further terms would explain most of what a model has left over.

A candidate is judged alone, on its few smoothest modes, as if they were uncorrelated. Each mode has a *pull*, the
gradient of the loss along it, and a *precision*, the curvature along it. Its *gain* is the logarithm of the factor by
which the evidence would rise if it had the best size.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from nearline.linear.additive.design import Terms
from nearline.linear.additive.prior import AxisModes
from nearline.linear.additive.pruning import FALSE_SCREENED, beyond_chance
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import spans
from nearline.runtime.progress import tick

_MODES = 6  # of each axis
_VALUES_AT_ONCE = 1 << 20
# A pair that would lower the error by under a hundredth of a percent is not worth reading.
_LEAST_GAIN_PER_ROW = 1e-4
_SIZES = 4.0 ** np.arange(-1, 9)  # that are tried, in units of the chief mode's standard error squared


class Leftovers(NamedTuple):
    """What a model has not explained in some rows, under their weights and its dispersion."""

    X: Array
    gradients: Array  # (rows, outputs)
    curvatures: Array  # the mean over the outputs
    noises: Array  # the squared gradients: the variance that each row adds to a pull, if the model is right
    n_rows: float  # how many independent rows they count for


class Gains(NamedTuple):
    """What each candidate would bring."""

    gains: Array
    sizes: Array  # of its component
    precisions: Array  # of a typical mode


def column_gains(axes: list[AxisModes], leftovers: Leftovers, threads: int) -> Gains:
    """The gains of a main effect on each axis."""
    terms = Terms([(each.axis,) for each in axes])
    pulls = np.zeros((terms.slots, leftovers.gradients.shape[1]))
    masses = np.zeros(terms.slots)
    for span in spans(len(leftovers.X), _VALUES_AT_ONCE // terms.entries):
        tick()
        design = terms.design(leftovers.X[span], threads)
        pulls += design.transposed_times(leftovers.gradients[span])
        masses += design.transposed_times(leftovers.curvatures[span, None])[:, 0]
    squares = np.zeros((len(axes), _MODES))
    precisions = np.zeros((len(axes), _MODES))
    for number, each in enumerate(axes):
        shapes = each.shapes[:, :_MODES]
        slots = terms.slots_of(number)
        squares[number, : shapes.shape[1]] = np.mean((shapes.T @ pulls[slots]) ** 2, axis=1)
        precisions[number, : shapes.shape[1]] = masses[slots] @ shapes**2
    variances = np.array([_padded(each.variances) for each in axes])
    return _gains(squares, precisions, variances, outputs=pulls.shape[1])


def pair_gains(axes: list[AxisModes], leftovers: Leftovers, threads: int) -> Gains:
    """The gains of each pair of axes, in the order of `numpy.triu_indices(len(axes), 1)`."""
    terms = Terms([(each.axis,) for each in axes])
    counts = [min(len(each.variances), _MODES) for each in axes]
    shapes = np.zeros((terms.slots, _MODES))
    for number, each in enumerate(axes):
        shapes[terms.slots_of(number), : counts[number]] = each.shapes[:, :_MODES]
    present = np.flatnonzero(np.arange(_MODES) < np.array(counts)[:, None])
    outputs = leftovers.gradients.shape[1]
    pulls = np.zeros((outputs, len(present), len(present)))
    precisions = np.zeros(pulls.shape[1:])
    noises = np.zeros_like(precisions)
    for span in spans(len(leftovers.X), _VALUES_AT_ONCE // len(present)):
        tick()
        design = terms.design(leftovers.X[span], threads)
        modes = np.hstack([design.of_term(term, shapes)[:, :count] for term, count in enumerate(counts)])
        for own, gradients in zip(pulls, leftovers.gradients[span].T, strict=True):
            own += modes.T @ (gradients[:, None] * modes)
        modes *= modes
        for sums, by_row in ((precisions, leftovers.curvatures), (noises, leftovers.noises)):
            scaled = modes * np.sqrt(by_row[span])[:, None]
            sums += scaled.T @ scaled
    # Where a few wild rows make a pull, it is as uncertain as they are large, whatever the curvature says.
    trust = precisions / np.maximum(np.maximum(noises, precisions), np.finfo(float).tiny)
    first, second = np.triu_indices(len(axes), 1)

    def by_pair(matrix: Array) -> Array:
        padded = np.zeros((len(axes) * _MODES,) * 2)
        padded[np.ix_(present, present)] = matrix
        return padded.reshape(len(axes), _MODES, len(axes), _MODES)[first, :, second].reshape(len(first), -1)

    own = np.array([_padded(each.variances) for each in axes])
    variances = (own[first, :, None] * own[second, None, :]).reshape(len(first), -1)
    return _gains(
        by_pair(np.mean(pulls**2, axis=0) * trust**2), by_pair(precisions * trust), variances, outputs
    )


def _padded(variances: Array) -> Array:
    return np.concatenate([variances, np.zeros(_MODES)])[:_MODES]


def _gains(squares: Array, precisions: Array, variances: Array, outputs: int) -> Gains:
    """The gains of candidates whose modes have these mean squared pulls, precisions and shares of the variance."""
    chief = np.max(variances * precisions, axis=1)
    sizes = _SIZES[:, None] / np.where(chief > 0, chief, np.inf)
    priors = sizes[:, :, None] * variances
    gains = np.sum(squares * priors / (1 + priors * precisions) - np.log1p(priors * precisions), axis=2)
    best = gains.argmax(axis=0)
    each = np.arange(len(chief))
    typical = np.sum(variances * precisions, axis=1) / np.maximum(variances.sum(axis=1), np.finfo(float).tiny)
    return Gains(outputs * gains[best, each] / 2, sizes[best, each], typical)


class PairCandidate(NamedTuple):
    """Two axes whose pair would gain, and the size that its component would have."""

    one: AxisModes
    other: AxisModes
    size: float
    precision: float

    def strengths(self) -> Array:
        """For each product of two modes, its prior variance over the variance with which the data would show it."""
        return self.size * self.precision * np.outer(self.one.variances, self.other.variances)


def promising_pairs(
    axes: list[AxisModes], taken: set[tuple[int, ...]], leftovers: Leftovers, threads: int
) -> list[PairCandidate]:
    """The pairs of at least two axes that gain more than chance would, the best first, but for those `taken`."""
    found = pair_gains(axes, leftovers, threads)
    pairs = list(combinations(axes, 2))
    is_new = [(one.axis.column, other.axis.column) not in taken for one, other in pairs]
    ranked = np.array([place for place in np.argsort(-found.gains, kind="stable") if is_new[place]], np.intp)
    least = _LEAST_GAIN_PER_ROW * leftovers.n_rows
    return [
        PairCandidate(pairs[place][0], pairs[place][1], found.sizes[place], found.precisions[place])
        for place in ranked[beyond_chance(found.gains[ranked], FALSE_SCREENED, len(taken))]
        if found.gains[place] > least
    ]

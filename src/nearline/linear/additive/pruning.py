"""Telling effects from chance.

The evidence gives about every second column of noise a small size, as it does a bend in a straight effect. That costs
little accuracy, but it shows the reader effects that are not there. So what gains no more than chance would is dropped.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from nearline.linear.additive.families import Family
from nearline.linear.additive.prior import Prior
from nearline.runtime.arrays import Array

# The shares of what is kept that may be chance. They are generous, since such a term gets a small size and does little
# harm. Stricter ones lost accuracy on 28 public tables.
FALSE_SCREENED = 0.2  # of the pairs, and of the columns of a wide table
_FALSE_MAINS = 0.35
# Past this, in log-odds or logarithms, a loss is no longer near its quadratic. Where a column separates the classes,
# the curvature vanishes and the gain would seem to be none.
_LARGEST_JUDGED_EFFECT = 1.0


def beyond_chance(gains: Array, false_share: float, found_before: int = 0) -> Array:
    """A mask of the gains in log evidence that pass Benjamini and Hochberg's rule, beside so many that have passed.

    The bar is high on noise, and low where effects abound. Without an effect, twice a gain is 0 about half the time,
    and otherwise at most about χ² with one degree of freedom.
    """
    ranked = np.argsort(-gains, kind="stable")
    chances = special.ndtr(-np.sqrt(2 * np.maximum(gains[ranked], 0)))
    ranks = found_before + 1 + np.arange(len(gains))
    passing = np.flatnonzero(chances < false_share * ranks / (found_before + len(gains)))
    is_passing = np.zeros(len(gains), bool)
    is_passing[ranked[: passing.max(initial=-1) + 1]] = True
    return is_passing


def by_chance(prior: Prior, family: Family, sizes: Array, coefficients: Array, precisions: Array) -> Array:
    """A mask of the components of single columns that gain no more than chance would.

    A line, the walks of one curve, and so on are each judged with all other coefficients held still. Two columns that
    say the same are then both kept, although neither is needed beside the other. `precisions` is the curvature over the
    dispersion along each mode, for each bundle.
    """
    variances = prior.spectra.T @ sizes
    strengths = (variances * precisions)[family.bundle_of_output].T
    squares = coefficients**2 / np.where(variances > 0, variances, np.inf)[:, None]
    by_mode = np.sum(squares * (1 + strengths) - family.freedom * np.log1p(strengths), axis=1) / 2
    units = list(_units(prior))
    gains = np.array([by_mode[unit.modes].sum() for unit in units])
    if not family.is_quadratic:
        largest = np.array([np.abs(unit.shapes @ coefficients[unit.modes]).max() for unit in units])
        gains[largest > _LARGEST_JUDGED_EFFECT] = np.inf
    is_chance = np.zeros(len(sizes), bool)
    for unit, is_kept in zip(units, beyond_chance(gains, _FALSE_MAINS), strict=True):
        is_chance[unit.components] = not is_kept
    return is_chance


class _Unit(NamedTuple):
    """The components of a single column that have the same modes, and are kept or dropped together."""

    components: Array
    modes: Array
    shapes: Array


def _units(prior: Prior) -> Iterator[_Unit]:
    for term, part in enumerate(prior.parts):
        if len(part.term) == 1 and len(part.spectra):
            components = np.flatnonzero(prior.term_of_component == term)
            firsts = np.argmax(part.spectra > 0, axis=1)
            for first in np.unique(firsts):
                modes = np.flatnonzero(part.spectra[firsts == first].any(axis=0))
                yield _Unit(
                    components[firsts == first], prior.modes_of(term).start + modes, part.shapes[:, modes]
                )

"""Telling effects from chance.

The evidence gives about every second column of noise a small size, as it does a bend in a straight effect. That costs
little accuracy, but it shows the reader effects that are not there. So what gains no more than chance would is dropped.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from nearline.linear.additive.prior import Prior
from nearline.runtime.arrays import Array

# The shares of what is kept that may be chance. They are generous, since such a term gets a small size and does little
# harm. Stricter ones lost accuracy on 28 public tables.
FALSE_PAIRS = 0.2
_FALSE_MAINS = 0.35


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


def by_chance(
    prior: Prior, sizes: Array, coefficients: Array, precisions: Array, bundle_of_output: Array
) -> Array:
    """A mask of the components of single columns that gain no more than chance would.

    A line, the walks of one curve, and so on are each judged with all other coefficients held still. Two columns that
    say the same are then both kept, although neither is needed beside the other. `precisions` is the curvature over the
    dispersion along each mode, for each bundle.
    """
    variances = prior.spectra.T @ sizes
    strengths = (variances * precisions)[bundle_of_output].T
    squares = coefficients**2 / np.where(variances > 0, variances, np.inf)[:, None]
    outputs = len(bundle_of_output)
    free = max(outputs - 1, 1) / outputs
    by_mode = np.sum(squares * (1 + strengths) - free * np.log1p(strengths), axis=1) / 2
    units = list(_units(prior))
    is_kept = beyond_chance(np.array([by_mode[modes].sum() for _, modes in units]), _FALSE_MAINS)
    is_chance = np.zeros(len(sizes), bool)
    for (components, _), is_unit_kept in zip(units, is_kept, strict=True):
        is_chance[components] = not is_unit_kept
    return is_chance


def _units(prior: Prior) -> Iterator[tuple[Array, Array]]:
    """The numbers of the components of a single column that have the same modes, and the numbers of those modes."""
    for term, part in enumerate(prior.parts):
        if len(part.term) == 1 and len(part.spectra):
            components = np.flatnonzero(prior.term_of_component == term)
            firsts = np.argmax(part.spectra > 0, axis=1)
            for first in np.unique(firsts):
                is_own = firsts == first
                yield (
                    components[is_own],
                    prior.modes_of(term).start + np.flatnonzero(part.spectra[is_own].any(axis=0)),
                )

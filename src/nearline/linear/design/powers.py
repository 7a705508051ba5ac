"""Polynomial bases: their terms, a well-conditioned form for given data, and the exact way back to powers.

The powers of a column with an offset are nearly dependent, so a fit in them loses its digits. Models are fitted instead
in products of polynomials that are nearly orthonormal on a sample of each column. Those span the same functions, and
the change of basis has rational entries, so coefficients are converted to the user's powers without any rounding.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from nearline.linear.design.expansions import NO_PARENT, Polynomials
from nearline.linear.numerics.extended import rounded
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.errors import DataError, LimitError

MOST_TERMS = 10_000
MOST_DEGREE = 50
# What an orthogonal polynomial of size about 1 may lose to rounding; one that is smaller is zero on the data.
ROUNDING_FLOOR = 2.0**-44
_SAMPLE_ROWS = 2048
# A new polynomial this much smaller than the last shows that the sample has no more different values.
_VANISHING_SIZE = 2.0**-20
_WIDEST_EXPONENT = 1000  # of a scale, so that it and its inverse are normal floats

Term: TypeAlias = tuple[tuple[int, int], ...]  # (variable, degree), by variable
Indicators: TypeAlias = Sequence[Sequence[int]]  # for each category, the variables that mark its values
_Table: TypeAlias = list[list[Fraction]]  # a lower triangle, for the polynomials of one variable


class Recurrence(NamedTuple):
    """The numbers that define the polynomials of each variable. `Polynomials` has the formula."""

    scales: Array
    steps: Array


def term_count(variables: int, degree: int, interactions: bool, indicators: Indicators = ()) -> int:
    """The number of terms in a polynomial basis, not counting the constant."""
    numbers = variables - sum(map(len, indicators))
    if not interactions:
        return variables + numbers * (degree - 1)
    products = [1] + [0] * min(degree, len(indicators))  # how many there are of k indicators, for each k
    for own in indicators:
        products = [1, *(count + len(own) * fewer for fewer, count in itertools.pairwise(products))]
    return sum(count * math.comb(numbers + degree - k, numbers) for k, count in enumerate(products)) - 1


def terms(variables: int, degree: int, interactions: bool, indicators: Indicators = ()) -> list[Term]:
    """The terms of a basis, in the order of scikit-learn's `PolynomialFeatures`, without the constant.

    No term has two factors from one set of `indicators`, since that would be 0 or one of those factors again.
    """
    if degree > MOST_DEGREE:
        raise LimitError(f"degree must be at most {MOST_DEGREE}; got {degree}")
    if (count := term_count(variables, degree, interactions, indicators)) > MOST_TERMS:
        raise LimitError(
            f"degree {degree} in {variables:,} variables has {count:,} terms, and the limit is {MOST_TERMS:,}; "
            "lower the degree or set interactions=False"
        )
    set_of = {variable: number for number, own in enumerate(indicators) for variable in own}

    def further_factors(product: tuple[int, ...]) -> Iterator[int]:
        taken = {set_of[variable] for variable in product if variable in set_of}
        candidates = range(product[-1], variables) if interactions else product[-1:]
        return (variable for variable in candidates if set_of.get(variable) not in taken)

    by_degree: list[list[tuple[int, ...]]] = [[(variable,) for variable in range(variables)]]
    while len(by_degree) < degree:
        by_degree.append(
            [(*product, factor) for product in by_degree[-1] for factor in further_factors(product)]
        )
    return [tuple(Counter(product).items()) for product in itertools.chain(*by_degree)]


def expansion(all_terms: list[Term], recurrence: Recurrence) -> Polynomials:
    """The basis for kernels. Each term is an earlier one times one more factor."""
    scales, steps = recurrence
    places = {term: place for place, term in enumerate(all_terms)}
    recipe = [(places.get(term[:-1], NO_PARENT), *term[-1]) for term in all_terms]
    scratch_rows = len(scales) * (1 + 2 * steps.shape[1])
    return Polynomials(
        len(recipe), scratch_rows, frozen(scales, float), frozen(steps, float), frozen(recipe, np.intp)
    )


def ordinary_powers(variables: int, degree: int) -> Recurrence:
    """The recurrence of 1, x, x², …, which has no shift and no damping."""
    return Recurrence(np.ones(variables), np.tile([0.0, 0.0, 1.0], (variables, degree, 1)))


def sample_rows(count: int) -> Array:
    """The numbers of evenly spaced rows, enough for `orthogonal_polynomials`."""
    return np.arange(0, count, -(-count // _SAMPLE_ROWS))


def orthogonal_polynomials(sample: Array, degree: int) -> Recurrence:
    """The recurrence whose polynomials are nearly orthonormal on each column of `sample` (Stieltjes).

    They span the same functions as the powers whatever the sample, which only affects the conditioning.
    """
    center = np.sort(sample, axis=0)[len(sample) // 2]
    extent = np.abs(sample / 2 - center / 2).max(axis=0)
    _, exponents = np.frexp(np.where(extent > 0, extent, center))
    scales = np.ldexp(1.0, -exponents.clip(-_WIDEST_EXPONENT, _WIDEST_EXPONENT))
    steps = np.empty((len(center), degree, 3))
    before = np.zeros_like(sample)
    now = np.ones_like(sample)
    # 1 for a column until the degree reaches its number of different values. Then 0, which leaves plain powers.
    alive = np.ones(len(center), bool)
    for k in range(degree):
        squares = np.where(alive, (now**2).mean(axis=0), 1)
        shift = center + alive * ((sample - center) * scales * now**2).mean(axis=0) / squares / scales
        rising = (sample - shift) * scales * now
        earlier_squares = np.maximum((before**2).mean(axis=0), ROUNDING_FLOOR)
        damping = alive * (rising * before).mean(axis=0) / earlier_squares
        following = rising - before * damping
        size = np.sqrt((following**2).mean(axis=0))
        alive &= size > _VANISHING_SIZE
        gain = np.where(alive, np.ldexp(1.0, -np.frexp(size)[1]), 1.0)
        steps[:, k] = np.stack([shift, damping, gain], axis=1)
        before = now
        now = following * gain
    return Recurrence(scales, steps)


class PowerConversion:
    """Converts between the coefficients w of a polynomial basis and those of the user's powers, exactly."""

    def __init__(self, all_terms: list[Term], basis: Polynomials) -> None:
        self._terms = all_terms
        self._tables = [
            _in_powers(scale, steps) for scale, steps in zip(basis.scales, basis.steps, strict=True)
        ]
        self._entries = self._products(self._tables)

    def _products(self, tables: list[_Table]) -> list[tuple[int, int, Fraction]]:
        """The entries of a change of basis, as (lower term, term, coefficient). The constant is the last term."""
        places = {term: place for place, term in enumerate([*self._terms, ()])}
        entries = []
        for place, term in enumerate(self._terms):
            for degrees in itertools.product(*(range(k + 1) for _, k in term)):
                value = math.prod(tables[j][k][i] for (j, k), i in zip(term, degrees, strict=True))
                if value:
                    lower = tuple((j, i) for (j, _), i in zip(term, degrees, strict=True) if i)
                    entries.append((places[lower], place, Fraction(value)))
        return entries

    def _matrix(self, entries: list[tuple[int, int, Fraction]]) -> sparse.csr_array:
        lower, upper, values = zip(*entries, strict=True)
        floats = rounded(np.array(values, object))
        check_powers_in_range(floats)
        return sparse.csr_array((floats, (lower, upper)), (len(self._terms) + 1, len(self._terms)))

    def to_user(self) -> sparse.csr_array:
        """The matrix from w to the user's coefficients, with one more row for what w adds to the intercept."""
        return self._matrix(self._entries)

    def from_user(self) -> sparse.csr_array:
        """The matrix from the user's coefficients to w: the inverse of `to_user` without its last row."""
        return self._matrix(self._products([_inverted(table) for table in self._tables]))[:-1]

    def apply(self, coefficients: Array) -> Array:
        """The user's [coefficients, intercept] for [w, intercept], all fractions."""
        result = np.full(len(coefficients), Fraction(0))
        result[-1] = coefficients[-1]
        for lower, upper, value in self._entries:
            result[lower] += value * coefficients[upper]
        return result


def check_powers_in_range(values: Array) -> None:
    """Refuse powers of X, or numbers made of them, that have overflowed."""
    if not np.isfinite(values).all():
        raise DataError("the powers of X are beyond the range of float64; scale X or lower the degree")


def _in_powers(scale: float, steps: Array) -> _Table:
    """The table whose row k holds the coefficients of 1, x, …, x^k in p_k."""
    table = [[Fraction(1)]]
    before = [Fraction(0)]
    for shift, damping, gain in (map(Fraction, step) for step in steps):
        now = table[-1]
        columns = itertools.zip_longest([Fraction(0), *now], now, before, fillvalue=Fraction(0))
        table.append(
            [
                ((raised - shift * same) * Fraction(scale) - damping * old) * gain
                for raised, same, old in columns
            ]
        )
        before = now
    return table


def _inverted(table: _Table) -> _Table:
    """The table whose row k holds the coefficients of p_0, …, p_k in x^k."""
    inverse: _Table = []
    for k, row in enumerate(table):
        lower = [-sum(row[m] * inverse[m][i] for m in range(i, k)) / row[k] for i in range(k)]
        inverse.append([*lower, 1 / row[k]])
    return inverse

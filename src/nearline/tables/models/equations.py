"""A linear model's equation, in the table's own columns and units.

The estimator sees a number x as (x − mean) / deviation. Each of its terms is a product of powers of those, which the
binomial theorem expands into terms in x itself. Like terms are then added up.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import product, starmap
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearline.estimators.linear.access import polynomial_terms
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding import Encoding, OneHot, Scaled

# Powers of a column that lies this many deviations from 0 would cancel, so they are written around its mean.
_FAR_FROM_ZERO = 10
_CONSTANT = ""  # the name of the term without a factor


class TestedTerm(NamedTuple):
    """Some coefficients that are tested together. One term contains another if it has all its powers."""

    name: str
    places: Array  # among the regression's own coefficients
    powers: Counter[Hashable]


class LeastSquares(NamedTuple):
    """An unpenalised regression, and how it stands to the table."""

    regression: Any
    design: Callable[[Array], Array]  # from encoded rows to those that the regression takes
    names: list[str]  # of the coefficients in the table's units
    to_table: sparse.csr_array  # from the regression's [coefficients, intercept] to those
    terms: list[TestedTerm]
    references: list[str]  # the levels that the others are compared with


class _ScaledColumn(NamedTuple):
    """A column of the matrix, which holds (what `name` says − mean) / deviation."""

    name: str
    mean: float
    deviation: float

    def around_its_mean(self) -> "_ScaledColumn":
        sign = "-" if self.mean > 0 else "+"
        return _ScaledColumn(f"({self.name} {sign} {abs(self.mean)!r})", 0.0, self.deviation)

    def coefficient(self, power: int, kept: int) -> float:
        """The coefficient of x ** kept in ((x − mean) / deviation) ** power."""
        shift = -self.mean / self.deviation
        return math.comb(power, kept) * shift ** (power - kept) * np.float64(self.deviation) ** -kept


def bump_equations(estimator: Any, outputs: list[Any]) -> list[Fields]:
    """The equation of each output of a model on Gaussian bumps, which are numbered from 1."""
    return [
        {
            "of": output,
            "intercept": intercept,
            "terms": {f"bump {number}": weight for number, weight in enumerate(weights, 1)},
        }
        for output, weights, intercept in _planes(estimator, outputs)
    ]


def polynomial_equations(estimator: Any, encoding: Encoding, outputs: list[Any]) -> list[Fields]:
    """The equation of each output of a model on the encoded columns, or on products of their powers."""
    names, to_table = _in_table_units(estimator, encoding)
    equations = []
    for output, weights, intercept in _planes(estimator, outputs):
        *coefficients, constant = (to_table @ [*weights, intercept]).tolist()
        equations.append(
            {"of": output, "intercept": constant, "terms": dict(zip(names, coefficients, strict=True))}
        )
    return equations


def polynomial_least_squares(estimator: Any, encoding: Encoding) -> LeastSquares:
    """The least squares of such a model. A term to test is a product of powers of the table's columns."""
    features = [name for name, feature in encoding.features.items() for _ in range(feature.width)]
    places: dict[tuple[tuple[str, int], ...], list[int]] = defaultdict(list)
    for place, term in enumerate(polynomial_terms(estimator)):
        places[tuple((features[column], power) for column, power in term)].append(place)
    terms = [
        TestedTerm(" * ".join(starmap(_power_name, powers)), np.array(own), Counter(dict(powers)))
        for powers, own in places.items()
    ]
    references = [
        feature.reference_name(name)
        for name, feature in encoding.features.items()
        if isinstance(feature, OneHot)
    ]
    names, to_table = _in_table_units(estimator, encoding)
    return LeastSquares(estimator, np.asarray, names, to_table, terms, list(filter(None, references)))


def _in_table_units(estimator: Any, encoding: Encoding) -> tuple[list[str], sparse.csr_array]:
    """The names of the terms in the table's units, and the matrix to their [coefficients, intercept]."""
    terms = polynomial_terms(estimator)
    variables = _variables(encoding)
    if len(terms) > len(variables):
        variables = [
            each.around_its_mean() if abs(each.mean) > _FAR_FROM_ZERO * each.deviation else each
            for each in variables
        ]
    entries = [
        (name, place, factor)
        for place, term in enumerate(terms)
        for name, factor in _expanded(term, variables)
    ]
    parts, places, factors = zip((_CONSTANT, len(terms), 1.0), *entries, strict=True)
    names = [name for name in dict.fromkeys(parts) if name != _CONSTANT]
    rows = {name: row for row, name in enumerate([*names, _CONSTANT])}
    return names, sparse.csr_array((factors, ([rows[name] for name in parts], places)))


def _power_name(name: str, power: int) -> str:
    return name if power == 1 else f"{name}^{power}"


def _planes(estimator: Any, outputs: list[Any]) -> Iterator[tuple[Any, list[float], float]]:
    """Each output with its weights and its intercept."""
    weights = (row.tolist() for row in np.atleast_2d(estimator.coef_))
    return zip(outputs, weights, np.atleast_1d(estimator.intercept_).tolist(), strict=True)


def _variables(encoding: Encoding) -> list[_ScaledColumn]:
    variables = []
    for name, feature in encoding.features.items():
        if isinstance(feature, Scaled):
            variables.append(_ScaledColumn(name, feature.mean, feature.deviation))
        else:
            variables += [_ScaledColumn(column, 0.0, 1.0) for column in feature.names(name)]
    return variables


def _expanded(term: Sequence[tuple[int, int]], variables: list[_ScaledColumn]) -> Iterator[tuple[str, float]]:
    """The names and coefficients of the terms in the table's units that one of the estimator's terms gives."""
    for kept_powers in product(*(range(power, -1, -1) for _, power in term)):
        names = []
        coefficient: float = 1
        for (column, power), kept in zip(term, kept_powers, strict=True):
            variable = variables[column]
            coefficient *= variable.coefficient(power, kept)
            if kept:
                names.append(_power_name(variable.name, kept))
        yield " * ".join(names), float(coefficient)

"""A linear model's equation, in the table's own columns and units.

The estimator sees a number x as (x − mean) / deviation. Each of its terms is a product of powers of those, which the
binomial theorem expands into terms in x itself. Like terms are then added up.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from nearline.estimators.linear.access import polynomial_terms
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding import Encoding, Scaled

# Powers of a column that lies this many deviations from 0 would cancel, so they are written around its mean.
_FAR_FROM_ZERO = 10
_CONSTANT = ""  # the name of the term without a factor


class _Variable(NamedTuple):
    """A column of the matrix, which holds (what `name` says − mean) / deviation."""

    name: str
    mean: float
    deviation: float

    def around_its_mean(self) -> "_Variable":
        sign = "-" if self.mean > 0 else "+"
        return _Variable(f"({self.name} {sign} {abs(self.mean)!r})", 0.0, self.deviation)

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
    terms = polynomial_terms(estimator)
    variables = _variables(encoding)
    if len(terms) > len(variables):
        variables = [
            each.around_its_mean() if abs(each.mean) > _FAR_FROM_ZERO * each.deviation else each
            for each in variables
        ]
    expansions = [list(_expanded(term, variables)) for term in terms]
    equations = []
    for output, weights, intercept in _planes(estimator, outputs):
        sums: dict[str, float] = defaultdict(float, {_CONSTANT: intercept})
        for expansion, weight in zip(expansions, weights, strict=True):
            for name, factor in expansion:
                sums[name] += weight * factor
        equations.append({"of": output, "intercept": sums.pop(_CONSTANT), "terms": dict(sums)})
    return equations


def _planes(estimator: Any, outputs: list[Any]) -> Iterator[tuple[Any, list[float], float]]:
    """Each output with its weights and its intercept."""
    weights = (row.tolist() for row in np.atleast_2d(estimator.coef_))
    return zip(outputs, weights, np.atleast_1d(estimator.intercept_).tolist(), strict=True)


def _variables(encoding: Encoding) -> list[_Variable]:
    variables = []
    for name, feature in encoding.features.items():
        if isinstance(feature, Scaled):
            variables.append(_Variable(name, feature.mean, feature.deviation))
        else:
            variables += [_Variable(column, 0.0, 1.0) for column in feature.names(name)]
    return variables


def _expanded(term: Sequence[tuple[int, int]], variables: list[_Variable]) -> Iterator[tuple[str, float]]:
    """The names and coefficients of the terms in the table's units that one of the estimator's terms gives."""
    for kept_powers in product(*(range(power, -1, -1) for _, power in term)):
        names = []
        coefficient: float = 1
        for (column, power), kept in zip(term, kept_powers, strict=True):
            variable = variables[column]
            coefficient *= variable.coefficient(power, kept)
            if kept:
                names.append(variable.name if kept == 1 else f"{variable.name}^{kept}")
        yield " * ".join(names), float(coefficient)

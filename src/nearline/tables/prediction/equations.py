"""A fitted model's equation, in the table's own columns and units."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from nearline.estimators.linear.access import basis_of, polynomial_terms
from nearline.estimators.linear.bases import GaussianBasis
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding import Scaled
from nearline.tables.models.learner import Learner

# Powers of a column that lies this many deviations from 0 would cancel, so they are written around its mean.
_FAR_FROM_ZERO = 10


def equations(learner: Learner, outputs: list[str]) -> list[Fields]:
    """For each output: what it is `of`, its `intercept`, and the coefficient of each of its `terms`."""
    model = learner.estimator
    if not hasattr(model, "coef_"):
        return []
    coefficients = (row.tolist() for row in np.atleast_2d(model.coef_))
    rows = zip(outputs, coefficients, np.atleast_1d(model.intercept_).tolist(), strict=True)
    if isinstance(basis_of(model), GaussianBasis):
        return [
            {"of": of, "intercept": b, "terms": {f"bump {i}": c for i, c in enumerate(w, 1)}}
            for of, w, b in rows
        ]
    names, units = learner.encoding.names(), []
    for coding in learner.encoding.features.values():
        units += (
            [(coding.mean, coding.deviation)] if isinstance(coding, Scaled) else [(0.0, 1.0)] * coding.width
        )
    terms = polynomial_terms(model)
    for j, (mean, deviation) in enumerate(units):
        if len(terms) > len(names) and abs(mean) > _FAR_FROM_ZERO * deviation:
            names[j], units[j] = f"({names[j]} {'-' if mean > 0 else '+'} {abs(mean)!r})", (0.0, deviation)
    expansions = [list(_expanded(term, names, units)) for term in terms]
    found = []
    for of, weights, intercept in rows:
        sums: dict[str, float] = defaultdict(float, {"": intercept})
        for expansion, weight in zip(expansions, weights, strict=True):
            for name, factor in expansion:
                sums[name] += weight * factor
        found.append({"of": of, "intercept": sums.pop(""), "terms": dict(sums)})
    return found


def _expanded(
    term: Sequence[tuple[int, int]], names: list[str], units: list[tuple[float, float]]
) -> Iterator[tuple[str, float]]:
    """A product of powers of scaled columns, as named terms in their own units, by the binomial theorem."""
    for kept in product(*(range(power, -1, -1) for _, power in term)):
        factors = list(zip(term, kept, strict=True))
        name = " * ".join(names[j] + (f"^{k}" if k > 1 else "") for (j, _), k in factors if k)
        factor = math.prod(
            math.comb(power, k) * (-units[j][0] / units[j][1]) ** (power - k) * np.float64(units[j][1]) ** -k
            for (j, power), k in factors
        )
        yield name, float(factor)

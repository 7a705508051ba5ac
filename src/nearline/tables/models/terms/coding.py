"""From a formula's terms to the columns of a design, for one encoding of a table.

A category is coded against its reference level, unless the terms before it do not yet span that level. Then each level
gets a column. So `supp + supp:dose` has a slope for each `supp`, and `supp - 1` a mean for each, as in R. Unlike in R,
the columns are always independent where every combination of levels occurs.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations, product
from typing import NamedTuple, TypeAlias

import numpy as np

from nearline.estimators.linear.regression.terms import FUNCTIONS, LEVEL, LEVEL_OR_UNSEEN, Factor, Product
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, LimitError, ModelFileError, option, option_name
from nearline.runtime.text import listed, quoted
from nearline.tables.columns.encoding import Coded, Encoding, Scaled
from nearline.tables.columns.features import as_category
from nearline.tables.models.terms.formula import Formula, Term, Variable
from nearline.tables.reading.table import matching_names

_MOST_COLUMNS = 4000

# The categories in a block of a term's columns, each with whether its reference level has a column too.
_Block: TypeAlias = dict[Variable, bool]


class CodedTerm(NamedTuple):
    """A term, in the table's own names, and its columns of the design."""

    variables: Term
    products: list[Product]


class Coder:
    """Codes the terms of a formula, for an encoding in which each feature has one column."""

    def __init__(self, formula: Formula, encoding: Encoding) -> None:
        self._encoding = encoding
        self._places = {name: place for place, name in enumerate(encoding.features)}
        self._has_intercept = formula.has_intercept
        names = {column: self._feature(column) for column in formula.columns()}
        terms: dict[frozenset[Variable], Term] = {}  # two spellings of a name may have given one term twice
        for term in formula.terms:
            own = tuple(dict.fromkeys(variable._replace(column=names[variable.column]) for variable in term))
            terms.setdefault(frozenset(own), own)
        self._terms = list(terms.values())
        declared = {names[column] for column in formula.categories if column in names}
        self._used_both_ways = sorted(
            declared & {names[column] for column in formula.bare if column in names}
        )
        self._references = {
            names[column]: level
            for column, level in formula.categories.items()
            if column in names and level is not None
        }

    def _feature(self, column: str) -> str:
        matches = matching_names(self._encoding.features, column)
        if not matches:
            raise DataError(
                f"{option_name('terms')} uses the column {quoted(column)}, which has been left out"
            )
        return matches[0]

    def variables(self) -> list[Variable]:
        """The factors of the terms, each once."""
        return list(dict.fromkeys(variable for term in self._terms for variable in term))

    def check(self) -> None:
        """Refuse terms that do not suit the columns. It is for the whole table, since a fold may lack a level."""
        for variable in self.variables():
            feature = self._encoding.features[variable.column]
            if isinstance(feature, Scaled):
                _check_domain(variable, feature)
            elif variable != Variable(variable.column):
                raise DataError(
                    f"{variable.name} needs numbers, and {quoted(variable.column)} holds categories"
                )
            elif len(self._categories(variable.column)) < 2:
                raise DataError(
                    f"column {quoted(variable.column)} has only one category; leave out its terms"
                )
        for column in self._used_both_ways:
            if self._numbers(column) is not None:
                raise DataError(
                    f"{option_name('terms')} has {quoted(column)} both as a number and as a category; "
                    f"write C({column}) in every term, or in none"
                )
        for column, level in self._references.items():
            if as_category(level) not in self._categories(column):
                raise DataError(
                    f"column {quoted(column)} has no category {quoted(level)} to be the reference; "
                    f"it has {listed(self._categories(column))}"
                )

    def _categories(self, column: str) -> list[str]:
        """The categories of a column in the order of their codes. A number has none."""
        feature = self._encoding.features[column]
        return feature.categories if isinstance(feature, Coded) else []

    def _numbers(self, column: str) -> list[float] | None:
        """The categories as numbers, with infinity for missing; or None if some are words."""
        with suppress(ValueError):
            return [float(category or "inf") for category in self._categories(column)]
        return None

    def levels(self, column: str) -> list[int]:
        """The codes of a column's categories, with the reference first: by default the lowest, but never missing."""
        categories = self._categories(column)
        keys: list[str] | list[float] = self._numbers(column) or categories
        reference = as_category(self._references[column]) if column in self._references else None
        return sorted(
            range(len(keys)), key=lambda j: (categories[j] != reference, not categories[j], keys[j])
        )

    def coded_terms(self) -> list[CodedTerm]:
        """Each term with those of its columns that no earlier term has."""
        taken: set[frozenset[Factor]] = set()
        spanned: set[frozenset[Variable]] = {frozenset()} if self._has_intercept else set()
        coded = []
        count = 0
        for term in self._terms:
            products: list[Product] = []
            for block in self._blocks(term, spanned):
                choices = [self._factors(variable, block) for variable in term]
                count += math.prod(len(factors) for factors in choices if factors is not None)
                if count > _MOST_COLUMNS:
                    raise LimitError(
                        f"the terms give over {_MOST_COLUMNS:,} coefficients; use fewer or smaller ones"
                    )
                products += product(*(factors for factors in choices if factors is not None))
            coded.append(CodedTerm(term, [each for each in products if frozenset(each) not in taken]))
            taken.update(map(frozenset, products))
        return coded

    def _blocks(self, term: Term, spanned: set[frozenset[Variable]]) -> list[_Block]:
        """What a term adds to the sets of variables whose contrasts are `spanned`, which it then joins."""
        categories = [variable for variable in term if self._categories(variable.column)]
        numbers = frozenset(term).difference(categories)
        blocks: list[_Block] = []
        for chosen in _subsets(categories):
            if numbers.union(chosen) not in spanned:
                spanned.add(numbers.union(chosen))
                blocks.append(_absorbing(dict.fromkeys(chosen, False), blocks))
        return blocks

    def _factors(self, variable: Variable, block: _Block) -> list[Factor] | None:
        """A variable's factors in the columns of a block, or None for a category that is not in it."""
        place = self._places[variable.column]
        if not self._categories(variable.column):
            return [Factor(place, variable.function, power) for power in variable.powers]
        if variable not in block:
            return None
        reference, *others = self.levels(variable.column)
        contrasts = [Factor(place, LEVEL, code) for code in others]
        return [Factor(place, LEVEL_OR_UNSEEN, reference), *contrasts] if block[variable] else contrasts


def _subsets(variables: list[Variable]) -> Iterator[tuple[Variable, ...]]:
    for size in range(len(variables) + 1):
        yield from combinations(variables, size)


def _absorbing(block: _Block, earlier: list[_Block]) -> _Block:
    """The block, after it has absorbed from the `earlier` ones each that lacks just one of its categories.

    A constant and a category's contrasts span the same as a column for each of its levels.
    """
    for variable in [variable for variable, is_full in block.items() if not is_full]:
        smaller = {other: is_full for other, is_full in block.items() if other != variable}
        if smaller in earlier:
            earlier.remove(smaller)
            return _absorbing(block | {variable: True}, earlier)
    return block


def is_undefined(variable: Variable, values: Array) -> Array:
    """A mask of the numbers at which a function or a power has no value, or overflows."""
    with np.errstate(all="ignore"):
        results = FUNCTIONS.get(variable.function, np.asarray)(values) ** variable.powers[-1]
    return ~np.isfinite(results) & ~np.isnan(values)


def _check_domain(variable: Variable, feature: Scaled) -> None:
    """Refuse a function or a power that has no value at an end of the column's range."""
    for end in (feature.least, feature.most):
        if is_undefined(variable, np.array(end, np.float64)):
            raise DataError(
                f"{variable.name} has no value at {end:g}, which column {quoted(variable.column)} holds; change the "
                f"term, or if that stands for missing use {option('na', [f'{variable.column}={end:g}'])}"
            )


def product_names(products: list[Product], encoding: Encoding) -> list[str]:
    """The names of the columns of a design, such as "log(dose):supp=vc"."""
    columns = encoding.names()
    labels = encoding.labels()

    def name_of(factor: Factor) -> str:
        column, function, number = factor
        if function not in (LEVEL, LEVEL_OR_UNSEEN):
            return Variable(columns[column], function, (number,)).name
        if number >= len(labels.get(column, ())):
            raise ModelFileError(
                f"the terms have a category of {quoted(columns[column])} that the encoding lacks"
            )
        return f"{columns[column]}={labels[column][number]}"

    return [":".join(map(name_of, factors)) for factors in products]

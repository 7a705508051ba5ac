"""The encoders of text: a column of 0 or 1 for each category, or one column of codes."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import ModelFileError
from nearline.runtime.saved import Fields
from nearline.tables.columns.features import Column, Text
from nearline.tables.columns.tallies import Categories
from nearline.tables.reading.table import MISSING

# Rarer categories than these all encode as zeros, as an unseen one does.
MOST_CATEGORIES = 100
# Codes do not widen the matrix, and a model that takes them shrinks rare categories, so more of them are kept.
MOST_CODES = 1000
# The places of the categories that have no column.
_REFERENCE = -1
_UNSEEN = -2
MISSING_LABEL = "(missing)"


class OneHot(NamedTuple):
    """The encoding of text, as a column of 0 or 1 for each category.

    Two categories are then √2 apart, as two scaled numbers are on average.
    """

    categories: list[str]
    reference: str | None = None  # a category with no column, for which a model's intercept stands

    @property
    def width(self) -> int:
        return len(self.categories)

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of column that it can encode."""
        return ("text",)

    @classmethod
    def of(cls, tally: Categories, with_reference: bool) -> Self:
        """The encoding of the commonest categories. `with_reference` makes the very commonest the reference."""
        commonest = _commonest(tally, MOST_CATEGORIES)
        reference = commonest[0] if with_reference and len(commonest) > 1 else None
        return cls(sorted(category for category in commonest if category != reference), reference)

    def names(self, feature: str) -> list[str]:
        """The names of its columns of the matrix, such as "town=ulm"."""
        return [f"{feature}={category or MISSING_LABEL}" for category in self.categories]

    def labels(self) -> list[list[str] | None]:
        """For each of its columns of the matrix, None: they hold no codes."""
        return [None] * self.width

    def average(self, tally: Categories) -> Array:
        """The mean of the encoded training rows: the share of each category."""
        return np.array([tally.counts[category] / tally.rows for category in self.categories])

    def known(self) -> list[str]:
        """The categories that it tells apart, in order."""
        return sorted(self.categories if self.reference is None else [self.reference, *self.categories])

    def described(self) -> Fields:
        """Its entry in a model's summary."""
        return {"categories": self.known()}

    def respelt(self, spellings: dict[str, str]) -> "OneHot":
        """The same columns under other names for some categories."""
        reference = None if self.reference is None else spellings.get(self.reference, self.reference)
        return OneHot([spellings.get(category, category) for category in self.categories], reference)

    def reference_name(self, feature: str) -> str | None:
        """The name that the reference's column would have."""
        return None if self.reference is None else OneHot([self.reference]).names(feature)[0]

    def is_unseen(self, column: Text) -> Array:
        """A mask of the rows whose category is not known."""
        return self._places(column) == _UNSEEN

    def _places(self, column: Text) -> Array:
        """The place of each row's category among our columns."""
        known = {self.reference: _REFERENCE} | {category: j for j, category in enumerate(self.categories)}
        places = [known.get(category, _UNSEEN) for category in _as_known(column, self.known())]
        return np.array(places, np.intp)[column.codes]

    def write(self, column: Column, block: Array) -> None:
        """Encode a column into its block of the matrix, which holds zeros."""
        assert isinstance(column, Text)
        places = self._places(column)
        rows = np.flatnonzero(places >= 0)
        block[rows, places[rows]] = 1

    def saved(self) -> Fields:
        return {"categories": self.categories, "reference": self.reference}

    @classmethod
    def restored(cls, fields: Fields) -> Self:
        reference = fields["reference"]
        check_texts([*fields["categories"], reference or ""])
        return cls(list(fields["categories"]), reference if isinstance(reference, str) else None)


class Coded(NamedTuple):
    """The encoding of text as one column, which holds each row's place in `categories`, or NaN if it has none."""

    categories: list[str]

    @property
    def width(self) -> int:
        return 1

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of column that it can encode."""
        return ("text",)

    @classmethod
    def of(cls, tally: Categories) -> Self:
        """The encoding of the commonest categories."""
        return cls(sorted(_commonest(tally, MOST_CODES)))

    def names(self, feature: str) -> list[str]:
        """The name of its one column of the matrix."""
        return [feature]

    def labels(self) -> list[list[str] | None]:
        """For its one column of the matrix, what each code stands for."""
        return [[category or MISSING_LABEL for category in self.categories]]

    def average(self, tally: Categories) -> Array:
        """The code of the commonest category, since codes have no mean."""
        return np.array([np.argmax([tally.counts[category] for category in self.categories])], np.float64)

    def known(self) -> list[str]:
        """The categories that it tells apart, in order."""
        return sorted(self.categories)

    def described(self) -> Fields:
        """Its entry in a model's summary."""
        return {"categories": self.known()}

    def respelt(self, spellings: dict[str, str]) -> "Coded":
        """The same codes under other names for some categories."""
        return Coded([spellings.get(category, category) for category in self.categories])

    def is_unseen(self, column: Text) -> Array:
        """A mask of the rows whose category is not known."""
        return np.isnan(self._codes(column))

    def _codes(self, column: Text) -> Array:
        known = {category: code for code, category in enumerate(self.categories)}
        codes = [known.get(category, np.nan) for category in _as_known(column, self.categories)]
        return np.array(codes, np.float64)[column.codes]

    def write(self, column: Column, block: Array) -> None:
        """Encode a column into its block of the matrix."""
        assert isinstance(column, Text)
        block[:, 0] = self._codes(column)

    def saved(self) -> Fields:
        return {"encoder": "coded", "categories": self.categories}

    @classmethod
    def restored(cls, fields: Fields) -> Self:
        categories = fields["categories"]
        if not isinstance(categories, list) or not categories:
            raise ModelFileError("a text column has no list of categories")
        check_texts(categories)
        if len(set(categories)) < len(categories):
            raise ModelFileError("a text column lists a category twice")
        return cls(list(categories))


def _as_known(column: Text, known: list[str]) -> list[str]:
    """A column's categories, with a new spelling of missing as the training table's.

    That is the empty cell, or for an empty cell the one such word that training had, since pandas blanks them.
    """
    words = set(MISSING).intersection(known)
    if "" in words:
        return ["" if each in MISSING and each not in words else each for each in column.categories]
    return [each or next(iter(words)) for each in column.categories] if len(words) == 1 else column.categories


def _commonest(tally: Categories, count: int) -> list[str]:
    """At most `count` categories, commonest first. Ties go by the alphabet."""
    return heapq.nsmallest(count, tally.counts, key=lambda category: (-tally.counts[category], category))


def check_texts(names: Iterable[object]) -> None:
    """Refuse names from a model file that are not text."""
    if not all(isinstance(name, str) for name in names):
        raise ModelFileError("a column or category is not named by text")

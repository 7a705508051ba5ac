"""The encoding of a whole table: an encoder for each feature, side by side."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pyarrow as pa

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ModelFileError
from nearline.runtime.parallel.threads import run, spans, thread_count
from nearline.runtime.saved import Fields
from nearline.runtime.text import quoted
from nearline.tables.columns.encoding.categories import Coded, OneHot, check_texts
from nearline.tables.columns.encoding.dates import Dated, as_moments
from nearline.tables.columns.encoding.numbers import Filled, Scaled, Unscaled
from nearline.tables.columns.features import Column, Text, take
from nearline.tables.columns.tallies import Categories, Tallies

Encoder: TypeAlias = Scaled | OneHot | Unscaled | Coded | Dated

_NAMED_ENCODERS: dict[str, type[Filled | Unscaled | Coded | Dated]] = {
    "filled": Filled,
    "unscaled": Unscaled,
    "coded": Coded,
    "dated": Dated,
}
_ROWS_AT_ONCE = 1 << 15  # the work on a column then stays in the cache
_OTHER_LABEL = "(other)"


class Encoding(NamedTuple):
    """How each feature is encoded, in the order of the matrix."""

    features: dict[str, Encoder]

    @property
    def width(self) -> int:
        """The number of columns of the matrix."""
        return sum(feature.width for feature in self.features.values())

    @classmethod
    def of(cls, tallies: Tallies, with_references: bool) -> Self:
        """The encoding of the tallied columns. `with_references` leaves one category of each text without a column."""
        return cls(
            {
                name: OneHot.of(tally, with_references) if isinstance(tally, Categories) else Scaled.of(tally)
                for name, tally in tallies.items()
            }
        )

    @classmethod
    def unscaled(cls, tallies: Tallies, kinds: dict[str, str]) -> Self:
        """The encoding for a model that takes NaN and codes: numbers as they are, text as codes, dates with parts."""
        encoders: dict[str, type[Coded | Dated]] = {"text": Coded, "date": Dated}
        return cls({name: encoders.get(kinds[name], Unscaled).of(tally) for name, tally in tallies.items()})

    def names(self) -> list[str]:
        """A name for each column of the matrix."""
        return [column for name, feature in self.features.items() for column in feature.names(name)]

    def labels(self) -> dict[int, list[str]]:
        """For each column of the matrix that holds codes, what they stand for."""
        of_columns = (labels for feature in self.features.values() for labels in feature.labels())
        return {column: labels for column, labels in enumerate(of_columns) if labels is not None}

    def categorical_columns(self) -> list[int]:
        """The columns of the matrix that hold codes."""
        return list(self.labels())

    def indicators(self) -> list[list[int]]:
        """For each category, and each number that has just two values, its columns of a scaled matrix."""
        return [
            list(range(span.start, span.stop))
            for feature, span in zip(self.features.values(), self.spans().values(), strict=True)
            if isinstance(feature, OneHot) or (isinstance(feature, Scaled) and feature.has_two_values())
        ]

    def as_written(self, columns: dict[str, Column], written: dict[str, pa.Array]) -> "Encoding":
        """An encoding that only serves for names. Each category is spelt as the first of its `written` cells."""
        features = dict(self.features)
        for name, feature in self.features.items():
            column = columns[name]
            if isinstance(feature, OneHot | Coded) and isinstance(column, Text):
                codes, firsts = np.unique(column.codes, return_index=True)
                pairs = zip(
                    (column.categories[code] for code in codes),
                    written[name].take(firsts).to_pylist(),
                    strict=True,
                )
                features[name] = feature.respelt({category: text for category, text in pairs if category})
        return Encoding(features)

    def decoded(self, column: int, values: Array) -> Array:
        """Values of one column of an unscaled matrix, as the user would write them.

        Codes become labels, and dates datetime64. NaN becomes None among weekdays, NaT among dates, and "(other)"
        among categories, where it stands for all that have no code.
        """
        name, span = next((name, span) for name, span in self.spans().items() if column < span.stop)
        feature = self.features[name]
        values = np.asarray(values, np.float64)
        labels = feature.labels()[column - span.start]
        if labels is not None:
            if not np.isin(values[~np.isnan(values)], np.arange(len(labels))).all():
                raise ModelFileError(f"the model has a category of {quoted(name)} that the encoding lacks")
            choices = np.array([*labels, _OTHER_LABEL if isinstance(feature, Coded) else None], object)
            return choices[np.nan_to_num(values, nan=len(labels)).astype(np.intp)]
        return as_moments(values) if isinstance(feature, Dated) and column == span.start else values

    def spans(self) -> dict[str, slice]:
        """The columns of the matrix that each feature has."""
        ends = accumulate(feature.width for feature in self.features.values())
        return {
            name: slice(end - feature.width, end)
            for (name, feature), end in zip(self.features.items(), ends, strict=True)
        }

    def matrix(self, columns: dict[str, Column]) -> Array:
        """The encoded rows, in C order."""
        first = next(iter(columns.values()))
        rows = len(first.codes if isinstance(first, Text) else first)
        matrix = np.empty((rows, self.width))
        places = self.spans()

        def write(some: slice) -> None:
            block = np.zeros((some.stop - some.start, self.width), order="F")
            for name, span in places.items():
                self.features[name].write(take(columns[name], some), block[:, span])
            matrix[some] = block

        # A run has at least as many rows as a column has categories, since each run looks all of those up.
        length = max(
            _ROWS_AT_ONCE, *(len(each.categories) for each in columns.values() if isinstance(each, Text)), 0
        )
        run(write, spans(rows, length), thread_count(None))
        return matrix

    def average(self, tallies: Tallies) -> Array:
        """A usual row of the matrix, without NaN: the mean of the training rows, whose `tallies` these are.

        Where a mean makes no sense, it has the commonest category, and the parts of the mean date.
        """
        row = np.zeros(self.width)
        for name, span in self.spans().items():
            row[span] = self.features[name].average(tallies[name])
        return row

    def notes(self, tallies: Tallies) -> Iterator[str]:
        """What the user should hear of the categories that this encoding of the tallied columns does not keep."""
        for name, feature in self.features.items():
            if isinstance(feature, OneHot | Coded):
                kept = len(feature.known())
                if kept < len(tallies[name].counts):
                    yield f"column {quoted(name)}: only the {kept:,} commonest categories are told apart"

    def filled_in(self, tallies: Tallies) -> dict[str, int]:
        """For each tallied column whose missing numbers this encoding puts at the mean, how many those are."""
        return {
            name: tallies[name].missing
            for name, feature in self.features.items()
            if isinstance(feature, Scaled) and tallies[name].missing
        }

    def saved(self) -> Fields:
        return {name: feature.saved() for name, feature in self.features.items()}

    @classmethod
    def restored(cls, fields: Fields) -> Self:
        check_texts(fields)
        return cls({name: _restored_encoder(own) for name, own in fields.items()})


def full_width(tallies: Tallies) -> int:
    """The width of the matrix if every category has a column. Only a date's parts can add to it."""
    return Encoding.of(tallies, with_references=False).width


def _restored_encoder(fields: Fields) -> Encoder:
    """The encoder that saved these fields. `Scaled` and `OneHot` do not name themselves in them."""
    if "encoder" in fields:
        name = arguments.choice("an encoder", fields["encoder"], _NAMED_ENCODERS)
        return _NAMED_ENCODERS[name].restored(fields)
    return OneHot.restored(fields) if "categories" in fields else Scaled.restored(fields)

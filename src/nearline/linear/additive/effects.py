"""A fitted additive model: its terms and their coefficients, in the user's units. It is all that a file keeps."""

from typing import NamedTuple, Self

import numpy as np

from nearline.linear.additive.axes import CATEGORIES, CURVE, LINE, Axis
from nearline.linear.additive.design import Terms, design_on_grid, designs_in_runs
from nearline.linear.additive.summary import rows_at_once
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ModelFileError
from nearline.runtime.saved import Fields, saved_array


class Effects(NamedTuple):
    """A score is `intercept` plus each term's contribution: its value at the row, less its mean."""

    terms: Terms  # without the intercept
    coefficients: Array  # (slots, outputs)
    errors: Array  # the standard error of each coefficient
    means: Array  # (terms, outputs), over the training rows
    intercept: Array  # (outputs,)
    importances: Array  # for each term, the root mean square of its contributions

    def scores(self, X: Array, threads: int) -> Array:
        """The scores of rows without an infinity, (rows, outputs)."""
        scores = np.empty((len(X), len(self.intercept)))
        at_once = rows_at_once(self.terms.entries, len(self.intercept))
        for span, design in designs_in_runs(self.terms, X, at_once, threads):
            scores[span] = design.times(self.coefficients)
        scores += self.intercept - self.means.sum(axis=0)
        return scores

    def contributions(self, X: Array, threads: int) -> Array:
        """The contributions to the scores of such rows, (rows, terms, outputs)."""
        contributions = np.empty((len(X), *self.means.shape))
        at_once = rows_at_once(self.terms.entries, len(self.intercept))
        for span, design in designs_in_runs(self.terms, X, at_once, threads):
            for term, mean in enumerate(self.means):
                contributions[span, term] = design.of_term(term, self.coefficients) - mean
        return contributions

    def on_grid(self, term: int) -> tuple[Array, Array]:
        """A term's contribution on the grids of its axes, with the outputs last, and its standard error."""
        axes = self.terms.terms[term]
        design = design_on_grid(axes, [axis.grid() for axis in axes])
        slots = self.terms.slots_of(term)
        shape = (*(len(axis.grid()) for axis in axes), len(self.intercept))
        values = design.times(self.coefficients[slots]) - self.means[term]
        errors = np.abs(design.times(self.errors[slots]))  # a point of the grid touches one slot
        return values.reshape(shape), errors.reshape(shape)

    def saved(self) -> Fields:
        return {
            "terms": [[_saved_axis(axis) for axis in term] for term in self.terms.terms],
            "points": np.concatenate(
                [np.empty(0), *(axis.points for term in self.terms.terms for axis in term)]
            ),
            "coefficients": self.coefficients,
            "errors": self.errors,
            "means": self.means,
            "intercept": self.intercept,
            "importances": self.importances,
        }

    @classmethod
    def restored(cls, fields: Fields, columns: int, outputs: int) -> Self:
        """The inverse of `saved`, for a model of so many columns and outputs. It trusts nothing in the fields."""
        points = _finite(fields, "points", (None,))
        listed = []
        for saved in fields["terms"]:
            if len(saved) not in (1, 2):
                raise ModelFileError("a term is neither of one column nor of two")
            axes = []
            for each in saved:
                axes.append(_restored_axis(each, points, columns))
                points = points[len(axes[-1].points) :]
            listed.append(tuple(axes))
        terms = Terms(listed)
        return cls(
            terms=terms,
            coefficients=_finite(fields, "coefficients", (terms.slots, outputs)),
            errors=_finite(fields, "errors", (terms.slots, outputs)),
            means=_finite(fields, "means", (len(listed), outputs)),
            intercept=_finite(fields, "intercept", (outputs,)),
            importances=_finite(fields, "importances", (len(listed),)),
        )


def _saved_axis(axis: Axis) -> Fields:
    return {
        "column": axis.column,
        "kind": axis.kind,
        "points": len(axis.points),
        "has_missing": axis.has_missing,
    }


def _restored_axis(fields: Fields, points: Array, columns: int) -> Axis:
    """The axis whose points are the first of these."""
    column = fields["column"]
    kind = fields["kind"]
    count = fields["points"]
    if not all(type(number) is int for number in (column, kind, count)) or not 0 <= count <= len(points):
        raise ModelFileError("an axis is not described by whole numbers that fit the rest of the model")
    own = points[:count]
    is_rising = bool((own[1:] > own[:-1]).all())
    is_possible = {
        CATEGORIES: is_rising,
        CURVE: is_rising and count > 1,
        LINE: count == 3 and own[0] < own[2],
    }
    if not (0 <= column < columns and is_possible.get(kind)):
        raise ModelFileError("an axis has no such column, or its points are not in order")
    return Axis(column, kind, own, bool(fields["has_missing"]))


def _finite(fields: Fields, name: str, shape: tuple[int | None, ...]) -> Array:
    array = saved_array(fields, name, shape).astype(np.float64)
    if not np.isfinite(array).all():
        raise ModelFileError(f"{name} holds a number that is not finite")
    return array

"""What the two additive models share: the fit, and the reading of its terms."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.base import is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.base import Estimator, by_partition
from nearline.estimators.linear.additive.cells import Labels, read_cells
from nearline.estimators.linear.additive.effect import Effect
from nearline.estimators.linear.additive.entries import ADDITIVE_ENTRIES
from nearline.estimators.linear.additive.survey import surveyed
from nearline.estimators.rows import TargetReader
from nearline.estimators.targets import number_labels
from nearline.linear.additive import fitting
from nearline.linear.additive.axes import CATEGORIES, Axis
from nearline.linear.additive.effects import Effects
from nearline.linear.additive.evidence import Estimate, Tuned, answered
from nearline.linear.additive.fitting import Draft, Population
from nearline.linear.additive.growth import MOST_PAIRS, USUAL_MODES, Blueprint
from nearline.linear.additive.summary import LossSummary, Question, Rows
from nearline.runtime import arguments
from nearline.runtime.alerts import ColumnsMessage, sparing_filters, warn
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError, LimitError, ModelFileError
from nearline.runtime.hints import Floats
from nearline.runtime.parallel.parts import is_dask
from nearline.runtime.parallel.sharing import query, refit
from nearline.runtime.parallel.threads import thread_count
from nearline.runtime.saved import Fields
from nearline.runtime.text import counted, listed

Pairs: TypeAlias = int | Literal["auto"]
ColumnList: TypeAlias = Sequence[int] | Sequence[str] | ArrayLike | None

MOST_STRAIGHT_COLUMNS = 5000  # a fit factorises a matrix with a line for each, several times


@documented(ADDITIVE_ENTRIES)
class AdditiveModel(Estimator):
    """A model whose score is a sum of effects of single columns and of pairs."""

    categorical: ColumnList
    pairs: Pairs
    straight: bool
    n_jobs: int | None

    _effects: Effects
    _labels: Labels
    _estimate: Estimate  # for `access.refitted`. It is neither saved nor pickled
    _modes = USUAL_MODES  # `access.within_memory` lowers it
    _fitted_when = "terms_"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> Fields:
        return {name: value for name, value in super().__getstate__().items() if name != "_estimate"}

    # Fitting

    @refit
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose the terms and their smoothness, and fit them.

        Parameters
        ----------
        $X_additive
        y : array-like of shape (n_samples,)
            The number or the class of each row.
        $additive_weights
        groups : array-like of shape (n_samples,), optional
            A label for each row, where rows with one label are not independent, such as those of one patient. The
            effects are then made as smooth as suits groups that are held out.

        $returns_self
        """
        self._forget()
        if groups is not None and is_dask(X):
            raise ArgumentError("groups needs all the rows in memory; pass X.compute()")
        rows = surveyed(self, X, y, sample_weight, self._target_reader(), are_classes=is_classifier(self))
        self._labels = rows.labels
        self._learn_targets(rows.population, rows.classes)
        blueprint = self._blueprint(rows.categorical, rows.known)
        if groups is not None:
            with sparing_filters():
                groups = _counted_groups(groups, len(np.asarray(y)), sample_weight)[rows.sample_numbers]
        draft = fitting.draft(rows.sample, groups, rows.population, blueprint, self._wanted_link())
        tuned = draft.tuned
        if len(rows.sample.y) < rows.n_rows:

            def ask(questions: dict[int, Question]) -> dict[int, LossSummary]:
                work = partial(_answer, questions[0], self.n_jobs)
                return {0: rows.parts.map_reduce(work, _merged)}

            (tuned,) = answered([fitting.polish(tuned.estimate)], ask)
        self._finish(draft, tuned, rows.population)
        return self

    def _target_reader(self) -> TargetReader:
        raise NotImplementedError

    def _learn_targets(self, population: Population, classes: Array | None) -> None:
        """Check the arguments that bear on the targets, and keep what must be known of those."""
        raise NotImplementedError

    def _wanted_link(self) -> str:
        return "identity"

    def _blueprint(self, categorical: set[int], known: dict[int, Array]) -> Blueprint:
        is_straight = arguments.boolean("straight", self.straight)
        is_auto = isinstance(self.pairs, str) and arguments.choice("pairs", self.pairs, ["auto"])
        if is_straight and self.n_features_in_ > MOST_STRAIGHT_COLUMNS:
            raise LimitError(
                f"a straight model takes at most {MOST_STRAIGHT_COLUMNS:,} columns, and X has {self.n_features_in_:,}"
            )
        return Blueprint(
            is_categorical=np.isin(np.arange(self.n_features_in_), list(categorical)),
            known=known,
            is_straight=is_straight,
            most_pairs=MOST_PAIRS if is_auto else arguments.integer("pairs", self.pairs, least=0),
            modes=self._modes,
            threads=thread_count(self.n_jobs),
        )

    def _finish(self, draft: Draft, tuned: Tuned, population: Population) -> None:
        """Keep the effects of a draft that has been tuned on all rows, and warn of what it lacks."""
        with np.errstate(over="ignore", invalid="ignore"):  # the check below names the cause
            effects = fitting.finished(tuned, draft.sample, thread_count(self.n_jobs))
        if not all(np.isfinite(each).all() for each in effects[1:]):
            raise DataError("the effects are beyond the range of float64; scale y")
        self._estimate = tuned.estimate
        self._keep_fit(effects, draft.sample, population)
        if not tuned.is_converged:
            warn("the fit has not converged, so its effects may be too small; try fewer columns, or pairs=0")
        if draft.unserved:
            warn(
                f"{counted(draft.unserved, 'column')} that show an effect have no term, since there is no room for "
                "more curves; try straight effects"
            )
        if crowded := draft.crowded:
            after = " have more categories than there is room for, so the rarest have the average effect"
            names = self._column_names()
            warn(
                ColumnsMessage(lambda own: "the columns " + listed([own[j] for j in crowded]) + after, names)
            )

    def _keep_fit(self, effects: Effects, sample: Rows, population: Population) -> None:
        """Keep the effects of a fit, with whatever else the class takes from it."""
        self._keep(effects)

    def _keep(self, effects: Effects) -> None:
        names = self._column_names()
        terms = [tuple(axis.column for axis in term) for term in effects.terms.terms]
        self._effects = effects
        self.intercept_: Any = (
            float(effects.intercept[0]) if len(effects.intercept) == 1 else effects.intercept.copy()
        )
        self.importances_ = effects.importances.copy()
        self.term_names_ = [term_name([names[column] for column in term]) for term in terms]
        self.terms_ = terms

    # Answering

    def _usual_row(self) -> Array:
        return np.full((1, self.n_features_in_), np.nan)

    def _coded(self, X: ArrayLike) -> Array:
        """The rows of a query, as numbers."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return read_cells(self, X, reset=False).coded(self._labels, self._column_names())

    def _scores(self, X: ArrayLike) -> Array:
        rows = self._coded(X)
        return self._effects.scores(rows, thread_count(self.n_jobs))

    @by_partition
    def contributions(self, X: ArrayLike) -> Floats:
        """Give what each term adds to each row's score.

        With `intercept_` they add up to the score: the prediction, its logarithm under a log link, or the log-odds.
        Under a log link that is before a prediction is held to the largest training target.
        Each term's average over the training rows is 0.

        Parameters
        ----------
        $X_query

        Returns
        -------
        array of shape (n_queries, n_terms), or (n_queries, n_terms, n_classes) for over two classes
            The contributions, in the order of `terms_`.
        """
        rows = self._coded(X)
        return squeezed(self._effects.contributions(rows, thread_count(self.n_jobs)))

    @query
    def effect(self, term: int | str, level: float = 0.95) -> Effect:
        """Give one term's effect, with a band.

        Parameters
        ----------
        term : int or str
            Its place in `terms_`, or its name.
        level : float, default 0.95
            The share of the true effect's points that the band should cover.

        Returns
        -------
        Effect
            A named tuple. Its `grid` has the knots or categories of each of its `columns`, and `values`, `lower` and
            `upper` have the effect and its band there. It also has a `name`, an `importance` and a `unit`.
        """
        check_is_fitted(self)
        if isinstance(term, str) and term in self.term_names_:
            term = self.term_names_.index(term)
        if not (isinstance(term, Integral) and 0 <= int(term) < len(self.terms_)):
            raise ArgumentError(
                f"the model has no term {term!r}; it has {listed(self.term_names_) or 'none'}"
            )
        place = int(term)
        axes = self._effects.terms.terms[place]
        values, errors = map(squeezed, self._effects.on_grid(place))
        half_widths = errors * special.ndtri((1 + arguments.number("level", level, 0, 1, "()")) / 2)
        names = self._column_names()
        return Effect(
            name=self.term_names_[place],
            columns=tuple(names[axis.column] for axis in axes),
            grid=tuple(map(self._grid, axes)),
            is_categorical=tuple(axis.kind == CATEGORIES for axis in axes),
            values=values,
            lower=values - half_widths,
            upper=values + half_widths,
            importance=float(self._effects.importances[place]),
            unit=self._unit(),
            classes=self.classes_ if values.ndim > len(axes) else None,
        )

    @query
    def effects(self, level: float = 0.95) -> list[Effect]:
        """Give the effects of all terms, the most important first.

        Parameters
        ----------
        level : float, default 0.95
            The share of the true effect's points that a band should cover.

        Returns
        -------
        list of Effect
            What `effect` gives for each.
        """
        check_is_fitted(self)
        return [self.effect(term, level) for term in np.argsort(-self._effects.importances, kind="stable")]

    def _grid(self, axis: Axis) -> Array:
        if axis.column not in self._labels:
            return axis.grid().copy()
        labels = self._labels[axis.column]
        return np.array([None if np.isnan(code) else labels[int(code)] for code in axis.grid()], object)

    def _unit(self) -> str:
        """What the scores measure, in words."""
        raise NotImplementedError

    # Saving

    def _state(self) -> Fields:
        return {"effects": self._effects.saved(), "labels": self._labels}

    def _restore_effects(self, state: Fields, outputs: int) -> None:
        effects = Effects.restored(state["effects"], self.n_features_in_, outputs)
        self._labels = {column: [str(label) for label in own] for column, own in state["labels"].items()}
        if not all(type(column) is int and 0 <= column < self.n_features_in_ for column in self._labels):
            raise ModelFileError("the labels are of no column")
        for axis in (axis for term in effects.terms.terms for axis in term if axis.column in self._labels):
            if not np.isin(axis.points, np.arange(len(self._labels[axis.column]))).all():
                raise ModelFileError("a category has no label")
        self._keep(effects)


def term_name(columns: Sequence[str]) -> str:
    """The name of the term of these columns."""
    return " × ".join(columns)


def squeezed(by_output: Array) -> Array:
    """An array without its last axis, if that is of one output."""
    return by_output[..., 0] if by_output.shape[-1] == 1 else by_output


def _counted_groups(groups: ArrayLike, rows: int, sample_weight: ArrayLike | None) -> Array:
    """The number of the group of each row that has a positive weight."""
    labels = np.asarray(groups)
    if labels.shape != (rows,):
        raise DataError(f"groups must have the shape ({rows},); got {labels.shape}")
    numbers = number_labels(labels.astype(str) if labels.dtype.kind == "O" else labels)[1]
    return (
        numbers
        if sample_weight is None
        else numbers[np.broadcast_to(np.asarray(sample_weight, float) > 0, rows)]
    )


def _answer(question: Question, n_jobs: int | None, rows: Rows) -> Any:
    """The answer for one part, or None if none of its rows has a weight."""
    return question.of_rows(rows, thread_count(n_jobs)) if len(rows.y) else None


def _merged(one: LossSummary | None, other: LossSummary | None) -> LossSummary | None:
    return one.merge(other) if one and other else one or other

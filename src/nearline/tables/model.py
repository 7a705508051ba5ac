"""`TableModel`: a table in, a scored model out."""

import os
from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields, saved_labels
from nearline.runtime.text import counted, listed, quoted
from nearline.tables.candidates import NAMES, candidate, sole_task
from nearline.tables.cells import Cells
from nearline.tables.encoding import Encoding, OneHot
from nearline.tables.features import Column, read_text
from nearline.tables.problem import Roles, many, read_problem
from nearline.tables.sources import read_table
from nearline.tables.table import Table
from nearline.tables.validation import cross_validate, fit_candidate

_PLAIN_STATE = ("task", "target", "n_rows", "left_out", "best", "score", "baseline", "n_folds", "notes")


class TableModel(BaseEstimator):
    """Read a table, encode its columns, cross-validate a model and fit it. `nearline fit` does just this.

    Parameters
    ----------
    target : str
        The column to predict. Names match whatever their case and padding.
    model : {"knn", "fisher", "perceptron", "linear", "polynomial", "gaussian", "descent"}
    basis : {"polynomial", "gaussian"}, optional
        Gives Fisher or the perceptron a curved boundary.
    task : {"classification", "regression"}, optional
        By default it is inferred from the target.
    features, drop : lists of column names, optional
        Use exactly these columns, or leave these out. By default IDs, free text and constants are left out.
    categorical : list of column names
        Read these as text although they hold numbers.
    na : list of str
        Further spellings of a missing value.
    seed : int
        Shuffles the folds.

    Attributes
    ----------
    task_, best_ : str
        The task, and the name of the model.
    score_, baseline_ : float
        Cross-validated accuracy or R² of the model, and of guessing the commonest class or the mean.
    n_rows_, n_folds_ : int
    features_ : dict
        Maps each column used to "number" or "text".
    left_out_ : dict
        Maps each other column to the reason.
    classes_ : array of labels, or None for regression
    notes_ : list of str
        How the table was read, where there was a choice.
    estimator_
        The fitted estimator, which sees encoded columns and numbered classes.

    Examples
    --------
    >>> from nearline import TableModel
    >>> model = TableModel(target="target").fit("example:iris")
    >>> model.task_, model.score_ > 0.9
    ('classification', True)
    >>> model.predict("example:iris").shape
    (150,)
    """

    task_: str
    classes_: Array | None

    def __init__(
        self,
        target: str,
        *,
        model: str = "knn",
        basis: str | None = None,
        task: str | None = None,
        features: Sequence[str] | None = None,
        drop: Sequence[str] = (),
        categorical: Sequence[str] = (),
        na: Sequence[str] = (),
        seed: int = 0,
    ) -> None:
        self.target = target
        self.model = model
        self.basis = basis
        self.task = task
        self.features = features
        self.drop = drop
        self.categorical = categorical
        self.na = na
        self.seed = seed

    def fit(
        self,
        table: str | os.PathLike[str],
        *,
        sep: str | None = None,
        decimal: str | None = None,
        encoding: str = "utf-8",
    ) -> Self:
        """Fit on a CSV or Parquet file, or on `example:NAME`. The keywords say how to read a text file."""
        arguments.choice("model", self.model, NAMES)
        arguments.choice("task", self.task, ["classification", "regression", None])
        seed = arguments.integer("seed", self.seed, 0)
        task = self.task or sole_task(self.model)
        roles = Roles(self.target, task, self.features, self.drop, self.categorical, self.na)
        problem = read_problem(read_table(table, [self.target], sep, encoding), roles, decimal)
        target, columns = problem.target, problem.columns
        chosen = candidate(self.model, target.task, self.basis)
        scores = cross_validate(chosen, columns, target.values, target.classes is not None, seed)
        self._encoding, self.estimator_, doubts = fit_candidate(chosen, columns, target.values)
        for doubt in doubts:
            warn(str(doubt), type(doubt))
        self.task_, self.target_, self.classes_ = target.task, problem.name, target.classes
        self.score_, self.baseline_, self.n_folds_ = scores
        self.best_, self.left_out_, self.notes_ = self.model, problem.left_out, problem.notes
        self.n_rows_, self._decimal = len(target.values), problem.decimal
        if scores.model <= scores.baseline:
            warn("the model does no better than guessing; these columns may say nothing about the target")
        return self

    @property
    def features_(self) -> dict[str, str]:
        return {
            name: "text" if isinstance(f, OneHot) else "number" for name, f in self._encoding.features.items()
        }

    @property
    def settings_(self) -> dict[str, int]:
        return {"k": self.estimator_.n_neighbors_} if hasattr(self.estimator_, "n_neighbors_") else {}

    def predict(
        self,
        table: str | os.PathLike[str],
        *,
        sep: str | None = None,
        decimal: str | None = None,
        encoding: str = "utf-8",
    ) -> Array:
        """A prediction for each row of a table, of shape (n_rows,). Its columns are matched by name."""
        check_is_fitted(self)
        rows = read_table(table, list(self.features_), sep, encoding)
        columns = self._read_features(rows, decimal)
        predictions = (
            self.estimator_.predict(self._encoding.matrix(columns)) if len(rows) else np.empty(0, np.intp)
        )
        return predictions if self.classes_ is None else self.classes_[predictions]

    def _read_features(self, table: Table, decimal: str | None) -> dict[str, Column]:
        names = {feature: table.require(feature) for feature in self.features_}
        cells, columns = Cells(table, many(self.na), decimal, self._decimal), {}
        for note in table.notes:
            warn(f"{table.source}: {note}")
        for feature, coding in self._encoding.features.items():
            column: Column
            if isinstance(coding, OneHot):
                column = read_text(cells, names[feature])
                doubtful = coding.places(column) < -1
                unknown = [column.categories[code] for code in np.unique(column.codes[doubtful])]
                what = f"with a category that the model does not know ({listed(unknown)})"
            else:
                column = cells.numbers(names[feature])
                doubtful, what = np.isnan(column), "with no value, filled with the mean"
            if doubtful.any():
                first = table.rows[np.argmax(doubtful)]
                warn(
                    f"column {quoted(feature)}: {counted(int(doubtful.sum()), 'row')} {what}, first in row {first}"
                )
            columns[feature] = column
        return columns

    def _saved(self) -> tuple[Fields, Fields]:
        check_is_fitted(self)
        state = {name: getattr(self, f"{name}_") for name in (*_PLAIN_STATE, "classes", "estimator")}
        return self.get_params(deep=False), state | {
            "encoding": self._encoding.saved(),
            "decimal": self._decimal,
        }

    @classmethod
    def _restored(cls, settings: Fields, state: Fields) -> Self:
        model = cls(**settings)
        for name in _PLAIN_STATE:
            setattr(model, f"{name}_", state[name])
        model._encoding, model.estimator_ = Encoding.restored(state["encoding"]), state["estimator"]
        model._decimal = arguments.choice("decimal", state["decimal"], [".", ",", None])
        model.classes_ = saved_labels(state["classes"]) if is_classifier(model.estimator_) else None
        if model.estimator_.n_features_in_ != model._encoding.width:
            raise ValueError("the encoding does not fit the estimator")
        if model.classes_ is not None and not np.array_equal(
            model.estimator_.classes_, np.arange(len(model.classes_))
        ):
            raise ValueError("the classes do not fit the estimator")
        return model

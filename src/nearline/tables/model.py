"""`TableModel`: a table in, a scored model out."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nearline.runtime import arguments
from nearline.runtime.alerts import sparing_filters, warn
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.parts import is_dask
from nearline.runtime.parallel.sharing import query, update
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding import OneHot
from nearline.tables.columns.problem import Roles, many
from nearline.tables.models.candidates import NAMES, entrants, sole_task
from nearline.tables.prediction.answer_tables import as_one_table, as_tables
from nearline.tables.prediction.equations import equations
from nearline.tables.prediction.evaluation import evaluate
from nearline.tables.prediction.predictor import Answer, OutputOptions, Predictor
from nearline.tables.reading.budget import Budget
from nearline.tables.reading.options import Reading
from nearline.tables.reading.sources import opened
from nearline.tables.selection.comparison import Entrants
from nearline.tables.selection.fitting import Outcome, Setup, fit_best, prepare

_SUMMARY = (
    "task",
    "n_rows",
    "left_out",
    "best",
    "scoring",
    "score",
    "stderr",
    "baseline",
    "n_folds",
    "models",
    "skipped",
    "notes",
    "warnings",
)


class TableModel(BaseEstimator):
    """Read a table, compare models on it by cross-validation, and fit the best. `nearline fit` does just this.

    A table is a path, a folder, a glob or a list of them, "-" for standard input, "example:NAME", or a pandas, Polars,
    Arrow or Dask table. Every method that takes one also takes the keywords `memory`, `cluster`, `sep`, `decimal`,
    `encoding`, `sheet`, `header`, `dates` and `skip_bad_rows`, which are the command line's flags of those names.
    `cluster` may also be a `distributed.Client`. The methods of a fitted model also take further spellings in `na`.

    Parameters
    ----------
    target : str
        The column to predict. Names match whatever their case and padding.
    model : {"auto", "knn", "fisher", "perceptron", "linear", "polynomial", "gaussian", "descent"}
    basis : {"polynomial", "gaussian"}, optional
        Gives Fisher and the perceptron a curved boundary.
    settings : dict, optional
        Fixes what would be chosen: `n_neighbors`, `weights`, `metric`, `shrinkage`, `degree`, `n_centers`, `width`,
        `alpha`, `max_iter`, `learning_rate`.
    task : {"classification", "regression"}, optional
        By default it is inferred from the target.
    scoring : str, optional
        "accuracy" (the default), "balanced_accuracy" or "f1_macro"; or "r2" (the default),
        "neg_mean_absolute_error" or "neg_root_mean_squared_error".
    group : str, optional
        Rows with one value in this column stay in one fold.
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
    task_, target_, best_, scoring_ : str
    score_, stderr_, baseline_ : float
        The best model's score with its standard error, and the score of always guessing.
    models_ : list of dict
        The `name`, `score`, `stderr` and `seconds` of each model, best first.
    settings_ : dict
        Of the best model.
    skipped_, left_out_ : dict
        The models and the columns that were left out, each with the reason.
    features_ : list of str
        The columns used.
    classes_ : array of labels, or None for regression
    n_rows_, n_folds_ : int
    notes_, warnings_ : list of str
        How the table was read where there was a choice, and the reasons for doubt.
    estimator_
        The fitted estimator, which sees scaled, encoded columns and numbered classes. For coefficients in the
        table's own units, see `summary()["equations"]`.

    Examples
    --------
    >>> from nearline import TableModel
    >>> model = TableModel(target="target").fit("example:wine")
    >>> model.task_, len(model.models_), model.score_ > 0.95
    ('classification', 3, True)
    >>> model.predict("example:wine").shape
    (178,)
    """

    _outcome: Outcome | None = None  # what a report needs; it is not saved

    def __init__(
        self,
        target: str,
        *,
        model: str = "auto",
        basis: str | None = None,
        settings: Fields | None = None,
        task: str | None = None,
        scoring: str | None = None,
        group: str | None = None,
        features: Sequence[str] | None = None,
        drop: Sequence[str] = (),
        categorical: Sequence[str] = (),
        na: Sequence[str] = (),
        seed: int = 0,
    ) -> None:
        self.target = target
        self.model = model
        self.basis = basis
        self.settings = settings
        self.task = task
        self.scoring = scoring
        self.group = group
        self.features = features
        self.drop = drop
        self.categorical = categorical
        self.na = na
        self.seed = seed

    @update
    def fit(
        self,
        table: Any,
        *,
        progress: Callable[[str], None] | None = None,
        memory: int | str | None = None,
        cluster: Any = None,
        **reading: Any,
    ) -> Self:
        """Compare the models and fit the best. `progress` is called with a few words before each step."""
        arguments.choice("model", self.model, ["auto", *NAMES])
        arguments.choice("basis", self.basis, [None, "polynomial", "gaussian"])
        task = arguments.choice("task", self.task, ["classification", "regression", None]) or sole_task(
            self.model
        )
        roles = Roles(self.target, task, self.features, self.drop, self.categorical, self.na, self.group)
        seed, how, has_knn = (
            arguments.integer("seed", self.seed, 0),
            Reading.of(reading),
            self.model in ("auto", "knn"),
        )
        if self.model == "knn" and is_dask(table):
            raise NearlineError(
                "a table's k-NN model holds all its rows; pass table.compute(), or fit KNeighborsClassifier"
            )
        setup = Setup(
            roles,
            how,
            self.scoring,
            seed,
            Budget.of(memory, has_knn),
            Budget.of(memory, wants_all_rows=True),
            self._entrants,
            has_knn,
            progress or (lambda step: None),
        )
        with opened(table, [str(self.target)], how, cluster) as source:
            problem, comparison = prepare(source, setup)
            outcome = fit_best(problem, comparison, self._entrants(problem.target.task, comparison.n_rows))
        self._keep(outcome, problem.header if how.header is False else [])
        for message in outcome.warnings:
            warn(message)
        return self

    def _entrants(self, task: str, rows: int) -> Entrants:
        return entrants(self.model, task, self.basis, dict(self.settings or {}), rows)

    def _keep(self, outcome: Outcome, positions: list[str]) -> None:
        problem, learner, best = outcome.problem, outcome.learner, outcome.results[0]
        comparison, classes = outcome.comparison, problem.labels()
        numbers = problem.rows[comparison.order][: getattr(learner.estimator, "n_samples_fit_", 0)]
        average = learner.encoding.average(comparison.tallies)
        self._adopt(
            Predictor(
                learner,
                problem.kinds,
                problem.name,
                classes,
                outcome.calibration,
                average,
                numbers,
                problem.training_formats,
                positions,
            )
        )
        self._outcome, self._guess = outcome, comparison.guess
        self.task_, self.scoring_, self.n_rows_, self.n_folds_ = (
            problem.target.task,
            comparison.rows.scoring,
            comparison.n_rows,
            comparison.n_folds,
        )
        self.best_, (self.score_, self.stderr_), self.baseline_ = (
            best.name,
            best.score,
            outcome.baseline.value,
        )
        self.models_ = [
            {"name": r.name, "score": r.score.value, "stderr": r.score.stderr, "seconds": r.seconds}
            for r in outcome.results
        ]
        self.left_out_, self.skipped_, self.notes_, self.warnings_ = (
            problem.left_out,
            outcome.skipped,
            outcome.notes,
            outcome.warnings,
        )

    def _adopt(self, predictor: Predictor) -> None:
        self._predictor, self.features_, self.target_, self.classes_ = (
            predictor,
            list(predictor.kinds),
            predictor.target,
            predictor.classes,
        )
        _, self.estimator_, self.settings_ = predictor.learner

    def _answers(
        self,
        table: Any,
        output_options: OutputOptions,
        na: Any = None,
        memory: int | str | None = None,
        cluster: Any = None,
        **reading: Any,
    ) -> Iterator[Answer]:
        check_is_fitted(self)
        na = [*many(self.na), *many(na)]
        return self._predictor.answers(table, output_options, na, reading, Budget.of(memory), cluster)

    @query
    def predict(self, table: Any, **options: Any) -> Array:
        """A prediction for each row, of shape (n_rows,), masked for a bad row that is skipped.

        Columns are matched by name. Whatever `predict_table` would flag is a warning. For a Dask data frame the
        result is a Dask array.
        """
        if is_dask(table):
            from nearline.cluster.collections import map_rows

            predict = partial(self._for_workers(options).predict, **options)
            return map_rows(predict, table, np.empty(1) if self.classes_ is None else self.classes_)
        pairs = [
            (answer.outputs["prediction"], answer.blank)
            for answer in self._answers(table, OutputOptions(), **options)
        ]
        predictions, blank = map(np.concatenate, zip(*pairs, strict=True))
        predictions = predictions if self.classes_ is None else self.classes_[predictions]
        return np.ma.MaskedArray(predictions, blank) if blank.any() else predictions

    def _for_workers(self, options: Fields) -> Self:
        check_is_fitted(self)
        if options.get("cluster") is not None:
            raise NearlineError("a lazy result runs where it is computed, so cluster does not apply")
        return copy(self)  # so that a later fit changes no result that is yet to be computed

    @query
    def predict_table(
        self,
        table: Any,
        *,
        interval: float | None = None,
        reject: float | None = None,
        keep: Sequence[str] = (),
        explain: bool = False,
        **options: Any,
    ) -> Any:
        """What `nearline predict` writes, as an Arrow table with one row for each row.

        It has the columns to `keep`, `prediction`, `probability_LABEL` where the model has them, `lower` and `upper`
        for an `interval`, the reasons if asked to `explain`, and `flags`. The prediction is null in a row whose
        confidence is below that of the least sure share `reject` of the rows held out in training. For a Dask data
        frame the result is another.
        """
        output_options = OutputOptions(True, interval, reject, explain, many(keep))
        if is_dask(table):
            from nearline.cluster.collections import map_frames

            return map_frames(
                partial(self._for_workers(options)._predicted_frame, output_options, options), table
            )
        return as_one_table(self._predicted_blocks(table, output_options, **options))

    @query
    def _predicted_blocks(
        self, table: Any, output_options: OutputOptions, **options: Any
    ) -> Iterator[pa.Table]:
        return as_tables(self._answers(table, output_options, **options), self.classes_)

    def _predicted_frame(self, output_options: OutputOptions, options: Fields, frame: Any) -> Any:
        import pandas as pd

        table = as_one_table(self._predicted_blocks(frame, output_options, **options))
        with sparing_filters():
            return table.to_pandas(types_mapper=pd.ArrowDtype).set_axis(frame.index)

    @query
    def evaluate(self, table: Any, **options: Any) -> Fields:
        """Score the model on a table that has the target. The result is the object of `nearline evaluate --json`."""
        answers = self._answers(table, OutputOptions(target=True), **options)
        return evaluate(self._predictor, answers, self.scoring_, self._guess)

    @query
    def summary(self) -> Fields:
        """The comparison, settings, columns and equations: the object of `nearline inspect --json`."""
        summary = self._summary_without_equations()
        labels = summary["classes"]
        outputs = [self.target_] if labels is None else labels[len(labels) == 2 :]
        return summary | {"equations": equations(self._predictor.learner, outputs)}

    def _summary_without_equations(self) -> Fields:
        check_is_fitted(self)
        learner = self._predictor.learner
        labels = None if self.classes_ is None else self.classes_.tolist()
        columns = {
            name: {"kind": self._predictor.kinds[name]}
            | ({"categories": c.known()} if isinstance(c, OneHot) else c.described())
            for name, c in learner.encoding.features.items()
        }
        return {
            "target": self.target_,
            "classes": labels,
            "features": self.features_,
            "settings": self.settings_,
        } | {
            **{name: getattr(self, f"{name}_") for name in _SUMMARY},
            "columns": columns,
        }

    def __getstate__(self) -> Fields:
        return {name: value for name, value in super().__getstate__().items() if name != "_outcome"}

    @query
    def __nearline_save__(self) -> tuple[Fields, Fields]:
        check_is_fitted(self)
        summary = {name: getattr(self, f"{name}_") for name in _SUMMARY}
        return self.get_params(deep=False), summary | self._predictor.saved() | {"guess": self._guess}

    @classmethod
    def __nearline_restore__(cls, settings: Fields, state: Fields) -> Self:
        model = cls(**settings)
        for name in _SUMMARY:
            setattr(model, f"{name}_", state[name])
        model._adopt(Predictor.restored(state))
        model._guess = float(state["guess"])
        return model


def predicted_blocks(
    model: TableModel,
    table: Any,
    *,
    interval: float | None = None,
    reject: float | None = None,
    keep: Sequence[str] = (),
    explain: bool = False,
    **options: Any,
) -> Iterator[pa.Table]:
    """What `predict_table` returns, a block at a time. `options` are its other keywords."""
    return model._predicted_blocks(table, OutputOptions(True, interval, reject, explain, keep), **options)


def summary_without_equations(model: TableModel) -> Fields:
    """`model.summary()` without the equations, which can take long to expand."""
    return model._summary_without_equations()

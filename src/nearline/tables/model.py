"""`TableModel`: a table in, a scored model out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Self, Unpack, overload

import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.linear.additive.effect import Effect
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, option
from nearline.runtime.parallel.parts import is_dask
from nearline.runtime.parallel.sharing import query, update
from nearline.runtime.progress import reporting_to
from nearline.runtime.saved import Fields
from nearline.tables.columns.problem import Roles, many
from nearline.tables.entries import ENTRIES
from nearline.tables.hints import AnyTable, Cluster, DaskFrame, Dates, Decimal, LocalTable, Memory
from nearline.tables.keywords import OutputKeywords, TableKeywords, checked_reading, checking_keywords
from nearline.tables.models.catalogue import AUTO, ERROR_KINDS, TASKS, BasisName, ErrorKind, Task
from nearline.tables.models.entrants import Entrants
from nearline.tables.prediction.answer_tables import (
    predicted_array,
    predicted_probabilities,
    predicted_table,
)
from nearline.tables.prediction.answers import InputOptions
from nearline.tables.prediction.description import (
    RECORDED,
    described_columns,
    effects_of,
    equations_of,
    recorded_fields,
)
from nearline.tables.prediction.evaluation import evaluation_of
from nearline.tables.prediction.predictor import OutputOptions, Predictor
from nearline.tables.reading.budget import Budget
from nearline.tables.reading.options import Reading
from nearline.tables.reading.sources import opened
from nearline.tables.scoring.decisions import checked_threshold
from nearline.tables.selection.fitting import FitEvidence, FitRequest, fit_best
from nearline.tables.selection.validation import Criteria

if TYPE_CHECKING:
    import dask.array
    import dask.dataframe


@documented(ENTRIES)
class TableModel(BaseEstimator):
    """Read a table, compare models on it by cross-validation, and fit the best. `nearline fit` does just this.

    Parameters
    ----------
    $model_parameters

    Attributes
    ----------
    $model_attributes

    Examples
    --------
    >>> from nearline import TableModel
    >>> model = TableModel(target="target").fit("example:wine")
    >>> model.task_, model.score_ > 0.95
    ('classification', True)
    >>> model.predict("example:wine").shape
    (178,)
    """

    _evidence: FitEvidence | None = None  # what a report needs; it is neither saved nor pickled
    # Those of the attributes in `RECORDED` that the methods use.
    best_: str
    scoring_: str

    def __init__(
        self,
        target: str,
        *,
        model: str = AUTO,
        terms: str | None = None,
        errors: ErrorKind | None = None,
        basis: BasisName | None = None,
        settings: Mapping[str, float | str] | None = None,
        task: Task | None = None,
        scoring: str | None = None,
        positive: str | float | None = None,
        threshold: float | None = None,
        group: str | None = None,
        time: str | None = None,
        row_weights: str | None = None,
        features: Sequence[str] | None = None,
        drop: Sequence[str] = (),
        categorical: Sequence[str] = (),
        na: Sequence[str] = (),
        seed: int = 0,
    ) -> None:
        self.target = target
        self.model = model
        self.terms = terms
        self.errors = errors
        self.basis = basis
        self.settings = settings
        self.task = task
        self.scoring = scoring
        self.positive = positive
        self.threshold = threshold
        self.group = group
        self.time = time
        self.row_weights = row_weights
        self.features = features
        self.drop = drop
        self.categorical = categorical
        self.na = na
        self.seed = seed

    @checking_keywords
    @update
    def fit(
        self,
        table: AnyTable,
        *,
        progress: Callable[[str], None] | None = None,
        memory: Memory = None,
        cluster: Cluster = None,
        sep: str | None = None,
        decimal: Decimal = None,
        encoding: str = "utf-8",
        sheet: str | int | None = None,
        header: bool | None = None,
        dates: Dates = None,
        skip_bad_rows: bool = False,
    ) -> Self:
        """Compare the models on a table, and fit the best to all its rows.

        Parameters
        ----------
        $table
        progress : callable, optional
            It is called with a few words before each step, and about once a second while a step lasts.
        $reading

        Returns
        -------
        TableModel
            This model, fitted.
        """
        entrants = Entrants.checked(self.model, self.basis, dict(self.settings or {}), self.terms)
        task = arguments.choice("task", self.task, [*TASKS, None])
        errors = arguments.choice("errors", self.errors, [*ERROR_KINDS, None])
        seed = arguments.integer("seed", self.seed, least=0)
        reading = checked_reading(Reading(sep, decimal, encoding, sheet, header, dates, skip_bad_rows))
        if is_dask(table):
            entrants.check_for_dask()
        columns = (self.features, self.drop, self.categorical, self.na)
        with reporting_to(progress) as begin_step:
            request = FitRequest(
                roles=entrants.roles(
                    Roles(self.target, task, *columns, self.group, self.time, self.row_weights)
                ),
                reading=reading,
                entrants=entrants,
                criteria=Criteria(self.scoring, self.positive, checked_threshold(self.threshold), errors),
                seed=seed,
                budget=Budget.of(memory, wants_all_rows=bool(entrants.needing_all_rows())),
                limit=Budget.of(memory, wants_all_rows=True),
                progress=begin_step,
            )
            with opened(table, [str(self.target)], reading, cluster) as source:
                evidence = fit_best(source, request)
        self._evidence = evidence
        self._guess = evidence.comparison.guess
        self._record(recorded_fields(evidence))
        self._adopt(Predictor.of(evidence, is_headerless=header is False))
        for message in evidence.warnings:
            warn(message)
        return self

    def _record(self, fields: Fields) -> None:
        for name in RECORDED:
            setattr(self, f"{name}_", fields[name])

    def _adopt(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self.features_ = list(predictor.kinds)
        self.target_ = predictor.target
        self.classes_ = predictor.classes
        self.estimator_ = predictor.model.estimator
        self.settings_ = predictor.model.settings

    def _input_options(
        self, na: Sequence[str] | None, memory: Memory, cluster: Cluster, reading: Reading
    ) -> InputOptions:
        check_is_fitted(self)
        return InputOptions([*many(self.na), *many(na)], checked_reading(reading), memory, cluster)

    @overload
    def predict(self, table: LocalTable, **keywords: Unpack[TableKeywords]) -> Array: ...
    @overload
    def predict(self, table: DaskFrame, **keywords: Unpack[TableKeywords]) -> dask.array.Array: ...
    @checking_keywords
    @query
    def predict(
        self,
        table: AnyTable,
        *,
        na: Sequence[str] | None = None,
        memory: Memory = None,
        cluster: Cluster = None,
        sep: str | None = None,
        decimal: Decimal = None,
        encoding: str = "utf-8",
        sheet: str | int | None = None,
        header: bool | None = None,
        dates: Dates = None,
        skip_bad_rows: bool = False,
    ) -> Array | dask.array.Array:
        """Predict each row of a table. Its columns are matched by name.

        Whatever `predict_table` would flag is a warning.

        Parameters
        ----------
        $table
        $reading_again

        Returns
        -------
        ndarray of shape (n_rows,)
            The numbers or labels, masked where a bad row is skipped. For a Dask data frame it is a lazy Dask array.
        """
        reading = Reading(sep, decimal, encoding, sheet, header, dates, skip_bad_rows)
        given = self._input_options(na, memory, cluster, reading)
        return predicted_array(self._predictor, table, given)

    @overload
    def predict_proba(self, table: LocalTable, **keywords: Unpack[TableKeywords]) -> Array: ...
    @overload
    def predict_proba(self, table: DaskFrame, **keywords: Unpack[TableKeywords]) -> dask.array.Array: ...
    @checking_keywords
    @query
    def predict_proba(
        self,
        table: AnyTable,
        *,
        na: Sequence[str] | None = None,
        memory: Memory = None,
        cluster: Cluster = None,
        sep: str | None = None,
        decimal: Decimal = None,
        encoding: str = "utf-8",
        sheet: str | int | None = None,
        header: bool | None = None,
        dates: Dates = None,
        skip_bad_rows: bool = False,
    ) -> Array | dask.array.Array:
        """Give the probability of each class for each row of a table, as calibrated on the rows held out.

        Whatever `predict_table` would flag is a warning.

        Parameters
        ----------
        $table
        $reading_again

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`, masked where a bad row is skipped. For a Dask data frame it
            is a lazy Dask array.
        """
        reading = Reading(sep, decimal, encoding, sheet, header, dates, skip_bad_rows)
        given = self._input_options(na, memory, cluster, reading)
        return predicted_probabilities(self._predictor, table, given)

    @overload
    def predict_table(self, table: LocalTable, **keywords: Unpack[OutputKeywords]) -> pa.Table: ...
    @overload
    def predict_table(
        self, table: DaskFrame, **keywords: Unpack[OutputKeywords]
    ) -> dask.dataframe.DataFrame: ...
    @checking_keywords
    @query
    def predict_table(
        self,
        table: AnyTable,
        *,
        interval: float | None = None,
        reject: float | None = None,
        keep: Sequence[str] = (),
        explain: bool = False,
        na: Sequence[str] | None = None,
        memory: Memory = None,
        cluster: Cluster = None,
        sep: str | None = None,
        decimal: Decimal = None,
        encoding: str = "utf-8",
        sheet: str | int | None = None,
        header: bool | None = None,
        dates: Dates = None,
        skip_bad_rows: bool = False,
    ) -> pa.Table | dask.dataframe.DataFrame:
        """Predict each row of a table, with all that `nearline predict` writes beside the prediction.

        Parameters
        ----------
        $table
        $outputs
        $reading_again

        Returns
        -------
        pyarrow.Table
            A row for each row, with the columns to `keep`, `prediction`, `probability_LABEL` for each class,
            the others that were asked for, and `flags`. For a Dask data frame it is another, which is lazy.
        """
        reading = Reading(sep, decimal, encoding, sheet, header, dates, skip_bad_rows)
        given = self._input_options(na, memory, cluster, reading)
        wanted = OutputOptions(
            probabilities=True, interval=interval, reject=reject, explain=explain, keep=many(keep)
        )
        return predicted_table(self._predictor, table, wanted, given)

    @checking_keywords
    @query
    def evaluate(
        self,
        table: AnyTable,
        *,
        na: Sequence[str] | None = None,
        memory: Memory = None,
        cluster: Cluster = None,
        sep: str | None = None,
        decimal: Decimal = None,
        encoding: str = "utf-8",
        sheet: str | int | None = None,
        header: bool | None = None,
        dates: Dates = None,
        skip_bad_rows: bool = False,
    ) -> Fields:
        """Score the model on a table that has the target. A warning says if the table has training rows.

        Parameters
        ----------
        $table
        $reading_again

        Returns
        -------
        dict
            The object of `nearline evaluate --json`: `task`, `target`, `n_rows`, `scoring`, `score`, `stderr`,
            the column that it is taken by (`stderr_by`), `baseline`, all the task's `scores`, the `decision` between
            two classes, `warnings`, and for classification the `classes` and their `confusion` matrix.
        """
        reading = Reading(sep, decimal, encoding, sheet, header, dates, skip_bad_rows)
        given = self._input_options(na, memory, cluster, reading)
        return evaluation_of(
            self._predictor, table, given, self.scoring_, self._guess, keeps_rows=False
        ).fields

    @query
    def effects(self, level: float = 0.95) -> list[Effect]:
        """Give the effect of each term of an additive model, in the table's own names and units.

        `nearline.plots.effects` draws them. The best model must be additive, logistic or blend.

        Parameters
        ----------
        level : float, default 0.95
            The share of the true effect's points that a band should cover.

        Returns
        -------
        list of Effect
            What `AdditiveRegressor.effect` gives for each term, the most important first. A classifier's are those
            before its calibration.
        """
        check_is_fitted(self)
        effects = effects_of(self._predictor, arguments.number("level", level, 0, 1, "()"))
        if not effects:
            raise ArgumentError(
                f"the best model, {self.best_}, has no effects; fit one with {option('model', 'additive')}"
            )
        return effects

    @query
    def summary(self) -> Fields:
        """Describe the comparison and the best model.

        Returns
        -------
        dict
            The object of `nearline inspect --json`. It has every attribute but `estimator_`, without the underscore;
            the kind and range of each of the `columns`; an additive model's `term_importances`; and a linear
            model's `equations`, in the table's units.
        """
        return self._summary_without_equations() | {"equations": equations_of(self._predictor)}

    def _summary_without_equations(self) -> Fields:
        recorded = self._recorded()
        return {
            "target": self.target_,
            "classes": None if self.classes_ is None else self.classes_.tolist(),
            "features": self.features_,
            "settings": self.settings_,
            **recorded,
            "columns": described_columns(self._predictor),
            "term_importances": {effect.name: effect.importance for effect in effects_of(self._predictor)},
        }

    def _recorded(self) -> Fields:
        check_is_fitted(self)
        return {name: getattr(self, f"{name}_") for name in RECORDED}

    @query
    def __nearline_warm_up__(self) -> None:
        check_is_fitted(self)
        self._predictor.warm_up()

    def __getstate__(self) -> Fields:
        return {name: value for name, value in super().__getstate__().items() if name != "_evidence"}

    @query
    def __nearline_save__(self) -> tuple[Fields, Fields]:
        return self.get_params(deep=False), self._recorded() | self._predictor.saved() | {
            "guess": self._guess
        }

    @classmethod
    def __nearline_restore__(cls, settings: Fields, state: Fields) -> Self:
        model = cls(**settings)
        model._record(state)
        model._adopt(Predictor.restored(state["best"], state))
        model._guess = float(state["guess"])
        return model

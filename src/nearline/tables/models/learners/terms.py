"""`--model linear --terms`: least squares on the terms that the user has written, in the table's own units."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from nearline.estimators.linear.access import uncertainty_of, variances_of_mean
from nearline.estimators.linear.regression.terms import LEVEL, LEVEL_OR_UNSEEN, Product, TermsRegression
from nearline.runtime import alerts
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, option_name
from nearline.runtime.saved import Fields
from nearline.runtime.text import quoted
from nearline.tables.columns.encoding import MOST_CODES, Coded, Encoding, Filled
from nearline.tables.columns.features import Column
from nearline.tables.columns.tallies import Categories, Tallies
from nearline.tables.models.contributions import contributions_by_steps
from nearline.tables.models.equations import LeastSquares, TestedTerm
from nearline.tables.models.fitted import dropping_warnings
from nearline.tables.models.learner import Background, Predictions
from nearline.tables.models.planes import PlaneRegressionLearner
from nearline.tables.models.rows import EncodedRows
from nearline.tables.models.stream_plans import FromSummaries
from nearline.tables.models.terms.coding import Coder, is_undefined, product_names
from nearline.tables.models.terms.formula import Variable, parsed


class TermsLearner(PlaneRegressionLearner):
    """Linear regression on the fixed setting `terms`. It is surest where its fitted value is best determined."""

    title = "linear regression"
    estimator_types = (TermsRegression,)

    def __init__(self, name: str, task: str, fixed: Fields) -> None:
        super().__init__(name, task, fixed)
        self._formula = parsed(fixed["terms"])

    def check_columns(self, tallies: Tallies) -> None:
        for name, tally in tallies.items():
            if isinstance(tally, Categories) and len(tally.counts) > MOST_CODES:
                raise DataError(
                    f"column {quoted(name)} has over {MOST_CODES:,} categories, too many for {option_name('terms')}"
                )
        coder = Coder(self._formula, self.encoding(tallies, {}))
        coder.check()
        coder.coded_terms()  # refuses too many

    def encoding(self, tallies: Tallies, kinds: dict[str, str]) -> Encoding:
        return Encoding(
            {
                name: (Coded if isinstance(tally, Categories) else Filled).of(tally)
                for name, tally in tallies.items()
            }
        )

    def make(self, rows: EncodedRows, settings: Fields) -> TermsRegression:
        """In a fold, every category may have a single level. A constant product then stands in for the terms."""
        products = [
            each for term in Coder(self._formula, rows.encoding).coded_terms() for each in term.products
        ]
        return TermsRegression(products or [()], self._formula.has_intercept)

    def fit(self, rows: EncodedRows, settings: Fields) -> TermsRegression:
        estimator = self.make(rows, settings)
        with _naming(product_names(estimator.products, rows.encoding)):
            return estimator.fit(rows.X, rows.y, rows.weights)

    def summary_plan(self, sample: EncodedRows, settings: Fields) -> FromSummaries:
        with dropping_warnings():
            template = self.fit(sample, settings)
        return FromSummaries(template.summarise, partial(_solved, template, sample.encoding))

    def unusable_cells(
        self, encoding: Encoding, columns: Mapping[str, Column]
    ) -> Iterator[tuple[str, Array, str]]:
        for variable in Coder(self._formula, encoding).variables():
            if variable != Variable(variable.column):
                is_bad = is_undefined(variable, np.asarray(columns[variable.column]))
                yield variable.column, is_bad, f"has no value under the term {variable.name}; correct it"

    def answer(self, estimator: Any, X: Array) -> Predictions:
        variances = estimator.by_design(X, partial(variances_of_mean, estimator.regression_))
        return Predictions(estimator.predict(X), -variances, np.zeros(len(X), bool))

    def recognises(self, estimator: Any) -> bool:
        return isinstance(estimator, TermsRegression) and uncertainty_of(estimator.regression_) is not None

    def interval(self, estimator: Any, X: Array, level: float) -> Array | None:
        return super().interval(estimator.regression_, estimator.design(X), level)

    def working_values(self, estimator: Any) -> int:
        return len(estimator.products)

    def needs_centres(self) -> bool:
        return True

    def explain(self, estimator: Any, X: Array, background: Background) -> dict[str, Array]:
        centres = np.zeros((X.shape[1], 1)) if background.centres is None else background.centres
        return contributions_by_steps(X, background, estimator.predict, centres)

    def equations(self, estimator: Any, encoding: Encoding, outputs: list[Any]) -> list[Fields]:
        regression = estimator.regression_
        terms = dict(zip(product_names(estimator.products, encoding), regression.coef_.tolist(), strict=True))
        return [{"of": outputs[0], "intercept": float(regression.intercept_), "terms": terms}]

    def least_squares(self, estimator: Any, encoding: Encoding, written: Encoding) -> LeastSquares:
        coder = Coder(self._formula, encoding)
        terms = []
        count = 0
        for variables, products in coder.coded_terms():
            name = ":".join(variable.name for variable in variables)
            terms.append(TestedTerm(name, count + np.arange(len(products)), Counter(variables)))
            count += len(products)
        features = list(encoding.features)
        compared = _columns_with_contrasts(estimator.products)
        return LeastSquares(
            regression=estimator.regression_,
            design=estimator.design,
            names=product_names(estimator.products, written),
            to_table=sparse.eye_array(count + 1, format="csr"),
            terms=terms,
            references=[
                f"{features[column]}={labels[coder.levels(features[column])[0]]}"
                for column, labels in written.labels().items()
                if column in compared
            ],
        )


def _columns_with_contrasts(products: list[Product]) -> set[int]:
    """The categories whose other levels are compared with the reference somewhere, since that has no column there."""
    present = set(map(frozenset, products))
    references = {
        factor.column: factor for each in products for factor in each if factor.function == LEVEL_OR_UNSEEN
    }
    return {
        factor.column
        for each in present
        for factor in each
        if factor.function == LEVEL and each - {factor} | {references.get(factor.column)} not in present
    }


def _solved(template: TermsRegression, encoding: Encoding, summary: Any) -> TermsRegression:
    with _naming(product_names(template.products, encoding)):
        return template.solved(summary)


@contextmanager
def _naming(names: list[str]) -> Iterator[None]:
    """Pass on the warnings of a fit to a design, with these names for its columns."""
    warnings: list[tuple[str, type[Warning]]] = []
    with alerts.sent_to(lambda *warning: warnings.append(warning)):
        yield
    for message, category in warnings:
        alerts.warn(
            message.with_names(names) if isinstance(message, alerts.ColumnsMessage) else message, category
        )

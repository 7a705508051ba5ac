"""`KernelPerceptron`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.base import by_partition
from nearline.estimators.linear.classification.classifiers import Discriminant, squeezed
from nearline.estimators.linear.classification.mistake_driven import (
    EpochLimit,
    MistakeDriven,
    RowOrder,
    Tolerance,
)
from nearline.estimators.linear.entries import LINEAR_ENTRIES
from nearline.estimators.targets import class_targets, number_classes
from nearline.linear.design.design import Design, batches_of_rows
from nearline.linear.perceptron import rows as perceptron_rows
from nearline.linear.perceptron.cycles import cycle_length
from nearline.linear.perceptron.rows import KernelFunction, by_column, dual_scores
from nearline.linear.perceptron.sources import DualSource
from nearline.linear.perceptron.state import LearnerClasses, Progress, WeightedLabels
from nearline.linear.perceptron.training import Trainer
from nearline.linear.perceptron.watchers import Trace
from nearline.runtime import arguments
from nearline.runtime.arrays import Array, check_finite, frozen
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Floats, Matrix, Seed
from nearline.runtime.parallel import threads as pool
from nearline.runtime.parallel.sharing import query, refit
from nearline.runtime.saved import Fields, saved_array, saved_labels

_KINDS = {
    "linear": perceptron_rows.LINEAR,
    "polynomial": perceptron_rows.POLYNOMIAL,
    "poly": perceptron_rows.POLYNOMIAL,
    "gaussian": perceptron_rows.GAUSSIAN,
    "rbf": perceptron_rows.GAUSSIAN,
}
_DEGREE_LIMIT = (
    1000  # a power costs one multiplication for each degree, and a higher one hardly ever stays finite
)
# In values multiplied: the work of one call of the scoring kernel, and the least that a row is taken to cost.
_WORK_PER_CALL = 1 << 24
_LEAST_ROW_WORK = 64


@documented(LINEAR_ENTRIES)
class KernelPerceptron(Discriminant, MistakeDriven):
    """The perceptron in its dual form: g(x) = Σ η n_i y_i K(x_i, x) + b, where n_i counts the updates on row i.

    The kernel matrix is never held. With the linear kernel this is `Perceptron`.

    Parameters
    ----------
    kernel : {"linear", "polynomial", "gaussian"}, default "gaussian"
        The function K: x·z, (gamma x·z + coef0)^degree, or exp(−gamma ‖x − z‖²). "poly" and "rbf" are accepted too.
    gamma : float, optional
        The kernel's scale. By default it is 1 for the polynomial, and 1 over the sum of the columns' variances for the
        Gaussian.
    degree : int, default 3
        The degree of the polynomial kernel.
    coef0 : float, default 1
        The constant of the polynomial kernel, at least 0.
    fit_intercept : bool, default True
        Whether to fit the constant b. Without it, b is 0.
    $perceptron_schedule
    $eta0
    $n_iter_no_change
    $n_jobs
    $shuffle_seed
    trace : bool, default False
        Whether to keep every update in `trace_`.

    Attributes
    ----------
    $classes_
    dual_counts_ : array of shape (n_samples,) or (n_classes, n_samples)
        The number n_i of updates on each training row.
    support_ : array of shape (n_support,)
        The numbers of the rows that had an update.
    support_vectors_ : array of shape (n_support, n_features)
        The values of those rows.
    dual_coef_ : array of shape (1, n_support) or (n_classes, n_support)
        Their coefficients η n_i y_i, in the one discriminant for two classes, or in each class's.
    intercept_ : array of shape (1,) or (n_classes,)
        The constant b of each discriminant.
    coef_ : array of shape (1, n_features) or (n_classes, n_features)
        With the linear kernel only, the weights w of each discriminant.
    $perceptron_record
    trace_ : dict of arrays with one entry for each update
        With `trace`, each update's `class`, `epoch` and `row`, and the `counts` n_i and the `intercept` just after it.
    $columns_seen

    Examples
    --------
    >>> from nearline import KernelPerceptron
    >>> KernelPerceptron("linear", shuffle=False).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1]).dual_counts_
    array([2, 0, 5])
    """

    _fitted_when = "dual_coef_"
    _takes_sparse = False

    def __init__(
        self,
        kernel: Literal["linear", "polynomial", "poly", "gaussian", "rbf"] = "gaussian",
        *,
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        fit_intercept: bool = True,
        max_iter: EpochLimit = "auto",
        tol: Tolerance = "auto",
        shuffle: RowOrder = True,
        eta0: float = 1.0,
        n_iter_no_change: int = 5,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        trace: bool = False,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.eta0 = eta0
        self.n_iter_no_change = n_iter_no_change
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.trace = trace

    @refit
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on the rows and their classes.

        Parameters
        ----------
        $X_train
        $y_labels

        $returns_self
        """
        self._forget()
        rows = self._input(X, reset=True)
        check_finite(rows, "X")
        self.classes_, codes = number_classes(class_targets(self, y, len(rows)))
        gamma = self._default_gamma(rows) if self.gamma is None else self.gamma
        self._set_kernel({"kernel": self.kernel, "gamma": gamma, "coef0": self.coef0, "degree": self.degree})
        source = DualSource(rows, self._function)
        settings, epochs = self._schedule(source.count, source.grace_epochs)
        labels = self._learner_labels()
        trace = Trace(labels, np.zeros(len(labels), np.int64), source.count)
        settings = settings._replace(log_stride=int(arguments.boolean("trace", self.trace)))
        result = Trainer(source, WeightedLabels.of(codes), settings, watchers=[trace.watch]).run(
            Progress.starting_at(np.zeros((len(labels), source.width + 1))),
            LearnerClasses(labels, np.ones(len(labels)), np.ones(len(labels))),
            seed=self._seed(),
            epochs=epochs,
            threads=pool.thread_count(self.n_jobs),
            verify=True,
        )
        self._record(result, cycle_length(source, WeightedLabels.of(codes), settings, result))
        if self.trace:
            self.trace_ = trace.updates(self.classes_, source.width)
            self.trace_["counts"] = _counts(source.coefficients(self.trace_.pop("coef")), settings.rate)
        planes = result.progress.planes
        coefficients = source.coefficients(planes)
        counts = _counts(coefficients, settings.rate)
        is_support = counts.any(axis=0)
        self._keep(counts, rows[is_support], coefficients[:, is_support], intercepts=planes[:, -1])
        self._warn_of_mistakes(
            result, "use a Gaussian kernel with a larger gamma, or Perceptron(average=True)"
        )
        return self

    @query
    def trace_table(self) -> dict[str, Array]:
        """Give the trace as the textbooks' table, with a row for each update.

        Returns
        -------
        dict of arrays of shape (n_updates,)
            The columns `update`, `class`, `epoch` and `row`, then the counts `n_0`, `n_1` and so on of the training
            rows and `intercept`, as they were just after it. pandas, Polars and Arrow each make a table from it.
        """
        check_is_fitted(self)
        return self._trace_table("counts", [f"n_{row}" for row in range(self.dual_counts_.shape[-1])])

    def _default_gamma(self, rows: Array) -> float:
        if self.kernel in ("gaussian", "rbf"):
            return 1 / (rows.var(axis=0, dtype=np.float64).sum() or 1)
        return 1.0

    def _set_kernel(self, settings: Fields) -> None:
        """Check and keep the kernel's settings, which a model file holds as they are given here."""
        kind = _KINDS[arguments.choice("kernel", settings["kernel"], _KINDS)]
        gamma = arguments.number("gamma", settings["gamma"], ends="()")
        coef0 = arguments.number("coef0", settings["coef0"])
        degree = arguments.integer("degree", settings["degree"])
        arguments.number("degree", degree, 1, _DEGREE_LIMIT)
        self._kernel = settings
        self._function = KernelFunction(kind, gamma, coef0, degree)

    def _keep(self, counts: Array, vectors: Array, coefficients: Array, intercepts: Array) -> None:
        self.dual_counts_ = counts[0] if len(counts) == 1 else counts
        self.support_ = np.flatnonzero(counts.any(axis=0))
        self.support_vectors_ = vectors.astype(np.float64)
        self.intercept_ = intercepts.copy()
        self._cache: dict[str, Array] = {}  # a new one for each fit, so that no query fills it for another
        self.dual_coef_ = coefficients.copy()

    @property
    @query
    def coef_(self) -> Floats:
        """The weights w of each discriminant, with the linear kernel only."""
        if not self.__sklearn_is_fitted__() or self._function.kind != perceptron_rows.LINEAR:
            raise AttributeError("coef_ needs a fit with the linear kernel")
        return self.dual_coef_ @ self.support_vectors_

    def _sums(self, X: Array, batches: list[slice]) -> Iterator[Array]:
        """The scores without the intercept, (rows, discriminants), for each batch of rows."""
        design = Design(X)
        design.check_finite()
        support = frozen(by_column(self.support_vectors_))
        coefficients = frozen(by_column(self.dual_coef_.T))
        if X.shape[1] != len(support) or coefficients.shape[1] != support.shape[1]:
            raise ArgumentError("support_vectors_ and dual_coef_ do not fit each other")
        rows_per_call = _WORK_PER_CALL // max(support.size + coefficients.size, _LEAST_ROW_WORK)

        def work(first: int, sums: Array, span: slice) -> None:
            rows = design.rows(slice(first + span.start, first + span.stop))
            dual_scores(self._function, support, coefficients, rows, np.empty(support.shape[1]), sums[span])

        for batch in batches:
            sums = np.empty((batch.stop - batch.start, len(self.dual_coef_)))
            spans = pool.spans(len(sums), rows_per_call)
            pool.run(partial(work, batch.start, sums), spans, pool.thread_count(self.n_jobs))
            if not np.isfinite(sums).all():
                raise DataError("the kernel overflowed on these rows; scale X down")
            yield sums

    def _all_sums(self, X: Array) -> Array:
        (sums,) = self._sums(X, [slice(0, len(X))])
        return sums

    @by_partition
    def decision_function(self, X: Matrix) -> Floats:
        """Compute the discriminants g(x) of each row.

        Parameters
        ----------
        $X_query

        $returns_scores
        """
        return squeezed(self._all_sums(self._fitted_input(X)) + self.intercept_)

    def _score_batches(self, X: Matrix) -> Iterator[Array]:
        rows = self._fitted_input(X)
        for sums in self._sums(rows, batches_of_rows(len(rows), len(self.dual_coef_))):
            yield sums + self.intercept_

    def _inner_products(self) -> Array:
        """The products w·v for each pair of discriminants."""
        cache = self._cache
        if "products" not in cache:
            cache["products"] = self.dual_coef_ @ self._all_sums(self.support_vectors_)
        return cache["products"]

    def _lengths(self) -> Array:
        return np.sqrt(self._inner_products().diagonal().clip(0))

    def _lengths_between(self, one: int, others: Array) -> Array:
        products = self._inner_products()
        return np.sqrt((products[others, others] + products[one, one] - 2 * products[one, others]).clip(0))

    def _state(self) -> Fields:
        return {
            "kernel": self._kernel,
            "classes": self.classes_,
            "counts": np.atleast_2d(self.dual_counts_),
            **self._stored_record(),
            "vectors": self.support_vectors_,
            "coefficients": self.dual_coef_,
            "intercepts": self.intercept_,
        }

    def _restore(self, state: Fields) -> None:
        self.classes_ = saved_labels(state["classes"])
        self._set_kernel(state["kernel"])
        self._restore_record(state)
        counts = saved_array(state, "counts", (len(self._learner_labels()), None), "i")
        support = int(counts.any(axis=0).sum())
        vectors = saved_array(state, "vectors", (support, self.n_features_in_))
        coefficients = saved_array(state, "coefficients", (len(counts), support))
        self._keep(counts, vectors, coefficients, saved_array(state, "intercepts", (len(counts),)))


def _counts(coefficients: Array, rate: float) -> Array:
    """The numbers of updates that have led to these dual coefficients."""
    return np.rint(np.abs(coefficients) / rate).astype(np.int64)

"""`KernelPerceptron`."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from nearline.estimators.base import by_partition
from nearline.estimators.linear.classification.classifiers import Discriminant, squeezed
from nearline.estimators.linear.classification.mistake_driven import MistakeDriven
from nearline.estimators.targets import class_targets, number_classes
from nearline.linear.design.design import Design, batches_of_rows
from nearline.linear.perceptron import rows as perceptron_rows
from nearline.linear.perceptron.perceptron import Truth
from nearline.linear.perceptron.rows import Kernel, by_column, dual_scores
from nearline.linear.perceptron.training import Dual, Progress, Training
from nearline.runtime import arguments
from nearline.runtime.arrays import Array, check_finite, frozen
from nearline.runtime.errors import NearlineError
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
_WORK_PER_CALL = 1 << 24


class KernelPerceptron(Discriminant, MistakeDriven):
    """The perceptron in its dual form: g(x) = Σ η n_i y_i K(x_i, x) + b, where n_i counts the updates on row i.

    The kernel matrix is never held. With the linear kernel this is `Perceptron`.

    Parameters
    ----------
    kernel : {"linear", "polynomial", "gaussian"}, default "gaussian"
        x·z, (gamma x·z + coef0)^degree, or exp(−gamma ‖x − z‖²). "poly" and "rbf" are accepted too.
    gamma : float, optional
        By default 1 for the polynomial, and 1 over the sum of the columns' variances for the Gaussian.
    degree : int, default 3
    coef0 : float, default 1
    fit_intercept, max_iter, tol, shuffle, eta0, n_iter_no_change, n_jobs, random_state
        As in `Perceptron`.

    Attributes
    ----------
    dual_counts_ : integer array of shape (n_samples,), or (n_classes, n_samples)
    support_, support_vectors_ : the numbers and values of the rows with an update
    dual_coef_, intercept_ : arrays of shape (1, n_support) and (1,), or with n_classes for 1
    coef_
        With the linear kernel, as in `Perceptron`.
    converged_, n_updates_, n_iter_, mistakes_, loss_curve_
        As in `Perceptron`.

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
        kernel: str = "gaussian",
        *,
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        fit_intercept: bool = True,
        max_iter: int | str = "auto",
        tol: float | str | None = "auto",
        shuffle: bool | str = True,
        eta0: float = 1.0,
        n_iter_no_change: int = 5,
        n_jobs: int | None = None,
        random_state: Any = 0,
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

    @refit
    def fit(self, X: Any, y: Any) -> Self:
        """Train on `X`, of shape (n_samples, n_features), and its labels."""
        self._forget()
        X = self._input(X, reset=True)
        check_finite(X, "X")
        self.classes_, codes = number_classes(class_targets(self, y, len(X)))
        gamma = self.gamma
        if gamma is None:
            gamma = (
                1 / (X.var(axis=0, dtype=np.float64).sum() or 1)
                if self.kernel in ("gaussian", "rbf")
                else 1.0
            )
        self._set_kernel({"kernel": self.kernel, "gamma": gamma, "coef0": self.coef0, "degree": self.degree})
        source, labels = Dual(X, self._function), self._learner_labels()
        rule, epochs = self._schedule(source.count, source.grace_epochs)
        truth, classes = (
            Truth(frozen(codes, np.int32), frozen(np.empty(0))),
            np.column_stack([labels, np.ones((len(labels), 2))]),
        )
        start = Progress.starting_at(np.zeros((len(labels), source.width + 1)))
        outcome = Training(source, truth, classes, rule, self._seed()).run(
            start, epochs, pool.thread_count(self.n_jobs)
        )
        self._record(outcome)
        coefficients = outcome.progress.planes[:, source.width // 2 :][:, : len(X)]
        counts = np.rint(np.abs(coefficients) / rule.rate).astype(np.int64)
        self._keep(
            counts, X[counts.any(axis=0)], coefficients[:, counts.any(axis=0)], outcome.progress.planes[:, -1]
        )
        self._warn_of_mistakes(
            outcome, "use a Gaussian kernel with a larger gamma, or Perceptron(average=True)"
        )
        return self

    def _set_kernel(self, settings: Fields) -> None:
        self._kernel = settings
        self._function = Kernel(
            _KINDS[arguments.choice("kernel", settings["kernel"], _KINDS)],
            arguments.number("gamma", settings["gamma"], ends="()"),
            arguments.number("coef0", settings["coef0"]),
            int(arguments.number("degree", arguments.integer("degree", settings["degree"]), 1, 1000)),
        )

    def _keep(self, counts: Array, vectors: Array, coefficients: Array, intercepts: Array) -> None:
        self.dual_counts_, self.support_ = (
            counts[0] if len(counts) == 1 else counts,
            np.flatnonzero(counts.any(axis=0)),
        )
        self.support_vectors_, self.intercept_ = vectors.astype(np.float64), intercepts.copy()
        self._cache: dict[str, Array] = {}  # a new one for each fit, so that no query fills it for another
        self.dual_coef_ = coefficients.copy()

    @property
    @query
    def coef_(self) -> Array:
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
            raise NearlineError("support_vectors_ and dual_coef_ do not fit each other")
        rows_per_call = _WORK_PER_CALL // max(support.size + coefficients.size, 64)

        def work(first: int, sums: Array, span: slice) -> None:
            rows = design.rows(slice(first + span.start, first + span.stop))
            dual_scores(self._function, support, coefficients, rows, np.empty(support.shape[1]), sums[span])

        for batch in batches:
            sums = np.empty((batch.stop - batch.start, len(self.dual_coef_)))
            spans = pool.spans(len(sums), rows_per_call)
            pool.run(partial(work, batch.start, sums), spans, pool.thread_count(self.n_jobs))
            if not np.isfinite(sums).all():
                raise NearlineError("the kernel overflowed on these rows; scale X down")
            yield sums

    def _all_sums(self, X: Array) -> Array:
        (sums,) = self._sums(X, [slice(0, len(X))])
        return sums

    @by_partition
    def decision_function(self, X: Any) -> Array:
        """g(x), of shape (n_samples,) for two classes, where positive is `classes_[1]`, or (n_samples, n_classes)."""
        return squeezed(self._all_sums(self._fitted_input(X)) + self.intercept_)

    def _score_batches(self, X: Any) -> Iterator[Array]:
        X = self._fitted_input(X)
        for sums in self._sums(X, batches_of_rows(len(X), len(self.dual_coef_))):
            yield sums + self.intercept_

    def _inner_products(self) -> Array:
        """w·v for each pair of discriminants."""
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
        model = {"kernel": self._kernel, "classes": self.classes_, "counts": np.atleast_2d(self.dual_counts_)}
        return (
            model
            | self._history()
            | {
                "vectors": self.support_vectors_,
                "coefficients": self.dual_coef_,
                "intercepts": self.intercept_,
            }
        )

    def _restore(self, state: Fields) -> None:
        self.classes_ = saved_labels(state["classes"])
        self._set_kernel(state["kernel"])
        self._restore_history(state)
        counts = saved_array(state, "counts", (len(self._learner_labels()), None), "i")
        support = int(counts.any(axis=0).sum())
        vectors = saved_array(state, "vectors", (support, self.n_features_in_))
        coefficients = saved_array(state, "coefficients", (len(counts), support))
        self._keep(counts, vectors, coefficients, saved_array(state, "intercepts", (len(counts),)))

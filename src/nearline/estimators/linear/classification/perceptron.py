"""`Perceptron`."""

from __future__ import annotations

from typing import Any, Self

import sklearn
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.linear.abstract_basis import Basis
from nearline.estimators.linear.classification.mistake_driven import EpochLimit, RowOrder, Tolerance
from nearline.estimators.linear.classification.perceptron_fitting import (
    ClassWeight,
    Penalty,
    PerceptronFitting,
)
from nearline.estimators.linear.entries import LINEAR_ENTRIES
from nearline.estimators.linear.model import as_dense
from nearline.estimators.rows import checked_rows, with_class_numbers, with_known_classes
from nearline.estimators.targets import class_targets
from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError
from nearline.runtime.hints import Matrix, Seed
from nearline.runtime.parallel.sharing import query, refit, update


@documented(LINEAR_ENTRIES)
class Perceptron(PerceptronFitting):
    """The textbook perceptron, in place of `sklearn.linear_model.Perceptron`.

    On each row with y (w·x + b) ≤ 0 it sets w ← w + η y x and b ← b + η y, and it stops at the first epoch without a
    mistake. With many classes, each is trained against the rest.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"}, optional
        A penalty that shrinks the weights at each step. By default there is none.
    alpha : float, default 0.0001
        The strength of the penalty.
    l1_ratio : float, default 0.15
        The share of L1 in the "elasticnet" penalty, from 0 to 1.
    $fit_intercept
    $perceptron_schedule
    verbose : int, default 0
        If it is not 0, the mistakes and the loss of each epoch are printed after training.
    $eta0
    $n_jobs
    $shuffle_seed
    early_stopping : bool, default False
        Whether to hold out some rows, and judge improvement by the accuracy on them in place of the loss.
    validation_fraction : float, default 0.1
        The share of each class's rows that `early_stopping` holds out.
    $n_iter_no_change
    class_weight : dict or "balanced", optional
        A factor on the weights of each label's rows. "balanced" gives every class the same total weight.
    warm_start : bool, default False
        Whether `fit` starts from the planes of the last fit.
    $curved_basis
    average : bool, default False
        Whether to answer with the mean plane over all steps, which suits noisy data.
    pocket : bool, default False
        Whether to answer with the plane that had the fewest training errors, which also suits noisy data. It does not
        go with `average`.
    trace : bool, default False
        Whether to keep every update in `trace_`.

    Attributes
    ----------
    $classes_
    $discriminants
    $optional_basis_
    $perceptron_record
    t_ : float
        One more than the number of steps so far, as in scikit-learn. A step is the visit of one row.
    trace_ : dict of arrays with one entry for each update
        With `trace`, each update's `class`, `epoch` and `row`, and the `coef` and `intercept` just after it.
    loss : str
        Always "perceptron": scikit-learn's name for this rule, as a case of stochastic gradient descent.
    learning_rate : str
        Always "constant": scikit-learn's name for a fixed η.
    $columns_seen

    Examples
    --------
    >>> from nearline import Perceptron
    >>> model = Perceptron(shuffle=False).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> model.coef_, model.intercept_, model.n_updates_
    (array([[1., 1.]]), array([-3.]), 7)
    """

    basis_: Basis | None = None
    loss = "perceptron"
    learning_rate = "constant"

    def __init__(
        self,
        *,
        penalty: Penalty = None,
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: EpochLimit = "auto",
        tol: Tolerance = "auto",
        shuffle: RowOrder = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: ClassWeight = None,
        warm_start: bool = False,
        basis: Basis | None = None,
        average: bool = False,
        pocket: bool = False,
        trace: bool = False,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.basis = basis
        self.average = average
        self.pocket = pocket
        self.trace = trace

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.basis is None
        return tags

    @refit
    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        coef_init: Matrix | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train on the rows and their classes, from the given start or from zero.

        Parameters
        ----------
        $X_train_sparse
        $y_labels
        coef_init : array-like of shape (1, n_features) or (n_classes, n_features), optional
            The weights to start from, in the basis's features if there is one.
        intercept_init : array-like of shape (1,) or (n_classes,), optional
            The intercepts to start from.
        $sample_weight

        $returns_self
        """
        last_basis = None
        if arguments.boolean("warm_start", self.warm_start) and self.__sklearn_is_fitted__():
            last_basis = self.basis_
            coef_init = self.coef_ if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        self._forget()
        self.classes_, rows = with_class_numbers(checked_rows(self, X, y, sample_weight, class_targets))
        if self.basis is not None and last_basis and last_basis.n_features_in_ == self.n_features_in_:
            self.basis_ = last_basis
        else:
            self._fit_basis(self.basis, rows)
        result = self._train(rows, self._starting_progress(coef_init, intercept_init), is_whole_fit=True)
        remedy = (
            "expect some mistakes"
            if self.average or self.pocket
            else "use average=True, pocket=True or a basis"
        )
        self._warn_of_mistakes(result, remedy)
        return self

    @update
    def partial_fit(
        self,
        X: Matrix,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Run one epoch over these rows, from where training stopped.

        Parameters
        ----------
        $X_train_sparse
        $y_labels
        $classes_to_come
        $sample_weight

        $returns_self
        """
        if self.early_stopping or self.class_weight == "balanced":
            raise ArgumentError(
                "early_stopping and class_weight='balanced' need all the rows, so partial_fit refuses them"
            )
        first = not self.__sklearn_is_fitted__()
        rows = checked_rows(self, X, y, sample_weight, class_targets, first=first)
        self.classes_, rows = with_known_classes(rows, classes, None if first else self.classes_)
        if first:
            self._fit_basis(self.basis, rows)
        self._train(
            rows, self._starting_progress() if first else self._resumed_progress(), is_whole_fit=False
        )
        return self

    @query
    def trace_table(self) -> dict[str, Array]:
        """Give the trace as the textbooks' table, with a row for each update.

        Returns
        -------
        dict of arrays of shape (n_updates,)
            The columns `update`, `class`, `epoch` and `row`, then `w_NAME` for each feature and `intercept`, as they
            were just after it. pandas, Polars and Arrow each make a table of their own from it.
        """
        check_is_fitted(self)
        return self._trace_table("coef", [f"w_{name}" for name in self._term_names()])

    @update
    def sparsify(self) -> Self:
        """Turn `coef_` into a CSR matrix.

        No answer changes, and more training makes it dense again.

        $returns_self
        """
        check_is_fitted(self)
        wants_array = sklearn.get_config().get("sparse_interface") == "sparray"
        self.coef_ = sparse.csr_array(self.coef_) if wants_array else sparse.csr_matrix(self.coef_)
        return self

    @update
    def densify(self) -> Self:
        """Turn a sparse `coef_` back into an array.

        $returns_self
        """
        check_is_fitted(self)
        self.coef_ = as_dense(self.coef_)
        return self

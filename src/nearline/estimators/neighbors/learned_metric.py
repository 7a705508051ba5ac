"""`LearnedMetric`, which scales the columns so that the nearest rows are those with the most alike targets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from nearline.estimators.base import Estimator, by_partition, refuse_dask
from nearline.estimators.entries import ENTRIES
from nearline.estimators.neighbors.validation.folds import group_numbers
from nearline.estimators.targets import class_targets, number_labels, numeric_targets
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, check_finite
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import DataError, ModelFileError
from nearline.runtime.hints import Floats
from nearline.runtime.parallel.sharing import query, refit
from nearline.runtime.parallel.threads import thread_count
from nearline.runtime.saved import Fields, saved_array
from nearline.smoothing.column_weights import Standardisation, learn_column_weights


@documented(ENTRIES)
class LearnedMetric(TransformerMixin, Estimator):
    """Learn how much each column should count in a distance, for a pipeline before a k-NN model.

    The columns are standardised, so their units do not matter, and each is then multiplied by the root of its weight.
    The weights are those under which held-out rows are best predicted by their nearest neighbours, in Euclidean
    distance. A column that says nothing of the target gets little weight.

    Parameters
    ----------
    task : {"classification", "regression"}, optional
        Whether y holds classes or numbers. By default floats are numbers, and so are integers with more different
        values than the root of the number of rows. Anything else is classes.
    $n_jobs

    Attributes
    ----------
    weights_ : array of shape (n_features_in_,)
        The factor on each standardised column's squared difference. Their mean is 1, and a constant column's is 0.
    mean_ : array of shape (n_features_in_,)
        The mean of each column.
    scale_ : array of shape (n_features_in_,)
        The standard deviation of each column.
    $columns_seen

    Notes
    -----
    The weights are learnt on a fixed sample of at most 20,000 rows. Beyond 96 columns, those that say least of the
    target by themselves learn one factor together.

    Examples
    --------
    >>> import numpy as np
    >>> from nearline import LearnedMetric
    >>> X = np.random.default_rng(0).normal(size=(500, 4))
    >>> LearnedMetric().fit(X, X[:, 0] * X[:, 2]).weights_ > 0.2
    array([ True, False,  True, False])
    """

    _fitted_when = "weights_"

    def __init__(
        self, *, task: Literal["classification", "regression"] | None = None, n_jobs: int | None = None
    ) -> None:
        self.task = task
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @refit
    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn the weights.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows, in memory.
        y : array-like of shape (n_samples,)
            The class of each row, or the number to predict.
        $groups

        $returns_self
        """
        self._forget()
        threads = thread_count(self.n_jobs)
        for given in (X, y, groups):
            refuse_dask(given, "LearnedMetric.fit")
        rows = self._input(X, reset=True)
        check_finite(rows, "X")
        are_classes = self._holds_classes(y, len(rows))
        if are_classes:
            _, targets = number_labels(class_targets(self, y, len(rows)))
        else:
            targets = numeric_targets(self, y, len(rows), several=False)
        numbers = group_numbers(groups, len(rows))
        if not numbers.any():
            warn("all rows are in one group, so none can be held out, and all columns count alike")
        standard = Standardisation.of(rows)
        self.mean_, self.scale_ = standard
        self.weights_ = learn_column_weights(
            rows, standard, targets, numbers, are_classes=are_classes, threads=threads
        )
        return self

    def _holds_classes(self, y: Any, rows: int) -> bool:
        task = arguments.choice("task", self.task, [None, "classification", "regression"])
        if task is not None:
            return task == "classification"
        values = np.asarray(y)
        if values.dtype.kind == "O":
            values = np.array(values.tolist())
        if values.dtype.kind in "iu":
            return len(np.unique(values)) ** 2 <= rows
        return values.dtype.kind != "f"

    @by_partition
    def transform(self, X: ArrayLike) -> Floats:
        """Standardise and weigh the columns.

        Parameters
        ----------
        $X_query

        Returns
        -------
        array of shape (n_queries, n_features_in_)
            `(X - mean_) / scale_ * sqrt(weights_)`, with 0 in a column that was constant.
        """
        rows = self._fitted_input(X)
        check_finite(rows, "X")
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = Standardisation(self.mean_, self.scale_).applied(rows) * np.sqrt(self.weights_)
        if not np.isfinite(scaled).all():
            row, column = np.argwhere(~np.isfinite(scaled))[0]
            raise DataError(f"X at row {row}, column {column} is too far from the training rows for float64")
        return scaled

    def _usual_row(self) -> Array:
        return self.mean_[None]

    @query
    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> NDArray[np.object_]:
        """Name each column of the output, as its column of the input is named.

        Parameters
        ----------
        input_features : sequence of str, optional
            The names of the columns. By default they are those seen in `fit`, or else x0, x1 and so on.

        Returns
        -------
        array of shape (n_features_in_,)
            The names.
        """
        return np.array(self._checked_column_names(input_features), object)

    def _state(self) -> Fields:
        return {"mean": self.mean_, "scale": self.scale_, "weights": self.weights_}

    def _restore(self, state: Fields) -> None:
        shape = (self.n_features_in_,)
        mean, scale, weights = (saved_array(state, name, shape) for name in ("mean", "scale", "weights"))
        if not np.isfinite([mean, scale, weights]).all() or min(scale.min(), weights.min()) < 0:
            raise ModelFileError(
                "a learned metric has a number that is not finite, or a negative scale or weight"
            )
        self.mean_ = mean
        self.scale_ = scale
        self.weights_ = weights

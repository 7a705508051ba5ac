"""What all estimators share: the checks of their input, and their place in a model file."""

import functools
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from itertools import product
from typing import Any, Self, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from nearline.runtime import arguments
from nearline.runtime.alerts import silenced, sparing_filters
from nearline.runtime.arrays import is_plain, real_array, refuse_masked
from nearline.runtime.errors import ArgumentError, NearlineError
from nearline.runtime.parallel.parts import is_dask
from nearline.runtime.parallel.sharing import query, update
from nearline.runtime.saved import Fields, saved_array

F = TypeVar("F", bound=Callable[..., Any])

_ARGUMENTS_FOR_EACH_ROW = ("radius", "sample_weight")  # as arrays, they would not be cut as X is
# The methods that a warm-up calls, where a model has them and they take these keywords.
_QUERIES: list[tuple[str, Fields]] = [
    *((name, {}) for name in ("predict", "predict_proba", "decision_function", "transform", "explain")),
    *((name, {}) for name in ("contributions", "predict_interval", "kneighbors", "radius_neighbors")),
    ("predict", {"return_std": True}),
    ("predict_quantiles", {"quantiles": 0.5}),
]
_REHEARSED_ROWS = 3


def canonical(X: Any) -> Any:
    """A checked float64 CSR array, with each row's columns in order and none twice."""
    X = sparse.csr_array(X, dtype=np.float64)
    X.check_format(full_check=True)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def by_partition(method: F) -> F:
    """Let a method that treats each row of `X` by itself take a Dask collection, and answer lazily.

    The method is then called on each partition, unless the model takes partitions itself. It also becomes a `query`.
    """

    @functools.wraps(method)
    def dispatch(self: "Estimator", *arguments: Any, **keywords: Any) -> Any:
        X = arguments[0] if arguments else keywords.get("X")
        if not is_dask(X) or self._takes_partitions():
            return method(self, *arguments, **keywords)
        check_is_fitted(self)
        keywords.pop("X", None)
        _self, _X, *names = inspect.signature(method).parameters
        keywords |= dict(zip(names, arguments[1:], strict=False))
        for name in _ARGUMENTS_FOR_EACH_ROW:
            if is_dask(keywords.get(name)) or np.ndim(keywords.get(name, 0)):
                raise ArgumentError(f"with Dask, {name} must be one number for all rows")
        return self._lazily(method.__name__, X, keywords)

    return cast(F, query(dispatch))


def _call_method(model: "Estimator", method: str, keywords: Fields, X: Any) -> Any:
    return getattr(model, method)(X, **keywords)


def refuse_dask(X: Any, user: str) -> None:
    """Refuse Dask input. `user` names what needs the rows."""
    if is_dask(X):
        raise ArgumentError(
            f"{user} needs all the rows in memory, and would gather this Dask input; pass X.compute()"
        )


class Estimator(BaseEstimator):
    """The base of all estimators. A subclass defines `_state` and `_restore`, for what it has learnt."""

    n_features_in_: int
    _fitted_when: str  # the attribute that a fit sets last

    _takes_sparse = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags

    @update
    def set_params(self, **params: object) -> Self:
        """Change the constructor's arguments, as in scikit-learn.

        Parameters
        ----------
        **params : dict
            The new values, by name. `basis__degree` names an argument of the argument `basis`.

        Returns
        -------
        Self
            This model.
        """
        super().set_params(**params)
        return self

    def _keep_arguments(self, given: Fields) -> None:
        """Store a constructor's `locals()` as they are, which is all that scikit-learn lets it do."""
        self.__dict__.update({name: value for name, value in given.items() if name != "self"})

    def _fitted_input(self, X: Any) -> Any:
        """`X` as a 2-D array or CSR, with the columns seen in `fit`. The caller checks that it is finite."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._input(X, reset=False)

    def _input(self, X: Any, reset: bool) -> Any:
        """`X` as a 2-D array or CSR. With `reset` its columns are learnt, and otherwise they are checked."""
        if is_plain(X, dimensions=2) and not hasattr(self, "feature_names_in_"):
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_:
                return X
        refuse_dask(X, f"this method of {type(self).__name__}")
        refuse_masked(X, "X")
        with sparing_filters():
            X = validate_data(
                self, X, reset=reset, ensure_all_finite=False, accept_sparse=self._takes_sparse and "csr"
            )
        return canonical(X) if sparse.issparse(X) else real_array(X, "X")

    def _blank(self) -> Self:
        """A copy that has learnt only the columns: enough to check input, and small enough to send."""
        blank = type(self)(**self.get_params(deep=False))
        blank.__dict__.update({name: value for name, value in vars(self).items() if name.endswith("_in_")})
        return blank

    def _usual_row(self) -> Any:
        """A row for which every method has an answer."""
        return np.ones((1, self.n_features_in_))

    def _takes_partitions(self) -> bool:
        """Whether the methods can be given a Dask collection as it is."""
        return False

    def _lazily(self, method: str, X: Any, keywords: Fields) -> Any:
        """A method's lazy result for each partition of `X`.

        It is tried first on one row, which checks the arguments and shows the type and shape of the result.
        """
        from nearline.cluster.collections import example_row, map_rows

        self._input(example_row(X), reset=False)
        with silenced():
            example = _call_method(self._nameless(), method, keywords, self._usual_row())
        return map_rows(functools.partial(_call_method, copy(self), method, keywords), X, example)

    def _prepare_queries(self) -> None:
        """Build and compile what some queries need although a usual row does not."""

    @query
    def __nearline_warm_up__(self) -> None:
        check_is_fitted(self)
        self._prepare_queries()
        nameless = self._nameless()
        row = self._usual_row()
        batches = [row, row[np.zeros(_REHEARSED_ROWS, np.intp)]]
        batches += [rows.astype(dtype) for rows in batches for dtype in (np.float32, np.float64)]
        for (method, keywords), X in product(_QUERIES, batches):
            # A refusal, as of a method that does not suit the model's settings, is what any query would get.
            with silenced(), suppress(NearlineError), np.errstate(all="ignore"):
                if (
                    hasattr(self, method)
                    and keywords.keys() <= inspect.signature(getattr(self, method)).parameters.keys()
                ):
                    _call_method(nameless, method, keywords, X)

    def _nameless(self) -> Self:
        """A copy for trial rows. They are arrays, which a model that knows column names would warn of."""
        nameless = copy(self)
        nameless.__dict__.pop("feature_names_in_", None)
        return nameless

    def _column_names(self) -> list[str]:
        """The names of the columns seen in `fit`, or x0, x1 and so on."""
        return list(getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)]))

    def _checked_column_names(self, input_features: Sequence[str] | None) -> list[str]:
        """The names of the columns, given the argument of a transformer's `get_feature_names_out`."""
        check_is_fitted(self)
        columns = self._column_names() if input_features is None else list(input_features)
        if hasattr(self, "feature_names_in_") and columns != self._column_names():
            raise ArgumentError("input_features is not equal to feature_names_in_")
        if len(columns) != self.n_features_in_:
            raise ArgumentError(
                f"input_features should have length equal to the {self.n_features_in_} features"
            )
        return columns

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_when in vars(self)

    def _forget(self) -> None:
        """Drop what was learnt, so that a fit that fails leaves the model plainly unfitted."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("__")]:
            delattr(self, name)

    def _state(self) -> Fields:
        """What was learnt, as the fields of a model file."""
        raise NotImplementedError

    def _restore(self, state: Fields) -> None:
        """The inverse of `_state`, which trusts nothing in the fields."""
        raise NotImplementedError

    @query
    def __nearline_save__(self) -> tuple[Fields, Fields]:
        check_is_fitted(self)
        columns = {"columns": self.n_features_in_, "column_names": getattr(self, "feature_names_in_", None)}
        return self.get_params(deep=False), columns | self._state()

    @classmethod
    def __nearline_restore__(cls, settings: Fields, state: Fields) -> Self:
        model = cls(**settings)
        model.n_features_in_ = arguments.integer("columns", state["columns"])
        if state["column_names"] is not None:
            model.feature_names_in_ = saved_array(state, "column_names", (model.n_features_in_,), "O")
        model._restore(state)
        return model

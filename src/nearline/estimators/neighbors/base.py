"""The index behind every neighbours estimator."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.base import Estimator, canonical
from nearline.estimators.neighbors.metrics import effective_metric, search_metric, warn_of_conversion
from nearline.runtime import arguments
from nearline.runtime.saved import Fields, saved_array
from nearline.runtime.threads import thread_count
from nearline.search.build import build_index
from nearline.search.growing import extended
from nearline.search.index import Algorithm
from nearline.search.searcher import Searcher
from nearline.search.sparse_scan import Densifying

_ALGORITHMS: dict[str, Algorithm] = {"auto": "auto", "kd_tree": "tree", "ball_tree": "tree", "brute": "scan"}


class NeighborsBase(MultiOutputMixin, Estimator):
    algorithm: str
    leaf_size: int
    metric: Any
    metric_params: Fields | None
    n_jobs: int | None

    _fitted_when = "n_samples_fit_"
    _takes_sparse = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _setting(self, name: str) -> Any:
        """An argument, or the value chosen for it."""
        return getattr(self, name, None)

    def _input(self, X: Any, reset: bool) -> Any:
        if isinstance(X, NeighborsBase):
            X = X._queries(None)
        elif hasattr(X, "query_radius") or hasattr(X, "query_ball_point"):  # a tree
            X = np.asarray(X.data)
        elif (
            self.metric == "precomputed"
            and sparse.issparse(X)
            and X.format not in ("csr", "csc", "coo", "lil")
        ):
            raise TypeError(
                f"Sparse matrix in {X.format!r} format is not supported: it cannot hold a distance of 0"
            )
        return super()._input(X, reset)

    def _fit_index(self, X: Any) -> None:
        """The last step of a fit."""
        if (k := self._setting("n_neighbors")) is not None:
            arguments.integer("n_neighbors", k)
        if (radius := self._setting("radius")) is not None:
            arguments.number("radius", radius, ends="[]")
        arguments.integer("leaf_size", self.leaf_size)
        warn_of_conversion(self.metric, X)
        self._build(X, *effective_metric(self.metric, self._setting("p"), self.metric_params))

    def _build(self, X: Any, metric: Any, parameters: Fields) -> None:
        self._metric = search_metric(metric, parameters, X.shape[1])
        self._index, self._is_sparse = self._index_of(X), sparse.issparse(X)
        self.effective_metric_, self.effective_metric_params_ = metric, parameters
        self.n_samples_fit_ = X.shape[0]

    def _index_of(self, X: Any) -> Searcher:
        algorithm = _ALGORITHMS[arguments.choice("algorithm", self.algorithm, _ALGORITHMS)]
        return build_index(X, self._metric, algorithm, thread_count(self.n_jobs))

    def _extended_index(self, X: Any) -> Searcher:
        """The index with these rows added, in the form of those it has."""
        if self.effective_metric_ == "precomputed":
            raise ValueError("partial_fit cannot add to a precomputed matrix; fit on the whole matrix")
        if sparse.issparse(X) != self._is_sparse:
            X = sparse.csr_array(X.astype(np.float64)) if self._is_sparse else X.toarray()
        return extended(self._index, self._index_of(X), self._index_of)

    def _queries(self, X: Any) -> Any:
        """The checked queries. None stands for the training rows."""
        if X is not None:
            return self._fitted_input(X)
        check_is_fitted(self)
        return self._index.rows()

    def _searcher(self, queries: Any, index: Searcher | None = None) -> Searcher:
        index = index or self._index
        return index if index.takes_sparse or type(queries) is np.ndarray else Densifying(index)

    def _state(self) -> Fields:
        rows = self._index.rows()
        return {
            "rows": {"values": rows.data, "columns": rows.indices, "starts": rows.indptr}
            if self._is_sparse
            else rows,
            "metric": self.effective_metric_,
            "metric_params": self.effective_metric_params_,
        }

    def _restore(self, state: Fields) -> None:
        if isinstance(parts := state["rows"], dict):
            values, columns, starts = (
                saved_array(parts, name, (None,), kind)
                for name, kind in (("values", "f"), ("columns", "i"), ("starts", "i"))
            )
            rows = canonical(
                sparse.csr_array((values, columns, starts), (len(starts) - 1, self.n_features_in_))
            )
        else:
            rows = saved_array(state, "rows", (None, self.n_features_in_), "bfiu")
        self._build(rows, state["metric"], state["metric_params"])

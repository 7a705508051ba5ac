"""The index behind every neighbours estimator."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.base import Estimator, canonical
from nearline.estimators.neighbors.metrics import effective_metric, warn_of_conversion
from nearline.estimators.rows import Block, TargetReader
from nearline.runtime import arguments
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.sharing import snapshot
from nearline.runtime.parallel.threads import thread_count
from nearline.runtime.saved import Fields, saved_array
from nearline.search import Algorithm, Candidates, Index, Neighbourhoods, make_metric

_ALGORITHMS: dict[str, Algorithm] = {"auto": "auto", "kd_tree": "tree", "ball_tree": "tree", "brute": "scan"}


class Question(NamedTuple):
    """What a method needs to know of each query: its `k` nearest rows, or those within `radius`."""

    k: int | None = None
    radius: float | None = None
    is_vote: bool = False  # then only rows that have a vote count, and they bring their targets
    include_ties: bool = False


class NeighborsBase(MultiOutputMixin, Estimator):
    algorithm: str
    leaf_size: int
    metric: Any
    metric_params: Fields | None
    n_jobs: int | None

    _fitted_when = "n_samples_fit_"
    _takes_sparse = True
    _relay: Callable[[Question], Candidates] | None = None  # answers in place of the index; see `shards`

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _setting(self, name: str) -> Any:
        """An argument, or the value chosen for it."""
        return getattr(self, name, None)

    def _input(self, X: Any, reset: bool) -> Any:
        if type(X) is np.ndarray:
            return super()._input(X, reset)
        if isinstance(X, NeighborsBase):
            X = snapshot(X)._queries(None)
        elif hasattr(type(X), "query_radius") or hasattr(type(X), "query_ball_point"):  # a tree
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
        self._check_search()
        warn_of_conversion(self.metric, X)
        self._build(X, *effective_metric(self.metric, self._setting("p"), self.metric_params))

    def _check_search(self) -> None:
        if (k := self._setting("n_neighbors")) is not None:
            arguments.integer("n_neighbors", k)
        if (radius := self._setting("radius")) is not None:
            arguments.number("radius", radius, ends="[]")
        arguments.integer("leaf_size", self.leaf_size)

    def _build(self, X: Any, metric: Any, parameters: Fields) -> None:
        self._metric = make_metric(metric, X.shape[1], parameters)
        self._index, self._is_sparse = self._index_of(X), sparse.issparse(X)
        self.effective_metric_, self.effective_metric_params_ = metric, parameters
        self.n_samples_fit_ = X.shape[0]

    def _index_of(self, X: Any) -> Index:
        algorithm = _ALGORITHMS[arguments.choice("algorithm", self.algorithm, _ALGORITHMS)]
        return Index(X, self._metric, algorithm, threads=thread_count(self.n_jobs))

    def _extended_index(self, X: Any) -> Index:
        """The index with these rows added, in the form of those it has."""
        if self._shards is not None:
            raise NearlineError("partial_fit cannot add to a fit on Dask input; fit on all the rows")
        if self.effective_metric_ == "precomputed":
            raise NearlineError("partial_fit cannot add to a precomputed matrix; fit on the whole matrix")
        return self._index.extended(X, threads=thread_count(self.n_jobs))

    def _queries(self, X: Any) -> Any:
        """The checked queries. None stands for the training rows."""
        if X is not None:
            return self._fitted_input(X)
        check_is_fitted(self)
        if self._shards is not None:
            raise NearlineError(
                "this model was fitted on Dask input, and its rows stay on the workers; pass them as X"
            )
        return self._index.rows()

    def _usual_row(self) -> Any:
        return self._index.rows()[:1]

    def _fit_shards(
        self, X: Any, y: Any = None, sample_weight: Any = None, read: TargetReader | None = None
    ) -> None:
        from nearline.estimators.neighbors.shards import Shards

        self._forget()
        for name in ("_index", "_voters_only", "_targets", "_sample_weights"):
            self.__dict__.pop(name, None)
        self._check_search()
        self._shards = Shards(self, X, y, sample_weight, read)

    def _fit_shard(self, block: Block) -> None:
        """Become the model of one partition."""
        self.__dict__.pop("feature_names_in_", None)
        self._fit_index(block.X)

    def _shard_facts(self) -> Fields:
        """The little that the model of all partitions must know of this one."""
        return {
            "rows": self.n_samples_fit_,
            "metric": (self.effective_metric_, self.effective_metric_params_),
        }

    def _adopt_shards(self, facts: list[Fields]) -> None:
        self.effective_metric_, self.effective_metric_params_ = facts[0]["metric"]
        self.n_samples_fit_ = sum(own["rows"] for own in facts)

    def _shard_context(self) -> Any:
        """The little that a shard must know of the whole."""

    def _put_forward(self, queries: Any, question: Question, context: Any) -> Candidates:
        """A shard's answer. None stands for its own rows."""
        are_own, queries = queries is None, self._queries(queries)
        index = self._index
        if question.k is None:
            radius: Any = question.radius
            return Candidates(index.within_others(radius) if are_own else index.within(queries, radius))
        if not (k := min(question.k, self.n_samples_fit_ - are_own)):
            return Candidates(Neighbourhoods.empty(queries.shape[0]))
        table = index.nearest_others(k) if are_own else index.nearest(queries, k)
        return Candidates(Neighbourhoods.of_table(*table))

    def _made_up(self, question: Question) -> Candidates:
        """An answer of the right form, for one query."""
        shape = (1, question.k or 1)
        return Candidates(Neighbourhoods.of_table(np.full(shape, 2.0**-20), np.zeros(shape, np.int64)))

    def _state(self) -> Fields:
        if self._shards is not None:
            raise NearlineError(
                "cannot save a model that was fitted on Dask input: its rows are on the workers, and a model file "
                "must hold them all. Fit it on X.compute() to save it, or fit again from the data"
            )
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

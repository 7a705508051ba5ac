"""A neighbours model fitted on Dask input: a model of each partition, which stays on the workers.

A method is answered in three steps. It is first tried here on one row, which checks its arguments and shows what
it asks for and returns. Then each shard answers that question for each partition of the queries, and the candidates
are merged. Last, the method runs on a stand-in that is given them in place of a search.
"""

from collections.abc import Callable
from copy import copy
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse

from nearline.cluster.collections import Split, example_row, lazy, side_by_side
from nearline.cluster.kept import Kept
from nearline.cluster.partitions import computed, literal, merged_tasks, naming_partition, task, with_rows
from nearline.estimators.neighbors.base import NeighborsBase, Question
from nearline.estimators.rows import Block, TargetReader, checked_rows
from nearline.runtime import alerts
from nearline.runtime.arrays import check_finite
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.parts import is_dask
from nearline.search import Candidates

Call = Callable[[NeighborsBase, Any], Any]  # a method, with all arguments but the model and X

_LOST = (
    "some of the model's rows were lost with a worker or cancelled, and Dask cannot make them again, as it cannot "
    "scattered data; load the rows again, and fit the model again"
)
_CLOSED = "the model's rows were on a cluster whose client has closed; fit it again"


class _Shard:
    """Dask moves the smaller of a task's inputs, so it must know that this one is large."""

    def __init__(self, blank: NeighborsBase, block: Block) -> None:
        self.model = copy(blank)
        self.model._fit_shard(block)
        values = block.X.data if sparse.issparse(block.X) else block.X
        self._bytes = 2 * int(values.nbytes)

    def __sizeof__(self) -> int:
        return self._bytes


class Shards:
    """Fits `model`, which then holds these in place of an index."""

    def __init__(
        self, model: NeighborsBase, X: Any, y: Any, sample_weight: Any, read: TargetReader | None
    ) -> None:
        if model.metric == "precomputed":
            raise NearlineError('metric="precomputed" does not go with a fit on Dask input')
        rows: Any = checked_rows(model, X, y, sample_weight, read)
        self._kept = Kept(rows.tasks(partial(_Shard, model._blank())), _LOST, _CLOSED)
        self._shards = self._kept.values
        facts = with_rows(computed([task(_facts, shard) for shard in self._shards]))
        self._counts = [0 if own is None else own["rows"] for own in facts]
        self._firsts = list(accumulate(self._counts, initial=0))
        model._adopt_shards([own for own in facts if own is not None])

    def __getstate__(self) -> Any:
        if self._kept.is_on_workers:
            raise TypeError(
                "cannot pickle or copy a model whose rows are on Dask's workers; fit it on X.compute()"
            )
        return self.__dict__

    def answer(self, model: NeighborsBase, call: Call, X: Any) -> Any:
        """Lazy, unless `X` is in memory. None stands for the training rows."""
        self._kept.check()
        blank, stand_in = model._blank(), copy(model)
        stand_in._shards = None
        if X is None:
            row, lengths = np.ones((1, model.n_features_in_)), tuple(map(float, self._counts))
            queries = [task(_own_rows, shard) for shard in self._shards]
        elif is_dask(X):
            row, lengths = blank._input(example_row(X), reset=False), Split.of(X).lengths
            queries = side_by_side(X).tasks(lambda part: _checked(blank, part[0]))
        else:
            row = (checked := _checked(blank, X))[:1]
            queries = [literal(checked)]
        stand_in.__dict__.pop("feature_names_in_", None)
        question, example = _rehearsed(stand_in, call, row, X is None)
        asked, finish = (
            literal((question, stand_in._shard_context())),
            literal(partial(_finished, stand_in, call)),
        )
        merge = partial(Candidates.merge, k=question.k, include_ties=question.include_ties)
        results = []
        for number, part in enumerate(queries):
            candidates = [
                task(_ask, shard, first, asked, part, X is None and own == number)
                for own, (shard, first) in enumerate(zip(self._shards, self._firsts, strict=False))
                if self._counts[own]
            ]
            results.append(
                task(_finish, finish, number if is_dask(X) else None, part, merged_tasks(candidates, merge))
            )
        return lazy(results, lengths, example) if X is None or is_dask(X) else computed(results)[0]


def _facts(shard: _Shard | None) -> Any:
    return shard and shard.model._shard_facts()


def _own_rows(shard: _Shard | None) -> Any:
    return shard and shard.model._queries(None)


def _checked(blank: NeighborsBase, X: Any) -> Any:
    queries = blank._input(X, reset=False)
    if blank.metric != "nan_euclidean":
        check_finite(queries, "X")
    return queries


def _rehearsed(stand_in: NeighborsBase, call: Call, row: Any, are_own: bool) -> tuple[Question, Any]:
    questions, stand_in = [], copy(stand_in)

    def pretend(question: Question) -> Candidates:
        questions.append(question)
        return stand_in._made_up(question)

    stand_in._relay = pretend
    with alerts.sent_to(lambda message, category: None), np.errstate(all="ignore"):  # the answer is made up
        example = call(stand_in, row)
    (question,) = questions
    if are_own and question.is_vote:
        raise NearlineError("after a fit on Dask input, X cannot be None for a prediction; pass the rows")
    if are_own and question.k:
        stand_in._k(question.k, row, True)
    return question, example


def _ask(
    shard: _Shard, first: int, asked: tuple[Question, Any], queries: Any, are_own: bool
) -> Candidates | None:
    if queries is None:
        return None
    found, cargo = shard.model._put_forward(None if are_own else queries, *asked)
    return Candidates(found._replace(rows=found.rows + first), cargo)


def _finished(stand_in: NeighborsBase, call: Call, queries: Any, candidates: Candidates) -> Any:
    stand_in = copy(stand_in)
    stand_in._relay = lambda question: candidates
    return call(stand_in, queries)


def _finish(
    finish: Callable[..., Any], number: int | None, queries: Any, candidates: Candidates | None
) -> Any:
    if candidates is None or number is None:
        return candidates and finish(queries, candidates)
    with naming_partition(number):
        return finish(queries, candidates)

"""What an estimator asks of its source of neighbours."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from nearline.estimators.neighbors.voting.vote import Vote
from nearline.runtime.arrays import Array
from nearline.search import Neighbourhoods

R = TypeVar("R")


class NeighborSource(Protocol):
    """The training rows, ready to be searched. A source never changes, so threads can share one.

    `queries` are checked rows, dense or CSR. None stands for the training rows, each of which leaves out itself. A
    source that is not local also takes a Dask collection.

    The caller does not get the neighbours back, but hands over a function, `finish`, that makes its result from them.
    A source that is not local calls that on the workers, once for each partition of the queries, and returns the
    results as lazy arrays. So `finish` must return an array, or a tuple or list of them, with a row for each query.
    """

    @property
    def is_local(self) -> bool:
        """Whether the rows are in this process."""

    @property
    def count(self) -> int:
        """The number of rows."""

    def nearest(self, queries: Any, k: int, finish: Callable[[Array, Array], R], n_jobs: int | None) -> R:
        """`finish` of the distances and the numbers of the k nearest rows, both (queries, k)."""

    def within(
        self,
        queries: Any,
        radius: Any,
        finish: Callable[[Neighbourhoods], R],
        n_jobs: int | None,
        *,
        by_row: bool,
    ) -> R:
        """`finish` of the rows within the radius, ordered by row or else by distance."""

    def vote(self, queries: Any, vote: Vote[R], n_jobs: int | None) -> R:
        """The result of the vote."""

    def rows(self) -> Any:
        """The training rows, read-only. It may cost a copy."""

    def saved_rows(self) -> Any:
        """The training rows as a model file holds them."""

    def extended(self, more_rows: Any, n_jobs: int | None) -> "NeighborSource":
        """A new source, with these rows after ours."""

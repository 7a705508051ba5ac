"""Passes over partitions, as Dask graphs.

Nothing is scattered: whatever a task needs is itself a task, so Dask can make it again after losing a worker. Keys
are random, so that no result is remembered from before a file changed.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

import dask
import distributed

from nearline.runtime import alerts
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel import threads
from nearline.runtime.parallel.parts import Parts, merge_in_tree

T = TypeVar("T")
R = TypeVar("R")

# Where results are used in order, the scheduler gets only this many partitions at a time. Given all, it would read
# them faster than they are used, and fill the workers' memory.
_WINDOW = 8


def literal(value: Any) -> Any:
    """A value that travels to the scheduler once, however many tasks use it."""
    return dask.delayed(_Sealed(value).open, name=f"nearline-value-{uuid4().hex}")()


class _Sealed:
    """Keeps Dask from looking inside a value for tasks, and from rebuilding it."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """A delayed call, on one thread: the scheduler already gives each core a task."""
    return dask.delayed(as_task, pure=False)(function, *arguments)


def as_task(function: Callable[..., Any], *arguments: Any) -> Any:
    with threads.single_threaded(), alerts.sent_to(distributed.warn):
        return function(*arguments)


def computed(tasks: Sequence[Any], client: distributed.Client | None = None) -> list[Any]:
    """The values of delayed calls, from the `client`'s cluster or else from the scheduler in use."""
    try:
        return list(dask.compute(*tasks, scheduler=client))
    except CancelledError as error:
        raise NearlineError(
            f"the cluster gave up the work ({getattr(error, 'reason', 'cancelled')}): rows were lost with a worker "
            "or cancelled, and Dask cannot make them again, as it cannot scattered data; load them again, and fit "
            "again any model that kept them on the workers"
        ) from error


@contextmanager
def naming_partition(number: int) -> Iterator[None]:
    """An error counts rows from the start of its partition, so it must say which."""
    try:
        yield
    except ValueError as error:
        raise NearlineError(f"in partition {number}: {error}") from error


class _Job(NamedTuple):
    changes: tuple[tuple[Callable[..., Any], tuple[Sequence[Any], ...]], ...]
    work: Callable[..., Any]
    names_partitions: bool


def _visit(job: _Job, number: int, part: Any, *state: Any) -> Any:
    if job.names_partitions:
        with naming_partition(number):
            return _visit(job._replace(names_partitions=False), number, part, *state)
    for change, extras in job.changes:
        if (part := change(part, *(extra[number] for extra in extras))) is None:
            return state[0] if state else None
    return job.work(part, *state)


def _merged(merge: Callable[[R, R], R], left: R | None, right: R | None) -> R | None:
    return right if left is None else left if right is None else merge(left, right)


def _listed(work: Callable[[T], Iterable[R]], part: T) -> list[R]:
    return list(work(part))


class Partitions(Parts[T]):
    """Parts that are delayed values. A change that gives None marks its partition as having no rows."""

    is_local = False

    def __init__(
        self,
        delayed: Sequence[Any],
        names_partitions: bool = False,
        changes: Any = (),
        client: distributed.Client | None = None,
    ) -> None:
        self._delayed = delayed
        self._names_partitions = names_partitions
        self._changes = changes
        self._client = client

    def _job(self, work: Callable[..., Any]) -> Any:
        return literal(_Job(self._changes, work, self._names_partitions))

    def tasks(self, work: Callable[[T], Any]) -> list[Any]:
        """The delayed result for each partition."""
        job = self._job(work)
        return [task(_visit, job, number, part) for number, part in enumerate(self._delayed)]

    def map(self, change: Callable[..., R], *extras: Sequence[Any]) -> "Partitions[R]":
        changes = (*self._changes, (change, extras))
        return Partitions(self._delayed, self._names_partitions, changes, self._client)

    def each(self, work: Callable[[T], R]) -> list[R | None]:
        return with_rows(computed(self.tasks(work), self._client))

    def map_reduce(self, work: Callable[[T], R], merge: Callable[[Any, Any], Any]) -> R:
        return with_rows(computed([merged_tasks(self.tasks(work), merge)], self._client))[0]

    def reduce_in_order(self, step: Callable[[T, R], R], state: R) -> R:
        for window in threads.spans(len(self._delayed), _WINDOW):
            job, handed = self._job(step), literal(state)
            for number in range(window.start, window.stop):
                handed = task(_visit, job, number, self._delayed[number], handed)
            (state,) = computed([handed], self._client)
        return state

    def stream(self, work: Callable[[T], Iterable[R]]) -> Iterator[R]:
        tasks = self.tasks(partial(_listed, work))
        for window in threads.spans(len(tasks), max(_WINDOW, 2 * worker_threads(self._client))):
            for results in computed(tasks[window], self._client):
                yield from results or ()

    def whole(self, need: str = "this") -> T:
        raise NearlineError(f"{need} needs all the rows in memory, so it does not go with Dask input")


def spread(values: Sequence[T], client: distributed.Client) -> Partitions[T]:
    """Parts that say where their rows are, for a task to read."""
    return Partitions(list(map(literal, values)), client=client)


def merged_tasks(results: Sequence[Any], merge: Callable[[R, R], R]) -> Any:
    """Delayed results, merged in a fixed tree. None counts for nothing."""
    return merge_in_tree(results, partial(task, _merged, literal(merge)))


def with_rows(results: list[Any]) -> list[Any]:
    if all(result is None for result in results):
        raise NearlineError("X has no rows: all its partitions are empty")
    return results


def worker_threads(client: distributed.Client | None) -> int:
    """How many tasks the `client`'s cluster, or else the scheduler in use, runs at once."""
    try:
        return sum((client or distributed.get_client()).nthreads().values())
    except ValueError:  # there is no client, and Dask uses threads
        return threads.thread_count(None)

"""Passes over partitions, as Dask graphs.

Nothing is scattered: whatever a task needs is itself a task, so Dask can make it again after losing a worker. Keys
are random, so that no result is remembered from before a file changed.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

import dask
import distributed

from nearline.runtime import alerts
from nearline.runtime.errors import (
    ArgumentError,
    DataError,
    LimitError,
    NearlineError,
    spelling_flags,
    spells_flags,
)
from nearline.runtime.parallel import threads
from nearline.runtime.parallel.parts import Parts, merge_in_tree

T = TypeVar("T")
R = TypeVar("R")

# Where results are used in order, the scheduler gets only this many partitions at a time. Given all, it would read
# them faster than they are used, and fill the workers' memory.
_WINDOW = 8
_TASKS_PER_THREAD = 2  # so that a thread of a large cluster has its next task waiting
# The narrowest class comes first. An error that is not ours must not come out as one of our refusals.
_ERROR_CLASSES = (ArgumentError, DataError, LimitError, NearlineError, ValueError)


def literal(value: Any) -> Any:
    """A value that travels to the scheduler once, however many tasks use it."""
    return dask.delayed(_Sealed(value).open, name=f"nearline-value-{uuid4().hex}")()


class _Sealed:
    """A wrapper that keeps Dask from looking inside a value for tasks, and from rebuilding it."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """A delayed call, which runs as `as_task` describes."""
    return dask.delayed(_run_task, pure=False)(spells_flags(), function, *arguments)


def as_task(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as a worker must call it.

    It has one thread, since the scheduler already gives each core a task. Its warnings go to the client. Its messages
    spell options as the present caller does, which a worker could not know, since context variables do not travel.
    """
    return partial(_run_task, spells_flags(), function)


def _run_task(is_command_line: bool, function: Callable[..., Any], *arguments: Any) -> Any:
    with threads.single_threaded(), alerts.sent_to(distributed.warn), spelling_flags(is_command_line):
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
    """Add the partition's number to an error, which counts rows from the start of its partition."""
    try:
        yield
    except ValueError as error:  # scikit-learn's checks of a partition raise this
        kind = next(kind for kind in _ERROR_CLASSES if isinstance(error, kind))
        raise kind(f"in partition {number}: {error}") from error


class _Change(NamedTuple):
    """One call of `Partitions.map`. Each of `extras` has an argument for each partition."""

    function: Callable[..., Any]
    extras: tuple[Sequence[Any], ...]


class _PartitionJob(NamedTuple):
    """What one pass does to each partition: the changes in turn, and then the work."""

    changes: tuple[_Change, ...]
    work: Callable[..., Any]
    names_partitions: bool


def _visit(job: _PartitionJob, number: int, part: Any, *state: Any) -> Any:
    """The job's result for one partition. One without rows gives None, or hands on the state if there is one."""
    with naming_partition(number) if job.names_partitions else nullcontext():
        for change in job.changes:
            part = change.function(part, *(extra[number] for extra in change.extras))
            if part is None:
                return state[0] if state else None
        return job.work(part, *state)


def _merged(merge: Callable[[R, R], R], left: R | None, right: R | None) -> R | None:
    if left is None:
        return right
    return left if right is None else merge(left, right)


def _listed(work: Callable[[T], Iterable[R]], part: T) -> list[R]:
    return list(work(part))


class Partitions(Parts[T]):
    """Parts that are delayed values. A change that gives None marks its partition as having no rows.

    With `names_partitions`, an error says which partition it comes from.
    """

    is_local = False

    def __init__(
        self,
        delayed: Sequence[Any],
        *,
        names_partitions: bool = False,
        changes: tuple[_Change, ...] = (),
        client: distributed.Client | None = None,
    ) -> None:
        self._delayed = delayed
        self._names_partitions = names_partitions
        self._changes = changes
        self._client = client

    def _job(self, work: Callable[..., Any]) -> Any:
        return literal(_PartitionJob(self._changes, work, self._names_partitions))

    def tasks(self, work: Callable[[T], Any]) -> list[Any]:
        """The delayed result for each partition."""
        job = self._job(work)
        return [task(_visit, job, number, part) for number, part in enumerate(self._delayed)]

    def map(self, change: Callable[..., R], *extras: Sequence[Any]) -> "Partitions[R]":
        changes = (*self._changes, _Change(change, extras))
        return Partitions(
            self._delayed, names_partitions=self._names_partitions, changes=changes, client=self._client
        )

    def each(self, work: Callable[[T], R]) -> list[R | None]:
        return with_rows(computed(self.tasks(work), self._client))

    def map_reduce(self, work: Callable[[T], R], merge: Callable[[Any, Any], Any]) -> R:
        return with_rows(computed([merged_tasks(self.tasks(work), merge)], self._client))[0]

    def reduce_in_order(self, step: Callable[[T, R], R], state: R) -> R:
        for window in threads.spans(len(self._delayed), _WINDOW):
            job = self._job(step)
            handed = literal(state)
            for number in range(window.start, window.stop):
                handed = task(_visit, job, number, self._delayed[number], handed)
            (state,) = computed([handed], self._client)
        return state

    def stream(self, work: Callable[[T], Iterable[R]]) -> Iterator[R]:
        tasks = self.tasks(partial(_listed, work))
        size = max(_WINDOW, _TASKS_PER_THREAD * worker_threads(self._client))
        for window in threads.spans(len(tasks), size):
            for results in computed(tasks[window], self._client):
                yield from results or ()

    def whole(self, need: str = "this") -> T:
        raise ArgumentError(f"{need} needs all the rows in memory, so it does not go with Dask input")


def spread(values: Sequence[T], client: distributed.Client) -> Partitions[T]:
    """Parts that say where their rows are, for a task to read."""
    return Partitions(list(map(literal, values)), client=client)


def merged_tasks(results: Sequence[Any], merge: Callable[[R, R], R]) -> Any:
    """Delayed results, merged in a fixed tree. None counts for nothing."""
    return merge_in_tree(results, partial(task, _merged, literal(merge)))


def with_rows(results: list[Any]) -> list[Any]:
    """The results of partitions, of which at least one must have had rows."""
    if all(result is None for result in results):
        raise DataError("X has no rows: all its partitions are empty")
    return results


def worker_threads(client: distributed.Client | None) -> int:
    """How many tasks the `client`'s cluster, or else the scheduler in use, runs at once."""
    try:
        return sum((client or distributed.get_client()).nthreads().values())
    except ValueError:  # there is no client, and Dask uses threads
        return threads.thread_count(None)

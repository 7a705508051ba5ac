"""Results that stay on the workers, and that say why if they are gone when they are needed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

import dask
import distributed
from dask.delayed import Delayed

from nearline.runtime.errors import NearlineError


class Kept:
    """Delayed values that are computed now and kept. `when_lost` and `when_closed` are the messages of errors."""

    def __init__(self, tasks: Sequence[Any], when_lost: str, when_closed: str) -> None:
        persisted = dask.persist(*tasks)
        self._graphs = [
            _KeptGraph(future, when_lost, when_closed)
            for each in persisted
            for future in distributed.futures_of(each)
        ]
        self.values = [Delayed(graph.future.key, graph) for graph in self._graphs] or list(persisted)

    @property
    def is_on_workers(self) -> bool:
        """Whether the values are in other processes. They are not where Dask runs on threads of this one."""
        return bool(self._graphs)

    def check(self) -> None:
        """Raise if a value is known to be gone."""
        for graph in self._graphs:
            if reason := graph.reason_for_absence():
                _fail(reason)


class _KeptGraph(Mapping[Any, Any]):
    """The graph of one value: its future, or, from when that is gone, a task that fails with the reason.

    Dask reads or pickles a graph when a lazy result is computed, which may be long after it was made. Given a
    future that is gone, it would cancel the work and say nothing of use.
    """

    def __init__(self, future: distributed.Future, when_lost: str, when_closed: str) -> None:
        self.future = future
        self._when_lost = when_lost
        self._when_closed = when_closed

    def reason_for_absence(self) -> str | None:
        """The message to give if the value is gone, and otherwise None."""
        if self.future.client.status != "running":
            return self._when_closed
        return self._when_lost if self.future.cancelled() else None

    def __getitem__(self, key: Any) -> Any:
        if key != self.future.key:
            raise KeyError(key)
        reason = self.reason_for_absence()
        return self.future if reason is None else (_fail, reason)

    def __iter__(self) -> Iterator[Any]:
        yield self.future.key

    def __len__(self) -> int:
        return 1

    def __reduce__(self) -> Any:
        return dict, (dict(self),)


def _fail(reason: str) -> NoReturn:
    raise NearlineError(reason)

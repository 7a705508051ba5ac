"""Rows that may come in parts, so that memory, files and a cluster share one code path."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def is_dask(value: object) -> bool:
    """Whether `value` is a Dask collection, found out without importing Dask."""
    return type(value).__module__.partition(".")[0] in ("dask", "dask_expr")


def merge_in_tree(results: Iterable[R], merge: Callable[[R, R], R]) -> R:
    """Merge neighbours, then neighbouring pairs, and so on. Rounding then repeats, whoever finishes first."""
    stack: list[R] = []
    for count, result in enumerate(results, 1):
        stack.append(result)
        while count % 2 == 0:  # the last two on the stack cover equally many results
            stack[-2:] = [merge(*stack[-2:])]
            count //= 2
    while len(stack) > 1:
        stack[-2:] = [merge(*stack[-2:])]
    return stack[0]


class Parts(Generic[T]):
    """Parts that are visited here, one after another. Each method but `map` is one pass over them.

    Work may be sent to other processes, and repeated there, so it must change neither its part nor its state.
    """

    is_local = True

    def __init__(self, *parts: T) -> None:
        self._parts = parts

    def map(self, change: Callable[..., R], *extras: Sequence[Any]) -> "Parts[R]":
        """The parts `change(part, *extra)`, where each of `extras` has an entry for each part."""
        return Parts(*map(change, self._parts, *extras))

    def each(self, work: Callable[[T], R]) -> list[R | None]:
        """The result of `work` on each part, which should be small, or None for a part without rows."""
        return list(map(work, self._parts))

    def map_reduce(self, work: Callable[[T], R], merge: Callable[[Any, Any], Any]) -> R:
        """The results of `work` on each part, merged in a fixed tree."""
        return merge_in_tree(map(work, self._parts), merge)

    def reduce_in_order(self, step: Callable[[T, R], R], state: R) -> R:
        """Hand a state through `step` from each part to the next, and return the last."""
        for part in self._parts:
            state = step(part, state)
        return state

    def stream(self, work: Callable[[T], Iterable[R]]) -> Iterator[R]:
        """The many results of each part, in order, and only a few at a time."""
        for part in self._parts:
            yield from work(part)

    def whole(self, need: str = "this") -> T:
        """The only part, for a `need` that cannot be met part by part."""
        (part,) = self._parts
        return part

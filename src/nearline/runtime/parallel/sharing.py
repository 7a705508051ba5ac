"""Sharing one model among threads: updates take turns, and a query sees the model before or after an update.

A model's whole state is its `__dict__`. An update works on a draft, which is a shallow copy of the model, and then
puts the draft's `__dict__` in place in one step. A query works on a snapshot, which keeps the `__dict__` that the model
had when the query began. So a query never waits, and the one rule for an update is that it assigns new arrays and
objects, and changes none that a snapshot could read.
"""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast
from weakref import WeakSet, WeakValueDictionary

from nearline.runtime.parallel.threads import SECONDS_TO_WAIT, holding

F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M")


class _UpdateLocks:
    """A lock for each model that is being updated. They are kept here so that models can be pickled and copied."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._guard = threading.Lock()
        self._by_model: WeakValueDictionary[int, threading.RLock] = WeakValueDictionary()

    def of(self, model: object) -> "threading.RLock":
        with self._guard:
            return self._by_model.setdefault(id(model), threading.RLock())


_update_locks = _UpdateLocks()


class UpdateLock:
    """A lock for a model that keeps its own, because its updates are too quick for a draft.

    Ctrl-C is heard while waiting for it, and a forked child finds it free.
    """

    def __init__(self) -> None:
        self._renew()
        _own_locks.add(self)

    def _renew(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        while not self._lock.acquire(timeout=SECONDS_TO_WAIT):
            pass

    def __exit__(self, *error: object) -> None:
        self._lock.release()


def _renew_own_locks() -> None:
    for lock in _own_locks:
        lock._renew()


_own_locks: WeakSet[UpdateLock] = WeakSet()

if hasattr(os, "register_at_fork"):  # a child inherits the locks, but not the threads that would release them
    os.register_at_fork(after_in_child=_update_locks.forget)
    os.register_at_fork(after_in_child=_renew_own_locks)


def query(method: F) -> F:
    """Run a method that only reads the model on a snapshot of it."""

    @functools.wraps(method)
    def on_snapshot(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return method(snapshot(self), *arguments, **keywords)

    return cast(F, on_snapshot)


def update(method: F) -> F:
    """Run a method that changes the model and returns it on a draft. If it fails, the model stays as it was."""
    return _on_draft(method, keeps_failed_draft=False)


def refit(method: F) -> F:
    """As `update`, for an estimator's `fit`. If it fails, the model does not pass for one of the new rows.

    The method must begin by forgetting what was learnt, so that a draft that failed is plainly unfitted.
    """
    return _on_draft(method, keeps_failed_draft=True)


def snapshot(model: M) -> M:
    """The model as it is now, which no later update changes."""
    return _with_state(model, vars(model))


def _with_state(model: M, state: dict[str, Any]) -> M:
    twin = object.__new__(type(model))
    twin.__dict__ = state
    return twin


def _on_draft(method: F, keeps_failed_draft: bool) -> F:
    @functools.wraps(method)
    def on_draft(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with holding(_update_locks.of(self)):
            draft = _with_state(self, vars(self).copy())
            try:
                method(draft, *arguments, **keywords)
            except BaseException:
                if keeps_failed_draft:
                    self.__dict__ = vars(draft)
                raise
            self.__dict__ = vars(draft)
        return self

    return cast(F, on_draft)

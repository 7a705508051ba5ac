"""The warning that says an answer should not be trusted as it stands, and the care of the user's warning filters.

`warnings.catch_warnings` swaps the filters of the whole process and then swaps them back. If two threads overlap in it,
the last to leave puts back the other's, for good. So we never use it: `sent_to` collects our own warnings, and
`sparing_filters` goes around every call to a library that does.
"""

import inspect
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Self

from nearline.runtime.parallel.threads import holding
from nearline.runtime.progress import reporting_to

_outlet: ContextVar[Callable[[str, type[Warning]], None] | None] = ContextVar("outlet", default=None)
_filters_lock = threading.RLock()
# The helper threads of a call inherit this, or they would wait for a lock whose holder waits for them.
_holds_filters_lock = ContextVar("holds_filters_lock", default=False)


def _renew_filters_lock() -> None:
    global _filters_lock
    _filters_lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # a child inherits the lock, but not the thread that would release it
    os.register_at_fork(after_in_child=_renew_filters_lock)


class NearlineWarning(UserWarning):
    """An answer was given, but there is a reason to distrust it.

    The message gives the remedy.

    Examples
    --------
    Turn every such warning into an error:

    >>> import warnings, nearline
    >>> warnings.simplefilter("error", nearline.NearlineWarning)
    """


class ColumnsMessage(str):
    """A message that names some of a model's columns, and can be worded again for other names.

    A table's model sees numbered columns, and its user must read the table's own names.

    >>> message = ColumnsMessage(lambda names: f"{names[1]} is constant", ["x0", "x1"])
    >>> print(message, "/", message.with_names(["mass", "year"]))
    x1 is constant / year is constant
    """

    with_names: Callable[[Sequence[str]], str]

    def __new__(cls, with_names: Callable[[Sequence[str]], str], names: Sequence[str]) -> Self:
        """`with_names` words the message from a name for each column of the model."""
        message = super().__new__(cls, with_names(names))
        message.with_names = with_names
        return message

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """It goes to another process as plain text."""
        return str, (str(self),)


def warn(message: str, category: type[Warning] = NearlineWarning) -> None:
    """Warn at the line of the user's program that called into nearline."""
    if outlet := _outlet.get():
        outlet(message, category)
        return
    frame = inspect.currentframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("nearline."):
        frame = frame.f_back
        level += 1
    warnings.warn(str(message), category, stacklevel=level)


@contextmanager
def sent_to(outlet: Callable[[str, type[Warning]], None]) -> Iterator[None]:
    """Hand our warnings, from this thread and its helpers, to `outlet`."""
    token = _outlet.set(outlet)
    try:
        yield
    finally:
        _outlet.reset(token)


def silenced() -> AbstractContextManager[None]:
    """Drop our warnings from this thread and its helpers."""
    return sent_to(lambda message, category: None)


@contextmanager
def sparing_filters() -> Iterator[None]:
    """Take turns with other threads at a library that uses `warnings.catch_warnings`.

    scikit-learn's checks of input do, as do pandas and Numba's compiler. The user's own code must not be called inside:
    it might wait for another thread that calls us.
    """
    if _holds_filters_lock.get():
        yield
        return
    with holding(_filters_lock), reporting_to(None):
        token = _holds_filters_lock.set(True)
        try:
            yield
        finally:
            _holds_filters_lock.reset(token)

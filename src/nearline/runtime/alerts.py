"""The warning that says an answer should not be trusted as it stands."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_outlet: ContextVar[Callable[[str, type[Warning]], None] | None] = ContextVar("outlet", default=None)


class NearlineWarning(UserWarning):
    """An answer was given, but there is a reason to doubt it. The message gives the remedy.

    Examples
    --------
    Turn every such doubt into an error:

    >>> import warnings, nearline
    >>> warnings.simplefilter("error", nearline.NearlineWarning)
    """


def warn(message: str, category: type[Warning] = NearlineWarning) -> None:
    """Warn at the line of the user's program that called into nearline."""
    if outlet := _outlet.get():
        outlet(message, category)
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("nearline."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def sent_to(outlet: Callable[[str, type[Warning]], None]) -> Iterator[None]:
    """Hand this thread's warnings to `outlet`. Unlike `warnings.catch_warnings`, it is safe among threads."""
    token = _outlet.set(outlet)
    try:
        yield
    finally:
        _outlet.reset(token)

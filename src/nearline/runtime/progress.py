"""Keeping a fit's progress moving while one of its steps lasts.

A fit names its steps. Any long loop below it calls `tick`, and needs to know nothing of who is listening.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context

_SECONDS_BETWEEN_TICKS = 1.0  # often enough to look alive, and seldom enough to cost nothing


class _Reporter:
    """Hands each step to the user's callback, and repeats it with the time that it has lasted."""

    def __init__(self, callback: Callable[[str], None]) -> None:
        self._callback = callback
        self._context = copy_context()  # the callback must not inherit a fit's handling of warnings
        self._thread = threading.get_ident()
        self._step: str | None = None
        self._step_began = 0.0
        self._last_report = 0.0

    def begin(self, step: str) -> None:
        self._step = step
        self._step_began = time.monotonic()
        self._report(step)

    def repeat_if_due(self) -> None:
        now = time.monotonic()
        is_due = self._step is not None and now - self._last_report >= _SECONDS_BETWEEN_TICKS
        if is_due and threading.get_ident() == self._thread:
            self._report(f"{self._step} ({now - self._step_began:.0f} s)")

    def _report(self, words: str) -> None:
        self._context.copy().run(self._callback, words)
        self._last_report = time.monotonic()


_reporter: ContextVar[_Reporter | None] = ContextVar("reporter", default=None)


def tick() -> None:
    """Repeat the present step of a fit, at most about once a second, and only on the thread that called the fit."""
    reporter = _reporter.get()
    if reporter is not None:
        reporter.repeat_if_due()


@contextmanager
def reporting_to(callback: Callable[[str], None] | None) -> Iterator[Callable[[str], None]]:
    """Yield a function that begins a step. The steps and their ticks go to `callback`, or with None to nobody."""
    reporter = None if callback is None else _Reporter(callback)
    token = _reporter.set(reporter)
    try:
        yield (lambda step: None) if reporter is None else reporter.begin
    finally:
        _reporter.reset(token)

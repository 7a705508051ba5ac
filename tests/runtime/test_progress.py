"""A step is repeated while it lasts. The clock is a stand-in, so nothing here measures time."""

import threading
from contextvars import copy_context
from types import SimpleNamespace

import pytest

from nearline.runtime import alerts, progress
from nearline.runtime.parallel.threads import run


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_a_step_is_repeated_once_a_second_and_only_inside_the_fit(clock):
    heard = []
    with progress.reporting_to(heard.append) as begin:
        begin("fitting")
        for _ in range(10):
            clock.now += 0.25
            progress.tick()
    clock.now += 5
    progress.tick()
    assert heard == ["fitting", "fitting (1 s)", "fitting (2 s)"]


def test_the_callback_runs_neither_on_another_thread_nor_under_the_lock_of_the_filters(clock):
    heard = []
    with progress.reporting_to(heard.append) as begin:
        begin("fitting")
        clock.now += 5
        other = threading.Thread(target=copy_context().run, args=[progress.tick])
        other.start()
        other.join()
        with alerts.sparing_filters():
            progress.tick()
    assert heard == ["fitting"]


def test_the_steps_of_a_kernel_move_the_progress(clock):
    def work(part):
        for _ in range(2):
            clock.now += 1
            yield

    heard = []
    with progress.reporting_to(heard.append) as begin:
        begin("searching")
        run(work, [0], threads=1)
    assert heard == ["searching", "searching (1 s)", "searching (2 s)"]

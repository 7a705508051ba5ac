import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nearline import KDTree
from nearline.runtime.parallel import machine, threads
from tests.processes import python
from tests.test_interrupts import interrupted


@pytest.mark.parametrize(
    ("n_jobs", "omp", "expected"),
    [
        (None, "", 8),
        (-1, "", 8),
        (-2, "", 7),
        (-99, "", 1),
        (3, "", 3),
        (99, "", 8),
        (None, "2,1", 2),
        (4, "2", 2),
    ],
)
def test_the_thread_count_obeys_every_limit(n_jobs, omp, expected, monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    assert threads.thread_count(n_jobs) == expected


def test_parts_run_side_by_side_and_an_error_stops_the_others():
    both = threading.Barrier(2, timeout=60)

    def work(part):
        both.wait()
        while part == "endless":
            yield
        raise KeyError(part)

    for parts in (["endless", "bad"], ["bad", "endless"]):
        with pytest.raises(KeyError, match="bad"):
            threads.run(work, parts, 2)


@pytest.mark.parametrize("columns", [3, 14])
def test_one_model_serves_eight_threads(columns):
    points = np.random.default_rng(0).random((6000, columns))
    tree = KDTree(points)
    expected = KDTree(points).query(points + 0.01, 3)
    with ThreadPoolExecutor(8) as callers:
        for answer in callers.map(lambda _: tree.query(points + 0.01, 3), range(8)):
            np.testing.assert_array_equal(answer, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_pool_survives_a_fork():
    program = """
        import os, threading
        from nearline.runtime.parallel.threads import run
        def meet():
            both = threading.Barrier(2, timeout=20)
            run(lambda _: both.wait() and None, [0, 1], 2)
        meet()
        if os.fork() == 0:
            meet()
            os._exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert python(program) == "7"


def test_a_helper_that_was_queued_without_a_new_thread_is_waited_for(monkeypatch):
    class FullPool:
        def submit(self, serve, *arguments):
            threading.Thread(target=serve, args=arguments).start()
            raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "_pool", FullPool)
    both = threading.Barrier(2, timeout=60)
    caller = threading.get_ident()
    finished = []

    def work(part):
        both.wait()
        for _ in range(0 if threading.get_ident() == caller else 100_000):
            yield
        finished.append(part)

    threads.run(work, [0, 1], 2)
    assert sorted(finished) == [0, 1]


@pytest.mark.parametrize(
    "work",
    [
        lambda done: threads.run_interruptibly(done.wait),
        lambda done: threads.run(lambda _: iter(done.is_set, True), [0, 1], 2),
    ],
    ids=["one call", "steps"],
)
def test_ctrl_c_ends_work_that_would_go_on_for_ever(work):
    done = threading.Event()
    try:
        with interrupted():
            work(done)
    finally:
        done.set()

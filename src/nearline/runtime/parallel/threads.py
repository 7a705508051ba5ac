"""How many threads to use, and a pool that runs serial kernels on them.

Numba's `prange` is avoided: its OpenMP layer kills forked children, and its work queue aborts when two
threads call it at once.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from numbers import Integral
from typing import TypeVar

from nearline.runtime.errors import ArgumentError
from nearline.runtime.parallel import machine
from nearline.runtime.progress import tick

T = TypeVar("T")
R = TypeVar("R")

_SECONDS_TO_STOP = 0.4  # longer than a step, but a helper may be waiting for its kernel to be compiled
# On Windows before Python 3.14, Ctrl-C cannot end a wait, so no wait lasts longer than this at a time.
SECONDS_TO_WAIT = 0.2

_is_single_threaded = ContextVar("is_single_threaded", default=False)


def thread_count(n_jobs: int | None, name: str = "n_jobs") -> int:
    """The usable cores, limited by `n_jobs` (−1 is all, −2 all but one) and by `OMP_NUM_THREADS`."""
    if n_jobs is not None and (not isinstance(n_jobs, (int, Integral)) or n_jobs == 0):
        raise ArgumentError(f"{name} must be a number of threads, or -1 for all cores; got {n_jobs!r}")
    if _is_single_threaded.get():
        return 1
    return _limited(machine.cores(), n_jobs, os.environ.get("OMP_NUM_THREADS", ""))


@contextmanager
def single_threaded() -> Iterator[None]:
    """Use no thread but the caller's, which is one of many that someone else has started."""
    token = _is_single_threaded.set(True)
    try:
        yield
    finally:
        _is_single_threaded.reset(token)


@cache
def _limited(cores: int, n_jobs: int | None, setting: str) -> int:
    count = cores
    if n_jobs is not None:
        count = min(cores, n_jobs) if n_jobs > 0 else cores + 1 + n_jobs
    limit = setting.partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        count = min(count, int(limit))
    return max(1, int(count))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(4, os.cpu_count() or 1), thread_name_prefix="nearline")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool but not its threads


def spans(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into the fewest slices of at most `size`, as even as possible."""
    pieces = -(-count // max(1, size))
    return [slice(i * count // pieces, (i + 1) * count // pieces) for i in range(pieces)]


def run(work: Callable[[T], Iterator[None] | None], parts: Sequence[T], threads: int) -> None:
    """Call `work` on every part, on up to `threads` threads, of which the caller's is one.

    Ctrl-C cannot enter a kernel, so long work is written as a generator that yields between bounded steps.
    After an interrupt or an error, every thread stops at its next step.
    """
    if threads == 1 or len(parts) <= 1:
        for part in parts:
            for _ in work(part) or ():
                tick()
            tick()
        return

    waiting = deque(parts)
    errors: list[BaseException] = []
    busy: set[int] = set()  # the threads that are serving
    changed = threading.Condition()
    stop = threading.Event()

    def serve() -> None:
        with changed:
            busy.add(threading.get_ident())
        try:
            while not stop.is_set():
                with changed:
                    if not waiting:
                        return
                    part = waiting.popleft()
                for _ in work(part) or ():
                    if stop.is_set():
                        return
                    tick()
                tick()
        except BaseException as error:
            errors.append(error)
            stop.set()
        finally:
            with changed:
                busy.discard(threading.get_ident())
                changed.notify_all()

    try:
        with suppress(RuntimeError):  # no thread to be had: the caller does more itself
            for _ in range(min(threads, len(parts)) - 1):
                _pool().submit(copy_context().run, serve)
        serve()
        is_interrupted = any(isinstance(error, KeyboardInterrupt) for error in errors)
        with changed:  # a helper that starts only later finds nothing left to do
            if is_interrupted:
                changed.wait_for(lambda: not busy, _SECONDS_TO_STOP)
            while busy and not is_interrupted:
                changed.wait(SECONDS_TO_WAIT)
    finally:
        stop.set()
    if errors:
        raise errors[0]


def run_interruptibly(work: Callable[[], R]) -> R:
    """Run one long call that releases the GIL on a thread of its own, so that the caller can be interrupted.

    It must change nothing that others see, since after an interrupt it runs on to its end.
    """
    outcome: Future[R] = Future()

    def serve() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=copy_context().run, args=[serve], name="nearline", daemon=True).start()
    except RuntimeError:  # no thread to be had
        return work()
    while not outcome.done():
        wait([outcome], SECONDS_TO_WAIT)
        tick()
    return outcome.result()


@contextmanager
def holding(lock: "threading.RLock") -> Iterator[None]:
    """Hold a lock, as `with lock` does, but hear Ctrl-C while waiting for it."""
    while not lock.acquire(timeout=SECONDS_TO_WAIT):
        pass
    try:
        yield
    finally:
        lock.release()


def map_reduce(
    work: Callable[[T], R], parts: Sequence[T], merge: Callable[[R, R], R], threads: int, at_once: int
) -> R:
    """Merge the results of `work` in the order of the parts, so that no bit depends on the threads.

    Each thread holds up to `at_once` results at a time.
    """
    results: dict[int, R] = {}

    def compute(number: int) -> None:
        results[number] = work(parts[number])

    for wave in spans(len(parts), threads * at_once):
        run(compute, range(wave.start, wave.stop), threads)
        for number in range(max(1, wave.start), wave.stop):
            results[0] = merge(results[0], results.pop(number))
    return results[0]

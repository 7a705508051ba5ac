"""How many threads to use, and a pool that runs serial kernels on them.

Numba's `prange` is avoided: its OpenMP layer kills forked children, and its work queue aborts when two
threads call it at once.
"""

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_SECONDS_TO_STOP = 0.4  # longer than a step, but a helper may be waiting for its kernel to be compiled

_is_alone = ContextVar("is_alone", default=False)


@cache
def _container_quota() -> float:
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):  # no container, or "max"
        return math.inf


def thread_count(n_jobs: int | None, name: str = "n_jobs") -> int:
    """The usable cores, limited by `n_jobs` (−1 is all, −2 all but one) and by `OMP_NUM_THREADS`."""
    if n_jobs is not None and (not isinstance(n_jobs, (int, Integral)) or n_jobs == 0):
        raise ValueError(f"{name} must be a number of threads, or -1 for all cores; got {n_jobs!r}")
    if _is_alone.get():
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return _limited(cores, n_jobs, os.environ.get("OMP_NUM_THREADS", ""))


@contextmanager
def alone() -> Iterator[None]:
    """Use no thread but the caller's, which is one of many that someone else has started."""
    token = _is_alone.set(True)
    try:
        yield
    finally:
        _is_alone.reset(token)


@cache
def _limited(cores: int, n_jobs: int | None, setting: str) -> int:
    count = cores = int(min(cores, _container_quota()))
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
                pass
        return

    waiting, errors, busy = deque(parts), [], set()
    changed, stop = threading.Condition(), threading.Event()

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
                _pool().submit(serve)
        serve()
        is_interrupted = any(isinstance(error, KeyboardInterrupt) for error in errors)
        with changed:  # a helper that starts only later finds nothing left to do
            changed.wait_for(lambda: not busy, _SECONDS_TO_STOP if is_interrupted else None)
    finally:
        stop.set()
    if errors:
        raise errors[0]


def aside(work: Callable[[], R]) -> R:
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
    return outcome.result()


def fold(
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


@cache
def _blas(has_scipy: bool) -> Any:
    """SciPy brings a BLAS of its own, so they are looked up again once it is loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_serial_lock, _serial_users = threading.Lock(), []  # type: ignore[var-annotated]

if hasattr(os, "register_at_fork"):  # or a child might inherit the lock from a thread that it does not have
    os.register_at_fork(
        before=_serial_lock.acquire, after_in_parent=_serial_lock.release, after_in_child=_serial_lock.release
    )


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to the thread that calls it. Its own threads would spin on beside ours long after their work."""
    with _serial_lock:
        _serial_users.append(
            _serial_users[0] if _serial_users else _blas("scipy.linalg" in sys.modules).limit(limits=1)
        )
    try:
        yield
    finally:
        with _serial_lock:
            limiter = _serial_users.pop()
            if not _serial_users:
                limiter.restore_original_limits()

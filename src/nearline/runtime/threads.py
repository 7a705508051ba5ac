"""How many threads to use, and a pool that runs serial kernels on them.

Numba's `prange` is avoided: its OpenMP layer kills forked children, and its work queue aborts when two
threads call it at once.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


@cache
def _container_quota() -> float:
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):  # no container, or "max"
        return math.inf


def thread_count(n_jobs: int | None, name: str = "n_jobs") -> int:
    """The usable cores, limited by `n_jobs` (−1 is all, −2 all but one) and by `OMP_NUM_THREADS`."""
    if n_jobs is not None and (not isinstance(n_jobs, int | Integral) or n_jobs == 0):
        raise ValueError(f"{name} must be a number of threads, or -1 for all cores; got {n_jobs!r}")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    count = cores = int(min(cores, _container_quota()))
    if n_jobs is not None:
        count = min(cores, n_jobs) if n_jobs > 0 else cores + 1 + n_jobs
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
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

    waiting, lock, stop = iter(range(len(parts))), threading.Lock(), threading.Event()

    def take() -> int | None:
        with lock:
            return None if stop.is_set() else next(waiting, None)

    def serve() -> None:
        try:
            for number in iter(take, None):
                for _ in work(parts[number]) or ():
                    if stop.is_set():
                        return
        except BaseException:
            stop.set()
            raise

    helpers = []
    try:
        with suppress(RuntimeError):  # no new thread at interpreter shutdown: the caller does it all
            for _ in range(min(threads, len(parts)) - 1):
                helpers.append(_pool().submit(serve))
        serve()
        for helper in helpers:
            if not helper.cancel():  # one that never started may be queued behind other callers
                helper.result()
    finally:
        stop.set()
        wait([helper for helper in helpers if not helper.cancel()])

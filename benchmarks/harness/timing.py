"""The benchmark's thread count, the check that every library has it, and the clock."""

import os
import time

import joblib
from threadpoolctl import threadpool_info

SECONDS_TO_SETTLE = 0.15  # longer than the threads of OpenBLAS and OpenMP spin after their work


def _thread_count():
    """The usable cores, limited by `OMP_NUM_THREADS`. A peer's process cannot ask nearline for them."""
    cores = joblib.cpu_count()
    return min(cores, int(os.environ.get("OMP_NUM_THREADS") or cores))


THREADS = _thread_count()


def check_threads():
    """Raise unless every BLAS and OpenMP pool in this process has the benchmark's thread count."""
    for pool in threadpool_info():
        if pool["num_threads"] != THREADS:
            raise RuntimeError(
                f"the thread count of {pool['filepath']} is {pool['num_threads']}, "
                f"but the benchmark's is {THREADS}, so a timing would be unfair"
            )


def timed(action):
    """The seconds that a call takes, and its result."""
    time.sleep(SECONDS_TO_SETTLE)
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result

"""Starting a cluster on this machine, or joining the user's own."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import distributed

from nearline.runtime.text import quoted
from nearline.runtime.threads import thread_count

_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 60


@contextmanager
def connected(cluster: Any) -> Iterator[None]:
    """Send Dask's work to "local", a scheduler's address, or a `distributed.Client`, until the block ends."""
    with ExitStack() as stack:
        client = cluster
        if cluster == "local":
            client = stack.enter_context(
                distributed.Client(
                    stack.enter_context(local_cluster(thread_count(None))), set_as_default=False
                )
            )
        elif not isinstance(cluster, distributed.Client):
            try:
                client = stack.enter_context(
                    distributed.Client(cluster, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
                )
                client.wait_for_workers(1, _SECONDS_FOR_A_WORKER)
            except (OSError, ValueError, TypeError) as error:
                raise ValueError(
                    f'there is no Dask cluster with a worker at {quoted(cluster)}: {error}; give "local", '
                    "or the address that `dask scheduler` prints"
                ) from error
        with client.as_current():
            try:
                yield
            except distributed.KilledWorker as error:
                raise ValueError(
                    "workers keep dying on one partition, most likely for lack of memory; lower --memory"
                ) from error


def local_cluster(workers: int) -> Any:
    """Single-threaded worker processes. Dask's defaults would listen on every interface."""
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )

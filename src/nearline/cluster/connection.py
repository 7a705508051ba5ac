"""Starting a cluster on this machine, or joining the user's own."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dask
import distributed

from nearline.runtime.errors import LimitError, NearlineError, option
from nearline.runtime.parallel.threads import thread_count
from nearline.runtime.text import quoted

_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 60
_SETTINGS_FOR_WORKERS = ("distributed", "temporary-directory")


@contextmanager
def connected(cluster: str | distributed.Client) -> Iterator[distributed.Client]:
    """Yield a client for "local", a scheduler's address, or a `distributed.Client`. Dask's default stays as it is."""
    with ExitStack() as stack:
        if isinstance(cluster, distributed.Client):
            client = cluster
        else:
            address = stack.enter_context(_hosted_cluster()) if cluster == "local" else cluster
            client = _joined(address, stack)
        try:
            yield client
        except distributed.KilledWorker as error:
            raise LimitError(
                f"workers keep dying on one partition, most likely for lack of memory; lower {option('memory')}"
            ) from error


def _joined(address: str, stack: ExitStack) -> distributed.Client:
    """A client of the cluster at this address, once that has a worker. The `stack` closes it."""
    try:
        client = stack.enter_context(
            distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        )
        client.wait_for_workers(1, _SECONDS_FOR_A_WORKER)
    except (OSError, ValueError, TypeError) as error:  # Dask's own, for an address that is dead or malformed
        raise NearlineError(
            f'there is no Dask cluster with a worker at {quoted(address)}: {error}; give "local", '
            "or the address that `dask scheduler` prints"
        ) from error
    return client


@contextmanager
def _hosted_cluster() -> Iterator[str]:
    """Yield the address of a local cluster that runs in another process; see `host`."""
    settings = {name: dask.config.get(name, None) for name in _SETTINGS_FOR_WORKERS}
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "nearline.cluster.host", str(thread_count(None))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        text=True,
        start_new_session=True,  # Ctrl-C is for the caller, who then ends it
    ) as host:
        assert host.stdin is not None and host.stdout is not None
        try:
            print(json.dumps(settings, default=str), file=host.stdin, flush=True)
            reply = json.loads(host.stdout.readline() or '{"error": "its process ended"}')
            if "error" in reply:
                raise NearlineError(f"the local cluster did not start: {reply['error']}")
            yield reply["address"]
        finally:
            # After Ctrl-C nobody waits: the host ends by itself, as its input is closed.
            if not isinstance(sys.exception(), KeyboardInterrupt):
                host.communicate("stop\n")


def local_cluster(workers: int) -> distributed.LocalCluster:
    """A cluster of single-threaded worker processes, on loopback. Dask's defaults would listen on every interface."""
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )

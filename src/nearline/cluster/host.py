"""The process that runs a local cluster, until a line comes on its standard input or that is closed.

Dask's scheduler and nannies change the environment, logging and garbage collection of the process that they run
in, so they get one of their own. The first line of input has Dask's settings. The one line of output has the
scheduler's `address`, or the `error` that kept it from starting.
"""

import json
import os
import sys
from contextlib import suppress

import dask

from nearline.cluster.connection import local_cluster


def serve(workers: int) -> None:
    """Run a cluster of this many workers until the caller says to stop."""
    dask.config.update(dask.config.config, json.loads(sys.stdin.readline()))
    try:
        cluster = local_cluster(workers)
    except (OSError, RuntimeError) as error:
        _reply(error=str(error.__cause__ or error))
        return
    with cluster:
        _reply(address=cluster.scheduler_address)
        sys.stdin.readline()


def _reply(**fields: str) -> None:
    with suppress(BrokenPipeError):  # the caller was interrupted
        os.write(sys.stdout.fileno(), json.dumps(fields).encode() + b"\n")


if __name__ == "__main__":  # the workers import this module too
    serve(int(sys.argv[1]))

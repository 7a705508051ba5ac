"""Tables larger than the memory allowed, and k-NN on one worker and on two."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

import nearline
from benchmarks.harness.timing import timed

COLUMNS = 50
GROUP_ROWS = 250_000
SLOPES = np.linspace(-1, 1, COLUMNS)
# Linux hands a process's peak down to its children, so the command is started by one that has used no memory.
LAUNCHER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
)


def measured(*arguments):
    """The output, seconds and peak megabytes of a command."""
    start = time.perf_counter()
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    return done.stdout, time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024 / 1e6


def _write(folder, files):
    """Each file has a million rows."""
    for number in range(files):
        rng = np.random.default_rng(number)
        X = rng.standard_normal((COLUMNS, 1_000_000))
        y = SLOPES @ X + rng.standard_normal(X.shape[1])
        table = pa.table([*X, y, y > 0], [*(f"x{j}" for j in range(COLUMNS)), "y", "sign"])
        parquet.write_table(table, folder / f"{number}.parquet", GROUP_ROWS, use_dictionary=False)
    os.sync()


def _streams():
    print("\n| Fit | Rows × 50 | Seconds | Peak, MB | Largest error of a slope |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        _write(folder := Path(name), 10)
        for model, target, other in (("linear", "y", "sign"), ("fisher", "sign", "y")):
            command = "-m", "nearline", "fit", "--model", model, "--target", target, "--drop", other, "--json"
            measured(*command, folder / "0.parquet")  # compiles
            for source in (folder / "0.parquet", folder):
                out, seconds, peak = measured(*command, source)
                found = json.loads(out)
                slopes = np.array(list(found["equations"][0]["terms"].values()))
                error = np.abs(slopes * np.linalg.norm(SLOPES) / np.linalg.norm(slopes) - SLOPES).max()
                print(
                    f"| {model} | {found['n_rows']:,} | {seconds:.1f} | {peak:.0f} | {error:.1e} |",
                    flush=True,
                )


def _workers():
    import dask
    import dask.array as da
    from distributed import Client

    from nearline.cluster.connection import local_cluster

    print("\n| k-NN, fit + query, 8 partitions | One worker, s | Two, s | Ratio | Two threads, no Dask, s |")
    print("|---|--:|--:|--:|--:|")
    for rows, columns, count in ((1_000_000, 64, 20_000), (4_000_000, 3, 400_000)):
        X = da.random.default_rng(0).random((rows, columns), chunks=(rows // 8, -1))
        queries = da.random.default_rng(1).random((count, columns), chunks=(count // 4, -1))

        def search(X=X, queries=queries):
            return dask.compute(*nearline.NearestNeighbors(n_neighbors=10).fit(X).kneighbors(queries))

        here = dask.compute(X, queries)
        runs = [timed(lambda here=here: search(*here)) for _ in range(3)]
        seconds = [min(run[0] for run in runs)]
        expected = runs[0][1]
        for workers in (1, 2):
            with local_cluster(workers) as cluster, Client(cluster):
                runs = [timed(search) for _ in range(3)]
            np.testing.assert_array_equal(runs[-1][1], expected)
            seconds.append(min(run[0] for run in runs))
        local, one, two = seconds
        name = f"{rows:,} × {columns}, {count:,} queries"
        print(f"| {name} | {one:.2f} | {two:.2f} | {one / two:.2f}× | {local:.2f} |", flush=True)


def report():
    _streams()
    _workers()

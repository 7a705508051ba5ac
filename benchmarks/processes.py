"""Whole processes, from start to exit, and what a second thread gains."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np

import nearline
from benchmarks import data
from benchmarks.harness.timing import timed

FIRST_QUERY = "import numpy, nearline; nearline.KDTree(numpy.random.rand(1000, 3)).query([0.5, 0.5, 0.5])"


def _run(*arguments, **environment):
    subprocess.run(
        [sys.executable, *map(str, arguments)], env=os.environ | environment, check=True, capture_output=True
    )


def _cold():
    with tempfile.TemporaryDirectory() as folder:
        _run("-c", FIRST_QUERY, NEARLINE_CACHE_DIR=folder)


def _best(action, rounds=3):
    return min(timed(action)[0] for _ in range(rounds))


def report():
    rows = [
        ("`import nearline`", 0.2, partial(_run, "-c", "import nearline")),
        ("A first `KDTree` query, empty kernel cache", 12, _cold),
        ("The same, warm cache", 2, partial(_run, "-c", FIRST_QUERY)),
        ("`nearline --help`", 0.5, partial(_run, "-m", "nearline", "--help")),
    ]
    for name, target, limit in (("penguins", "species", 6), ("housing", "median_house_value", 30)):
        if table := data.shared(f"tables/{name}.csv"):
            rows.append(
                (
                    f"`nearline fit`, {name}",
                    limit,
                    partial(_run, "-m", "nearline", "fit", table, "--target", target),
                )
            )
    print("\n| Process | Seconds | Limit |\n|---|--:|--:|")
    for name, limit, action in rows:
        seconds = _best(action, 2)
        verdict = " MISSED" if seconds > limit else ""
        print(f"| {name} | {seconds:.2f} | {limit:g}{verdict} |", flush=True)
    print("\n| Work | Two threads against one |\n|---|--:|")
    rng = np.random.default_rng(0)
    for name, rows, columns, queries in (("Tree", 1_000_000, 3, 400_000), ("Scan", 100_000, 128, 6000)):
        model = nearline.NearestNeighbors().fit(rng.random((rows, columns)))
        asked = rng.random((queries, columns))
        one, two = (_best(partial(model.set_params(n_jobs=jobs).kneighbors, asked, 10), 5) for jobs in (1, 2))
        print(f"| {name}, {rows:,} × {columns}, {queries:,} queries | {one / two:.2f}× |", flush=True)

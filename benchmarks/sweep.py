"""Look for cliffs: time fit + query on a random sample of shapes and kinds of data.

`python -m benchmarks.sweep [CASES [SEED]]` compares `algorithm="auto"` with our tree, our scan and the fastest peer.
Then it times single calls.
"""

import sys
import time
from functools import partial

import numpy as np

import nearline
from benchmarks import single_calls
from benchmarks.harness.libraries import search_module
from benchmarks.harness.timing import check_threads
from benchmarks.rows import peers

KINDS = {
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "clustered": lambda rng, n, d: (
        rng.random((40, d))[rng.integers(40, size=n)] + 0.01 * rng.standard_normal((n, d))
    ),
    "sorted": lambda rng, n, d: np.sort(rng.random((n, d)), axis=0),
    "heavy-tailed": lambda rng, n, d: rng.standard_t(1.5, (n, d)),
    "duplicates": lambda rng, n, d: rng.random((n, d))[
        np.where(rng.random(n) < 0.9, rng.integers(5, size=n), np.arange(n))
    ],
}
# A case is drawn again if a plain scan, or its answer, would be larger than this. A contestant is left out if a
# few queries show that it would take this many times as long as "auto".
MOST_WORK = 6e10
MOST_VALUES = 7e7
MOST_NEIGHBOURS = 2e6
HOPELESS = 3
# A case is flagged only if the fastest peer takes this long, and "auto" if it takes this many times our better path.
NOTICEABLE_SECONDS = 0.01
WRONG_CHOICE = 1.3


def draw(rng):
    while True:
        d = rng.choice([2, 3, 5, 8, 12, 16, 32, 64, 128, 256, 1024])
        n = 10 ** rng.integers(3, 7)
        k = 10 ** rng.integers(0, 4)
        count = 10 ** rng.integers(0, 6)
        if n * (d + 8) * count < MOST_WORK and (n + count) * d < MOST_VALUES and k * count <= MOST_NEIGHBOURS:
            return (
                str(rng.choice(list(KINDS))),
                str(rng.choice(["float32", "float64"])),
                int(n),
                int(d),
                int(k),
                int(count),
            )


def seconds(action):
    check_threads()
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def best_time(build, data, queries, k, bar=np.inf):
    if bar < np.inf and len(data) > 10_000 and seconds(lambda: build(data[::16])) * 16 > HOPELESS * bar + 0.1:
        return np.inf
    if bar < np.inf and len(queries) > 50:
        query = build(data)
        few = queries[: max(10, len(queries) // 100)]
        if (
            min(seconds(lambda: query(few, k)) for _ in range(2)) * len(queries) / len(few)
            > 5 * HOPELESS * bar + 1
        ):
            return np.inf
    time.sleep(0.05)
    first = seconds(lambda: build(data)(queries, k))
    again = 0 if first > HOPELESS * bar + 10 * (build.func is ours) else 2
    return min([first, *(seconds(lambda: build(data)(queries, k)) for _ in range(again))])


def ours(data, algorithm):
    return nearline.NearestNeighbors(algorithm=algorithm).fit(data).kneighbors


def run(kind, dtype, n, d, k, count, with_peers=True):
    rng = np.random.default_rng(0)
    points = KINDS[kind](rng, n + count, d).astype(dtype)
    asked = rng.choice(n + count, count, replace=False)
    data = np.delete(points, asked, axis=0)
    queries = points[asked]
    auto = best_time(partial(ours, algorithm="auto"), data, queries, k)
    tree, scan = (
        best_time(partial(ours, algorithm=name), data, queries, k, auto) for name in ("kd_tree", "brute")
    )
    times = {"none": np.inf}
    for name, search in (
        (peers.scans() | (peers.trees([16]) if d < 128 else {})) if with_peers else {}
    ).items():
        if (
            kind != "duplicates" or "tree" not in name or n <= 10_000
        ):  # scikit-learn's trees are quadratic there
            search_module(search.library)  # so that no timing includes the import
            times[name] = best_time(
                search.build, data, queries, k, max(auto / 2, min(*times.values(), 3 * auto))
            )
    peer = min(times, key=times.get)
    flags = []
    if times[peer] > NOTICEABLE_SECONDS:
        if auto > times[peer]:
            flags.append("slower")
        if auto > WRONG_CHOICE * min(tree, scan) + 1e-3:
            flags.append("chooser")
    figures = " | ".join(f"{1e3 * value:,.1f}" for value in (auto, tree, scan, times[peer]))
    print(
        f"| {kind} {dtype} {n:,} × {d}, k = {k}, {count:,} queries | {figures} | {peer} | {' '.join(flags)} |",
        flush=True,
    )


if __name__ == "__main__":
    cases = int(sys.argv[1]) if len(sys.argv) > 1 else 60
    seed = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    print("| Case | auto, ms | tree | scan | peer | Fastest peer | Fault |\n|---|--:|--:|--:|--:|---|---|")
    generator = np.random.default_rng(seed)
    for _ in range(cases):
        run(*draw(generator))
    single_calls.report()

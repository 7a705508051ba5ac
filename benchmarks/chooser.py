"""The measurements behind `search/costs.py`: tree, scan and auto, fit + query. `python -m benchmarks.chooser`."""

import itertools

import numpy as np

import nearline
from benchmarks.harness import timed

print(
    "| Data | Rows | Columns | k | Tree, ms | Scan, ms | Auto, ms | Auto over the better |\n|---"
    + "|--:" * 7
    + "|"
)
rng = np.random.default_rng(0)
for rows, columns, k, rank in itertools.product(
    (2000, 30_000, 300_000), (6, 10, 14, 32), (10, 200), (None, 3)
):
    points = rng.random((rows + 2000, rank or columns))
    if rank:
        points = points @ rng.normal(size=(rank, columns))
    elif rows * columns > 5e6:
        continue  # the tree would take minutes

    def best(algorithm, points=points, k=k):
        model = nearline.NearestNeighbors(n_neighbors=k, algorithm=algorithm)
        return (
            min(timed(lambda: model.fit(points[2000:]).kneighbors(points[:2000]))[0] for _ in range(2)) * 1e3
        )

    tree, scan, auto = map(best, ("kd_tree", "brute", "auto"))
    kind = f"rank {rank}" if rank else "uniform"
    print(
        f"| {kind} | {rows} | {columns} | {k} | {tree:.1f} | {scan:.1f} | {auto:.1f} | {auto / min(tree, scan):.2f} |"
    )

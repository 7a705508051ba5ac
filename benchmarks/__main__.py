"""Print the benchmark as a Markdown table. Arguments choose the groups whose name contains one of them."""

import platform
import sys
from importlib import metadata

from benchmarks import beyond_search, classifiers, neighbours, processes, regression, scaling
from benchmarks.harness import THREADS, race

PACKAGES = [
    "numpy",
    "numba",
    "scipy",
    "scikit-learn",
    "scikit-learn-intelex",
    "faiss-cpu",
    "pykdtree",
    "napf",
]

if __name__ == "__main__":  # a cluster's workers import this module too
    installed = {distribution.name: distribution.version for distribution in metadata.distributions()}
    print(f"{platform.machine()}, {THREADS} threads, Python {platform.python_version()}")
    print(", ".join(f"{name} {installed.get(name, 'absent')}" for name in PACKAGES), end="\n\n")
    print(
        "| Work | nearline, ms | Fastest peer | ms | Ratio | Target | Answers |\n|---|--:|---|--:|--:|--:|---|"
    )
    for group in [*neighbours.GROUPS, *beyond_search.GROUPS, *regression.GROUPS, *classifiers.GROUPS]:
        if any(word in group.__name__ for word in sys.argv[1:] or [""]):
            for row in group():
                race(row)
    if any(word in "processes" for word in sys.argv[1:] or [""]):
        processes.report()
    if any(word in "scaling" for word in sys.argv[1:] or [""]):
        scaling.report()

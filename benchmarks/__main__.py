"""Print the benchmark as a Markdown table."""

import argparse
import os
import platform
import sys
from importlib import metadata

from benchmarks.harness import processor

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


def _options():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the groups whose name contains one of these")
    parser.add_argument("--avx2", action="store_true", help="hold every library to AVX2 without VNNI")
    options = parser.parse_intermixed_args()
    if options.avx2 and not processor.has("avx2"):
        parser.error("--avx2 needs a processor that has AVX2")
    return options


def main():
    options = _options()
    if options.avx2:
        os.environ.update(processor.AVX2_ENVIRONMENT)

    # Only now, because NumPy reads those switches as it loads.
    from benchmarks import processes, scaling
    from benchmarks.harness import race as harness
    from benchmarks.harness.timing import THREADS
    from benchmarks.rows import beyond_search, classifiers, neighbours, regression

    def is_chosen(name):
        return not options.words or any(word in name for word in options.words)

    installed = {distribution.name: distribution.version for distribution in metadata.distributions()}
    print(processor.describe() + (", held to AVX2 without VNNI" if options.avx2 else ""))
    print(f"{platform.machine()}, {THREADS} threads, Python {platform.python_version()}")
    print(", ".join(f"{name} {installed.get(name, 'absent')}" for name in PACKAGES), end="\n\n")
    print(harness.HEADER, flush=True)
    failed = []
    for group in [*neighbours.GROUPS, *beyond_search.GROUPS, *regression.GROUPS, *classifiers.GROUPS]:
        if is_chosen(group.__name__):
            failed += harness.race(group())
    if is_chosen("processes"):
        processes.report()
    if is_chosen("scaling"):
        scaling.report()
    if failed:
        sys.exit("These rows FAILED:\n" + "\n".join(failed))


if __name__ == "__main__":  # a cluster's workers import this module too
    main()

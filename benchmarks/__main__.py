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
    "flannrust",
    "interpret-core",
]


def _options():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the groups whose name contains one of these")
    parser.add_argument("--avx2", action="store_true", help="hold every library to AVX2 without VNNI")
    tables = parser.add_argument_group("the group `tables`")
    tables.add_argument(
        "--table", action="append", metavar="NAME", help="measure only this table; may be repeated"
    )
    tables.add_argument("--seed", type=int, default=0, help="the seed that picks the held-out rows")
    ebm = tables.add_mutually_exclusive_group()
    ebm.add_argument("--no-ebm", action="store_true", help="leave out EBM, which takes most of the time")
    ebm.add_argument(
        "--finish-ebm", action="store_true", help="let EBM's default fit finish, which can take hours"
    )
    options = parser.parse_intermixed_args()
    if options.avx2 and not processor.has("avx2"):
        parser.error("--avx2 needs a processor that has AVX2")
    if options.seed < 0:
        parser.error("--seed cannot be negative")
    return options


def main():
    options = _options()
    if options.avx2:
        os.environ.update(processor.AVX2_ENVIRONMENT)

    # Only now, because NumPy reads those switches as it loads.
    from benchmarks import processes, scaling
    from benchmarks.harness import race as harness
    from benchmarks.harness.timing import THREADS
    from benchmarks.rows import beyond_search, classifiers, neighbours, regression, serving, small_calls
    from benchmarks.tables import report as tables
    from benchmarks.tables.splits import TABLES

    if unknown := sorted(set(options.table or ()) - set(TABLES)):
        sys.exit(f"There is no table {', '.join(unknown)}. The tables are {', '.join(TABLES)}.")

    def is_chosen(name):
        return not options.words or any(word in name for word in options.words)

    installed = {distribution.name: distribution.version for distribution in metadata.distributions()}
    print(processor.describe() + (", held to AVX2 without VNNI" if options.avx2 else ""))
    print(f"{platform.machine()}, {THREADS} threads, Python {platform.python_version()}")
    print(", ".join(f"{name} {installed.get(name, 'absent')}" for name in PACKAGES), flush=True)
    modules = (neighbours, small_calls, serving, beyond_search, regression, classifiers)
    groups = [group for module in modules for group in module.GROUPS if is_chosen(group.__name__)]
    if groups:
        print("\n" + harness.HEADER, flush=True)
    failed = []
    for group in groups:
        failed += harness.race(group())
    if is_chosen("processes"):
        processes.report()
    if is_chosen("scaling"):
        scaling.report()
    if is_chosen("tables"):
        failed += tables.report(
            options.table or TABLES,
            seed=options.seed,
            with_ebm=not options.no_ebm,
            finishes_ebm=options.finish_ebm,
        )
    if failed:
        sys.exit("These rows FAILED:\n" + "\n".join(failed))


if __name__ == "__main__":  # a cluster's workers import this module too
    main()

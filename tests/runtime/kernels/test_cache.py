import shutil
from pathlib import Path

import nearline
from tests.processes import python

# The smallest kernel that calls into another file.
PROGRAM = """
    import numpy as np
    from nearline.search.results.nearest import empty_lists, write_lists
    distances, rows = np.zeros((1, 1)), np.zeros((1, 1), int)
    write_lists(empty_lists(1, 1, 5.0), distances, rows)
    print(distances.item(), sum(write_lists.stats.cache_hits.values()))
"""


def test_a_kernel_is_compiled_once_and_again_after_damage_or_an_edit_anywhere():
    shutil.copytree(Path(nearline.__file__).parent, "copy/nearline")
    settings = {"NEARLINE_CACHE_DIR": "cache", "PYTHONPATH": "copy"}
    assert python(PROGRAM, **settings) == "inf 0"
    assert python(PROGRAM, **settings) == "inf 1"
    (stored,) = Path("cache").glob("*/*")
    stored.write_bytes(stored.read_bytes()[:-9])
    assert python(PROGRAM, **settings) == "inf 0"
    with Path("copy/nearline/runtime/simd/memory.py").open("a") as source:
        source.write("# edited\n")
    assert python(PROGRAM, **settings) == "inf 0"


def test_a_kernel_in_a_new_package_is_compiled_again_after_an_edit_to_what_it_imports():
    shutil.copytree(Path(nearline.__file__).parent, "copy/nearline")
    for package in ("new", "constants"):
        Path("copy/nearline", package).mkdir()
    Path("copy/nearline/new/__init__.py").write_text(
        "from nearline.constants import ANSWER\n"
        "from nearline.runtime.kernels.compile import kernel\n"
        "@kernel\n"
        "def answer(): return ANSWER\n"
    )
    program = "from nearline.new import answer; print(answer(), sum(answer.stats.cache_hits.values()))"
    settings = {"NEARLINE_CACHE_DIR": "cache", "PYTHONPATH": "copy"}
    Path("copy/nearline/constants/__init__.py").write_text("ANSWER = 1")
    assert python(program, **settings) == "1 0"
    assert python(program, **settings) == "1 1"
    Path("copy/nearline/constants/__init__.py").write_text("ANSWER = 22")
    assert python(program, **settings) == "22 0"


def test_code_imported_before_an_upgrade_is_not_cached_as_the_new_code():
    shutil.copytree(Path(nearline.__file__).parent, "copy/nearline")
    upgrade = """
    import nearline.search.results.nearest
    print("# upgraded", file=open("copy/nearline/search/results/nearest.py", "a"), flush=True)
    """
    assert python(upgrade + PROGRAM, NEARLINE_CACHE_DIR="cache", PYTHONPATH="copy") == "inf 0"
    assert not Path("cache").exists()


def test_kernels_run_without_a_writable_cache():
    Path("file").touch()
    assert python(PROGRAM, NEARLINE_CACHE_DIR="file/cache") == "inf 0"


def test_imports_are_lazy():
    program = """
        import sys, nearline, nearline.cli
        loaded = lambda: [name for name in ("numpy", "numba", "sklearn", "pyarrow") if name in sys.modules]
        print(loaded())
        nearline.save(nearline.KDTree([[1.0]]), "tree")
        nearline.load("tree").query([2])
        print(loaded())
    """
    assert python(program).splitlines() == ["[]", "['numpy', 'numba']"]

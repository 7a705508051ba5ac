import os
import shutil
import tempfile
from pathlib import Path

import pytest

import nearline
from nearline.runtime.kernels.trust import check_trusted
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


WARNINGS = """
    import warnings
    warnings.simplefilter("always")
    warnings.showwarning = lambda message, *_, **__: print(message)
"""
ANOTHER_KERNEL = """
    from nearline.search.results.selection import ALL_ROWS, RowSelection
    RowSelection(ALL_ROWS.admission._replace(is_open=False)).admitted(rows[0, :0], rows[0, :0])
"""


def test_kernels_run_without_a_writable_cache_and_the_reason_is_given_once():
    Path("file").touch()
    warning, answer = python(
        WARNINGS + PROGRAM + ANOTHER_KERNEL, NEARLINE_CACHE_DIR="file/cache"
    ).splitlines()
    assert "the kernel cache cannot be used" in warning
    assert "Not a directory" in warning
    assert answer == "inf 0"


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_all_may_read_a_cache_and_one_that_others_can_write_to_is_not_run():
    assert python("\n    import os; os.umask(0o077)" + PROGRAM, NEARLINE_CACHE_DIR="new/cache") == "inf 0"
    (stored,) = Path("new/cache").glob("*/*")
    places = [stored, *stored.parents[:3]]
    assert [place.stat().st_mode & 0o777 for place in places] == [0o644, 0o755, 0o755, 0o755]
    stored.parent.chmod(0o777)
    warning, answer = python(WARNINGS + PROGRAM, NEARLINE_CACHE_DIR="new/cache").splitlines()
    assert f"other users can write to {stored.parent.absolute()}" in warning
    assert answer == "inf 0"


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_every_step_on_the_way_to_a_kernel_must_be_safe():
    stored = Path("a/b/kernel")
    stored.parent.mkdir(parents=True)
    stored.touch()
    Path("link").symlink_to("a")
    for place in (stored, *stored.parents[:2]):
        place.chmod(0o755)
    for place in (stored, *stored.parents[:2]):
        check_trusted(Path("link/b/kernel"))
        place.chmod(0o757)
        with pytest.raises(PermissionError, match=f"write to .*{place}"):
            check_trusted(Path("link/b/kernel"))
        place.chmod(0o755)
    Path("a").chmod(0o1777)  # as /tmp is
    check_trusted(stored)


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs to be root")
def test_roots_cache_serves_an_ordinary_user_whose_own_is_not_run_by_root():
    as_nobody = """
    import os, nearline.search, numba.core.registry
    numba.core.registry.cpu_target.target_context.refresh()  # the interpreter's files may be root's alone
    os.setuid(65534)
    """
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        assert python(PROGRAM, NEARLINE_CACHE_DIR=folder) == "inf 0"
        assert python(WARNINGS + as_nobody + PROGRAM, NEARLINE_CACHE_DIR=folder) == "inf 1"
        (stored,) = Path(folder).glob("*/*")
        os.chown(stored, 65534, -1)
        with pytest.raises(PermissionError, match="belongs to another user"):
            check_trusted(stored)

"""What befalls a process: a kill, a full disk, a closed pipe, and others that start beside it."""

import signal
from pathlib import Path

import joblib
import numpy as np
import pytest

import nearline as nl
from tests.processes import finish, python, start

WRITERS = {
    "save": "nearline.save(nearline.KDTree(points), 'out')",
    "-o": "main(['neighbors', 'points.npy', '-o', 'out'])",
}


def writer(name, on_limit):
    """Start one of `WRITERS` in a process that may write only 50 KB to a file, and handles the signal by `on_limit`."""
    np.save("points.npy", np.random.default_rng(0).random((9000, 3)))
    Path("out").write_text("the previous file")
    return start(f"""
        import resource, signal, numpy, nearline
        from nearline.cli import main
        points = numpy.load("points.npy")  # kernels are compiled and cached before the limit
        nearline.KDTree(points)
        nearline.NearestNeighbors().fit(points).kneighbors()
        signal.signal(signal.SIGXFSZ, {on_limit})
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        {WRITERS[name]}
    """)


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_leaves_the_previous_file_and_no_other(name, tmp_path):
    process = writer(name, "signal.SIG_IGN")
    _, errors = process.communicate()
    last_line = errors.splitlines()[-1]
    assert "File too large" in last_line
    assert "out" in last_line
    assert Path("out").read_text() == "the previous file"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "points.npy"]


@pytest.mark.parametrize("name", WRITERS)
def test_a_kill_in_mid_write_leaves_the_previous_file(name, tmp_path):
    process = writer(name, "signal.SIG_DFL")
    process.communicate()
    assert process.returncode == -signal.SIGXFSZ
    assert [path.stat().st_size for path in tmp_path.glob(".nearline-*")] == [50_000]
    assert Path("out").read_text() == "the previous file"


def test_a_closed_pipe_ends_a_command_quietly():
    np.save("points.npy", np.random.default_rng(0).random((9000, 3)))
    with start("from nearline.cli import main; main(['neighbors', 'points.npy'])") as process:
        assert process.stdout.readline() == "row,rank,neighbor,distance\n"
        process.stdout.close()
        assert process.stderr.read() == ""
    assert process.returncode == 141


def test_a_model_answers_alike_in_joblibs_processes():
    X = np.random.default_rng(0).random((50_000, 3))  # large enough to arrive as a read-only memory map
    model = nl.KNeighborsRegressor().fit(X, X[:, 0])
    with joblib.parallel_config("loky", idle_worker_timeout=1):
        found = joblib.Parallel(2)(joblib.delayed(model.predict)(rows) for rows in np.split(X[:400], 4))
    np.testing.assert_array_equal(np.concatenate(found), model.predict(X[:400]))


def test_four_processes_can_start_on_an_empty_kernel_cache(tmp_path):
    code = """
        import numpy
        from nearline.search.results.candidates import Candidates, Neighbourhoods
        a = Candidates(Neighbourhoods.of_table(numpy.array([[1.0, 4.0]]), numpy.array([[0, 1]])))
        b = Candidates(Neighbourhoods.of_table(numpy.array([[2.0, 3.0]]), numpy.array([[2, 3]])))
        print(a.merge(b, 3).found.rows)
    """
    processes = [start(code, NEARLINE_CACHE_DIR=tmp_path / "cache") for _ in range(4)]
    assert [finish(process) for process in processes] == ["[0 2 3]"] * 4
    assert python(code, NEARLINE_CACHE_DIR=tmp_path / "cache") == "[0 2 3]"  # from the cache that they left
    assert len(list((tmp_path / "cache").glob("*/*"))) == 1


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_a_full_temporary_folder_is_named_with_the_remedy(name, tmp_path):
    Path("scratch").mkdir()
    code = f"""
        import os, resource, signal
        from nearline.cli import main
        reading, writing = os.pipe()
        os.write(writing, b"a,b\\n" * 2000)
        os.close(writing)
        os.dup2(reading, 0)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        main(["neighbors", "{name}"])
    """
    _, error = start(code, TMPDIR=tmp_path / "scratch", PYTHONDONTWRITEBYTECODE=1).communicate()
    assert error.startswith(f"error: {tmp_path / 'scratch'}: the temporary folder has no room")
    assert "set TMPDIR" in error
    assert not any(Path("scratch").iterdir())

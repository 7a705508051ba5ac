"""What the commands write, and where: cells stay cells, and a descriptor is written to as it stands."""

import csv
import io
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearline as nl
from nearline.cli import main
from tests.processes import finish, python, start

BREAKS = ["\r", "\n", "\r\n", "\v", "\f", "\x1c", "\x1e", "\x85", "\u2028", "\u2029", "\t", ";", ",", "|"]
EARLIER = b"an earlier line\n"


@pytest.fixture(autouse=True)
def model():
    table = pd.DataFrame({"x": np.arange(12.0) % 7, "y": np.arange(12.0) % 7 * 3 + np.arange(12) / 99})
    table.to_csv("t.csv", index=False)
    model = nl.TableModel("y", model="linear").fit("t.csv")
    nl.save(model, "model")
    return model


@pytest.fixture(params=["ab", "r+b"], ids=["appending", "at the end"])
def log(request):
    """The path of an open descriptor, behind which is a file that has a line already."""
    Path("log").write_bytes(EARLIER)
    with Path("log").open(request.param, buffering=0) as stream:
        stream.seek(0, os.SEEK_END if request.param == "r+b" else os.SEEK_SET)
        yield f"/dev/fd/{stream.fileno()}"
        stream.write(b"")  # it is still open


def added_to_log():
    content = Path("log").read_bytes()
    assert content.startswith(EARLIER)
    return content.removeprefix(EARLIER)


def kept(run, name, cells, output, *flags):
    """The column `name` as `predict` writes it, header first."""
    pd.DataFrame({name: cells, "x": 1.0}).to_parquet("new.parquet")
    run("predict", "model", "new.parquet", "--keep", name, "-o", output, *flags)
    with Path(output).open(encoding="utf-8", newline="") as stream:
        return [row[0] for row in csv.reader(stream, delimiter="\t" if output.endswith("tsv") else ",")]


@pytest.mark.parametrize("output", ["out.csv", "out.tsv"])
def test_a_line_break_or_separator_stays_inside_its_quoted_cell(run, output):
    cells = [f"x{mark}=1+1" for mark in BREAKS]
    assert kept(run, "name", [*cells, 'a "b"'], output) == ["name", *cells, 'a "b"']
    for cell in cells:
        assert f'\n"{cell}"'.encode() in Path(output).read_bytes()


def test_a_header_is_quoted_like_a_cell(run):
    labels = ["a\r=1", "b\u2028=2"]
    table = {"x": [1, 2, 3, 4, 5, 11, 12, 13, 14, 16], "y": np.repeat(labels, 5)}
    with warnings.catch_warnings(action="ignore"):
        nl.save(nl.TableModel("y", model="fisher").fit(table), "model")
    out, _ = run("predict", "model", "t.csv")
    assert out.startswith('prediction,"probability_a\r=1","probability_b\u2028=2",flags\n')


def test_no_blank_hides_the_start_of_a_formula(run):
    formulas = [f"{blank}=1+1" for blank in ["", " ", "\r", "\n", "\t", "\u2028", " \r\n"]] + ["＝1+1", " @a"]
    assert kept(run, "name", formulas, "out.csv")[1:] == ["'" + cell for cell in formulas]
    assert kept(run, "name", formulas, "out.csv", "--raw")[1:] == formulas
    assert kept(run, "name", ["-4", " -4.5", "-", "a=b"], "out.csv")[1:] == ["-4", " -4.5", "-", "a=b"]


@pytest.mark.parametrize("command", ["predict model t.csv", "neighbors t.csv"])
def test_csv_goes_on_where_a_descriptor_stands(run, log, command):
    expected, _ = run(*command.split())
    run(*command.split(), "-o", log)
    assert added_to_log().decode() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
@pytest.mark.parametrize("folder", ["/proc/self/fd", "/proc/thread-self/fd", "/proc/{}/fd", "links"])
def test_every_path_to_a_descriptor_is_that_descriptor(run, log, folder):
    Path("links").symlink_to("/dev/fd")
    Path("out.csv").symlink_to(Path(folder.format(os.getpid())) / Path(log).name)
    run("predict", "model", "t.csv", "-o", "out.csv")
    assert added_to_log().startswith(b"prediction,flags\n")
    assert Path("out.csv").is_symlink()


def test_a_model_saved_to_a_descriptor_is_whole(model, log):
    nl.save(model, log)
    Path("copy").write_bytes(added_to_log())
    assert nl.load("copy").summary() == model.summary()


def test_a_report_is_added_to_a_descriptor(model, log):
    nl.write_report(model, log)
    assert added_to_log().rstrip().endswith(b"</html>")


def test_a_descriptor_that_cannot_be_written_is_named_and_its_file_kept(run):
    Path("log").write_bytes(EARLIER)
    with Path("log").open("rb") as stream:
        path = f"/dev/fd/{stream.fileno()}"
        assert path in run("predict", "model", "t.csv", "-o", path, status=1)[1]
    assert "not open" in run("predict", "model", "t.csv", "-o", path, status=1)[1]
    assert added_to_log() == b""


def test_a_model_on_standard_output_is_alone_there_and_follows_what_was_printed():
    process = start(f"""
        import os, sys
        os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
        print({EARLIER.decode()!r}, end="")
        sys.argv[1:] = "fit t.csv --target y --model linear -o /dev/stdout".split()
        from nearline.cli import main
        main()
    """)
    assert "Best: linear" in process.communicate()[1]
    assert b"Best: linear" not in added_to_log()
    Path("copy").write_bytes(added_to_log())
    assert nl.load("copy").best_ == "linear"


def test_a_command_leaves_the_calling_program_as_it_was(monkeypatch):
    Path("new.csv").write_text("name,x\né,1\nb,\n", "utf-8")
    stdout = io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n")
    monkeypatch.setattr(sys, "stdout", stdout)
    monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    with pytest.raises(SystemExit):
        main(["predict", "model", "new.csv", "--keep", "name"])
    print("é", flush=True)
    assert "\né,".encode() in stdout.buffer.getvalue()
    assert stdout.buffer.getvalue().endswith(b"\n\xe9\r\n")
    assert sys.stderr.getvalue().startswith('warning: column "x": filled in')
    assert sys.excepthook is sys.__excepthook__


def test_a_closed_pipe_leaves_the_calling_program_its_standard_output():
    finish(
        start("""
        import os, stat, sys
        from nearline.cli import main
        reading, writing = os.pipe()
        os.close(reading)
        os.dup2(writing, 1)
        try:
            main(["neighbors", "t.csv"])
        except SystemExit as end:
            assert end.code == 141
        assert sys.stdout is sys.__stdout__
        assert stat.S_ISFIFO(os.fstat(1).st_mode)
    """)
    )


def test_as_a_process_a_command_shows_another_librarys_warning_on_one_line():
    printed = python("""
        import sys, warnings
        from nearline.cli import commands, main
        commands.say = lambda line: warnings.warn("from elsewhere", RuntimeWarning)
        sys.stderr = sys.stdout
        sys.argv[1:] = ["--version"]
        main()
    """)
    assert printed == "warning: from elsewhere"

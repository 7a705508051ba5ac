"""A refusal has one of our classes, and its remedy names a flag on the command line and a keyword in Python."""

from pathlib import Path
from typing import NamedTuple

import pytest

import nearline
from nearline.runtime.errors import ArgumentError, DataError, LimitError, NearlineError, spells_flags
from nearline.tables.reading.grids import delimited

ROWS = "".join(f"{i * 7 % 12}.5,{i * 7 % 12 + i / 50}\n" for i in range(12))
GOOD = "x,y\n" + ROWS


class Refusal(NamedTuple):
    """A table and options that are refused, and how the message goes on in each place."""

    table: str
    options: dict[str, str]
    error: type[NearlineError]
    with_flags: str
    with_keywords: str


REFUSALS = {
    "a ragged row": Refusal(GOOD + "1,2,3\n", {}, DataError, "use --skip-bad-rows", "use skip_bad_rows=True"),
    "a bad cell": Refusal(
        GOOD + "one,2\n",
        {},
        DataError,
        "with --na=x=one, or read the column as text with --categorical=x, or use --skip-bad-rows",
        'with na=["x=one"], or read the column as text with categorical=["x"], or use skip_bad_rows=True',
    ),
    "a bad target": Refusal(
        GOOD + "1,two\n", {}, DataError, "with --task classification", 'with task="classification"'
    ),
    "no header": Refusal(
        ROWS,
        {},
        DataError,
        "use --no-header to name the columns 1, 2, …, or --header if",
        "use header=False to name the columns 1, 2, …, or header=True if",
    ),
    "an unclear mark": Refusal(
        "x;y\n1.250;1\n2.500;2\n",
        {},
        DataError,
        "which with --decimal",
        'which with decimal="." or decimal=","',
    ),
    "an unclear date": Refusal(
        "x,y\n03/10/2004,1\n04/10/2004,2\n",
        {},
        DataError,
        "with --dates dmy or --dates mdy",
        'with dates="dmy" or dates="mdy"',
    ),
    "another separator": Refusal("x:y\n1:2\n", {}, DataError, "separator with --sep", "separator with sep=…"),
    "another encoding": Refusal(
        GOOD + "é,1\n", {"encoding": "ascii"}, DataError, "with --encoding, such", "with encoding=…, such"
    ),
    "too many labels": Refusal(
        "x,y\n" + "".join(f"{i},class {i}\n" for i in range(2001)),
        {},
        LimitError,
        "or --task regression",
        'or task="regression"',
    ),
    "a wrong size": Refusal(GOOD, {"memory": "lots"}, ArgumentError, "--memory must be", "memory must be"),
    "a wrong mark": Refusal(GOOD, {"decimal": ";"}, ArgumentError, "--decimal must be", "decimal must be"),
    "no workbook": Refusal(GOOD, {"sheet": "1"}, ArgumentError, "so --sheet does not", "so sheet does not"),
}


@pytest.mark.parametrize("refusal", REFUSALS.values(), ids=REFUSALS)
def test_the_command_line_names_flags(run, refusal):
    Path("t.csv").write_text(refusal.table, "utf-8")
    flags = [f"--{name}={value}" for name, value in refusal.options.items()]
    _, err = run("fit", "t.csv", "--target", "y", *flags, status=1)
    assert refusal.with_flags in err
    assert not spells_flags()


@pytest.mark.parametrize("refusal", REFUSALS.values(), ids=REFUSALS)
def test_python_names_keywords(refusal):
    Path("t.csv").write_text(refusal.table, "utf-8")
    with pytest.raises(refusal.error) as raised:
        nearline.TableModel("y").fit("t.csv", **refusal.options)
    assert refusal.with_keywords in str(raised.value)
    assert "--" not in str(raised.value)


def test_a_note_is_spelt_for_its_caller_too(run):
    Path("t.csv").write_text("x,y\n" + "".join(f"{13 + i}/10/04,{i + i % 3 / 10}\n" for i in range(12)))
    out, _ = run("fit", "t.csv", "--target", "y", "--model", "linear")
    assert "if not, use --dates" in out
    model = nearline.TableModel("y", model="linear").fit("t.csv")
    assert 'column "x": dates are read as dmy; if not, use dates=…' in model.notes_


def test_another_librarys_error_ends_in_one_line_and_is_no_refusal(run, monkeypatch):
    def fail(*arguments, **keywords):
        raise ValueError("operands could not be broadcast")

    monkeypatch.setattr(delimited.arrow_csv, "read_csv", fail)
    Path("t.csv").write_text(GOOD)
    _, err = run("fit", "t.csv", "--target", "y", status=1)
    assert err == "error: operands could not be broadcast\n"
    with pytest.raises(ValueError, match="broadcast") as raised:
        nearline.TableModel("y").fit("t.csv")
    assert not isinstance(raised.value, NearlineError)

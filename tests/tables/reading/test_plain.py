"""The quick way through a tidy file gives what the usual way does, and leaves any other file to that."""

from pathlib import Path

import pytest
from numpy.testing import assert_equal

import nearline
from nearline.tables.reading import pieces

pytestmark = pytest.mark.filterwarnings("ignore::nearline.NearlineWarning")
ROWS = [f"{i * 7 % 300 / 4},{i * 11 % 17},t{i % 3},{i * 7 % 300 / 2 + i % 3}" for i in range(300)]


def with_row(row, place=250):
    return "\n".join(["x,n,town,y", *ROWS[:place], row, *ROWS[place:]]) + "\n"


TIDY = {
    "clean": with_row(ROWS[0]),
    "gaps": with_row(",,,7"),
    "no target": with_row("1.5,2,t1,"),
    "padding and quotes": with_row('"1.250",007, t1 ,1e2'),
    "a mark and line ends": "\ufeff" + with_row(ROWS[0]).replace("\n", "\r\n").rstrip(),
    "semicolons": with_row(ROWS[0]).replace(",", ";"),
}
UNTIDY = {
    "a word": with_row("lost,2,t1,3"),
    "a spelling of missing": with_row("NA,2,t1,3"),
    "not a number": with_row("nan,2,t1,3"),
    "infinite": with_row("1e999,2,t1,3"),
    "a fraction among whole numbers": with_row("1.5,2.700,t1,3"),
    "a unit": with_row("40%,2,t1,3"),
    "an empty line": with_row(""),
    "an empty row": with_row(",,,"),
    "a ragged row": with_row("1,2,t1"),
    "a repeated header": with_row("x,n,town,y"),
    "totals": with_row("9.5,9,Total,9", place=300),
    "two lines": with_row('1.5,2,"t\n1",3'),
    "an open quote": with_row('1.5,2,"t1,3'),
    "a NUL": with_row("1.5,2,t\0,3"),
    "a title": "Sales\n" + with_row(ROWS[0]),
    "bytes that are not UTF-8": with_row("1.5,2,t\udcff,3"),
}


def outcome(**arguments):
    """A model's description, and its formats as a later table shows them, or the refusal."""
    try:
        model = nearline.TableModel("y", **{"model": "linear"} | arguments).fit("t.csv")
    except nearline.NearlineError as error:
        return str(error)
    later = model.predict_table({"x": ["1.250", "$3"], "n": ["1", "2%"], "town": ["t1", "t2"]})
    return model.summary() | {"models": None}, later.to_pydict()


@pytest.mark.parametrize("form", [*TIDY, *UNTIDY])
@pytest.mark.parametrize(
    "arguments", [{}, {"categorical": ["N"], "na": ["x=1.75"]}], ids=["plain", "with options"]
)
def test_both_ways_give_the_same(form, arguments, monkeypatch):
    Path("t.csv").write_bytes((TIDY | UNTIDY)[form].encode(errors="surrogateescape"))
    usual = outcome(**arguments)
    monkeypatch.setattr(pieces, "_FEWEST_PLAIN_BYTES", 0)
    if form in TIDY:
        monkeypatch.setattr(pieces, "read_delimited", lambda *_: pytest.fail("the usual way was taken"))
    assert_equal(outcome(**arguments), usual)  # an undefined standard error is NaN in both


def test_whole_numbers_that_may_be_labels_stay_as_typed(monkeypatch):
    monkeypatch.setattr(pieces, "_FEWEST_PLAIN_BYTES", 0)
    Path("t.csv").write_text("x,y\n" + "".join(f"{i / 4},{1 if i < 250 else '01'}\n" for i in range(300)))
    assert nearline.TableModel("y", model="fisher").fit("t.csv").classes_.tolist() == ["01", "1"]

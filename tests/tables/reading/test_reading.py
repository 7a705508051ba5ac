import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.dates import read_temporal, temporal_kind
from nearline.tables.columns.features import read_text
from nearline.tables.columns.target import read_target
from nearline.tables.reading.options import Reading
from nearline.tables.reading.sources import read_table

CLEAN = "mass,town,kind\n1250.5,Bad Ems,a\n-3,Ulm,b\n,Ulm,a\n"


def cells_of(content, name="t.csv", wanted=("kind",), na=(), **reading):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return ColumnReader(read_table(name, wanted, Reading(**reading)), na, Reading(**reading))


def assert_clean(cells):
    mass, town, kind = map(cells.table.require, ("mass", "town", "kind"))
    np.testing.assert_array_equal(cells.numbers(mass), [1250.5, -3, np.nan])
    text = read_text(cells, town)
    assert (text.categories, text.codes.tolist()) == (["bad ems", "ulm"], [0, 1, 1])
    assert cells.strings(kind).to_pylist() == ["a", "b", "a"]
    assert len(cells.table.columns) == 3


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace("1250.5", "1.250,5"),
    "thousands": CLEAN.replace("1250.5", '"1,250.50"'),
    "money": CLEAN.replace("1250.5", "$1 250.5").replace("-3", "($3)"),
    "percent": CLEAN.replace("1250.5", "125050%").replace("-3", "−300 %"),
    "bom and cr": "\ufeff" + CLEAN.replace("\n", "\r"),
    "crlf, no last line end": CLEAN.strip().replace("\n", "\r\n"),
    "titles": "Survey, 2020,\n\nTarget:,kind\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "spare separators": CLEAN.replace(",a\n", ",a,\n"),
    "padding": CLEAN.replace(",", " , ").replace("Ulm ,", '"Ulm",').replace("1250.5", '  "1,250.5"'),
    "case": CLEAN.replace("mass,town,kind", "MASS,Town,Kind").replace("-3,Ulm", "-3,ULM"),
    "missing spelt out": CLEAN.replace("\n,", "\nN/A,"),
    "a row of totals": CLEAN + "Total,,\n",
    "full-width letters": CLEAN.replace("-3,Ulm", "-3,Ｕｌｍ"),
    "full-width digits": CLEAN.replace("1250.5", "１２５０．５"),
    "header repeated": CLEAN.replace("\n-3", "\nmass,town,kind\n-3"),
    "blanks": ' mass   town kind\n1250.5 "Bad Ems"\ta \n  -3 Ulm b\nNA Ulm a\n',
    "a second title and header": CLEAN.replace("\n-3", "\n\nPart two\nmass,town,kind\n-3"),
    "line break in a cell": CLEAN.replace("Bad Ems", '"Bad\nEms"'),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_reads_the_same_however_it_was_saved(form):
    assert_clean(cells_of(FORMS[form]))


def test_other_encodings_and_containers():
    assert_clean(cells_of(CLEAN.encode("utf-16"), encoding="utf-16"))
    assert_clean(cells_of(gzip.compress(CLEAN.encode()), "t.csv.gz"))
    town = pa.array(["Bad Ems", "Ulm", "Ulm"]).dictionary_encode()
    parquet.write_table(pa.table({"mass": [1250.5, -3, None], "town": town, "kind": list("aba")}), "t.pq")
    assert_clean(ColumnReader(read_table("t.pq", [], Reading()), (), Reading()))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("1,2\n3,4\n", "column names"),
        ("mass,kind,mass\n1,a,2\n", 'two columns named "mass"'),
        (CLEAN + "4,Ulm\n", "line 5: 2 cells where the header has 3"),
        (CLEAN + "4,5,Ulm,a\n", "line 5: 4 cells"),
        (CLEAN.replace(",b", ',"b'), "line 3: a quote is opened"),
        (CLEAN.replace("Ulm", "Köln").encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (CLEAN + "3.7.5,Ulm,a\n", r't.csv, column "mass", row 4 \(line 5\): "3.7.5" is not a number'),
        (CLEAN + "1e999,Ulm,a\n", "row 4 .* not a finite number"),
        (CLEAN + '"2,5",Ulm,a\n', "row 4 .*--decimal"),
        ('mass,kind\n"1,250",a\n7,b\n', 'row 1 .*"1,250".*--decimal'),
        ("mass;kind\n1.250;a\n7;b\n", 'row 1 .*"1.250".*--decimal'),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(content, message):
    with pytest.raises(ValueError, match=message):
        cells_of(content).numbers("mass")


def test_a_bad_cell_is_found_far_down():
    with pytest.raises(ValueError, match=r'row 60001 \(line 60002\): "3.7.5"'):
        cells_of("mass,kind\n" + "1,a\n" * 60_000 + "3.7.5,b\n2.7,b\n").numbers("mass")


def test_the_decimal_mark_comes_from_the_option_or_the_other_columns():
    assert cells_of("mass;kind\n1.250;a\n", decimal=",").numbers("mass") == [1250]
    assert cells_of("mass;x;kind\n1.250;0,5;a\n").numbers("mass") == [1250]
    assert cells_of("mass;x;kind\n1.250;0.5;a\n").numbers("mass") == [1.25]


def test_a_code_for_missing_matches_in_any_spelling():
    values = cells_of("mass,kind\n-200,a\n-200.0,a\nlost,a\n1,a\n", na=["-200", "Lost"]).numbers("mass")
    np.testing.assert_array_equal(values, [np.nan, np.nan, np.nan, 1])


@pytest.mark.parametrize(
    ("hole", "classes", "note"),
    [
        ("", ["01", "1", "NA", "None", "yes"], "read as a label"),
        ("NA", ["01", "1", "None", "yes"], "read as missing"),
    ],
)
def test_labels_stay_as_typed(hole, classes, note):
    cells = cells_of(f"mass,kind\n1,01\n2,1\n3,NA\n4,None\n5,yes\n{hole},yes  \n7,\n")
    target = read_target(cells, "kind", None)
    assert (target.task, target.classes.tolist()) == ("classification", classes)
    assert note in target.notes[0]


@pytest.mark.parametrize(
    "spelling",
    ["2004-03-13", "2004/3/13", "3/13/04", "13/03/2004", "13.3.2004", "13 March 2004", "Mar 13th, 2004", "13-Mar-04",
     "Sat, 13 Mar 2004", "2004年3月13日", "2004-03-13T01:30:00+01:30", "3/13/2004 12:00 AM"],
)  # fmt: skip
def test_dates_become_days(spelling):
    cells = cells_of(f'day,kind\n"{spelling}",a\nNA,b\n')
    np.testing.assert_array_equal(read_temporal(cells, "day", temporal_kind(cells, "day")), [12490, np.nan])


def test_an_ambiguous_or_impossible_date_is_named():
    for content, message in (("03/10/2004", "row 1 .*--dates dmy"), ("2004-02-30", "row 1 .*not a date")):
        with pytest.raises(ValueError, match=message):
            read_temporal(cells_of(f"day,kind\n{content},a\n"), "day", "date")
    assert read_temporal(cells_of("day,kind\n03/10/2004,a\n", dates="mdy"), "day", "date") == [12487]


def test_a_row_of_numbers_is_a_header_only_if_it_looks_like_one():
    with pytest.raises(ValueError, match="--no-header"):
        cells_of("T,2,8,1,5\nI,5,12,3,7\n", wanted=["1"])
    assert list(cells_of("2019,2020,2021,kind\n5,1,3,a\n").table.columns) == ["2019", "2020", "2021", "kind"]


@pytest.mark.parametrize("rows", [2, 50_000], ids=["early", "late"])
def test_a_nul_is_named_with_its_line(rows):
    Path("t.csv").write_bytes(b'a,b\n1,"two\nlines"\n' + (b"1," + b"x" * 99 + b"\r\n") * rows + b"2,x\0y\n")
    with pytest.raises(ValueError, match=rf"t.csv, line {rows + 3}: there is a NUL"):
        read_table("t.csv", ["a"], Reading())

import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from nearline.runtime.errors import DataError, spelling_flags
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.features import read_text
from nearline.tables.reading.options import Reading
from nearline.tables.reading.sources import read_table
from tests.tables.reading.samples import cells_of

CLEAN = "mass,town,kind\n1250.5,Bad Ems,a\n-3,Ulm,b\n,Ulm,a\n"


def assert_clean(cells):
    mass, town, kind = map(cells.table.require, ("mass", "town", "kind"))
    np.testing.assert_array_equal(cells.numbers(mass), [1250.5, -3, np.nan])
    text = read_text(cells, town)
    assert text.categories == ["bad ems", "ulm"]
    assert text.codes.tolist() == [0, 1, 1]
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
    with pytest.raises(DataError, match=message), spelling_flags():
        cells_of(content).numbers("mass")


def test_a_row_of_numbers_is_a_header_only_if_it_looks_like_one():
    with pytest.raises(DataError, match="--no-header"), spelling_flags():
        cells_of("T,2,8,1,5\nI,5,12,3,7\n", wanted=["1"])
    assert list(cells_of("2019,2020,2021,kind\n5,1,3,a\n").table.columns) == ["2019", "2020", "2021", "kind"]


@pytest.mark.parametrize("rows", [2, 50_000], ids=["early", "late"])
def test_a_nul_is_named_with_its_line(rows):
    Path("t.csv").write_bytes(b'a,b\n1,"two\nlines"\n' + (b"1," + b"x" * 99 + b"\r\n") * rows + b"2,x\0y\n")
    with pytest.raises(DataError, match=rf"t.csv, line {rows + 3}: there is a NUL"):
        read_table("t.csv", ["a"], Reading())

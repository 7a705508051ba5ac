"""A sheet's typed cells keep their values, and its rows are found as those of a text file are."""

import zipfile
from datetime import date, datetime, time, timedelta

import numpy as np
import pytest

from nearline.runtime.errors import DataError
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.dates import read_temporal, temporal_kind
from nearline.tables.reading.options import Reading
from nearline.tables.reading.sources import opened, read_table
from tests.tables.reading.samples import write_workbook

UNTIDY = [
    [None, "Survey of 2020"],
    [],
    [None, " mass ", "town", "kind"],
    [None, 1250.5, "Bad Ems, Lahn", "a"],
    [],
    [None, -3, ' say "Ulm" ', "b"],
    [None, "Part two"],
    [None, "mass", "town", "kind"],
    [None, None, "two\nlines", "a"],
    [None, "Total"],
]


def cells_in(rows, **options):
    write_workbook("t.xlsx", Data=rows)
    reading = Reading(**options)
    return ColumnReader(read_table("t.xlsx", ["kind"], reading), (), reading)


def column_of(values, **options):
    """A reader of a sheet that has these values in its column x."""
    return cells_in([["x", "kind"], *([value, "a"] for value in values)], **options)


def test_only_the_rows_of_data_are_read_and_they_keep_their_lines():
    cells = cells_in(UNTIDY)
    assert list(cells.table.columns) == ["mass", "town", "kind"]
    np.testing.assert_array_equal(cells.numbers("mass"), [1250.5, -3, np.nan])
    assert cells.strings("town").to_pylist() == ["Bad Ems, Lahn", 'say "Ulm"', "two\nlines"]
    assert cells.table.rows.tolist() == [1, 2, 3]
    assert cells.table.lines.tolist() == [4, 6, 9]
    assert cells.table.notes == (
        "skipped 1 empty row, first on line 5",
        "skipped 1 title, first on line 7",
        "skipped 1 repeated header, first on line 8",
        "skipped the row of totals on line 10",
    )


@pytest.mark.parametrize("size", [1, 20, 50])
def test_the_rows_do_not_depend_on_the_size_of_the_blocks(size):
    whole = cells_in(UNTIDY).table
    with opened("t.xlsx", ["kind"], Reading()) as source:
        blocks = list(source.pieces[0].blocks(size))
    assert len(blocks) > 1
    assert [line for block in blocks for line in block.lines] == whole.lines.tolist()
    assert [row for block in blocks for row in block.rows] == whole.rows.tolist()
    assert blocks[-1].notes == whole.notes
    for name, cells in whole.columns.items():
        assert [cell for block in blocks for cell in block.columns[name].to_pylist()] == cells.to_pylist()


@pytest.mark.parametrize("decimal", [None, ".", ","])
@pytest.mark.parametrize("values", [[1.234, -12.345], [1 / 4096, 1e-300, 1.5e300, 2.0**50, 7]])
def test_a_number_keeps_its_value_whatever_the_decimal_mark(values, decimal):
    assert column_of(values, decimal=decimal).numbers("x").tolist() == values


def test_numbers_and_text_may_share_a_column():
    np.testing.assert_array_equal(column_of([1.5, "2.5", "$3", "NA"]).numbers("x"), [1.5, 2.5, 3, np.nan])
    assert column_of([1, "01", True, "b"]).strings("x").to_pylist() == ["1", "01", "True", "b"]


def test_a_bad_cell_is_named_by_its_sheet_row_and_line():
    cells = cells_in([["A title"], [], ["x", "kind"], [1, "a"], [], ["3.7.5", "b"], [2, "a"]])
    with pytest.raises(DataError, match=r'column "x", row 2 \(line 6\): "3.7.5" is not a number') as refusal:
        cells.numbers("x")
    assert str(refusal.value).startswith('t.xlsx, sheet "Data", ')


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([date(2004, 3, 10), datetime(2004, 3, 10, 18), "13 March 2004"], "date", [12487, 12487.75, 12490]),
        ([time(1, 30), "2:45"], "time", [1.5, 2.75]),
    ],
)
def test_dates_and_times_need_no_order(values, kind, expected):
    cells = column_of(values)
    assert temporal_kind(cells, "x") == kind
    assert read_temporal(cells, "x", kind).tolist() == expected


def test_a_duration_becomes_hours():
    assert column_of([timedelta(hours=108, minutes=30)]).numbers("x").tolist() == [108.5]


def test_a_row_of_numbers_is_data_if_the_user_says_so():
    rows = [[5, 1.5], [3, 2.5]]
    with pytest.raises(DataError, match="line 1 holds numbers where the column names should be"):
        cells_in(rows)
    assert cells_in(rows, header=False).numbers("2").tolist() == [1.5, 2.5]


def test_the_sheet_is_the_one_asked_for_or_the_first_with_the_columns():
    write_workbook("t.xlsx", Blank=[], About=[["note"], ["none"]], Data=[["x", "kind"], [1, "a"]])
    table = read_table("t.xlsx", ["kind"], Reading())
    assert list(table.columns) == ["x", "kind"]
    assert table.notes == ('read the sheet "Data" of 3; choose another with sheet=…',)
    for sheet in ("about", 2):
        assert list(read_table("t.xlsx", ["kind"], Reading(sheet=sheet)).columns) == ["note"]
    with pytest.raises(DataError, match='sheet "Blank" is empty'):
        read_table("t.xlsx", ["kind"], Reading(sheet=1))
    with pytest.raises(DataError, match='has no sheet "4"; sheet can be "Blank", "About", "Data"'):
        read_table("t.xlsx", ["kind"], Reading(sheet=4))


def test_a_nul_in_a_cell_is_named_with_its_line():
    with pytest.raises(DataError, match='sheet "Data", line 3: there is a NUL'):
        column_of(["a", "b_x0000_c"])


def test_an_opendocument_sheet_is_read_although_its_merged_cells_cannot_be():
    def row(*cells):
        typed = (
            f'<table:table-cell office:value-type="string"><text:p>{cell}</text:p></table:table-cell>'
            for cell in cells
        )
        return f"<table:table-row>{''.join(typed)}</table:table-row>"

    sheet = f'<table:table table:name="Data">{row("x", "kind")}{row("7", "a")}</table:table>'
    with zipfile.ZipFile("t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:document-content>{sheet}</office:document-content>")
    cells = ColumnReader(read_table("t.ods", ["kind"], Reading()), (), Reading())
    assert cells.numbers("x").tolist() == [7]

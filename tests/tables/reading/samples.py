"""Writing small tables to files, and reading them back."""

from pathlib import Path

import openpyxl

from nearline.tables.columns.cells import ColumnReader
from nearline.tables.reading.options import Reading
from nearline.tables.reading.sources import read_table


def cells_of(content, name="t.csv", wanted=("kind",), na=(), **reading):
    """A reader of the columns of a file with this text or these bytes."""
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return ColumnReader(read_table(name, wanted, Reading(**reading)), na, Reading(**reading))


def write_workbook(name, **sheets):
    """Save a workbook with these rows on each sheet. None leaves a cell empty."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)

"""A look through the XML of an .xlsx sheet, before Calamine reads it.

Calamine gives an error such as #DIV/0! as an empty cell, and makes room for every cell up to the furthest.
"""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from xml.etree import ElementTree

from nearline.runtime.errors import DataError
from nearline.runtime.text import listed

# What zipfile and ElementTree raise for a damaged file.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError, ElementTree.ParseError)
ZIP_MAGIC = b"PK\x03\x04"
# A sheet is refused if the rectangle up to its furthest cells is so large, and so many times the cells that are filled.
_MOST_SPARSE_AREA = 2_000_000
_MOST_AREA_PER_CELL = 50
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\s[^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>\s*<(?!/)')
_ERROR_CELL = re.compile(rb'<(?:\w+:)?c(?=\s[^>]*\bt="e")[^>]*?\br="([A-Z]{1,3})(\d+)"[^#]*(#[^<]*)<')


def refuse_archive(name: str, content: bytes) -> None:
    """Refuse a zip file that is not meant as a workbook."""
    with suppress(*DAMAGE), zipfile.ZipFile(io.BytesIO(content)) as archive:
        if not {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            raise DataError(f"{name} is a zip archive of {listed(archive.namelist())}; unpack it first")


class SheetSurvey(NamedTuple):
    """What Calamine does not tell of a sheet, or tells too late."""

    far_cell: str | None = None  # the address of one that makes the sheet too large
    errors: Sequence[tuple[int, int, str]] = ()  # the row and column from 0, and the text


def surveyed(content: bytes, title: str) -> SheetSurvey:
    """The survey of a sheet. Of another format than .xlsx, it finds nothing."""
    markup = _markup_of(content, title)
    addresses = _FILLED_CELL.findall(markup)
    if not addresses:
        return SheetSurvey()
    rightmost = max(addresses, key=lambda address: (len(address[0]), address[0]))
    area = (_column_number(rightmost[0]) + 1) * int(addresses[-1][1])
    if area > max(_MOST_SPARSE_AREA, _MOST_AREA_PER_CELL * len(addresses)):
        usual_width = _column_number(addresses[len(addresses) // 2][0]) + 1
        is_wide = _column_number(rightmost[0]) > _MOST_AREA_PER_CELL * usual_width
        return SheetSurvey(far_cell=b"".join(rightmost if is_wide else addresses[-1]).decode())
    errors = _ERROR_CELL.findall(markup) if b't="e"' in markup else []
    return SheetSurvey(
        errors=[(int(row) - 1, _column_number(letters), text.decode()) for letters, row, text in errors]
    )


def _markup_of(content: bytes, title: str) -> bytes:
    """The XML of a sheet of an .xlsx file, or nothing."""
    if not content.startswith(ZIP_MAGIC):
        return b""
    with zipfile.ZipFile(io.BytesIO(content)) as archive, suppress(KeyError):
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).findall(".//{*}sheet")
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        keys = {
            sheet.get("name"): key for sheet in sheets for tag, key in sheet.items() if tag.endswith("}id")
        }
        target = {link.get("Id"): link.get("Target", "") for link in links}[keys[title]]
        return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    return b""


def _column_number(letters: bytes) -> int:
    """The number from 0 of a column such as AB."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1

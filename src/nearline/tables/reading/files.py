"""The files that a path, a folder or a glob stands for, and the formats that are refused by name."""

import glob
import os
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from nearline.runtime.errors import DataError
from nearline.runtime.text import listed

PARQUET_MAGIC = b"PAR1"
_TABLE_NAME = re.compile(r".*\.(csv|tsv|txt|parquet|parq|pq)(\.(gz|bz2|zst))?", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?[]")
_LONGEST_NUMBER = 20  # the digits of a 64-bit integer

_FOREIGN_BYTES = {
    "an HDF5 file": rb"\x89HDF",
    "a Feather or Arrow file": rb"ARROW1\0|FEA1.{0,8}\0",
    "a NumPy array": rb"\x93NUMPY",
    "an SQLite database": rb"SQLite format 3\0",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an SPSS file": rb"\$FL[23]@",
    "a Stata file": rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "an Avro file": rb"Obj\x01",
    "an ORC file": rb"ORC[\0-\x08\x0b-\x1f]",
    "a NetCDF file": rb"CDF[\x01\x02\x05]",
    "a PDF document": rb"%PDF-",
}
_FOREIGN_TEXTS = {
    "an ARFF file": r"(\s*+%[^\r\n]*+)*+\s*+@relation\s",
    "JSON, or JSON lines": r'\s*+(\{\s*+"[^"]*+"\s*+:|\[\s*+[{[])',
    "an XML or HTML document": r"\s*+<(\?xml|!doctype|html|table)\b",
    "an R data file": r"(RD[XA][23]\n)?X\n\0",
    # A label, and then pairs of a column and a value, of which some cannot be a time of day.
    "in the format of libsvm": (
        r"(#.*\n)*+(?=[^#]*?\s\d++:(?![0-5]\d\s))[-+\d.,e]++( qid:\d++)?([ \t]++\d++:[-+\d.e]++)++[ \t]*+(#|\r|\n|$)"
    ),
}
_TELLING_CHARACTERS = 1 << 16


class TableFile(NamedTuple):
    """One of the files of a table."""

    name: str
    # The columns that a partitioned data set keeps in its folders' names, as in year=2020.
    folder_columns: dict[str, str]


class FileListing(NamedTuple):
    """The files of a table, and notes on the other files that lay among them."""

    files: list[TableFile]
    notes: list[str]


def find_files(names: Sequence[str], wanted: Sequence[str] = ()) -> FileListing:
    """The files that paths, folders and globs stand for: each once, and in the order of the numbers in their names."""
    files = []
    passed_over = []
    for name in names:
        root, paths = _expanded(name)
        for path in paths:
            is_folder = Path(path).is_dir()
            for file in _files_in(Path(path)) if is_folder else [path]:
                if is_folder and not _is_table(file):
                    passed_over.append(file)
                else:
                    files.append(TableFile(file, _folder_columns(Path(file).relative_to(root))))
    if not files:
        raise DataError(f"{', '.join(names)} holds no CSV, TSV or Parquet file")
    distinct = {os.path.realpath(file.name): file for file in files}
    notes = [f"passed over the files {listed(passed_over)}"] if passed_over else []
    return FileListing(_with_outer_folders(list(distinct.values()), wanted), notes)


def _with_outer_folders(files: list[TableFile], wanted: Sequence[str]) -> list[TableFile]:
    """The files with the columns of folders that their names spell out, as after a shell has expanded a glob.

    Such a column counts if all files have it, and it is wanted or differs between them.
    """
    outer = []
    for file in files:
        folders = list(takewhile(lambda part: "=" in part, reversed(Path(file.name).parent.parts)))
        outer.append(_folder_columns(Path(*reversed(folders), "file")))
    sought = {name.casefold() for name in wanted}
    names = [
        name
        for name in outer[0]
        if all(name in own for own in outer)
        and (name.casefold() in sought or len({own[name] for own in outer}) > 1)
    ]
    return [
        file._replace(folder_columns={name: own[name] for name in names} | file.folder_columns)
        for file, own in zip(files, outer, strict=True)
    ]


def refuse_foreign_bytes(name: str, start: bytes) -> None:
    """Refuse a file whose first bytes are those of a format that is not read."""
    for title, pattern in _FOREIGN_BYTES.items():
        if re.match(pattern, start, re.DOTALL):
            raise _foreign(name, title)


def refuse_foreign_text(name: str, start: str) -> None:
    """The same for the first characters of a text."""
    for title, pattern in _FOREIGN_TEXTS.items():
        if re.match(pattern, start[:_TELLING_CHARACTERS], re.IGNORECASE):
            raise _foreign(name, title)


def _foreign(name: str, title: str) -> DataError:
    return DataError(f"{name} is {title}, which nearline does not read; save the table as CSV or Parquet")


def _expanded(name: str) -> tuple[Path, list[str]]:
    """The folder above a glob's first wildcard, and the paths that match. Any other name stands for itself."""
    wildcard = _WILDCARD.search(name)
    if wildcard is None or os.path.lexists(name):
        return Path(name), [name]
    root = Path(name[: wildcard.end()]).parent
    matches = glob.glob(name, recursive=True)  # noqa: PTH207
    paths = [path for path in _in_order(matches) if _is_visible(Path(path), root)]
    if not paths:
        raise DataError(f"no file matches {name}")
    return root, paths


def _files_in(folder: Path) -> list[str]:
    return _in_order(
        [str(path) for path in folder.rglob("*") if path.is_file() and _is_visible(path, folder)]
    )


def _is_visible(path: Path, root: Path) -> bool:
    """Whether a path lacks the leading dot or underscore with which writers of data sets mark their own records."""
    return not any(part.startswith((".", "_")) for part in path.relative_to(root).parts)


def _is_table(name: str) -> bool:
    """Whether a file is a table, by its suffix or, since some writers of Parquet give none, by its first bytes."""
    if _TABLE_NAME.fullmatch(name):
        return True
    with Path(name).open("rb") as stream:
        return stream.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC


def _in_order(names: list[str]) -> list[str]:
    """The names, sorted so that part2 comes before part10."""
    return sorted(
        names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(_LONGEST_NUMBER), name)
    )


def _folder_columns(path: Path) -> dict[str, str]:
    pairs = (unquote(part).split("=", maxsplit=1) for part in path.parent.parts if "=" in part)
    return {name: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}

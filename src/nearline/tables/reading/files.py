"""The files that a path, a folder or a glob stands for."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from nearline.runtime.errors import DataError
from nearline.runtime.text import listed

PARQUET_MAGIC = b"PAR1"
_TABLE_NAME = re.compile(r".*\.(csv|tsv|txt|parquet|parq|pq)(\.(gz|bz2|zst))?", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?[]")
_LONGEST_NUMBER = 20  # the digits of a 64-bit integer


class TableFile(NamedTuple):
    """One of the files of a table."""

    name: str
    # The columns that a partitioned data set keeps in its folders' names, as in year=2020.
    folder_columns: dict[str, str]


class FileListing(NamedTuple):
    """The files of a table, and notes on the other files that lay among them."""

    files: list[TableFile]
    notes: list[str]


def find_files(names: Sequence[str]) -> FileListing:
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
    return FileListing(list(distinct.values()), notes)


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

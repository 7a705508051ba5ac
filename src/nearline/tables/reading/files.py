"""The files that a path, a folder or a glob stands for."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from nearline.runtime.errors import NearlineError
from nearline.runtime.text import listed

_TABLE = re.compile(r".*\.(csv|tsv|txt|parquet|parq|pq)(\.(gz|bz2|zst))?", re.IGNORECASE)


class File(NamedTuple):
    name: str
    keys: dict[
        str, str
    ]  # the columns that a partitioned data set keeps in its folders' names, as in year=2020


def find_files(names: Sequence[str]) -> tuple[list[File], list[str]]:
    """The files, with those of each folder or glob in the order of their numbers, and notes on what is left out."""
    files, others = [], []
    for name in names:
        root, paths = Path(name), [name]
        if not os.path.lexists(name) and (magic := re.search(r"[*?[]", name)):
            root, paths = Path(name[: magic.start()] + "x").parent, _in_order(glob.glob(name, recursive=True))  # noqa: PTH207
            paths = [path for path in paths if _is_visible(Path(path), root)]
            if not paths:
                raise NearlineError(f"no file matches {name}")
        for path in paths:
            inside = _in_order(_visible_files(Path(path))) if Path(path).is_dir() else None
            others += [each for each in inside or () if not _is_table(each)]
            tables = [path] if inside is None else filter(_is_table, inside)
            files += [File(each, _keys(Path(each).relative_to(root))) for each in tables]
    if not files:
        raise NearlineError(f"{', '.join(names)} holds no CSV, TSV or Parquet file")
    files = list({os.path.realpath(file.name): file for file in files}.values())
    return files, [f"passed over the files {listed(others)}"] * bool(others)


def _visible_files(folder: Path) -> list[str]:
    return [str(path) for path in folder.rglob("*") if path.is_file() and _is_visible(path, folder)]


def _is_visible(path: Path, root: Path) -> bool:
    """Writers of data sets mark their own records with a leading dot or underscore."""
    return not any(part.startswith((".", "_")) for part in path.relative_to(root).parts)


def _is_table(name: str) -> bool:
    """Some writers give Parquet files no suffix."""
    if _TABLE.fullmatch(name):
        return True
    with Path(name).open("rb") as stream:
        return stream.read(4) == b"PAR1"


def _in_order(names: list[str]) -> list[str]:
    """part2 comes before part10."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def _keys(path: Path) -> dict[str, str]:
    pairs = (unquote(part).split("=", 1) for part in path.parent.parts if "=" in part)
    return {key: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}

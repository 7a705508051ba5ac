"""Opening whatever stands for a table: a file, or a bundled example."""

import codecs
import os
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from nearline.runtime.text import listed, quoted
from nearline.tables.delimited import read_delimited
from nearline.tables.table import Table, from_arrow

_EXAMPLES = ("breast-cancer", "diabetes", "digits", "iris", "wine")


def read_table(
    source: str | os.PathLike[str], wanted: Sequence[str], sep: str | None, encoding: str
) -> Table:
    """Read a table in which the columns `wanted` are expected."""
    path = os.fspath(source)
    if path.startswith("example:"):
        return _example(path)
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise ValueError(f"--encoding {quoted(encoding)} is not a known encoding") from None
    with Path(path).open("rb") as stream:
        if not stream.seekable():
            raise ValueError(f"{path} is a pipe; save the table as a file first")
        magic = stream.read(4)
    try:
        if magic == b"PAR1":
            from pyarrow import parquet

            return from_arrow(path, parquet.read_table(path))
        if magic == b"PK\x03\x04":
            raise ValueError(f"{path} is a workbook or a zip file; save the table as CSV or Parquet")
        return read_delimited(path, wanted, sep, encoding)
    except (UnicodeError, pa.ArrowException, OSError) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise ValueError(f"{path} is not {encoding} text; name its encoding with --encoding") from error
        raise ValueError(f"{path} cannot be read: {error}") from error


def _example(source: str) -> Table:
    from sklearn import datasets

    name = source.removeprefix("example:")
    if name not in _EXAMPLES:
        raise ValueError(f"there is no example {quoted(name)}; choose from {listed(_EXAMPLES)}")
    bunch = getattr(datasets, f"load_{name.replace('-', '_')}")()
    return from_arrow(
        source, pa.table([*bunch.data.T, bunch.target], [*map(str, bunch.feature_names), "target"])
    )

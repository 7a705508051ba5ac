"""Damaged and odd tables. Run `python -m tests.fuzz.tables FIRST_SEED COUNT`, and keep what it finds as tests."""

import gzip
import io
import random
import warnings
from functools import cache
from pathlib import Path

import pandas as pd

from nearline.runtime.errors import NearlineError
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.problem import Roles, read_problem
from nearline.tables.columns.tallies import tallied
from nearline.tables.reading.options import Reading
from nearline.tables.reading.sources import opened, read_table
from tests.fuzz.running import run

TABLE = pd.DataFrame(
    {
        "y": ["a", "b", "NA"] * 4,
        "mass": [1.5 * i for i in range(12)],
        "day": [f"{i + 9}/03/2021" for i in range(12)],
        "note": ["x", "two, words", "line\nbreak", ""] * 3,
    }
)
# What may be put into a table's text.
INSERTIONS = [
    *',;\t|"\n\r \0-.%:/',
    *('""', "\ufeff", "1e999", "1,5", "1.234", "٣", "３", "$", "(1)", "y", "Total", "9" * 400),
    *(
        "0000-00-00",
        "31/02/2020",
        "25:61",
        "12:00+99",
        "nan",
        "inf",
        "é",
        "\u2028",
        "1e5%",
        "²",
        "\n\n",
        "mass",
    ),
    *("CHF ", " kg", "€", "#", "1:01:00", ".5", "2020Q1", "e\u0301"),
]
_SHARE_OF_TEXT_FILES = 0.8  # a damaged binary file is mostly refused by its library, and tests little of ours
_SHARE_CUT_SHORT = 0.1
_NAME = "odd-table"


@cache
def _binary_files():
    """The table as Parquet, as a workbook and as compressed CSV."""
    parquet = io.BytesIO()
    TABLE.to_parquet(parquet)
    workbook = io.BytesIO()
    TABLE.to_excel(workbook, index=False)
    return parquet.getvalue(), workbook.getvalue(), gzip.compress(TABLE.to_csv(index=False).encode(), mtime=0)


def damaged(seed):
    """The bytes of the table in some format, after a few changes."""
    rng = random.Random(seed)
    is_text = rng.random() < _SHARE_OF_TEXT_FILES
    if is_text:
        content = bytearray(TABLE.to_csv(index=False, sep=rng.choice(",;\t ")).encode())
    else:
        content = bytearray(rng.choice(_binary_files()))
    for _ in range(rng.choice([1, 2, 3, 8])):
        at = rng.randrange(len(content) + 1)
        if is_text:
            inserted = rng.choice(INSERTIONS).encode()
            removed = rng.choice([0, 0, 1, 3, 10])
            content[at : at + removed] = inserted
        else:
            content[at : at + 1] = rng.randbytes(1)
    if rng.random() < _SHARE_CUT_SHORT:
        del content[rng.randrange(len(content)) :]
    return bytes(content)


def _read_and_encode(reading, block_size):
    """Read the file whole and in blocks, check that both give the same cells, and turn them into numbers."""
    table = read_table(_NAME, ["y"], reading)
    with opened(_NAME, ["y"], reading) as source:
        blocks = [block for piece in source.pieces for block in piece.blocks(block_size)]
    for name, cells in table.columns.items():
        from_blocks = [cell for block in blocks for cell in block.columns[name].to_pylist()]
        assert repr(from_blocks) == repr(cells.to_pylist())  # as text, in which NaN equals NaN
    problem = read_problem(table, Roles("y"), reading)
    Encoding.of(tallied(problem.columns), with_references=True).matrix(problem.columns)


def check(seed):
    """Check that a damaged table is read without a warning, or else refused by an error of ours that names it."""
    Path(_NAME).write_bytes(damaged(seed))
    try:
        with warnings.catch_warnings(action="error"):
            _read_and_encode(Reading(skip_bad_rows=seed % 2 == 0), block_size=1 + seed % 90)
    except NearlineError as error:
        if _NAME not in str(error):
            raise


if __name__ == "__main__":
    run(check)

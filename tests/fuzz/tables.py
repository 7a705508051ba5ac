"""Damaged and odd tables. Run `python -m tests.fuzz.tables FIRST_SEED COUNT`, and keep what it finds as tests."""

import gzip
import io
import random
import warnings
from functools import cache
from pathlib import Path

import pandas as pd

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
PIECES = [
    *',;\t|"\n\r \0-.%:/',
    '""',
    "\ufeff",
    "1e999",
    "1,5",
    "1.234",
    "٣",
    "３",
    "$",
    "(1)",
    "y",
    "Total",
    "9" * 400,
]
PIECES += [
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
]


@cache
def _originals():
    parquet, workbook = io.BytesIO(), io.BytesIO()
    TABLE.to_parquet(parquet)
    TABLE.to_excel(workbook, index=False)
    return parquet.getvalue(), workbook.getvalue(), gzip.compress(TABLE.to_csv(index=False).encode(), mtime=0)


def damaged(seed):
    rng = random.Random(seed)
    is_text = rng.random() < 0.8
    content = bytearray(
        TABLE.to_csv(index=False, sep=rng.choice(",;\t ")).encode() if is_text else rng.choice(_originals())
    )
    for _ in range(rng.choice([1, 2, 3, 8])):
        at, piece = (
            rng.randrange(len(content) + 1),
            rng.choice(PIECES).encode() if is_text else rng.randbytes(1),
        )
        content[at : at + (rng.choice([0, 0, 1, 3, 10]) if is_text else 1)] = piece
    return bytes(content[: rng.randrange(len(content))] if rng.random() < 0.1 else content)


def check(seed):
    """The table is read, alike in blocks of any size, or else refused with a message of ours, which names it."""
    Path("odd-table").write_bytes(damaged(seed))
    reading = Reading(skip_bad_rows=seed % 2 == 0)
    try:
        with warnings.catch_warnings(action="error"):
            table = read_table("odd-table", ["y"], reading)
            with opened("odd-table", ["y"], reading) as source:
                blocks = [block for piece in source.pieces for block in piece.blocks(1 + seed % 90)]
            for name, cells in table.columns.items():
                assert repr([cell for block in blocks for cell in block.columns[name].to_pylist()]) == repr(
                    cells.to_pylist()
                )
            problem = read_problem(table, Roles("y"), reading)
            Encoding.of(tallied(problem.columns), True).matrix(problem.columns)
    except ValueError as error:
        if "odd-table" not in str(error):
            raise


if __name__ == "__main__":
    run(check)

"""From files and data frames to a `Table` of named columns. What the cells mean is left to `tables.columns`.

`sources.opened` is the way in. It finds the files (`files`) and cuts them into pieces (`pieces`), each of which one
task can read. A piece yields blocks: `Table`s (`table`) of as many rows as the memory budget (`budget`) allows at a
time. `stacking` joins the blocks where the whole table is wanted. Parquet files and data frames come with names and
types (`typed`), whereas text files and workbooks are only `grids` of cells. `options` is what the user can say of all
this.

The command line imports `files` before it runs a command, so nothing is imported here.
"""

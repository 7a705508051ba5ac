"""From files and data frames to a `Table` of named columns. What the cells mean is left to `tables.columns`.

`sources.opened` is the way in. It finds the files (`files`) and cuts them into pieces (`pieces`), each of which one
task can read. A piece yields blocks: `Table`s (`table`) of as many rows as the memory budget (`budget`) allows at a
time. `stacking` joins the blocks where the whole table is wanted. Parquet files and data frames come with names and
types. Separated text (`delimited`) and a workbook's sheet (`workbooks`) are only grids of cells, so both go through
`header`, which finds the row of names, and `grid`, which picks the rows that hold data. `options` is what the user
can say of all this.

The command line imports `files` before it runs a command, so nothing is imported here.
"""

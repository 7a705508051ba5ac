"""Tables that are only grids of cells: separated text (`delimited`), and a workbook's sheet (`workbooks`).

Both go through `header`, which finds the row of names, and `grid`, which picks the rows that hold data. `xlsx` looks
through a sheet's XML for what the workbook's reader does not tell. `plain` is a quick way through a tidy text
file of numbers.
"""

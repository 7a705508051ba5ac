"""What the cells of a table mean, and the matrix that a model sees.

`cells` and `dates` read a column's cells as numbers, text or dates, in whatever `spellings` they have, and `zones`
keeps the local time of dates. `target` reads the column to be predicted, and `features` chooses the others. `rows`
reads the two together, and counts the rows that it passes over. `asides` reads the group, the time and whatever else is
no feature. `problem` settles all of that for a table or a sample. `tallies` sums up each column in a form that can be
merged, and from those `encoding` makes the matrix.
"""

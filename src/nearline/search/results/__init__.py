"""Holding what a search finds, in the one order that every answer has: by distance, and then by row number.

`nearest` keeps the k best rows of a query while it is searched, and `radius` keeps those within a radius and gathers
them from many threads. Both sort with `ordering`. `neighbourhoods` is the form in which an answer of any length is
handed out, and `candidates` merges the answers of separate parts of the rows. `row_pairs` gathers the near pairs among
the rows themselves. `requests` is what a search is asked, and `selection` says which rows it may find at all.
"""

"""The k-d tree, for additive metrics on rows that fill few dimensions.

`partition` splits the rows into cells. `tree` lays them out in memory with the box of each cell, and shares out a batch
of queries among threads. `traversal` walks the tree for one query.
"""

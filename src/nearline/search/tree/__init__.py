"""The k-d tree, for additive metrics on rows that fill few dimensions.

`partition` splits the rows into cells. `building` lays them out in memory with the box of each cell. `traversal` walks
the tree for one query, and `tree` shares out a batch of queries among threads.
"""

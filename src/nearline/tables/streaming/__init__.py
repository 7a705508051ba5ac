"""A table's rows as a dataset, whether they are held in memory or read again for each pass.

`dataset` has the `Dataset`, which is blocks of rows over `Parts`, with a sample and a census of them. In memory it has
one part, which is also the sample. For a larger table, `sampling` draws the sample, and `stream` reads each block as
the sample was read. `passes` encodes the blocks and deals them into folds, for the work of a pass.
"""

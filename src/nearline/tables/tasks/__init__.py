"""The work on tables that fits no model: what `nearline neighbors` and `nearline separable` do.

`points` reads a table or a file of `vectors` as a matrix of numbers, and `neighbour_lists` finds each point's nearest
rows within a memory budget. `separable` asks whether a plane separates a table's classes, and gives the proof in the
table's own columns and row numbers. Only the command line calls these.
"""

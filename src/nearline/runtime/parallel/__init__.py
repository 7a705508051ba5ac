"""Doing several things at once.

`machine` finds the cores and memory that the process may use, and `threads` runs serial kernels on a pool of that size.
`sharing` lets the user's threads share one model. `parts` is the interface to rows that come in pieces, which memory,
files and a cluster all implement.
"""

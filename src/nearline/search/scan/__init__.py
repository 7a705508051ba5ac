"""The scan: every row is tried against every query, as cheaply as a proven bound allows.

`scan` cuts the work into batches and chooses among three ways to find the k nearest. `filtered_scan` scores all pairs
with a filter, and has `verify` measure the few that pass. `plain_scan` works out the reduced distances themselves, and
serves where no filter does. For a few queries, `verify` simply measures every row. `radius_scan` does the same for the
rows within a radius, and `copies` finds repeated rows, which no filter can tell apart.
"""
